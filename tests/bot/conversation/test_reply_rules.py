"""Follow-up detection, sensitive topics, reaction mapping and scene context."""

from datetime import datetime
from types import SimpleNamespace

import pytest

from bot.conversation.content_filter import is_sensitive
from bot.conversation.mentions import find_follow_up_persona
from bot.conversation.responder import SCENE_MESSAGE_COUNT, Responder
from bot.store.recent_messages import RecentMessage
from bot.telegram.delivery.reactions import ALLOWED_REACTIONS, SIMILAR_EMOJI, find_reaction
from lm.schema import Message
from tests.support.fake_telegram.methods import REACTIONS

NOON = datetime(2026, 1, 1, 12)


def make_member_message(text, time=NOON):
    return RecentMessage(1, 7, None, text, time)


@pytest.mark.parametrize(
    ("answer", "text", "is_follow_up"),
    [
        ("not tonight", "how come?", True),
        ("not tonight", "No, you promised", True),
        ("not tonight", "why not", True),
        ("sorry to hear that", "she fell on the stairs", True),
        ("what time?", "about eight", True),
        ("not tonight", "thank you", False),
        ("not tonight", "lol", False),
        ("not tonight", "the bus is late", False),
        ("not tonight", "anyone else coming?", False),
        ("not tonight", "Ben, are you coming?", False),
        ("not tonight", "are you coming @ben?", False),
        ("what time?", "anyway who has the tickets?", False),
    ],
)
def test_follow_up_detection(answer, text, is_follow_up):
    messages = [
        make_member_message("sam, pub?"),
        RecentMessage(2, None, 3, answer, NOON, answers=1),
    ]
    assert find_follow_up_persona(messages, make_member_message(text)) == (
        3 if is_follow_up else None
    )


def test_grief_illness_and_conflict_are_sensitive_within_time_window():
    sensitive_texts = (
        "Nan passed away",
        "it’s your fault",
        "you never listen",
        "бабушка в больнице",
        "他住院了",
    )
    assert all(
        is_sensitive([make_member_message(text), make_member_message("ok")])
        for text in sensitive_texts
    )
    assert not any(
        is_sensitive([make_member_message(text)]) for text in ("my phone died", "I'll trip", "pub?")
    )
    assert not is_sensitive(
        [
            make_member_message(sensitive_texts[0]),
            make_member_message("pub?", NOON.replace(hour=18)),
        ]
    )


def test_reactions_map_to_emoji_allowed_by_telegram():
    assert set(SIMILAR_EMOJI) < ALLOWED_REACTIONS == REACTIONS
    texts = "LOL", "ахахах", "😂😂", "👍🏽", "🦒", "haha no", "?", ""
    assert list(map(find_reaction, texts)) == ["😁", "🤣", "🤣", "👍", None, None, None, None]


def test_scene_context_for_base_model_repeats_topic_heading():
    version = SimpleNamespace(report=SimpleNamespace(start="some/base"))
    messages = [Message(1 + index % 2, f"line {index}") for index in range(SCENE_MESSAGE_COUNT + 1)]
    responder = Responder(services=None, cast=None, version=version, roster=None)
    context = responder._build_topic_context(Message(1, "cake"), *messages)
    heading = Message(None, "[topic: cake]")
    assert context == [heading, *messages[:-1], heading, messages[-1]]
