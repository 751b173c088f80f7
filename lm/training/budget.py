"""The resources of one training run: a device, a deadline and a progress callback."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch

from lm.errors import MessageKey
from lm.model.config import GPTConfig
from lm.model.device import CPU, measure_speed
from lm.model.quantization.int8 import measure_int8_flops
from lm.schema import TrainingProgress
from lm.training.gpu_check import get_verified_device, measure_scratch_flops, measure_tuning_flops

SHUTDOWN_SECONDS = 2.5  # reserved for saving, and for the parent processes to finish
MIN_SECONDS_LEFT = 1.0
# The fraction of raw matmul throughput that a CPU training step reaches. On a GPU it is measured.
SCRATCH_EFFICIENCY = 0.4
INT8_EFFICIENCY = 0.8
BENCHMARK_ROWS = 192


def measure_base_flops(device: torch.device) -> float:
    """Return the FLOPS of a base model's forward pass over many tokens."""
    if device == CPU:
        return INT8_EFFICIENCY * measure_int8_flops(BENCHMARK_ROWS)
    return measure_tuning_flops(device)


class TrainingBudget:
    def __init__(self, deadline: float, on_progress: Callable[[TrainingProgress], None]) -> None:
        """`deadline` is a Unix timestamp in seconds."""
        self._start_time = time.time()
        self._deadline = deadline
        self._on_progress = on_progress
        self.note: MessageKey | None = None
        self.set_device(get_verified_device())

    def set_device(self, device: torch.device) -> None:
        """Train on `device`, and base all estimates on its speed."""
        self.device = device
        speed = measure_speed(device)
        self.dtype = speed.dtype
        if device == CPU:
            self._scratch_flops = SCRATCH_EFFICIENCY * speed.flops
        else:
            self._scratch_flops = measure_scratch_flops(device)

    @property
    def seconds_used(self) -> float:
        return time.time() - self._start_time

    @property
    def seconds_left(self) -> float:
        return max(MIN_SECONDS_LEFT, 0.99 * (self._deadline - time.time()) - SHUTDOWN_SECONDS)

    @property
    def flops_left(self) -> float:
        """The floating-point operations available for training a model from scratch."""
        return self._scratch_flops * self.seconds_left

    def estimate_tokens_per_second(self, config: GPTConfig) -> float:
        """Return the forward-pass throughput of a model with `config`, in tokens per second."""
        return measure_base_flops(self.device) / (2 * config.parameter_count)

    def report_progress(self, progress: TrainingProgress) -> None:
        self._on_progress(replace(progress, note=self.note))

    def report_stage(self, code: str, **values: object) -> None:
        self.report_progress(TrainingProgress(MessageKey(code, **values)))

    @contextmanager
    def pause_clock(self) -> Iterator[None]:
        """Exclude the duration of the block from the budget, by postponing the deadline."""
        paused_at = time.time()
        try:
            yield
        finally:
            self._start_time += time.time() - paused_at
            self._deadline += time.time() - paused_at
