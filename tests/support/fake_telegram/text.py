"""Text length limits, and Telegram's automatic entity detection in plain text."""

import re

from tests.support.fake_telegram.errors import Json

MAX_TEXT_LENGTH = 4096
MAX_CAPTION_LENGTH = 1024

ENTITY_PATTERNS = {
    # A slash inside a word, path or tag does not start a command.
    "bot_command": re.compile(r"(?<![\w/<>])/[A-Za-z0-9_]{1,64}(@[A-Za-z0-9_]{3,32})?(?![\w/<>])"),
    "mention": re.compile(r"(?<!\w)@[A-Za-z0-9_]{4,32}(?!\w)"),
    # Telegram recognizes every top-level domain. A few suffice to detect an unescaped URL.
    "url": re.compile(r"\w+://\S+|(?<![\w.@-])[\w.-]+\.(?:com|org|net|me|ru|рф)\b"),
}


def get_utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def find_entities(text: str) -> list[Json]:
    entities = [
        {
            "type": kind,
            "offset": get_utf16_length(text[: match.start()]),
            "length": get_utf16_length(match.group()),
        }
        for kind, pattern in ENTITY_PATTERNS.items()
        for match in pattern.finditer(text)
    ]
    return sorted(entities, key=lambda entity: entity["offset"])


def build_user_content(field: str, text: str) -> Json:
    """Return the message fields for user-sent `text`. `field` is "text" or "caption"."""
    text = text.strip()
    limit = MAX_TEXT_LENGTH if field == "text" else MAX_CAPTION_LENGTH
    # The unit of Telegram's limit is ambiguous. User messages are measured in code points (lenient)
    # and bot messages in UTF-16 units (strict), so a bot that passes is correct under both.
    if not 0 < len(text) <= limit:
        raise ValueError(f"{field} must have 1 to {limit} characters, got {len(text)}")
    fields: Json = {field: text}
    entities = find_entities(text)
    if entities:
        fields["entities" if field == "text" else "caption_entities"] = entities
    return fields


def get_leading_command(message: Json) -> str | None:
    for entity in message.get("entities") or message.get("caption_entities") or ():
        if entity["type"] == "bot_command" and entity["offset"] == 0:
            return (message.get("text") or message["caption"])[: entity["length"]]
    return None
