"""Tests of `people forget` and `casts` with a trained model."""

from tests.support.cli_runner import ADMIN_ID, has_exited, wait_until
from tests.support.fake_telegram import FakeBotApi
from tests.support.telegram_actions import send_and_get_text


def is_on_disk(program, needle):
    files = *program.data_dir.glob("soundalike.db*"), *program.data_dir.rglob("*.json")
    return any(needle in file.read_bytes() for file in files)


def test_retraining_after_erasure_resumes_after_restart(trained_program):
    assert "--yes" in trained_program.run("people", "forget", "Ada Loud", check=False).stderr
    assert is_on_disk(trained_program, b"SOUP")
    assert "new version" in trained_program.run("people", "forget", "Ada Loud", "--yes").stdout
    assert not is_on_disk(trained_program, b"SOUP") and not list(
        trained_program.data_dir.glob("models/*/0*")
    )

    with FakeBotApi(rate_limits=False) as api:
        trained_program.write_config(api, training={"minutes": 0.1})
        admin = api.create_telegram_user("Admin", id=ADMIN_ID)
        chat = api.get_private_chat(admin)
        trained_program.start()
        training_process = wait_until(lambda: trained_program.find_child_process("lm.training"))
        training_process.suspend()
        assert "learning afresh" in send_and_get_text(chat, admin, "hello")
        training_process.resume()
        trained_program.stop()
        assert has_exited(training_process) and trained_program.process.returncode == 0

        trained_program.start()
        assert "was trained without them" in chat.wait_for_bot_message(120)["text"]
        personas = send_and_get_text(chat, admin, "/personas")
        assert "bo" in personas and "Ada" not in personas
        trained_program.stop()
    assert not is_on_disk(trained_program, b"SOUP")


def test_erase_cast_removes_text_and_versions(trained_program):
    assert trained_program.run("casts").stdout == "default: 3 people, 400 messages\n"
    assert "--all" in trained_program.run("casts", "erase", "--yes", check=False).stderr
    trained_program.run("casts", "erase", "--all", "--yes")
    assert not any(
        is_on_disk(trained_program, needle) for needle in (b"soup", b"Ada Loud", b"default")
    )
    assert not list(trained_program.data_dir.glob("models/*/0*"))
