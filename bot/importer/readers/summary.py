"""Summaries of an export's content, and the error for an export without text messages."""

from collections import Counter

from bot.importer.readers.chat import ExportedChat, SkipReason
from lm.errors import CodedError, MessageKey


def describe_skipped(skipped: Counter[SkipReason]) -> str:
    return ", ".join(
        str(MessageKey(reason, count=count)) for reason, count in skipped.most_common() if count
    )


def describe_chat(chat: ExportedChat) -> str:
    first, last = chat.get_first_time(), chat.get_last_time()
    period = MessageKey("chat_undated")
    if first and last:
        period = MessageKey("chat_period", first=str(first.date()), last=str(last.date()))
    code = "chat_of_one" if len(chat) == 1 else "chat_of_many"
    return str(
        MessageKey(code, title=chat.title[:60], app=chat.app, count=len(chat), period=period)
    )


def make_no_messages_error(chats: list[ExportedChat]) -> CodedError:
    """Return the error for `chats` without text messages, with their skip counts."""
    skipped = describe_skipped(sum((chat.skipped for chat in chats), Counter()))
    line = next((chat.first_unreadable_line for chat in chats if chat.first_unreadable_line), "")
    return CodedError(
        "export_no_messages",
        app=chats[0].app,
        skipped=skipped and MessageKey("export_skipped", kinds=skipped),
        unreadable=line and MessageKey("export_first_unreadable", text=quote_line(line)),
    )


def quote_line(line: str) -> str:
    """Return the first 80 characters of `line` in quotes, with unprintable ones as spaces."""
    printable = "".join(char if char.isprintable() else " " for char in line.strip()[:80])
    return f'"{printable}"'
