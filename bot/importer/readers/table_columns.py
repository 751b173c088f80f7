"""Identifies the columns of a generic table, by name or else by content."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from bot.importer.readers.times.timestamp_parser import DATE

# The accepted names for each column, in order of preference.
COLUMN_ALIASES = {
    "sender": ("sender", "sendername", "from", "author", "speaker", "username", "user", "name"),
    "text": ("text", "message", "content", "body", "msg"),
    "time": ("time", "timestamp", "datetime", "createdat", "sentat"),
    "date": ("date",),
    "chat": ("chat", "chatname", "chatid", "chatsession", "channel", "room"),
    "opens": ("opens",),
    "id": ("id", "messageid"),
    "reply_to": ("replyto", "replytoid", "replytomessageid"),
    "is_outgoing": ("isfromme", "fromme", "isoutgoing", "outgoing", "issender"),
    "type": ("direction", "type", "messagetype"),
}
EPOCH_NUMBER = re.compile(r"\d{9,19}(\.\d*)?|\d\.\d+[eE]\+?\d\d?")
SPREADSHEET_SERIAL = re.compile(r"[2-6]\d{4}([.,]\d+)?")
DATE_PREFIX = re.compile(rf"({DATE})(.*)")
DATE_CELL = re.compile(
    r"(?=.*\d{4}|\d\d?([/.-])\d\d?\1\d\d\b)(?:\w+,? )??" + rf"{DATE}(?:[\sT,].{{0,40}})?"
)
THREE_NUMBERS = re.compile(r"\d{4}\D+\d+\D+\d|\d\D+\d+\D+\d{4}")
CLOCK_CELL = re.compile(r"\D{0,6}\d\d?:\d\d(?::\d\d)?\D{0,6}")
TIME_COLUMN_NAME = re.compile("time|date|sent|created|epoch|when|^ts")
OTHER_EVENT_COLUMN_NAME = re.compile("edit|updat|read|deliver|delet|birth|join|export|duration")


def normalize_column_name(column_name: str) -> str:
    return re.sub(r"[\W_]", "", column_name).casefold()


@lru_cache(maxsize=64)
def find_columns(column_names: tuple[str, ...]) -> dict[str, str]:
    """Map each key of `COLUMN_ALIASES` to the matching entry of `column_names`, if any."""
    original_names = {normalize_column_name(name): name for name in reversed(column_names)}
    columns = {}
    for column, aliases in COLUMN_ALIASES.items():
        for alias in aliases:
            if alias in original_names:
                columns[column] = original_names[alias]
                break
    return columns


def has_message_columns(column_names: Iterable[str]) -> bool:
    return {"sender", "text"} <= find_columns(tuple(column_names)).keys()


def add_time_columns(rows: Iterable[tuple[int, object]]) -> Iterator[tuple[int, object]]:
    """Yield `rows`, copying dates and times from columns with unknown names to "date" and "time".

    The columns are chosen once, from the first row that has a date.
    """
    source_columns = None
    for line_number, row in rows:
        if isinstance(row, Mapping) and source_columns is None:
            source_columns = _find_unnamed_time_columns(row)
        if isinstance(row, Mapping) and source_columns:
            copies = {column: row.get(source) for column, source in source_columns.items()}
            yield line_number, {**copies, **row}
        else:
            yield line_number, row


def _find_unnamed_time_columns(row: Mapping[str, Any]) -> dict[str, str] | None:
    """Map "date" and "time" to the columns that supply them, or return None if `row` is undated."""
    columns = find_columns(tuple(row))
    time = str(row.get(columns.get("time", "")) or "").strip()
    if time and not CLOCK_CELL.fullmatch(time):
        return {}
    cells = {
        name: str(value).strip()
        for name, value in row.items()
        if name not in columns.values() and not OTHER_EVENT_COLUMN_NAME.search(name.casefold())
    }
    source_columns = {}
    if "date" in columns:
        date = str(row[columns["date"]] or "")
    else:
        names = [name for name, value in cells.items() if _is_date_cell(name, value)]
        if not names:
            return None
        source_columns["date"] = names[0]
        date = cells[names[0]]
    if "time" not in columns and ":" not in date and DATE_PREFIX.match(date):
        names = [name for name, value in cells.items() if CLOCK_CELL.fullmatch(value)]
        if names:
            source_columns["time"] = names[0]
    return source_columns


def _is_date_cell(column_name: str, value: str) -> bool:
    # Ids and phone numbers have the same form as numeric times, so these need a matching name.
    if EPOCH_NUMBER.fullmatch(value) or SPREADSHEET_SERIAL.fullmatch(value):
        return bool(TIME_COLUMN_NAME.search(column_name.casefold()))
    if len(value) >= 80:
        return False
    # A date in an unknown notation is selected too, so that it raises an error and is not lost.
    has_date_name = bool(re.search("date|time", column_name.casefold()))
    return bool(DATE_CELL.fullmatch(value) or (has_date_name and THREE_NUMBERS.search(value)))
