"""CUDA graphs: capture a step's thousands of small kernels once and replay them in one launch."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor


class CudaGraphCache:
    """Caches one CUDA graph per input shape for one function. Other devices run it eagerly."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._graphs: dict[object, tuple[torch.cuda.CUDAGraph, Tensor, Tensor]] = {}

    def run(self, function: Callable[..., Tensor], inputs: Tensor, *sizes: int) -> Tensor:
        """Return `function(inputs, *sizes)`. `function` must not synchronize with the host.

        The graphs share a memory pool, so the result is valid only until the next call.
        """
        if self._device.type != "cuda":
            return function(inputs.to(self._device), *sizes)
        key = inputs.shape, sizes
        cached = self._graphs.get(key)
        if cached:
            graph, static_inputs, static_output = cached
            static_inputs.copy_(inputs)
            graph.replay()
            return static_output
        # CUDA requires a warmup run on a side stream. The capture itself executes no kernels.
        static_inputs = inputs.to(self._device, copy=True)
        side_stream = _get_side_stream()
        side_stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side_stream):
            result = function(static_inputs, *sizes)
        torch.cuda.current_stream().wait_stream(side_stream)
        pool = next((other.pool() for other, _, _ in self._graphs.values()), None)
        graph = torch.cuda.CUDAGraph()
        # Relaxed mode, because the graphs of an unloaded version can be freed during the capture.
        with torch.cuda.graph(graph, pool=pool, stream=side_stream, capture_error_mode="relaxed"):
            static_output = function(static_inputs, *sizes)
        self._graphs[key] = graph, static_inputs, static_output
        return result


@cache
def _get_side_stream() -> torch.cuda.Stream:
    """Return the single side stream. cuBLAS allocates a workspace per stream."""
    return torch.cuda.Stream()
