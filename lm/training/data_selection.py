"""Selects the training data that fits the time budget, and builds the recipe that trains on it.

docs/training.md explains these constants.
"""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from lm.errors import CodedError
from lm.model.gpt import GPT
from lm.model.lora import add_lora
from lm.schema import MIN_PERSONA_MESSAGES, SCRATCH, count_text_bytes
from lm.scoring import LossValidator
from lm.training.batches import BatchLoader
from lm.training.dataset import TrainingDataset
from lm.training.holdout import Conversation, flatten_conversations, take_newest
from lm.training.initialization import InitialState
from lm.training.lora_optimizer import LoRAOptimizer
from lm.training.loss import LossFunction, SampledSoftmax, compute_next_token_loss
from lm.training.model_sizing import MAX_EPOCHS, round_to_power_of_two
from lm.training.optimizer import MuonAdamW
from lm.training.recipe import GptRecipe
from lm.transcript import Transcript

# Weight decay time constant, in epochs. A value near 1 limits memorization at any dataset size.
WEIGHT_DECAY_EPOCHS = 1.3
MIN_WEIGHT_DECAY_STEPS = 30
# For an update of a model that was trained from scratch.
UPDATE_EPOCHS = 4
UPDATE_LEARNING_RATE_SCALE = 0.2
TUNING_WINDOW_LENGTH = 256  # tokens; doubled on a GPU
MAX_TUNING_EPOCHS = 2  # further epochs only add memorization
TRAINING_COST_RATIO = 2.2  # the cost of a training step relative to a forward pass
DATA_MARGIN = 1.3  # selects more text than estimated, so that the deadline ends the training
REPLAY_RATIO = 0.5  # bytes of already trained text per byte of new text, in an update
# The part of the byte budget reserved for personas with few recent messages, and their number.
INACTIVE_PERSONA_FRACTION = 0.15
MAX_INACTIVE_PERSONAS = 20


def select_conversations(
    initial_state: InitialState, dataset: TrainingDataset, forward_token_budget: float
) -> list[Conversation]:
    """Return the conversations to train on, in history order.

    `forward_token_budget` is the number of tokens that forward passes alone could process in time.
    """
    conversations = dataset.training_conversations
    if initial_state.plan:
        return conversations
    trained_keys = initial_state.trained_keys
    new_conversations, old_conversations = [], []
    for conversation in conversations:
        if trained_keys.issuperset(conversation.keys):
            old_conversations.append(conversation)
        else:
            new_conversations.append(conversation)
    if not new_conversations:
        raise CodedError("nothing_new", version=initial_state.parent)
    token_budget = DATA_MARGIN * forward_token_budget / TRAINING_COST_RATIO
    byte_budget = token_budget * estimate_bytes_per_token(
        initial_state.transcript, new_conversations
    )
    if trained_keys:
        byte_budget /= 1 + REPLAY_RATIO
    selected = _select_recent_and_inactive(new_conversations, dataset, byte_budget)
    replay_budget = REPLAY_RATIO * sum(conversation.byte_count for conversation in selected)
    shuffled = random.Random(0).sample(old_conversations, len(old_conversations))
    replayed = take_newest(shuffled, replay_budget)
    return sorted([*selected, *replayed], key=lambda conversation: conversation.position)


def estimate_bytes_per_token(
    transcript: Transcript, conversations: Sequence[Conversation]
) -> float:
    """Return the text bytes per transcript token, counting prefixes and special tokens."""
    sample = flatten_conversations(take_newest(conversations, 50_000))
    return count_text_bytes(sample) / len(transcript.render(sample).tokens)


def attach_lora(state: InitialState) -> InitialState:
    """Add LoRA layers to the model, unless it originates from random weights."""
    return state if state.origin == SCRATCH else replace(state, model=add_lora(state.model))


def make_recipe(
    state: InitialState,
    conversations: list[Conversation],
    only_person: int | None,
    validator: LossValidator,
) -> GptRecipe:
    """Build the batches and optimizer for a new model, an update of one, or LoRA tuning."""
    model, transcript, plan = state.model, state.transcript, state.plan
    messages = flatten_conversations(conversations)
    optimizer: MuonAdamW | LoRAOptimizer
    if plan:
        batches = BatchLoader(
            messages,
            transcript,
            batch_size=plan.batch_size,
            bpe_dropout=plan.bpe_dropout,
            only_person=only_person,
        )
        decay_steps = max(MIN_WEIGHT_DECAY_STEPS, WEIGHT_DECAY_EPOCHS * batches.batches_per_epoch)
        loss_function = _select_loss_function(model, batches)
        optimizer = MuonAdamW(model, weight_decay_steps=decay_steps, loss_function=loss_function)
        epochs = MAX_EPOCHS
    else:
        window_count = (
            count_text_bytes(messages)
            / estimate_bytes_per_token(transcript, conversations)
            / TUNING_WINDOW_LENGTH
        )
        batch_size = round_to_power_of_two(window_count / 1000, minimum=1, maximum=4)
        if state.origin == SCRATCH:
            batches = BatchLoader(
                messages,
                transcript,
                batch_size=4 * batch_size,
                bpe_dropout=0.05,
                only_person=only_person,
            )
            optimizer = MuonAdamW(model, learning_rate_scale=UPDATE_LEARNING_RATE_SCALE)
            epochs = UPDATE_EPOCHS
        else:
            max_length = 2 * TUNING_WINDOW_LENGTH
            if model.device.type == "cpu":  # one window takes over 1 GB
                batch_size, max_length = 1, TUNING_WINDOW_LENGTH
            batches = BatchLoader(
                messages,
                transcript,
                batch_size=batch_size,
                max_length=max_length,
                only_person=only_person,
            )
            optimizer = LoRAOptimizer(model)
            epochs = MAX_TUNING_EPOCHS
    return GptRecipe(model, batches, epochs=epochs, optimizer=optimizer, validator=validator)


def _select_loss_function(model: GPT, batches: BatchLoader) -> LossFunction:
    """Return the sampled softmax where it is faster, or else the full cross-entropy."""
    counts = batches.count_targets(model.config.vocab_size)
    sampled_softmax = SampledSoftmax(counts, int(counts.sum()) / batches.batches_per_epoch)
    if model.device.type == "cpu" and sampled_softmax.is_efficient:
        return sampled_softmax.compute_loss
    return compute_next_token_loss


def _select_recent_and_inactive(
    conversations: list[Conversation], dataset: TrainingDataset, byte_budget: float
) -> list[Conversation]:
    """Return the newest `conversations`, plus older ones for personas that those underrepresent."""
    recent = take_newest(conversations, (1 - INACTIVE_PERSONA_FRACTION) * byte_budget)
    personas = dataset.eligible_people[:MAX_INACTIVE_PERSONAS]
    missing_counts: Counter[int | None] = Counter(personas * MIN_PERSONA_MESSAGES)
    missing_counts -= Counter(
        message.person for conversation in recent for message in conversation.messages
    )
    byte_budget -= sum(conversation.byte_count for conversation in recent)
    inactive, remaining = [], []
    for conversation in reversed(conversations[: -len(recent)]):
        speaker_counts = Counter(message.person for message in conversation.messages)
        is_relevant = 4 * (speaker_counts & missing_counts).total() >= len(conversation.messages)
        if conversation.byte_count <= byte_budget and is_relevant:
            inactive.append(conversation)
            missing_counts -= speaker_counts
            byte_budget -= conversation.byte_count
        else:
            remaining.append(conversation)
    return [*take_newest(remaining[::-1], byte_budget), *inactive, *recent]
