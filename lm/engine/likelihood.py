"""Scores several continuations of one prompt in a single forward pass."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from lm.engine.engine import Sequence
from lm.engine.prefix_cache import PrefixCache
from lm.model.attention import attend_masked


@torch.inference_mode()
def score_continuations(
    prefix_cache: PrefixCache, prompt: list[int], continuations: list[list[int]]
) -> list[Sequence]:
    """Return each continuation with the logprobs and features that decoding it would produce.

    The continuations are concatenated, and a mask prevents attention between them.
    """
    model = prefix_cache.model
    cached_count = len(prompt) - 1
    kv_cache = prefix_cache.prefill(prompt[:-1])
    columns = []
    for index, tokens in enumerate(continuations):
        input_tokens = [prompt[-1], *tokens]
        for step, target in enumerate(tokens):
            position = min(cached_count + step, model.context_length - 1)
            columns.append((index, position, input_tokens[step], target))
    indices, positions, inputs, targets = torch.tensor(columns, device=model.device).T  # each [N]
    is_masked = ~(indices[:, None] == indices).tril()
    mask = kv_cache.new_zeros(is_masked.shape).masked_fill(is_masked, -math.inf)
    mask = functional.pad(mask, (cached_count, 0))

    def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        extended_cache = torch.cat([kv_cache[layer], torch.cat([keys, values])], dim=2)
        all_keys, all_values = extended_cache.split(1)
        return attend_masked(queries, all_keys, all_values, mask)

    hidden, features = model.forward_with_features(inputs[None], positions[None], attend)
    logits = model.compute_logits(hidden[0]).float()
    logprobs = -functional.cross_entropy(logits, targets, reduction="none").cpu()
    lengths = [len(tokens) for tokens in continuations]
    rows = zip(continuations, logprobs.split(lengths), features[0].split(lengths), strict=True)
    return [Sequence(tokens, values.tolist(), list(states)) for tokens, values, states in rows]
