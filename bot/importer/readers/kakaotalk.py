"""Reader for KakaoTalk: text exports from Windows, Android and iOS, and CSV from macOS."""

import re
import unicodedata
from collections.abc import Iterator

from bot.epoch import NO_TIME
from bot.importer.readers.chat import ExportedChat, SkipReason
from bot.importer.readers.csv_table import CsvRow, CsvTable, find_table
from bot.importer.readers.files import ExportFile
from bot.importer.readers.tabular import check_senderless_rows, parse_time_cell
from bot.importer.readers.text_records import compile_header_pattern, split_records
from bot.importer.readers.times.date_order import DateOrder
from bot.importer.readers.times.timestamp_parser import TimestampParser

APP_NAME = "KakaoTalk"
TITLE = re.compile(
    r"^(?:KakaoTalk Chats with (.+)"
    r"|(.+?)(?:\s?님과|(?<=\))과)?\s(?:카카오톡\s대화|with KakaoTalk Chats)) *$",
    re.M,
)
SAVE_DATE_LINE = re.compile(r"(?:.*\n){0,5}?(?:저장한\s날짜|Date\sSaved)\s?:")
SPACE = r"[^\S\n]"  # Phones also write U+00A0 and U+202F in timestamps.
DATE = (
    r"(?:\d{4}(?:년 \d\d?월 \d\d?일|\. ?\d\d?\. ?\d\d?\.)"
    r"|[A-Z][a-z]{2,8} \d\d?, \d{4}|\d\d? [A-Z][a-z]{2,8} \d{4})"
).replace(" ", SPACE)
DAY_HEADER = rf"(?:{DATE}{SPACE}.요일|[A-Z][a-z]+day,{SPACE}{DATE})"
TIME_OF_DAY = rf"(?:(?:오[전후]|[AP]M){SPACE}?)?\d\d?:\d\d(?:{SPACE}?(?:[AaPp][Mm]|오[전후]))?"
# These name nobody, and have no header in any layout.
ANONYMOUS_NOTICE = (
    r"(?:(?:채팅방 )?관리자가 메시지를 가렸습니다|메시지가 삭제되었습니다|삭제된 메시지입니다"
    r"|(?:The|This) message (?:has been|was) deleted)\."
)
NOTICE = (
    r"(?:(?:.{1,100}?(?:님이 (?:들어왔|나갔|부?방장이 되었|.{1,2000}님을 초대(?:했|하였))습니다"
    r"| (?:joined|left|has been removed from) this chatroom)"
    r"|.{1,100}님(?:을 내보냈|이 부방장에서 해제되었|으로 변경되었)습니다)\."
    rf"|{ANONYMOUS_NOTICE})"
)
NOTICE_PATTERN = re.compile(NOTICE)
WINDOWS_HEADER = compile_header_pattern(
    rf"\[(.{{1,100}}?)\]{SPACE}\[({TIME_OF_DAY})\] ?|-{{5,}} (.{{8,50}}) -{{5,}}$|{NOTICE}$"
)
MOBILE_HEADER = compile_header_pattern(
    rf"(?:({DATE}),?{SPACE}(?:at{SPACE})?({TIME_OF_DAY})|({TIME_OF_DAY}),{SPACE}({DATE}))"
    rf"(?:,{SPACE}(.{{1,100}}?){SPACE}:(?:{SPACE}|$)|[,:]{SPACE}|$)"
    rf"|{DAY_HEADER}$|({ANONYMOUS_NOTICE})$"
)
EMOTICON = r"\(이모티콘(?:_[^()\n]{0,80})?\)"
EMOTICON_AFFIX = re.compile(rf"\A(?:{EMOTICON}\s*)+|\s?{EMOTICON}\Z")
MEDIA = (
    r"사진(?: \d+장)?|동영상|이모티콘|음성 ?메시지|(?:파일|연락처): .+|File: .+\.\w{1,8}"
    r"|Photo|\d+ photos|Video|Emoticons?|Voice (?:Note|Message)|[0-9a-f]{32,64}\.\w{3,4}"
    rf"|<[^<>\n]{{1,40}}읽지 않음>|<이모티콘>|{EMOTICON}|샵검색:? #.+|카카오톡 프로필"
)
PLACEHOLDERS = {
    SkipReason.MEDIA: re.compile(rf"(?:{MEDIA})(?:\s*\n(?:{MEDIA}))*+"),
    SkipReason.CALL: re.compile(r"(?:보이스톡|페이스톡) (?:해요|취소|부재중|응답 ?없음|[\d:]+)"),
    SkipReason.DELETED: re.compile(ANONYMOUS_NOTICE),
    SkipReason.LOCATION: re.compile(r"지도: .+"),
    SkipReason.NOTICE: re.compile(r"톡게시판 '(?:공지|투표|일정|글|사진)': (?s:.*)"),
}
PLACEHOLDER = re.compile("|".join(pattern.pattern for pattern in PLACEHOLDERS.values()))
MAX_PLACEHOLDER_LENGTH = 3000  # An album has one line for each of up to 30 photos.
MAC_COLUMNS = {"date", "user", "message"}
APP_PHRASES = re.compile("이모티콘|님이 (?:들어왔|나갔)습니다|삭제된 메시지입니다")

