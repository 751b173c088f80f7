"""Reader for plain text with one message per line and a blank line between dialogues."""

import re
from collections.abc import Iterator

from bot.importer.readers.chat import ExportedChat
from bot.importer.readers.files import ExportFile
from bot.importer.readers.times.date_order import DateOrder

APP_NAME = "dialogue text"
SPEAKER_LINE = re.compile(r"([^\W\d_][^:：]{0,39})(?:: |：|:$)(.*)")
# Config files, mail headers and data records also have `key: value` lines. This matches their keys.
FIELD_NAME = re.compile(
    r"(?i:\b(?:name|id|type|date|time|from|subject|title|version|host|port|url|key|value|path"
    r"|status|description|author|package|address|e-?mail|phone|note|todo|step|reason|failed)\b)"
    r"|[={}<>/\[\]]|^[A-Z]\S* [a-z]{4}|(?: .*){4}"
)


def can_read(head: str) -> bool:
    """Return whether `head` is a dialogue with speaker prefixes.

    Without prefixes any prose would match, so such text is read only if the format is requested.
    """
    lines = _get_nonblank_lines(head)
    names = _extract_speakers(lines)
    field_name_count = sum(bool(FIELD_NAME.search(name)) for name in names)
    names_repeat = len(set(names)) < min(len(names), 3 + len(names) / 2)
    return (
        _has_speakers(lines)
        and names_repeat
        and field_name_count * 4 < len(names)
        and not _is_record_list(head)
    )


def _is_record_list(head: str) -> bool:
    """Return whether `head` has over 3 paragraphs with the same first key and 3+ unique keys."""
    paragraphs = [_extract_speakers(text.split("\n")) for text in head.strip().split("\n\n")]
    complete_paragraphs = paragraphs[:-1]
    if len(paragraphs) <= 3:
        return False
    if not all(2 < len(keys) == len(set(keys)) for keys in complete_paragraphs):
        return False
    return len({keys[0] for keys in complete_paragraphs}) == 1


def read_chats(files: list[ExportFile], date_order: DateOrder | None) -> Iterator[ExportedChat]:
    for file in files:
        chat = ExportedChat(APP_NAME, file.path.stem)
        if _has_speakers(_get_nonblank_lines(file.read_head())):
            _read_with_speakers(chat, file)
        else:
            _read_alternating_turns(chat, file)
            chat.add_note("dialogues_without_names")
        yield chat


def _get_nonblank_lines(head: str) -> list[str]:
    return [line for line in head.split("\n") if line.strip()]


def _extract_speakers(lines: list[str]) -> list[str]:
    return [match[1] for match in map(SPEAKER_LINE.match, lines) if match]


def _has_speakers(lines: list[str]) -> bool:
    names = _extract_speakers(lines)
    return len(names) >= 0.8 * len(lines) and 1 < len(set(names)) < max(len(names), 3)


def _read_with_speakers(chat: ExportedChat, file: ExportFile) -> None:
    name = "A"
    for line in file.iter_lines():
        if not line.strip():
            chat.start_dialogue()
            continue
        match = SPEAKER_LINE.match(line)
        if match:
            name, line = match.groups()
        chat.add_message(name, line.strip())


def _read_alternating_turns(chat: ExportedChat, file: ExportFile) -> None:
    turn_index = 0
    for line in file.iter_lines():
        if line.strip():
            chat.add_message("AB"[turn_index % 2], line.strip())
            turn_index += 1
        else:
            chat.start_dialogue()
            turn_index = 0
