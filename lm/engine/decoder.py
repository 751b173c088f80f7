"""Runs one decoding step: one token for every unfinished sequence of every slot."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lm.engine.kv_cache import SEQUENCES_PER_SLOT, KVCache, allocate_kv_tensor
from lm.engine.prefix_cache import PrefixCache
from lm.model.attention import attend_masked
from lm.model.cuda_graphs import CudaGraphCache
from lm.model.device import get_free_bytes
from lm.model.gpt import GPT

CPU_SLOTS = 16
GPU_SLOTS = 64
CPU_CACHE_BYTES = 2**29
GPU_MEMORY_FRACTION = 1 / 4  # of free memory; other casts and a training may share the GPU
# CUDA graphs have fixed shapes, so lengths are padded to a power of two between these limits.
MIN_CHUNK_TOKENS = 32
CHUNK_TOKENS = 256


class DecodeInput(NamedTuple):
    token: int
    slot: int
    sequence_index: int
    prompt_length: int  # the number of prompt tokens in the slot
    generated_count: int


class DecodeOutput(NamedTuple):
    logits: Tensor  # [N, V]
    features: Tensor  # [N, W]: the hidden states of the model's feature layer


class Decoder:
    """Decodes with exact shapes, which is fastest on a CPU."""

    def __init__(self, model: GPT, max_slots: int, max_bytes: int = CPU_CACHE_BYTES) -> None:
        self.model = model
        self.cache = KVCache(model, max_slots, max_bytes)
        self.prefix_cache = self._create_prefix_cache()

    def decode(self, inputs: list[DecodeInput]) -> DecodeOutput:
        """Run the model on `inputs`, which must be sorted by slot."""
        # A CPU backend may compile kernels for each shape, so the length is padded.
        length = self._get_padded_length(inputs, multiple=16)
        batch = torch.tensor(inputs, device=self.model.device)
        hidden, features = self._forward_step(batch, inputs[-1].slot + 1, length)
        return DecodeOutput(self.model.compute_logits(hidden), features)

    @torch.inference_mode()
    def clear_caches(self) -> None:
        self.cache.clear()
        self.prefix_cache.clear()

    def _create_prefix_cache(self) -> PrefixCache:
        """With one slot, prefill into that slot. Nothing may then be prefilled while it decodes."""
        if self.cache.slot_count == 1:
            return PrefixCache(self.model, self.cache.get_slot(0))
        workspace = allocate_kv_tensor(self.model, 1, self.model.context_length)
        return PrefixCache(self.model, workspace[:, :, 0])

    def _get_padded_length(self, inputs: list[DecodeInput], multiple: int) -> int:
        length = max(
            row.prompt_length + (row.generated_count + 1) * SEQUENCES_PER_SLOT for row in inputs
        )
        return min(length + -length % multiple, self.cache.capacity)

    def _forward_step(self, batch: Tensor, slot_count: int, length: int) -> Tensor:
        """Return the final and the feature layer's hidden states [2, N, W]."""
        tokens, _, _, prompt_lengths, generated_counts = batch.T[..., None]  # each [N, 1]
        attend = self.cache.create_decode_attention(batch.T[1:], slot_count, length)
        states = self.model.forward_with_features(tokens, prompt_lengths + generated_counts, attend)
        return torch.stack(states)[:, :, 0]


class GraphDecoder(Decoder):
    """Pads each step to one of a few fixed shapes, which CUDA replays as a single launch."""

    def __init__(self, model: GPT, max_slots: int, max_bytes: int = CPU_CACHE_BYTES) -> None:
        super().__init__(model, max_slots, max_bytes)
        self._graphs = CudaGraphCache(model.device)

    def decode(self, inputs: list[DecodeInput]) -> DecodeOutput:
        slot_count = min(self.cache.slot_count, 1 << inputs[-1].slot.bit_length())
        # Padding repeats the last input, which writes the same values to the same position.
        padding = inputs[-1:] * (slot_count * SEQUENCES_PER_SLOT - len(inputs))
        batch = torch.from_numpy(np.array(inputs + padding))
        length = self._get_padded_length(inputs, multiple=CHUNK_TOKENS)
        states = self._graphs.run(self._forward_step, batch, slot_count, length)
        hidden, features = states[:, : len(inputs)]
        return DecodeOutput(self.model.compute_logits(hidden), features.clone())

    def _create_prefix_cache(self) -> PrefixCache:
        return GraphPrefixCache(self.model)


class GraphPrefixCache(PrefixCache):
    """Prefills in padded chunks, which CUDA replays as graphs."""

    def __init__(self, model: GPT) -> None:
        capacity = CHUNK_TOKENS * (math.ceil(model.context_length / CHUNK_TOKENS) + 1)
        super().__init__(model, allocate_kv_tensor(model, 1, capacity)[:, :, 0])
        self._graphs = CudaGraphCache(model.device)

    def _compute_kv(self, tokens: list[int], cached_count: int) -> None:
        for start in range(cached_count, len(tokens), CHUNK_TOKENS):
            chunk = tokens[start : start + CHUNK_TOKENS]
            end = start + max(MIN_CHUNK_TOKENS, 1 << (len(chunk) - 1).bit_length())
            padding = chunk[-1:] * (end - start - len(chunk))
            inputs = torch.from_numpy(np.array([chunk + padding, np.arange(start, end)]))
            self._graphs.run(self._prefill_chunk, inputs, end + -end % CHUNK_TOKENS)

    def _prefill_chunk(self, inputs: Tensor, length: int) -> Tensor:
        tokens, indices = inputs
        is_future = torch.arange(length, device=indices.device) > indices[:, None]
        mask = self._workspace.new_zeros(is_future.shape).masked_fill_(is_future, -math.inf)

        def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            kv_cache = self._workspace[layer].index_copy_(2, indices, torch.cat([keys, values]))
            all_keys, all_values = kv_cache[:, :, :length].split(1)
            return attend_masked(queries, all_keys, all_values, mask)

        positions = indices.clamp(max=self.model.context_length - 1)
        return self.model.prefill(tokens[None], positions[None], attend)


def create_decoder(model: GPT, max_slots: int | None = None) -> Decoder:
    if model.device.type == "cuda":
        max_bytes = int(GPU_MEMORY_FRACTION * get_free_bytes(model.device))
        return GraphDecoder(model, max_slots or GPU_SLOTS, max_bytes)
    return Decoder(model, max_slots or CPU_SLOTS)
