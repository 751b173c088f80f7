"""Next-token cross-entropy, chunked or sampled so that the full logit matrix is never allocated."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

IGNORE_INDEX = -1
CPU_LOGITS_PER_CHUNK = 2**20  # fits in the CPU cache
GPU_LOGITS_PER_CHUNK = 2**26  # minimizes kernel launches
NEGATIVE_SAMPLE_FRACTION = 1 / 32  # of the vocabulary
MAX_CANDIDATE_FRACTION = 1 / 3  # above this, sampling saves too little time

LossFunction = Callable[[Tensor, Tensor, Tensor], Tensor]  # (hidden, targets, output_weight)


class _ChunkedCrossEntropy(torch.autograd.Function):
    """Computes each chunk's gradients during `forward`, so `backward` only scales them."""

    @staticmethod
    def forward(context: Any, hidden: Tensor, output_weight: Tensor, targets: Tensor) -> Tensor:
        logit_count = CPU_LOGITS_PER_CHUNK if hidden.is_cpu else GPU_LOGITS_PER_CHUNK
        chunk_size = max(128, logit_count // len(output_weight))
        total_loss = hidden.new_zeros((), dtype=torch.float32)
        hidden_grads = []
        weight_grad = hidden.new_zeros(output_weight.shape)
        chunks = zip(hidden.split(chunk_size), targets[:, None].split(chunk_size), strict=True)
        for hidden_chunk, target_chunk in chunks:
            is_scored = target_chunk != IGNORE_INDEX
            target_ids = target_chunk.clamp(min=0)
            probs = torch.softmax(hidden_chunk @ output_weight.T, dim=-1)  # [chunk_size, V]
            target_probs = probs.gather(1, target_ids)
            total_loss -= (target_probs.float().clamp(min=1e-30).log() * is_scored).sum()
            logit_grad = probs.scatter_(1, target_ids, target_probs - 1)
            hidden_grads.append((logit_grad @ output_weight) * is_scored)
            weight_grad.addmm_(logit_grad.T, hidden_chunk * is_scored)
        target_count = (targets != IGNORE_INDEX).sum().clamp(min=1)
        context.save_for_backward(torch.cat(hidden_grads), weight_grad, target_count)
        return total_loss / target_count

    @staticmethod
    def backward(context: Any, grad_output: Tensor) -> tuple[Tensor, Tensor, None]:
        hidden_grad, weight_grad, target_count = context.saved_tensors
        scale = grad_output / target_count
        return hidden_grad * scale, weight_grad * scale, None


def compute_next_token_loss(hidden: Tensor, targets: Tensor, output_weight: Tensor) -> Tensor:
    """Return the mean nats for `hidden` [B, T, W], `targets` [B, T] and `output_weight` [V, W]."""
    loss: Tensor = _ChunkedCrossEntropy.apply(
        hidden.flatten(0, 1), output_weight, targets.flatten()
    )
    return loss


class SampledSoftmax:
    """Cross-entropy over the batch's targets plus negatives sampled by sqrt(frequency).

    On a CPU, the full output layer takes half of a small model's training step.
    """

    def __init__(self, counts: Tensor, targets_per_step: float) -> None:
        """`counts` [V] is how often each token is a target."""
        weights = (counts + 1).sqrt()
        sample_count = NEGATIVE_SAMPLE_FRACTION * len(counts)
        self._sampling_probs = (sample_count * weights / weights.sum()).clamp(max=1)
        not_target_probs = (1 - counts / counts.sum()) ** targets_per_step
        inclusion_probs = 1 - (1 - self._sampling_probs) * not_target_probs
        self._logit_corrections = -inclusion_probs.log()  # the log-Q importance correction
        self.is_efficient = float(inclusion_probs.mean()) <= MAX_CANDIDATE_FRACTION

    def compute_loss(self, hidden: Tensor, targets: Tensor, output_weight: Tensor) -> Tensor:
        """Return a sampled estimate of `compute_next_token_loss` for the same arguments."""
        targets = targets.flatten()
        is_scored = targets != IGNORE_INDEX
        target_ids = targets.clamp(min=0)
        is_candidate = torch.rand_like(self._sampling_probs) < self._sampling_probs
        is_candidate.index_fill_(0, target_ids, True)
        candidate_ids = is_candidate.nonzero()[:, 0]
        padding = (0, -len(candidate_ids) % 64)  # the CPU backend may compile a kernel per shape
        corrections = self._logit_corrections[candidate_ids]
        corrections = functional.pad(corrections, padding, value=-torch.inf)
        rows = output_weight.index_select(0, functional.pad(candidate_ids, padding))
        logits = (hidden.flatten(0, 1) @ rows.T).float().add_(corrections)  # [B * T, candidates]
        columns = (is_candidate.cumsum(0) - 1)[target_ids]
        # A row's own target is always included, so its logit gets no correction.
        logits.scatter_add_(1, columns[:, None], -corrections[columns, None])
        losses = functional.cross_entropy(logits, columns, reduction="none")
        return (losses * is_scored).sum() / is_scored.sum().clamp(min=1)
