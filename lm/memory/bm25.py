"""Lexical search: Okapi BM25 over an inverted index. Depends on numpy, but not on torch."""

import math
from array import array
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from lm.ngrams.tokenize import split_words

K1, B = 1.2, 0.5
STEM_LENGTH = 5  # in characters; truncation merges inflected forms in most languages


def extract_stems(text: str) -> list[str]:
    return list(map(_stem_word, split_words(text)))


def _stem_word(word: str) -> str:
    return word[:STEM_LENGTH].removesuffix("s") if len(word) > 3 else word


class BM25:
    def __init__(self, texts: Sequence[str]) -> None:
        terms: dict[str, int] = {}
        get_term_id = cache(lambda word: terms.setdefault(_stem_word(word), len(terms)))
        term_ids = array("q")
        lengths = []
        size = len(texts)
        for text in texts:
            text_words = split_words(text)
            term_ids.extend(map(get_term_id, text_words))
            lengths.append(len(text_words))
        self._terms = terms
        self.lengths = np.array(lengths, dtype=np.int64)  # in words
        # Encode (term, text index) as one integer, so that sorting groups the pairs by term.
        pairs = np.asarray(term_ids) * size + np.arange(size).repeat(self.lengths)
        unique_pairs, counts = np.unique(pairs, return_counts=True)
        self._text_indices = (unique_pairs % max(size, 1)).astype(np.int32)
        self._starts = np.searchsorted(unique_pairs, size * np.arange(len(self._terms) + 1))
        relative_lengths = self.lengths[self._text_indices] * size / max(int(self.lengths.sum()), 1)
        weights = counts * (K1 + 1) / (counts + K1 * (1 - B + B * relative_lengths))
        self._weights = weights.astype(np.float32)

    def compute_idf(self, query: str) -> dict[str, float]:
        """Return the IDF of each stem in `query`, divided by the IDF of an unseen stem."""
        size = len(self.lengths) + 1
        text_counts = {
            stem: len(self._text_indices[self._get_postings(stem)]) for stem in extract_stems(query)
        }
        max_idf = math.log(2 * size)
        return {
            stem: math.log(size / (count + 0.5)) / max_idf for stem, count in text_counts.items()
        }

    def score_texts(self, query: str | dict[str, float]) -> NDArray[np.float32]:
        """Return each text's score. `query` is text, or IDF weights from any index."""
        scores = np.zeros(len(self.lengths), dtype=np.float32)
        idf = self.compute_idf(query) if isinstance(query, str) else query
        for stem, weight in idf.items():
            postings = self._get_postings(stem)
            scores[self._text_indices[postings]] += weight * self._weights[postings]
        return scores

    def _get_postings(self, stem: str) -> slice:
        term = self._terms.get(stem)
        return slice(0, 0) if term is None else slice(self._starts[term], self._starts[term + 1])
