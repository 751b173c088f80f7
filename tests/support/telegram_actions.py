"""Telegram user actions shared by several test modules."""

from bot.strings import versions

CONSENT_BUTTON = "Everyone in it agreed"


def send_and_get_reply(chat, user, text, **options):
    chat.send_user_text(user, text, **options)
    return chat.wait_for_bot_message()


def send_and_get_text(chat, user, text, **options):
    return send_and_get_reply(chat, user, text, **options)["text"]


def get_button_labels(message):
    rows = message.get("reply_markup", {}).get("inline_keyboard", [])
    return [button["text"] for row in rows for button in row]


def press_buttons(chat, user, message, *button_labels):
    """Press the buttons in `button_labels` in order, and return the edited `message`."""
    for label in button_labels:
        assert chat.press_inline_button(user, message, label) == ""
        message = chat.get_current_message(message)
    return message


def wait_for_preview(chat):
    return chat.wait_for_edited_text(chat.wait_for_bot_message(), "has agreed")


def request_preview(chat, admin, export=None, command="/retrain"):
    if export:
        chat.send_document(admin, "chat.txt", export, caption=command)
    else:
        chat.send_user_text(admin, command)
    return wait_for_preview(chat)


def wait_for_training_result(chat, timeout=60):
    result = chat.wait_for_bot_message(timeout)
    assert chat.wait_for_bot_message()["caption"] == versions.LOSS_CURVE_CAPTION
    return result


def confirm_and_train(chat, admin, preview, timeout=60):
    press_buttons(chat, admin, preview, CONSENT_BUTTON)
    return wait_for_training_result(chat, timeout)
