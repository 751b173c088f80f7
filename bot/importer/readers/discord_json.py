"""Reader for DiscordChatExporter's JSON, which has one file per channel or channel partition."""

from collections.abc import Iterator
from typing import Any

from bot.epoch import parse_iso_time
from bot.importer.readers.chat import ExportedChat, SkipReason
from bot.importer.readers.files import ExportFile
from bot.importer.readers.json_stream import JsonStream, find_json_keys
from bot.importer.readers.times.date_order import DateOrder
from bot.sender_labels import clean_name

APP_NAME = "Discord"
CHANNEL_ID_PREFIX = "discord:channel"


def can_read(head: str) -> bool:
    return {"guild", "channel", "messages"} <= find_json_keys(head)


def read_chats(files: list[ExportFile], date_order: DateOrder | None) -> Iterator[ExportedChat]:
    chats_by_channel: dict[str, ExportedChat] = {}
    for file in files:
        partition, channel_id = _read_partition(file)
        if channel_id in chats_by_channel:
            chats_by_channel[channel_id].extend(partition)
        else:
            chats_by_channel[channel_id] = partition
    yield from chats_by_channel.values()


def _read_partition(file: ExportFile) -> tuple[ExportedChat, str]:
    """Return the messages in `file` and the id of their channel."""
    chat = ExportedChat(APP_NAME, "")
    metadata = JsonStream(file).read_object("messages", lambda rows: chat.add_rows(rows, _add_row))
    channel = metadata["channel"] if isinstance(metadata.get("channel"), dict) else {}
    chat.title = str(channel.get("name") or file.path.stem)
    if channel.get("id"):
        chat.source_id = CHANNEL_ID_PREFIX + clean_name(str(channel["id"]))
    return chat, chat.source_id or str(file.path)


def _add_row(chat: ExportedChat, row: dict[str, Any]) -> SkipReason | None:
    author = row["author"]
    if row["type"] not in ("Default", "Reply"):
        return SkipReason.CALL if row["type"] == "Call" else SkipReason.NOTICE
    if author.get("isBot"):
        return SkipReason.BOT
    if not row["content"]:
        if row.get("forwardedMessage"):
            return SkipReason.FORWARD
        return (
            SkipReason.MEDIA if row.get("attachments") or row.get("stickers") else SkipReason.EMPTY
        )
    name = author.get("nickname") or author["name"]
    account = f"discord:{author['id']}" if "id" in author else None
    reference = row.get("reference") if row["type"] == "Reply" else None
    chat.add_message(
        name,
        row["content"],
        time=parse_iso_time(row["timestamp"]),
        account=account,
        message_id=row.get("id"),
        reply_to=reference.get("messageId") if reference else None,
    )
    return None
