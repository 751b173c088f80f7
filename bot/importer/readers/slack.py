"""Reader for a Slack workspace: a user list, and per channel a directory with one file per day."""

import re
from collections.abc import Iterator
from typing import Any

from bot.epoch import parse_epoch_time
from bot.importer.readers.chat import ExportedChat, SkipReason
from bot.importer.readers.files import ExportFile, group_by_directory
from bot.importer.readers.json_stream import JsonStream, find_json_keys
from bot.importer.readers.times.date_order import DateOrder

APP_NAME = "Slack"
USER_MESSAGE_SUBTYPES = (None, "thread_broadcast", "file_share", "me_message")
MARKUP = re.compile(r"<([@#!]?)([^<>|]*)(?:\|([^<>]*))?>")
LEGACY_UPLOAD_NOTICE = re.compile(r"<@\w+(\|[^<>]*)?> (uploaded|shared) a file: ")
DIRECT_MESSAGE_ID = re.compile(r"D[A-Z\d]{6,}")


def can_read(head: str) -> bool:
    return head.lstrip().startswith("[") and (_is_day_file(head) or _is_user_list(head))


def _is_day_file(head: str) -> bool:
    return {"ts", "type"} <= find_json_keys(head) and bool(re.search(r'"type":\s*"message"', head))


def _is_user_list(head: str) -> bool:
    keys = find_json_keys(head)
    return "id" in keys and bool(keys & {"profile", "real_name"}) and "ts" not in keys


def read_chats(files: list[ExportFile], date_order: DateOrder | None) -> Iterator[ExportedChat]:
    parser = WorkspaceParser()
    day_files = []
    for file in files:
        if _is_day_file(file.read_head()):
            day_files.append(file)
        else:
            # The temporary chat discards malformed user entries.
            ExportedChat(APP_NAME, "").add_rows(JsonStream(file).iter_values(), parser.add_user)
    for channel_files in group_by_directory(day_files):
        first_file = channel_files[0]
        chat = ExportedChat(APP_NAME, first_file.path.parent.name or first_file.container_name)
        chat.container = first_file.path.parent.parent
        for file in channel_files:
            chat.add_rows(JsonStream(file).iter_values(), parser.add_row)
        chat.sort_by_time()
        if DIRECT_MESSAGE_ID.fullmatch(chat.title):
            chat.title = ", ".join(sender.label for sender in chat.senders)
        yield chat


class WorkspaceParser:
    """Converts Slack rows to messages, resolving user ids through the user list."""

    def __init__(self) -> None:
        self._names_by_user_id: dict[str, str] = {}
        self._bot_ids = {"USLACKBOT"}

    def add_user(self, _: ExportedChat, user: dict[str, Any]) -> None:
        name = _get_display_name(user.get("profile") or {}) or _get_display_name(user)
        self._names_by_user_id[user["id"]] = name or user["id"]
        if user.get("is_bot"):
            self._bot_ids.add(user["id"])

    def add_row(self, chat: ExportedChat, row: dict[str, Any]) -> SkipReason | None:
        user = row.get("user")
        subtype = row.get("subtype")
        text = row.get("text") or ""
        if subtype == "tombstone":
            return SkipReason.DELETED
        if subtype == "bot_message" or row.get("bot_id") or user in self._bot_ids:
            return SkipReason.BOT
        if subtype not in USER_MESSAGE_SUBTYPES or not user:
            return SkipReason.NOTICE
        if not text or LEGACY_UPLOAD_NOTICE.match(text):
            return SkipReason.MEDIA
        name = (
            self._names_by_user_id.get(user)
            or _get_display_name(row.get("user_profile") or {})
            or user
        )
        text = MARKUP.sub(self._render_markup, text)
        text = text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
        thread_id = row.get("thread_ts")
        chat.add_message(
            name,
            text,
            time=parse_epoch_time(row["ts"]),
            account=f"slack:{user}",
            message_id=row["ts"],
            reply_to=None if thread_id == row["ts"] else thread_id,
        )
        return None

    def _render_markup(self, markup: re.Match[str]) -> str:
        sigil, target, label = markup.groups()
        if sigil == "@":
            return f"@{self._names_by_user_id.get(target) or label or target}"
        if sigil == "!" and target in ("here", "channel", "everyone"):
            return f"@{target}"
        prefix = "#" if sigil == "#" else ""
        return f"{prefix}{label or target}"


def _get_display_name(profile: dict[str, Any]) -> str:
    return str(profile.get("display_name") or profile.get("real_name") or profile.get("name") or "")
