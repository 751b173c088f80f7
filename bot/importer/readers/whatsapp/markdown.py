"""Reader for the Markdown export of WhatsApp Web and Desktop."""

import re

from bot.epoch import NO_TIME
from bot.importer.readers.chat import ExportedChat, QuotedText, SkipReason
from bot.importer.readers.files import ExportFile
from bot.importer.readers.text_records import compile_header_pattern, split_records
from bot.importer.readers.times.date_order import DateOrder
from bot.importer.readers.times.timestamp_parser import TIME, TimestampParser
from bot.importer.readers.whatsapp.body import (
    DOCUMENT_NAME,
    match_system_message,
    strip_mention_and_edit_markers,
)
from bot.importer.readers.whatsapp.system_messages import APP_NAME, ASSISTANT_NAME

TITLE = re.compile(r"(?:.*\n){0,5}?# WhatsApp Chat Export: ?(.*)")
RECORD_HEADER = compile_header_pattern(
    r"## (?=.{0,40}\d{4})(.{6,50})$(?=\s{0,9}(?:^[\[_]|\Z))"
    rf"|\[({TIME})\] (?:\*\*(.{{1,100}}?):\*\* ?|(?=__))"
)
QUOTE = re.compile(r"(\[Forwarded\])? ?\n> _(.*?)_ *(?:\n+|\Z)", re.DOTALL)
PLACEHOLDER = re.compile(
    r"\[(?:(Image|Photo|Video|Video note|Video message|GIF|Sticker|Sticker pack|Audio|Album|Media"
    r"|Voice message|Document|File|Contacts?|Location|Live location|Call|Voice call|Video call)"
    r"(?:: [^\n]{1,255}?)?\](?:\([^\n]{1,500}?\))?|[^\]\n]{1,255}\]\((?:\./)?media/[^\n]{1,500}?\))"
    r"(?:\s|\Z)"
)
POLL = re.compile(r"\*\*Poll: .*\*\*(?:\n+- .*)+")


def can_read(head: str) -> bool:
    return bool(TITLE.match(head))


def read_chat(file: ExportFile, date_order: DateOrder | None) -> ExportedChat:
    title_match = TITLE.match(file.read_head())
    title = title_match[1] if title_match else ""
    chat = ExportedChat(APP_NAME, title or file.path.stem)
    timestamp_parser = TimestampParser(date_order)
    current_date = ""

    def parse_header(
        preceding_text: str, date: str, clock: str, name: str
    ) -> tuple[int, str | None] | None:
        nonlocal current_date
        if clock:
            time = timestamp_parser.parse_date_and_time(current_date, clock)
            return None if time is None else (time, name)
        if (
            not preceding_text.endswith(("\n", "\n---", " "))
            or timestamp_parser.parse_date(date) is None
        ):
            return None
        current_date = date
        return NO_TIME, ""

    def check_preamble(text: str) -> None:
        # A header can be in the preamble only if its date failed to parse.
        match = RECORD_HEADER.search(text)
        if match:
            raise file.make_error("export_date_unreadable", date=match[1][:60])

    for (time, name), body in split_records(
        file, RECORD_HEADER, parse_header, on_preamble=check_preamble
    ):
        if name is None:
            chat.record_skip(SkipReason.NOTICE)
        elif name == ASSISTANT_NAME:
            chat.record_skip(SkipReason.BOT)
        elif name:
            text, quote = _split_quote(body.rstrip().removesuffix("\n---").rstrip())
            chat.add_or_skip(
                name.removeprefix("~") or name, _parse_body(text), time, reply_to=quote
            )
        else:
            chat.record_unreadable_lines(body.rstrip().removesuffix("---"))
    timestamp_parser.resolve_dates(chat)
    return chat


def _split_quote(body: str) -> tuple[str, QuotedText | None]:
    """Return `body` without its leading quote, and that quote if it has a sender and text."""
    match = QUOTE.match(body)
    if not match:
        return body, None
    sender, _, text = match[2].replace("\n> ", "\n").partition(": ")
    placeholder = PLACEHOLDER.match(text)
    if placeholder:
        text = text[placeholder.end() :]
    quote = QuotedText(text, sender.removeprefix("~")) if text else None
    return (match[1] or "") + body[match.end() :], quote


def _parse_body(body: str) -> str | SkipReason:
    """Return the user-written text of `body`, or a skip reason if there is none."""
    if body.startswith("[Forwarded]"):
        return SkipReason.FORWARD
    placeholder = PLACEHOLDER.match(body)
    if placeholder:
        media_type = (placeholder[1] or "").lower()
        body = body[placeholder.end() :]
        if media_type.endswith("call"):
            return SkipReason.CALL
        if media_type.endswith("location"):
            return SkipReason.LOCATION
        if not body or (media_type in ("document", "file") and DOCUMENT_NAME.fullmatch(body)):
            return SkipReason.MEDIA
    elif body.startswith("_") and body.endswith("_"):
        reason = match_system_message(body[1:-1])
        if reason:
            return reason
    elif POLL.fullmatch(body):
        return SkipReason.POLL
    return strip_mention_and_edit_markers(body)
