"""Estimates the memory that a model needs and that a device has, and selects a device by them."""

import sys
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from lm.model.config import DEFAULT_CONTEXT_LENGTH, GPTConfig
from lm.model.device import CPU, get_best_device, get_free_bytes

# (bytes per parameter, fixed bytes). Serving adds the KV cache. Its fixed bytes are the runtime
# and the prefixes that `PrefixCache` has swapped out.
CPU_TUNING_COST = 1.6, 0.8e9
GPU_TUNING_COST = 3.5, 1e9
CPU_SERVING_COST = 1.1, 1e9
GPU_SERVING_COST = 2, 1e9
KV_BYTES_PER_VALUE = 4  # one fp32 copy on a CPU, or two 16-bit copies on a GPU
# The fraction of RAM that a process can get once the OS pages out or compresses idle programs.
RECLAIMABLE_FRACTION = 0.6
CGROUP_LIMIT_FILE = Path("/sys/fs/cgroup/memory.max")


def estimate_serving_bytes(config: GPTConfig, device: torch.device) -> float:
    """Return the memory for replying on `device` with a full KV cache."""
    token_count = min(DEFAULT_CONTEXT_LENGTH, config.max_position_embeddings)
    kv_cache_bytes = token_count * config.kv_values_per_token * KV_BYTES_PER_VALUE
    cost = CPU_SERVING_COST if device == CPU else GPU_SERVING_COST
    return kv_cache_bytes + _apply_cost(cost, config)


def estimate_required_bytes(config: GPTConfig, device: torch.device) -> float:
    """Return the memory for tuning or for serving on `device`, whichever is more."""
    cost = CPU_TUNING_COST if device == CPU else GPU_TUNING_COST
    return max(_apply_cost(cost, config), estimate_serving_bytes(config, device))


def _apply_cost(cost: tuple[float, float], config: GPTConfig) -> float:
    bytes_per_parameter, fixed_bytes = cost
    return bytes_per_parameter * config.parameter_count + fixed_bytes * config.is_large


def get_usable_bytes(device: torch.device) -> float:
    """Return the memory that this process can use on `device` now."""
    if device.type == "cuda":
        return get_free_bytes(device)
    if device.type == "mps":  # shares the RAM
        return min(_get_usable_ram_bytes(), _get_gpu_total_bytes(device))
    return _get_usable_ram_bytes()


def _get_usable_ram_bytes() -> float:
    memory = psutil.virtual_memory()
    # The fixed costs include the runtime, which this process has already loaded.
    unpaged_bytes = memory.available + psutil.Process().memory_info().rss
    paged_bytes = RECLAIMABLE_FRACTION * memory.total
    if sys.platform == "linux":  # macOS and Windows grow their swap on demand
        paged_bytes = min(paged_bytes, unpaged_bytes + psutil.swap_memory().free)
    usable_bytes: float = max(unpaged_bytes, paged_bytes)
    with suppress(OSError, ValueError):  # the file contains "max" if there is no limit
        usable_bytes = min(usable_bytes, int(CGROUP_LIMIT_FILE.read_bytes()))
    return usable_bytes


def _get_gpu_total_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info()[1]
    return torch.mps.recommended_max_memory()


def select_serving_device(config: GPTConfig) -> torch.device:
    """Return the GPU if its total memory can serve `config`, or else the CPU.

    Free memory would be wrong here: another cast may already have loaded the same base.
    """
    device = get_best_device()
    if device != CPU and estimate_serving_bytes(config, device) > _get_gpu_total_bytes(device):
        return CPU
    return device
