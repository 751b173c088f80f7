"""Fault tolerance of a running bot: network errors, rate limits, database locks, clock skew."""

import sqlite3
import sys
import time
from contextlib import closing

import psutil
import pytest

from bot.strings import consent
from tests.bot.telegram.conftest import is_on_disk
from tests.support.cli_runner import wait_until
from tests.support.telegram_actions import send_and_get_text


def test_polling_recovers_from_conflict_dropped_connection_and_server_error(
    api, bot, ann, private_chat
):
    api.drop_response("getUpdates")
    assert send_and_get_text(private_chat, ann, "one")
    api.inject_api_error("getUpdates", 409, "Conflict: terminated by other getUpdates request")
    api.inject_api_error("getUpdates", 502, "Bad Gateway")
    assert send_and_get_text(private_chat, ann, "two")
    bot.wait_until_idle(api)
    assert "Another program is using" in bot.log and len(private_chat.bot_messages) == 2


def test_rate_limited_chat_blocks_no_other_chat_and_drops_stale_reply(
    api, bot, admin, admin_chat, ann, private_chat
):
    send_count = len(api.get_api_calls("sendMessage"))
    api.inject_api_error(
        "sendMessage", 429, "Too Many Requests: retry after 1", {"retry_after": 1}, times=999
    )
    private_chat.send_user_text(ann, "one")
    api.wait_until(lambda: len(api.get_api_calls("sendMessage")) > send_count)
    admin_chat.send_user_text(admin, "/help")
    api.wait_until(
        lambda: (
            admin.id in [call["chat_id"] for call in api.get_api_calls("sendMessage")[send_count:]]
        )
    )
    bot.execute_sql(
        "UPDATE outbox SET time = datetime('now', '-2 hours') WHERE chat_id = ?", ann.id
    )
    api.clear_api_errors("sendMessage")
    bot.wait_until_idle(api)
    assert not private_chat.bot_messages and len(admin_chat.mark_read()) == 1


def test_blocking_or_removing_bot_discards_pending_reply_and_erases_chat(
    api, bot, worker, admin, ann, private_chat, create_allowed_group
):
    group = create_allowed_group()
    worker.reply_enabled.clear()
    request_count = len(worker.requests)
    private_chat.send_user_text(ann, "one")
    group.send_user_text(ann, f"@{api.username} two")
    wait_until(lambda: len(worker.requests) == request_count + 2)
    private_chat.block_bot()
    group.kick_bot(admin)
    worker.reply_enabled.set()
    bot.wait_until_idle(api)
    assert bot.get_recent_texts(private_chat) == bot.get_recent_texts(group) == []


def test_idle_chat_is_erased_immediately_when_bot_is_removed(
    api, bot, admin, ann, private_chat, create_allowed_group
):
    group = create_allowed_group()
    send_and_get_text(private_chat, ann, "my platypus")
    group.send_user_text(ann, "my echidna")
    bot.wait_until_idle(api)
    private_chat.block_bot()
    group.kick_bot(admin)
    wait_until(lambda: not is_on_disk(bot, b"platypus") and not is_on_disk(bot, b"echidna"), 5)


def test_forgetme_and_mute_have_priority_under_rate_limit(
    api, bot, admin, admin_chat, ann, create_allowed_group
):
    group, send_count = create_allowed_group(), len(api.get_api_calls("sendMessage"))
    api.inject_api_error("sendMessage", 429, "Too Many Requests: retry after 1", {"retry_after": 1})
    for text in "/personas", "/personas", "my dingo", "/forgetme", "/mute":
        group.send_user_text(admin if text == "/personas" else ann, text)
        api.wait_until(lambda: len(api.get_api_calls("sendMessage")) > send_count)
    bot.wait_until_idle(api)
    _, erased, muted, _ = (message["text"] for message in group.mark_read())
    assert erased == consent.LIVE_MESSAGES_ERASED and "keep quiet" in muted
    assert bot.get_recent_texts(group) == []


def test_reset_does_not_block_while_read_transaction_holds_wal(api, bot, ann, private_chat):
    send_and_get_text(private_chat, ann, "my kookaburra")
    with closing(sqlite3.connect(bot.data_dir / "soundalike.db")) as db:
        db.execute("BEGIN")
        db.execute("SELECT * FROM recent_messages").fetchone()
        for text in "/reset", "hello":
            private_chat.send_user_text(ann, text)
            private_chat.wait_for_bot_message(timeout=10)
    wait_until(lambda: not is_on_disk(bot, b"kookaburra"))


def test_clock_skew_is_logged_and_messages_still_get_replies(api, bot, ann, private_chat):
    api.set_server_clock_offset(-7200)
    try:
        private_chat.send_user_text(ann, "tea?")
        assert private_chat.wait_for_bot_message(timeout=10) and "clock is +120 min" in bot.log
        bot.wait_until_idle(api)
    finally:
        api.set_server_clock_offset(0)


def test_reply_to_deleted_message_is_sent_without_quote(api, worker, ann, create_allowed_group):
    group = create_allowed_group()
    worker.reply_enabled.clear()
    group.delete_chat_message(group.send_user_text(ann, f"@{api.username} oops"))
    worker.reply_enabled.set()
    assert "reply_to_message" not in group.wait_for_bot_message()


def test_locked_database_delays_reply_without_losing_it(api, bot, ann, private_chat):
    with closing(sqlite3.connect(bot.data_dir / "soundalike.db", timeout=30)) as db:
        db.execute("BEGIN IMMEDIATE")
        private_chat.send_user_text(ann, "one")
        with pytest.raises(AssertionError):
            private_chat.wait_for_bot_message(timeout=0.5)
    assert private_chat.wait_for_bot_message()["text"]


def test_commands_work_while_many_replies_are_pending(api, bot, worker, admin, admin_chat):
    users = [
        api.create_telegram_user("Member") for _ in range(25)
    ]  # exceeds the connection pool size
    for user in users:
        send_and_get_text(admin_chat, admin, f"/allow {user.id} default")
    bot.wait_until_idle(api)
    worker.reply_enabled.clear()
    request_count = len(worker.requests)
    for user in users:
        api.get_private_chat(user).send_user_text(user, f"I am {user.id}")
    wait_until(lambda: len(worker.requests) == request_count + len(users))
    assert "Device" in send_and_get_text(admin_chat, admin, "/status")
    contexts = [
        [message.text for message in request.context] for request in worker.requests[request_count:]
    ]
    assert sorted(contexts) == sorted([f"I am {user.id}"] for user in users)


def test_message_with_lone_surrogate_is_stored_and_answered(api, bot, ann, private_chat):
    message = {"message_id": 999, "date": int(time.time()), "text": "broken \ud83d"}
    sender = {"id": ann.id, "is_bot": False, "first_name": "Ann"}
    send_and_get_text(private_chat, ann, "hello")
    api.push_update(
        {"message": message | {"chat": {"id": ann.id, "type": "private"}, "from": sender}}
    )
    assert private_chat.wait_for_bot_message()["text"] and "broken ?" in bot.get_recent_texts(
        private_chat
    )


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's memory map")
def test_bot_process_does_not_load_torch(bot):
    paths = [region.path for region in psutil.Process(bot.process.pid).memory_maps()]
    assert any("sqlite" in path for path in paths) and not any("libtorch" in path for path in paths)
