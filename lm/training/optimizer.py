"""Muon for the blocks' matrices and AdamW for all other parameters, on fp32 master weights.

The model itself may be bf16, in which small updates would be lost to rounding.
"""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from lm.model.gpt import GPT
from lm.model.quantization.torch_ops import copy_tensors
from lm.training.loss import LossFunction, compute_next_token_loss

WARMUP_FRACTION = 0.03
DECAY_FRACTION = 0.7
MOMENTUM = 0.95
LEARNING_RATE = 0.01
ADAM_OPTIONS: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.98,
    "eps": 1e-8,
    "amsgrad": False,
    "maximize": False,
    "fused": True,
}
# The quintic iteration published by Muon's authors.
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)


def get_lr_multiplier(progress: float) -> float:
    """Return the warmup-stable-decay learning rate multiplier at `progress`, from 0 to 1."""
    return max(0.0, min(progress / WARMUP_FRACTION, 1.0, (1 - progress) / DECAY_FRACTION))


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Return `matrices` [N, rows, columns] with all singular values moved close to 1."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT.contiguous() if is_tall else matrices
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if is_tall else x


def apply_nesterov_momentum(weights: Tensor, momentum_buffer: Tensor, momentum: float) -> Tensor:
    """Update `momentum_buffer`, and return the Nesterov update. Overwrites `weights.grad`."""
    assert weights.grad is not None
    momentum_buffer.lerp_(weights.grad, 1 - momentum)
    return weights.grad.lerp_(momentum_buffer, momentum)


class MuonAdamW:
    """Replaces `torch.optim.Muon`, which is unbatched and uses bf16 even where that is slow."""

    def __init__(
        self,
        model: GPT,
        weight_decay_steps: float = math.inf,
        learning_rate_scale: float = 1,
        loss_function: LossFunction = compute_next_token_loss,
    ) -> None:
        """`weight_decay_steps` is the time constant of weight decay at LEARNING_RATE."""
        self._model = model
        self._weight_decay = 1 / (LEARNING_RATE * weight_decay_steps)
        self._learning_rate = LEARNING_RATE * learning_rate_scale
        self._loss_function = loss_function
        groups: dict[tuple[bool, torch.Size], list[Tensor]] = defaultdict(list)
        for name, weight in model.named_parameters():
            uses_muon = name.startswith("blocks") and weight.dim() == 2
            groups[uses_muon, weight.shape].append(weight)
        self._parameter_groups = list(groups.values())
        # Parameters of equal shape are stacked, so that one kernel call covers all layers.
        self._master_weights = [torch.stack(group).detach().float() for group in groups.values()]
        self._muon_states: list[tuple[Tensor, Tensor]] = []  # (weights, momentum buffer)
        self._adam_states: list[tuple[Tensor, ...]] = []  # (weights, two moments, step count)
        for weights, (uses_muon, _) in zip(self._master_weights, groups, strict=True):
            zeros = torch.zeros_like(weights)
            if uses_muon:
                self._muon_states.append((weights, zeros))
            else:
                self._adam_states.append((weights, zeros, zeros.clone(), weights.new_zeros(())))

    def compute_loss(self, hidden: Tensor, targets: Tensor) -> Tensor:
        return self._loss_function(hidden, targets, self._model.output_weight)

    @torch.no_grad()
    def step(self, lr_multiplier: Tensor | float) -> None:
        """Apply the gradients at `lr_multiplier` times the learning rate, then clear them."""
        for weights, group in zip(self._master_weights, self._parameter_groups, strict=True):
            gradients = [parameter.grad for parameter in group if parameter.grad is not None]
            weights.grad = torch.stack(gradients).float()
        torch.nn.utils.clip_grad_norm_(self._master_weights, 1.0)

        lr = self._learning_rate * torch.as_tensor(lr_multiplier, device=self._model.device)
        # The functional API, because `torch.optim.AdamW` spends seconds importing torch's compiler.
        for weights, exp_avg, exp_avg_sq, step_count in self._adam_states:
            assert weights.grad is not None
            adamw(
                params=[weights],
                grads=[weights.grad],
                exp_avgs=[exp_avg],
                exp_avg_sqs=[exp_avg_sq],
                max_exp_avg_sqs=[],
                state_steps=[step_count],
                lr=lr,
                weight_decay=self._weight_decay if weights.dim() == 3 else 0,
                **ADAM_OPTIONS,
            )
        for weights, momentum_buffer in self._muon_states:
            update = apply_nesterov_momentum(weights, momentum_buffer, MOMENTUM)
            update = orthogonalize_matrices(update.to(self._model.dtype))
            aspect_scale = max(1, weights.shape[1] / weights.shape[2]) ** 0.5
            weights.mul_(1 - lr * self._weight_decay).addcmul_(update, lr, value=-aspect_scale)

        for weights, group in zip(self._master_weights, self._parameter_groups, strict=True):
            copy_tensors(group, weights.to(self._model.dtype).unbind())
        self._model.zero_grad()
