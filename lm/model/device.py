"""Device and dtype selection, and the microbenchmarks that inform it."""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import count, cycle

import torch

CPU = torch.device("cpu")
BENCHMARK_SECONDS = 0.08
MPS_CLEAR_INTERVAL = 8

_mps_call_counter = count(1)
_gpu_failures: list[str] = []


@dataclass(frozen=True)
class MatmulSpeed:
    dtype: torch.dtype
    flops: float  # per second, for a matmul in `dtype`


def get_best_device() -> torch.device:
    if _gpu_failures or os.environ.get("SOUNDALIKE_DEVICE") == "cpu":
        return CPU
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def describe_device() -> str:
    match get_best_device().type:
        case "cuda":
            return f"GPU ({torch.cuda.get_device_name()})"
        case "mps":
            return "GPU (Apple)"
    return ", since ".join([f"CPU ({torch.get_num_threads()} threads)", *_gpu_failures])


def disable_gpu(cause: str) -> None:
    """Make `get_best_device` return the CPU, and `describe_device` include `cause`."""
    _gpu_failures.append(f"the {describe_device()} failed its check: {cause}")


def get_serving_dtype(device: torch.device) -> torch.dtype:
    """Return the dtype for a large model's frozen weights. Older GPUs (such as T4) lack bf16."""
    if device.type == "cpu":
        return torch.float32
    return torch.bfloat16 if _supports_bf16(device) else torch.float16


def get_free_bytes(device: torch.device) -> int:
    """Return the free memory of the CUDA `device`."""
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info(device)[0]


def limit_graph_cache(device: torch.device) -> None:
    """Clear the graph cache of an MPS `device` at every MPS_CLEAR_INTERVAL-th call.

    MPS compiles a graph for each tensor shape and evicts none, and prompt lengths vary.
    """
    if device.type == "mps" and next(_mps_call_counter) % MPS_CLEAR_INTERVAL == 0:
        torch.mps.empty_cache()


@cache
def measure_bandwidth(device: torch.device) -> float:
    """Return the memory bandwidth in bytes per second, for a buffer larger than any cache."""
    shape = (16, 2**22) if device.type == "cpu" else (1, 2**27)
    chunks = torch.ones(shape, device=device)
    chunk_iterator = cycle(chunks)
    with use_single_thread(device) as thread_count:
        seconds = measure_min_seconds(lambda: next(chunk_iterator).sum().item())
    # Sublinear in `thread_count`, because a few threads saturate the memory bus.
    return math.sqrt(thread_count) * chunks[0].nbytes / seconds


@contextmanager
def use_single_thread(device: torch.device) -> Iterator[int]:
    """Limit torch to one thread, and yield the factor by which to scale a measured speed.

    Multithreaded CPU timings are noisy: every thread waits for any that another process preempts.
    """
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield thread_count if device.type == "cpu" else 1
    finally:
        torch.set_num_threads(thread_count)


def _supports_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type != "mps" or torch.backends.mps.is_macos_or_newer(14, 0)


@cache
def measure_speed(device: torch.device) -> MatmulSpeed:
    """Return the matmul speed in bf16 if that is at least 30% faster than fp32, or else in fp32.

    bf16 is several times faster than fp32 on some processors and ten times slower on others.
    """
    fp32 = MatmulSpeed(torch.float32, _measure_matmul_flops(device, torch.float32))
    if not _supports_bf16(device):
        return fp32
    bf16 = MatmulSpeed(torch.bfloat16, _measure_matmul_flops(device, torch.bfloat16))
    return bf16 if bf16.flops > 1.3 * fp32.flops else fp32


def _measure_matmul_flops(device: torch.device, dtype: torch.dtype) -> float:
    row_count, width = (1024, 256) if device.type == "cpu" else (8192, 1024)
    inputs = torch.ones(row_count, width, device=device, dtype=dtype)
    weights = torch.ones(width, width, device=device, dtype=dtype)
    with use_single_thread(device) as thread_count:
        seconds = measure_min_seconds(lambda: (inputs @ weights.T)[0, 0].item())
    return thread_count * 2 * row_count * width**2 / seconds


def measure_min_seconds(function: Callable[[], object]) -> float:
    """Return the shortest of repeated timings of `function`, which must synchronize the device."""
    durations: list[float] = []
    # The first call loads kernels, so it does not count toward BENCHMARK_SECONDS.
    while len(durations) < 2 or sum(durations[1:]) < BENCHMARK_SECONDS:
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return min(durations)


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    """Return the duration that the single-threaded `function` would have on an idle machine.

    On a busy one, every call that outlasts a time slice is preempted, so even the shortest wall
    time is too long. CPU time is not affected, but on Windows it is accurate only as a mean.
    """
    function()  # loads kernels
    durations: list[float] = []
    cpu_start_time = time.process_time()
    cpu_seconds = 0.0
    while cpu_seconds < BENCHMARK_SECONDS:
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
        cpu_seconds = time.process_time() - cpu_start_time
    return min(*durations, cpu_seconds / len(durations))
