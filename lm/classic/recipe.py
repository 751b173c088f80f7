"""The training loop's `Recipe` implementation for classic models."""

import math
import random
from collections.abc import Iterator, Sequence
from itertools import chain, count, islice

import numpy as np
import torch
from torch.nn import functional

from lm.classic.checkpoint import ClassicCheckpoint
from lm.classic.examples import SequenceExample, compute_logits
from lm.schema import Message
from lm.scoring import select_scored_messages
from lm.training.batches import build_tokens_and_targets, relabel_random_guests
from lm.training.holdout import split_into_conversations

BATCHES_PER_POOL = 8


class ClassicRecipe:
    loss_tolerance = 0.0  # always select the lowest validation loss

    def __init__(
        self,
        checkpoint: ClassicCheckpoint,
        messages: Sequence[Message],
        validation_messages: list[Message],
        only: int | None,
    ) -> None:
        self.model = checkpoint.network
        self._checkpoint = checkpoint
        self._config = checkpoint.config
        self._validation_messages = validation_messages
        self._only = only
        self.scored_messages = select_scored_messages(validation_messages, only)
        training_messages = relabel_random_guests(
            split_into_conversations(messages), only, random.Random(0)
        )
        self._rendered = checkpoint.transcript.render(training_messages)
        tokens, targets = build_tokens_and_targets(self._rendered, training_messages, only)
        self._tokens = torch.from_numpy(tokens)
        self._targets = torch.from_numpy(targets)
        self._is_token_seen = np.zeros(len(self._tokens), bool)
        self._optimizer = self._config.create_optimizer(self.model.parameters())
        self._step = 0
        steps_per_epoch = math.ceil(len(self._create_shuffled_epoch()) / self._config.batch_size)
        self.steps = self._config.steps or self._config.epochs * steps_per_epoch
        self._batch_iterator = self._generate_batches()

    @property
    def trained_message_mask(self) -> list[bool]:
        """For each message, whether its first text token has been in a training batch."""
        return [bool(is_seen) for is_seen in self._is_token_seen[self._rendered.text_starts]]

    def train_step(self, progress: float) -> None:
        batch = next(self._batch_iterator)
        for example in batch:
            self._is_token_seen[1:][example.input_slice] = True
        logits, labels = compute_logits(
            self.model.train(), batch, tokens=self._tokens, targets=self._targets
        )
        # With `only` set, a batch that has only messages of other people has no labels.
        if len(labels):
            functional.cross_entropy(logits, labels).backward()
            if self._config.max_grad_norm < math.inf:
                torch.nn.utils.clip_grad_norm_(self.model.parameters(), self._config.max_grad_norm)
            self._step += 1
            learning_rate = self._optimizer.defaults["lr"] * self._config.schedule(
                self._step, progress
            )
            self._optimizer.param_groups[0]["lr"] = learning_rate
            self._optimizer.step()
            self._optimizer.zero_grad()

    def validate(self) -> float:
        only = None if self.scored_messages is self._validation_messages else self._only
        return self._checkpoint.compute_bits_per_byte(self._validation_messages, only=only)

    def _create_shuffled_epoch(self) -> list[SequenceExample]:
        transcript = self._checkpoint.transcript
        examples = self._config.create_epoch_examples(
            self._rendered, transcript.window, transcript.special_tokens.gap
        )
        return random.sample(examples, len(examples))

    def _generate_batches(self) -> Iterator[list[SequenceExample]]:
        """Yield batches indefinitely, grouping examples of similar length to minimize padding."""
        batch_size = self._config.batch_size
        examples = chain.from_iterable(self._create_shuffled_epoch() for _ in count())
        while True:
            pool = list(islice(examples, BATCHES_PER_POOL * batch_size))
            pool.sort(key=lambda example: example.input_slice.stop - example.input_slice.start)
            for start in random.sample(range(0, len(pool), batch_size), BATCHES_PER_POOL):
                yield pool[start : start + batch_size]
