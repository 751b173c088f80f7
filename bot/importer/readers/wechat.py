"""Reader for WeChat CSV from WeClone, WeFlow or WeChatMsg (MemoTrace)."""

import json
import re
from collections.abc import Iterator
from functools import partial

from bot.importer.readers.chat import ExportedChat, QuotedText, SkipReason
from bot.importer.readers.csv_table import CsvRow, CsvTable, find_table
from bot.importer.readers.files import ExportFile
from bot.importer.readers.tabular import OWNER_LABEL, ChatRegistry, parse_time_cell
from bot.importer.readers.times.date_order import DateOrder
from bot.importer.readers.times.timestamp_parser import TimestampParser

APP_NAME = "WeChat"
PEER_LABEL = "Them"
TEXT_TYPES = {"文本", "引用回复", "引用消息", "text", "quote", "reply", "1"}
# WeClone's or MemoTrace's quote at the end of a reply. Groups: the quoted sender and text.
QUOTE = re.compile(
    r"(?:(?:\A|\n\n)\[引用\]\(\d[^()\n]{5,30}\)|(?:\A|\n)引用[：:])(?:([^:\n]{0,100}): ?)?(.*)",
    re.DOTALL,
)
TIME_COLUMNS = ("strtime", "createtime")
MEMOTRACE_COLUMNS = {"类型": "typename", "发送人": "talker", "时间": "strtime", "内容": "msg"}
SKIP_REASONS = {
    **dict.fromkeys(("系统通知", "系统消息", "拍一拍", "system", "10000"), SkipReason.NOTICE),
    **dict.fromkeys(("消息撤回", "撤回消息", "10002"), SkipReason.DELETED),
    **dict.fromkeys(("位置", "位置分享", "location", "48"), SkipReason.LOCATION),
    **dict.fromkeys(("语音通话", "音视频通话", "call", "voip", "50"), SkipReason.CALL),
    **dict.fromkeys(("合并转发的聊天记录", "forward"), SkipReason.FORWARD),
}


def can_read(head: str) -> bool:
    return _find_table(head) is not None


def _find_table(head: str) -> CsvTable | None:
    def is_header(column_names: list[str]) -> bool:
        names = set(column_names)
        has_type = bool(names & {"typename", "type"})
        has_text = bool(names & {"msg", "content", "strcontent"})
        has_time = not names.isdisjoint(TIME_COLUMNS)
        is_memotrace = names >= MEMOTRACE_COLUMNS.keys()
        return is_memotrace or ("issender" in names and has_type and has_text and has_time)

    table = find_table(head, is_header)
    return table and table._replace(key_aliases=MEMOTRACE_COLUMNS)


def read_chats(files: list[ExportFile], date_order: DateOrder | None) -> Iterator[ExportedChat]:
    chats = ChatRegistry(APP_NAME)
    timestamp_parser = TimestampParser(date_order)
    for file in files:
        table = _find_table(file.read_head())
        if not table:
            continue
        peer_names = {
            _get_sender_name(row) for _, row in table.iter_rows(file) if not _is_outgoing(row)
        }
        default_chat = chats.get_or_create(file.path.stem, scope=file.path)
        add_row = partial(
            _add_row,
            chats=chats,
            default_chat=default_chat,
            timestamp_parser=timestamp_parser,
            peer_names=peer_names,
        )
        table.add_rows(file, add_row, default_chat)
    yield from chats.finalize_chats(timestamp_parser)


def _is_outgoing(row: CsvRow) -> bool:
    return _normalize_code(row.get("issender", "")) in ("1", "true")


def _normalize_code(cell: str) -> str:
    return cell.strip().casefold().removesuffix(".0")


def _get_sender_name(row: CsvRow) -> str:
    return row.get("talker") or row.get("remark") or row.get("nickname") or row.get("sender") or ""


def _add_row(
    row: CsvRow,
    chats: ChatRegistry,
    default_chat: ExportedChat,
    timestamp_parser: TimestampParser,
    peer_names: set[str],
) -> None:
    chat = default_chat
    if row.get("roomname"):
        chat = chats.get_or_create(row["roomname"])
        chat.container = APP_NAME
    message_type = _normalize_code(row.get("typename") or row["type"])
    if message_type not in TEXT_TYPES:
        chat.record_skip(SKIP_REASONS.get(message_type, SkipReason.MEDIA))
        return
    text = row.get("msg") or row.get("strcontent") or row.get("content") or ""
    if "msg" not in row and "content" in row and text.startswith('{"'):
        text = json.loads(text)["msg"]
    quote = None
    match = None if message_type in ("文本", "text", "1") else QUOTE.search(text)
    if match:
        text = text[: match.start()]
        quote = QuotedText(match[2], match[1] or "")
    name = _get_sender_name(row)
    if _is_outgoing(row) and (not name or name in peer_names):
        name = OWNER_LABEL  # Some exporters put the peer's name on outgoing rows too.
    time = parse_time_cell(next(filter(None, map(row.get, TIME_COLUMNS)), None), timestamp_parser)
    chat.add_message(name or PEER_LABEL, text, time, reply_to=quote)