# (time, sender). The sender is "" for a date separator and None for a notice.
RecordHeader = tuple[int, str | None]


def can_read(head: str) -> bool:
    if SAVE_DATE_LINE.match(head) or TITLE.match(head[:300]):
        return bool(WINDOWS_HEADER.search(head) or MOBILE_HEADER.search(head))
    return _find_table(head) is not None


def _find_table(head: str) -> CsvTable | None:
    def is_header(column_names: list[str]) -> bool:
        names = set(column_names) - {""}
        # A table with extra columns is generic CSV unless it contains KakaoTalk's system phrases.
        return names == MAC_COLUMNS or (names > MAC_COLUMNS and bool(APP_PHRASES.search(head)))

    return find_table(head, is_header)


def read_chats(files: list[ExportFile], date_order: DateOrder | None) -> Iterator[ExportedChat]:
    for file in files:
        head = file.read_head()
        timestamp_parser = TimestampParser(date_order)
        title_match = TITLE.search(head[:300])
        title = (title_match[1] or title_match[2]) if title_match else file.path.stem
        chat = ExportedChat(APP_NAME, title)
        table = None if SAVE_DATE_LINE.match(head) else _find_table(head)
        if table:
            _read_mac_csv(chat, file, table=table, timestamp_parser=timestamp_parser)
        elif re.match(r"(?:.*\n){0,10}?-{5,} ", head):
            _add_records(chat, _split_windows_records(file, timestamp_parser))
        else:
            _add_records(chat, _split_mobile_records(file, timestamp_parser))
        timestamp_parser.resolve_dates(chat)
        yield chat


def _add_records(chat: ExportedChat, records: Iterator[tuple[RecordHeader, str]]) -> None:
    for (time, name), body in records:
        if name:
            chat.add_or_skip(name, _parse_body(body.rstrip()), time)
        elif name is None or body.strip():
            chat.record_skip(SkipReason.NOTICE)


def _split_windows_records(
    file: ExportFile, timestamp_parser: TimestampParser
) -> Iterator[tuple[RecordHeader, str]]:
    current_date = ""

    def parse_header(_: str, name: str, clock: str, date: str) -> RecordHeader | None:
        nonlocal current_date
        if name:
            time = timestamp_parser.parse_date_and_time(current_date, clock)
            return None if time is None else (time, name)
        if not date:
            return NO_TIME, None
        if timestamp_parser.parse_date(date) in (None, NO_TIME):
            if not current_date and re.search(r"\d{4}", date):
                raise file.make_error("export_date_unreadable", date=date)
            return None
        current_date = date
        return NO_TIME, ""

    return split_records(file, WINDOWS_HEADER, parse_header)


def _split_mobile_records(
    file: ExportFile, timestamp_parser: TimestampParser
) -> Iterator[tuple[RecordHeader, str]]:
    def parse_header(
        _: str,
        date: str,
        clock: str,
        leading_clock: str,
        trailing_date: str,
        name: str,
        notice: str,
    ) -> RecordHeader | None:
        if not (date or trailing_date):
            return NO_TIME, None if notice else ""
        time = timestamp_parser.parse_date_and_time(date or trailing_date, clock or leading_clock)
        return None if time is None else (time, name or "")

    return split_records(file, MOBILE_HEADER, parse_header)


def _read_mac_csv(
    chat: ExportedChat, file: ExportFile, table: CsvTable, timestamp_parser: TimestampParser
) -> None:
    has_senderless_rows = False

    def add_row(row: CsvRow) -> SkipReason | None:
        nonlocal has_senderless_rows
        name, text = row["user"], row["message"]
        if not name.strip():
            has_senderless_rows = has_senderless_rows or _lacks_sender(row)
            return SkipReason.NOTICE
        matches_notice = text.rstrip().endswith(".") and NOTICE_PATTERN.fullmatch(
            _normalize_text(text)
        )
        if matches_notice and _normalize_text(text).startswith((_normalize_text(name), "채팅방")):
            return SkipReason.NOTICE
        chat.add_or_skip(name, _parse_body(text), parse_time_cell(row["date"], timestamp_parser))
        return None

    table.add_rows(file, add_row, chat, free_text_column="message")
    if has_senderless_rows:
        rows = table.iter_rows(file, free_text_column="message")
        check_senderless_rows(file, chat, [number for number, row in rows if _lacks_sender(row)])


def _lacks_sender(row: CsvRow) -> bool:
    """Return whether `row` has a date and text but no user, and is not a known notice."""
    if row["user"].strip() or not row["date"].strip():
        return False
    text = _normalize_text(row["message"])
    return bool(text) and not NOTICE_PATTERN.fullmatch(text)


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFKC", text.strip())


def _parse_body(body: str) -> str | SkipReason:
    """Return `body` without emoticon markers, or a skip reason if it is a placeholder."""
    text = _normalize_text(body) if len(body) < MAX_PLACEHOLDER_LENGTH else ""
    if PLACEHOLDER.fullmatch(text):
        return next(reason for reason, pattern in PLACEHOLDERS.items() if pattern.fullmatch(text))
    return EMOTICON_AFFIX.sub("", body) if "(이모티콘" in body else body
