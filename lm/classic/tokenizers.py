"""Word-level and character-level tokenizers, and a spelling model for out-of-vocabulary tokens."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

UNKNOWN_TOKEN = "<|unknown|>"
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
LETTERS = rf"[\p{{L}}\p{{M}}&&[^{UNSPACED}]]+"
REDUNDANT_SPACE = rf" (?=[.,!?:;)\]%{UNSPACED}])|(?<=[(\[@#${UNSPACED}]) |(?<=\d) (?=\d)"
SPELLING_CONTEXT_LENGTH = 3  # characters
WORD_BOUNDARY = "\0"  # padding before and after a word


def create_word_tokenizer() -> Tokenizer:
    """Return a lowercasing word tokenizer. Each digit, emoji or other character is one token."""
    tokenizer = _create_regex_tokenizer(rf"{LETTERS}(?:['’]{LETTERS})*|(?=\S)\X")
    tokenizer.normalizer = normalizers.Lowercase()
    join_with_spaces = decoders.WordPiece(cleanup=False)
    remove_redundant_spaces = decoders.Replace(Regex(REDUNDANT_SPACE), "")
    tokenizer.decoder = decoders.Sequence(
        [join_with_spaces, decoders.Fuse(), remove_redundant_spaces]
    )
    return tokenizer


def create_character_tokenizer() -> Tokenizer:
    tokenizer = _create_regex_tokenizer(r"[\s\S]")
    # the transcript prepends this space
    tokenizer.normalizer = normalizers.Replace(Regex(r"\A "), "")
    tokenizer.decoder = decoders.Fuse()
    return tokenizer


def _create_regex_tokenizer(pattern: str) -> Tokenizer:
    tokenizer = Tokenizer(models.WordLevel())
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(pattern), "removed", invert=True)
    return tokenizer


def split_into_pieces(tokenizer: Tokenizer, text: str) -> list[str]:
    """Split `text` into token strings, without replacing out-of-vocabulary ones."""
    normalized_text = tokenizer.normalizer.normalize_str(f" {text}")
    return [piece for piece, _ in tokenizer.pre_tokenizer.pre_tokenize_str(normalized_text)]


def set_vocabulary(tokenizer: Tokenizer, counts: Counter[str], min_count: int) -> None:
    vocabulary = [
        UNKNOWN_TOKEN,
        *(piece for piece, count in counts.most_common() if count >= min_count),
    ]
    tokenizer.model = models.WordLevel(
        {piece: token_id for token_id, piece in enumerate(vocabulary)}, UNKNOWN_TOKEN
    )


@dataclass(frozen=True)
class SpellingModel:
    """A character n-gram model of the history's distinct words, with Witten-Bell smoothing."""

    counts: dict[str, int]  # n-gram (context plus next character) -> count

    @classmethod
    def from_words(cls, words: Iterable[str]) -> Self:
        ngrams = (ngram for word in words for ngram in _generate_ngrams(word))
        return cls(
            dict(Counter(ngram[offset:] for ngram in ngrams for offset in range(len(ngram))))
        )

    def compute_bits(self, word: str) -> float:
        return -sum(math.log2(self._compute_probability(ngram)) for ngram in _generate_ngrams(word))

    def _compute_probability(self, ngram: str) -> float:
        backoff_probability = (
            self._compute_probability(ngram[1:]) if ngram[1:] else 256.0 ** -len(ngram.encode())
        )
        total, distinct_count = self._context_statistics.get(ngram[:-1], (0, 1))
        return (self.counts.get(ngram, 0) + distinct_count * backoff_probability) / (
            total + distinct_count
        )

    @cached_property
    def _context_statistics(self) -> dict[str, tuple[int, int]]:
        """For each context, the total and distinct counts of the characters that followed it."""
        statistics: dict[str, tuple[int, int]] = {}
        for ngram, count in self.counts.items():
            total, distinct_count = statistics.get(ngram[:-1], (0, 0))
            statistics[ngram[:-1]] = total + count, distinct_count + 1
        return statistics


def _generate_ngrams(word: str) -> Iterator[str]:
    padded_word = WORD_BOUNDARY * SPELLING_CONTEXT_LENGTH + word + WORD_BOUNDARY
    return (
        padded_word[index : index + SPELLING_CONTEXT_LENGTH + 1] for index in range(len(word) + 1)
    )
