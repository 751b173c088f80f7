"""Reader for Messenger and Instagram JSON downloads, including Messenger's encrypted chats."""

from collections.abc import Iterator
from typing import Any

from bot.epoch import parse_epoch_time
from bot.importer.readers.chat import ExportedChat, SkipReason
from bot.importer.readers.files import ExportFile, group_by_directory
from bot.importer.readers.json_stream import JsonStream, find_json_keys
from bot.importer.readers.meta import (
    APP_NAME,
    DELETED_ACCOUNT_NAME,
    is_attachment_notice,
    remove_notices_and_apply_edits,
)
from bot.importer.readers.times.date_order import DateOrder

MEDIA_KEYS = ("photos", "videos", "audio_files", "files", "gifs", "sticker", "share", "media")


def can_read(head: str) -> bool:
    keys = find_json_keys(head)
    return bool(
        {"participants", "messages"} <= keys
        or {"sender_name", "timestamp_ms"} <= keys
        or {"senderName", "isUnsent"} <= keys
    )


def read_chats(files: list[ExportFile], date_order: DateOrder | None) -> Iterator[ExportedChat]:
    for directory_files in group_by_directory(files):
        chats_by_thread: dict[str, ExportedChat] = {}
        encrypted_threads = set()
        for file in reversed(directory_files):  # The first file has the newest messages.
            partition, metadata = _read_partition(file)
            # A long thread spans several files, and encrypted threads share one directory.
            thread_key = str(
                metadata.get("thread_path") or (partition.title, metadata.get("participants"))
            )
            if "threadName" in metadata:
                encrypted_threads.add(thread_key)
            else:
                # Rows are newest first. Sorting alone would misorder messages within one second.
                partition.keep_messages(reversed(range(len(partition))))
            if thread_key in chats_by_thread:
                chats_by_thread[thread_key].extend(partition)
            else:
                chats_by_thread[thread_key] = partition
        for thread_key, chat in reversed(chats_by_thread.items()):
            chat.sort_by_time()
            remove_notices_and_apply_edits(chat, has_edit_rows=thread_key not in encrypted_threads)
            directory = directory_files[0].path.parent
            chat.container = directory if thread_key in encrypted_threads else directory.parent
            yield chat


def _read_partition(file: ExportFile) -> tuple[ExportedChat, dict[str, Any]]:
    chat = ExportedChat(APP_NAME, "")
    metadata = JsonStream(file).read_object("messages", lambda rows: chat.add_rows(rows, _add_row))
    chat.title = fix_mojibake(
        str(metadata.get("title") or metadata.get("threadName") or DELETED_ACCOUNT_NAME)
    )
    return chat, metadata


def _add_row(chat: ExportedChat, row: dict[str, Any]) -> SkipReason | None:
    if "timestamp_ms" in row:
        sender = fix_mojibake(row.get("sender_name") or DELETED_ACCOUNT_NAME)
        text = fix_mojibake(row.get("content") or "")
        timestamp_ms = row["timestamp_ms"]
    else:
        sender = row["senderName"] or DELETED_ACCOUNT_NAME
        text = row.get("text") or ""
        timestamp_ms = row["timestamp"]
    if row.get("is_unsent") or row.get("isUnsent"):
        return SkipReason.DELETED
    if "call_duration" in row or row.get("type") == "Call":
        return SkipReason.CALL
    has_media = any(map(row.get, MEDIA_KEYS))
    if not text or "users" in row:
        return SkipReason.MEDIA if has_media else SkipReason.NOTICE
    if has_media and is_attachment_notice(sender, text, is_share="share" in row):
        return SkipReason.MEDIA
    chat.add_message(sender, text, parse_epoch_time(timestamp_ms / 1000))
    return None


def fix_mojibake(text: str) -> str:
    """Repair `text` if it is UTF-8 that was decoded as Latin-1, as in Meta's JSON."""
    try:
        return text.encode("latin-1").decode()
    except UnicodeError:
        return text
