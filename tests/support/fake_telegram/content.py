"""Validation of the text and inline keyboard of a bot message."""

from tests.support.fake_telegram.errors import Json, make_bad_request_error
from tests.support.fake_telegram.markup import parse_html
from tests.support.fake_telegram.text import MAX_TEXT_LENGTH, find_entities, get_utf16_length

MAX_CALLBACK_BYTES = 64
CONTENT_FIELDS = ("text", "entities", "reply_markup")


def build_bot_content(params: Json, too_long_description: str) -> Json:
    """Validate `params` and return the content fields of the message.

    `too_long_description` is the error for oversized text, which differs between send and edit.
    """
    text, entities = _parse_text(params)
    indent = get_utf16_length(text) - get_utf16_length(text.lstrip())
    text = text.strip()
    length = get_utf16_length(text)
    if not text:
        raise make_bad_request_error("message text is empty")
    if length > MAX_TEXT_LENGTH:
        raise make_bad_request_error(too_long_description)

    result_entities = find_entities(text)
    for entity in entities:
        start = max(entity["offset"] - indent, 0)
        end = min(entity["offset"] + entity["length"] - indent, length)
        if start < end:
            result_entities.append(entity | {"offset": start, "length": end - start})

    content: Json = {"text": text}
    if result_entities:
        content["entities"] = sorted(result_entities, key=lambda entity: entity["offset"])
    # Of the four reply_markup types, only an inline keyboard is stored in the message.
    rows = params.get("reply_markup", {}).get("inline_keyboard")
    if rows:
        for row in rows:
            for button in row:
                _check_button(button)
        content["reply_markup"] = {"inline_keyboard": rows}
    return content


def _parse_text(params: Json) -> tuple[str, list[Json]]:
    text, mode = params.get("text", ""), params.get("parse_mode", "").lower()
    if not mode:
        return text, params.get("entities", [])
    if mode == "html":
        return parse_html(text)
    if mode in ("markdown", "markdownv2"):
        # Accepting Markdown unparsed would hide escaping errors that Telegram rejects.
        raise NotImplementedError("this server cannot parse Markdown")
    raise make_bad_request_error("unsupported parse_mode")


def _check_button(button: Json) -> None:
    if not button.keys() - {"text", "style", "icon_custom_emoji_id"}:
        raise make_bad_request_error(
            "can't parse inline keyboard button: Text buttons are unallowed in the inline keyboard"
        )
    data = button.get("callback_data")
    if data is not None and not 1 <= len(str(data).encode()) <= MAX_CALLBACK_BYTES:
        raise make_bad_request_error("BUTTON_DATA_INVALID")
