"""Access to the model-written exports in cases/, and helpers that read test input."""

import json
from pathlib import Path

from bot.importer.readers import DateOrder, ExportedChat, read_chats

CASES_DIRECTORY = Path(__file__).parent / "cases"
ALL_CASES = sorted(directory.name for directory in CASES_DIRECTORY.iterdir() if directory.is_dir())
EXPLICIT_FORMATS = {"chitchat-lf": "dialogues"}  # These formats are not detected from content.
AUTODETECTED_CASES = [case for case in ALL_CASES if case not in EXPLICIT_FORMATS]

MessageRow = tuple[str, str, str | None]


def get_export_path(case: str) -> Path:
    return next((CASES_DIRECTORY / case).glob("input*"))


def read_case(case: str, path: Path | None = None) -> list[ExportedChat]:
    """Read the export of `case`, or the copy of it at `path`."""
    return read_chats(path or get_export_path(case), format=EXPLICIT_FORMATS.get(case))


def load_expected_rows(case: str) -> list[MessageRow]:
    rows = map(json.loads, (CASES_DIRECTORY / case / "expected.jsonl").read_bytes().splitlines())
    return [(row["sender"], row["text"], row["time"]) for row in rows]


def to_rows(*chats: ExportedChat) -> list[MessageRow]:
    return [
        (message.sender, message.text, message.time and message.time.isoformat())
        for chat in chats
        for message in chat
    ]


def read_single_chat(
    directory: Path, content: str | bytes, date_order: DateOrder | None = None
) -> ExportedChat:
    """Write `content` to a file in `directory`, and return the one chat read from it."""
    path = directory / "export"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    (chat,) = read_chats(path, date_order)
    return chat
