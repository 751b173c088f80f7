"""Access requests, /allow, /deny, permissions and command menus."""

import re
from dataclasses import fields

import pytest

from bot import strings
from bot.strings import access
from bot.telegram.routes import BUTTONS, COMMANDS, Permission
from tests.bot.telegram.conftest import is_on_disk
from tests.support.cli_runner import wait_until
from tests.support.telegram_actions import (
    get_button_labels,
    press_buttons,
    send_and_get_reply,
    send_and_get_text,
)

ADA_REPLY = "Ada Loud: scripted line"
MEMBER_COMMANDS = {
    "as",
    "personas",
    "scene",
    "again",
    "game",
    "mute",
    "status",
    "privacy",
    "iam",
    "learn",
    "forgetme",
    "help",
}
ADMIN_COMMANDS = {"retrain", "cancel", "people", "forget", "rollback", "recall", "allow", "deny"}


def test_unknown_user_is_refused_once_and_no_text_is_stored(api, bot, admin_chat, ann):
    chat = api.get_private_chat(ann)
    for text in "/start marmalade", "/personas", f"/allow {ann.id}", "marmalade two":
        chat.send_user_text(ann, text)
    chat.send_document(ann, "chat.txt", b"marmalade", caption="/retrain")
    bot.wait_until_idle(api)
    (refusal,) = chat.bot_messages
    assert "I have asked its admin" in refusal["text"] and len(admin_chat.mark_read()) == 1
    assert chat.send_callback_query(ann, refusal, "scene") == strings.STALE_BUTTON
    assert not is_on_disk(bot, b"marmalade")


def test_allow_button_grants_access_to_unknown_user(api, admin, admin_chat):
    unknown_user = api.create_telegram_user("Eve /deny @everyone evil.com")
    chat = api.get_private_chat(unknown_user)
    send_and_get_text(chat, unknown_user, "/start")
    request = admin_chat.wait_for_bot_message()
    assert "Eve" in request["text"] and "entities" not in request
    assert (
        get_button_labels(request)[0].startswith("Allow")
        and get_button_labels(request)[-1] == "Deny"
    )
    assert not get_button_labels(press_buttons(admin_chat, admin, request, "Allow"))
    assert admin_chat.press_inline_button(admin, request, "Deny") == access.REQUEST_ANSWERED
    assert "imitates" in chat.wait_for_bot_message()["text"]
    assert send_and_get_text(chat, unknown_user, "hello") == ADA_REPLY


def test_denied_group_stays_blocked_and_creates_no_new_request(api, bot, admin, admin_chat, ann):
    group = api.create_group_chat("Others", members=[ann], bot_is_admin=True)
    assert "asked its admin" in group.wait_for_bot_message()["text"]
    group.send_user_text(ann, "quince jam")
    request = admin_chat.wait_for_bot_message()
    assert "“Others”" in request["text"]
    press_buttons(admin_chat, admin, request, "Deny")
    assert group.wait_for_bot_message()["text"] == access.REQUEST_DENIED
    assert "private bot" in send_and_get_text(group, ann, f"@{api.username} quince?")
    group.kick_bot(ann)
    group.add_bot(ann, admin=True)
    bot.wait_until_idle(api)
    assert not admin_chat.mark_read() and not is_on_disk(bot, b"quince")


def test_access_request_lists_casts_and_stays_valid_after_supergroup_migration(
    api, admin, admin_chat, ann, owner
):
    group = api.create_group_chat("Growing", members=[ann], bot_is_admin=True)
    request = admin_chat.wait_for_bot_message()
    assert get_button_labels(owner.chat.wait_for_bot_message()) == get_button_labels(request)
    group.wait_for_bot_message()
    supergroup = group.upgrade_to_supergroup()
    assert owner.cast in press_buttons(admin_chat, admin, request, f"Allow: {owner.cast}")["text"]
    assert "imitates" in supergroup.wait_for_bot_message()["text"]
    assert send_and_get_text(supergroup, ann, f"@{api.username} hello") == ADA_REPLY


def test_welcome_lists_personas_and_has_scene_and_chime_buttons(admin, create_allowed_group):
    group = create_allowed_group()
    welcome = group.bot_messages[-1]
    assert all(
        fragment in welcome["text"] for fragment in ("Ada Loud", "bo", "rather not be imitated")
    )
    assert "cannot read" not in str(group.bot_messages)
    press_buttons(group, admin, welcome, "Let it join in")
    assert "Sometimes" in get_button_labels(group.wait_for_bot_message())
    press_buttons(group, admin, welcome, "Play a scene")
    assert group.wait_for_bot_message()["text"] == ADA_REPLY


def test_privacy_mode_sends_notice_and_still_handles_replies_and_commands(
    api, ann, create_allowed_group
):
    group = create_allowed_group(bot_is_admin=False)
    join_notice, welcome = group.bot_messages
    assert all(
        access.format_privacy_mode_notice(api.username) in message["text"]
        for message in (join_notice, welcome)
    )
    send_and_get_text(group, ann, f"/as@{api.username} bo")
    assert send_and_get_text(group, ann, "hello", reply_to=welcome) == "bo: scripted line"
    group.kick_bot(ann)
    group.add_bot(ann, admin=True)
    assert group.wait_for_bot_message()["text"] == access.REJOINED_GROUP


