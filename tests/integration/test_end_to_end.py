"""End-to-end tests of the README workflow, with real processes, a model and rate limits."""

import io
import re
import zipfile

from bot.strings.access import ADMIN_GRANTED
from tests.support.cli_runner import ADMIN_ID, wait_until
from tests.support.factories import make_history, to_whatsapp_export
from tests.support.fake_telegram import FakeBotApi
from tests.support.telegram_actions import (
    CONSENT_BUTTON,
    confirm_and_train,
    press_buttons,
    request_preview,
    send_and_get_reply,
    send_and_get_text,
    wait_for_training_result,
)

SINGLE_MESSAGE_REPLIES = {"most_messages": 1}
PERSONA_PREFIXES = "Ada Loud: ", "bo: "


def zip_export(export):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr("WhatsApp Chat with bo.txt", export)
    return archive.getvalue()


def test_workflow_from_init_to_group_conversation(program):
    with FakeBotApi() as api:
        program.write_config(
            api, telegram={"api_url": api.url}, admins=[], replies=SINGLE_MESSAGE_REPLIES
        )
        assert api.username in program.run("init", input=f"{api.token}\n").stdout
        program.start()
        link_pattern = re.compile(rf"https://t\.me/{api.username}\?start=([\w-]{{20,64}})\s")
        code = wait_until(lambda: link_pattern.search(program.log))[1]
        admin, friend = api.create_telegram_user("Admin"), api.create_telegram_user("Friend")
        private_chat = api.get_private_chat(admin)
        assert "private bot" in send_and_get_text(private_chat, admin, "/start wrong-code")
        assert send_and_get_text(private_chat, admin, f"/start {code}") == ADMIN_GRANTED
        assert "private bot" in send_and_get_text(
            api.get_private_chat(friend), friend, f"/start {code}"
        )
        assert "Friend wants to talk" in private_chat.wait_for_bot_message()["text"]
        assert "Nothing is trained yet" in send_and_get_text(private_chat, admin, "anyone there?")

        preview = request_preview(
            private_chat, admin, zip_export(to_whatsapp_export(make_history())), "/retrain 0.15"
        )
        result = confirm_and_train(private_chat, admin, preview, timeout=300)["text"]
        assert "Ada Loud" in result and "It is live now" in result
        assert private_chat.get_current_message(preview)["text"].endswith("Training finished.")
        assert not list(program.data_dir.glob(".upload*"))

        group = api.create_group_chat("Friends", members=[admin, friend], bot_is_admin=True)
        group.wait_for_bot_message()
        press_buttons(private_chat, admin, private_chat.wait_for_bot_message(), "Allow")
        assert "Ada Loud" in group.wait_for_bot_message()["text"]
        group.send_user_text(friend, "just chatting")
        question = group.send_user_text(friend, f"@{api.username} walk home?")
        answer = group.wait_for_bot_message()
        assert answer["text"].startswith(PERSONA_PREFIXES)
        assert answer["reply_to_message"]["message_id"] == question["message_id"]

        program.wait_until_idle(api)
        program.stop()
        program.start()
        # After a restart, the quoted message's persona is available only from the database.
        follow_up_reply = send_and_get_text(group, friend, "really?", reply_to=answer)
        assert follow_up_reply.partition(": ")[0] == answer["text"].partition(": ")[0]
        assert "Version 0001" in send_and_get_text(private_chat, admin, "/status")
        program.wait_until_idle(api)
        recent_texts = program.get_recent_texts(group)
        assert len(recent_texts) == 5 and recent_texts[:2] + recent_texts[3:4] == [
            "just chatting",
            "walk home?",
            "really?",
        ]
        program.stop(kill=True)  # Also asserts that the worker process exits.
        assert "Traceback" not in program.log and program.log.count("?start=") == 1
        assert api.token.partition(":")[2] not in program.log and "chatting" not in program.log


def test_personas_keep_style_and_active_version_serves_during_training(trained_program):
    with FakeBotApi(rate_limits=False) as api:
        trained_program.write_config(api, replies=SINGLE_MESSAGE_REPLIES)
        admin = api.create_telegram_user("Admin", id=ADMIN_ID)
        private_chat = api.get_private_chat(admin)
        trained_program.start()
        prompts = [message.text for message in make_history(20, seed=2).messages]
        for name, matches_style in ("ada", str.isupper), ("bo", str.islower):
            send_and_get_text(private_chat, admin, f"/as {name}")
            assert (
                sum(matches_style(send_and_get_text(private_chat, admin, text)) for text in prompts)
                >= 13
            )
        send_and_get_text(private_chat, admin, "/as auto")

        new_people_history = make_history(150, seed=1, names={1: "Dee", 2: "eli", 3: "Fay"})
        later_export = to_whatsapp_export(make_history()) + to_whatsapp_export(new_people_history)
        preview = request_preview(private_chat, admin, later_export, "/retrain 0.2")
        assert "Added 150 new" in preview["text"] and "History: 550" in preview["text"]
        press_buttons(private_chat, admin, preview, CONSENT_BUTTON)
        training_process = wait_until(lambda: trained_program.find_child_process("lm.training"))
        training_process.suspend()
        assert send_and_get_text(private_chat, admin, "hello").startswith(PERSONA_PREFIXES)
        assert "Dee" not in send_and_get_text(private_chat, admin, "/personas")
        training_process.resume()
        result = wait_for_training_result(private_chat, timeout=300)
        assert "Version 0002" in result["text"]
        if "reply_markup" in result:  # The quality gate may or may not pass.
            press_buttons(private_chat, admin, result, "Use it anyway")
            private_chat.wait_for_bot_message()
        assert send_and_get_text(private_chat, admin, "Dee, hello").startswith("Dee: ")

        press_buttons(private_chat, admin, request_preview(private_chat, admin), CONSENT_BUTTON)
        wait_until(lambda: trained_program.find_child_process("lm.training")).kill()
        assert "training process died" in private_chat.wait_for_bot_message()["text"]
        worker = trained_program.find_child_process("lm.worker")
        worker.kill()
        worker.wait(30)
        assert send_and_get_reply(private_chat, admin, "/rollback")["text"].startswith(
            "Version 0001"
        )
        assert send_and_get_text(private_chat, admin, "hello").startswith(PERSONA_PREFIXES)
        trained_program.stop()
