"""Samples the next token for each row of a batch, with per-row parameters."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lm.ngrams.ngram_lm import FloatArray
from lm.schema import SamplingParams

# Negative, because a token whose probability has underflowed to 0 can still be sampled.
BANNED_PROB = -1.0


def sample_tokens(probs: Tensor, params: Sequence[SamplingParams]) -> list[int]:
    """Sample one token per row of `probs` [B, V], which may be unnormalized.

    Min-p filtering runs first, so that the temperature is applied to few tokens.
    """
    temperature, min_p = np.array([(row.temperature, row.min_p) for row in params], np.float32).T
    max_probs = probs.amax(1).cpu().numpy()
    indices, eligible_probs = _select_above_threshold(probs, max_probs * min_p**temperature)
    rows, tokens = np.divmod(indices, probs.shape[1])
    exponents = 1 / temperature.clip(min=1e-6)
    weights = (eligible_probs / max_probs.clip(min=1e-37)[rows]) ** exponents[rows]
    # Each row's tokens occupy one interval of a single cumulative sum.
    cumulative = np.concatenate([[0], weights.cumsum(dtype=np.float64)])
    bounds = rows.searchsorted(np.arange(len(params) + 1))
    starts, ends = bounds[:-1], bounds[1:]
    if (starts == ends).any():
        empty_rows = np.flatnonzero(starts == ends).tolist()
        raise ValueError(
            f"Rows {empty_rows} of probs have no token at or above the min_p threshold."
        )
    uniform = torch.rand(len(params)).numpy() * (temperature > 0)
    targets = cumulative[starts] + uniform * (cumulative[ends] - cumulative[starts])
    selected = (cumulative.searchsorted(targets, "right") - 1).clip(starts, ends - 1)
    sampled_tokens: list[int] = tokens[selected].tolist()
    return sampled_tokens


def _select_above_threshold(
    probs: Tensor, thresholds: NDArray[np.float32]
) -> tuple[NDArray[np.intp], FloatArray]:
    """Return the flat indices and values of the `probs` that reach their row's threshold."""
    if probs.is_cpu:  # numpy shares the memory, and has less overhead per call
        indices = np.flatnonzero(probs.numpy() >= thresholds[:, None])
        return indices, probs.numpy().take(indices)
    device_indices = (probs >= probs.new_tensor(thresholds)[:, None]).flatten().nonzero()[:, 0]
    return device_indices.cpu().numpy(), probs.flatten()[device_indices].cpu().numpy()
