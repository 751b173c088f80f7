"""The /retrain and /rollback commands: upload, preview, progress and version activation."""

import pytest

from bot.lifecycle.promotion import RETAINED_VERSION_COUNT
from bot.strings import preview as texts
from bot.strings import versions
from bot.strings.cast_choice import SEPARATED_IN_PREVIEW
from tests.bot.telegram.conftest import is_on_disk
from tests.support.cli_runner import wait_until
from tests.support.factories import make_history, to_whatsapp_export
from tests.support.scripted_worker import PROGRESS_NOTE
from tests.support.telegram_actions import (
    CONSENT_BUTTON,
    get_button_labels,
    request_preview,
    wait_for_preview,
    wait_for_training_result,
)

NEW_PEOPLE_EXPORT = to_whatsapp_export(
    make_history(150, seed=1, names={1: "Dee", 2: "eli", 3: "Fay"})
)
OVERSIZED_BYTE_COUNT = 20 * 2**20 + 1


def count_stored_messages(bot):
    return bot.execute_sql("SELECT count(*) FROM messages")[0][0]


def test_preview_summarizes_import_and_cancel_stores_nothing(bot, worker, owner):
    initial_count, training_count = count_stored_messages(bot), len(worker.trainings)
    export = NEW_PEOPLE_EXPORT + b"01/08/2024, 10:00 - Dee: rhubarb\n"
    preview = owner.request_preview(export, "/retrain 3")
    expected_fragments = (
        f"Cast: {owner.cast}",
        "Added 151 new",
        "551 messages, 2024-03-13 to 2024-08-01",
    )
    assert all(
        fragment in preview["text"] for fragment in (*expected_fragments, "Dee (", "fresh, 3 min")
    )
    assert "Fay (" not in preview["text"] and get_button_labels(preview)[0].startswith(
        CONSENT_BUTTON
    )
    assert owner.press_buttons(preview, "Cancel")["text"] == texts.DISCARDED
    assert owner.chat.press_inline_button(owner.user, preview, CONSENT_BUTTON) == texts.EXPIRED
    assert count_stored_messages(bot) == initial_count and len(worker.trainings) == training_count
    assert not is_on_disk(bot, b"rhubarb") and "Dee" not in str(
        get_button_labels(owner.send_text("/people"))
    )


def test_different_chat_gets_own_cast_unless_added_in_preview(bot, owner):
    # The names are unique, because a new cast omits people whom other tests have forgotten.
    export = to_whatsapp_export(make_history(80, seed=9, names={1: "Gus", 2: "hal", 3: "Ivy"}))
    preview = request_preview(owner.chat, owner.user, export)
    assert "Cast: chat\nHistory: 80 messages" in preview["text"]
    assert preview["text"].startswith(SEPARATED_IN_PREVIEW)
    assert get_button_labels(preview)[0] == f"{CONSENT_BUTTON}: start a new cast"
    owner.press_buttons(preview, f"Add it to “{owner.cast}”")
    preview = owner.chat.wait_for_edited_text(preview, f"Cast: {owner.cast}\nHistory: 480")
    assert SEPARATED_IN_PREVIEW not in preview["text"]
    assert not bot.execute_sql("SELECT 1 FROM casts WHERE name = 'chat'")


def test_retrain_uses_previous_or_replied_to_upload(bot, owner):
    upload = owner.chat.send_document(owner.user, "chat.txt", NEW_PEOPLE_EXPORT)
    assert owner.chat.wait_for_bot_message()["text"] == texts.UPLOAD_RECEIVED
    assert owner.send_text("/retrain soon")["text"] == texts.USAGE
    assert "Added 150 new" in owner.request_preview()["text"]
    preview_text = owner.request_preview()["text"]
    assert "No new messages" in preview_text and "Dee" not in preview_text
    owner.chat.send_user_text(owner.user, "/retrain", reply_to=upload)
    preview = wait_for_preview(owner.chat)
    assert "Added 150 new" in preview["text"]
    owner.press_buttons(preview, "Leave this file out")
    assert "Dee" not in owner.chat.wait_for_edited_text(preview, "No new messages")["text"]
    assert owner.send_text("/cancel")["text"] == texts.DISCARDED
    assert owner.send_text("/cancel")["text"] == versions.NOTHING_TO_CANCEL


