"""The classic transformer networks.

Shapes: B batch size, S source length, T sequence length, W hidden size, V vocabulary size.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

PADDING = -1


@dataclass(frozen=True)
class NetworkConfig:
    """Network dimensions. The field names are stored as keys in classic.json."""

    width: int
    layers: int  # per stack in an encoder-decoder
    heads: int
    feed_forward: int
    window: int
    dropout: float
    alibi: bool = False  # add a linear distance penalty to attention, with one slope per head

    def get_layer_options(self, norm_first: bool) -> dict[str, Any]:
        sizes = {"d_model": self.width, "nhead": self.heads, "dim_feedforward": self.feed_forward}
        return sizes | {"dropout": self.dropout, "batch_first": True, "norm_first": norm_first}


class ClassicNetwork(nn.Module):
    """Maps right-padded `source` [B, S] and `tokens` [B, T] to hidden states [B, T, W]."""

    has_encoder = False

    def __init__(self, vocab_size: int, size: NetworkConfig) -> None:
        super().__init__()
        self.size = size
        self.embedding = nn.Embedding(vocab_size, size.width)
        self.head = nn.Linear(size.width, vocab_size)

    @property
    def device(self) -> torch.device:
        return self.head.weight.device


class DecoderOnlyTransformer(ClassicNetwork):
    """A decoder-only transformer with learned position embeddings and ReLU."""

    def __init__(self, vocab_size: int, size: NetworkConfig, norm_first: bool) -> None:
        super().__init__(vocab_size, size)
        self.positions = nn.Embedding(size.window, size.width)
        options = size.get_layer_options(norm_first)
        # With functional.relu, torch would use its fused fast path, which treats the mask as
        # boolean.
        options["activation"] = torch.relu
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(**options) for _ in range(size.layers)
        )
        self.norm = nn.LayerNorm(size.width) if norm_first else nn.Identity()
        for weight in self.parameters():
            if weight.dim() > 1:
                nn.init.normal_(weight, std=0.02)
        if not norm_first:
            # No LayerNorm precedes the first layer to scale the embeddings up to its output.
            nn.init.normal_(self.embedding.weight)

    def forward(self, source: Tensor, tokens: Tensor) -> Tensor:
        x = self.embedding(tokens.clamp(min=0)) + self.positions.weight[: tokens.shape[1]]
        mask = _build_causal_mask(tokens)
        if self.size.alibi:
            mask = (mask + _build_alibi_bias(tokens, self.size.heads)).repeat(len(tokens), 1, 1)
        for layer in self.layers:
            x = layer(x, mask, is_causal=not self.size.alibi)
        hidden: Tensor = self.norm(x)
        return hidden


class EncoderDecoderTransformer(ClassicNetwork):
    """A pre-norm encoder-decoder with sinusoidal position encodings and Xavier initialization."""

    has_encoder = True
    position_encodings: Tensor

    def __init__(self, vocab_size: int, size: NetworkConfig) -> None:
        super().__init__(vocab_size, size)
        options = size.get_layer_options(norm_first=True)
        self.encoder = nn.TransformerEncoder(
            nn.TransformerEncoderLayer(**options),
            size.layers,
            nn.LayerNorm(size.width),
            enable_nested_tensor=False,
        )
        self.decoder = nn.TransformerDecoder(
            nn.TransformerDecoderLayer(**options), size.layers, nn.LayerNorm(size.width)
        )
        frequencies = 10_000 ** (-torch.arange(0, size.width, 2) / size.width)
        angles = torch.outer(torch.arange(size.window), frequencies)
        position_encodings = torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)  # [T, W]
        self.register_buffer("position_encodings", position_encodings, persistent=False)
        for weight in self.parameters():
            if weight.dim() > 1:
                nn.init.xavier_uniform_(weight)

    def forward(self, source: Tensor, tokens: Tensor) -> Tensor:
        padding_mask = source == PADDING
        memory = self.encoder(self._embed_tokens(source), src_key_padding_mask=padding_mask)
        hidden: Tensor = self.decoder(
            self._embed_tokens(tokens),
            memory,
            _build_causal_mask(tokens),
            memory_key_padding_mask=padding_mask,
            tgt_is_causal=True,
        )
        return hidden

    def _embed_tokens(self, tokens: Tensor) -> Tensor:
        embeddings: Tensor = self.embedding(tokens.clamp(min=0)) * self.size.width**0.5
        return embeddings + self.position_encodings[: tokens.shape[1]]


def _build_alibi_bias(tokens: Tensor, heads: int) -> Tensor:
    """Return the ALiBi attention bias [heads, T, T].

    The slopes are steeper than the standard ones, which are too weak for character-level models.
    """
    positions = torch.arange(tokens.shape[1], device=tokens.device)
    slopes = torch.logspace(1, -2, heads, base=2, device=tokens.device)
    return slopes[:, None, None] * (positions - positions[:, None])


def _build_causal_mask(tokens: Tensor) -> Tensor:
    return nn.Transformer.generate_square_subsequent_mask(tokens.shape[1], tokens.device)
