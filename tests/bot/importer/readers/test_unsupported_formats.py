"""Unsupported files raise an error that names their type, and every reader enforces the limits."""

import re
import zipfile
from pathlib import Path

import pytest

import bot.importer.readers
from bot.importer.readers import limits, read_chats
from bot.importer.readers.unsupported_formats import (
    CONTENT_TYPES,
    UNSUPPORTED_CONTENT,
    UNSUPPORTED_FILE_NAMES,
)
from lm.errors import MessageKey, UserError
from tests.bot.importer.readers.samples import get_export_path, read_single_chat

ESSAY = "It rained all week.\nNobody minded.\n\nThen it stopped.\nWe went out.\n"
LOG = "{0}INFO: started\n{0}DEBUG: read 3 rows\n{0}INFO: done\n{0}ERROR: no disk\n"
UNSUPPORTED_INPUTS = {
    "essay": (ESSAY, "prose.*--format dialogues"),
    "diary that quotes a line": (ESSAY + "13/03/2024, 21:05 - Mira: hi\n", "prose"),
    "log": (LOG.format(""), "a program's log"),
    "log like iOS": (LOG.format("[2024-03-13 21:05:07] "), "a program's log"),
    "log like Android": (LOG.format("2024-03-13 21:05:07 - app - "), "a program's log"),
    "log without colons": ("2024-03-13 21:05:07 - INFO - up\n" * 3, "a program's log"),
    "log in lower case": (LOG.format("").lower(), "a program's log"),
    "log as JSON": ('{"name":"app","level":30,"msg":"up"}\n' * 3, "a program's log"),
    "log as CSV": ("time,level,name,message\n2024-03-13,3,app,up\n", "a program's log"),
    "records": ("name: Ada\nage: 3\n\nname: Bo\nage: 4\n", "prose or notes"),
    "other records": ("Breed: pug\nColour: tan\nAge: 3\n\n" * 4, "prose or notes"),
    "IRC": ("[21:05] <mira> hi\n[21:06] <tobin> yo\n\n[21:07] <mira> so\n", "another app's chat"),
    "web page": ("<!DOCTYPE html>\n<p>hi</p>\n", "web page"),
    "other JSON": ('{"rooms": [1, 2]}', "JSON of another kind"),
    "QQ": ("消息记录（此消息记录为文本格式，不支持重新导入）\n\n消息对象:阿树\n", "QQ.*CSV"),
    "QQ's database": ("SQLite header 3\0" + "\0" * 16 + "QQ_NT DB" + "\0" * 99, "QQ"),
    "Discord's package": ("ID,Timestamp,Contents,Attachments\n1,2024,hi,\n", "your own side"),
    "Discord's HTML": ('<html><div class="chatlog__message">', "JSON as the format"),
    "LINE on a computer": ("2024.03.09 Saturday\n21:05 Mira Voss hi\n", "on a phone"),
    "Snapchat": ('{"mira": [{"From": "mira", "Media Type": "TEXT", "Content": "hi"}]}', "Snapchat"),
    "a date in no language": (
        "# WhatsApp Chat Export: A\n\n## 9 Blorp 2024\n\n[9:05] **Mira:** hi\n",
        "date that cannot be read.*9 Blorp",
    ),
}


@pytest.mark.parametrize("input_name", UNSUPPORTED_INPUTS)
def test_unsupported_file_is_classified_by_content(input_name, tmp_path):
    content, expected_error = UNSUPPORTED_INPUTS[input_name]
    with pytest.raises(UserError, match=expected_error):
        read_single_chat(tmp_path, content)


@pytest.mark.parametrize(
    ("name", "expected_error"),
    [
        ("a.bak", "QQ"),
        ("msgstore.db.crypt15", "Export chat"),
        ("chat.db", "-f txt"),
        ("a.tgz", "un"),
    ],
)
def test_binary_backup_is_classified_by_file_name(name, expected_error, tmp_path):
    (tmp_path / name).write_bytes(bytes(range(256)))
    with pytest.raises(UserError, match=f"{name} .*{expected_error}"):
        read_chats(tmp_path / name)


