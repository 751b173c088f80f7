"""Continuous batching over token ids: a group joins at the next step and leaves when finished."""

import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lm.engine.decoder import DecodeInput, DecodeOutput, Decoder
from lm.engine.kv_cache import SEQUENCES_PER_SLOT
from lm.engine.sampling import BANNED_PROB, sample_tokens
from lm.ngrams.ngram_lm import NgramLM
from lm.schema import SamplingParams

# The longest sequence of a group can take as long as all the others, and is rarely coherent.
MIN_FINISHED_FRACTION = 0.85
TOKEN_BOOST_NATS = 2.5
MAX_PREFILL_TOKENS_PER_STEP = 8192  # bounds the delay that new groups cause to running ones

TokenArray = NDArray[np.int64]


@dataclass
class Sequence:
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)  # before temperature, boosts and bans
    # For each token, the feature layer's hidden state [W] at the position that predicted it.
    features: list[Tensor] = field(default_factory=list)


@dataclass(eq=False)
class SequenceGroup:
    """Several continuations of one prompt."""

    prompt: list[int]
    speaker: int  # the person id whose n-gram counts are blended in
    banned_tokens: list[TokenArray]  # by step; the last array applies to all later steps
    end_tokens: frozenset[int]
    sampling: SamplingParams
    boosted_tokens: frozenset[int] = frozenset()  # each is boosted until a sequence contains it
    step_count: int = 0
    is_aborted: bool = False

    def __post_init__(self) -> None:
        count = self.sampling.candidates if self.sampling.temperature else 1
        self.sequences = [Sequence() for _ in range(count)]

    @property
    def unfinished_indices(self) -> list[int]:
        return [
            index
            for index, sequence in enumerate(self.sequences)
            if self.end_tokens.isdisjoint(sequence.tokens[-1:])
        ]

    @property
    def cache_length(self) -> int:
        """The number of positions that the group occupies in its slot."""
        return len(self.prompt) - 1 + self.step_count * SEQUENCES_PER_SLOT

    def get_decode_input(self, slot: int, sequence_index: int) -> DecodeInput:
        return DecodeInput(
            token=(self.sequences[sequence_index].tokens or self.prompt)[-1],
            slot=slot,
            sequence_index=sequence_index,
            prompt_length=len(self.prompt) - 1,
            generated_count=self.step_count,
        )


class Engine:
    def __init__(self, decoder: Decoder, ngrams: NgramLM) -> None:
        self._decoder = decoder
        self._ngrams = ngrams
        self.slot_count = decoder.cache.slot_count
        self.prefix_cache = decoder.prefix_cache
        self._waiting: deque[SequenceGroup] = deque()
        self._running: list[SequenceGroup] = []  # indexed by slot

    def submit(self, group: SequenceGroup) -> None:
        """Enqueue `group`. Safe to call while another thread is in `step`."""
        self._waiting.append(group)

    def clear(self) -> None:
        self._waiting.clear()
        self._running.clear()

    @torch.inference_mode()
    def step(self) -> list[SequenceGroup]:
        """Generate one token for every unfinished sequence, and return the groups that finished."""
        aborted_groups = self._release_slots([group.is_aborted for group in self._running])
        inputs = self._schedule_step()
        if inputs:
            self._append_tokens(inputs, self._decoder.decode(inputs))
        for group in self._running:
            group.step_count += 1
        return aborted_groups + self._release_slots(list(map(self._is_finished, self._running)))

    def _schedule_step(self) -> list[DecodeInput]:
        """Prefill waiting groups into the free slots, and return the inputs of the next step."""
        token_budget = MAX_PREFILL_TOKENS_PER_STEP
        while self._waiting and len(self._running) < self.slot_count and token_budget > 0:
            group = self._waiting.popleft()
            token_budget -= len(group.prompt)
            kv_cache = self.prefix_cache.prefill(group.prompt[:-1])
            self._decoder.cache.fill_slot(len(self._running), kv_cache)
            self._running.append(group)
        return [
            group.get_decode_input(slot, index)
            for slot, group in enumerate(self._running)
            for index in group.unfinished_indices
            if not group.is_aborted
        ]

    def _append_tokens(self, inputs: list[DecodeInput], output: DecodeOutput) -> None:
        groups = [self._running[row.slot] for row in inputs]
        sequences = [self._running[row.slot].sequences[row.sequence_index] for row in inputs]
        logits = output.logits.float()
        probs = logits.softmax(-1)
        log_normalizers = logits.amax(-1) - probs.amax(-1).log()
        self._adjust_probs(probs, groups, [sequence.tokens for sequence in sequences])
        tokens = sample_tokens(probs, [group.sampling for group in groups])
        token_logits = logits.gather(1, torch.tensor(tokens, device=logits.device)[:, None])[:, 0]
        logprobs = (token_logits - log_normalizers).tolist()
        for sequence, token, logprob, features in zip(
            sequences, tokens, logprobs, output.features.unbind(), strict=True
        ):
            sequence.tokens.append(token)
            sequence.logprobs.append(logprob)
            sequence.features.append(features)

    def _adjust_probs(
        self, probs: Tensor, groups: list[SequenceGroup], generated: list[list[int]]
    ) -> None:
        """Apply the n-gram blend, boosts and bans to `probs` [N, V] in place."""
        speakers = [group.speaker for group in groups]
        flat_probs = self._ngrams.add_ngram_probs(probs, speakers, generated).view(-1)
        if any(group.boosted_tokens for group in groups):
            boosted = [
                np.fromiter(group.boosted_tokens.difference(tokens), np.int64)
                for group, tokens in zip(groups, generated, strict=True)
            ]
            flat_probs[_flatten_indices(boosted, probs)] *= math.exp(TOKEN_BOOST_NATS)
        banned = [
            group.banned_tokens[min(group.step_count, len(group.banned_tokens) - 1)]
            for group in groups
        ]
        flat_probs.index_fill_(0, _flatten_indices(banned, probs), BANNED_PROB)

    def _is_finished(self, group: SequenceGroup) -> bool:
        finished_count = len(group.sequences) - len(group.unfinished_indices)
        return (
            finished_count >= math.ceil(MIN_FINISHED_FRACTION * len(group.sequences))
            or group.step_count >= group.sampling.max_tokens
            or len(group.prompt) + group.step_count > self._decoder.model.context_length
            or group.cache_length + SEQUENCES_PER_SLOT > self._decoder.cache.capacity
        )

    def _release_slots(self, slot_mask: list[bool]) -> list[SequenceGroup]:
        """Remove and return the groups in `slot_mask`, keeping the occupied slots contiguous."""
        released = []
        for slot in reversed(range(len(slot_mask))):
            if not slot_mask[slot]:
                continue
            released.append(self._running[slot])
            last_group = self._running.pop()
            if last_group is not released[-1]:
                self._decoder.cache.move_slot(len(self._running), slot, last_group.cache_length)
                self._running[slot] = last_group
        return released


def _flatten_indices(tokens: list[TokenArray], probs: Tensor) -> Tensor:
    """Return the indices of each row's `tokens` in the flattened `probs` [N, V]."""
    offsets = np.repeat(np.arange(len(tokens)) * probs.shape[1], [len(row) for row in tokens])
    return torch.from_numpy(np.concatenate(tokens) + offsets).to(probs.device)