def test_preview_options_are_passed_to_training(worker, owner):
    preview = owner.press_buttons(
        owner.request_preview(NEW_PEOPLE_EXPORT), "Time…", "30 min", "Update instead"
    )
    owner.press_buttons(preview, "Names…", "Dee", "Rename")
    owner.chat.wait_for_bot_message()
    preview = owner.press_buttons(owner.send_text("Delia"), "‹ Everyone", "‹ Back to the preview")
    preview = owner.press_buttons(preview, "Imitates…", "Only Delia")
    assert "an update of version 0001, 30 min" in preview["text"]
    assert "It is live now" in owner.run_training(preview)["text"]
    training = worker.trainings[-1]
    assert training["update"] and 10 < training["minutes"] <= 30
    assert (
        training["history"].names[training["only"]] == "Delia"
        and len(training["history"].messages) == 550
    )
    assert "two personas" in owner.send_text("/scene")["text"]

    second_preview = owner.request_preview()
    assert "only that one person" in second_preview["text"]
    owner.run_training(second_preview)
    assert worker.trainings[-1]["only"] == training["only"] and not worker.trainings[-1]["update"]


def test_preview_can_change_cast_and_date_options(bot, owner):
    export = "".join(
        f"03/04/2025, 10:{index:02} - Zed: hello {index}\n" for index in range(40)
    ).encode()
    preview = owner.request_preview(b"01/01/2020, 10:00 - Zed: long ago\n" + export)
    owner.press_buttons(preview, "Dates…", "Its last 3 years")
    preview = owner.chat.wait_for_edited_text(preview, "Added 40 new")
    for order, day in ("month/day", "2025-03-04"), ("day/month", "2025-04-03"):
        owner.press_buttons(preview, "Dates…", f"It writes {order}")
        preview = owner.chat.wait_for_edited_text(preview, day)
    owner.press_buttons(preview, "Cast…", "A new cast")
    owner.chat.wait_for_bot_message()
    assert owner.send_text("two words")["text"] == texts.INVALID_CAST_NAME
    owner.chat.send_user_text(owner.user, "fleeting")
    preview = wait_for_preview(owner.chat)
    assert "Cast: fleeting\nHistory: 40 messages" in preview["text"]
    assert owner.send_text("hello")["text"] == "Ada Loud: scripted line"
    owner.press_buttons(preview, "Cast…", owner.cast)
    owner.chat.wait_for_edited_text(preview, "History: 440 messages")
    assert not bot.execute_sql("SELECT 1 FROM casts WHERE name = 'fleeting'")


def test_training_reports_progress_keeps_serving_and_can_be_cancelled(worker, owner):
    worker.finish_enabled.clear()
    preview, disconnect_count = owner.request_preview(), worker.cancelled_training_count
    owner.press_buttons(preview, CONSENT_BUTTON)
    progress = owner.chat.wait_for_edited_text(preview, "40%")
    assert PROGRESS_NOTE in progress["text"] and "2 min left" in progress["text"]
    assert owner.send_text("hello")["text"] == "Ada Loud: scripted line"
    assert "I am busy" in owner.send_text("/retrain")["text"]
    status = owner.send_text("/status")["text"]
    expected_fragments = (
        f"“{owner.cast}”\nVersion 0001",
        "Ada Loud",
        "CPU (scripted)",
        "s to write",
        "40%",
    )
    assert all(fragment in status for fragment in expected_fragments)

    assert owner.send_text("/cancel")["text"] == versions.CANCELLED
    wait_until(lambda: worker.cancelled_training_count > disconnect_count)
    assert owner.chat.press_inline_button(owner.user, progress, "Cancel") != ""
    assert "In progress: nothing" in owner.send_text("/status")["text"]
    owner.press_buttons(owner.request_preview(), CONSENT_BUTTON)
    worker.finish_enabled.set()
    assert "Version 0002" in wait_for_training_result(owner.chat)["text"]


