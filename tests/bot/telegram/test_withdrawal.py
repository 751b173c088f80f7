"""Erasure requests and edits after /learn off, after /deny and from chats that are not allowed."""

from bot.strings import consent, learning
from tests.bot.telegram.conftest import is_on_disk, wait_for_message
from tests.bot.telegram.test_learning import get_learned_messages
from tests.support.telegram_actions import press_buttons, send_and_get_reply, send_and_get_text


def test_edits_and_withdrawal_apply_after_learn_off_and_deny(api, bot, owner, group, ann):
    invitation = send_and_get_reply(group, owner.user, "/learn on")
    group.press_inline_button(ann, invitation, "Agree")
    first, second = (group.send_user_text(ann, text) for text in ("my dugong", "my manatee"))
    send_and_get_text(group, owner.user, "/learn off")
    group.edit_user_message(first, "my narwhal")
    bot.wait_until_idle(api)
    assert get_learned_messages(bot, group) == [("Ann", "my narwhal"), ("Ann", "my manatee")]

    send_and_get_text(group, owner.user, "/deny")
    group.edit_user_message(second, "my beluga")
    bot.wait_until_idle(api)
    assert get_learned_messages(bot, group) == [("Ann", "my narwhal")]
    assert group.press_inline_button(ann, invitation, "Take it back") == learning.CONSENT_WITHDRAWN
    assert not any(is_on_disk(bot, word) for word in (b"dugong", b"narwhal", b"beluga"))


def test_forgetme_works_in_chats_that_are_not_allowed(api, bot, owner, group, ann):
    member = api.create_telegram_user("Member")
    invitation = send_and_get_reply(group, owner.user, "/learn on")
    group.press_inline_button(member, invitation, "Agree")
    group.send_user_text(member, "my capybara")
    send_and_get_text(group, ann, "/iam bo")
    owner.press_buttons(owner.chat.wait_for_bot_message(), "Confirm")
    group.wait_for_bot_message()
    send_and_get_text(group, owner.user, "/deny")
    assert is_on_disk(bot, b"capybara")

    reply = send_and_get_text(group, member, "/forgetme my capybara")
    assert reply == consent.LIVE_MESSAGES_ERASED and not is_on_disk(bot, b"capybara")
    wait_for_message(owner.chat, f"Member (id {member.id}) asks to be forgotten")

    private_chat = api.get_private_chat(ann)
    confirmation = send_and_get_reply(private_chat, ann, "/forgetme")
    result = press_buttons(private_chat, ann, confirmation, consent.ERASE_LABEL)
    assert "You are forgotten" in result["text"]
    wait_for_message(owner.chat, "was trained without them")
    assert bot.execute_sql("SELECT forgotten FROM people WHERE telegram_id = ?", ann.id) == [(1,)]
