"""Scores messages against a query, from lexical and embedding similarity and adjacent messages.

Each embedding covers a single message. Adjacent embeddings are combined only at query time, so a
deleted message leaves no trace in any other stored embedding.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lm.memory.bm25 import BM25
from lm.ngrams.tokenize import is_question
from lm.schema import Memory, Message

FloatArray = NDArray[np.float32]
EmbeddingArray = NDArray[np.int8]
BoolArray = NDArray[np.bool_]
PARAPHRASE_THRESHOLD = 0.65  # cosine similarity above which two messages count as paraphrases
# Logistic regression weights that predict whether a message answers the query, fitted on
# model-written questions. The biases were then raised, so that 0.5 means "same topic".
LEXICAL_WEIGHTS = {
    "bias": -4.8,
    "bm25": 11.5,
    "bm25_previous": 8.9,
    "bm25_burst": 3,
    "is_question": -2.2,
}
HYBRID_WEIGHTS = {
    "bias": -8.9,
    "cosine": 8.0,
    "pair_cosine": 3.5,
    "previous_question_cosine": 4.0,
    "burst_cosine": 2.0,
    "second_previous_cosine": 3.5,
    "bm25": 1.5,
    "bm25_previous": 2.0,
    "length": 0.5,
    "question_cosine": -5.0,
    "log_paraphrase_count": -1.2,  # not fitted
}


class SearchQuery(NamedTuple):
    stems: dict[str, float]  # from `BM25.compute_idf`
    vector: EmbeddingArray | None


def unpack_embeddings(rows: Sequence[bytes]) -> EmbeddingArray:
    return np.frombuffer(b"".join(rows), np.int8).reshape(len(rows), -1)


def _dot_rows(left: EmbeddingArray, right: EmbeddingArray) -> FloatArray:
    """Return row-wise dot products. einsum casts in chunks; `@` would copy all rows to float."""
    return np.asarray(np.einsum("...j,...j->...", left, right, dtype=np.float32))


def _shift_right[Value: np.generic](values: NDArray[Value]) -> NDArray[Value]:
    """Return `np.roll(values, 1)`, but several times faster on small arrays."""
    return np.concatenate((values[-1:], values[:-1]))


def _compute_norms(vectors: EmbeddingArray) -> FloatArray:
    return np.sqrt(_dot_rows(vectors, vectors)).clip(1)


class MemoryIndex:
    def __init__(self, messages: Sequence[Message], vectors: EmbeddingArray | None = None) -> None:
        """Index `messages`. A message with `opens` set is not adjacent to the previous one.

        A message that has no embedding has a row of zeros in `vectors`.
        """
        self.messages = messages
        self.bm25 = BM25([message.text for message in messages])
        self.people = np.array([-1 if m.person is None else m.person for m in messages], np.int64)
        has_previous = np.array([not message.opens for message in messages], dtype=bool)
        has_previous[:1] = False
        self._is_continuation = has_previous & (self.people == _shift_right(self.people))
        self._is_response = has_previous & ~self._is_continuation
        self._is_question = np.array(
            [is_question(message.text) for message in messages], dtype=bool
        )
        self._vectors = vectors
        if vectors is not None:
            norms = _compute_norms(vectors)
            self._norms = norms
            self._has_vector = norms > 1
            self._pair_norms = np.ones(len(messages), dtype=np.float32)
            cosines = _dot_rows(vectors[1:], vectors[:-1]) / norms[1:] / norms[:-1]
            self._pair_norms[1:] = np.sqrt((2 + 2 * cosines).clip(1))

    def compute_relevance(
        self, query: SearchQuery, prior: float | NDArray[np.float64] = 0
    ) -> FloatArray:
        """Return each message's relevance, from 0 to 1. `prior` is added to the logits."""
        features = self.extract_features(query)
        logits = _compute_logits(features, LEXICAL_WEIGHTS)
        if "cosine" in features:
            logits = np.where(self._has_vector, _compute_logits(features, HYBRID_WEIGHTS), logits)
        return (1 / (1 + np.exp(-logits - prior))).astype(np.float32)

    def extract_features(self, query: SearchQuery) -> dict[str, FloatArray]:
        bm25_scores = self.bm25.score_texts(query.stems) / (1 + sum(query.stems.values()))
        features = {
            "bm25": bm25_scores,
            "bm25_previous": _shift_right(bm25_scores) * self._is_response,
            "bm25_burst": self._max_over_burst(bm25_scores),
            "length": np.log1p(self.bm25.lengths.clip(max=20), dtype=np.float32),
            "is_question": self._is_question.astype(np.float32),
        }
        if query.vector is None or self._vectors is None:
            return features
        cosines = (
            _dot_rows(self._vectors, query.vector) / self._norms / _compute_norms(query.vector)
        )
        previous_cosines = _shift_right(cosines)
        has_previous = self._is_response | self._is_continuation
        paraphrase_count = max(int((cosines > PARAPHRASE_THRESHOLD).sum()) - 1, 1)
        return features | {
            "cosine": cosines,
            # A frequent query, such as a greeting, has no single relevant answer.
            "log_paraphrase_count": np.full_like(cosines, np.log(paraphrase_count)),
            # A message that asks the same question does not answer it.
            "question_cosine": cosines.clip(0) * self._is_question,
            "pair_cosine": np.where(
                self._is_response, (cosines + previous_cosines) / self._pair_norms, cosines
            ),
            "previous_question_cosine": previous_cosines
            * self._is_response
            * _shift_right(self._is_question),
            "burst_cosine": self._max_over_burst(cosines),
            "second_previous_cosine": _shift_right(previous_cosines * has_previous) * has_previous,
        }

    def create_memory(self, index: int, relevance: float) -> Memory:
        replied_to = self.messages[index - 1] if self._is_response[index] else None
        return Memory(self.messages[index], replied_to, round(float(relevance), 3))

    def _max_over_burst(self, scores: FloatArray) -> FloatArray:
        """Return the maximum of `scores` over the adjacent messages by the same author."""
        previous_scores = _shift_right(scores) * self._is_continuation
        return np.maximum(previous_scores, np.roll(scores * self._is_continuation, -1))


def _compute_logits(features: dict[str, FloatArray], weights: dict[str, float]) -> FloatArray:
    terms = [weight * features[name] for name, weight in weights.items() if name != "bias"]
    return np.asarray(sum(terms) + weights["bias"])