@pytest.mark.parametrize(
    ("bits_per_byte", "expected_reason"),
    [(1.03, "is worse than version 0001"), (None, "no fair text")],
)
def test_version_that_fails_quality_gate_requires_manual_activation(
    worker, owner, bits_per_byte, expected_reason
):
    worker.bits_per_byte = bits_per_byte
    result = owner.run_training(owner.request_preview(NEW_PEOPLE_EXPORT))
    assert expected_reason in result["text"] and "version 0001 goes on" in result["text"]
    assert "Dee" not in owner.send_text("/personas")["text"]
    owner.press_buttons(result, "Use it anyway")
    assert "Version 0002" in owner.chat.wait_for_bot_message()["text"]
    assert "Dee" in owner.send_text("/personas")["text"]


def test_rollback_skips_never_activated_versions_and_old_versions_are_pruned(bot, worker, owner):
    assert "no earlier version. Send /retrain" in owner.send_text("/rollback")["text"]
    for worker.bits_per_byte in 1.015, *[1.5] * RETAINED_VERSION_COUNT, 0.9:
        owner.run_training()
    version_lines = bot.run("--cast", owner.cast, "versions").stdout.splitlines()
    assert [line[:6] for line in version_lines] == [
        "  0002",
        "  0004",
        "  0005",
        "  0006",
        "* 0007",
    ]
    rollback_result = owner.send_text("/rollback")
    assert rollback_result["text"].startswith("Version 0002")
    owner.press_buttons(rollback_result, "Use 0007")
    assert owner.chat.wait_for_bot_message()["text"].startswith("Version 0007")
    assert "no such version" in owner.send_text("/rollback 1")["text"]
    assert "0002 is active" in bot.run("--cast", owner.cast, "versions", "rollback").stdout
    assert f"“{owner.cast}”\nVersion 0002" in owner.send_text("/status")["text"]


def test_invalid_upload_reports_cause(bot, owner):
    initial_count = count_stored_messages(bot)
    for content, cause in (
        (bytes(OVERSIZED_BYTE_COUNT), texts.FILE_TOO_LARGE),
        (b"\x89PNG\r\n\x1a\n\0\0", "to export"),
    ):
        owner.chat.send_document(owner.user, "file", content, caption="/retrain")
        answer = owner.chat.wait_for_edited_text(owner.chat.wait_for_bot_message(), cause)
        assert str(bot.data_dir) not in answer["text"]
    assert count_stored_messages(bot) == initial_count


def test_self_hosted_api_server_accepts_oversized_file(api, owner, tmp_path):
    padding = b"01/08/2024, 10:00 - Dee: " + b"long " * 2000 + b"\n"
    api.set_local_file_directory(tmp_path)
    try:
        preview = owner.request_preview(
            NEW_PEOPLE_EXPORT + padding * (OVERSIZED_BYTE_COUNT // len(padding) + 1)
        )
    finally:
        api.set_local_file_directory(None)
    assert "Dee (2," in preview["text"]


def test_cli_import_expires_preview_and_is_included_in_training(bot, worker, owner):
    preview = owner.request_preview(NEW_PEOPLE_EXPORT)
    (bot.working_directory / "big.txt").write_bytes(NEW_PEOPLE_EXPORT)
    assert "Added 150 new" in bot.run("--cast", owner.cast, "import", "big.txt").stdout
    owner.press_buttons(preview, CONSENT_BUTTON)
    assert owner.chat.wait_for_bot_message()["text"] == texts.EXPIRED
    assert "Dee" in owner.run_training()["text"]
    assert owner.send_text("Dee, hello")["text"] == "Dee: scripted line"
