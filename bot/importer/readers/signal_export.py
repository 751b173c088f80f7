"""Reader for signal-export's output: one directory per chat, with chat.md and data.json."""

import re
from collections.abc import Iterator
from typing import Any

from bot.epoch import parse_iso_time
from bot.importer.readers.chat import ExportedChat, QuotedText, SkipReason
from bot.importer.readers.files import ExportFile, group_by_directory
from bot.importer.readers.json_stream import JsonStream, find_json_keys
from bot.importer.readers.text_records import compile_header_pattern, split_records
from bot.importer.readers.times.date_order import DateOrder

APP_NAME = "Signal"
MESSAGE_HEADER = compile_header_pattern(
    r"\[(\d{4}-\d\d-\d\d \d\d:\d\d(?::\d\d)?)\] (.{1,100}?):(?: |$)"
)
RECORD_ENDS = ("\n", "  ", " -)", " ))")
QUOTE = re.compile(r" *\n *\n(?:>.*(?:\n|\Z))+ *\n?")
# Matches reactions, a sticker or an attachment after the message text, which may be empty.
MESSAGE_TRAILER = re.compile(
    r"(?:\n|\A *)(?:\(- [^\n:]{1,100}: .{1,2000} -\)|\(\( \S{0,20} \)\))"
    r"|(?:!(?=\[[^\[\n]{0,255}\.(?i:a?png|jpe?g|gif|tiff?|webp|svg)\]))?"
    r"\[[^\[\n]{0,255}\]\(\.\.?/(?:media|exported_stickers)/"
    r"|\((?:media|attachment) not exported\)\s*\Z"
)
CALL = re.compile(
    r"(?:Incoming|Outgoing|Missed) (?:(?:voice|video|group|adhoc) )?call"
    r"(?: \((?:accepted|declined|unanswered|missed|pending|deleted|joined|ringing|outgoingring"
    r"|genericgroupcall|notaccepted|unknown)[^()\n]*\))?"
)
DELETED_PLACEHOLDER = "(This message was deleted)"


def can_read(head: str) -> bool:
    if _is_json(head):
        return True
    # WhatsApp can have the same header, but no trailing spaces or blank line after a message.
    preamble, *segments = MESSAGE_HEADER.split("\n" + head)
    bodies = segments[3::4]
    if preamble.strip().count("\n") > 2 or not bodies:
        return False
    if len(bodies) == 1:
        return "  \n" in bodies[0]
    terminated_count = sum(body.endswith(RECORD_ENDS) for body in bodies[:-1])
    return terminated_count > 0.8 * (len(bodies) - 1)


def _is_json(head: str) -> bool:
    return {"date", "sender", "body", "quote", "sticker"} <= find_json_keys(head)


def read_chats(files: list[ExportFile], date_order: DateOrder | None) -> Iterator[ExportedChat]:
    for directory_files in group_by_directory(files):
        has_json = any(file.path.name == "data.json" for file in directory_files)
        for file in directory_files:
            if has_json and file.path.name in ("chat.md", "index.md"):
                continue  # It duplicates the messages in data.json.
            has_generic_name = file.path.stem in ("chat", "data", "index")
            title = file.get_directory_name() if has_generic_name else file.path.stem
            chat = ExportedChat(APP_NAME, title)
            if has_generic_name:
                chat.container = file.path.parent.parent
            if _is_json(file.read_head()):
                chat.add_rows((row for _, row in JsonStream(file).iter_rows()), _add_row)
            else:
                records = split_records(
                    file, MESSAGE_HEADER, _parse_header, on_preamble=chat.record_unreadable_lines
                )
                chat.add_rows(records, _add_record)
            yield chat


def _parse_header(preceding_text: str, time: str, name: str) -> tuple[str, str] | None:
    return (time, name) if preceding_text.endswith(RECORD_ENDS) else None


def _add_record(chat: ExportedChat, record: tuple[tuple[str, str], str]) -> SkipReason | None:
    (time, name), body = record
    quote = QUOTE.match(body)
    if quote:
        body = body[quote.end() :]
    trailer = MESSAGE_TRAILER.search(body) if ")" in body else None
    row = {
        "date": time,
        "sender": name,
        "body": body[: trailer.start()] if trailer else body,
        "quote": quote and quote[0],
        "attachments": bool(trailer),
    }
    return _add_row(chat, row)


def _add_row(chat: ExportedChat, row: dict[str, Any]) -> SkipReason | None:
    text = (row["body"] or "").rstrip()
    if row.get("deleted") or text.lstrip() == DELETED_PLACEHOLDER:
        return SkipReason.DELETED
    if not text:
        has_media = row.get("attachments") or row.get("sticker")
        return SkipReason.MEDIA if has_media else SkipReason.NOTICE
    if CALL.fullmatch(text):
        return SkipReason.CALL
    quote = None
    if row.get("quote"):
        # The exporter removes backticks from bodies, but not from quotes.
        quote = QuotedText(re.sub(r"(?m)^> ?|`", "", row["quote"]))
    chat.add_message(row["sender"], text, parse_iso_time(row["date"]), reply_to=quote)
    return None
