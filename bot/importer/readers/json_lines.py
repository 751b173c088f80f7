"""Reader for the native format: `{"sender", "text", "time"}` objects, as JSON Lines or an array."""

from collections.abc import Iterator

from bot.epoch import to_datetime
from bot.importer.readers.chat import ExportedChat, ExportedMessage
from bot.importer.readers.files import ExportFile
from bot.importer.readers.json_stream import JsonStream, find_json_keys
from bot.importer.readers.table_columns import has_message_columns
from bot.importer.readers.tabular import read_row, read_rows
from bot.importer.readers.times.date_order import DateOrder
from bot.importer.readers.times.timestamp_parser import TimestampParser
from bot.sender_labels import clean_name

APP_NAME = "JSON Lines"


def can_read(head: str) -> bool:
    keys = find_json_keys(head)
    return has_message_columns(keys) and "messages" not in keys


def read_chats(files: list[ExportFile], date_order: DateOrder | None) -> Iterator[ExportedChat]:
    for file in files:
        rows = JsonStream(file).iter_rows()
        yield from read_rows(app=APP_NAME, file=file, rows=rows, date_order=date_order)


def parse_row(row: object) -> ExportedMessage:
    """Convert the decoded JSON object `row` to a message. Unlike in a file, blank text is kept."""
    timestamp_parser = TimestampParser(None)
    cells, sender, text, time = read_row(row, timestamp_parser)
    # `resolve_dates` replaces placeholders only in a chat's `times`.
    scratch_chat = ExportedChat(APP_NAME, "")
    scratch_chat.times.append(time)
    timestamp_parser.resolve_dates(scratch_chat)
    return ExportedMessage(
        sender=clean_name(sender),
        text=text.encode("utf-8", "replace").decode(),
        time=to_datetime(scratch_chat.times[0]),
        opens=cells.get("opens") is True,
    )
