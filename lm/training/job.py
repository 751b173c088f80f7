"""Runs one training, from a history to a saved version directory."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch

from lm.errors import CodedError, UserError
from lm.model import lora, weights
from lm.model.checkpoint import Checkpoint, read_version_config
from lm.model.config import GPTConfig
from lm.model.versions import Manifest, VersionStore
from lm.ngrams.copy_detector import CopyDetector
from lm.ngrams.ngram_lm import NgramLM
from lm.ngrams.style_classifier import StyleClassifier
from lm.ngrams.style_profile import StyleProfiles
from lm.reply.reply_generator import ReplyGenerator
from lm.schema import (
    GPT_RECIPE,
    SCRATCH,
    History,
    Message,
    ReplyRequest,
    SampleReply,
    TrainRequest,
    VersionComparison,
)
from lm.scoring import LossValidator
from lm.training import artifacts, data_selection, evaluation
from lm.training.base_selection import select_tuning_device
from lm.training.budget import TrainingBudget
from lm.training.dataset import TrainingDataset, prepare_dataset
from lm.training.holdout import flatten_conversations, take_newest
from lm.training.initialization import InitialState, create_initial_state, resume_from_version
from lm.training.loop import run_training_loop

VALIDATION_TIME_FRACTION = 0.006  # for one validation run
COMPARISON_TIME_FRACTION = 0.02  # for each model in the comparison, which gates activation
# The number of tokens whose forward pass takes as long as one tuning step.
TUNING_STEP_TOKENS = data_selection.TRAINING_COST_RATIO * data_selection.TUNING_WINDOW_LENGTH
NGRAM_BYTES_PER_SECOND = 40_000  # of text for the n-gram model, per second of the time budget


class _Baseline(NamedTuple):
    """The active version's results, against which the new version is compared."""

    name: str
    messages: list[Message]  # on which `bits_per_byte` was measured
    bits_per_byte: float
    samples: list[SampleReply]


def train(
    history: History, request: TrainRequest, versions: VersionStore, budget: TrainingBudget
) -> str:
    """Train and save a version by the deadline of `budget`, and return its name.

    The version is not activated.
    """
    torch.manual_seed(0)
    active_name = versions.get_active_name()
    parent = None
    if request.update:
        if not active_name:
            raise CodedError("nothing_to_update")
        parent = Manifest.read(versions.directory / active_name)
    if parent and parent.report.recipe != GPT_RECIPE:
        raise CodedError("recipe_not_updated", recipe=parent.report.recipe)
    only_person = request.only
    if parent and only_person is None:
        only_person = parent.only
    dataset = prepare_dataset(
        history,
        only_person=only_person,
        private_terms=request.private_terms,
        versions=versions,
        flops=budget.flops_left,
    )
    if parent and active_name:
        state = resume_from_version(active_name, dataset, versions=versions, budget=budget)
    else:
        state = create_initial_state(request, dataset, versions=versions, budget=budget)
    budget.note = state.reason
    budget.report_stage("counting_phrases")

    transcript, config = state.transcript, state.model.config
    tokens_per_second = budget.estimate_tokens_per_second(config)
    prefixes = transcript.special_tokens.prefixes
    personas = dataset.list_personas(prefixes)
    eligible_people = [person for person in dataset.eligible_people if person in prefixes]
    style_classifier = StyleClassifier.from_messages(
        flatten_conversations(dataset.split.training), eligible_people
    )
    copy_detector = CopyDetector.from_texts(dataset.texts, state.copy_detector)
    validation_messages = _select_held_out_messages(
        state, dataset, budget, config=config, time_fraction=VALIDATION_TIME_FRACTION
    )
    ngrams = _build_ngram_model(state, dataset, budget)
    validator = LossValidator(transcript, ngrams, validation_messages, only_person=only_person)
    sample_requests = evaluation.build_sample_requests(personas, dataset, request.private_terms)
    baseline = _evaluate_baseline(
        state, dataset, budget, versions=versions, requests=sample_requests
    )

    evaluation_seconds = min(
        evaluation.estimate_sampling_seconds(tokens_per_second), 0.2 * budget.seconds_left
    )
    if baseline:
        evaluation_seconds += COMPARISON_TIME_FRACTION * budget.seconds_left
    forward_token_budget = tokens_per_second * (budget.seconds_left - evaluation_seconds)
    state = data_selection.attach_lora(state)
    model = state.model
    conversations = data_selection.select_conversations(state, dataset, forward_token_budget)
    recipe = data_selection.make_recipe(
        state, conversations, only_person=only_person, validator=validator
    )
    is_pretrained = state.origin != SCRATCH
    overhead_seconds = budget.seconds_used + evaluation.estimate_sampling_seconds(tokens_per_second)
    result = run_training_loop(
        recipe,
        budget.seconds_left - evaluation_seconds,
        budget.report_progress,
        is_optional=is_pretrained,
    )
    if result.steps != result.curve[-1][0]:  # earlier weights were restored: refit the n-gram mix
        validator.measure_loss(model)
    keys = [key for conversation in conversations for key in conversation.keys]
    covered_keys = (keys[index] for index in recipe.batches.get_covered_indices(result.steps))
    dataset.split_index.trained.update(state.trained_keys, covered_keys)
    del recipe

    budget.report_stage("writing_report")
    checkpoint = Checkpoint(
        model=model,
        transcript=transcript,
        ngrams=validator.ngrams,
        copy_detector=copy_detector,
        style_classifier=style_classifier,
        base=state.base,
        is_pretrained=is_pretrained,
        style_profiles=StyleProfiles.from_messages(
            flatten_conversations(dataset.split.training), personas
        ),
    )
    comparison = None
    if baseline:
        loss = result.loss
        if baseline.messages != validation_messages:
            loss = _measure_checkpoint(checkpoint, baseline.messages, only_person)
        comparison = VersionComparison(
            other=baseline.name,
            theirs=baseline.bits_per_byte,
            ours=loss,
            messages=len(baseline.messages),
        )
    samples, output_filter = evaluation.generate_samples(
        _make_generator_factory(checkpoint), sample_requests, budget.seconds_left + 1
    )
    baseline_texts = {sample.asked: sample.text for sample in baseline.samples} if baseline else {}
    samples = [replace(sample, other=baseline_texts.get(sample.asked)) for sample in samples]
    report = artifacts.make_report(
        dataset,
        budget,
        parameter_count=model.config.parameter_count,
        result=result,
        held_out_count=len(validator.scored_messages),
        sampling_result=(samples, output_filter),
    )
    all_keys = (key for item in dataset.training_conversations for key in item.keys)
    sufficient_seconds = artifacts.estimate_sufficient_seconds(
        result,
        is_pretrained=is_pretrained,
        is_data_complete=state.trained_keys.union(keys).issuperset(all_keys),
        overhead_seconds=overhead_seconds,
        estimated_step_seconds=TUNING_STEP_TOKENS / tokens_per_second,
    )
    report = replace(
        report,
        seconds_wanted=sufficient_seconds,
        is_fallback=state.is_fallback,
        start=state.origin,
        reason=state.reason.to_json(),
        comparison=comparison,
        voices=evaluation.evaluate_styles(
            style_classifier, personas, flatten_conversations(dataset.split.held_out)
        ),
    )
    manifest = Manifest(
        parent=state.parent,
        marks=transcript.special_tokens,
        people=(parent.people if parent else {}) | dataset.message_counts,
        personas=personas,
        only=only_person,
        report=report,
        base=state.base,
    )
    if state.full_model_directory:
        dtype = torch.bfloat16 if model.config.is_large else torch.float32
        full_model = weights.load_model(state.full_model_directory, torch.device("cpu"), dtype)
        checkpoint = replace(checkpoint, model=lora.merge_adapter(model, full_model))
    return artifacts.save_version(
        versions, save_model=checkpoint.save, split_index=dataset.split_index, manifest=manifest
    )


