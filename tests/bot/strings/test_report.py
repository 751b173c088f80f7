from dataclasses import replace
from types import SimpleNamespace

import pytest

from bot.strings.report import format_report
from lm.errors import MessageKey
from lm.schema import ModelVersion, StyleAccuracy, TrainingReport

REPORT = TrainingReport(
    trained_at="",
    messages=15,
    held_out_messages=100,
    left_out_messages=3104,
    bits_per_byte=1,
    curve=[],
    steps=1,
    seconds=20,
    weights=1000,
    device="cpu",
    start="some/base",
    voices=[StyleAccuracy(1, 0.99)],
)
OFFLINE_REASON = MessageKey("base_passed_over", bases="a", cause=MessageKey("hub_offline_mode"))


def format_with_changes(**changes):
    version = ModelVersion("0001", "", {1: 2000}, replace(REPORT, **changes))
    return format_report(version, [SimpleNamespace(id=1, name="Ada")])


@pytest.mark.parametrize(
    ("changes", "phrases"),
    [
        ({"seconds_wanted": 400}, ["little time", "--minutes 7 would be enough"]),
        ({"seconds_wanted": 400, "steps": 0}, ["no time", "--minutes 7 would be enough"]),
        ({"seconds_wanted": 20, "start": "scratch"}, ["expect nonsense", "--minutes 1 would"]),
        (
            {"is_fallback": True, "start": "scratch", "reason": OFFLINE_REASON.to_json()},
            ["replies will be poor", "no connection to Hugging Face", "train again"],
        ),
    ],
)
def test_weak_version_gets_verdict_and_no_praise(changes, phrases):
    text = format_with_changes(**changes)
    verdict = text.splitlines()[-1]
    assert verdict.startswith("Verdict: ") and all(phrase in verdict for phrase in phrases)
    assert "15 of 3,119 messages" in text
    assert not any(praise in text for praise in ("unmistakable", "plenty", "can imitate"))


def test_fully_tuned_base_is_reported_as_ready():
    text = format_with_changes(messages=3119, left_out_messages=0, steps=200)
    assert "has learnt 3,119 messages." in text and "unmistakable" in text
    assert text.endswith("Verdict: ready to use.")
