"""LoRA: low-rank updates to the linear layers of a frozen base model, stored as a PEFT adapter.

Serving never merges an adapter into the base weights, so that several casts can share one base.
"""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from lm.model.gpt import GPT
from lm.model.weights import get_hf_names, split_fused_tensor

ADAPTER_CONFIG_FILE = "adapter_config.json"
ADAPTER_WEIGHTS_FILE = "adapter_model.safetensors"
RANK = 16


class LoRALinear(nn.Module):
    def __init__(self, base: nn.Module, lora_a: Tensor, lora_b: Tensor) -> None:
        """`lora_a` is [rank, in_features] and `lora_b` is [out_features, rank]."""
        super().__init__()
        self.base = base
        self.lora_a = nn.Parameter(lora_a)
        self.lora_b = nn.Parameter(lora_b)

    def forward(self, x: Tensor) -> Tensor:
        output = self.base(x).flatten(0, -2)
        low_rank = x.flatten(0, -2) @ self.lora_a.T
        addmm = Tensor.addmm if torch.is_grad_enabled() else Tensor.addmm_  # in-place avoids a copy
        return addmm(output, low_rank, self.lora_b.T).view(*x.shape[:-1], -1)


def get_lora_layers(model: GPT) -> dict[str, LoRALinear]:
    linears = model.get_block_linears()
    return {name: linear for name, linear in linears.items() if isinstance(linear, LoRALinear)}


def add_lora(model: GPT) -> GPT:
    """Freeze `model`, and return an equivalent copy with trainable LoRA on each block linear."""

    def create_layer(linear: Any) -> LoRALinear:
        lora_a = torch.randn(RANK, linear.in_features) / linear.in_features**0.5
        return _wrap_linear(model, linear, lora_a, torch.zeros(linear.out_features, RANK))

    model.requires_grad_(False)
    new_layers = {
        name: create_layer(linear)
        for name, linear in model.get_block_linears().items()
        if not isinstance(linear, LoRALinear)
    }
    lora_model = model.copy_with_modules(new_layers)
    for layer in get_lora_layers(lora_model).values():
        layer.lora_a.requires_grad = True
        layer.lora_b.requires_grad = True
    return lora_model


@torch.no_grad()
def scale_adapter(model: GPT, scale: float) -> GPT:
    """Return a copy whose adapter is multiplied by `scale`, or `model` itself if it has none."""
    scaled_layers = {
        name: LoRALinear(layer.base, layer.lora_a, scale * layer.lora_b)
        for name, layer in get_lora_layers(model).items()
    }
    return model.copy_with_modules(scaled_layers) if scaled_layers else model


@torch.no_grad()
def merge_adapter(lora_model: GPT, base_model: GPT) -> GPT:
    """Add the low-rank updates of `lora_model` to `base_model` in place, and return it."""
    for name, layer in get_lora_layers(lora_model).items():
        weight = base_model.get_parameter(f"{name}.weight")
        weight.copy_(weight + (layer.lora_b.float() @ layer.lora_a.float()).to(weight.device))
    return base_model


def save_adapter(model: GPT, directory: Path, base_name: str, revision: str | None) -> None:
    """Write a PEFT adapter. All projections of a fused layer get the same `lora_a`."""
    tensors = {}
    target_modules = []
    for local_name, layer in get_lora_layers(model).items():
        for hf_name, lora_b in split_fused_tensor(local_name, layer.lora_b.detach(), model.config):
            target_modules.append(hf_name)
            for factor_name, factor in ("A", layer.lora_a.detach()), ("B", lora_b):
                peft_name = _get_peft_name(hf_name, factor_name)
                tensors[peft_name] = factor.cpu().to(torch.float32, copy=True)
    save_file(tensors, directory / ADAPTER_WEIGHTS_FILE, metadata={"format": "pt"})
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": base_name,
        "revision": revision,
        "r": RANK,
        "lora_alpha": RANK,
        "target_modules": target_modules,
    }
    (directory / ADAPTER_CONFIG_FILE).write_text(json.dumps(config, indent=2), encoding="utf-8")


def load_adapter(directory: Path, base_model: GPT) -> GPT:
    """Return a copy of `base_model`, with shared weights, that has the adapter in `directory`."""
    tensors = load_file(directory / ADAPTER_WEIGHTS_FILE)
    layers = {}
    for local_name, linear in base_model.get_block_linears().items():
        hf_names = get_hf_names(local_name)
        lora_a = tensors.get(_get_peft_name(hf_names[0], "A"))
        if lora_a is not None:
            lora_b = torch.cat([tensors[_get_peft_name(name, "B")] for name in hf_names])
            layers[local_name] = _wrap_linear(base_model, linear, lora_a, lora_b)
    return base_model.copy_with_modules(layers)


def _wrap_linear(model: GPT, linear: nn.Module, *factors: Tensor) -> LoRALinear:
    converted = (factor.to(model.dtype, copy=True).to(model.device) for factor in factors)
    return LoRALinear(linear, *converted)


def _get_peft_name(hf_name: str, factor_name: str) -> str:
    return f"base_model.model.{hf_name}.lora_{factor_name}.weight"
