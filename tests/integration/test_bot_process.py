"""Tests of the bot process: startup, shutdown and crash recovery."""

import re
import shutil
import subprocess

import pytest

from bot.conversation.responder import SCENE_MESSAGE_COUNT
from tests.support.cli_runner import ADMIN_ID, wait_until
from tests.support.factories import make_history, to_whatsapp_export
from tests.support.fake_telegram import FakeBotApi
from tests.support.scripted_worker import ScriptedWorker
from tests.support.telegram_actions import (
    press_buttons,
    request_preview,
    send_and_get_reply,
    send_and_get_text,
)

SCRIPTED_REPLY = "Ada Loud: scripted line"


@pytest.fixture
def api():
    with FakeBotApi(rate_limits=False) as api:
        yield api


@pytest.fixture
def admin(api):
    return api.create_telegram_user("Admin", id=ADMIN_ID)


@pytest.fixture
def worker(program):
    """A scripted worker with one version trained on `make_history`."""
    with ScriptedWorker() as worker:
        (program.working_directory / "chat.txt").write_bytes(to_whatsapp_export(make_history()))
        program.write_config(worker=worker.settings)
        program.run("train", "chat.txt")
        yield worker
        program.stop()


def test_kill_during_backlog_loses_no_updates_and_duplicates_no_replies(
    api, admin, worker, program
):
    program.write_config(api, worker=worker.settings)
    group = api.create_group_chat("Busy", members=[admin], bot_is_admin=True)
    program.start()
    group.send_user_text(admin, "/allow")
    program.wait_until_idle(api)
    group.mark_read()
    lines = [f"line {number}" for number in range(40)]
    for line in lines:
        group.send_user_text(api.create_telegram_user("Member"), f"@{api.username} {line}")
    api.wait_until(lambda: len(group.bot_messages) > 5, 60)
    program.stop(kill=True)
    stale_upload = program.data_dir / ".upload-left"
    stale_upload.mkdir()

    program.start()
    wait_until(lambda: not stale_upload.exists())
    program.wait_until_idle(api)
    replied_ids = [message["reply_to_message"]["message_id"] for message in group.mark_read()]
    assert replied_ids == sorted(set(replied_ids)) and len(replied_ids) >= len(lines) - 1
    assert [text for text in program.get_recent_texts(group) if text in lines] == lines


def test_debounced_turns_are_answered_once_after_kill(api, admin, worker, program):
    replies = {"wait_seconds": 600, "typing_pauses": True}
    program.write_config(api, worker=worker.settings, replies=replies)
    ann, private_chat = api.create_telegram_user("Ann"), api.get_private_chat(admin)
    group = api.create_group_chat("Bursts", members=[admin, ann], bot_is_admin=True)
    group.send_user_text(admin, "/allow")
    group.send_user_text(ann, f"@{api.username} so")
    trigger_messages = [
        group.send_user_text(admin, "bo, listen"),
        group.send_user_text(ann, f"@{api.username} tell me"),
    ]
    group.send_user_text(ann, "about the cake")
    program.start()
    wait_until(lambda: "about the cake" in program.get_recent_texts(group))
    private_chat.mark_read()
    request_preview(private_chat, admin, to_whatsapp_export(make_history(50, seed=1)))
    program.stop(kill=True)
    assert not worker.requests
    assert worker.prefills

    group.mark_read()
    worker.reply_texts = ["one", "two"]
    program.execute_sql("UPDATE turns SET due = datetime('now'), latest = datetime('now')")
    program.start()
    program.wait_until_idle(api)
    answers = group.mark_read()
    assert [message["text"] for message in answers] == [
        "Ada Loud: one",
        "Ada Loud: two",
        "bo: one",
        "bo: two",
    ]
    quoted = [message["reply_to_message"]["message_id"] for message in answers[::2]]
    assert quoted == [message["message_id"] for message in reversed(trigger_messages)]
    assert worker.requests[0].context[-1].text == "about the cake"
    # A typing action precedes the second message of each reply, not only the generation.
    assert len(group.actions) >= 2
    # The unconfirmed import was discarded.
    assert program.execute_sql("SELECT count(*) FROM messages") == [(400,)]


