"""The registry of format readers, and the assignment of an export's files to them."""

from collections.abc import Iterator
from typing import Protocol

from bot.importer.readers import (
    cornell,
    csv_table,
    dialogues,
    discord_json,
    discord_text,
    element,
    google_chat,
    imazing,
    imessage,
    json_lines,
    kakaotalk,
    line,
    meta_html,
    meta_json,
    signal_desktop,
    signal_export,
    slack,
    telegram_html,
    telegram_json,
    wechat,
    whatsapp,
)
from bot.importer.readers.chat import ExportedChat
from bot.importer.readers.files import ExportFile, is_text
from bot.importer.readers.times.date_order import DateOrder
from bot.importer.readers.unsupported_formats import LOG_COLUMN, detect_unsupported_format
from lm.errors import CodedError


class FormatReader(Protocol):
    """The interface of a module that reads one export format."""

    def can_read(self, head: str) -> bool:
        """Return whether a file that starts with `head` is in this format."""

    def read_chats(
        self, files: list[ExportFile], date_order: DateOrder | None
    ) -> Iterator[ExportedChat]:
        """Yield the chats in `files`. If `date_order` is None, it is inferred."""


# A file goes to the first reader that accepts it, so stricter formats must come first.
READERS: dict[str, FormatReader] = {
    "discord-json": discord_json,
    "google-chat": google_chat,
    "meta-json": meta_json,
    "telegram-json": telegram_json,
    "slack": slack,
    "signal-desktop": signal_desktop,
    "telegram-html": telegram_html,
    "meta-html": meta_html,
    "cornell": cornell,
    "discord-text": discord_text,
    "wechat": wechat,
    "imazing": imazing,
    "kakaotalk": kakaotalk,
    "line": line,
    "imessage": imessage,
    "signal-export": signal_export,
    "jsonl": json_lines,
    "csv": csv_table,
    "element": element,
    "whatsapp": whatsapp,
    "dialogues": dialogues,
}
LOG_LIKE_READERS = (whatsapp, element, signal_export, dialogues)
TABULAR_READERS = (json_lines, csv_table)


def _detect_reader(head: str) -> FormatReader | None:
    if not is_text(head):
        return None
    return next((reader for reader in READERS.values() if reader.can_read(head)), None)


def group_by_format(files: list[ExportFile]) -> dict[FormatReader, list[ExportFile]]:
    """Group `files` by detected reader, keeping only the most specific class of formats.

    Raises CodedError if a file is in a known unsupported format and no app-specific reader matches.
    """
    files_by_reader: dict[FormatReader, list[ExportFile]] = {}
    first_error = None
    for file in files:
        head = file.read_head()
        reader = _detect_reader(head)
        if reader in (None, *TABULAR_READERS, dialogues):
            error = detect_unsupported_format(file, head)
            if error:
                first_error = first_error or error
                continue
        if reader is None or (reader in TABULAR_READERS and LOG_COLUMN.match(head)):
            continue
        files_by_reader.setdefault(reader, []).append(file)
    # Tables and plain text inside an app's export are attachments or other account data.
    app_readers = files_by_reader.keys() - {*TABULAR_READERS, dialogues}
    if first_error and not app_readers:
        raise first_error
    selected_readers = app_readers or files_by_reader.keys() - {dialogues} or files_by_reader.keys()
    return {
        reader: reader_files
        for reader, reader_files in files_by_reader.items()
        if reader in selected_readers
    }


def select_files_in_format(
    files: list[ExportFile], format_name: str
) -> dict[FormatReader, list[ExportFile]]:
    """Return the `files` that the reader for `format_name` accepts, keyed by that reader.

    The "dialogues" format accepts any text file. Raises CodedError if `format_name` is unknown or
    the files are in another format.
    """
    reader = READERS.get(format_name)
    if reader is None:
        raise CodedError("format_unknown", name=format_name, formats=", ".join(sorted(READERS)))
    accepted_files = []
    for file in files:
        head = file.read_head()
        if head.strip() and is_text(head) and (reader is dialogues or reader.can_read(head)):
            accepted_files.append(file)
    if accepted_files:
        return {reader: accepted_files}
    files_by_reader = group_by_format(files)
    for actual_name, actual_reader in READERS.items():
        if actual_reader in files_by_reader:
            raise CodedError("format_mismatch", name=format_name, actual=actual_name)
    return {}
