"""Reader for iMessage text files from imessage-exporter, one file per chat."""

import re
from collections.abc import Iterator

from bot.importer.readers.chat import ExportedChat, SkipReason
from bot.importer.readers.files import ExportFile
from bot.importer.readers.imessage_body import TIMESTAMP, parse_body
from bot.importer.readers.text_records import compile_header_pattern, split_records
from bot.importer.readers.times.date_order import DateOrder
from bot.importer.readers.times.timestamp_parser import TimestampParser

APP_NAME = "iMessage"
MESSAGE_HEADER = compile_header_pattern(
    r"( {4})?([A-Z][a-z]{2} \d\d, \d{4}) +(\d\d?:\d\d):(\d\d)( [AP]M)"
    r"(?:(?: \(Read by .*\))?$|( ))"
)
FILE_START = re.compile(
    rf"(?:.*\n){{0,5}}?{TIMESTAMP}(?: \(Read by .*\)| .* the conversation.*)? *\n"
)


def can_read(head: str) -> bool:
    return bool(FILE_START.match(head) or re.match(rf"\s*{TIMESTAMP} .*[.!]\n\n{TIMESTAMP}", head))


def read_chats(files: list[ExportFile], date_order: DateOrder | None) -> Iterator[ExportedChat]:
    for file in files:
        yield _read_chat(file, TimestampParser(date_order))


def _read_chat(file: ExportFile, timestamp_parser: TimestampParser) -> ExportedChat:
    def parse_header(
        preceding_text: str,
        indent: str,
        date: str,
        clock: str,
        second: str,
        meridiem: str,
        notice_separator: str,
    ) -> tuple[int, bool, bool] | None:
        """Return (time, is_reply_copy, is_notice), or None if the line is message text."""
        is_header = not notice_separator if indent else preceding_text.endswith(("\n", "\n "))
        if not is_header:
            return None
        time = timestamp_parser.parse_date_and_time(date, clock + meridiem)
        if time is None:
            return None
        return time + int(second), bool(indent), bool(notice_separator)

    chat = ExportedChat(APP_NAME, file.path.stem)
    chat.container = file.path.parent
    parent = ("", 0)
    parents_by_reply: dict[tuple[str, int], tuple[str, int]] = {}
    needs_sorting = False
    # The exporter inserts an indented copy of a reply below the message part that it answers, so
    # the parent's next part can follow the copy. This maps a reply's (sender, time) to that part's
    # (text, sender, time).
    continuations: dict[tuple[str, int], tuple[str, str, int]] = {}
    records = split_records(
        file, MESSAGE_HEADER, parse_header, on_preamble=chat.record_unreadable_lines
    )
    for (time, is_reply_copy, is_notice), record in records:
        name, _, body = record[1:].rstrip().partition("\n")
        if is_notice:
            chat.record_skip(SkipReason.NOTICE)
        elif is_reply_copy:
            parents_by_reply[name.strip(), time] = parent
            _, blank_line, last_paragraph = body.rpartition("\n\n")
            if blank_line and not last_paragraph.startswith(" "):
                continuations[name.strip(), time] = last_paragraph, *parent
        else:
            parent = name.strip(), time
            reply_to = parents_by_reply.pop(parent, None)
            chat.add_or_skip(name, parse_body(body), time, message_id=parent, reply_to=reply_to)
            if continuations and parent in continuations:
                continuation, original_sender, original_time = continuations.pop(parent)
                text = parse_body(continuation)
                if not isinstance(text, SkipReason) and text not in body:
                    original = original_sender, original_time
                    chat.add_message(original_sender, text, original_time, message_id=original)
                    needs_sorting = True
    timestamp_parser.resolve_dates(chat)
    if needs_sorting:
        chat.sort_by_time()
    return chat
