"""The preallocated KV cache for decoding, with one slot for each sequence group.

A slot holds the prompt once, followed by its K sequences, interleaved: token t of sequence k is at
`prompt_length + t * K + k`. So the sequences share the prompt's memory and the cost of reading it.
"""

import math

import numpy as np
import torch
from torch import Tensor

from lm.model.attention import AttentionFunction, attend_fused
from lm.model.gpt import GPT
from lm.schema import SamplingParams
from lm.transcript import REPLY_TOKEN_BUDGET

SEQUENCES_PER_SLOT = SamplingParams.candidates


def allocate_kv_tensor(model: GPT, slot_count: int, capacity: int) -> Tensor:
    """Return zeros [layers, 2, slots, H, capacity, D]. A masked NaN would still corrupt a sum."""
    config = model.config
    slot_shape = config.num_key_value_heads, capacity, config.head_dim
    shape = config.num_hidden_layers, 2, slot_count, *slot_shape
    if model.device.type != "cpu":
        return model.cos.new_zeros(shape)
    # Unlike torch's, numpy's zeros occupy no physical memory until they are written.
    buffer = np.zeros(math.prod(shape) * model.dtype.itemsize, np.uint8)
    return torch.from_numpy(buffer).view(model.dtype).view(shape)


class KVCache:
    def __init__(self, model: GPT, max_slots: int, max_bytes: int) -> None:
        config = model.config
        context_length = model.context_length
        # A large model's prompts rarely fill the context, so less extra space is needed.
        reply_length = REPLY_TOKEN_BUDGET // 2 if config.is_large else REPLY_TOKEN_BUDGET
        self.capacity = context_length + SEQUENCES_PER_SLOT * min(reply_length, context_length // 2)
        slot_bytes = self.capacity * config.kv_values_per_token * model.dtype.itemsize
        self.slot_count = max(1, min(max_slots, max_bytes // slot_bytes))
        self._storage = allocate_kv_tensor(model, self.slot_count, self.capacity)
        self._positions = torch.arange(self.capacity, device=model.device)
        # Attention runs on a grid with one row per query head and sequence of each KV head.
        group_size = config.num_attention_heads // config.num_key_value_heads
        heads = self._positions[: config.num_attention_heads]
        self._kv_heads = heads // group_size
        self._first_rows = heads % group_size * SEQUENCES_PER_SLOT
        row_count = group_size * SEQUENCES_PER_SLOT
        self._grid_shape = config.num_key_value_heads, row_count, config.head_dim

    def clear(self) -> None:
        self._storage.zero_()

    def get_slot(self, slot: int) -> Tensor:
        """Return a view [layers, 2, H, capacity, D] of `slot`."""
        return self._storage[:, :, slot]

    def fill_slot(self, slot: int, kv_cache: Tensor) -> None:
        target = self.get_slot(slot)[:, :, :, : kv_cache.shape[3]]
        if target.data_ptr() != kv_cache.data_ptr():
            target.copy_(kv_cache)

    def move_slot(self, source: int, target: int, length: int) -> None:
        self.fill_slot(target, self.get_slot(source)[:, :, :, :length])

    def create_decode_attention(
        self, locations: Tensor, slot_count: int, length: int
    ) -> AttentionFunction:
        """Return the attention for one new token in each of N sequences.

        `locations` [4, N] has each sequence's slot, index, prompt length and generated token count.
        Attention covers the first `length` positions of the first `slot_count` slots.
        """
        slot, sequence, prompt_length, generated_count = locations[..., None]  # each [N, 1]
        new_position = prompt_length + generated_count * SEQUENCES_PER_SLOT + sequence
        positions = self._positions[:length]
        distance = new_position - positions
        is_other_sequence = (distance < 0) | (distance % SEQUENCES_PER_SLOT != 0)
        is_masked = (positions >= prompt_length) & is_other_sequence  # [N, length]
        rows = self._first_rows + sequence  # [N, query heads]
        grid = self._storage.new_zeros(slot_count, *self._grid_shape)  # [S, KV heads, rows, D]
        mask = self._storage.new_zeros(slot_count, 1, grid.shape[2], length)
        row_masks = mask.new_zeros(is_masked.shape).masked_fill_(is_masked, -math.inf)
        mask[slot, 0, rows] = row_masks[:, None]
        # Views and indices are created once for all layers, because call overhead dominates here.
        layer_views = self._storage[:, :, :slot_count, :, :length].flatten(0, 1).unbind()
        query_index = slot[..., None], self._kv_heads[:, None], rows[..., None]
        kv_index = slot[..., None], self._positions[: grid.shape[1], None], new_position[..., None]

        def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            all_keys = layer_views[2 * layer].index_put_(kv_index, keys)
            all_values = layer_views[2 * layer + 1].index_put_(kv_index, values)
            grid.index_put_(query_index, queries)
            return attend_fused(grid, all_keys, all_values, mask)[query_index]

        return attend
