"""Detects text copied from the history. Stores hashes of word n-grams, and not the text."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from lm.ngrams.tokenize import split_words

NGRAM_LENGTH = 8  # in words
MIN_MESSAGE_WORDS = 4  # a shorter message never counts as a copy
MIN_CATCHPHRASE_COUNT = 3  # a short message that occurs this often may be repeated
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

HashArray = NDArray[np.uint64]


@dataclass(frozen=True)
class CopyDetector:
    hashes: HashArray  # sorted

    @classmethod
    def from_texts(cls, texts: Iterable[str], previous: "CopyDetector | None" = None) -> Self:
        """Return a detector for `texts`, which also includes the hashes of `previous`."""
        ngram_hashes, message_hashes = _hash_texts(texts)
        message_hashes, counts = np.unique(message_hashes, return_counts=True)
        arrays = [ngram_hashes, message_hashes[counts < MIN_CATCHPHRASE_COUNT]]
        if previous:
            arrays.append(previous.hashes)
        hashes = np.sort(np.concatenate(arrays))
        return cls(hashes[np.diff(hashes, prepend=~hashes[:1]) != 0])

    def is_copy(self, text: str) -> bool:
        """Return whether `text` shares an n-gram with the history, or equals a rare message."""
        query_hashes = np.concatenate(_hash_texts([text]))
        first, last = (self.hashes.searchsorted(query_hashes, side) for side in ("left", "right"))
        return bool((first < last).any())


def _hash_texts(texts: Iterable[str]) -> tuple[HashArray, HashArray]:
    """Return the hashes of all n-grams, and of the messages shorter than NGRAM_LENGTH words."""
    word_hashes: list[int] = []
    message_hashes = []
    for text in texts:
        text_words = split_words(text)
        if len(text_words) >= NGRAM_LENGTH:
            word_hashes += map(crc32, map(str.encode, text_words))
            word_hashes.append(-1)  # separator: no n-gram spans two messages
        elif len(text_words) >= MIN_MESSAGE_WORDS:
            message_hashes.append(crc32(" ".join(text_words).encode()))
    if not word_hashes:
        return np.empty(0, np.uint64), np.array(message_hashes, np.uint64)
    windows = np.lib.stride_tricks.sliding_window_view(np.array(word_hashes), NGRAM_LENGTH)
    ngram_hashes = np.zeros(len(windows), np.uint64)
    for column in windows.T:
        ngram_hashes = (ngram_hashes + column.astype(np.uint64)) * _HASH_MULTIPLIER
    return ngram_hashes[windows.min(axis=1) >= 0], np.array(message_hashes, np.uint64)
