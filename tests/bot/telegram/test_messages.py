"""Message handling: persona selection, reply delivery, recent messages and forum topics."""

import time

from bot import strings
from tests.bot.telegram.conftest import MAX_RECENT_MESSAGES
from tests.support.cli_runner import wait_until
from tests.support.telegram_actions import (
    get_button_labels,
    press_buttons,
    send_and_get_reply,
    send_and_get_text,
)

ADA_REPLY, BO_REPLY = "Ada Loud: scripted line", "bo: scripted line"


def test_typing_action_is_sent_during_generation(worker, ann, private_chat):
    worker.reply_enabled.clear()
    private_chat.send_user_text(ann, "tea?")
    wait_until(lambda: "typing" in private_chat.actions)
    worker.reply_enabled.set()
    assert private_chat.wait_for_bot_message()["text"] == ADA_REPLY


def test_captions_and_stickers_are_handled_as_text(bot, ann, private_chat):
    private_chat.send_document(ann, "song.mp3", b"la", caption="listen")
    assert private_chat.wait_for_bot_message()["text"] == ADA_REPLY
    private_chat.send_sticker(ann, "🍵")
    assert private_chat.wait_for_bot_message()["text"] == ADA_REPLY
    assert {"[file] listen", "🍵"} < set(bot.get_recent_texts(private_chat))


def test_as_command_selects_persona_by_name(ann, private_chat):
    assert "• Ada Loud" in send_and_get_text(private_chat, ann, "/personas")
    assert "@" not in send_and_get_text(private_chat, ann, "/as @someone_else")
    assert "too little of Cy" in send_and_get_text(private_chat, ann, "/as Cy")
    for spelling in "loud", "Ada Lout", "áda":
        assert send_and_get_text(private_chat, ann, f"/as {spelling}") == "I answer as Ada Loud."
    assert send_and_get_text(private_chat, ann, "tea?") == "scripted line"
    assert send_and_get_text(private_chat, ann, "bo, tea?") == BO_REPLY
    send_and_get_text(private_chat, ann, "/as auto")
    assert send_and_get_text(private_chat, ann, "tea?") == ADA_REPLY


def test_as_buttons_select_persona(api, worker, ann, create_allowed_group):
    group = create_allowed_group()
    persona_menu = send_and_get_reply(group, ann, "/as")
    assert sorted(get_button_labels(persona_menu)) == ["Ada Loud", "bo", "✓ Auto"]
    assert press_buttons(group, ann, persona_menu, "bo")["text"] == "I answer as bo."
    assert send_and_get_text(group, ann, f"@{api.username} tea?") == BO_REPLY
    press_buttons(group, ann, persona_menu, "Auto")
    send_and_get_text(group, ann, f"@{api.username} tea?")
    assert len(worker.requests[-1].speakers) == 2


def test_name_or_reply_reference_selects_persona(api, bot, admin, ann, create_allowed_group):
    group = create_allowed_group()
    reply = send_and_get_reply(group, ann, "Bo, are you there?")
    assert reply["text"] == BO_REPLY
    assert send_and_get_text(group, ann, "what do you think, ada?") == ADA_REPLY
    assert send_and_get_text(group, ann, "really?", reply_to=reply) == BO_REPLY
    assert send_and_get_text(group, ann, f"@{api.username} bo what now") == BO_REPLY
    send_and_get_text(group, admin, "/reset")
    assert send_and_get_text(group, ann, "and long after?", reply_to=reply) == BO_REPLY
    member_message = group.send_user_text(api.create_telegram_user("Bo"), "bo is late again")
    group.send_user_text(ann, "Cy, you are no persona")
    group.send_user_text(ann, "bo, I mean the human", reply_to=member_message)
    bot.wait_until_idle(api)
    assert not group.mark_read()


def test_persona_of_present_linked_member_does_not_reply(
    api, bot, admin, ann, create_allowed_group
):
    group = create_allowed_group()
    link_query = (
        "UPDATE people SET telegram_id = ? WHERE id = (SELECT min(id) FROM people WHERE name = ?)"
    )
    bot.execute_sql(link_query, ann.id, "Ada Loud")
    assert send_and_get_text(group, ann, f"@{api.username} tea?") == BO_REPLY
    group.send_user_text(admin, "Ada, are you coming?")
    bot.wait_until_idle(api)
    assert not group.mark_read()


def test_multi_message_reply_quotes_only_in_first_message(api, worker, ann, create_allowed_group):
    group, worker.reply_texts = create_allowed_group(), ["one", "two", "beyond the limit"]
    question = group.send_user_text(ann, f"@{api.username} well?")
    replies = [group.wait_for_bot_message() for _ in range(2)]
    assert [message["text"] for message in replies] == [
        f"Ada Loud: {text}" for text in worker.reply_texts[:2]
    ]
    quoted_ids = [message.get("reply_to_message", {}).get("message_id") for message in replies]
    assert quoted_ids == [question["message_id"], None]


