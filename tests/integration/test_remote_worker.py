"""A bot without torch, connected to a remote worker through a proxy that drops connections."""

import re
import shutil
import socket

import pytest

from bot.strings import versions
from tests.support.cli_runner import ADMIN_ID, ProgramRunner, has_exited, wait_until
from tests.support.fake_telegram import FakeBotApi
from tests.support.tcp_proxy import TcpProxy
from tests.support.telegram_actions import (
    CONSENT_BUTTON,
    press_buttons,
    request_preview,
    send_and_get_text,
    wait_for_training_result,
)

LABELS = "Ada Loud: ", "bo: "
UNREACHABLE_TEXT = "The worker cannot be reached"
TRAINING_STAGE_PATTERN = re.compile(r"Learning the vocabulary|Counting the phrases|Training: \d+%")


@pytest.fixture
def remote(trained_program, tmp_path_factory):
    """The worker's installation, whose data directory contains only the models."""
    remote = ProgramRunner(tmp_path_factory.mktemp("remote"))
    shutil.move(trained_program.data_dir / "models", remote.data_dir / "models")
    remote.write_config(worker={"secret": "shared"})
    trained_program.block_import("torch")
    yield remote
    remote.stop()


def list_version_names(remote):
    return sorted(path.name for path in remote.data_dir.glob("models/*/0*"))


def wait_for_message(chat, substring):
    while True:
        message = chat.wait_for_bot_message(120)
        if substring in message.get("text", ""):
            return message
        assert not message.get("text", "").startswith(LABELS)


def test_bot_recovers_from_intermittent_worker_connection(trained_program, remote):
    with FakeBotApi(rate_limits=False) as api, TcpProxy() as proxy:
        admin = api.create_telegram_user("Admin", id=ADMIN_ID)
        chat = api.get_private_chat(admin)
        settings = {"replies": {"most_messages": 1}, "training": {"minutes": 0.1}}
        trained_program.write_config(api, worker={"url": proxy.url, "secret": "shared"}, **settings)

        # The bot starts before its worker.
        remote.start("worker", "--port", "0")
        trained_program.start()
        assert UNREACHABLE_TEXT in send_and_get_text(chat, admin, "too early")
        proxy.port = port = int(
            wait_until(lambda: re.search(r"on http://.*:(\d+)\s", remote.log))[1]
        )
        assert send_and_get_text(chat, admin, "hello").startswith(LABELS)

        # Training reports progress, and stops on both sides when the connection drops.
        preview = request_preview(chat, admin, command="/retrain 5")
        press_buttons(chat, admin, preview, CONSENT_BUTTON)
        training = wait_until(lambda: remote.find_child_process("lm.training"))
        wait_until(lambda: TRAINING_STAGE_PATTERN.search(chat.get_current_message(preview)["text"]))
        proxy.disconnect_upstream()
        assert UNREACHABLE_TEXT in chat.wait_for_bot_message()["text"]
        assert chat.get_current_message(preview)["text"].endswith(versions.STOPPED)
        wait_until(lambda: has_exited(training))
        assert UNREACHABLE_TEXT in send_and_get_text(chat, admin, "anyone?")
        assert UNREACHABLE_TEXT in send_and_get_text(chat, admin, "/status")
        assert {"too early", "anyone?"} <= set(trained_program.get_recent_texts(chat))
        proxy.port = port

        preview = request_preview(chat, admin, command="/retrain 0.15")
        press_buttons(chat, admin, preview, CONSENT_BUTTON)
        result = wait_for_training_result(chat, timeout=300)
        if "reply_markup" in result:  # the quality gate's result is nondeterministic
            press_buttons(chat, admin, result, "Use it anyway")
            chat.wait_for_bot_message()
        assert "Version 0002" in send_and_get_text(chat, admin, "/status")
        assert list_version_names(remote) == ["0001", "0002"]
        assert send_and_get_text(chat, admin, "/rollback").startswith("Version 0001")
        assert send_and_get_text(chat, admin, "hello").startswith(LABELS)

        # Erase a person while the worker is unreachable.
        proxy.disconnect_upstream()
        chat.send_user_text(admin, "/forget ada")
        confirmation = chat.wait_for_bot_message()
        chat.press_inline_button(admin, confirmation, "Erase for good")
        chat.wait_for_edited_text(confirmation, "as soon as I can reach")
        assert not any(
            b"SOUP" in f.read_bytes() for f in trained_program.data_dir.glob("soundalike.db*")
        )
        assert UNREACHABLE_TEXT in wait_for_message(chat, "I will keep trying")["text"]
        assert list_version_names(remote) == ["0001", "0002"]
        proxy.port = port
        assert "learning afresh" in send_and_get_text(chat, admin, "hello")
        wait_for_message(chat, "Version 0003 was trained without them")
        assert list_version_names(remote) == ["0003"]
        personas = send_and_get_text(chat, admin, "/personas")
        assert "bo" in personas and "Ada" not in personas

        trained_program.write_config(api, worker={"url": proxy.url, "secret": "guessed"})
        report = trained_program.run("doctor", check=False).stdout
        assert "refused the secret" in report and proxy.url.removeprefix("http://") in report

        assert trained_program.find_child_process("lm.worker") is None
        trained_program.stop()
        remote.stop()
    assert remote.process.returncode == 0 and "Traceback" not in trained_program.log + remote.log
    assert not (trained_program.data_dir / "models").exists()
    assert [path.name for path in remote.data_dir.iterdir()] == ["models"]


def test_worker_exits_with_error_when_port_is_in_use(program):
    program.write_config(worker={"secret": "shared"})
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        result = program.run("worker", "--port", occupied_socket.getsockname()[1], check=False)
    assert "Cannot listen" in result.stderr and "--port" in result.stderr
