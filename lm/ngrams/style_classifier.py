"""A naive Bayes classifier of each persona's style: words, capitalization and punctuation.

It is fitted on the whole history, whereas a base model may be fine-tuned on only part of it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from lm.ngrams.tokenize import WORD_PATTERN
from lm.schema import Message

BUCKET_COUNT = 2**15
MAX_MESSAGES = 3000  # per persona, newest first
PRIOR_COUNT = 3000  # pseudo-count that smooths each persona's rates towards the global rates
TOKEN_PATTERN = re.compile(rf"{WORD_PATTERN.pattern}| ?[^\w\s]{{1,3}}|\n|  ")


@dataclass(frozen=True)
class StyleClassifier:
    personas: list[int]
    log_ratios: NDArray[np.float16]  # [personas, buckets]: log(persona rate / baseline rate)

    @classmethod
    def from_messages(cls, messages: Sequence[Message], personas: list[int]) -> Self:
        texts: dict[int | None, list[str]] = {person: [] for person in [*personas, None]}
        for message in messages:
            texts.get(message.person, texts[None]).append(message.text)
        counts = np.zeros((len(texts), BUCKET_COUNT), np.float32)
        for row, person_texts in zip(counts, texts.values(), strict=True):
            recent_texts = person_texts[-MAX_MESSAGES:]
            np.add.at(row, [bucket for text in recent_texts for bucket in _hash_features(text)], 1)
        global_rates = counts.sum(0) + 0.5
        global_rates /= global_rates.sum()
        totals = counts.sum(1, keepdims=True)
        rates = (counts + PRIOR_COUNT * global_rates) / (totals + PRIOR_COUNT)
        # Square-root weights keep the most active speaker from dominating the baseline.
        baseline_rates = np.average(rates, axis=0, weights=np.sqrt(counts.sum(1)) + 1e-6)
        ratios = np.log(rates / baseline_rates)[:-1]
        ratios[:, ~counts.any(0)] = 0
        return cls(personas, ratios.astype(np.float16))

    def score_text(self, text: str) -> dict[int, float]:
        """Return each persona's log-likelihood ratio for `text` against the baseline, in nats."""
        scores = self.log_ratios[:, _hash_features(text)].sum(1, dtype=np.float32)
        return dict(zip(self.personas, scores.tolist(), strict=True))


def _hash_features(text: str) -> list[int]:
    tokens = TOKEN_PATTERN.findall(text) or [""]
    features = {
        *tokens,
        f"^{tokens[0]}",
        f"^ {_get_token_shape(tokens[0])}",
        f"$ {_get_token_shape(tokens[-1])}",
        f"# {len(text).bit_length()}",
    }
    return [crc32(feature.encode()) % BUCKET_COUNT for feature in features]


def _get_token_shape(token: str) -> str:
    if not token[:1].isalnum():
        return token
    return "A" if token[0].isupper() else "a"
