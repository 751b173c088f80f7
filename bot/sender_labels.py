"""The stored form of a sender's label and account, for imported and live messages."""

import re
import unicodedata

TELEGRAM_ACCOUNT_PREFIX = (
    "telegram:user"  # The account of a Telegram user is this prefix plus the user id.
)

INVISIBLE_CHARACTERS = re.compile(
    r"[\xad\u034f\u061c\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff\ud800-\udfff]"
)
# ZWJ and ZWNJ affect rendering only in emoji and in scripts from U+0600 (Arabic) upward.
REDUNDANT_JOINER = re.compile(r"(?<![^\0-\u05ff])[\u200c\u200d]+|[\u200c\u200d](?![^\0-\u05ff])")
CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")  # These allow terminal escape injection.


def clean_name(name: str) -> str:
    """Return `name` in NFC, without invisible or control characters or repeated whitespace."""
    visible = REDUNDANT_JOINER.sub("", INVISIBLE_CHARACTERS.sub("", name))
    words = CONTROL_CHARACTERS.sub(" ", visible).split()
    return unicodedata.normalize("NFC", " ".join(words))
