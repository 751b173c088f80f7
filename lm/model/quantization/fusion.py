"""Operator fusion for small models on x86, where per-call overhead is as large as the arithmetic.

LoRA updates and norm gains are folded into the weight matrices, which are packed as fp16. In a
model with `is_large`, the matrices that follow a norm are int8 instead. Its hidden states are
rotated once, at the embedding, and stay rotated: this preserves their L2 norm, and so RMSNorm.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from lm.model.gpt import GPT
from lm.model.lora import LoRALinear
from lm.model.quantization import torch_ops
from lm.model.quantization.int8 import (
    ROTATION_BLOCK_SIZE,
    Int8Linear,
    quantize_weight,
    rotate_channels,
)

TensorFunction = Callable[[Tensor], Tensor]


class _FunctionModule(nn.Module):
    def __init__(self, function: TensorFunction) -> None:
        super().__init__()
        self._function = function

    def __call__(self, x: Tensor) -> Tensor:  # bypasses the hook dispatch of nn.Module
        return self._function(x)


@torch.no_grad()
def fuse_model(model: GPT) -> GPT:
    """Return a fused, inference-only copy of `model`, or `model` if fusion would not be faster."""
    is_quantized = any(isinstance(module, Int8Linear) for module in model.modules())
    is_cpu_fp32 = model.cos.is_cpu and model.dtype == torch.float32
    if is_quantized or not is_cpu_fp32 or not torch_ops.has_fbgemm():
        return model
    config = model.config
    embedding_weight = model.embedding.weight.detach()
    use_int8 = config.is_large and config.hidden_size % ROTATION_BLOCK_SIZE == 0
    rotate = rotate_channels if use_int8 else torch.clone
    make_linear = _make_int8_linear if use_int8 else torch_ops.make_fp16_linear
    min_norm = torch.tensor(math.sqrt(config.hidden_size * config.rms_norm_eps))

    def embed_tokens(tokens: Tensor) -> Tensor:
        return rotate(embedding_weight[tokens]).view(*tokens.shape, -1)

    def normalize_rows(x: Tensor) -> Tensor:
        return x.div(torch.linalg.vector_norm(x, dim=-1, keepdim=True).hypot_(min_norm))

    def fuse_norm_gains(norm: Any, weight: Tensor, bias: Tensor | None = None) -> TensorFunction:
        return make_linear(weight * norm.weight * config.hidden_size**0.5, bias)

    def fuse_output_rotation(linear: nn.Module) -> TensorFunction:
        weight, _ = _merge_lora_weights(linear)
        return torch_ops.make_fp16_linear(rotate(weight.T).T, None)

    functions: dict[str, TensorFunction] = {
        "embedding": embed_tokens,
        "norm": normalize_rows,
        "head": fuse_norm_gains(model.norm, model.output_weight),
    }
    block: Any
    for layer_index, block in enumerate(model.blocks):
        block_functions = {
            "attention_norm": normalize_rows,
            "qkv": fuse_norm_gains(block.attention_norm, *_merge_lora_weights(block.qkv)),
            "attention_out": fuse_output_rotation(block.attention_out),
            "feed_forward_norm": normalize_rows,
            "gate_up": fuse_norm_gains(
                block.feed_forward_norm, *_merge_lora_weights(block.gate_up)
            ),
            "down": fuse_output_rotation(block.down),
        }
        for name, function in block_functions.items():
            functions[f"blocks.{layer_index}.{name}"] = function
    modules = {name: _FunctionModule(function) for name, function in functions.items()}
    return model.copy_with_modules(modules)


def _merge_lora_weights(linear: Any) -> tuple[Tensor, Tensor | None]:
    """Return (weight, bias) of `linear`, including its LoRA update if it has one."""
    if not isinstance(linear, LoRALinear):
        return linear.weight, linear.bias
    weight, bias = _merge_lora_weights(linear.base)
    return torch.addmm(weight, linear.lora_b, linear.lora_a), bias


def _make_int8_linear(weight: Tensor, bias: Tensor | None) -> TensorFunction:
    linear = Int8Linear(quantize_weight(weight, None).copy, None, for_tuning=False)
    multiply = linear.multiply_unit_rows
    if bias is None:
        return multiply
    return lambda x: multiply(x).add_(bias)
