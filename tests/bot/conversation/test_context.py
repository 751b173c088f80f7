"""Conversion of chat messages to context, and the cut at a trigger."""

from datetime import datetime

import pytest

from bot.cli.reply_stream import _parse_context
from bot.config import load_settings
from bot.conversation.context_builder import ContextBuilder
from bot.conversation.roster import CastRoster
from bot.conversation.turn_handler import cut_at_trigger, is_latest_trigger
from bot.store.people import Person
from bot.store.recent_messages import RecentMessage
from lm.errors import UserError

NOON = datetime(2026, 7, 1, 12)
SAM = Person(id=3, name="Sam Lee", telegram_id=30, aliases=(), excluded=False, forgotten=False)
ROSTER = CastRoster([SAM], [SAM])


def test_cut_keeps_the_burst_last_and_answered_exchanges_before_it():
    messages = [
        RecentMessage(1, 7, None, "trigger", NOON),
        RecentMessage(2, 8, None, "other question", NOON),
        RecentMessage(3, 7, None, "further line", NOON, continues=1),
        RecentMessage(4, 9, None, "unrelated", NOON),
        RecentMessage(5, None, 3, "other answer", NOON, answers=2),
    ]
    assert [message.message_id for message in cut_at_trigger(messages, 1)] == [2, 5, 1, 3]
    assert cut_at_trigger(messages, 99) == []
    assert is_latest_trigger([messages[0], messages[2]], 1)
    assert not is_latest_trigger(messages[:3], 1)


def test_times_are_converted_to_the_configured_time_zone(tmp_path):
    config_file = tmp_path / "config.yaml"
    config_file.write_text("replies: {time_zone: Asia/Tokyo}", encoding="utf-8")
    time_zone = load_settings(config_file, None).replies.time_zone
    messages = [RecentMessage(1, 30, None, "hi", NOON, sender_name="Sammy")]
    (message,) = ContextBuilder(ROSTER).convert_recent_messages(messages, time_zone)
    assert (message.person, message.name, message.time) == (3, None, NOON.replace(hour=21))


@pytest.mark.parametrize("name", ["Mars/Olympus", "Europe", "../x", "2"])
def test_unknown_time_zone_is_rejected(tmp_path, name):
    config_file = tmp_path / "config.yaml"
    config_file.write_text(f"replies: {{time_zone: {name}}}", encoding="utf-8")
    with pytest.raises(UserError, match=r"replies\.time_zone"):
        load_settings(config_file, None)


def test_reply_request_rows_have_names_and_quotes():
    rows = [
        {"sender": "Ivy Ng", "text": "a", "quote": None},
        {"sender": "Ivy Roe", "text": "b", "quote": {"sender": "Ivy Ng", "text": "a"}},
        {"sender": "", "text": "c", "quote": {"sender": "Sam Lee", "text": "d"}},
    ]
    assert [(message.name, message.quote) for message in _parse_context(rows, ROSTER)] == [
        ("Ivy", None),
        ("Ivy 2", (None, "a", "Ivy")),
        (None, (3, "d", None)),
    ]
    with pytest.raises(UserError, match="quote"):
        _parse_context([{"sender": "Ivy", "text": "a", "quote": "b"}], ROSTER)
