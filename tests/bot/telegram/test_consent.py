"""Consent commands: /privacy, /iam, /forgetme and /forget."""

from datetime import timedelta

from bot import strings
from bot.strings import consent
from tests.bot.telegram.conftest import EXPORT, MAX_RECENT_MESSAGES, is_on_disk, wait_for_message
from tests.support.cli_runner import wait_until
from tests.support.factories import make_history, to_whatsapp_export
from tests.support.telegram_actions import (
    CONSENT_BUTTON,
    get_button_labels,
    press_buttons,
    send_and_get_reply,
    send_and_get_text,
)

ERASE_LABEL = "Erase for good"


def test_privacy_reports_retention_limits(ann, private_chat):
    text = send_and_get_text(private_chat, ann, "/privacy")
    assert (
        f"last {MAX_RECENT_MESSAGES} messages" in text and "30 days" in text and "/forgetme" in text
    )


def test_forgetme_erases_linked_member_and_retrains(api, bot, worker, owner, group, ann, cast_key):
    history = make_history(80, seed=3, names={1: "Dee", 2: "eli", 3: "Fay"})
    history.messages[:] = [
        message._replace(
            text=f"{message.text} quokka{message.person}", time=message.time + timedelta(days=30)
        )
        for message in history.messages
    ]
    later_export = EXPORT + to_whatsapp_export(history)  # the same chat, so the group is granted it
    owner.run_training(owner.request_preview(later_export))
    assert send_and_get_text(group, ann, "/iam nobody") == consent.NO_SUCH_NAME
    for _ in range(2):
        assert send_and_get_text(group, ann, "/iam dee") == consent.CLAIM_FORWARDED
    (claim,) = owner.chat.mark_read()
    assert f"Ann (id {ann.id}) says that they are Dee" in claim["text"]
    owner.press_buttons(claim, "Confirm")
    assert "is Dee" in group.wait_for_bot_message()["text"]
    group.send_user_text(ann, "my wombat")

    confirmation = send_and_get_reply(group, ann, "/forgetme")
    assert (
        group.press_inline_button(owner.user, confirmation, ERASE_LABEL)
        == consent.BUTTON_OWNER_MISMATCH
    )
    assert is_on_disk(bot, b"quokka1") and is_on_disk(bot, b"wombat")
    worker.finish_enabled.clear()
    worker.bits_per_byte, training_count = 9.0, len(worker.trainings)
    assert "You are forgotten" in press_buttons(group, ann, confirmation, ERASE_LABEL)["text"]
    assert not is_on_disk(bot, b"quokka1") and not is_on_disk(bot, b"wombat")
    assert is_on_disk(bot, b"quokka2")
    assert list(worker.versions[cast_key]) == ["0001"]  # trained before Dee was imported
    assert "up to 10 min" in send_and_get_text(group, ann, f"@{api.username} hello?")
    wait_until(lambda: len(worker.trainings) > training_count)
    assert owner.send_text("/cancel")["text"] == consent.CANNOT_CANCEL

    worker.finish_enabled.set()
    wait_for_message(owner.chat, "Version 0003 was trained without them")
    assert "Dee" not in worker.trainings[-1]["history"].names.values()
    personas = send_and_get_text(group, ann, "/personas")
    assert "eli" in personas and "Dee" not in personas
    assert "no such version" in owner.send_text("/rollback 2")["text"]
    assert group.press_inline_button(ann, confirmation, ERASE_LABEL) == consent.NO_LINKED_PERSON
    assert send_and_get_text(group, ann, "/forgetme") == consent.ALREADY_FORGOTTEN
    assert not owner.chat.mark_read()


def test_new_iam_claim_supersedes_previous_claim(owner, group, ann):
    for name in "bo", "ada", "cy":
        assert send_and_get_text(group, ann, f"/iam {name}") == consent.CLAIM_FORWARDED
    assert send_and_get_text(group, ann, "/iam bo") == consent.TOO_MANY_CLAIMS
    first, _, last = owner.chat.mark_read()
    for label in "Confirm", "No":
        assert owner.chat.press_inline_button(owner.user, first, label) == consent.CLAIM_SUPERSEDED
    owner.press_buttons(last, "Confirm")
    assert "is Cy" in group.wait_for_bot_message()["text"]


def test_forgetme_by_unlinked_member_erases_live_messages_and_notifies_admin(
    api, bot, owner, group, ann
):
    send_and_get_text(group, ann, "/iam bo")
    owner.press_buttons(owner.chat.wait_for_bot_message(), "No")
    assert group.wait_for_bot_message()["text"] == consent.CLAIM_REJECTED
    group.send_user_text(ann, "my numbat")
    group.send_user_text(owner.user, "my bilby")
    assert send_and_get_text(group, ann, "/forgetme") == consent.LIVE_MESSAGES_ERASED
    bot.wait_until_idle(api)
    assert bot.get_recent_texts(group) == ["my bilby"] and not is_on_disk(bot, b"numbat")

    request = owner.chat.wait_for_bot_message()
    result = owner.press_buttons(request, "Pick the person", "bo", "Forget…", ERASE_LABEL)
    assert "bo is forgotten" in result["text"]
    wait_for_message(owner.chat, "was trained without them")
    assert not any(
        label.startswith("bo") for label in get_button_labels(owner.send_text("/people"))
    )


def test_forget_cancels_training_that_uses_erased_messages(worker, owner, cast_key):
    worker.finish_enabled.clear()
    training_count, disconnect_count = len(worker.trainings), worker.cancelled_training_count
    owner.press_buttons(owner.request_preview(), CONSENT_BUTTON)
    wait_until(lambda: len(worker.trainings) > training_count)
    owner.press_buttons(owner.send_text("/forget ada"), ERASE_LABEL)
    wait_for_message(owner.chat, "The training was stopped")
    wait_until(lambda: worker.cancelled_training_count > disconnect_count)
    worker.finish_enabled.set()
    wait_for_message(owner.chat, "was trained without them")
    assert [len(version.personas) for version in worker.versions[cast_key].values()] == [1]


def test_forgetting_only_persona_deletes_versions_without_retraining(bot, worker, owner, cast_key):
    bot.run("--cast", owner.cast, "train", "--only", "bo")
    (worker.models / cast_key / "my copy").mkdir()
    assert (
        owner.press_buttons(owner.send_text("/forget bo"), ERASE_LABEL)["text"]
        == "bo is forgotten."
    )
    assert "my copy" in wait_for_message(owner.chat, "Left alone beside the versions")["text"]
    assert (
        not worker.versions[cast_key] and "Nothing is trained" in owner.send_text("hello")["text"]
    )


def test_forget_requires_admin(ann, private_chat):
    assert send_and_get_text(private_chat, ann, "/forget bo") == strings.ADMINS_ONLY
