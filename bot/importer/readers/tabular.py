"""Converts rows with sender and text columns to chats, for the CSV and JSON Lines readers."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

from bot.epoch import NO_TIME, SECONDS_PER_DAY, parse_epoch_time, parse_iso_time
from bot.importer.readers import limits
from bot.importer.readers.chat import MALFORMED_ROW_ERRORS, ExportedChat, SkipReason
from bot.importer.readers.files import ExportFile
from bot.importer.readers.table_columns import (
    DATE_PREFIX,
    EPOCH_NUMBER,
    SPREADSHEET_SERIAL,
    add_time_columns,
    find_columns,
    has_message_columns,
)
from bot.importer.readers.times.date_order import DateOrder
from bot.importer.readers.times.timestamp_parser import TimestampParser
from lm.errors import CodedError

OWNER_LABEL = "Me"
OUTGOING_TYPES = {"outgoing", "outbound", "out", "sent"}
NOTICE_TYPES = {"notification", "notice", "system", "service", "event"}
MAX_SENDERLESS_SHARE = 0.2
NULL_VALUES = {"", "null", "none", "nan", "nat", "na", "n/a", "-"}
SPREADSHEET_EPOCH_SERIAL = 25_569


def parse_time_cell(value: object, timestamp_parser: TimestampParser) -> int:
    """Parse `value` as a Unix time, spreadsheet serial date, ISO 8601 or localized timestamp.

    Returns seconds, a `timestamp_parser` placeholder, or NO_TIME for a null value. Raises
    CodedError if `value` cannot be parsed.
    """
    text = "" if value is None else str(value).strip()
    if text.casefold() in NULL_VALUES:
        return NO_TIME
    try:
        if EPOCH_NUMBER.fullmatch(text):
            return parse_epoch_time(text)
        if SPREADSHEET_SERIAL.fullmatch(text) and isinstance(value, str):
            return round(
                (float(text.replace(",", ".")) - SPREADSHEET_EPOCH_SERIAL) * SECONDS_PER_DAY
            )
        return parse_epoch_time(text) if type(value) in (int, float) else parse_iso_time(text)
    except MALFORMED_ROW_ERRORS:
        pass
    match = DATE_PREFIX.fullmatch(text) if len(text) < 80 else None
    if match:
        day = timestamp_parser.parse_date(match[1])
        seconds = timestamp_parser.parse_time_of_day(match[2]) if match[2] else 0
        if day is not None and seconds is not None:
            return day if day == NO_TIME else day + seconds
    time = timestamp_parser.parse_timestamp(text)
    if time is not None:
        return time
    raise CodedError("row_time_unreadable", time=text[:40])


def read_row(
    row: object, timestamp_parser: TimestampParser
) -> tuple[dict[str, Any], str, str, int]:
    """Return (cells keyed by canonical column name, sender, text, time) for `row`."""
    if not isinstance(row, Mapping) or not has_message_columns(row):
        raise CodedError("row_incomplete")
    cells = {column: row[column_name] for column, column_name in find_columns(tuple(row)).items()}
    sender, text = cells["sender"], cells["text"]
    if any(isinstance(cell, dict | list | bool) for cell in (sender, text)):
        raise CodedError("row_not_strings")
    time, date = cells.get("time"), cells.get("date")
    if date and not (DATE_PREFIX.match(str(time)) or EPOCH_NUMBER.fullmatch(str(time))):
        time = f"{date} {time or ''}"  # The date and the time are in separate columns.
    sender = "" if sender is None else str(sender)
    text = "" if text is None else str(text)
    return cells, sender, text, parse_time_cell(time, timestamp_parser)


class ChatRegistry:
    """The chats of a multi-chat export, keyed by title and scope."""

    def __init__(self, app: str, container: Hashable = None) -> None:
        self._app = app
        self._container = container
        self._chats: dict[tuple[str, object], ExportedChat] = {}

    def get_or_create(self, title: str, scope: object = None) -> ExportedChat:
        """Return the chat named `title`. `scope` distinguishes chats with the same title."""
        if (title, scope) not in self._chats:
            if len(self._chats) > limits.MAX_CHATS:
                raise CodedError("table_too_many_chats", limit=limits.MAX_CHATS)
            self._chats[title, scope] = ExportedChat(self._app, title)
            self._chats[title, scope].container = self._container
        return self._chats[title, scope]

    def finalize_chats(self, timestamp_parser: TimestampParser) -> list[ExportedChat]:
        """Resolve the dates of all chats, and return them."""
        timestamp_parser.resolve_dates(*self._chats.values())
        return list(self._chats.values())


def read_rows(
    app: str, file: ExportFile, rows: Iterable[tuple[int, object]], date_order: DateOrder | None
) -> Iterator[ExportedChat]:
    """Yield the chats in `rows` of (line number, row): one per value of the chat column, if any."""
    chats = ChatRegistry(app, container=file)
    timestamp_parser = TimestampParser(date_order)
    chats.get_or_create(file.path.stem)  # A table without rows must still yield a chat.
    senderless_lines: defaultdict[ExportedChat, list[int]] = defaultdict(list)
    for line_number, row in add_time_columns(rows):
        try:
            cells, sender, text, time = read_row(row, timestamp_parser)
        except CodedError as error:
            raise file.make_error("export_line", line=line_number, error=error) from None
        chat = chats.get_or_create(str(cells.get("chat") or file.path.stem))
        if cells.get("opens") is True:
            chat.start_dialogue()
        row_type = str(cells.get("type")).strip().casefold()
        is_outgoing = str(cells.get("is_outgoing")).strip().casefold() in ("1", "true", "yes")
        if not sender.strip() and (is_outgoing or row_type in OUTGOING_TYPES):
            sender = OWNER_LABEL
        if sender.strip():
            chat.add_message(
                sender, text, time, message_id=cells.get("id"), reply_to=_get_reply_id(cells)
            )
            continue
        chat.record_skip(SkipReason.NOTICE)
        if text.strip() and row_type not in NOTICE_TYPES:
            senderless_lines[chat].append(line_number)
    for chat, line_numbers in senderless_lines.items():
        check_senderless_rows(file, chat, line_numbers)
    yield from chats.finalize_chats(timestamp_parser)


def _get_reply_id(cells: dict[str, Any]) -> object:
    reply_id = cells.get("reply_to")
    return None if str(reply_id).casefold() in NULL_VALUES else reply_id


def check_senderless_rows(file: ExportFile, chat: ExportedChat, line_numbers: list[int]) -> None:
    """Raise CodedError if the rows at `line_numbers`, with text but no sender, may be one side.

    Otherwise add a note to `chat` that they were taken for notices.
    """
    count = len(line_numbers)
    is_frequent = count > 1 and count > MAX_SENDERLESS_SHARE * (count + len(chat))
    if is_frequent or len(chat.senders) < 2:
        raise file.make_error("table_senders_missing", count=count, line=line_numbers[0])
    chat.add_note("table_rows_without_sender", count=count, line=line_numbers[0])
