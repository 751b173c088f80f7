"""Ranks the base models that this machine can serve, and selects the device for each.

Only the config and tokenizer are downloaded for this. The time budget has no influence, because a
base is useful with no tuning at all. docs/training.md explains the thresholds.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import torch

from lm.errors import CodedError, MessageKey
from lm.model import weights
from lm.model.base_models import (
    CONFIG_PATTERNS,
    TOKENIZER_PATTERNS,
    fetch_metadata,
    translate_read_errors,
)
from lm.model.capacity import KV_BYTES_PER_VALUE, estimate_required_bytes, get_usable_bytes
from lm.model.config import GPTConfig
from lm.model.device import CPU, measure_bandwidth
from lm.model.quantization.int8 import measure_int8_flops
from lm.schema import REPLY_SECONDS, SamplingParams
from lm.training.budget import TrainingBudget, measure_base_flops
from lm.training.gpu_check import get_verified_device

# A typical reply: the cached prompt, the tokens that miss the prefix cache, and the decode steps.
TYPICAL_PROMPT_TOKENS = 2_600
TYPICAL_PREFILL_TOKENS = 150
TYPICAL_DECODE_STEPS = 25
# On a CPU, a base above this size must meet the latency limit with a margin for long replies.
LARGE_CPU_PARAMETER_COUNT = 2.5e9
LARGE_CPU_LATENCY_MARGIN = 3
# Up to that size, quality falls steeply with size. So unless the user has lowered the limit, a base
# is rejected only if its estimate, which is rough, exceeds the limit by this factor.
SMALL_CPU_LATENCY_TOLERANCE = 2
SIMILAR_SIZE_RATIO = 0.84  # a base with more than this fraction of another's size is its equal
MIN_BYTES_PER_TOKEN = 1.8  # below this, the tokenizer encodes the chat's script as single bytes
# A base that needs this many times another's token count was pretrained on less of the language.
MAX_TOKEN_COUNT_RATIO = 1.15


def select_tuning_device(config: GPTConfig) -> torch.device:
    """Return the GPU if `config` fits in its free memory, or else the CPU, which needs less."""
    device = get_verified_device()
    return device if _fits_in_memory(config, device) else CPU


def check_memory(config: GPTConfig) -> torch.device:
    """Return the device for `config`, or raise CodedError if it fits on none."""
    device = select_tuning_device(config)
    if not _fits_in_memory(config, device):
        raise CodedError("base_memory", gigabytes=estimate_required_bytes(config, device) / 1e9)
    return device


def _fits_in_memory(config: GPTConfig, device: torch.device) -> bool:
    return estimate_required_bytes(config, device) <= get_usable_bytes(device)


def estimate_reply_seconds(config: GPTConfig, device: torch.device) -> float:
    """Return the latency of a typical reply on an otherwise idle `device`."""
    operations_per_token = 2 * config.parameter_count
    prefill_seconds = TYPICAL_PREFILL_TOKENS * operations_per_token / measure_base_flops(device)
    # Each decode step reads all weights and the prompt's KV cache.
    bandwidth = measure_bandwidth(device)
    kv_values = TYPICAL_PROMPT_TOKENS * config.kv_values_per_token
    if device == CPU:
        # With a slow int8 kernel, such as ARM's, the matmuls are compute-bound instead.
        row_count = SamplingParams.candidates
        compute_seconds = row_count * operations_per_token / measure_int8_flops(row_count)
        step_seconds = max(compute_seconds, config.parameter_count / bandwidth)
        step_seconds += KV_BYTES_PER_VALUE * kv_values / bandwidth
    else:
        step_seconds = 2 * (config.parameter_count + kv_values) / bandwidth
    return prefill_seconds + TYPICAL_DECODE_STEPS * step_seconds


def check_resources(config: GPTConfig, reply_seconds: float) -> None:
    """Raise CodedError if `config` exceeds the memory, or would reply too slowly."""
    device = check_memory(config)
    max_seconds = reply_seconds
    if device == CPU and config.parameter_count > LARGE_CPU_PARAMETER_COUNT:
        max_seconds /= LARGE_CPU_LATENCY_MARGIN
    elif device == CPU and reply_seconds >= REPLY_SECONDS:
        max_seconds *= SMALL_CPU_LATENCY_TOLERANCE
    if estimate_reply_seconds(config, device) > max_seconds:
        raise CodedError("base_too_slow", seconds=reply_seconds)


@dataclass
class BaseModelSelector:
    models_directory: Path
    budget: TrainingBudget
    reply_seconds: float
    rejections: dict[str, MessageKey] = field(default_factory=dict)  # the cause, by base name

    def rank_candidates(self, names: list[str], sample: str) -> Iterator[tuple[str, int]]:
        """Yield (name, parameter count), largest first among those that tokenize `sample` well.

        Bases of similar size keep their order in `names`. Unusable ones are added to `rejections`.
        """
        sizes: dict[str, int] = {}
        token_counts: dict[str, int] = {}
        for name in names:
            try:
                sizes[name], token_counts[name] = self._inspect_candidate(name, sample)
            except CodedError as cause:
                self.rejections[name] = cause
        while sizes:
            max_tokens = MAX_TOKEN_COUNT_RATIO * min(token_counts[name] for name in sizes)
            eligible = [name for name in sizes if token_counts[name] <= max_tokens]
            max_size = max(sizes[name] for name in eligible)
            best = next(name for name in eligible if sizes[name] > SIMILAR_SIZE_RATIO * max_size)
            yield best, sizes.pop(best)

    def _inspect_candidate(self, name: str, sample: str) -> tuple[int, int]:
        """Return (parameter count, token count of `sample`), or raise CodedError."""
        with self.budget.pause_clock(), translate_read_errors():
            directory = fetch_metadata(name, CONFIG_PATTERNS, self.models_directory)
            config = weights.read_config(directory)
        check_resources(config, self.reply_seconds)
        with self.budget.pause_clock(), translate_read_errors():
            directory = fetch_metadata(name, TOKENIZER_PATTERNS, self.models_directory)
            tokenizer = weights.read_tokenizer(directory)
        token_count = len(tokenizer.encode(sample))
        if len(sample.encode()) < MIN_BYTES_PER_TOKEN * token_count:
            raise CodedError("base_language")
        return config.parameter_count, token_count
