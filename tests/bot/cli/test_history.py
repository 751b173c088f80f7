import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from bot.cli.main import app
from tests.bot.importer.readers.samples import (
    AUTODETECTED_CASES,
    get_export_path,
    load_expected_rows,
)

GERMAN_EXPORT = get_export_path("whatsapp-android-german")
ACCOUNT_EXPORT = get_export_path("telegram-json-whole-account")


@pytest.mark.parametrize("case", AUTODETECTED_CASES)
def test_inspect_jsonl_prints_expected_messages(case):
    output = CliRunner().invoke(app, ["inspect", str(get_export_path(case)), "--jsonl"]).stdout
    rows = map(json.loads, output.rstrip("\n").split("\n"))
    assert [(row["sender"], row["text"], row["time"]) for row in rows] == load_expected_rows(case)


def test_inspect_prints_summary_without_creating_data_directory(program):
    assert program.run("inspect", GERMAN_EXPORT).stdout.splitlines() == [
        "input (WhatsApp): 7 text messages, 2024-03-09 to 2024-03-29",
        "         4  Jördis",
        "         3  Malte K",
        "Skipped: notices 1, media and stickers 1, deleted messages 1, locations 1.",
    ]
    assert not program.data_dir.exists()


def test_inspect_does_not_import_heavy_dependencies():
    command = [sys.executable, "-X", "importtime", "-m", "bot", "inspect", GERMAN_EXPORT]
    log = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stderr
    imported_modules = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in imported_modules
    assert not imported_modules & {"sqlalchemy", "numpy", "torch", "lxml", "babel"}


def test_multi_chat_export_requires_chat_option(program):
    assert "\n2. Quiz (Telegram): 2 text messages" in program.run("inspect", ACCOUNT_EXPORT).stdout
    assert "--chat" in program.run("import", ACCOUNT_EXPORT, check=False).stderr
    assert (
        "New people: Quill, Mira Voss." in program.run("import", ACCOUNT_EXPORT, "--chat", 2).stdout
    )


def test_inspect_jsonl_output_preserves_chat_boundaries(program):
    jsonl_output = program.run("inspect", ACCOUNT_EXPORT, "--jsonl").stdout
    (program.working_directory / "all.jsonl").write_text(jsonl_output, encoding="utf-8")
    assert "3 chats" in program.run("import", "all.jsonl", check=False).stderr


def test_imports_are_listed_and_removed(program):
    program.run("import", GERMAN_EXPORT, get_export_path("slack-zip"))
    assert "general (Slack): added 5 messages" in program.run("imports").stdout
    assert "Removed 5 messages" in program.run("imports", "remove", 2).stdout
    assert program.run("casts").stdout == "default: 2 people, 7 messages\n"


def test_import_accepts_format_and_me_options(program):
    (program.working_directory / "talk.txt").write_bytes(b"Me: soup?\nBo: yes\nMe: good\n")
    result = program.run("import", "talk.txt", "--format", "dialogues", "--me", "Ann")
    assert "New people: Ann, Bo." in result.stdout
    assert "whatsapp" in program.run("import", "talk.txt", "--format", "x", check=False).stderr


def test_import_skips_configured_bot_before_first_run(program):
    program.write_config(telegram={"token": "1002:" + "a" * 35})
    assert (
        "lines of bots 3" in program.run("import", get_export_path("telegram-json-entities")).stdout
    )
