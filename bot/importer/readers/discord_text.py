"""Reader for DiscordChatExporter's text and CSV. Unlike its JSON, they flag no bots or notices."""

import re
from collections.abc import Iterator

from bot.importer.readers.chat import ExportedChat, SkipReason
from bot.importer.readers.csv_table import CsvRow, CsvTable, find_table
from bot.importer.readers.discord_json import APP_NAME, CHANNEL_ID_PREFIX
from bot.importer.readers.files import ExportFile
from bot.importer.readers.tabular import ChatRegistry, parse_time_cell
from bot.importer.readers.text_records import compile_header_pattern, split_records
from bot.importer.readers.times.date_order import DateOrder
from bot.importer.readers.times.timestamp_parser import TimestampParser

FILE_HEADER = re.compile(r"(?:.*\n){0,5}?={20,} *\nGuild: (.*)\nChannel: (?:.* / )?(.*)")
MESSAGE_HEADER = compile_header_pattern(r"\[([^\[\]\n]{10,40})\] (\S.{0,99})$")
MESSAGE_TRAILER = re.compile(
    r"\n *\n(?:\{(Forwarded Message|Attachments|Embed|Poll|Stickers|Reactions)\} *$"
    r"|={20,} *\nExported )",
    re.M,
)
NOTICE = re.compile(
    r"(?:Joined the server|Pinned a message|Started a thread|Left the group"
    r"|(Started a call(?: that lasted [\d,.\s]+ minutes?)?)|(?:Added|Removed) a recipient"
    r"|(?:Added .{1,40} to|Removed .{1,40} from) the group|Changed the channel (?:name|icon))\."
    r"|Changed the channel name: .+"
)
POLL_RESULT = re.compile(r"(?:A poll|.{1,40}'s poll(?: (?s:.{1,300}))?) has closed\.")
CHANNEL_ID = re.compile(r" \[(\d{17,20})\]")  # In the default file name.
PARTITION_SUFFIX = re.compile(r" \[part \d+\]$")


def can_read(head: str) -> bool:
    return bool(FILE_HEADER.match(head) or _find_table(head))


def _find_table(head: str) -> CsvTable | None:
    return find_table(head, {"authorid", "author", "date", "content", "attachments"}.issubset)


def read_chats(files: list[ExportFile], date_order: DateOrder | None) -> Iterator[ExportedChat]:
    chats = ChatRegistry(APP_NAME)
    timestamp_parser = TimestampParser(date_order)
    for file in files:
        head = file.read_head()
        # A long channel is split into several files, whose names differ only by this suffix.
        name = PARTITION_SUFFIX.sub("", file.path.stem)
        channel_id = CHANNEL_ID.search(name)
        source_id = f"{CHANNEL_ID_PREFIX}{channel_id[1]}" if channel_id else None
        file_header = FILE_HEADER.match(head)
        if file_header:
            chat = chats.get_or_create(
                file_header[2], scope=(file.path.parent, name, file_header[0])
            )
            chat.source_id = source_id
            _read_text(chat, file, timestamp_parser)
            continue
        table = _find_table(head)
        if table:
            chat = chats.get_or_create(name, scope=file.path.parent)
            chat.source_id = source_id
            _read_table(chat, file, table=table, timestamp_parser=timestamp_parser)
    yield from chats.finalize_chats(timestamp_parser)


def _read_text(chat: ExportedChat, file: ExportFile, timestamp_parser: TimestampParser) -> None:
    def parse_header(preceding_text: str, timestamp: str, name: str) -> tuple[int, str] | None:
        if not preceding_text.endswith(("\n", "\n ")):
            return None
        time = timestamp_parser.parse_timestamp(timestamp)
        return None if time is None else (time, name.rstrip().removesuffix(" (pinned)"))

    body = ""
    for (time, name), body in split_records(file, MESSAGE_HEADER, parse_header):
        trailer = MESSAGE_TRAILER.search(body)
        text = body[: trailer.start()] if trailer else body
        text = text.lstrip("\n").rstrip()
        section_name = trailer[1] if trailer else None
        if text or not section_name:
            chat.add_or_skip(name, _classify_notice(text) or text, time)
        else:
            chat.record_skip(
                SkipReason.FORWARD if section_name == "Forwarded Message" else SkipReason.MEDIA
            )
    if body and "\nExported " not in body:
        chat.add_note("export_ends_early")


def _read_table(
    chat: ExportedChat, file: ExportFile, table: CsvTable, timestamp_parser: TimestampParser
) -> None:
    def add_row(row: CsvRow) -> SkipReason | None:
        text, author_id = row["content"], row["authorid"]
        if not text and row["attachments"]:
            return SkipReason.MEDIA
        reason = _classify_notice(text)
        if reason:
            return reason
        # Spreadsheets round long ids to scientific notation, which makes them unusable.
        account = f"discord:{author_id}" if author_id.isdecimal() else None
        time = parse_time_cell(row["date"], timestamp_parser)
        chat.add_message(row["author"], text, time=time, account=account)
        return None

    table.add_rows(file, add_row, chat)


def _classify_notice(text: str) -> SkipReason | None:
    text = text.strip()
    if POLL_RESULT.fullmatch(text):
        return SkipReason.POLL
    match = NOTICE.fullmatch(text)
    if not match:
        return None
    return SkipReason.CALL if match[1] else SkipReason.NOTICE
