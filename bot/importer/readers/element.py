"""Reader for the plain text export of Element, a Matrix client.

Its header is that of WhatsApp on Android, except that the time has seconds.
"""

import re
from collections.abc import Iterator

from bot.importer.readers.chat import ExportedChat, QuotedText, SkipReason
from bot.importer.readers.files import ExportFile
from bot.importer.readers.times.date_order import DateOrder
from bot.importer.readers.times.timestamp_parser import TimestampParser
from bot.importer.readers.whatsapp.header import find_layout, read_records

APP_NAME = "Element"
MAX_NAME_LENGTH = 150
TIME_WITH_SECONDS = re.compile(r"\d[:.]\d\d[:.]\d\d")
MATRIX_ID = r"@[^\s:<>]{1,255}:[\w.:-]{1,255}"
ELEMENT_SYNTAX = re.compile(
    rf"{MATRIX_ID}| (?:joined|left) the room| \((?:Media omitted|File Attached)\)"
)
WHATSAPP_SYNTAX = re.compile(
    r": (?:<[^<>@\n]{5,40}>|This message was deleted|null|.* \(file attached\))$"
    r"| - Messages and calls are end-to-end encrypted",
    re.MULTILINE,
)
FILE_NAME = re.compile(r"\w+ - (.+) - Chat Export - \d{4}.*")
REPLY_HEADER = re.compile(rf'<{MATRIX_ID}(?: "(.{{0,80}}?)")?> ?')
ATTACHMENT_SUFFIX = re.compile(
    r" \((?:Media omitted(?: - file size limit exceeded)?|File Attached|Error fetching file)\)\Z"
)
# A notice or an emote can contain ": ". This matches the text before it.
NOTICE_START = re.compile(
    r"\* |.*? (?:(?:left|joined) the room|changed the (?:topic|room name|power level)"
    r"|(?:changed|set|removed) their display name|has (?:started|ended) a poll"
    r"|rejected the invitation|withdrew .* invitation|(?:kicked|removed|banned|invited) \S)"
)
DELETED = re.compile(r"Message deleted(?: by .{1,150})?|\*\* Unable to decrypt: .* \*\*", re.DOTALL)


def can_read(head: str) -> bool:
    layout = find_layout(head)
    header = layout.header_pattern.search("\n" + head.lstrip()) if layout else None
    if not (layout and layout.is_android and header):
        return False
    if not TIME_WITH_SECONDS.search(header[3 if layout.is_time_first else 4]):
        return False
    return bool(ELEMENT_SYNTAX.search(head) or not WHATSAPP_SYNTAX.search(head))


def read_chats(files: list[ExportFile], date_order: DateOrder | None) -> Iterator[ExportedChat]:
    for file in files:
        name = file.get_directory_name() if file.path.stem == "export" else file.path.stem
        title = FILE_NAME.fullmatch(name)
        chat = ExportedChat(APP_NAME, title[1] if title else name)
        timestamp_parser = TimestampParser(date_order)
        layout = find_layout(file.read_head())
        assert layout is not None
        for (_, time, _), record in read_records(file, layout, timestamp_parser, chat):
            reason = _add_record(chat, record.rstrip(), time)
            if reason:
                chat.record_skip(reason)
        timestamp_parser.resolve_dates(chat)
        if not len(chat):  # It may be a program's log.
            chat.first_unreadable_line = file.read_head().strip().partition("\n")[0]
        yield chat


def _add_record(chat: ExportedChat, record: str, time: int) -> SkipReason | None:
    if ATTACHMENT_SUFFIX.search(record):
        return SkipReason.MEDIA  # The body is the file's name.
    name, colon, text = record.partition(": ")
    if not colon or len(name) > MAX_NAME_LENGTH or "\n" in name or NOTICE_START.match(name):
        return SkipReason.NOTICE
    if DELETED.fullmatch(text):
        return SkipReason.DELETED
    quote = None
    reply_header = REPLY_HEADER.match(text)
    if reply_header:
        text = text[reply_header.end() :]
        quote = QuotedText(reply_header[1]) if reply_header[1] else None
    chat.add_message(name, text, time, reply_to=quote)
    return None
