"""Readers for chat exports. The format is detected from file content."""

from collections import defaultdict
from collections.abc import Hashable
from pathlib import Path

from bot.importer.readers import limits
from bot.importer.readers.chat import ExportedChat, ExportedMessage
from bot.importer.readers.chat_selection import select_chats
from bot.importer.readers.files import open_files
from bot.importer.readers.formats import (
    LOG_LIKE_READERS,
    READERS,
    group_by_format,
    select_files_in_format,
)
from bot.importer.readers.summary import make_no_messages_error
from bot.importer.readers.times.date_order import DateOrder
from bot.importer.readers.unsupported_formats import is_log, make_unsupported_error
from bot.sender_labels import clean_name
from lm.errors import CodedError

__all__ = ["FORMATS", "DateOrder", "ExportedChat", "ExportedMessage", "read_chats", "read_messages"]

FORMATS = tuple(sorted(READERS))
OWNER_LABELS = ("Me", "You", "회원님", "you")  # Placeholder labels for the exporting user.


def read_chats(
    path: Path,
    date_order: DateOrder | None = None,
    *,
    format: str | None = None,
    me: str | None = None,
) -> list[ExportedChat]:
    """Return the chats that contain text messages in the file, zip or directory at `path`.

    `format` is one of `FORMATS`, or None to detect it. `me` replaces a placeholder owner label such
    as "Me" or "You". Raises CodedError if no chat has a text message.
    """
    chats: list[ExportedChat] = []
    message_count = 0
    with open_files(path) as files:
        files_by_reader = (
            select_files_in_format(files, format) if format else group_by_format(files)
        )
        try:
            for reader, reader_files in files_by_reader.items():
                for chat in reader.read_chats(reader_files, date_order):
                    if not format and reader in LOG_LIKE_READERS and is_log(chat):
                        continue
                    chat.title = clean_name(chat.title)
                    if chat.is_newest_first():
                        chat.keep_messages(reversed(range(len(chat))))
                    chats.append(chat)
                    message_count += len(chat)
                    if message_count > limits.MAX_MESSAGES:
                        raise CodedError("export_too_many_messages", limit=limits.MAX_MESSAGES)
        except RecursionError:  # Traversing a row needs more stack frames than decoding it.
            raise CodedError("json_too_deep", file=path.name) from None
        if not chats:
            raise make_unsupported_error(files)
    if not message_count:
        raise make_no_messages_error(chats)
    titles_by_container: defaultdict[Hashable, set[str]] = defaultdict(set)
    for chat in chats:
        _rename_owner(chat, me)
        if chat.container is not None:
            chat.container = path, chat.app, chat.container  # Unique among several exports.
            chat.container_titles = titles_by_container[chat.container]
            titles_by_container[chat.container].add(chat.title)
    return [chat for chat in chats if len(chat)]


def _rename_owner(chat: ExportedChat, owner_name: str | None) -> None:
    """Replace the placeholder owner label with `owner_name`, or add a note if it is blank."""
    labels = {sender.label for sender in chat.senders if not sender.account}
    owner_label = next((label for label in OWNER_LABELS if label in labels), None)
    if owner_label is None:
        return
    if owner_name and clean_name(owner_name):
        chat.rename_sender(owner_label, owner_name)
    else:
        chat.add_note("export_owner_unnamed", label=owner_label)


def read_messages(path: Path) -> list[ExportedMessage]:
    """Return the text messages of the export at `path`, which must contain exactly one chat."""
    (chat,) = select_chats([read_chats(path)])
    return list(chat)
