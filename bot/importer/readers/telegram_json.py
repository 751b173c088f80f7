"""Reader for Telegram Desktop's result.json, for a single chat or a full account export."""

from collections.abc import Iterator
from typing import Any

from bot.epoch import parse_iso_time
from bot.importer.readers.chat import ExportedChat, SkipReason
from bot.importer.readers.files import ExportFile
from bot.importer.readers.json_stream import JsonStream, find_json_keys
from bot.importer.readers.times.date_order import DateOrder
from bot.sender_labels import TELEGRAM_ACCOUNT_PREFIX

APP_NAME = "Telegram"
DELETED_ACCOUNT_NAME = "Deleted Account"
ACCOUNT_EXPORT_KEYS = {
    "personal_information",
    "profile_pictures",
    "contacts",
    "chats",
    "left_chats",
}
MIGRATION_ACTIONS = ("migrate_to_supergroup", "migrate_from_group")
SKIP_REASONS = {
    "poll": SkipReason.POLL,
    "location_information": SkipReason.LOCATION,
    **dict.fromkeys(
        ("photo", "file", "media_type", "contact_information", "rich_message"), SkipReason.MEDIA
    ),
}


def can_read(head: str) -> bool:
    keys = find_json_keys(head)
    if "about" in keys and keys & ACCOUNT_EXPORT_KEYS:
        return True
    is_empty_chat = keys - {"name"} == {"type", "id", "messages"}
    return is_empty_chat or ({"messages", "date"} <= keys and bool(keys & {"from", "actor"}))


def read_chats(files: list[ExportFile], date_order: DateOrder | None) -> Iterator[ExportedChat]:
    for file in files:
        stream = JsonStream(file)
        for chat in _read_object(stream, is_root=True):
            chat.container = file
            yield chat
        stream.expect_end()


def drop_bots(chat: ExportedChat, bots: list[tuple[int, str]]) -> None:
    """Remove the messages of `bots`, given as (user id, name), if `chat` is from Telegram.

    Senders are matched by id, or by name in HTML exports, which have no ids.
    """
    if not chat.app.startswith(APP_NAME):
        return
    accounts = {f"{TELEGRAM_ACCOUNT_PREFIX}{user_id}" for user_id, _ in bots}
    identifiers = accounts | {name for _, name in bots}
    chat.drop_bots(
        {sender for sender in chat.senders if (sender.account or sender.label) in identifiers}
    )


def _read_object(stream: JsonStream, is_root: bool) -> Iterator[ExportedChat]:
    chat = None
    metadata = {}
    is_migrated = False

    def add_row(chat: ExportedChat, row: dict[str, Any]) -> SkipReason | None:
        nonlocal is_migrated
        is_migrated = is_migrated or row.get("action") in MIGRATION_ACTIONS
        return _add_row(chat, row)

    for key in stream.iter_keys():
        if key == "messages":
            chat = ExportedChat(APP_NAME, "")
            chat.add_rows(stream.iter_values(), add_row)
        elif is_root and key in ("chats", "left_chats"):
            yield from _read_chat_list(stream)
        else:
            metadata[key] = stream.read_value()
    if chat is not None:
        # A group gets a new id when it becomes a supergroup, so earlier exports have another.
        chat.source_id = None if is_migrated else _get_source_id(chat, metadata)
        _apply_metadata(chat, metadata)
        yield chat


def _read_chat_list(stream: JsonStream) -> Iterator[ExportedChat]:
    for key in stream.iter_keys():
        if key == "list":
            for _ in stream.iter_items():
                yield from _read_object(stream, is_root=False)
        else:
            stream.read_value()


def _get_source_id(chat: ExportedChat, metadata: dict[str, Any]) -> str | None:
    chat_id = metadata.get("id")
    if not isinstance(chat_id, int):
        return None
    if metadata.get("type") not in ("personal_chat", "bot_chat"):
        return f"telegram:chat{chat_id}"
    # The export gives a private chat the other member's user id, so it differs between the sides.
    accounts = {sender.account for sender in chat.senders if sender.account}
    return " ".join(sorted({f"{TELEGRAM_ACCOUNT_PREFIX}{chat_id}", *accounts}))


def _apply_metadata(chat: ExportedChat, metadata: dict[str, Any]) -> None:
    """Set the title of `chat`. In a chat with a bot, also remove the bot's messages."""
    chat_type = metadata.get("type")
    default_title = "Saved Messages" if chat_type == "saved_messages" else DELETED_ACCOUNT_NAME
    chat.title = str(metadata.get("name") or default_title)
    if chat_type == "bot_chat":
        bot_account = f"{TELEGRAM_ACCOUNT_PREFIX}{metadata.get('id')}"
        chat.drop_bots({sender for sender in chat.senders if sender.account == bot_account})


def _add_row(chat: ExportedChat, row: dict[str, Any]) -> SkipReason | None:
    if row.get("type") in ("service", "unsupported"):
        return SkipReason.CALL if "call" in row.get("action", "") else SkipReason.NOTICE
    if "forwarded_from" in row:
        return SkipReason.FORWARD
    text = row.get("text") or ""
    if "rich_message" in row:
        text = "\n".join(line for line in _iter_rich_lines(row["rich_message"]) if line.strip())
    elif not isinstance(text, str):
        text = "".join([part if isinstance(part, str) else part["text"] for part in text])
    if not text:
        return next(
            (reason for key, reason in SKIP_REASONS.items() if key in row), SkipReason.EMPTY
        )
    if "via_bot" in row:
        return SkipReason.BOT
    name = row.get("from") or DELETED_ACCOUNT_NAME
    account = _format_account(row.get("from_id"))
    chat.add_message(
        name,
        text,
        time=parse_iso_time(row["date"]),
        account=account,
        message_id=row.get("id"),
        reply_to=None if "reply_to_peer_id" in row else row.get("reply_to_message_id"),
    )
    return None


def _iter_rich_lines(block: dict[str, Any]) -> Iterator[str]:
    """Yield one line for each nested block, list item, table cell and caption of `block`."""
    yield _flatten_rich_text(block.get("title"))
    yield _flatten_rich_text(block.get("text"))
    for key in ("blocks", "items", "rows", "cells"):
        for child in block.get(key) or ():
            yield from _iter_rich_lines(child)
    yield _flatten_rich_text(block.get("caption"))


def _flatten_rich_text(node: str | list[Any] | dict[str, Any] | None) -> str:
    if isinstance(node, dict):
        return _flatten_rich_text(node.get("text"))
    if isinstance(node, list):
        return "".join(map(_flatten_rich_text, node))
    return node or ""


def _format_account(from_id: str | int | None) -> str | None:
    if not isinstance(from_id, int):
        return from_id and f"telegram:{from_id}"
    # Exports before 2021 have integer ids, with the peer type above the low 32 bits.
    if 0 < from_id < 2**33:
        return f"{TELEGRAM_ACCOUNT_PREFIX}{from_id & 0xFFFFFFFF}"
    return f"telegram:{from_id}"
