"""Muon for the LoRA factors of a base model, on fp32 master weights."""

from collections import defaultdict

import torch
from torch import Tensor, nn
from torch.nn import functional

from lm.model.gpt import GPT
from lm.model.lora import get_lora_layers
from lm.model.quantization.torch_ops import copy_tensors
from lm.training.loss import IGNORE_INDEX
from lm.training.optimizer import apply_nesterov_momentum, orthogonalize_matrices

MOMENTUM = 0.7
LORA_A_LEARNING_RATE = 0.045  # `lora_a` is initialized randomly, with rows of norm 1
LORA_B_LEARNING_RATE = 0.008  # relative to the base's weight scale, which varies 10x between bases
# Muon's updates do not shrink when the gradients become noise, so both learning rates are
# multiplied by 1 / sqrt(1 + step / LR_DECAY_STEPS).
LR_DECAY_STEPS = 16
LOSS_SCALE = 256  # prevents small gradients from underflowing in fp16


class LoRAOptimizer:
    def __init__(self, model: GPT) -> None:
        self._model = model
        layers = get_lora_layers(model)
        gate_layers = [layer for name, layer in layers.items() if name.endswith("gate_up")]
        with torch.no_grad():  # measured from outputs, because the weights may be quantized
            inputs = torch.randn(4, model.config.hidden_size).to(model.device, model.dtype)
            output_stds = [layer.base(inputs).float().std() for layer in gate_layers]
            weight_scale = float(torch.stack(output_stds).mean())
        groups: dict[tuple[float, torch.Size], list[Tensor]] = defaultdict(list)
        for layer in layers.values():
            aspect_scale = (len(layer.lora_b) / model.config.hidden_size) ** 0.5
            lora_b_learning_rate = LORA_B_LEARNING_RATE * weight_scale * aspect_scale
            groups[LORA_A_LEARNING_RATE, layer.lora_a.shape].append(layer.lora_a)
            groups[lora_b_learning_rate, layer.lora_b.shape].append(layer.lora_b)
        self._learning_rates = [learning_rate for learning_rate, _ in groups]
        self._parameter_groups = list(groups.values())
        # Factors of equal shape are stacked, so that one kernel call covers all layers.
        self._master_weights = [torch.stack(group).detach().float() for group in groups.values()]
        self._momentum_buffers = [torch.zeros_like(weights) for weights in self._master_weights]
        # A tensor, so that replaying a CUDA graph increments it.
        self._step_count = torch.zeros((), device=model.device)

    def compute_loss(self, hidden: Tensor, targets: Tensor) -> Tensor:
        """Return the mean cross-entropy, multiplied by LOSS_SCALE."""
        logits = self._model.compute_logits(hidden.flatten(0, 1)).float()
        total_loss = functional.cross_entropy(
            logits, targets.flatten(), ignore_index=IGNORE_INDEX, reduction="sum"
        )
        return LOSS_SCALE * total_loss / (targets != IGNORE_INDEX).sum().clamp(min=1)

    @torch.no_grad()
    def step(self, lr_multiplier: Tensor | float) -> None:
        """Apply the gradients at `lr_multiplier` times the learning rates, then clear them."""
        for weights, group in zip(self._master_weights, self._parameter_groups, strict=True):
            gradients = [parameter.grad for parameter in group if parameter.grad is not None]
            weights.grad = torch.stack(gradients).float().nan_to_num_(0, 0, 0) / LOSS_SCALE
        nn.utils.clip_grad_norm_(self._master_weights, 1.0)
        lr_multiplier = lr_multiplier * (1 + self._step_count / LR_DECAY_STEPS).rsqrt()
        self._step_count += 1
        for weights, momentum_buffer, learning_rate, group in zip(
            self._master_weights,
            self._momentum_buffers,
            self._learning_rates,
            self._parameter_groups,
            strict=True,
        ):
            update = apply_nesterov_momentum(weights, momentum_buffer, MOMENTUM)
            update = orthogonalize_matrices(_normalize_channels(update))
            weights.sub_(update * (lr_multiplier * learning_rate))
            copy_tensors(group, weights.to(self._model.dtype).unbind())
        self._model.zero_grad()


def _normalize_channels(gradients: Tensor) -> Tensor:
    """Scale each channel to norm 1, so that a few outlier channels do not dominate the update.

    `gradients` is [N, rank, in_features] or [N, out_features, rank].
    """
    rank_dim = 1 if gradients.shape[1] < gradients.shape[2] else 2
    return functional.normalize(gradients, dim=rank_dim, eps=1e-20)
