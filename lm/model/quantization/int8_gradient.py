"""The backward pass of a linear layer with int8 weights, which dominates a tuning step on a CPU.

Both functions compute `grad_output` [rows, out_features] @ `weight` [out_features, in_features].
They read `weight` in its on-disk layout, because a transposed copy for the forward kernels would
double the base model's memory.
"""

from collections.abc import Iterator
from functools import reduce

import torch
from torch import Tensor

from lm.model.quantization import torch_ops

OUTPUTS_PER_CHUNK = 2048
# The fraction of output channels computed in fp32. If the few large gradients at the target tokens
# were quantized too, the small gradients of the rest of the vocabulary would round to zero.
OUTLIER_FRACTION = 1 / 64
# Also the number of levels on each side of zero. With more, AVX2 often saturates the 16-bit sum of
# two products.
GRADIENT_ZERO_POINT = 96


def backward_float(grad_output: Tensor, weight: Tensor, dtype: torch.dtype) -> Tensor:
    """Return the input gradient, converting `weight` to `dtype` one chunk at a time."""
    chunks = _split_chunks(grad_output.to(dtype), weight)
    products = (
        (grad_chunk @ weight_chunk.to(dtype)).float() for grad_chunk, weight_chunk in chunks
    )
    return reduce(Tensor.add_, products)


def backward_int8(grad_output: Tensor, weight: Tensor) -> Tensor:
    """Return the input gradient from oneDNN's int8 matmul (x86 only). Overwrites `grad_output`.

    The output channels with the largest gradients are computed in fp32.
    """
    outlier_count = round(OUTLIER_FRACTION * len(weight))
    outliers = _compute_abs_max(grad_output, 0).flatten().topk(outlier_count, sorted=False).indices
    grad_input = grad_output.index_select(1, outliers) @ weight.index_select(0, outliers).float()
    grad_output.index_fill_(1, outliers, 0)
    for grad_chunk, weight_chunk in _split_chunks(grad_output, weight):
        scale = _compute_abs_max(grad_chunk, 1).add_(1e-30).div_(GRADIENT_ZERO_POINT)
        quantized = grad_chunk.div_(scale).add_(GRADIENT_ZERO_POINT + 0.5).to(torch.uint8)
        product = torch_ops.run_onednn_int8_matmul(quantized, GRADIENT_ZERO_POINT, weight_chunk)
        grad_input.addcmul_(product, scale)
    return grad_input


def _split_chunks(grad_output: Tensor, weight: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    grad_chunks = grad_output.split(OUTPUTS_PER_CHUNK, 1)
    return zip(grad_chunks, weight.split(OUTPUTS_PER_CHUNK), strict=True)


def _compute_abs_max(x: Tensor, dim: int) -> Tensor:
    """Return `x.abs().amax(dim, keepdim=True)` without allocating a copy of `x`."""
    return x.amax(dim, keepdim=True).maximum(-x.amin(dim, keepdim=True))
