"""Reader for Messenger and Instagram HTML downloads, their default format."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from bot.importer.readers import limits
from bot.importer.readers.chat import ExportedChat, SkipReason
from bot.importer.readers.files import ExportFile, group_by_directory
from bot.importer.readers.html import format_element, get_element_text, parse_html
from bot.importer.readers.meta import (
    APP_NAME,
    DELETED_ACCOUNT_NAME,
    is_attachment_notice,
    remove_notices_and_apply_edits,
)
from bot.importer.readers.times.date_order import DateOrder
from bot.importer.readers.times.timestamp_parser import TimestampParser

if TYPE_CHECKING:
    from lxml.etree import _Element as Element

# Tag names vary, so elements are identified by CSS class: the current one and that of 2019-2021.
ROLES_BY_CLASS = {
    **dict.fromkeys(("_a6-h", "_2lel"), "sender"),
    **dict.fromkeys(("_a6-p", "_2let"), "body"),
    **dict.fromkeys(("_a6-o", "_2lem"), "time"),
}
MESSAGE_BLOCK = re.compile(r"""<\w+ [^<>]{0,200}?class=["'][^"'<>]{0,200}?\b(_a6-g|_2lej)\b""")
MESSAGE_BLOCKS_XPATH = "descendant::*/@class[contains(., $name)]/.."
THREAD_PAGE = re.compile(r"message_\d")


def can_read(head: str) -> bool:
    return head.lstrip().startswith("<") and bool(MESSAGE_BLOCK.search(head))


def read_chats(files: list[ExportFile], date_order: DateOrder | None) -> Iterator[ExportedChat]:
    if len(files) > 1:
        # The download's other pages (posts, friends) use the same markup as messages.
        files = [file for file in files if THREAD_PAGE.match(file.path.name)]
    for directory_files in group_by_directory(files):
        chats_by_title: dict[str, ExportedChat] = {}
        timestamp_parser = TimestampParser(date_order)
        for file in directory_files:
            chat = None
            first_block = MESSAGE_BLOCK.search(file.read_head())
            block_class = first_block[1] if first_block else ""
            for fragment in _iter_fragments(file):
                if chat is None:
                    title = (
                        fragment.findtext(".//title")
                        or fragment.findtext(".//h1")
                        or DELETED_ACCOUNT_NAME
                    )
                    chat = chats_by_title.setdefault(title, ExportedChat(APP_NAME, title))
                blocks: Iterable[Element] = fragment.xpath(MESSAGE_BLOCKS_XPATH, name=block_class)  # type: ignore[assignment]
                add_block = partial(_add_block, file, timestamp_parser)
                chat.add_rows(blocks, add_block, format_row=format_element)
        for chat in chats_by_title.values():
            chat.keep_messages(reversed(range(len(chat))))
        timestamp_parser.resolve_dates(*chats_by_title.values())
        for chat in chats_by_title.values():
            remove_notices_and_apply_edits(chat)
            chat.container = directory_files[0].path.parent.parent
            yield chat


def _iter_fragments(file: ExportFile) -> Iterator[Element]:
    """Yield the page as separately parsed fragments, split at message boundaries.

    A single tree would use ten times the file size in memory.
    """
    text = ""
    for chunk in file.iter_chunks():
        search_start = len(text) + 1
        text += chunk
        boundary = MESSAGE_BLOCK.search(text, search_start)
        if boundary:
            yield parse_html(file, text[: boundary.start()], is_last=False)
            text = text[boundary.start() :]
        elif len(text) > limits.MAX_JSON_VALUE_CHARS:
            raise file.make_error("export_message_too_long", limit=limits.MAX_LINE_CHARS)
    yield parse_html(file, text)


@lru_cache(maxsize=256)
def _get_role(class_attribute: str | None) -> str | None:
    return next(filter(None, map(ROLES_BY_CLASS.get, (class_attribute or "").split())), None)


def _add_block(
    file: ExportFile, timestamp_parser: TimestampParser, chat: ExportedChat, block: Element
) -> SkipReason | None:
    elements = {_get_role(element.get("class")): element for element in block}
    if "time" not in elements or "body" not in elements:
        elements = {_get_role(element.get("class")): element for element in block.iter()}
    if "time" not in elements:
        return None  # The participant list or an invite link.
    wrapper = elements["body"][0]
    spacer, body = wrapper[0], wrapper[1]
    if len(spacer) or (spacer.text or "").strip():
        return SkipReason.UNREADABLE
    sender = get_element_text(elements["sender"]) if "sender" in elements else ""
    text = get_element_text(body)
    if not text:
        return SkipReason.MEDIA
    if text[-1] == ".":
        has_attachment = any(map(len, body.itersiblings()))
        if has_attachment and is_attachment_notice(sender, text, is_share=False):
            return SkipReason.MEDIA
    time_element = elements["time"]
    timestamp = get_element_text(time_element[0] if len(time_element) == 1 else time_element)
    time = timestamp_parser.parse_timestamp(timestamp)
    if time is None:
        raise file.make_error("export_date_unreadable", date=timestamp[:60])
    chat.add_message(sender or DELETED_ACCOUNT_NAME, text, time)
    return None
