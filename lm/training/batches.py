"""Splits the transcript into training windows, at different offsets in each epoch."""

import random
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from tokenizers import Tokenizer
from torch import Tensor

from lm.schema import Message
from lm.training.holdout import split_into_conversations
from lm.training.loss import IGNORE_INDEX
from lm.training.memory_sampler import MemorySampler
from lm.transcript import TokenizedTranscript, Transcript

GUEST_PROBABILITY = (
    0.15  # the probability that one speaker of a conversation is relabeled as a guest
)


class BatchLoader:
    def __init__(
        self,
        messages: Sequence[Message],
        transcript: Transcript,
        batch_size: int,
        bpe_dropout: float = 0,
        max_length: int | None = None,
        only_person: int | None = None,
    ) -> None:
        """Each batch has `batch_size` windows of at most `max_length` tokens.

        If `only_person` is set, the text of everyone else is excluded from the loss.
        """
        self._batch_size = batch_size
        self._only_person = only_person
        self._transcript = transcript
        self._conversations = split_into_conversations(messages)
        self._texts = [message.text for message in messages]
        self._encoded = transcript.encode(self._texts)
        self._memory_sampler = (
            MemorySampler(messages, transcript) if transcript.special_tokens.lines else None
        )
        self._random = random.Random(0)
        self._dropout_transcript = (
            _copy_with_bpe_dropout(transcript, bpe_dropout) if bpe_dropout else None
        )
        prefix_token_count = sum(len(transcript.get_prefix(message.person)) for message in messages)
        token_count = sum(map(len, self._encoded)) + prefix_token_count
        # A window longer than the chat would wrap around, and train the model to repeat itself.
        self._window_length = min(max_length or transcript.window, transcript.window, token_count)
        # For each window of the first epoch, the indices of the messages that start in it.
        self._first_epoch_messages: list[range] = []
        # Windows overlap at message boundaries, so their count is known only by building an epoch.
        self._first_epoch = self.build_epoch()
        self.batches_per_epoch = len(self._first_epoch) / batch_size

    def count_targets(self, vocab_size: int) -> Tensor:
        """Return how often each token id is a target in one epoch."""
        targets = self._first_epoch[:, 1]
        return targets[targets != IGNORE_INDEX].bincount(minlength=vocab_size)

    def get_covered_indices(self, batch_count: int) -> set[int]:
        """Return the indices of the messages that start in the first `batch_count` batches."""
        return set().union(*self._first_epoch_messages[: batch_count * self._batch_size])

    def __iter__(self) -> Iterator[Tensor]:
        """Yield batches [B, 2, T] of input tokens and targets indefinitely."""
        pending = self._first_epoch
        while True:
            while len(pending) >= self._batch_size:
                yield pending[: self._batch_size]
                pending = pending[self._batch_size :]
            pending = torch.cat([pending, self.build_epoch()])

    def build_epoch(self) -> Tensor:
        """Return shuffled windows [N, 2, T] that cover all messages."""
        encoded = self._encoded
        if self._dropout_transcript:
            encoded = self._dropout_transcript.encode(self._texts)
        messages = relabel_random_guests(self._conversations, self._only_person, self._random)
        memories = (
            self._memory_sampler.sample_memories(messages, self._random)
            if self._memory_sampler
            else {}
        )
        tokenized = self._transcript.render(messages, encoded, memories)
        tokens, targets = build_tokens_and_targets(tokenized, messages, self._only_person)
        starts = self._sample_window_starts(tokenized)
        self._random.shuffle(starts)
        if not self._first_epoch_messages:
            token_bounds = np.add.outer(starts, [0, self._window_length])
            bounds = np.searchsorted(tokenized.starts[:-1], token_bounds)
            self._first_epoch_messages = [range(first, last) for first, last in bounds.tolist()]
        # Indices wrap around, so that the last window is full.
        indices = np.add.outer(starts, np.arange(self._window_length))
        pair = tokens.take(indices, mode="wrap"), targets.take(indices + 1, mode="wrap")
        return torch.from_numpy(np.stack(pair, axis=1))

    def _sample_window_starts(self, tokenized: TokenizedTranscript) -> list[int]:
        """Return window offsets, aligned like a reply's context to a nearby message boundary."""
        length = self._window_length
        starts = [0]
        offset = self._random.randint(1, length)
        while offset < len(tokenized.tokens):
            boundary = tokenized.find_previous_boundary(offset)
            starts.append(boundary if offset - boundary < length // 4 else offset)
            offset = starts[-1] + length
        return starts


def relabel_random_guests(
    message_groups: Iterable[Sequence[Message]], only_person: int | None, rng: random.Random
) -> list[Message]:
    """Concatenate conversations, relabeling one speaker as a guest in a random subset of them.

    The bot's users are often absent from the history, so the model needs guest examples.
    `only_person` is never relabeled.
    """
    messages: list[Message] = []
    for conversation in message_groups:
        if rng.random() < GUEST_PROBABILITY:
            speakers = dict.fromkeys(
                message.person for message in conversation if message.person != only_person
            )
            guest = rng.choice(list(speakers) or [None])
            messages += (
                message._replace(person=None) if message.person == guest else message
                for message in conversation
            )
        else:
            messages += conversation
    return messages


def build_tokens_and_targets(
    tokenized: TokenizedTranscript, messages: Sequence[Message], only_person: int | None
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return (tokens, unshifted targets). With `only_person`, others' text is IGNORE_INDEX."""
    tokens = np.array(tokenized.tokens, dtype=np.int64)
    targets = tokens.copy()
    for span in filter(None, tokenized.annotation_spans):
        targets[span.start : span.stop] = IGNORE_INDEX
    if only_person is not None:
        text_spans = zip(messages, tokenized.text_starts, tokenized.starts[1:], strict=True)
        for message, start, end in text_spans:
            if message.person != only_person:
                targets[start:end] = IGNORE_INDEX
    return tokens, targets


def _copy_with_bpe_dropout(transcript: Transcript, dropout: float) -> Transcript:
    """Return a transcript with randomized tokenization, which reduces memorization."""
    tokenizer = Tokenizer.from_str(transcript.tokenizer.to_str())
    tokenizer.model.dropout = dropout
    return Transcript(tokenizer, transcript.special_tokens, transcript.window)
