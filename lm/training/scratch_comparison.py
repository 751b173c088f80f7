"""Predicts whether a model from scratch would reach a lower loss on a chat than a tuned base."""

import bz2
import math

import numpy as np

from lm.model.gpt import GPT
from lm.schema import count_text_bytes
from lm.scoring import compute_token_probs
from lm.training.budget import TrainingBudget
from lm.training.dataset import TrainingDataset
from lm.training.holdout import flatten_conversations, take_newest
from lm.training.model_sizing import estimate_min_flops
from lm.transcript import Transcript

LOSS_SAMPLE_BYTES = 1_500
BZIP2_BLOCK_BYTES = 900_000


def has_time_for_scratch(dataset: TrainingDataset, budget: TrainingBudget) -> bool:
    byte_count = sum(conversation.byte_count for conversation in dataset.split.training)
    return budget.flops_left >= estimate_min_flops(byte_count)


def is_worse_than_scratch(model: GPT, transcript: Transcript, dataset: TrainingDataset) -> bool:
    return _estimate_tuned_loss(model, transcript, dataset) >= _estimate_scratch_loss(dataset)


def _estimate_tuned_loss(model: GPT, transcript: Transcript, dataset: TrainingDataset) -> float:
    """Return the base's bits per byte on a sample, reduced by the typical gain from tuning."""
    conversations = dataset.split.training
    stride = max(1, len(conversations) // 6)
    messages = [
        message
        for conversation in conversations[::stride]
        for message in flatten_conversations([conversation])
    ]
    sample = []
    byte_budget = LOSS_SAMPLE_BYTES
    for message in messages:
        sample.append(message._replace(text=message.text[:300]))
        byte_budget -= count_text_bytes(sample[-1:]) + 10  # 10 bytes for the prefix
        if byte_budget <= 0:
            break
    probs = compute_token_probs(model, transcript, sample, approximate=True)
    untuned_loss = -np.log2(probs).sum() / count_text_bytes(sample)
    total_bytes = sum(conversation.byte_count for conversation in conversations)
    doublings = math.log2(1 + total_bytes / 10_000)
    return float(untuned_loss * (1 - 0.03 * doublings))


def _estimate_scratch_loss(dataset: TrainingDataset) -> float:
    """Return 0.85 of bzip2's bits per byte, and as little as 0.6 for text beyond its block size."""
    conversations = dataset.split.training
    messages = flatten_conversations(take_newest(conversations, BZIP2_BLOCK_BYTES))
    text = "\n".join(message.text for message in messages).encode()
    total_bytes = sum(conversation.byte_count for conversation in conversations)
    doublings = math.log2(max(1, total_bytes / BZIP2_BLOCK_BYTES))
    return 8 * len(bz2.compress(text)) / len(text) * max(0.6, 0.85 - 0.055 * doublings)
