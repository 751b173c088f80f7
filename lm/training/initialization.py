"""Builds the initial state of a training: random weights, a base model, or the active version."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from lm.errors import CodedError, MessageKey, UserError, join_messages
from lm.model import weights
from lm.model.base_models import (
    CONFIG_PATTERNS,
    ensure_stored,
    fetch_metadata,
    resolve_revision,
    translate_read_errors,
)
from lm.model.checkpoint import Checkpoint, load_frozen_model, read_version_config
from lm.model.gpt import GPT
from lm.model.versions import MANIFEST_FILE, BaseModelRef, Manifest, VersionStore
from lm.ngrams.copy_detector import CopyDetector
from lm.schema import AUTO, SCRATCH, TrainingProgress, TrainRequest, count_text_bytes
from lm.training.base_selection import (
    SIMILAR_SIZE_RATIO,
    BaseModelSelector,
    check_memory,
    select_tuning_device,
)
from lm.training.budget import TrainingBudget
from lm.training.dataset import TrainingDataset
from lm.training.gpu_check import get_verified_device
from lm.training.holdout import flatten_conversations, take_newest
from lm.training.model_sizing import CONTEXT_LENGTH, TrainingPlan, make_plan
from lm.training.scratch_comparison import has_time_for_scratch, is_worse_than_scratch
from lm.training.tokenization import (
    add_contact_tokens,
    add_name_prefixes,
    create_line_transcript,
    train_bpe_transcript,
)
from lm.transcript import Transcript

LANGUAGE_SAMPLE_BYTES = 20_000


@dataclass(frozen=True)
class InitialState:
    model: GPT
    transcript: Transcript
    origin: str  # SCRATCH or a base model's name
    reason: MessageKey
    plan: TrainingPlan | None = None  # set if the weights are random
    base: BaseModelRef | None = None  # set if the result is saved as an adapter
    full_model_directory: Path | None = None  # set if the result is merged into this version
    # This reference keeps the base cached, so that scoring the active version does not reload it.
    frozen_model: GPT | None = None
    parent: str | None = None
    trained_keys: set[int] = field(default_factory=set)  # messages that `parent` was trained on
    copy_detector: CopyDetector | None = None
    is_fallback: bool = False  # as in `TrainingReport`


def create_initial_state(
    request: TrainRequest, dataset: TrainingDataset, versions: VersionStore, budget: TrainingBudget
) -> InitialState:
    """Return the state for `request.start`: SCRATCH, AUTO, or a base model's name.

    Sets the device of `budget` to the one that the base fits on.
    """
    if request.start == SCRATCH:
        return _initialize_from_scratch(dataset, budget, MessageKey("scratch_as_asked"))
    if request.start == AUTO:
        return _initialize_auto(request, dataset, budget, versions=versions)
    try:
        return _initialize_from_base(request.start, dataset, budget, versions.directory.parent)
    except CodedError as cause:
        raise CodedError("cannot_start", base=request.start, cause=cause) from None


def resume_from_version(
    name: str, dataset: TrainingDataset, versions: VersionStore, budget: TrainingBudget
) -> InitialState:
    """Load version `name` for further training, with prefixes added for new contacts."""
    directory = versions.directory / name
    report = Manifest.read(directory).report
    origin = report.start
    parent = _load_for_tuning(directory, budget)
    model, transcript = parent.model, parent.transcript
    if origin == SCRATCH:
        model = weights.load_model(directory, budget.device, budget.dtype)
        transcript = add_contact_tokens(model, transcript, dataset.contacts)
    else:
        transcript = add_name_prefixes(transcript, dataset.contacts, dataset.names)
    return InitialState(
        model=model,
        transcript=transcript,
        origin=origin,
        reason=MessageKey("going_on", version=name),
        base=parent.base,
        full_model_directory=None if parent.base or origin == SCRATCH else directory,
        frozen_model=parent.frozen_model,
        parent=name,
        trained_keys=dataset.active_trained_keys,
        copy_detector=parent.copy_detector,
        is_fallback=report.is_fallback,
    )


def _load_for_tuning(version_directory: Path, budget: TrainingBudget) -> Checkpoint:
    with budget.pause_clock():  # a missing base is downloaded
        config = read_version_config(version_directory)
    budget.set_device(select_tuning_device(config))
    return Checkpoint.load(version_directory, budget.device, for_tuning=True)


def _initialize_auto(
    request: TrainRequest, dataset: TrainingDataset, budget: TrainingBudget, versions: VersionStore
) -> InitialState:
    """Use the best-ranked base that loads and should beat random weights, or else use those.

    A rejection never leads to less than the active version's base: that is kept instead.
    """
    budget.report_stage("choosing_base")
    models_directory = versions.directory.parent
    active = _read_active_manifest(versions)
    if active and not active.get_reusable_base():
        active = None
    selector = BaseModelSelector(models_directory, budget, request.reply_seconds)
    sample = flatten_conversations(take_newest(dataset.split.training, LANGUAGE_SAMPLE_BYTES))
    sample_text = " ".join(message.text for message in sample)
    should_compare = has_time_for_scratch(dataset, budget)
    for name, parameter_count in selector.rank_candidates(request.bases, sample_text):
        is_smaller = active and parameter_count <= SIMILAR_SIZE_RATIO * active.report.weights
        if is_smaller and selector.rejections:
            break
        try:
            state = _initialize_from_base(name, dataset, budget, models_directory)
            if should_compare and is_worse_than_scratch(state.model, state.transcript, dataset):
                del state  # frees the model before the next one is loaded
                raise CodedError("base_worse_than_scratch")
            reasons = _group_rejections(selector.rejections)
            return replace(
                state, reason=join_messages(MessageKey("base_chosen", base=name), *reasons)
            )
        except CodedError as cause:
            selector.rejections[name] = cause
    if active:
        return _keep_active_base(active, dataset, budget, selector=selector)
    reasons = _group_rejections(selector.rejections) or [MessageKey("no_base_configured")]
    budget.set_device(get_verified_device())
    reason = join_messages(MessageKey("scratch_chosen"), *reasons)
    # A base that was loaded and lost to scratch shows that a base would not help.
    codes = {cause.code for cause in selector.rejections.values()}
    is_fallback = bool(codes - {"base_language"}) and "base_worse_than_scratch" not in codes
    return replace(_initialize_from_scratch(dataset, budget, reason), is_fallback=is_fallback)


def _read_active_manifest(versions: VersionStore) -> Manifest | None:
    name = versions.get_active_name()
    with suppress(UserError):  # a damaged version must not prevent retraining
        return Manifest.read(versions.directory / name) if name else None
    return None


def _keep_active_base(
    active: Manifest, dataset: TrainingDataset, budget: TrainingBudget, selector: BaseModelSelector
) -> InitialState:
    """Start from the base of `active`, or raise CodedError with the cause."""
    name = active.base.name if active.base else active.report.start
    try:
        base = active.base or _resolve_base(name, budget, selector.models_directory)
        directory = _store_base(base, budget, selector.models_directory)
        with translate_read_errors():
            check_memory(weights.read_config(directory))
        state = _load_base(base, directory, dataset, budget)
    except CodedError as cause:
        raise CodedError("cannot_keep_base", base=name, cause=cause) from None
    selector.rejections.pop(name, None)
    reasons = _group_rejections(selector.rejections)
    return replace(state, reason=join_messages(MessageKey("base_kept", base=name), *reasons))


def _group_rejections(rejections: dict[str, MessageKey]) -> list[MessageKey]:
    """Return one message per distinct cause, naming all bases that were rejected for it."""
    names_by_cause: dict[str, list[str]] = {}
    for name, cause in rejections.items():
        names_by_cause.setdefault(str(cause), []).append(name)
    return [
        MessageKey("base_passed_over", bases=" or ".join(names), cause=rejections[names[0]])
        for names in names_by_cause.values()
    ]


def _initialize_from_scratch(
    dataset: TrainingDataset, budget: TrainingBudget, reason: MessageKey
) -> InitialState:
    budget.report_stage("learning_vocabulary")
    messages = flatten_conversations(dataset.training_conversations)
    plan = make_plan(count_text_bytes(messages), budget.flops_left)
    transcript = train_bpe_transcript(
        messages, dataset.contacts, vocab_size=plan.vocab_size, context_length=CONTEXT_LENGTH
    )
    model = GPT(plan.make_config(transcript.tokenizer.get_vocab_size()))
    model = model.to(budget.device, budget.dtype)
    return InitialState(model, transcript, origin=SCRATCH, reason=reason, plan=plan)


def _initialize_from_base(
    name: str, dataset: TrainingDataset, budget: TrainingBudget, models_directory: Path
) -> InitialState:
    # A version is loaded in place: a copy in the base store would survive the erasure of a person.
    if (Path(name) / MANIFEST_FILE).exists():
        checkpoint = _load_for_tuning(Path(name), budget)
        original = checkpoint.transcript
        special_tokens = replace(original.special_tokens, prefixes={})
        transcript = Transcript(original.tokenizer, special_tokens, original.window)
        return InitialState(
            model=checkpoint.model,
            transcript=add_name_prefixes(transcript, dataset.contacts, dataset.names),
            origin=name,
            reason=MessageKey("base_as_asked", base=name),
            base=checkpoint.base,
            full_model_directory=None if checkpoint.base else Path(name),
        )
    base = _resolve_base(name, budget, models_directory)
    return _load_base(base, _store_base(base, budget, models_directory), dataset, budget)


def _resolve_base(name: str, budget: TrainingBudget, models_directory: Path) -> BaseModelRef:
    with budget.pause_clock(), translate_read_errors():
        # Rejects an unsupported architecture before its weights are downloaded.
        weights.read_config(fetch_metadata(name, CONFIG_PATTERNS, models_directory))
        return resolve_revision(name, models_directory)


def _store_base(base: BaseModelRef, budget: TrainingBudget, models_directory: Path) -> Path:
    def report_download(downloaded_bytes: int, total_bytes: int) -> None:
        stage = MessageKey("downloading_base", base=base.name, megabytes=total_bytes / 1e6)
        budget.report_progress(TrainingProgress(stage, downloaded_bytes / max(1, total_bytes)))

    with budget.pause_clock(), translate_read_errors():
        return ensure_stored(base, models_directory, report_download)


def _load_base(
    base: BaseModelRef, directory: Path, dataset: TrainingDataset, budget: TrainingBudget
) -> InitialState:
    budget.report_stage("loading_base")
    with translate_read_errors():
        budget.set_device(select_tuning_device(weights.read_config(directory)))
        tokenizer = weights.read_tokenizer(directory)
        model = load_frozen_model(directory, budget.device, is_base=True, for_tuning=True)
    transcript = add_name_prefixes(
        create_line_transcript(tokenizer, model.config.max_position_embeddings),
        dataset.contacts,
        dataset.names,
    )
    reason = MessageKey("base_as_asked", base=base.name)
    return InitialState(
        model, transcript, origin=base.name, reason=reason, base=base, frozen_model=model
    )
