"""The `Recipe` for a GPT: combines its batches, loss and optimizer into training steps."""

import math
from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.autograd.graph import saved_tensors_hooks

from lm.errors import is_out_of_memory
from lm.model.cuda_graphs import CudaGraphCache
from lm.model.gpt import GPT
from lm.scoring import LossValidator
from lm.training.batches import BatchLoader
from lm.training.lora_optimizer import LoRAOptimizer
from lm.training.loss import IGNORE_INDEX
from lm.training.optimizer import MuonAdamW, get_lr_multiplier


class TrainingStep:
    """Runs the forward pass, backward pass and optimizer step; on CUDA, as one graph."""

    def __init__(self, model: GPT, optimizer: MuonAdamW | LoRAOptimizer) -> None:
        self._model = model
        self._optimizer = optimizer
        self._graph_cache = CudaGraphCache(model.device)
        self._lr_multiplier = torch.zeros((), device=model.device)
        self.micro_batch_count = 1  # doubled after each out-of-memory error

    def __call__(self, batch: Tensor, lr_multiplier: float) -> Tensor:
        """Train on `batch` [B, 2, T] with a scaled learning rate, and return the loss."""
        self._lr_multiplier.fill_(lr_multiplier)
        while True:
            try:
                return self._graph_cache.run(self._train_batch, batch, self.micro_batch_count)
            except RuntimeError as error:
                if not is_out_of_memory(error) or self.micro_batch_count >= len(batch):
                    raise
            self._model.zero_grad()
            self.micro_batch_count *= 2

    def _train_batch(self, batch: Tensor, micro_batch_count: int) -> Tensor:
        target_count = (batch[:, 1] != IGNORE_INDEX).sum().clamp(min=1)
        losses = []
        for micro_batch in batch.chunk(micro_batch_count):
            tokens, targets = micro_batch.unbind(1)
            loss_weight = (targets != IGNORE_INDEX).sum() / target_count
            loss = loss_weight * self._optimizer.compute_loss(self._run_forward(tokens), targets)
            loss.backward()
            losses.append(loss.detach())
        self._optimizer.step(self._lr_multiplier)
        return torch.stack(losses).sum()

    def _run_forward(self, tokens: Tensor) -> Tensor:
        use_bf16 = self._model.stores_bf16 and tokens.is_cpu
        with saved_tensors_hooks(_pack_as_bf16, _unpack_as_fp32) if use_bf16 else nullcontext():
            hidden: Tensor = self._model(tokens)
        return hidden


def _pack_as_bf16(tensor: Tensor) -> Tensor:
    return tensor.detach().bfloat16() if tensor.grad_fn else tensor  # weights are not converted


def _unpack_as_fp32(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.is_floating_point() else tensor


class GptRecipe:
    def __init__(
        self,
        model: GPT,
        batches: BatchLoader,
        epochs: float,
        optimizer: MuonAdamW | LoRAOptimizer,
        validator: LossValidator,
    ) -> None:
        self._gpt = model
        self.model = nn.ParameterList(
            parameter for parameter in model.parameters() if parameter.requires_grad
        )
        self.steps = math.ceil(epochs * batches.batches_per_epoch)
        self.loss_tolerance = 0.25 / math.sqrt(len(validator.scored_messages))
        self.batches = batches
        self._batch_iterator = iter(batches)
        self._training_step = TrainingStep(model, optimizer)
        self._validator = validator

    def train_step(self, progress: float) -> None:
        self._training_step(next(self._batch_iterator), get_lr_multiplier(progress))

    def validate(self) -> float:
        return self._validator.measure_loss(self._gpt)
