"""A decoder-only transformer of the Llama and Qwen family (RMSNorm, RoPE, SwiGLU, GQA).

Shapes: B batch size, T tokens, H heads, D head dimension, W hidden size, V vocabulary size.
"""

import copy
import math
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Self, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from lm.model.attention import AttentionFunction, attend_causally
from lm.model.config import DEFAULT_CONTEXT_LENGTH, GPTConfig

# These attribute names are also part of the int8 cache's file names.
LARGE_GPU_BYTES = 15 * 2**30  # the memory from which a GPU uses the model's full context length
FEATURE_LAYER_FRACTION = 2 / 3  # the depth of the hidden states that the reranker reads
BLOCK_LINEAR_NAMES = "qkv", "attention_out", "gate_up", "down"


def apply_rope(x: Tensor, cos: Tensor, signed_sin: Tensor) -> Tensor:
    return torch.addcmul(x * cos, x.roll(x.shape[-1] // 2, -1), signed_sin)


def _compute_rope_frequencies(config: GPTConfig) -> Tensor:
    """Return the RoPE frequencies [D / 2] in radians per token."""
    exponents = -torch.arange(0, config.head_dim, 2) / config.head_dim
    frequencies: Tensor = config.rope_theta**exponents
    scaling = config.rope_scaling
    if not scaling:
        return frequencies
    cycles = frequencies * scaling["original_max_position_embeddings"] / math.tau
    low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
    unscaled_weight = ((cycles - low) / (high - low)).clamp(0, 1)
    return torch.lerp(frequencies / scaling["factor"], frequencies, unscaled_weight)


class QueryKeyNorm(nn.Module):
    """Fused RMSNorm of the query and key heads. `weight` concatenates their two gain vectors."""

    def __init__(self, config: GPTConfig) -> None:
        super().__init__()
        self.eps = config.rms_norm_eps
        self.weight = nn.Parameter(torch.ones(2 * config.head_dim))
        self.head_counts = config.num_attention_heads, config.num_key_value_heads

    def expand_gains(self) -> Tensor:
        """Return the gains of every query and key head, [H, 1, D]."""
        pairs = zip(self.weight.view(2, 1, 1, -1), self.head_counts, strict=True)
        return torch.cat([gain.expand(count, -1, -1) for gain, count in pairs])

    def forward(self, heads: Tensor) -> Tensor:
        return functional.rms_norm(heads, heads.shape[-1:], eps=self.eps) * self.expand_gains()


class TransformerBlock(nn.Module):
    def __init__(self, config: GPTConfig, layer_index: int) -> None:
        super().__init__()
        self.layer_index = layer_index
        self.head_count = config.num_attention_heads
        self.kv_head_count = config.num_key_value_heads
        self.attention_norm = nn.RMSNorm(config.hidden_size, config.rms_norm_eps)
        qkv_size = (config.num_attention_heads + 2 * config.num_key_value_heads) * config.head_dim
        self.qkv = nn.Linear(config.hidden_size, qkv_size, bias=config.model_type == "qwen2")
        self.query_key_norm = (
            QueryKeyNorm(config) if config.model_type == "qwen3" else nn.Identity()
        )
        self.attention_out = nn.Linear(
            config.num_attention_heads * config.head_dim, config.hidden_size, bias=False
        )
        self.feed_forward_norm = nn.RMSNorm(config.hidden_size, config.rms_norm_eps)
        self.gate_up = nn.Linear(config.hidden_size, 2 * config.intermediate_size, bias=False)
        self.down = nn.Linear(config.intermediate_size, config.hidden_size, bias=False)
        # Zero output projections initialize the block to the identity function.
        nn.init.zeros_(self.attention_out.weight)
        nn.init.zeros_(self.down.weight)

    def forward(
        self, x: Tensor, cos: Tensor, signed_sin: Tensor, attend: AttentionFunction
    ) -> Tensor:
        attention = self.compute_attention(x, cos, signed_sin, attend)
        x = x + self.attention_out(attention.transpose(1, 2).flatten(2))
        gate, up = self.gate_up(self.feed_forward_norm(x)).chunk(2, dim=-1)
        output: Tensor = x + self.down(functional.silu(gate) * up)
        return output

    def compute_attention(
        self, x: Tensor, cos: Tensor, signed_sin: Tensor, attend: AttentionFunction
    ) -> Tensor:
        head_count, kv_head_count = self.head_count, self.kv_head_count
        heads = self.qkv(self.attention_norm(x))
        heads = heads.view(*x.shape[:2], head_count + 2 * kv_head_count, -1).transpose(1, 2)
        query_key, values = heads.split_with_sizes([head_count + kv_head_count, kv_head_count], 1)
        query_key = apply_rope(self.query_key_norm(query_key), cos, signed_sin)
        queries, keys = query_key.split_with_sizes([head_count, kv_head_count], 1)  # [B, H, T, D]
        return attend(self.layer_index, queries, keys, values)


class GPT(nn.Module):
    cos: Tensor
    signed_sin: Tensor
    head: nn.Linear | None

    def __init__(self, config: GPTConfig) -> None:
        super().__init__()
        self.config = config
        embedding_weight = torch.empty(config.vocab_size, config.hidden_size)
        if not embedding_weight.is_meta:  # on the meta device, `normal_` imports torch's compiler
            embedding_weight.normal_(std=0.02)
        self.embedding = nn.Embedding.from_pretrained(embedding_weight, freeze=False)
        self.blocks = nn.ModuleList(
            TransformerBlock(config, layer_index) for layer_index in range(config.num_hidden_layers)
        )
        self.norm = nn.RMSNorm(config.hidden_size, config.rms_norm_eps)
        head = (
            None
            if config.tie_word_embeddings
            else nn.Linear(config.hidden_size, config.vocab_size, bias=False)
        )
        self.register_module("head", head)
        self._register_rope_tables()

    @classmethod
    def create_uninitialized(cls, config: GPTConfig) -> Self:
        """Create a model on the meta device, which skips seconds of random initialization."""
        with torch.device("meta"):
            return cls(config)

    def get_block_linears(self) -> dict[str, nn.Module]:
        """Return the linear layers of all blocks by qualified name."""
        layers = range(self.config.num_hidden_layers)
        names = (f"blocks.{layer}.{linear}" for layer in layers for linear in BLOCK_LINEAR_NAMES)
        return {name: self.get_submodule(name) for name in names}

    def copy_with_modules(self, modules: Mapping[str, nn.Module]) -> Self:
        """Return a copy with `modules` replaced by qualified name. All other weights are shared."""
        linears = self.get_block_linears().values()
        shared = chain(self.parameters(), self.buffers(), linears, [self.head])
        model = copy.deepcopy(self, {id(item): item for item in shared})
        for name, module in modules.items():
            parent, _, child = name.rpartition(".")
            model.get_submodule(parent).register_module(child, module)
        return model

    def _register_rope_tables(self) -> None:
        """Compute the cosine and sine tables [T, D], in fp32 on the CPU."""
        with torch.device("cpu"):
            frequencies = _compute_rope_frequencies(self.config)
            angles = torch.outer(torch.arange(self.config.max_position_embeddings), frequencies)
        self.register_buffer("cos", angles.cos().repeat(1, 2), persistent=False)
        signed_sin = torch.cat([-angles.sin(), angles.sin()], dim=-1)
        self.register_buffer("signed_sin", signed_sin, persistent=False)

    @property
    def device(self) -> torch.device:
        return self.cos.device

    @property
    def dtype(self) -> torch.dtype:
        return self.cos.dtype

    @property
    def context_length(self) -> int:
        """The maximum length of a prompt plus its reply on the model's device, in tokens."""
        gpu = torch.cuda.get_device_properties(self.device) if self.cos.is_cuda else None
        if gpu and gpu.total_memory >= LARGE_GPU_BYTES:
            return self.config.max_position_embeddings
        return min(self.config.max_position_embeddings, DEFAULT_CONTEXT_LENGTH)

    @property
    def stores_bf16(self) -> bool:
        """Whether saved activations and cached prefixes are converted to bf16 to save memory."""
        return self.config.is_large and self.dtype == torch.float32

    @property
    def output_weight(self) -> Tensor:
        """The output projection matrix [V, W]."""
        return (self.embedding if self.head is None else self.head).weight

    def forward(
        self,
        tokens: Tensor,
        positions: Tensor | None = None,
        attend: AttentionFunction = attend_causally,
    ) -> Tensor:
        """Return the hidden states [B, T, W] for `tokens` and `positions` [B, T]."""
        return self.forward_with_features(tokens, positions, attend)[0]

    def forward_with_features(
        self, tokens: Tensor, positions: Tensor | None, attend: AttentionFunction
    ) -> tuple[Tensor, Tensor]:
        """Return the final hidden states and those of the feature layer, each [B, T, W]."""
        x, cos, signed_sin = self._embed_tokens(tokens, positions)
        feature_layer = round(FEATURE_LAYER_FRACTION * len(self.blocks))
        for layer, block in enumerate(self.blocks, 1):
            x = block(x, cos, signed_sin, attend)
            if layer == feature_layer:
                features = x
        return self.norm(x), features

    def prefill(self, tokens: Tensor, positions: Tensor, attend: AttentionFunction) -> Tensor:
        """Pass every layer's keys and values to `attend`, and stop after the last attention."""
        x, cos, signed_sin = self._embed_tokens(tokens, positions)
        *lower_blocks, last_block = cast(Iterable[TransformerBlock], self.blocks)
        for block in lower_blocks:
            x = block(x, cos, signed_sin, attend)
        return last_block.compute_attention(x, cos, signed_sin, attend)

    def _embed_tokens(
        self, tokens: Tensor, positions: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        index = slice(tokens.shape[1]) if positions is None else positions[:, None]
        return self.embedding(tokens).to(self.dtype), self.cos[index], self.signed_sin[index]

    def compute_logits(self, hidden: Tensor) -> Tensor:
        """Project `hidden` to logits. Separate from `forward`, so callers can select positions."""
        output: Tensor = self.head(hidden) if self.head else hidden @ self.embedding.weight.T
        return output