def test_discord_data_package_is_rejected_despite_readable_files(tmp_path):
    with zipfile.ZipFile(tmp_path / "package.zip", "w") as package:
        package.writestr("activity/events.json", '{"name": "open", "content": "app"}\n')
        package.writestr("messages/c1/messages.json", '[{"ID": 1, "Timestamp": 2, "Contents": ""}]')
    with pytest.raises(UserError, match="DiscordChatExporter"):
        read_chats(tmp_path / "package.zip")


def test_explicit_format_overrides_detection_or_raises_on_mismatch(tmp_path):
    (tmp_path / "a").write_text("time,level,name,message\n,3,Mira,up\n", encoding="utf-8")
    assert [message.text for message in read_chats(tmp_path / "a", format="csv")[0]] == ["up"]
    with pytest.raises(UserError, match="not line but imessage"):
        read_chats(get_export_path("imessage-txt"), format="line")
    with pytest.raises(UserError, match=r"no format called icq.*dialogues"):
        read_chats(tmp_path / "a", format="icq")


@pytest.mark.parametrize(
    "text",
    [
        "".join(
            f"13/03/2024, 21:05 - {name}: hi\n" for name in ("Hotel INFO", "Hotel INFO", "Mira")
        ),
        '{"sender": "Mira", "text": "level"}',
    ],
)
def test_chat_with_log_keywords_is_not_classified_as_a_log(text, tmp_path):
    assert list(read_single_chat(tmp_path, text))[-1].sender == "Mira"


def read_largest_file(case):
    export = get_export_path(case)
    files = export.rglob("*.*") if export.is_dir() else [export]
    return max((file.read_text(encoding="utf-8") for file in files), key=len)


MESSAGE_SUBSTRINGS = {
    "imessage-txt": "too late",
    "line-english": "next week",
    "kakaotalk-windows": "내일은",
    "kakaotalk-mac-csv": "토요일에",
    "discord-txt": "@Tobin",
    "discord-csv": "clear nights",
    "signal-export-markdown": "call me",
    "whatsapp-markdown": "save me",
    "signal-desktop-jsonl": "until Sunday",
    "google-chat-takeout": "your desk",
    "messenger-html": "plot 9",
}


@pytest.mark.parametrize("case", MESSAGE_SUBSTRINGS)
@pytest.mark.parametrize(
    "limit", ["MAX_MESSAGES", "MAX_SENDERS", "MAX_FILE_BYTES", "MAX_LINE_CHARS"]
)
def test_each_reader_enforces_the_limits(case, limit, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, limit, 5000 if limit == "MAX_LINE_CHARS" else 1)
    line_end = "\\n" if read_largest_file(case).startswith("{") else "\n"
    with pytest.raises(UserError, match=r" over \d"):
        read_single_chat(
            tmp_path,
            read_largest_file(case).replace(MESSAGE_SUBSTRINGS[case], f"a{line_end}" * 5000),
        )


@pytest.mark.parametrize(
    ("case", "old", "new"),
    [
        ("signal-desktop-jsonl", '"we wait until Sunday"', "[" * 200_000),
        ("google-chat-takeout", '"it is on your desk"', "[" * 200_000),
        ("messenger-html", "plot 9", "<div>" * 10_000),
        ("telegram-json-rich-message", '"stove"', "[" * 2000 + "]" * 2000),
    ],
    ids=lambda value: value[:20],
)
def test_deep_nesting_is_rejected(case, old, new, tmp_path):
    with pytest.raises(UserError, match="nested too deeply"):
        read_single_chat(tmp_path, read_largest_file(case).replace(old, new))


def test_every_error_code_has_a_catalog_entry():
    source = "".join(
        path.read_text("utf-8") for path in Path(bot.importer.readers.__file__).parent.rglob("*.py")
    )
    codes = re.findall(r'(?:MessageKey|CodedError|\.make_error|\.add_note)\(\s*"(\w+)"', source)
    assert len(codes) > 50
    assert {
        *codes,
        *UNSUPPORTED_CONTENT,
        *UNSUPPORTED_FILE_NAMES,
        *CONTENT_TYPES,
    } <= MessageKey.templates.keys()
