"""The /profile command and its buttons."""

from bot.strings import profiles as texts
from tests.support.telegram_actions import press_buttons, send_and_get_reply, send_and_get_text


def test_profile_is_private_and_editable_by_its_linked_member_or_an_admin(
    api, bot, worker, owner, group, ann
):
    ((ada_id, message_id),) = bot.execute_sql(
        "SELECT people.id, max(messages.id) FROM messages "
        "JOIN senders ON senders.id = sender_id JOIN people ON people.id = person_id "
        "JOIN casts ON casts.id = people.cast_id WHERE people.name = 'Ada Loud' AND casts.name = ?",
        owner.cast,
    )
    bot.execute_sql("UPDATE messages SET text = 'I am a nurse' WHERE id = ?", message_id)

    def get_prompt_lines():
        send_and_get_text(group, ann, "bo, hello")
        return worker.requests[-1].profiles.get(ada_id)

    assert get_prompt_lines() == ["I am a nurse"]
    assert send_and_get_text(group, ann, "/profile ada") == texts.PERMISSION_DENIED
    assert send_and_get_text(group, owner.user, "/profile ada") == texts.SENT_PRIVATELY
    assert "1. I am a nurse" in owner.chat.wait_for_bot_message()["text"]

    send_and_get_text(group, ann, "/iam ada")
    owner.press_buttons(owner.chat.wait_for_bot_message(), "Confirm")
    group.wait_for_bot_message()
    assert send_and_get_text(group, ann, "/profile") == texts.PRIVATE_CHAT_REQUIRED
    private_chat = api.get_private_chat(ann)  # not an allowed chat
    assert send_and_get_text(private_chat, ann, "/profile bo") == texts.PERMISSION_DENIED
    screen = send_and_get_reply(private_chat, ann, "/profile ada: I follow @tapirs")
    assert "Ada Loud's profile in Friends:\n1. I am a nurse\n2. I follow ＠tapirs" in screen["text"]
    assert get_prompt_lines() == ["I am a nurse", "I follow @tapirs"]
    screen = press_buttons(private_chat, ann, screen, "Delete 1")
    assert "nurse" not in screen["text"]
    assert get_prompt_lines() == ["I follow @tapirs"]
    assert "is empty" in owner.send_text("/profile ada")["text"]  # the line is the group's only
    send_and_get_text(group, owner.user, "/profile ada")
    assert "is empty" in owner.press_buttons(owner.chat.wait_for_bot_message(), "Delete 1")["text"]
    assert get_prompt_lines() is None
    assert texts.LINE_NOT_FOUND in press_buttons(private_chat, ann, screen, "Delete 1")["text"]

    other_group = api.create_group_chat("Work", members=[owner.user, ann], bot_is_admin=True)
    other_group.wait_for_bot_message()
    owner.press_buttons(owner.chat.wait_for_bot_message(), f"Allow: {owner.cast}")
    other_group.wait_for_bot_message()
    assert (
        send_and_get_text(private_chat, ann, "/profile ada: I like figs") == texts.AMBIGUOUS_GROUP
    )
    assert texts.GROUP_LINE_ADDED in send_and_get_text(
        other_group, ann, "/profile ada: I like jazz"
    )
    assert "in Work:\n1. I like jazz" in private_chat.wait_for_bot_message()["text"]
    assert texts.LINE_ADDED in owner.send_text("/profile ada: I like chess")["text"]
    assert get_prompt_lines() is None
    send_and_get_text(other_group, ann, "bo, hello")
    assert worker.requests[-1].profiles[ada_id] == ["I like jazz"]
