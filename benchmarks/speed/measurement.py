"""A row of the speed table, and the timing helpers that produce its values."""

import statistics
import time
from typing import NamedTuple


class Row(NamedTuple):
    label: str
    value: float
    unit: str  # higher is better if it ends in "/s"
    baseline_name: str = ""
    baseline_value: float | None = None

    def __str__(self):
        line = f"{self.label}: {_format_number(self.value)} {self.unit}"
        if self.baseline_value is None:
            return line
        speedup = self.baseline_value / self.value
        if self.unit.endswith("/s"):
            speedup = 1 / speedup
        baseline = f"{self.baseline_name}: {_format_number(self.baseline_value)} {self.unit}"
        return f"{line}; {baseline}; {speedup:.2f}x"


def time_call(function, *arguments):
    """Return (result, elapsed seconds) of `function(*arguments)`."""
    start_time = time.perf_counter()
    result = function(*arguments)
    return result, time.perf_counter() - start_time


def measure_median_seconds(functions, round_count=5):
    """Return the median duration of each of `functions`, after one warmup round.

    The calls are interleaved, so that drift in the host's speed affects all of them equally.
    """
    durations = [[] for _ in functions]
    for _ in range(1 + round_count):
        for function, samples in zip(functions, durations, strict=True):
            _, seconds = time_call(function)
            samples.append(seconds)
    return [statistics.median(samples[1:]) for samples in durations]


def _format_number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.4g}"
