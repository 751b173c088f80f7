"""Chooses the size and hyperparameters of a from-scratch model from the data and compute budget.

docs/training.md explains these constants.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from lm.model.config import GPTConfig
from lm.schema import Message

# (hidden size, layer count)
MODEL_SIZES = ((128, 2), (128, 4), (192, 4), (256, 6), (384, 6), (512, 8))
CONTEXT_LENGTH = 256
HEAD_DIM = 64
BYTES_PER_TOKEN = 3.5
MIN_TOKENS_PER_PARAMETER = 2  # with fewer training tokens, a smaller model reaches a lower loss
MAX_EPOCHS = 20
SAMPLED_VOCAB_SIZE = 1024  # the approximate number of candidates in a sampled softmax step
MIN_HISTORY_BYTES = 1_000_000


@dataclass(frozen=True)
class TrainingPlan:
    vocab_size: int  # excluding special tokens and prefixes
    hidden_size: int
    layer_count: int
    batch_size: int  # in windows
    bpe_dropout: float

    def make_config(self, vocab_size: int) -> GPTConfig:
        head_count = self.hidden_size // HEAD_DIM
        return GPTConfig(
            vocab_size=vocab_size,
            hidden_size=self.hidden_size,
            num_hidden_layers=self.layer_count,
            num_attention_heads=head_count,
            num_key_value_heads=head_count,
            intermediate_size=64 * round(self.hidden_size / 24),
            max_position_embeddings=CONTEXT_LENGTH,
        )


def truncate_history(messages: Sequence[Message], flops: float) -> Sequence[Message]:
    """Drop the oldest `messages` that even the smallest model could not train on in `flops`."""
    max_tokens = _estimate_trainable_tokens(flops, MODEL_SIZES[0])
    byte_budget = max(MIN_HISTORY_BYTES, BYTES_PER_TOKEN * max_tokens)
    for index in reversed(range(len(messages))):
        byte_budget -= len(messages[index].text.encode())
        if byte_budget < 0:
            return messages[index:]
    return messages


def make_plan(byte_count: int, flops: float) -> TrainingPlan:
    """Plan the largest model that `byte_count` bytes of text and `flops` operations can train."""
    vocab_size = round_to_power_of_two(0.7 * byte_count**0.6, minimum=1024, maximum=8192)
    max_parameter_count = max(byte_count, _estimate_parameter_count(vocab_size, *MODEL_SIZES[1]))

    def is_feasible(size: tuple[int, int]) -> bool:
        parameter_count = _estimate_parameter_count(vocab_size, *size)
        min_tokens = MIN_TOKENS_PER_PARAMETER * parameter_count
        has_enough_compute = _estimate_trainable_tokens(flops, size) >= min_tokens
        return parameter_count <= max_parameter_count and has_enough_compute

    size = max(filter(is_feasible, MODEL_SIZES), default=MODEL_SIZES[0])
    token_count = byte_count / BYTES_PER_TOKEN
    epochs = min(MAX_EPOCHS, _estimate_trainable_tokens(flops, size) / token_count)
    window_count = epochs * token_count / CONTEXT_LENGTH
    batch_size = min(
        round_to_power_of_two(window_count / 2500, minimum=4, maximum=64),
        round_to_power_of_two(window_count / 400, minimum=1, maximum=64),
    )
    # Memorization takes many epochs, so BPE dropout increases with their number.
    repetition = max(0, epochs - 3) / (MAX_EPOCHS - 3)
    hidden_size, layer_count = size
    return TrainingPlan(
        vocab_size=vocab_size,
        hidden_size=hidden_size,
        layer_count=layer_count,
        batch_size=batch_size,
        bpe_dropout=0.1 * repetition,
    )


def estimate_min_flops(byte_count: int) -> float:
    """Return the operations in which the smallest model gets its minimum of training tokens.

    That is MIN_TOKENS_PER_PARAMETER, but at most MAX_EPOCHS over `byte_count` bytes of text.
    """
    parameter_count = _estimate_parameter_count(SAMPLED_VOCAB_SIZE, *MODEL_SIZES[0])
    max_tokens = MAX_EPOCHS * byte_count / BYTES_PER_TOKEN
    return 6 * parameter_count * min(max_tokens, MIN_TOKENS_PER_PARAMETER * parameter_count)


def round_to_power_of_two(value: float, minimum: int, maximum: int) -> int:
    return min(maximum, 1 << round(math.log2(max(minimum, value))))


def _estimate_trainable_tokens(flops: float, size: tuple[int, int]) -> float:
    return flops / (6 * _estimate_parameter_count(SAMPLED_VOCAB_SIZE, *size))


def _estimate_parameter_count(vocab_size: int, hidden_size: int, layer_count: int) -> int:
    return vocab_size * hidden_size + 12 * layer_count * hidden_size**2
