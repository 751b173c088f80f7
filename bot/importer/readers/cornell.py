"""Reader for the Cornell Movie-Dialogs corpus: movie_lines.txt and movie_conversations.txt."""

import re
from collections.abc import Iterator

from bot.importer.readers.chat import ExportedChat
from bot.importer.readers.files import ExportFile
from bot.importer.readers.meta_json import fix_mojibake
from bot.importer.readers.times.date_order import DateOrder

APP_NAME = "Cornell Movie-Dialogs"
SEPARATOR = r" \+\+\+\$\+\+\+"
LINE_ROW = re.compile(
    rf"(L\d+){SEPARATOR} (u\d+){SEPARATOR} m\d+{SEPARATOR} (.*?){SEPARATOR} ?(.*)"
)
CONVERSATION_ROW = re.compile(rf"u\d+{SEPARATOR} u\d+{SEPARATOR} m\d+{SEPARATOR} \[(.*)\]")
LINE_ID = re.compile(r"L\d+")
BOM = "\ufeff"


def can_read(head: str) -> bool:
    return bool(LINE_ROW.match(head.lstrip()) or CONVERSATION_ROW.match(head.lstrip()))


def read_chats(files: list[ExportFile], date_order: DateOrder | None) -> Iterator[ExportedChat]:
    chat = ExportedChat(APP_NAME, "Movie dialogues")
    lines_by_id: dict[str, tuple[str, ...]] = {}
    conversations: list[str] = []
    for file in files:
        for row in file.iter_lines("latin-1"):
            row = fix_mojibake(row).lstrip(BOM)  # Copies of the corpus are often UTF-8.
            line_match = LINE_ROW.match(row)
            if line_match:
                lines_by_id[line_match[1]] = line_match.groups()[1:]
                continue
            conversation_match = CONVERSATION_ROW.match(row)
            if conversation_match:
                conversations.append(conversation_match[1])
            elif row.strip():
                chat.record_unreadable(row)
    if not (lines_by_id and conversations):
        raise files[0].make_error("export_half_of_cornell")
    for line_ids in conversations:
        chat.start_dialogue()
        for line_id in LINE_ID.findall(line_ids):
            if line_id in lines_by_id:
                character_id, name, text = lines_by_id[line_id]
                chat.add_message(name, text, account=f"cornell:{character_id}")
            else:
                chat.record_unreadable(line_id)
    yield chat
