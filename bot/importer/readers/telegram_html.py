"""Reader for Telegram Desktop's default HTML export: messages.html, messages2.html and so on."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from bot.epoch import parse_iso_time
from bot.importer.readers import limits
from bot.importer.readers.chat import ExportedChat, SkipReason
from bot.importer.readers.files import ExportFile, group_by_directory
from bot.importer.readers.html import format_element, get_element_text, parse_html
from bot.importer.readers.telegram_json import DELETED_ACCOUNT_NAME
from bot.importer.readers.times.date_order import DateOrder

if TYPE_CHECKING:
    from lxml.etree import _Element as Element

APP_NAME = "Telegram HTML"
VIA_BOT = re.compile(r"\s+via @\w+$")
SKIP_REASONS_BY_CLASS = {
    "media_poll": SkipReason.POLL,
    "media_call": SkipReason.CALL,
    "media_location": SkipReason.LOCATION,
    "media_live_location": SkipReason.LOCATION,
    "media_venue": SkipReason.LOCATION,
}


def can_read(head: str) -> bool:
    return head.lstrip().startswith("<") and 'class="page_body chat_page"' in head


def read_chats(files: list[ExportFile], date_order: DateOrder | None) -> Iterator[ExportedChat]:
    for pages in group_by_directory(files):
        builders: dict[str, ChatBuilder] = {}
        for page in map(_parse_page, pages):
            header = page.find(".//div[@class='text bold']")
            title = DELETED_ACCOUNT_NAME if header is None else get_element_text(header)
            builder = builders.setdefault(title, ChatBuilder(title))
            rows = page.iterfind(".//div[@class='history']/div")
            builder.chat.add_rows(rows, builder.add_row, format_row=format_element)
            chats_directory = pages[0].path.parent.parent
            if chats_directory.name == "chats":  # An export of a whole account.
                builder.chat.container = chats_directory
        yield from (builder.chat for builder in builders.values())


def _parse_page(file: ExportFile) -> Element:
    if file.size > limits.MAX_PAGE_BYTES:
        raise file.make_error("page_too_large", megabytes=limits.MAX_PAGE_BYTES >> 20)
    return parse_html(file, "".join(file.iter_chunks()))


class ChatBuilder:
    """Builds one chat from the message elements of its pages."""

    def __init__(self, title: str) -> None:
        self.chat = ExportedChat(APP_NAME, title)
        # Consecutive messages from one sender have the name only on the first.
        self._sender = DELETED_ACCOUNT_NAME

    def add_row(self, chat: ExportedChat, row: Element) -> SkipReason | None:
        if "service" in row.get("class", ""):
            is_date_separator = re.fullmatch(r"message-\d{1,7}", row.get("id", ""))
            return None if is_date_separator else SkipReason.NOTICE
        body = _get_children_by_class(row)["body"]
        children = _get_children_by_class(body)
        if "from_name" in children:
            self._sender = get_element_text(children["from_name"]) or DELETED_ACCOUNT_NAME
        if "forwarded body" in children:
            return SkipReason.FORWARD
        if "text" not in children:
            classes = (name for element in row.iter() for name in element.get("class", "").split())
            return next(filter(None, map(SKIP_REASONS_BY_CLASS.get, classes)), SkipReason.MEDIA)
        if VIA_BOT.search(self._sender[-60:]):
            return SkipReason.BOT
        date, clock = children["pull_right date details"].get("title", "").split()[:2]
        day, month, year = date.split(".")
        chat.add_message(
            self._sender,
            get_element_text(children["text"]),
            parse_iso_time(f"{year}-{month}-{day} {clock}"),
            message_id=row.get("id"),
            reply_to=_get_reply_target(children.get("reply_to details")),
        )
        return None


def _get_reply_target(reply_header: Element | None) -> str | None:
    """Return the id of the message element that `reply_header` links to, on any page."""
    link = None if reply_header is None else reply_header.find("a")
    return None if link is None else link.get("href", "").partition("#go_to_")[2] or None


def _get_children_by_class(element: Element) -> dict[str | None, Element]:
    return {child.get("class"): child for child in element}
