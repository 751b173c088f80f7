"""Chat settings and scenes: /chime, /mute and /scene."""

from bot import strings
from bot.conversation.responder import SCENE_MESSAGE_COUNT
from bot.strings import conversation
from tests.bot.telegram.conftest import MAX_RECENT_MESSAGES
from tests.support.cli_runner import wait_until
from tests.support.telegram_actions import (
    get_button_labels,
    press_buttons,
    send_and_get_reply,
    send_and_get_text,
)

PAST_TIMESTAMP = "2000-01-01 00:00:00.000000"


def test_group_settings_require_group_admin(api, admin, ann, create_allowed_group):
    group_admin = api.create_telegram_user("Boss")
    group = create_allowed_group(admins=[group_admin], supergroup=True)
    for command in "/chime often", "/reset", "/unmute":
        assert send_and_get_text(group, ann, command) == strings.GROUP_ADMINS_ONLY
    chime_menu = send_and_get_reply(group, group_admin, "/chime")
    assert get_button_labels(chime_menu) == ["✓ Off", "Rarely", "Sometimes", "Often"]
    assert group.press_inline_button(ann, chime_menu, "Often") == strings.GROUP_ADMINS_ONLY
    assert "✓ Rarely" in get_button_labels(press_buttons(group, group_admin, chime_menu, "Rarely"))
    assert "10 of every 100" in send_and_get_text(group, admin, "/chime sometimes")
    assert "1 hour" in send_and_get_text(group, group_admin, "/mute", anonymous=True)


def test_chime_replies_when_enabled_and_respects_cooldown(
    api, bot, admin, ann, create_allowed_group
):
    group = create_allowed_group()

    def send_unaddressed_messages():
        for number in range(3):
            group.send_user_text(ann, f"chatter {number}")
            bot.wait_until_idle(api)
        return [message["text"] for message in group.mark_read()]

    assert send_unaddressed_messages() == []
    assert (
        send_and_get_text(group, admin, "/chime 101")
        == send_and_get_text(group, admin, "/chime loads")
        == conversation.CHIME_USAGE
    )
    send_and_get_text(group, admin, "/chime 100%")
    assert send_unaddressed_messages() == ["Ada Loud: scripted line"]
    bot.execute_sql("UPDATE manners SET chimed_at = ?", PAST_TIMESTAMP)
    assert len(send_unaddressed_messages()) == 1
    bot.execute_sql("UPDATE manners SET chimed_at = ?", PAST_TIMESTAMP)
    send_and_get_text(group, admin, "/chime off")
    assert send_unaddressed_messages() == []


def test_mute_lasts_until_expiry_or_unmute(api, bot, admin, ann, create_allowed_group):
    group = create_allowed_group()

    def is_answered():
        group.send_user_text(ann, f"@{api.username} hello?")
        bot.wait_until_idle(api)
        return bool(group.mark_read())

    for invalid_duration in "soon", "0", "999d":
        assert (
            send_and_get_text(group, admin, f"/mute {invalid_duration}") == conversation.MUTE_USAGE
        )
    notice = send_and_get_reply(group, admin, "/mute 90 min")
    assert "90 minutes" in notice["text"]
    assert not is_answered() and bot.get_recent_texts(group) == ["hello?"]
    assert send_and_get_text(group, ann, "/scene") == conversation.STILL_MUTED
    press_buttons(group, admin, notice, "Unmute")
    assert is_answered()
    assert "2 days" in send_and_get_text(group, admin, "/mute 2d")
    bot.execute_sql(
        "UPDATE manners SET muted_until = ? WHERE chat_id = ?", PAST_TIMESTAMP, group.id
    )
    assert is_answered()


def test_scene_alternates_speakers_and_keeps_topic_in_context(api, bot, worker, ann, private_chat):
    worker.reply_texts, request_count = ["a line", "never a burst"], len(worker.requests)
    send_and_get_text(private_chat, ann, "/as bo")
    private_chat.send_user_text(ann, "/scene the missing cake")
    bot.wait_until_idle(api)
    lines = [message["text"] for message in private_chat.mark_read()]
    assert lines == ["Ada Loud: a line", "bo: a line"] * (SCENE_MESSAGE_COUNT // 2)
    topic = "the missing cake"
    assert [message.text for message in worker.requests[request_count].context] == [topic]
    last_message = private_chat.bot_messages[-1]
    assert get_button_labels(last_message) == ["More"] and not get_button_labels(
        private_chat.bot_messages[-2]
    )
    press_buttons(private_chat, ann, last_message, "More")
    bot.wait_until_idle(api)
    assert [message["text"] for message in private_chat.mark_read()] == lines
    # The topic applies only while it is among the stored recent messages.
    for request in worker.requests[request_count : request_count + MAX_RECENT_MESSAGES - 1]:
        assert topic in [message.text for message in request.context[-SCENE_MESSAGE_COUNT:]]


def test_concurrent_scene_is_rejected_and_mute_cancels_scene(
    api, bot, worker, admin, ann, create_allowed_group
):
    group, request_count = create_allowed_group(), len(worker.requests)
    worker.reply_enabled.clear()
    group.send_user_text(ann, "/scene")
    wait_until(lambda: len(worker.requests) > request_count)
    assert send_and_get_text(group, ann, "/scene") == conversation.SCENE_IN_PROGRESS
    send_and_get_text(group, admin, "/mute")
    worker.reply_enabled.set()
    assert send_and_get_text(group, admin, "/mute off") == conversation.UNMUTED
    question = group.send_user_text(ann, "bo, still there?")
    assert group.wait_for_bot_message()["reply_to_message"]["message_id"] == question["message_id"]


def test_member_can_mute_for_one_hour_and_status_reports_settings(admin, ann, create_allowed_group):
    group = create_allowed_group()
    status = send_and_get_text(group, ann, "/status")
    assert all(
        fragment in status for fragment in ("Ada Loud", "Muted: no", "unasked: no", "Learning")
    )
    assert "Version" not in status
    assert (
        send_and_get_text(group, ann, "/mute 2h")
        == send_and_get_text(group, ann, "/mute off")
        == conversation.MEMBER_MUTE_LIMIT
    )
    assert "1 hour" in send_and_get_text(group, ann, "/mute")
    send_and_get_text(group, admin, "/mute 2d")
    assert send_and_get_text(group, ann, "/mute") == conversation.ALREADY_MUTED
    send_and_get_text(group, admin, "/chime often")
    status = send_and_get_text(group, ann, "/status")
    assert "2 days more" in status and "30 of every" in status


def test_sensitive_topic_suppresses_chime_but_not_direct_replies(
    api, bot, admin, create_allowed_group
):
    group = create_allowed_group()
    send_and_get_text(group, admin, "/chime 100")
    for text in "my grandma is in hospital", "driving up there now":
        bot.execute_sql("UPDATE manners SET chimed_at = ?", PAST_TIMESTAMP)
        group.send_user_text(admin, text)
        bot.wait_until_idle(api)
    assert not group.mark_read()
    assert send_and_get_text(group, admin, "bo are you around") == "bo: scripted line"