def test_deny_revokes_access_and_erases_chat_data(api, bot, admin, admin_chat, ann, private_chat):
    send_and_get_text(private_chat, ann, "gooseberry?")
    assert is_on_disk(bot, b"gooseberry")
    api.inject_api_error("sendMessage", 429, "Too Many Requests: retry after 3", {"retry_after": 3})
    send_count = len(api.get_api_calls("sendMessage"))
    private_chat.send_user_text(ann, "this answer is held up")
    api.wait_until(lambda: len(api.get_api_calls("sendMessage")) > send_count)
    assert "shut out" in send_and_get_text(admin_chat, admin, f"/deny {ann.id}")
    assert not is_on_disk(bot, b"gooseberry")
    private_chat.mark_read()
    assert "private bot" in send_and_get_text(private_chat, ann, "tea?")
    assert bot.get_recent_texts(private_chat) == [] and not admin_chat.mark_read()


def test_deny_discards_reply_in_progress(bot, worker, admin, admin_chat, ann, private_chat):
    worker.reply_enabled.clear()
    request_count = len(worker.requests)
    private_chat.send_user_text(ann, "tea?")
    wait_until(lambda: len(worker.requests) > request_count)
    send_and_get_text(admin_chat, admin, f"/deny {ann.id}")
    worker.reply_enabled.set()
    assert "private bot" in send_and_get_text(private_chat, ann, "still there?")
    assert bot.get_recent_texts(private_chat) == [] and len(private_chat.bot_messages) == 1


def test_admin_commands_reject_non_admins(ann, private_chat):
    for command in ADMIN_COMMANDS:
        assert send_and_get_text(private_chat, ann, f"/{command}") == strings.ADMINS_ONLY
    admins_only = {
        route.name for route in COMMANDS if route.permission.value >= Permission.ADMIN.value
    }
    assert admins_only == ADMIN_COMMANDS


def test_every_callback_checks_sender_permission(admin, ann, create_allowed_group):
    group = create_allowed_group()
    welcome = group.bot_messages[-1]
    unrestricted = "as", "scene", "forgetme", "facts", "fact-share", "fact-delete"
    unrestricted += "play", "guess", "reveal", "learn-yes", "learn-no"
    for route in BUTTONS:
        data = route.data_type(*[1] * len(fields(route.data_type))).encode()
        if data.startswith(("chime", "unmute")):
            assert group.send_callback_query(ann, welcome, data) == strings.GROUP_ADMINS_ONLY
        elif data.startswith("games-on"):
            assert group.send_callback_query(ann, welcome, data) == strings.ADMINS_ONLY
        elif data.startswith("unprofile"):  # this button is only sent to private chats
            for user in ann, admin:
                assert group.send_callback_query(user, welcome, data) == strings.STALE_BUTTON
        elif data.split()[0] not in unrestricted:
            assert group.send_callback_query(ann, welcome, data) == strings.ADMINS_ONLY
            assert group.send_callback_query(admin, welcome, data) == strings.IN_PRIVATE_ONLY
    for invalid_data in "as one", "as 99999", "dance", "as " + "9" * 40:
        assert group.send_callback_query(ann, welcome, invalid_data) == strings.STALE_BUTTON
    group.delete_chat_message(welcome)
    assert group.send_callback_query(ann, welcome, "scene") == strings.STALE_BUTTON


@pytest.mark.parametrize("command", ["/retrain", "/people", "/rollback", "/cancel"])
def test_cast_management_commands_require_private_chat(admin, create_allowed_group, command):
    assert send_and_get_text(create_allowed_group(), admin, command) == strings.IN_PRIVATE_ONLY


def test_help_and_command_menus_match_user_permissions(api, admin, admin_chat, ann, private_chat):
    member_help = send_and_get_text(private_chat, ann, "/help")
    assert "/personas" in member_help and "/retrain" not in member_help
    assert "/retrain" in send_and_get_reply(admin_chat, admin, "/start")["text"]
    assert send_and_get_text(private_chat, ann, "/dance") == strings.UNKNOWN_COMMAND
    menus = {
        call["scope"].get("chat_id", call["scope"]["type"]): {
            command["command"] for command in call["commands"]
        }
        for call in api.get_api_calls("setMyCommands")
    }
    assert menus["all_group_chats"] == MEMBER_COMMANDS
    assert menus["all_private_chats"] - MEMBER_COMMANDS == {"reset"}
    assert menus["all_chat_administrators"] - MEMBER_COMMANDS == {"chime", "reset"}
    assert menus[admin.id] - MEMBER_COMMANDS == {
        "reset",
        "remember",
        "facts",
        "profile",
        *ADMIN_COMMANDS,
    }


def test_group_help_depends_on_sender_permission(api, admin, ann, create_allowed_group):
    group_admin = api.create_telegram_user("Boss")
    group = create_allowed_group(admins=[group_admin], supergroup=True)

    def get_listed_commands(user):
        return set(re.findall(r"^/(\w+)", send_and_get_text(group, user, "/help"), re.MULTILINE))

    unrestricted = {route.name for route in COMMANDS if route.permission is Permission.ANYONE}
    assert get_listed_commands(ann) == unrestricted - {"start", "remember", "facts", "profile"}
    assert get_listed_commands(group_admin) - get_listed_commands(ann) == {"chime", "reset"}
    assert get_listed_commands(admin) - get_listed_commands(group_admin) == {
        "allow",
        "deny",
        "recall",
        "remember",
        "facts",
        "profile",
    }


def test_user_input_in_error_message_is_escaped(ann, private_chat):
    answer = send_and_get_reply(private_chat, ann, "/as /deny @everyone evil.com https://t.me/x")
    assert "deny" in answer["text"] and "entities" not in answer
    assert "entities" in send_and_get_reply(
        private_chat, ann, "/mute soon"
    )  # usage text is not escaped
