"""Strings and screens for a training job in Telegram, its result, /status and /rollback."""

import statistics
from collections.abc import Sequence

from bot.names import format_name_list
from bot.store.casts import Cast
from bot.store.people import Person
from bot.strings import callbacks
from bot.strings.escaping import escape_entities
from bot.strings.keyboards import Button, Screen, create_button, split_into_rows
from bot.strings.report import format_report
from bot.strings.training import format_progress
from lm.schema import ModelVersion, TrainingProgress

PREPARING_STAGE = "Getting ready"
FINISHED = "Training finished."
STOPPED = "Training stopped early. The history is stored, and /retrain starts it again."
CANCELLED = "Cancelled."
NOTHING_TO_CANCEL = "There is nothing to cancel."
LOSS_CURVE_CAPTION = "How often it guessed wrong as it learnt; the lower the line ends, the better."
DEMO_CHATS_NOTICE = "Chats that you allowed for the sample keep it until you send /allow again."


def format_busy(state: TrainingProgress) -> str:
    return f"I am busy. {format_progress(state)} Try again when that has ended, or /cancel it."


def build_progress_screen(job_id: int, notes: Sequence[str], state: TrainingProgress) -> Screen:
    text = escape_entities("\n\n".join([*notes, format_progress(state)]))
    return Screen(text, [[create_button("Cancel", callbacks.CancelJobCallback(job_id))]])


def format_job_end(notes: Sequence[str], status_text: str) -> str:
    return "\n\n".join([*map(escape_entities, notes), status_text])


def build_result_screen(
    cast: Cast,
    new_version: ModelVersion,
    previous_version: ModelVersion | None,
    people: Sequence[Person],
    is_activated: bool,
) -> Screen:
    text = escape_entities(format_report(new_version, people)) + "\n\n"
    comparison = new_version.report.comparison
    if previous_version and not (comparison and comparison.other == previous_version.name):
        text += f"I have no fair text on which to compare it with version {previous_version.name}. "
    if is_activated or previous_version is None:
        return Screen(f"{text}It is live now: write to me.")
    activate_button = create_button(
        "Use it anyway", callbacks.ActivateVersionCallback(cast.id, int(new_version.name))
    )
    return Screen(
        f"{text}So version {previous_version.name} goes on answering.", [[activate_button]]
    )


def build_activation_screen(
    cast: Cast, active: ModelVersion, versions: Sequence[ModelVersion]
) -> Screen:
    text = f"Version {active.name}, of {_format_training_date(active)}, is live now."
    return Screen(text, split_into_rows(_build_version_buttons(cast, active, versions)))


def build_rollback_error_screen(
    cast: Cast, by_number: bool, active: ModelVersion | None, versions: Sequence[ModelVersion]
) -> Screen:
    buttons = _build_version_buttons(cast, active, versions)
    return Screen(
        f"There is no {'such' if by_number else 'earlier'} version. "
        f"{'Pick another below, or send' if buttons else 'Send'} /retrain to make a new one. "
        "/people changes or hides someone at once, and /again replaces a bad answer.",
        split_into_rows(buttons),
    )


def _build_version_buttons(
    cast: Cast, active: ModelVersion | None, versions: Sequence[ModelVersion]
) -> list[Button]:
    return [
        create_button(
            f"Use {version.name} ({_format_training_date(version)})",
            callbacks.ActivateVersionCallback(cast.id, int(version.name)),
        )
        for version in reversed(versions)
        if active is None or version.name != active.name
    ]


def format_version_summary(version: ModelVersion, personas: Sequence[Person] = ()) -> str:
    date = _format_training_date(version)
    text = f"Version {version.name}, of {date}, from {version.report.messages:,} messages"
    return f"{text}\nImitates: {escape_entities(format_name_list(personas))}" if personas else text


def format_status(
    model_summaries: Sequence[str],
    device: str,
    reply_durations: Sequence[float],
    job: TrainingProgress | None,
) -> str:
    latency = "none since I started"
    if reply_durations:
        latency = (
            f"typically {statistics.median(reply_durations):.2f} s to write, "
            f"{max(reply_durations):.2f} s at worst, over the last {len(reply_durations)}"
        )
    job_status = escape_entities(format_progress(job)) if job else "nothing"
    return "\n\n".join(
        [*model_summaries, f"Device: {device}\nReplies: {latency}\nIn progress: {job_status}"]
    )


def format_cast_status(name: str, state: str) -> str:
    return f"Cast “{escape_entities(name)}”\n{state}"


def _format_training_date(version: ModelVersion) -> str:
    return version.report.trained_at[:10]
