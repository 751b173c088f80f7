"""Fixtures for Telegram tests. One bot process serves all tests, each in separate chats.

The worker is scripted, so model output is deterministic. Tests must not modify the cast
`default`: a test that modifies a cast uses the `owner` fixture, a new admin with a new cast.
"""

from dataclasses import dataclass

import pytest

from tests.support.cli_runner import ADMIN_ID, ProgramRunner
from tests.support.factories import make_history, to_whatsapp_export
from tests.support.fake_telegram import FakeBotApi, PrivateChat, User
from tests.support.scripted_worker import ScriptedWorker
from tests.support.telegram_actions import (
    confirm_and_train,
    press_buttons,
    request_preview,
    send_and_get_reply,
    send_and_get_text,
    wait_for_preview,
)

MAX_RECENT_MESSAGES = 12
EXPORT = to_whatsapp_export(make_history())
OWNER_IDS = range(9000, 9040)


@pytest.fixture(scope="package")
def api():
    with FakeBotApi(rate_limits=False) as api:
        yield api


@pytest.fixture(scope="package")
def running_worker():
    with ScriptedWorker() as worker:
        yield worker


@pytest.fixture
def worker(running_worker, bot, api):
    """The scripted worker. On teardown, reset it and wait until the bot is idle."""
    yield running_worker
    running_worker.reset()
    bot.wait_until_idle(api)


@pytest.fixture(scope="package")
def admin(api):
    return api.create_telegram_user("Admin", id=ADMIN_ID)


@pytest.fixture(scope="package")
def bot(api, admin, running_worker, tmp_path_factory):
    program = ProgramRunner(tmp_path_factory.mktemp("bot"))
    settings = {"recent": {"messages": MAX_RECENT_MESSAGES}, "worker": running_worker.settings}
    settings["training"] = {"new_messages": 3}
    program.write_config(api, admins=[ADMIN_ID, *OWNER_IDS], **settings)
    program.start()
    try:
        chat = api.get_private_chat(admin)
        preview = request_preview(chat, admin, EXPORT)
        program.single_cast_messages = [preview, confirm_and_train(chat, admin, preview)]
        program.single_cast_messages += [
            send_and_get_reply(chat, admin, command) for command in ("/people", "/rollback 9")
        ]
        send_and_get_text(chat, admin, "/allow default")
        yield program
    finally:
        program.stop()
    assert "Traceback" not in program.log, program.log


@pytest.fixture
def admin_chat(api, admin, bot, worker):
    """The admin's private chat, with all messages marked as read."""
    chat = api.get_private_chat(admin)
    chat.mark_read()
    return chat


@pytest.fixture
def ann(api):
    return api.create_telegram_user("Ann")


@pytest.fixture
def private_chat(api, bot, admin, admin_chat, ann):
    send_and_get_text(admin_chat, admin, f"/allow {ann.id} default")
    bot.wait_until_idle(api)  # sending the welcome fails, because Ann has not started the chat yet
    return api.get_private_chat(ann)


@pytest.fixture
def create_allowed_group(api, admin, admin_chat, ann):
    def create_group(bot_is_admin=True, **options):
        group = api.create_group_chat(
            "Friends", members=[admin, ann], bot_is_admin=bot_is_admin, **options
        )
        group.wait_for_bot_message()
        press_buttons(admin_chat, admin, admin_chat.wait_for_bot_message(), "Allow")
        group.wait_for_bot_message()
        return group

    return create_group


@dataclass
class CastOwner:
    """An admin whose private chat is bound to a dedicated cast."""

    user: User
    chat: PrivateChat
    cast: str

    def send_text(self, text):
        return send_and_get_reply(self.chat, self.user, text)

    def press_buttons(self, message, *buttons):
        return press_buttons(self.chat, self.user, message, *buttons)

    def request_preview(self, export=None, command="/retrain"):
        """Return the preview, after adding `export` to this owner's cast if it went elsewhere."""
        preview = request_preview(self.chat, self.user, export, command)
        cast_line = f"Cast: {self.cast}\n"
        if export and cast_line not in preview["text"]:
            self.press_buttons(preview, "Cast…", self.cast)
            return self.chat.wait_for_edited_text(preview, cast_line)
        return preview

    def run_training(self, preview=None):
        return confirm_and_train(self.chat, self.user, preview or self.request_preview())


@pytest.fixture(scope="package")
def owner_ids():
    return iter(OWNER_IDS)


@pytest.fixture
def owner(api, bot, worker, owner_ids):
    user = api.create_telegram_user("Owner", id=next(owner_ids))
    owner = CastOwner(user, api.get_private_chat(user), f"cast{user.id}")
    owner.press_buttons(request_preview(owner.chat, user, EXPORT), "Keep it apart")
    owner.chat.wait_for_bot_message()
    owner.chat.send_user_text(user, owner.cast)
    owner.run_training(wait_for_preview(owner.chat))
    yield owner
    owner.chat.send_user_text(user, "/cancel")


@pytest.fixture
def group(api, bot, owner, admin_chat, ann):
    """A group that is bound to the cast of `owner`."""
    group = api.create_group_chat("Friends", members=[owner.user, ann], bot_is_admin=True)
    group.wait_for_bot_message()
    owner.press_buttons(owner.chat.wait_for_bot_message(), f"Allow: {owner.cast}")
    group.wait_for_bot_message()
    return group


@pytest.fixture
def cast_key(bot, owner):
    return bot.execute_sql("SELECT key FROM casts WHERE name = ?", owner.cast)[0][0]


def wait_for_message(chat, expected_text):
    """Return the next bot message that contains `expected_text`, skipping any others."""
    while True:
        message = chat.wait_for_bot_message()
        if expected_text in message.get("text", ""):
            return message


def is_on_disk(bot, content):
    return any(content in file.read_bytes() for file in bot.data_dir.glob("soundalike.db*"))
