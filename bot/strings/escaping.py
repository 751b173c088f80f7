"""Escape mentions, commands and links in outgoing text, and split it at Telegram's length limit."""

import re

MAX_MESSAGE_LENGTH = 4096  # UTF-16 units, the stricter reading of Telegram's limit
MENTION = re.compile(r"(?<!\w)@(?=\w)", re.ASCII)
COMMAND = re.compile(r"(?<![\w/<>])/(?=\w)", re.ASCII)
DOMAIN_DOT = re.compile(r"(?<=[^\s.])\.(?=[^\W\d_]{2}|\d{1,3}\.\d{1,3}\.\d)")


def escape_entities(text: str) -> str:
    """Replace the characters that start a Telegram mention, command or link with homoglyphs."""
    text = text.replace("://", ":\N{DIVISION SLASH}\N{DIVISION SLASH}")
    text = DOMAIN_DOT.sub("\N{ONE DOT LEADER}", text)
    return COMMAND.sub("\N{DIVISION SLASH}", MENTION.sub("\N{FULLWIDTH COMMERCIAL AT}", text))


def split_message(text: str, limit: int = MAX_MESSAGE_LENGTH) -> list[str]:
    """Split `text` into chunks of at most `limit` UTF-16 units, at line breaks where possible."""
    chunks = []
    text = text.strip()
    while text:
        encoded = text[:limit].encode("utf-16-le")
        chunk = encoded[: 2 * limit].decode("utf-16-le", errors="ignore")
        if chunk != text:
            chunk = chunk.rpartition("\n")[0] or chunk
        chunks.append(chunk)
        text = text[len(chunk) :].strip()
    return chunks
