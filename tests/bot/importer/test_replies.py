"""A reply is stored as a reference, so its quote follows the message that it answers."""

import json
from datetime import timedelta

import pytest

from bot.store.erasure import erase_forgotten_text, mark_forgotten
from bot.store.imports import confirm_provisional, discard_provisional_imports, remove_import
from tests.support.import_harness import START

LINES = [(minute, ("Mira", "Tobin")[minute % 2], f"line {minute}") for minute in range(24)]


def write_export(harness, lines, targets):
    """Write a Telegram export. `targets` maps the minute of a reply to that of its target."""
    rows = [
        {
            "id": minute,
            "date": (START + timedelta(minutes=minute)).isoformat(),
            "from": name,
            "text": text,
            "reply_to_message_id": targets.get(minute),
        }
        for minute, name, text in lines
    ]
    return harness.write_file(json.dumps({"name": "Group", "messages": rows}))


async def get_quotes(harness, limit=None):
    history = await harness.get_history(limit)
    return {
        message.text: (history.names[message.quote.person], message.quote.text)
        for message in history.messages
        if message.quote
    }


async def test_history_has_the_reply_target(harness):
    await harness.import_export(write_export(harness, LINES, {23: 0}))

    assert await get_quotes(harness) == {"line 23": ("Mira", "line 0")}
    assert await get_quotes(harness, limit=1) == {"line 23": ("Mira", "line 0")}


@pytest.mark.parametrize("stored_count", [12, 24])
async def test_later_export_adds_replies_to_stored_messages(harness, stored_count):
    await harness.import_export(write_export(harness, LINES[:stored_count], {}))
    summary = await harness.import_export(write_export(harness, LINES, {3: 0, 20: 1, 23: 20}))

    assert summary.added == 24 - stored_count
    assert await get_quotes(harness) == {
        "line 3": ("Mira", "line 0"),
        "line 20": ("Tobin", "line 1"),
        "line 23": ("Mira", "line 20"),
    }


async def test_preview_adds_replies_only_when_confirmed(harness):
    await harness.import_export(LINES)
    export = write_export(harness, LINES, {3: 0})
    await harness.import_export(export, provisional=True)
    assert await get_quotes(harness) == {}
    await discard_provisional_imports(harness.db)
    assert harness.fetch_rows("SELECT * FROM replies") == []

    await harness.import_export(export, provisional=True)
    await confirm_provisional(harness.db)
    assert await get_quotes(harness) == {"line 3": ("Mira", "line 0")}


async def test_reply_remains_while_an_import_holds_it(harness):
    for lines in LINES, LINES[2:]:
        await harness.import_export(write_export(harness, lines, {3: 0, 5: 2}))
    await remove_import(harness.db, harness.cast, 1)
    assert await get_quotes(harness) == {"line 5": ("Mira", "line 2")}


async def test_quote_has_the_newest_revision_of_its_target(harness):
    await harness.import_export(write_export(harness, LINES[:20], {3: 2}))
    await harness.import_export([*LINES[:2], (2, "Mira", "edited"), *LINES[3:]])
    assert await get_quotes(harness) == {"line 3": ("Mira", "edited")}


async def test_forgotten_person_is_not_quoted(harness):
    await harness.import_export(write_export(harness, LINES, {3: 0, 5: 1}))
    await mark_forgotten(harness.db, harness.cast, await harness.get_person("Mira"))
    assert await get_quotes(harness) == {"line 5": ("Tobin", "line 1")}
    await erase_forgotten_text(harness.db)
    assert await get_quotes(harness) == {"line 5": ("Tobin", "line 1")}


async def test_reply_never_references_another_stored_chat(harness):
    for lines in LINES[:12], LINES[12:]:
        await harness.import_export(lines)
    await harness.import_export(write_export(harness, LINES, {3: 0, 15: 0, 17: 12}))
    assert await get_quotes(harness) == {
        "line 3": ("Mira", "line 0"),
        "line 17": ("Mira", "line 12"),
    }
