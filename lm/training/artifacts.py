"""The outputs of a training run, for every recipe: the report and the version directory."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from safetensors import SafetensorError

from lm.model.versions import Manifest, VersionStore
from lm.reply.output_filter import OutputFilter
from lm.schema import LOSS_CURVE_FILE, SampleReply, TrainingReport
from lm.training.budget import TrainingBudget
from lm.training.dataset import TrainingDataset
from lm.training.holdout import SplitIndex
from lm.training.loop import TrainingResult

# (the step count below which a model is undertrained, the step count to recommend). A base gains
# most in its first steps.
TUNING_STEP_RANGE = 14, 30
SCRATCH_STEP_RANGE = 300, 1_500
SUFFICIENT_TIME_MARGIN = 1.5  # also covers the import and indexing, which share the time limit


def make_report(
    dataset: TrainingDataset,
    budget: TrainingBudget,
    parameter_count: int,
    result: TrainingResult,
    held_out_count: int,
    sampling_result: tuple[list[SampleReply], OutputFilter | None],
) -> TrainingReport:
    """Return the report fields that are common to all recipes."""
    is_trained = [
        key in dataset.split_index.trained
        for conversation in dataset.training_conversations
        for key in conversation.keys
    ]
    samples, output_filter = sampling_result
    return TrainingReport(
        trained_at=datetime.now(UTC).isoformat(timespec="seconds"),
        messages=sum(is_trained),
        held_out_messages=held_out_count,
        left_out_messages=dataset.truncated_count + is_trained.count(False),
        bits_per_byte=result.loss,
        curve=result.curve,
        steps=result.steps,
        seconds=budget.seconds_used,
        weights=parameter_count,
        device=f"{budget.device.type}, {str(budget.dtype).removeprefix('torch.')}",
        samples=samples,
        drafts=output_filter.candidate_count if output_filter else 0,
        copied_drafts=output_filter.copied_count if output_filter else 0,
    )


def estimate_sufficient_seconds(
    result: TrainingResult,
    is_pretrained: bool,
    is_data_complete: bool,
    overhead_seconds: float,
    estimated_step_seconds: float,
) -> float | None:
    """Return a time limit that would be enough, or None if the one behind `result` was.

    `is_data_complete` says whether the recipe had all the training data, `overhead_seconds` is the
    time outside the training loop, and `estimated_step_seconds` applies if no step was timed.
    """
    min_steps, target_steps = TUNING_STEP_RANGE if is_pretrained else SCRATCH_STEP_RANGE
    if result.step_count >= min_steps or (result.has_converged and is_data_complete):
        return None
    if not is_pretrained and not result.required_seconds and is_data_complete:
        return None  # a small chat, of which it had several epochs
    step_seconds = result.step_seconds or estimated_step_seconds
    loop_seconds = target_steps * step_seconds + 2 * result.validation_seconds
    return SUFFICIENT_TIME_MARGIN * (overhead_seconds + loop_seconds)


def save_version(
    versions: VersionStore,
    save_model: Callable[[Path], None],
    split_index: SplitIndex,
    manifest: Manifest,
) -> str:
    """Atomically write a new version directory, and return its name."""
    with versions.create_version() as (name, directory):
        try:
            save_model(directory)
            split_index.write(directory)
        except SafetensorError as error:
            raise OSError(str(error)) from None
        _plot_loss_curve(manifest.report.curve, directory / LOSS_CURVE_FILE)
        manifest.write(directory)
    return name


def _plot_loss_curve(curve: Sequence[tuple[int, float]], file: Path) -> None:
    figure = Figure(figsize=(6.4, 3.6), dpi=150, layout="constrained")
    axes = figure.subplots()
    axes.plot(*zip(*curve, strict=True), marker="o", markersize=4)
    axes.set_title("Surprise at messages it never saw (lower is better)")
    axes.set(xlabel="Training step", ylabel="Bits per byte")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.3)
    figure.savefig(file)