def test_chat_settings_survive_restart_and_single_cast_is_not_mentioned(
    api, admin, worker, program
):
    program.write_config(api, worker=worker.settings)
    ann, private_chat = api.create_telegram_user("Ann"), api.get_private_chat(admin)
    group, muted_group = (
        api.create_group_chat(name, members=[admin, ann], bot_is_admin=True) for name in "AB"
    )
    for chat in group, muted_group:
        chat.send_user_text(admin, "/allow")
    private_chat.send_user_text(admin, "/status")
    program.start()
    program.wait_until_idle(api)
    for text in "/iam bo", "/status", "/help", "/mute":
        muted_group.send_user_text(ann, text)
    private_chat.send_user_text(admin, "/rollback")
    group.send_user_text(ann, "/scene cake")
    program.wait_until_idle(api)
    scene_message = group.mark_read()[-1]
    answer = send_and_get_reply(group, ann, "morning bo")
    program.wait_until_idle(api)
    program.stop(kill=True)
    assert not re.search(
        r"cast|default|bits", str([chat.bot_messages for chat in (muted_group, private_chat)]), re.I
    )

    muted_group.mark_read()
    muted_group.send_user_text(ann, "morning bo")
    group.send_user_text(ann, "how come?")
    program.start()
    assert group.wait_for_bot_message()["text"] == "bo: scripted line"
    worker.reply_texts = ["another"]
    group.send_user_reaction(ann, answer, "👎")
    group.wait_for_edited_text(answer, "another")
    press_buttons(group, ann, scene_message, "More")
    program.wait_until_idle(api)
    assert "cake" in [
        message.text for message in worker.requests[-1].context[-SCENE_MESSAGE_COUNT:]
    ]
    assert not muted_group.mark_read()


def test_startup_retries_on_outage_and_revoked_token_exits(api, admin, program):
    program.write_config(api)
    api.inject_api_error("getMe", 502, "Bad Gateway")
    program.start()
    assert "/retrain" in send_and_get_text(api.get_private_chat(admin), admin, "/help")
    assert "already running" in program.run("run", check=False).stderr

    api.revoke_token()
    assert wait_until(program.process.poll) == 1
    assert "refused the token" in program.log and "Traceback" not in program.log
    startup_stderr = program.run("run", check=False).stderr
    assert "refused the token" in startup_stderr
    assert api.token.partition(":")[2] not in program.log + startup_stderr


def test_run_requires_token(api, program):
    program.write_config(telegram={"api_url": api.url})
    assert "@BotFather" in program.run("run", check=False).stderr


def test_backlog_keeps_order_across_allow_and_supergroup_migration(api, admin, worker, program):
    program.write_config(api, worker=worker.settings)
    group = api.create_group_chat("Away", members=[admin], bot_is_admin=True)
    for text in "before", "/allow", "one", f"@{api.username} two", "three":
        group.send_user_text(admin, text)
    supergroup = group.upgrade_to_supergroup()
    supergroup.send_user_text(api.create_telegram_user("Ann"), f"@{api.username} four")
    program.start()
    program.wait_until_idle(api)
    _, welcome, *answers = (message["text"] for message in supergroup.bot_messages)
    assert "can now talk" in welcome and answers == [SCRIPTED_REPLY, SCRIPTED_REPLY]
    recent_texts = [
        text for text in program.get_recent_texts(supergroup) if text != "scripted line"
    ]
    assert recent_texts == ["one", "two", "three", "four"]


def test_forum_topic_can_bind_separate_cast(api, admin, worker, program):
    program.write_config(api, worker=worker.settings)
    program.run("--cast", "work", "import", "chat.txt")
    group = api.create_group_chat("Forum", members=[admin], forum=True, bot_is_admin=True)
    office_topic, garden_topic = (group.create_topic(admin, name) for name in ("Office", "Garden"))
    program.start()
    assert "private bot" in group.wait_for_bot_message()["text"]
    assert "several casts" in send_and_get_text(group, admin, "/allow")
    assert "This topic" in send_and_get_text(group, admin, "/allow work", topic=office_topic)
    send_and_get_text(group, admin, "/allow default")
    assert "Ada Loud" in send_and_get_text(group, admin, "/personas", topic=garden_topic)
    assert "Nothing is trained yet" in send_and_get_text(
        group, admin, "/personas", topic=office_topic
    )

    program.run("--cast", "work", "train")
    assert (
        send_and_get_text(group, admin, f"@{api.username} now?", topic=office_topic)
        == SCRIPTED_REPLY
    )


@pytest.fixture
def small_disk(tmp_path):
    mount_point = tmp_path / "disk"
    mount_point.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", mount_point]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("requires permission to mount a tmpfs")
    yield mount_point
    subprocess.run(["umount", "--lazy", mount_point], check=True)


def test_bot_replies_when_disk_is_full(api, admin, small_disk, worker, program):
    shutil.move(program.data_dir, small_disk)
    program.data_dir.symlink_to(small_disk / "data")
    program.write_config(api, worker=worker.settings)
    private_chat = api.get_private_chat(admin)
    program.start()
    send_and_get_text(private_chat, admin, "before")
    program.wait_until_idle(api)
    with pytest.raises(OSError, match="No space"):
        (small_disk / "film").write_bytes(bytes(2**26))
    assert [send_and_get_text(private_chat, admin, "x" * 4000) for _ in range(5)] == [
        SCRIPTED_REPLY
    ] * 5
    assert "disk is full" in program.log
