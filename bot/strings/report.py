"""The user-facing training report. `--json` prints the underlying metrics."""

import math
from collections.abc import Sequence

from bot.store.people import Person
from bot.strings.formatting import collapse_whitespace, format_duration, pluralize
from lm.errors import MessageKey
from lm.schema import (
    CASELESS_RECIPES,
    GPT_RECIPE,
    REGRESSION_TOLERANCE,
    SCRATCH,
    ModelVersion,
    ScoreResult,
    TrainingReport,
)

MAX_LISTED_PERSONAS = 12
TINY_CHAT_MESSAGES = 300
SMALL_CHAT_MESSAGES = 20_000
MAX_SAMPLE_LENGTH = 200  # characters
# (minimum message count of a persona, label)
DATA_SIZE_LABELS = (1000, "plenty"), (200, "enough"), (0, "thin")
# (minimum recognition rate of the style classifier, label)
STYLE_LABELS = (
    (0.9, "unmistakable"),
    (0.75, "recognisable"),
    (0.6, "faint"),
    (0, "much like the others'"),
)
# (maximum ratio of bits per byte to the other version's, label)
COMPARISON_LABELS = (
    (0.9, "much better than"),
    (1 - REGRESSION_TOLERANCE, "better than"),
    (1 + REGRESSION_TOLERANCE, "about as good as"),
    (math.inf, "worse than"),
)
INVALID_MINUTES = "--minutes must be a number above 0, such as 5 or 0.5."
UPDATE_CONFLICTS_WITH_FROM = "--update starts from the active version; give it or --from, not both."
EXCLUDED = "{name} is excluded or forgotten; see `soundalike people`."
DEMO_STARTED = "Learning from a model-written chat of four invented friends."
DEMO_RETRAIN_HINT = "`soundalike demo --minutes {minutes}` trains it again."
HELD_OUT = "the history that it never saw"
CHAT_HINT = "Try it with `soundalike chat`."


def format_report(version: ModelVersion, personas: Sequence[Person]) -> str:
    sections = [
        _format_summary(version),
        _format_personas(version, personas),
        _format_samples(version, personas),
        _format_comparison(version.report),
        format_verdict(version.report),
    ]
    return "\n\n".join(filter(None, sections))


def format_evaluation(version: ModelVersion, score: ScoreResult, file: str) -> str:
    recipe = version.report.recipe
    text = (
        f"Version {version.name} needs {score.bits_per_byte:.3f} bits per byte for the "
        f"{score.messages:,} messages of {file}; lower is better."
    )
    if recipe in CASELESS_RECIPES:
        text += f" {recipe} gets case and spacing free, which flatters it."
    return text


def format_loss_curve_location(path: str, is_remote: bool) -> str:
    suffix = ", on the worker's machine" if is_remote else ""
    return f"A picture of how it learnt is in {path}{suffix}"


def format_origin(version: ModelVersion) -> str:
    """Name the initial weights of `version`: its parent version, a base model or scratch."""
    if version.parent:
        return f"version {version.parent}"
    if version.report.recipe == GPT_RECIPE:
        return version.report.start
    return f"{version.report.start} as a {version.report.recipe}"


def format_verdict(metrics: TrainingReport) -> str:
    """State what replies to expect from a version, and what would improve them."""
    return f"Verdict: {_format_warning(metrics) or _format_expectation(metrics)}"


def _format_warning(metrics: TrainingReport) -> str:
    """Return the verdict on a version that lacked a base or time, or "" if it lacked neither."""
    if metrics.is_fallback:
        reason = metrics.reason
        causes = MessageKey.from_json(reason) if isinstance(reason, dict) else reason
        return (
            "its replies will be poor, because it could not use a base, the pretrained model "
            f"that supplies the sense. {causes} Remove the cause, such as by connecting to the "
            "internet, and train again without --update."
        )
    if not metrics.seconds_wanted:
        return ""
    minutes = math.ceil(metrics.seconds_wanted / 60)
    advice = f"On this computer, training with --minutes {minutes} would be enough."
    if metrics.start == SCRATCH:
        return f"it was stopped far too early, so expect nonsense. {advice}"
    amount = "little" if metrics.steps else "no"
    return (
        f"usable, but it had {amount} time to study the chat. Its sense comes from the base, and "
        f"it copies the voices from recent messages, so they may be weak. {advice}"
    )


