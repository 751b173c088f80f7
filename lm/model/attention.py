"""Causal attention. Shapes: B batch size, H heads, T tokens, D head dimension."""

import math
from collections.abc import Callable
from contextlib import nullcontext

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

# Maps (layer index, queries, keys, values) to the attention output; all tensors are [B, H, T, D].
# The KV cache supplies its own implementation.
AttentionFunction = Callable[[int, Tensor, Tensor, Tensor], Tensor]

QUERIES_PER_BLOCK = 128
# Excludes the cuDNN backend, which builds a new execution plan for every sequence length.
CUDA_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def attend_causally(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Compute causal attention. If `queries` is shorter than `keys`, it aligns with their end."""
    past_length = keys.shape[2] - queries.shape[2]
    if queries.device.type != "cpu":
        if past_length:
            return attend_masked(queries, keys, values, _make_causal_mask(queries, past_length))
        return attend_fused(queries, keys, values, None)
    # On a CPU, matmuls are faster than the fused kernel, and blocking the queries skips most of
    # the masked half of the score matrix.
    outputs = []
    key_count = past_length
    for block in queries.split(QUERIES_PER_BLOCK, dim=2):
        mask = _make_causal_mask(block, key_count)
        key_count += block.shape[2]
        outputs.append(attend_masked(block, keys[:, :, :key_count], values[:, :, :key_count], mask))
    return torch.cat(outputs, dim=2)


def attend_masked(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    """Compute attention with the additive `mask` [T, key count]."""
    batch_size, _, query_count, head_dim = queries.shape
    if queries.is_cuda:
        # The masked CUDA kernel lacks grouped-query attention, so KV heads join the batch axis.
        grouped = queries.reshape(batch_size * keys.shape[1], -1, query_count, head_dim)
        keys = keys.flatten(0, 1)[:, None].expand(-1, grouped.shape[1], -1, -1)
        values = values.flatten(0, 1)[:, None].expand(-1, grouped.shape[1], -1, -1)
        return attend_fused(grouped, keys, values, mask).reshape(queries.shape)
    # Query heads that share a KV head become rows of one matmul: [B, KV heads, rows, D].
    rows = (queries * head_dim**-0.5).reshape(batch_size, keys.shape[1], -1, head_dim)
    scores = (rows @ keys.mT).unflatten(2, (-1, query_count)) + mask
    output: Tensor = scores.softmax(-1).flatten(2, 3) @ values
    return output.view(queries.shape)


def attend_fused(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None) -> Tensor:
    """Compute attention with torch's fused kernels. It is causal if `mask` is None."""
    is_grouped_query = queries.shape[1] != keys.shape[1]
    with sdpa_kernel(CUDA_BACKENDS) if queries.is_cuda else nullcontext():
        return functional.scaled_dot_product_attention(
            queries, keys, values, mask, is_causal=mask is None, enable_gqa=is_grouped_query
        )


def _make_causal_mask(queries: Tensor, past_length: int) -> Tensor:
    query_count = queries.shape[2]
    shape = query_count, past_length + query_count
    return queries.new_full(shape, -math.inf).triu_(past_length + 1)