def _make_generator_factory(checkpoint: Checkpoint) -> Callable[[Executor], ReplyGenerator]:
    return partial(ReplyGenerator, checkpoint, max_slots=evaluation.SAMPLE_COUNT)


def _build_ngram_model(
    state: InitialState, dataset: TrainingDataset, budget: TrainingBudget
) -> NgramLM:
    if state.origin != SCRATCH:  # a base gets the chat's phrases from its prompt
        return NgramLM.create_empty()
    byte_budget = NGRAM_BYTES_PER_SECOND * budget.seconds_left
    messages = flatten_conversations(take_newest(dataset.split.training, byte_budget))
    target_messages = [
        message for message in messages if dataset.only_person in (None, message.person)
    ]
    return NgramLM.from_messages(state.transcript, target_messages)


def _select_held_out_messages(
    state: InitialState,
    dataset: TrainingDataset,
    budget: TrainingBudget,
    config: GPTConfig,
    time_fraction: float,
) -> list[Message]:
    """Return the newest held-out messages that a `config` model can score in `time_fraction`."""
    held_out = dataset.filter_by_persona(dataset.split.held_out)
    token_count = time_fraction * budget.seconds_left * budget.estimate_tokens_per_second(config)
    return dataset.select_validation_messages(
        token_count * data_selection.estimate_bytes_per_token(state.transcript, held_out)
    )


def _evaluate_baseline(
    state: InitialState,
    dataset: TrainingDataset,
    budget: TrainingBudget,
    versions: VersionStore,
    requests: list[ReplyRequest],
) -> _Baseline | None:
    """Score and sample the active version. Returns None if there is none that can be loaded."""
    name = versions.get_active_name()
    if name is None:
        return None
    try:
        directory = versions.directory / name
        checkpoint = Checkpoint.load(directory, _select_baseline_device(directory, state, budget))
    except UserError:  # a classic recipe's version, or a damaged one that this training replaces
        return None
    configs = checkpoint.model.config, state.model.config
    larger_config = max(configs, key=lambda config: config.parameter_count)
    messages = _select_held_out_messages(
        state, dataset, budget, config=larger_config, time_fraction=COMPARISON_TIME_FRACTION
    )
    prefixes = checkpoint.transcript.special_tokens.prefixes
    supported_requests = [request for request in requests if request.speakers[0] in prefixes]
    samples, _ = evaluation.generate_samples(
        _make_generator_factory(checkpoint), supported_requests, 0.1 * budget.seconds_left
    )
    return _Baseline(
        name=name,
        messages=messages,
        bits_per_byte=_measure_checkpoint(checkpoint, messages, dataset.only_person),
        samples=samples,
    )


def _select_baseline_device(
    directory: Path, state: InitialState, budget: TrainingBudget
) -> torch.device:
    """Share the base that is being tuned, or else use a device with enough free memory."""
    if state.base and state.base == Manifest.read(directory).base:
        return budget.device
    return select_tuning_device(read_version_config(directory))


def _measure_checkpoint(
    checkpoint: Checkpoint, messages: list[Message], only_person: int | None
) -> float:
    """Return the bits per byte of `checkpoint` on `messages`."""
    validator = LossValidator(
        checkpoint.transcript, checkpoint.ngrams, messages, only_person=only_person
    )
    return validator.measure_loss(checkpoint.model)