def test_generated_text_is_escaped_and_split(api, bot, worker, ann, private_chat):
    worker.reply_texts = ["/deny <b>@someone</b> *see* example.com or https://t.me/x", "😀" * 3000]
    private_chat.send_user_text(ann, "well?")
    bot.wait_until_idle(api)
    first, *chunks = private_chat.bot_messages
    assert "<b>" in first["text"] and "*see*" in first["text"] and "entities" not in first
    assert len(chunks) == 2 and sum(chunk["text"].count("😀") for chunk in chunks) == 3000


def test_recent_messages_are_bounded_edited_and_reset(api, bot, ann, private_chat):
    send_and_get_text(private_chat, ann, "/as bo")
    expected_texts = []
    for number in range(MAX_RECENT_MESSAGES):
        last = private_chat.send_user_text(ann, f"line {number}")
        expected_texts += [f"line {number}", private_chat.wait_for_bot_message()["text"]]
        bot.wait_until_idle(api)
    private_chat.edit_user_message(last, "changed")
    bot.wait_until_idle(api)
    assert bot.get_recent_texts(private_chat) == [
        *expected_texts[-MAX_RECENT_MESSAGES:-2],
        "changed",
        expected_texts[-1],
    ]
    assert (
        send_and_get_text(private_chat, ann, "/reset") == strings.RESET
    )  # the edit triggered no reply
    assert bot.get_recent_texts(private_chat) == []


def test_group_message_gets_reply_only_when_addressed_to_bot(api, bot, ann, create_allowed_group):
    group, yesterday = create_allowed_group(), int(time.time()) - 20 * 3600
    group.send_user_text(ann, "nice weather")
    group.send_user_text(ann, f"@{api.username}_fan hello")
    group.send_user_text(ann, "/personas@other_bot")
    group.send_user_text(
        api.create_telegram_user("Robot", is_bot=True), "beep", reply_to=group.bot_messages[0]
    )
    group.send_user_text(ann, f"@{api.username} from yesterday", date=yesterday)
    group.send_user_text(ann, "/scene", date=yesterday)
    bot.wait_until_idle(api)
    assert not group.mark_read()
    assert bot.get_recent_texts(group) == [
        "nice weather",
        f"@{api.username}_fan hello",
        "from yesterday",
    ]
    assert send_and_get_text(group, ann, f"well, @{api.username.upper()}?") == ADA_REPLY
    assert send_and_get_text(group, ann, f"@{api.username} hi", anonymous=True) == ADA_REPLY


def test_forum_topics_have_separate_persona_context_and_replies(
    api, bot, worker, admin, ann, create_allowed_group
):
    group = create_allowed_group(forum=True)
    names_by_topic = {group.create_topic(ann, name): name for name in ("Ada Loud", "bo")}
    for topic, name in names_by_topic.items():
        send_and_get_text(group, ann, f"/as {name}", topic=topic)
    for topic, name in names_by_topic.items():
        answer = send_and_get_reply(group, ann, f"@{api.username} hello {topic}", topic=topic)
        assert answer["message_thread_id"] == topic and answer["text"].startswith(f"{name}: ")
        assert [message.text for message in worker.requests[-1].context] == [f"hello {topic}"]
    bot.wait_until_idle(api)
    first, second = names_by_topic
    send_and_get_text(group, admin, "/reset", topic=first)
    query = "SELECT topic_id FROM recent_messages WHERE chat_id = ?"
    assert bot.execute_sql(query, group.id) == [(second,), (second,)]


def test_supergroup_migration_preserves_access_and_context(api, bot, ann, create_allowed_group):
    group = create_allowed_group()
    for text in "one", "two", "three":
        group.send_user_text(ann, text)
    bot.wait_until_idle(api)
    supergroup = group.upgrade_to_supergroup()
    assert send_and_get_text(supergroup, ann, f"@{api.username} four") == ADA_REPLY
    assert bot.get_recent_texts(supergroup)[:4] == ["one", "two", "three", "four"]


def test_malformed_update_does_not_block_later_updates(api, ann, private_chat):
    api.push_update({"message": {"chat": "nonsense"}})
    message = private_chat.send_user_text(ann, "before")
    private_chat.wait_for_bot_message()
    for invalid_fields in (
        {"text": 123},
        {"text": ["a"]},
        {"message_id": "x"},
        {"message_id": 2**70},
    ):
        api.push_update({"message": message | {"message_id": 998} | invalid_fields})
    api.push_update({"message": message | {"message_id": 999, "text": "half \ud83d an emoji"}})
    assert private_chat.wait_for_bot_message()["text"] == ADA_REPLY


def test_send_is_retried_only_after_definite_failure(api, bot, ann, private_chat):
    api.inject_api_error("sendMessage", 429, "Too Many Requests: retry after 1", {"retry_after": 1})
    send_and_get_text(private_chat, ann, "one")
    api.drop_response("sendMessage")
    send_and_get_text(private_chat, ann, "two")
    bot.wait_until_idle(api)
    assert len(private_chat.bot_messages) == 2
