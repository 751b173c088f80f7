"""Classifies files that no reader accepts, so that the error can suggest an alternative."""

import re
from collections import Counter

from bot.importer.readers.chat import ExportedChat
from bot.importer.readers.files import ExportFile, is_text
from bot.importer.readers.summary import quote_line
from lm.errors import CodedError, MessageKey


def _compile_patterns(**patterns: str) -> dict[str, re.Pattern[str]]:
    return {code: re.compile(pattern, re.DOTALL) for code, pattern in patterns.items()}


# Matched against the start of a file. Each key is a message catalog code.
UNSUPPORTED_CONTENT = _compile_patterns(
    unusable_qq=r".{0,200}(?:QQ_NT DB|Tencent MsgMgr|消息记录（此消息记录为文本格式)",
    unusable_discord_package=r'\s*"?ID"?,"?Timestamp"?,"?Contents'
    r'|\s*\[\s*\{\s*"ID":.{1,100}"Timestamp":.{1,100}"Contents":',
    unusable_discord_html=r"\s*<.*?\bchatlog__message",
    unusable_imessage_html=r'\s*<.*?<span class="timestamp">.{1,500}<span class="sender">',
    unusable_telegram_index=r'\s*<.{0,1000}<title>Exported Data</title>.*?class="sections',
    unusable_line_desktop=r"(?:\[LINE\].{0,200}?)?\d{4}\.\d\d\.\d\d \S+\n\d\d:\d\d \S",
    unusable_skype=r'\s*\{\s*"userId":.{1,200}"exportDate":',
    unusable_snapchat=r'\s*\{.{1,200}"From":.{1,100}"Media Type":',
    unusable_hangouts=r'\s*\{\s*"conversations":.{1,200}"conversation_id":',
    unusable_sms=r"\s*<.{0,1000}<smses ",
)
# Matched against the file name, for encrypted or compressed content.
UNSUPPORTED_FILE_NAMES = _compile_patterns(
    unusable_qq=r".*\.bak|Msg\d\.\d\.db",
    unusable_whatsapp_backup=r".*\.crypt\d+|ChatStorage\.sqlite|msgstore\.db",
    unusable_signal_backup=r"signal.*\.backup",
    unusable_imessage_database=r"(?:chat|sms)\.db",
    unusable_archive=r".*\.(?:7z|rar|t?gz|tar|xz|bz2|zip)",
    unusable_document=r".*\.(?:pdf|doc)",
)
OFFICE_MEMBERS = {"xl/workbook.xml": "unusable_workbook", "word/document.xml": "unusable_document"}
LOG_LEVELS = "TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR|FATAL|CRITICAL|SEVERE"
LOG_LEVEL = re.compile(rf"\b(?:{LOG_LEVELS})\b|^\W*(?i:{LOG_LEVELS})\W*$")
LOG_COLUMN = re.compile(
    r'(?i)[^\n]{0,300}?"(?:level|levelname|severity)" ?:'
    r'|(?:[^\n{]{0,300}[,;\t])?"?(?:level|levelname|severity)"?[,;\t\n]'
)
LOG_LINE = re.compile(
    rf".{{0,80}}?\b(?:(?:{LOG_LEVELS})\b|(?i:{LOG_LEVELS}):|HTTP/\d|level=|\w{{1,30}}\[\d+\]:)"
)
CONTENT_TYPES = _compile_patterns(
    looks_like_page=r"\s*<[a-zA-Z!?]",
    looks_like_data=r'\s*(?:\[\s*)*(?:\{\s*["}]|["\]]|\d+\s*,)',
    looks_like_timed_lines=r"\W*(?:\d{1,4}[-/.]\d\d?[-/.]\d|\d\d?:\d\d)",
)


def detect_unsupported_format(file: ExportFile, head: str) -> CodedError | None:
    """Return the error for `file` if `head` matches a known but unsupported export format."""
    for code, pattern in UNSUPPORTED_CONTENT.items():
        if pattern.match(head):
            return file.make_error(code)
    return None


def is_log(chat: ExportedChat) -> bool:
    """Return whether `chat` was parsed from a program log.

    Logs have timestamps and `LEVEL: text` lines, so the WhatsApp and dialogue readers accept them.
    """
    if not len(chat):
        return bool(LOG_LINE.match(chat.first_unreadable_line))
    message_counts = Counter(chat.speakers)
    log_line_count = sum(
        message_counts[speaker]
        for speaker, sender in enumerate(chat.senders)
        if LOG_LEVEL.search(sender.label)
    )
    return log_line_count > 0.8 * len(chat)


def make_unsupported_error(files: list[ExportFile]) -> CodedError:
    """Return the most specific error for `files`, none of which produced a chat."""
    largest_files = sorted(files, key=lambda file: -file.size)[:1000]
    heads = []
    for file in largest_files:
        head = file.read_head()
        if head.strip():
            heads.append((file, head))
    for file, head in heads:
        if str(file.path) in OFFICE_MEMBERS:
            return CodedError(OFFICE_MEMBERS[str(file.path)], file=file.container_name)
        if head.startswith("%PDF") and len(heads) == 1:
            return file.make_error("unusable_document")
        if is_text(head):
            continue
        for code, pattern in UNSUPPORTED_FILE_NAMES.items():
            if pattern.fullmatch(file.path.name):
                return file.make_error(code)
    for file, head in heads:
        if is_text(head):
            return _make_unknown_text_error(file, head)
    if not heads:
        return CodedError("export_empty")
    if len(heads) == 1:
        file, _ = heads[0]
        return file.make_error("export_not_text")
    return CodedError("export_without_text", count=len(files))


def _make_unknown_text_error(file: ExportFile, head: str) -> CodedError:
    lines = [(number, line) for number, line in enumerate(head.split("\n"), 1) if line.strip()]
    line_number, first_line = lines[0]
    log_line_count = sum(bool(LOG_LINE.match(line)) for _, line in lines)
    if LOG_COLUMN.match(head) or log_line_count * 2 > len(lines):
        content_type = "looks_like_log"
    elif re.fullmatch(r'[\w" ]{1,30}([,;\t|][\w" ]{1,30})+', first_line) and ", " not in first_line:
        return file.make_error(
            "export_unknown_table", line=line_number, text=quote_line(first_line)
        )
    else:
        matching_codes = (code for code, pattern in CONTENT_TYPES.items() if pattern.match(head))
        content_type = next(matching_codes, "looks_like_text")
    return file.make_error(
        "export_unknown",
        line=line_number,
        text=quote_line(first_line),
        kind=MessageKey(content_type),
    )
