"""The context of a turn: members' names, quotes, and the cut at its trigger."""

import pytest

from tests.bot.telegram.conftest import MAX_RECENT_MESSAGES
from tests.support.cli_runner import wait_until
from tests.support.telegram_actions import send_and_get_reply


@pytest.fixture
def group(create_allowed_group):
    return create_allowed_group()


def get_context_texts(request):
    return [message.text for message in request.context]


def test_context_has_distinct_names_and_current_quotes(api, worker, ann, group):
    original = group.send_user_text(ann, "the ferry is at six")
    group.edit_user_message(original, "the ferry is at seven")
    send_and_get_reply(
        group, api.create_telegram_user("ann"), "bo, who wrote that?", reply_to=original
    )
    request = worker.requests[-1]
    assert [message.name for message in request.context] == ["Ann", "ann 2"]
    assert request.context[-1].quote == (None, "the ferry is at seven", "Ann")
    assert abs(request.now - request.context[-1].time).total_seconds() < 600


def test_quote_of_trimmed_message_is_stored_until_reset(api, bot, worker, admin, ann, group):
    original = group.send_user_text(ann, "the ferry is at six")
    answer = send_and_get_reply(group, ann, "bo, tea?")
    for number in range(MAX_RECENT_MESSAGES):
        group.send_user_text(admin, f"line {number}")
    send_and_get_reply(group, admin, "bo, when?", reply_to=original)
    assert worker.requests[-1].context[-1].quote == (None, "the ferry is at six", "Ann")
    assert "the ferry is at six" not in get_context_texts(worker.requests[-1])
    send_and_get_reply(group, admin, "what was this?", reply_to=answer)
    request = worker.requests[-1]
    assert request.context[-1].quote == (*request.speakers, "scripted line", None)
    group.edit_user_message(original, "no ferry")
    bot.wait_until_idle(api)
    query = "SELECT text FROM recent_messages WHERE sender_id = ?"
    assert bot.execute_sql(query, ann.id) == [("no ferry",)]
    send_and_get_reply(group, admin, "/reset")
    assert not bot.get_recent_texts(group)


def test_forgetme_erases_name_and_quoted_copy(api, bot, worker, admin, ann, group):
    original = group.send_user_text(ann, "the ferry is at six")
    send_and_get_reply(group, admin, "/reset")
    send_and_get_reply(group, admin, "bo, when?", reply_to=original)
    assert worker.requests[-1].context[-1].quote.name == "Ann"
    send_and_get_reply(group, ann, "/forgetme")
    wait_until(lambda: "the ferry is at six" not in bot.get_recent_texts(group))
    bot.wait_until_idle(api)
    group.mark_read()
    send_and_get_reply(group, admin, "bo, tea?", reply_to=original)
    assert "the ferry is at six" not in bot.get_recent_texts(group)
    assert not any(
        message.quote or message.name == "Ann" for message in worker.requests[-1].context
    )


def test_simultaneous_turns_end_at_their_own_triggers(api, bot, worker, admin, ann, group):
    worker.reply_enabled.clear()
    request_count = len(worker.requests)
    questions = [group.send_user_text(ann, "bo, film?"), group.send_user_text(admin, "ada, toast?")]
    group.send_user_text(ann, "the bus is late")
    wait_until(lambda: "the bus is late" in bot.get_recent_texts(group))
    worker.reply_enabled.set()
    answers = [group.wait_for_bot_message() for _ in questions]
    for question, answer in zip(questions, answers, strict=True):
        assert answer["reply_to_message"]["message_id"] == question["message_id"]
    assert list(map(get_context_texts, worker.requests[request_count:])) == [
        ["bo, film?"],
        ["bo, film?", "scripted line", "ada, toast?"],
    ]
    worker.reply_texts = ["another"]
    group.send_user_text(ann, "/again", reply_to=answers[0])
    group.wait_for_edited_text(answers[0], "another")
    assert get_context_texts(worker.requests[-1]) == ["bo, film?"]


def test_private_reply_quotes_its_trigger_only_after_waiting(bot, worker, ann, private_chat):
    assert "reply_to_message" not in send_and_get_reply(private_chat, ann, "tea?")
    worker.reply_enabled.clear()
    texts = "film?", "toast?"
    for text in texts:
        private_chat.send_user_text(ann, text)
    wait_until(lambda: "toast?" in bot.get_recent_texts(private_chat))
    worker.reply_enabled.set()
    for text in texts:
        assert private_chat.wait_for_bot_message()["reply_to_message"]["text"] == text
