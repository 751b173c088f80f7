"""Reader for LINE chat history saved by the mobile apps."""

import re
from collections.abc import Iterator

from bot.epoch import NO_TIME
from bot.importer.readers.chat import ExportedChat, SkipReason
from bot.importer.readers.files import ExportFile
from bot.importer.readers.text_records import compile_header_pattern, split_records
from bot.importer.readers.times.date_order import DateOrder
from bot.importer.readers.times.timestamp_parser import TimestampParser

APP_NAME = "LINE"
MAX_MESSAGE_LENGTH = 20_000  # Twice the app's own limit.
# A numeric date, with the weekday before or after it.
DAY_HEADER = (
    r"(?:[^\s\d,\"]{1,14},?[^\S\n\t])?\d{1,4}[/.年년-] ?\d\d?[/.月월-] ?(?:พ\.ศ\. ?)?\d{1,4}"
    r"[^\d\n\t\"]{0,16}"
)
TIME_OF_DAY = r"[^\d\n\t]{0,4}\d\d?[:.]\d\d[^\d\n\t]{0,6}"
RECORD_HEADER = compile_header_pattern(
    rf"({DAY_HEADER})$(?=(\n{TIME_OF_DAY}\t)?)|({TIME_OF_DAY})\t"
)
FILE_START = re.compile(rf"(?:.*\n){{0,8}}?{DAY_HEADER}\n+{TIME_OF_DAY}\t")
TITLE = re.compile(
    r"\[LINE\] ?(?:Chat history (?:with|in) |ประวัติการแชท(?:กับ|ใน) ?|[与與])?"
    r"(.+?)(?:と?のトーク履歴|的聊天[记記][录錄])?$",
    re.MULTILINE,
)
MEDIA_LABELS = """
Sticker|Photo|Video|Voice message|File|Contact|Album|Albums|Notes|Gift
スタンプ|写真|動画|ファイル|連絡先|アルバム|ボイスメッセージ|ノート|プレゼント
貼圖|照片|影片|檔案|語音訊息|聯絡資訊|相簿|贴图|视频|文件|สติกเกอร์|รูป|วิดีโอ|ไฟล์
รูปภาพ|ข้อความเสียง|อัลบั้ม|โน้ต|ของขวัญ|รายชื่อติดต่อ|스티커|사진|동영상|파일
"""
MEDIA_PLACEHOLDERS = {f"[{word}]" for word in re.split(r"[|\n]", MEDIA_LABELS.strip())}
LOCATION = re.compile(r"\[(?:Location|位置情報|位置訊息|ตำแหน่งที่ตั้ง)\](?:\Z|.*https?://)", re.DOTALL)
CALL = re.compile(
    r"☎\ufe0f? ?.{0,30}(?:[Cc]all|通話|通话|着信|応答|來電|来电|โทร|สาย|No answer).{0,30}"
)


def can_read(head: str) -> bool:
    return bool(FILE_START.match(head))


def read_chats(files: list[ExportFile], date_order: DateOrder | None) -> Iterator[ExportedChat]:
    for file in files:
        yield _read_chat(file, TimestampParser(date_order))


def _read_chat(file: ExportFile, timestamp_parser: TimestampParser) -> ExportedChat:
    title_match = TITLE.search(file.read_head(), 0, 1000)
    chat = ExportedChat(APP_NAME, title_match[1] if title_match else file.path.stem)
    current_date = ""

    def parse_header(
        preceding_text: str, date: str, message_follows: str, clock: str
    ) -> int | None:
        """Return a message's time, NO_TIME for a date separator, or None for message text."""
        nonlocal current_date
        is_inside_quotes = (
            len(preceding_text) < MAX_MESSAGE_LENGTH
            and '\t"' in preceding_text
            and _has_unclosed_quote(preceding_text.partition("\t")[2])
        )
        if clock:
            # A single-line message can start with an unbalanced quotation mark.
            if is_inside_quotes and "\n" in preceding_text.rstrip():
                return None
            return timestamp_parser.parse_date_and_time(current_date, clock)
        if (is_inside_quotes and not message_follows) or timestamp_parser.parse_date(date) is None:
            return None
        current_date = date
        return NO_TIME

    for time, record in split_records(file, RECORD_HEADER, parse_header):
        name, tab, body = record.partition("\t")
        if tab and name:
            chat.add_or_skip(name, _parse_body(body.rstrip()), time)
        elif time != NO_TIME:
            chat.record_skip(SkipReason.NOTICE)
        else:
            chat.record_unreadable_lines(record)
    timestamp_parser.resolve_dates(chat)
    return chat


def _has_unclosed_quote(text: str) -> bool:
    return text.startswith('"') and text.count('"') % 2 == 1 and not text.rstrip().endswith('"')


def _parse_body(body: str) -> str | SkipReason:
    """Return `body` without multiline quoting, or a skip reason if it is a placeholder."""
    if "\n" in body and body[0] == body[-1] == '"':
        body = body[1:-1]
        if '"' not in body.replace('""', ""):
            body = body.replace('""', '"')
    if body in MEDIA_PLACEHOLDERS:
        return SkipReason.MEDIA
    if LOCATION.match(body):
        return SkipReason.LOCATION
    return SkipReason.CALL if CALL.fullmatch(body) else body
