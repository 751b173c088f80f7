"""A token n-gram model of the chat, with per-speaker and shared tables.

Its probabilities are interpolated with the neural model's, in both generation and scoring. Counting
the whole history takes seconds, so it covers names and jargon that a short fine-tuning run misses.
Shapes: N tokens, K tables, V vocabulary.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lm.schema import Message
from lm.transcript import Transcript

# Each table is (context length in tokens, whether it is conditioned on the speaker).
TABLES = (0, True), (1, True), (2, True), (3, True), (1, False), (2, False), (3, False), (5, False)
MAX_CONTEXT_LENGTH = max(length for length, _ in TABLES)
MIN_COUNT = 2  # n-grams that occur only once are not stored
DEFAULT_WEIGHT = 0.02  # per table; the neural model's weight is 1
TOKEN_BITS = np.uint64(20)  # a key is the context hash (high bits) and the next token (low bits)
TOKEN_MASK = (np.uint64(1) << TOKEN_BITS) - np.uint64(1)
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

KeyArray = NDArray[np.uint64]
FloatArray = NDArray[np.floating[Any]]


class NgramPredictions(NamedTuple):
    """Each table's prediction for N target tokens. Both fields are [N, K]."""

    probs: FloatArray
    has_context: NDArray[np.bool_]  # whether the table contains the context

    def interpolate_probs(self, model_probs: FloatArray, weights: FloatArray) -> FloatArray:
        blended: FloatArray = (model_probs + self.probs @ weights) / (
            1 + self.has_context @ weights
        )
        return blended

    def fit_weights(self, model_probs: FloatArray) -> FloatArray:
        """Return maximum-likelihood table weights, with one pseudo-count at DEFAULT_WEIGHT."""
        weights = np.full(len(TABLES), DEFAULT_WEIGHT)
        for _ in range(20):
            expected_hits = weights * (1 / (model_probs + self.probs @ weights) @ self.probs)
            exposure = 1 / (1 + self.has_context @ weights) @ self.has_context
            weights = (expected_hits + 1) / (exposure + 1 / DEFAULT_WEIGHT)
        return weights


@dataclass(frozen=True)
class NgramLM:
    keys: KeyArray  # sorted
    counts: NDArray[np.uint32]
    weights: FloatArray = field(default_factory=lambda: np.full(len(TABLES), DEFAULT_WEIGHT))

    @classmethod
    def from_messages(cls, transcript: Transcript, messages: Sequence[Message]) -> Self:
        contexts, tokens = _extract_ngrams(transcript, messages)
        keys, counts = np.unique(contexts | tokens[:, None], return_counts=True)
        is_frequent = counts >= MIN_COUNT
        return cls(keys[is_frequent], counts[is_frequent].astype(np.uint32))

    @classmethod
    def create_empty(cls) -> Self:
        """Return a model that leaves all probabilities unchanged."""
        return cls(np.empty(0, np.uint64), np.empty(0, np.uint32))

    def predict_tokens(
        self, transcript: Transcript, messages: Sequence[Message]
    ) -> NgramPredictions:
        """Return the table predictions for each text token of `messages`, including end tokens."""
        contexts, tokens = _extract_ngrams(transcript, messages)
        query_keys = contexts | tokens[:, None]
        hits = self._sum_counts(*self._find_key_range(query_keys, query_keys))
        totals = self._sum_counts(*self._find_key_range(contexts, contexts | TOKEN_MASK))
        return NgramPredictions(hits / np.maximum(totals, 1), totals > 0)

    def add_ngram_probs(
        self, probs: Tensor, speakers: list[int], generated_tokens: list[list[int]]
    ) -> Tensor:
        """Add the weighted n-gram probabilities to `probs` [N, V] in place, without normalizing."""
        padding = [-1] * MAX_CONTEXT_LENGTH
        history = np.array(
            [(padding + tokens)[::-1][:MAX_CONTEXT_LENGTH] for tokens in generated_tokens]
        )
        contexts = _hash_contexts(np.array(speakers), list(history.T))
        first, last = self._find_key_range(contexts, contexts | TOKEN_MASK)
        count_weights = (self.weights / np.maximum(self._sum_counts(first, last), 1)).astype(
            np.float32
        )
        lengths = last - first
        # Concatenated indices of all entries that match each context.
        entries = (last.ravel() - lengths.cumsum()).repeat(lengths.ravel())
        entries += np.arange(len(entries))
        tokens, counts = (column.take(entries) for column in self._entries)
        flat_indices = (np.arange(len(generated_tokens)) * probs.shape[1]).repeat(
            lengths.sum(1)
        ) + tokens
        arrays = flat_indices, count_weights.repeat(lengths.ravel()) * counts
        probs.view(-1).index_add_(0, *(torch.from_numpy(a).to(probs.device) for a in arrays))
        return probs

    def _find_key_range(
        self, min_keys: KeyArray, max_keys: KeyArray
    ) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        return self.keys.searchsorted(min_keys), self.keys.searchsorted(max_keys, "right")

    def _sum_counts(self, first: NDArray[np.intp], last: NDArray[np.intp]) -> NDArray[np.int64]:
        return self._cumulative_counts[last] - self._cumulative_counts[first]

    @cached_property
    def _entries(self) -> tuple[NDArray[np.int32], FloatArray]:
        return (self.keys & TOKEN_MASK).astype(np.int32), self.counts.astype(np.float32)

    @cached_property
    def _cumulative_counts(self) -> NDArray[np.int64]:
        return np.concatenate([[0], self.counts.cumsum(dtype=np.int64)])


def _extract_ngrams(
    transcript: Transcript, messages: Sequence[Message]
) -> tuple[KeyArray, KeyArray]:
    """Return the context hashes [N, K] and the target tokens [N] of `messages`."""
    texts = transcript.encode([message.text for message in messages])
    lengths = np.array([len(text) for text in texts], dtype=np.int64)
    tokens = np.fromiter(chain.from_iterable(texts), np.int64)
    positions = np.arange(len(tokens)) - np.repeat(lengths.cumsum() - lengths, lengths)
    history = [
        np.where(positions >= distance, np.roll(tokens, distance), -1)
        for distance in range(1, MAX_CONTEXT_LENGTH + 1)
    ]
    speakers = np.repeat([-1 if m.person is None else m.person for m in messages], lengths)
    return _hash_contexts(speakers, history), tokens.astype(np.uint64)


def _hash_contexts(speakers: NDArray[np.int64], history: list[NDArray[np.int64]]) -> KeyArray:
    """Return context hashes [N, K]. `history` is newest first, with -1 before a message's start."""
    hashes = [np.zeros(len(speakers), np.uint64)]
    for tokens in history:
        hashes.append((hashes[-1] + (tokens + 2).astype(np.uint64)) * _HASH_MULTIPLIER)
    speaker_bits = (speakers + 2).astype(np.uint64) << np.uint64(32)
    tables = []
    for length, uses_speaker in TABLES:
        context_hash = hashes[length] ^ speaker_bits if uses_speaker else hashes[length]
        tables.append(context_hash * _HASH_MULTIPLIER)
    return np.stack(tables, axis=1) & ~TOKEN_MASK
