"""Computes a version's bits per byte on the text and end token of each message.

Prefixes and gap tokens are not scored, and no message gets more than `context_budget` tokens of
context.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from lm.model.checkpoint import Checkpoint
from lm.model.gpt import GPT
from lm.ngrams.ngram_lm import FloatArray, NgramLM
from lm.schema import Message, ScoreResult, count_text_bytes
from lm.transcript import TokenizedTranscript, Transcript

TOKENS_PER_BATCH = 2048
LOGIT_ROWS_PER_CHUNK = 256


class ScoringWindow(NamedTuple):
    """Token offsets: `start:first_scored` is context, and `first_scored:end` is scored."""

    start: int
    first_scored: int
    end: int


def compute_bits_per_byte(
    checkpoint: Checkpoint, messages: Sequence[Message], context: Sequence[Message] = ()
) -> ScoreResult:
    """Score `messages`, each with up to `context_budget` of context. `context` is not scored."""
    model_probs = compute_token_probs(checkpoint.model, checkpoint.transcript, messages, context)
    evidence = checkpoint.ngrams.predict_tokens(checkpoint.transcript, messages)
    bits = -np.log2(evidence.interpolate_probs(model_probs, checkpoint.ngrams.weights)).sum()
    return ScoreResult(float(bits) / count_text_bytes(messages), len(messages))


def select_scored_messages(messages: list[Message], only_person: int | None) -> list[Message]:
    """Return the messages of `only_person`, or the `messages` object itself if there are none."""
    persona_messages = [
        message for message in messages if only_person is not None and message.person == only_person
    ]
    return persona_messages or messages


class LossValidator:
    """Computes approximate bits per byte on held-out messages, processing each token about once."""

    def __init__(
        self,
        transcript: Transcript,
        ngrams: NgramLM,
        messages: list[Message],
        only_person: int | None,
    ) -> None:
        self._transcript = transcript
        self._messages = messages
        self.ngrams = ngrams
        self.scored_messages = select_scored_messages(messages, only_person)
        self._evidence = ngrams.predict_tokens(transcript, self.scored_messages)
        encoded = transcript.encode([message.text for message in messages])
        is_scored = [
            self.scored_messages is messages or message.person == only_person
            for message in messages
        ]
        self._token_mask = np.repeat(is_scored, [len(tokens) for tokens in encoded])

    def measure_loss(self, model: GPT) -> float:
        """Return the bits per byte of `model`, and refit the mixture weights of `ngrams` to it."""
        probs = compute_token_probs(model, self._transcript, self._messages, approximate=True)
        probs = probs[self._token_mask]
        self.ngrams = replace(self.ngrams, weights=self._evidence.fit_weights(probs))
        bits = -np.log2(self._evidence.interpolate_probs(probs, self.ngrams.weights)).sum()
        return float(bits) / count_text_bytes(self.scored_messages)


@torch.inference_mode()
def compute_token_probs(
    model: GPT,
    transcript: Transcript,
    messages: Sequence[Message],
    context: Sequence[Message] = (),
    approximate: bool = False,
) -> FloatArray:
    """Return the probability under `model` of each text token and end token of `messages`.

    If `approximate` is true, windows overlap less, so some messages get less context.
    """
    tokenized = transcript.render([*context, *messages])
    tokens = torch.tensor(tokenized.tokens)
    is_text = torch.zeros(len(tokens), dtype=torch.bool)
    for start, end in zip(tokenized.text_starts, tokenized.starts[1:], strict=True):
        is_text[start:end] = True
    iter_spans = _iter_approximate_spans if approximate else _iter_exact_spans
    spans = iter_spans(tokenized, len(context), transcript)
    windows = (window for span in spans for window in _split_span(span, transcript))
    if model.device.type == "cpu" and model.config.is_large:
        # One window of a large model saturates a CPU, so batching would only add padding.
        batch_size, length_multiple = 1, 8
    else:
        batch_size, length_multiple = max(1, TOKENS_PER_BATCH // transcript.window), 64
    losses = []
    while batch := list(islice(windows, batch_size)):
        starts, first_scored, ends = torch.tensor(batch).T[..., None]  # each [B, 1]
        max_length = int((ends - starts).max()) - 1
        # Pad to few distinct lengths, because the CPU backend compiles kernels for each shape.
        padded_length = min(max_length + -max_length % length_multiple, transcript.window)
        positions = starts + torch.arange(padded_length + 1)
        indices = positions.clamp(max=len(tokens) - 1)
        is_scored = is_text[indices] & (positions >= first_scored) & (positions < ends)
        is_scored = is_scored[:, 1:].to(model.device)
        rows = tokens[indices].to(model.device)
        hidden_chunks = model(rows[:, :-1])[is_scored].split(LOGIT_ROWS_PER_CHUNK)
        target_chunks = rows[:, 1:][is_scored].split(LOGIT_ROWS_PER_CHUNK)
        for hidden, targets in zip(hidden_chunks, target_chunks, strict=True):
            logits = model.compute_logits(hidden).float()
            losses.append(functional.cross_entropy(logits, targets, reduction="none"))
    return torch.cat(losses).cpu().double().neg().exp().numpy()


def _iter_exact_spans(
    tokenized: TokenizedTranscript, first_index: int, transcript: Transcript
) -> Iterator[ScoringWindow]:
    """Yield one span per run of messages whose contexts start at the same offset."""
    starts, token_budget = tokenized.starts, transcript.context_budget

    def find_start(index: int) -> int:
        start = tokenized.find_context_start(index, token_budget)
        if index and start == starts[index]:  # the previous message alone exceeds the budget
            return start - token_budget
        return start

    for start, group in groupby(range(first_index, len(starts) - 1), find_start):
        indices = list(group)
        yield ScoringWindow(start, starts[indices[0]], starts[indices[-1] + 1])


def _iter_approximate_spans(
    tokenized: TokenizedTranscript, first_index: int, transcript: Transcript
) -> Iterator[ScoringWindow]:
    """Yield consecutive spans, each with at most 1/8 of the window as unscored context."""
    starts, index = tokenized.starts, first_index
    while index < len(starts) - 1:
        first_scored = starts[index]
        start = tokenized.find_next_boundary(first_scored - transcript.window // 8)
        while index < len(starts) - 1 and starts[index] - start <= transcript.context_budget:
            index += 1
        yield ScoringWindow(start, first_scored, starts[index])


def _split_span(span: ScoringWindow, transcript: Transcript) -> Iterator[ScoringWindow]:
    """Yield `span`, as several windows if its last message exceeds the model's context length."""
    start, first_scored, _ = span
    while first_scored < span.end:
        end = min(span.end, start + transcript.window + 1)
        yield ScoringWindow(start, first_scored, end)
        start, first_scored = end - transcript.context_budget, end
