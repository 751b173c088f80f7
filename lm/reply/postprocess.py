"""Converts decoded text to a message that can be sent."""

import re
import unicodedata

# Control characters, and the replacement character for an incomplete UTF-8 sequence.
UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ufffd]")
SENTENCE_BOUNDARY = re.compile(r".*(?:[.!?…](?=\s)|[。！？\n])", re.DOTALL)
WORD_BOUNDARY = re.compile(r".*\S(?=\s)", re.DOTALL)


def strip_guest_mention(guest: str, text: str) -> str:
    """Remove mentions of `guest`, the placeholder name that a base mistakes for a real one."""
    return re.sub(rf"(?<!\S)@{re.escape(guest)}\b[:,]? ?|^ ?{re.escape(guest)}[:,] ", "", text)


def strip_leading_parenthetical(text: str) -> str:
    """Remove the parenthesized question that a base copies from the start of a memory."""
    return re.sub(r"^\([^()]*\) *", "", text)


def clean_text(text: str, is_truncated: bool = False) -> str:
    """Return the printable part of `text`, or an empty string if nothing is visible.

    If `is_truncated` is true, cut it at a sentence or word boundary.
    """
    text = UNPRINTABLE.sub("", text)
    if is_truncated:
        for boundary in SENTENCE_BOUNDARY, WORD_BOUNDARY:
            match = boundary.match(text)
            if match and match.end() >= len(text) / 2 and clean_text(match[0]):
                return match[0].strip()
    is_visible = any(unicodedata.category(character)[0] in "LNPS" for character in text)
    return text.strip() if is_visible else ""
