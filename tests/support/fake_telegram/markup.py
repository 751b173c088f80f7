"""Telegram's HTML parse mode, which rejects malformed markup."""

import html
import re

from tests.support.fake_telegram.errors import ApiError, Json, make_bad_request_error
from tests.support.fake_telegram.text import get_utf16_length

TAGS = {
    "b": "bold",
    "strong": "bold",
    "i": "italic",
    "em": "italic",
    "u": "underline",
    "ins": "underline",
    "s": "strikethrough",
    "strike": "strikethrough",
    "del": "strikethrough",
    "tg-spoiler": "spoiler",
    "code": "code",
    "pre": "pre",
    "blockquote": "blockquote",
    "a": "text_link",
}
TOKEN = re.compile(r"(?P<text>[^<]+)|<(?P<end>/?)(?P<tag>[^\s<>]*)(?P<attributes>[^<>]*)>|<")
HREF = re.compile(r"""href=(["'])(.*?)\1""")
# Telegram supports only four named character references.
REFERENCE = re.compile(r"&(lt|gt|amp|quot|#\d+|#x[0-9a-fA-F]+);")


def parse_html(source: str) -> tuple[str, list[Json]]:
    text = ""
    entities: list[Json] = []
    open_tags: list[tuple[str, Json]] = []
    for token in TOKEN.finditer(source):
        if token["text"]:
            text += _unescape_references(token["text"])
            continue
        tag = (token["tag"] or "").lower()
        if token["end"]:
            if not open_tags or open_tags[-1][0] != tag:
                raise _make_parse_error(f'Unmatched end tag "{tag}"')
            _, entity = open_tags.pop()
            entity["length"] = get_utf16_length(text) - entity["offset"]
            if entity["type"] != "text_link" or entity["url"]:
                entities.append(entity)
        elif tag in TAGS:
            entity = {"type": TAGS[tag], "offset": get_utf16_length(text)}
            if tag == "a":
                href = HREF.search(token["attributes"])
                entity["url"] = _unescape_references(href[2]) if href else ""
            open_tags.append((tag, entity))
        else:
            raise _make_parse_error(f'Unsupported start tag "{tag}"')
    if open_tags:
        raise _make_parse_error(
            f'Can\'t find end tag corresponding to start tag "{open_tags[-1][0]}"'
        )
    return text, entities


def _unescape_references(text: str) -> str:
    return REFERENCE.sub(lambda match: html.unescape(match.group()), text)


def _make_parse_error(reason: str) -> ApiError:
    return make_bad_request_error(f"can't parse entities: {reason}")
