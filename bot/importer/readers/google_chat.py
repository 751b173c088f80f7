"""Reader for Google Chat Takeout: a directory per chat with messages.json and group_info.json."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from bot.importer.readers.chat import ExportedChat, QuotedText, SkipReason
from bot.importer.readers.files import ExportFile, group_by_directory
from bot.importer.readers.json_stream import JsonStream, find_json_keys
from bot.importer.readers.times.date_order import DateOrder
from bot.importer.readers.times.timestamp_parser import TimestampParser

APP_NAME = "Google Chat"
DATE_KEYS = {"created_date", "updated_date", "deleted_date"}


def can_read(head: str) -> bool:
    keys = find_json_keys(head)
    if "messages" in keys:
        return bool(keys & DATE_KEYS and keys & {"creator", "message_state"})
    return {"members", "user_type"} <= keys


def read_chats(files: list[ExportFile], date_order: DateOrder | None) -> Iterator[ExportedChat]:
    for directory_files in group_by_directory(files):
        message_files = [
            file for file in directory_files if "messages" in find_json_keys(file.read_head())
        ]
        group_infos = [
            JsonStream(file).read_value() for file in directory_files if file not in message_files
        ]
        title = next((info.get("name") for info in group_infos if isinstance(info, dict)), None)
        for file in message_files:
            chat = ExportedChat(APP_NAME, "")
            chat.container = file.path.parent.parent
            timestamp_parser = TimestampParser(date_order)
            add_row = partial(_add_row, file, timestamp_parser)
            JsonStream(file).read_object("messages", partial(chat.add_rows, add_row=add_row))
            timestamp_parser.resolve_dates(chat)
            chat.title = str(title or ", ".join(sender.label for sender in chat.senders[:10]))
            yield chat


def _add_row(
    file: ExportFile, timestamp_parser: TimestampParser, chat: ExportedChat, row: dict[str, Any]
) -> SkipReason | None:
    if row.get("message_state") == "DELETED":
        return SkipReason.DELETED
    creator = row["creator"]
    if creator.get("user_type", "Human") != "Human":
        return SkipReason.BOT
    if not row.get("text"):
        return (
            SkipReason.MEDIA
            if row.get("attached_files") or row.get("annotations")
            else SkipReason.EMPTY
        )
    date = row.get("created_date") or _get_original_date(row, timestamp_parser)
    time = timestamp_parser.parse_timestamp(date)
    if time is None:
        raise file.make_error("export_date_unreadable", date=date[:60])
    email = creator.get("email")
    account = email and f"google:{email}"
    quoted = row.get("quoted_message_metadata") or {}
    quote = None
    if quoted.get("text"):
        quote = QuotedText(str(quoted["text"]), str((quoted.get("creator") or {}).get("name", "")))
    name = creator.get("name") or email
    chat.add_message(name, row["text"], time=time, account=account, reply_to=quote)
    return None


def _get_original_date(row: dict[str, Any], timestamp_parser: TimestampParser) -> Any:
    """Return the earliest date of an edited `row`, which may be only in a previous version."""

    def estimate_time(date: str) -> int:
        return timestamp_parser.estimate_time(timestamp_parser.parse_timestamp(date) or 0)

    versions = [*row.get("previous_message_versions", ()), row]
    dates = (version.get("created_date") or version.get("updated_date") for version in versions)
    return min(filter(None, dates), key=estimate_time)
