"""Measures the time that training from scratch needs to reach word-gpt's best test loss."""

import sys

from benchmarks.speed.datasets import score_active_version, train_version
from benchmarks.speed.measurement import Row
from lm.classic.tokenizers import create_word_tokenizer, split_into_pieces
from lm.schema import History, count_text_bytes

# The first attempt gets 1/INITIAL_SPEEDUP of the baseline's time.
INITIAL_SPEEDUP = 20
TIME_GROWTH_FACTOR = 1.3
MAX_ATTEMPTS = 12
MIN_INITIAL_SECONDS = 15  # startup and shutdown take several


def measure_rows(history, test_messages, output_directory):
    """Train with longer or shorter time limits, until one attempt passes and another fails."""
    history = History(history.names, _normalize_messages(history.messages))
    normalized_messages = _normalize_messages(test_messages)
    # Losses are reported per byte of the original text.
    byte_ratio = count_text_bytes(normalized_messages) / count_text_bytes(test_messages)

    def train_and_score(name, *options):
        version, seconds = train_version(history, output_directory / name, *options)
        loss = score_active_version(output_directory / name, history, normalized_messages)
        return version.report, seconds, byte_ratio * loss

    report, baseline_seconds, target_loss = train_and_score(
        "word-gpt", "--recipe=word-gpt", "--minutes=600"
    )
    baseline_seconds *= report.steps / report.curve[-1][0]  # counts only up to its best step
    yield Row(f"word-gpt's best, at step {report.steps:,}", target_loss, "bits per byte")

    minutes = max(MIN_INITIAL_SECONDS, baseline_seconds / INITIAL_SPEEDUP) / 60
    passing_seconds = []
    for attempt in range(1, MAX_ATTEMPTS + 1):
        _, seconds, loss = train_and_score(
            f"attempt-{attempt}", "--from=scratch", f"--minutes={minutes}"
        )
        yield Row(f"soundalike after {seconds:.0f} s", loss, "bits per byte")
        if loss <= target_loss:
            passing_seconds.append(seconds)
            minutes /= TIME_GROWTH_FACTOR
        else:
            minutes *= TIME_GROWTH_FACTOR
        if 0 < len(passing_seconds) < attempt:
            break
    if passing_seconds:
        label = "From scratch to word-gpt's best"
        yield Row(label, min(passing_seconds), "s", "word-gpt", baseline_seconds)
    else:
        print(f"word-gpt's loss was not reached in {MAX_ATTEMPTS} attempts.", file=sys.stderr)


def _normalize_messages(messages):
    """Lowercase and space-separate the words, because word-gpt models neither case nor spacing."""
    tokenizer = create_word_tokenizer()
    return [
        message._replace(text=" ".join(split_into_pieces(tokenizer, message.text)))
        for message in messages
    ]
