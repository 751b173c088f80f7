"""Strings for training progress, training errors and the persona list."""

from collections.abc import Sequence

from bot.store.people import Person
from bot.strings.formatting import format_duration
from lm.schema import ModelVersion, TrainingProgress

MAX_LISTED_PERSONAS = 50
PREPARING = "Getting ready…"
FINISHING = "Finishing"
NO_HISTORY = "There is no history to train on yet; give me an exported chat."
TRAINING_DATA_ERASED = "The training was stopped, because some of its text has been erased."
NO_PERSONAS = "Everyone whom the model imitated is hidden or removed; train it again."
TOO_FEW_PERSONAS = "A scene takes two personas, and this model has only one."


def format_persona_list(people: Sequence[Person], version: ModelVersion) -> str:
    lines = [
        f"• {person.name} ({version.personas[person.id]:,} messages)"
        for person in people[:MAX_LISTED_PERSONAS]
    ]
    if len(people) > MAX_LISTED_PERSONAS:
        lines.append(f"and {len(people) - MAX_LISTED_PERSONAS} more")
    return "\n".join(lines)


def format_rollback_error(requested_name: str | None, versions: Sequence[ModelVersion]) -> str:
    problem = (
        "There is no earlier version" if requested_name is None else "There is no such version"
    )
    version_names = ", ".join(version.name for version in versions) or "none"
    return f"{problem}. The versions that are kept: {version_names}."


def format_progress(state: TrainingProgress) -> str:
    if state.seconds_left is None:
        return f"{state.stage}: {state.done:.0%}" if 0 < state.done < 1 else f"{state.stage}…"
    return f"{state.stage}: {state.done:.0%}, about {format_duration(state.seconds_left)} left."
