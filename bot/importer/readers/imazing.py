"""Reader for iMazing's CSV exports of Messages and WhatsApp."""

import re
from collections.abc import Iterator
from functools import partial

from bot.importer.readers.chat import ExportedChat, QuotedText, SkipReason
from bot.importer.readers.csv_table import CsvRow, CsvTable, find_table
from bot.importer.readers.files import ExportFile
from bot.importer.readers.imessage_body import SMS_REACTION
from bot.importer.readers.tabular import OWNER_LABEL, ChatRegistry, parse_time_cell
from bot.importer.readers.times.date_order import DateOrder
from bot.importer.readers.times.timestamp_parser import TimestampParser
from lm.errors import CodedError

APP_NAME = "iMazing"
# Groups: the quoted sender and text. It has its own column, or precedes the text.
REPLY_HEADER = re.compile(
    r"➜ Replying to ?([^,:«\n]{0,100})[^«\n]{0,100}«\s?(.*?)\s?»\s*", re.DOTALL
)


def can_read(head: str) -> bool:
    return _find_table(head) is not None


def _find_table(head: str) -> CsvTable | None:
    return find_table(head, {"messagedate", "type", "senderid", "text"}.issubset)


def read_chats(files: list[ExportFile], date_order: DateOrder | None) -> Iterator[ExportedChat]:
    chats = ChatRegistry(APP_NAME, container=APP_NAME)
    timestamp_parser = TimestampParser(date_order)
    for file in files:
        table = _find_table(file.read_head())
        if table:
            add_row = partial(_add_row, file=file, chats=chats, timestamp_parser=timestamp_parser)
            table.add_rows(file, add_row, chats.get_or_create(file.path.stem, scope=file.path))
    yield from chats.finalize_chats(timestamp_parser)


def _add_row(
    row: CsvRow, file: ExportFile, chats: ChatRegistry, timestamp_parser: TimestampParser
) -> None:
    chat = chats.get_or_create(row.get("chatsession", "").strip() or file.path.stem, file.path)
    direction = row["type"].strip().casefold()
    text = row["text"].replace("\ufffc", "")
    inline_header = REPLY_HEADER.match(text)
    if inline_header:
        text = text[inline_header.end() :]
    reason = SkipReason.NOTICE if direction == "notification" else _classify_row(row, text)
    if reason:
        chat.record_skip(reason)
        return
    name = row.get("sendername", "").strip() or row["senderid"].strip()
    if direction == "outgoing":
        name = name or OWNER_LABEL
    elif direction == "incoming":
        name = name or chat.title
    elif not name:
        raise CodedError("row_incomplete")
    header = inline_header or REPLY_HEADER.match(row.get("replyingto", "").strip())
    chat.add_message(
        name,
        text,
        time=parse_time_cell(row["messagedate"], timestamp_parser),
        reply_to=QuotedText(header[2], header[1]) if header else None,
    )


def _classify_row(row: CsvRow, text: str) -> SkipReason | None:
    if row.get("deleteddate", "").strip():
        return SkipReason.DELETED
    if row.get("forwarded", "").strip().casefold() not in ("", "no", "false", "0"):
        return SkipReason.FORWARD
    if SMS_REACTION.fullmatch(text):
        return SkipReason.NOTICE
    return SkipReason.MEDIA if row.get("attachment") and not text.strip() else None