def _format_expectation(metrics: TrainingReport) -> str:
    total_messages = metrics.messages + metrics.left_out_messages
    if total_messages < TINY_CHAT_MESSAGES:
        expected = "scraps of the chat" if metrics.start == SCRATCH else "rather generic replies"
        return (
            f"that is very little text, so expect {expected}, with a hint of each voice. A few "
            "thousand messages do much better."
        )
    if metrics.start != SCRATCH:
        return "ready to use."
    if total_messages < SMALL_CHAT_MESSAGES:
        return "from scratch, a chat of this size gives the voices more than good sense."
    return "from scratch, expect the voices, and replies that often miss the point."


def _format_summary(version: ModelVersion) -> str:
    metrics = version.report
    learnt = pluralize(metrics.messages + metrics.left_out_messages, "message")
    if metrics.left_out_messages:
        learnt = f"{metrics.messages:,} of {learnt}, as many as it had time for"
    return (
        f"Version {version.name} has learnt {learnt}. It started from {format_origin(version)}, "
        f"and trained for {format_duration(metrics.seconds)}."
    )


def _format_personas(version: ModelVersion, personas: Sequence[Person]) -> str:
    recognition_rates = {voice.person: voice.recognised for voice in version.report.voices}
    # The labels describe the history, and would read as praise of a model that has not learnt it.
    has_warning = bool(_format_warning(version.report))
    lines = ["It answers as:" if has_warning else "It can imitate:"]
    for persona in personas[:MAX_LISTED_PERSONAS]:
        count = version.personas[persona.id]
        if has_warning:
            lines.append(f"• {persona.name}: {count:,} messages.")
            continue
        size_label = _get_label(DATA_SIZE_LABELS, count)
        line = f"• {persona.name}: {count:,} messages, which is {size_label}."
        recognition_rate = recognition_rates.get(persona.id)
        if recognition_rate is not None:
            line += f" Their voice is {_get_label(STYLE_LABELS, recognition_rate)}."
        lines.append(line)
    if len(personas) > MAX_LISTED_PERSONAS:
        lines.append(f"and {len(personas) - MAX_LISTED_PERSONAS} more")
    return "\n".join(lines)


def _format_samples(version: ModelVersion, personas: Sequence[Person]) -> str:
    names = {persona.id: persona.name for persona in personas}
    lines = []
    for sample in version.report.samples:
        name = names.get(sample.person)
        if not name:
            continue
        lines.append(f"> {_truncate_sample(sample.asked)}")
        if sample.other:
            lines.append(f"{name}, before: {_truncate_sample(sample.other)}")
            lines.append(f"{name}, now: {_truncate_sample(sample.text)}")
        else:
            lines.append(f"{name}: {_truncate_sample(sample.text)}")
    return "\n".join(["Replies to messages that it never saw:", *lines]) if lines else ""


def _format_comparison(metrics: TrainingReport) -> str:
    comparison = metrics.comparison
    if not comparison:
        return ""
    verdict = next(
        label
        for max_ratio, label in COMPARISON_LABELS
        if comparison.ours <= max_ratio * comparison.theirs
    )
    return (
        f"At guessing {pluralize(comparison.messages, 'message')} that neither had seen, it is "
        f"{verdict} version {comparison.other}."
    )


def _get_label(scale: Sequence[tuple[float, str]], value: float) -> str:
    return next(label for minimum, label in scale if value >= minimum)


def _truncate_sample(text: str) -> str:
    line = collapse_whitespace(text)
    return line if len(line) <= MAX_SAMPLE_LENGTH else f"{line[:MAX_SAMPLE_LENGTH]}…"
