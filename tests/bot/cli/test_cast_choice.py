"""A different chat joins a cast only by an explicit choice."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bot.cli.main import app
from tests.support.factories import make_history, to_whatsapp_export

CLUB = "WhatsApp Chat with Book club.txt"


@pytest.fixture
def run_cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, count, seed in ("private.txt", 40, 0), (CLUB, 30, 1), ("later.txt", 50, 1):
        Path(name).write_bytes(to_whatsapp_export(make_history(count, seed)))

    def run_cli(*arguments, input=None):
        result = CliRunner().invoke(
            app, ["--data-dir", "data", *arguments], input=input, catch_exceptions=False
        )
        assert result.exit_code == 0, result.output
        return result.stdout

    run_cli("import", "private.txt")
    return run_cli


def test_different_chat_gets_own_cast_which_receives_its_later_exports(run_cli):
    assert "soundalike --cast book-club chat" in run_cli("import", CLUB)
    assert "Added 20 new" in run_cli("import", "later.txt")
    assert run_cli("casts") == "default: 2 people, 40 messages\nbook-club: 2 people, 50 messages\n"


@pytest.mark.parametrize(("shared_count", "expected_cast_count"), [(40, 1), (6, 1), (0, 2)])
def test_later_export_joins_cast_if_it_overlaps(run_cli, shared_count, expected_cast_count):
    lines = to_whatsapp_export(make_history(100)).splitlines(keepends=True)
    Path("next.txt").write_bytes(b"".join(lines[40 - shared_count : 50]))
    assert "Added 10 new" in run_cli("import", "next.txt")
    assert len(run_cli("casts").splitlines()) == expected_cast_count


def test_later_export_with_same_chat_id_joins_cast_without_overlap(run_cli):
    for start in 0, 30:
        rows = [
            {
                "id": index,
                "type": "message",
                "date": f"2025-01-01T10:{index:02}:00",
                "from": ("Mira", "Tobin")[index % 2],
                "from_id": f"user{index % 2 + 1}",
                "text": f"line {index}",
            }
            for index in range(start, start + 30)
        ]
        export = {"name": "Hikers", "type": "private_supergroup", "id": 77, "messages": rows}
        Path("result.json").write_text(json.dumps(export), encoding="utf-8")
        run_cli("import", "result.json")
    assert run_cli("casts") == "default: 2 people, 40 messages\nhikers: 2 people, 60 messages\n"


@pytest.mark.parametrize(
    "arguments",
    [
        ["import", CLUB, "--same-cast"],
        ["--cast", "default", "import", CLUB],
        ["import", "private.txt", CLUB],
    ],
)
def test_explicit_choice_adds_different_chat_to_cast(run_cli, arguments):
    run_cli(*arguments)
    assert run_cli("casts") == "default: 2 people, 70 messages\n"


@pytest.mark.parametrize(("answers", "expected_cast_count"), [("\n", 2), ("7\n2\n", 1)])
def test_terminal_prompt_defaults_to_new_cast(run_cli, monkeypatch, answers, expected_cast_count):
    monkeypatch.setattr("typer.testing._NamedTextIOWrapper.isatty", lambda _: True, raising=False)
    run_cli("import", CLUB, input=answers)
    assert len(run_cli("casts").splitlines()) == expected_cast_count


def test_cast_without_imports_accepts_any_chat(run_cli):
    run_cli("imports", "remove", "1")
    run_cli("import", CLUB)
    assert run_cli("casts") == "default: 2 people, 30 messages\n"


def test_new_cast_omits_person_who_was_forgotten_in_another(run_cli):
    with closing(sqlite3.connect("data/soundalike.db")) as db:
        with db:
            db.execute("UPDATE people SET forgotten = 1, excluded = 1 WHERE name = 'bo'")
        assert "forgotten people wrote was left out" in run_cli("import", CLUB)
        query = (
            "SELECT DISTINCT label FROM messages JOIN senders ON senders.id = sender_id "
            "WHERE import_id = 2 AND text != ''"
        )
        assert db.execute(query).fetchall() == [("Ada Loud",)]
