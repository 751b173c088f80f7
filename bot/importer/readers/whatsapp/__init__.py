"""Reader for WhatsApp's text exports (Android, iOS, Web, Desktop) and its Markdown export."""

import re
from array import array
from collections.abc import Container, Iterator
from functools import lru_cache

from bot.importer.readers.chat import ExportedChat, SkipReason
from bot.importer.readers.files import ExportFile
from bot.importer.readers.times.date_order import DateOrder
from bot.importer.readers.times.timestamp_parser import BIDI_MARKS, TimestampParser
from bot.importer.readers.whatsapp import markdown
from bot.importer.readers.whatsapp.body import BodyParser
from bot.importer.readers.whatsapp.disambiguation import find_colon_names, find_pasted_ranges
from bot.importer.readers.whatsapp.header import find_layout, read_records
from bot.importer.readers.whatsapp.system_messages import APP_NAME, ASSISTANT_NAME
from bot.sender_labels import clean_name

MAX_NAME_LENGTH = 100
UNSAVED_CONTACT_PREFIX = re.compile(rf"^[{BIDI_MARKS}]*~(?=.)")
QUOTED_TEXT = re.compile(r'"[^"]*"|[“„][^“”]*[“”]|«[^»]*»|「[^」]*」')
OPENING_QUOTE = re.compile(r'(?:\s"|[“„«「])')
FILE_NAME_PREFIX = re.compile(r"^WhatsApp Chat (with|-) ")


def can_read(head: str) -> bool:
    return markdown.can_read(head) or find_layout(head) is not None


def read_chats(files: list[ExportFile], date_order: DateOrder | None) -> Iterator[ExportedChat]:
    markdown_paths = {file.path for file in files if markdown.can_read(file.read_head())}
    text_stems = {
        (file.path.parent, file.path.stem) for file in files if file.path not in markdown_paths
    }
    for file in files:
        if file.path not in markdown_paths:
            yield _read_text_export(file, date_order)
        elif (file.path.parent, file.path.stem) not in text_stems:  # A zip can have both formats.
            yield markdown.read_chat(file, date_order)


def _read_text_export(file: ExportFile, date_order: DateOrder | None) -> ExportedChat:
    """Read `file`, with a second pass if it has pasted headers or sender names with a colon.

    Both can be detected only from the complete result of the first pass.
    """
    timestamp_parser = TimestampParser(date_order)
    chat, header_numbers = _read_chat(file, timestamp_parser)
    note_collector = ExportedChat(APP_NAME, "")
    pasted_ranges = []
    # A single backward step can be pasted text; consistent ones mean that the file is reversed.
    is_reversed = chat.is_newest_first() and len(set(chat.times)) > 2
    if not (timestamp_parser.has_ambiguous_hours() or is_reversed):
        pasted_ranges = find_pasted_ranges(chat, note_collector)
    colon_names = find_colon_names(chat, note_collector)
    if pasted_ranges or colon_names:
        pasted_headers: set[int] = set()
        for indices in pasted_ranges:
            pasted_headers.update(
                range(header_numbers[indices[0]], header_numbers[indices[-1]] + 1)
            )
        del chat  # Free the first pass's memory.
        chat, _ = _read_chat(
            file,
            TimestampParser(date_order),
            pasted_headers=pasted_headers,
            colon_names=colon_names,
        )
    chat.notes += note_collector.notes
    return chat


def _read_chat(
    file: ExportFile,
    timestamp_parser: TimestampParser,
    pasted_headers: Container[int] = (),
    colon_names: list[str] | None = None,
) -> tuple[ExportedChat, array[int]]:
    """Return the chat in `file`, and the sequence number of each message's header."""
    chat = ExportedChat(APP_NAME, _get_title(file))
    header_numbers = array("I")
    head = file.read_head()
    layout = find_layout(head)
    assert layout is not None
    parse_body = BodyParser(layout, head).parse_body
    parse_sender = lru_cache(maxsize=4096)(_parse_sender)
    records = read_records(
        file=file,
        layout=layout,
        timestamp_parser=timestamp_parser,
        chat=chat,
        pasted_headers=pasted_headers,
    )
    for (header_number, time, has_header_mark), record in records:
        label, colon, body = record.partition(": ")
        if not colon or "\n" in label:
            label, colon, body = (record + "\n").partition(":\n")
        if colon_names:
            new_partition = _split_after_colon_name(record, label, colon_names)
            if new_partition:
                label, colon, body = new_partition
        sender = parse_sender(label[: MAX_NAME_LENGTH + 1]) if colon else None
        if not sender:
            chat.record_skip(SkipReason.NOTICE)
            continue
        if sender == ASSISTANT_NAME:
            chat.record_skip(SkipReason.BOT)
            continue
        content = parse_body(body.rstrip(" \t\n"), has_header_mark)
        if isinstance(content, SkipReason):
            chat.record_skip(content)
            continue
        chat.add_message(sender, content, time)
        if len(header_numbers) < len(chat.times):
            header_numbers.append(header_number)
    timestamp_parser.resolve_dates(chat)
    if not len(chat) and set(chat.skipped) == {SkipReason.NOTICE}:  # It may be another app's log.
        chat.first_unreadable_line = head.strip().partition("\n")[0]
    return chat, header_numbers


def _split_after_colon_name(
    record: str, label: str, colon_names: list[str]
) -> tuple[str, str, str] | None:
    """Return a new (label, colon, body) if the first colon of `record` is inside a sender name.

    The returned colon is empty if the record is a notice. Returns None if none of `colon_names`
    matches.
    """
    for name in colon_names:
        name_start, _, name_end = name.partition(": ")
        if record.startswith(f": {name_end}", len(label)) and clean_name(label).endswith(
            name_start
        ):
            end = len(label) + 2 + len(name_end)
            if clean_name(_parse_sender(label) or "") == name_start and record.startswith(":", end):
                return record[:end], ":", record[end + 2 :]
            if not record[end : end + 1].isalnum():
                label, colon, body = record[end:].partition(": ")
                return record[:end] + label, colon, body
    return None


def _parse_sender(label: str) -> str | None:
    """Return the sender name in `label`, or None if `label` is the start of a notice."""
    is_inside_group_name = OPENING_QUOTE.search(QUOTED_TEXT.sub("", label))
    if (
        is_inside_group_name
        or len(label) > MAX_NAME_LENGTH
        or "\n" in label
        or label.startswith("- ")
    ):
        return None
    return UNSAVED_CONTACT_PREFIX.sub("", label)


def _get_title(file: ExportFile) -> str:
    # iOS names every export "_chat.txt".
    name = file.get_directory_name() if file.path.stem == "_chat" else file.path.stem
    return FILE_NAME_PREFIX.sub("", name)
