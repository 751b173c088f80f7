"""The training job for a classic recipe: from a history to a complete version directory."""

import random
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import compress

import torch

from lm.classic.checkpoint import ClassicCheckpoint
from lm.classic.configs import RECIPE_CONFIGS, RecipeConfig
from lm.classic.recipe import ClassicRecipe
from lm.classic.reply_generator import ClassicReplyGenerator
from lm.classic.tokenizers import SpellingModel, set_vocabulary, split_into_pieces
from lm.errors import CodedError, MessageKey
from lm.model.versions import Manifest, VersionStore
from lm.ngrams.copy_detector import CopyDetector
from lm.redaction import REDACTION_MARK
from lm.reply.postprocess import clean_text
from lm.schema import History, TrainRequest
from lm.training import artifacts, evaluation
from lm.training.budget import TrainingBudget
from lm.training.dataset import TrainingDataset, prepare_dataset
from lm.training.holdout import flatten_conversations
from lm.training.loop import run_training_loop
from lm.training.tokenization import create_token_transcript

VALIDATION_BYTES_PER_SECOND = 20  # per second of the total training budget
EVALUATION_TIME_FRACTION = 0.05


def train(
    history: History, request: TrainRequest, versions: VersionStore, budget: TrainingBudget
) -> str:
    """Train a version before the deadline of `budget` and return its name. Does not activate it."""
    torch.manual_seed(0)
    random.seed(0)
    budget.dtype = torch.float32
    only = request.only
    dataset = prepare_dataset(history, only, request.private_terms, versions, budget.flops_left)
    budget.report_stage("learning_vocabulary")
    checkpoint = create_untrained_checkpoint(RECIPE_CONFIGS[request.recipe], dataset, budget.device)
    validation_messages = dataset.select_validation_messages(
        VALIDATION_BYTES_PER_SECOND * budget.seconds_left
    )
    recipe = ClassicRecipe(
        checkpoint,
        flatten_conversations(dataset.training_conversations),
        validation_messages=validation_messages,
        only=only,
    )
    result = run_training_loop(
        recipe, (1 - EVALUATION_TIME_FRACTION) * budget.seconds_left, budget.report_progress
    )
    keys = (key for conversation in dataset.training_conversations for key in conversation.keys)
    dataset.split_index.trained.update(compress(keys, recipe.trained_message_mask))

    budget.report_stage("writing_report")
    special_tokens = checkpoint.transcript.special_tokens
    personas = dataset.list_personas(special_tokens.prefixes)
    sample_requests = evaluation.build_sample_requests(personas, dataset, request.private_terms)
    create_generator = partial(ClassicReplyGenerator, checkpoint)
    samples = evaluation.generate_samples(
        create_generator, sample_requests, budget.seconds_left + 1
    )
    parameter_count = sum(parameter.numel() for parameter in checkpoint.network.parameters())
    report = artifacts.make_report(
        dataset,
        budget,
        parameter_count=parameter_count,
        result=result,
        held_out_count=len(recipe.scored_messages),
        sampling_result=samples,
    )
    reason = MessageKey("recipe_as_asked", recipe=request.recipe).to_json()
    report = replace(
        report, recipe=request.recipe, reason=reason, seconds_wanted=result.required_seconds
    )
    manifest = Manifest(
        parent=None,
        marks=special_tokens,
        people=dict(dataset.message_counts),
        personas=personas,
        only=only,
        report=report,
    )
    return artifacts.save_version(versions, checkpoint.save, dataset.split_index, manifest)


def create_untrained_checkpoint(
    config: RecipeConfig, dataset: TrainingDataset, device: torch.device
) -> ClassicCheckpoint:
    """Return a checkpoint with a vocabulary built from `dataset` and random weights."""
    tokenizer = config.tokenizer()
    counts: Counter[str] = Counter()
    for message in flatten_conversations(dataset.training_conversations):
        counts.update(split_into_pieces(tokenizer, message.text))
    frequent_pieces = (piece for piece, count in counts.items() if count >= config.min_token_count)
    if not any(clean_text(piece.replace(REDACTION_MARK, "")) for piece in frequent_pieces):
        raise CodedError("recipe_needs_words")
    set_vocabulary(tokenizer, counts, config.min_token_count)
    transcript = create_token_transcript(tokenizer, dataset.contacts, config.network_config.window)
    network = config.network(tokenizer.get_vocab_size(), config.network_config).to(device)
    return ClassicCheckpoint(
        config=config,
        network=network,
        transcript=transcript,
        spelling_model=SpellingModel.from_words(counts),
        copy_detector=CopyDetector.from_texts(dataset.texts),
    )
