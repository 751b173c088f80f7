"""Scenario loading and answer scoring of `benchmarks.group`."""

from pathlib import Path

from benchmarks import group
from benchmarks.group.scenarios import extract_answer, load_scenarios


def test_only_the_burst_that_quotes_the_question_is_scored():
    scenarios = load_scenarios(Path(group.__file__).with_name("scenarios.jsonl"), {"year": "2031"})
    year_scenario = scenarios[-1]
    bot_messages = [
        {"text": "Sam: 2031", "reply_to_message": {"message_id": 1}},
        {"text": "Tom: hmm", "reply_to_message": {"message_id": 2}},
        {"text": "Tom: 12031"},
    ]
    assert extract_answer(bot_messages, 2) == "hmm / 12031"
    verdicts = [year_scenario.is_correct(extract_answer(bot_messages, id_)) for id_ in (1, 2, 3)]
    assert verdicts == [True, False, False]
