"""Imports are atomic and allow concurrent writers; they can be listed, removed and read back."""

import asyncio

import pytest
from sqlalchemy.exc import OperationalError

from bot.importer import stage
from bot.importer.pipeline import import_into_cast
from bot.importer.readers import read_chats
from bot.store import imports, staging
from bot.store.bot_accounts import add_bot_account
from bot.store.casts import get_or_create_cast, list_casts
from bot.store.database import open_database
from bot.store.imports import list_imports, remove_import
from bot.strings.history import ImportSummary
from lm.errors import UserError
from tests.bot.importer.readers.samples import get_export_path
from tests.support.import_harness import make_conversation, strip_times

CHAT = make_conversation(100)
ACCOUNT_EXPORT = get_export_path("telegram-json-whole-account")


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    for module in (stage, imports):
        monkeypatch.setattr(module, "BATCH_SIZE", 16)


def install_batch_hook(monkeypatch, hook):
    add_messages = staging.add_messages

    async def add_and_call_hook(db, rows):
        await add_messages(db, rows)
        await hook()

    monkeypatch.setattr(staging, "add_messages", add_and_call_hook)


def count_rows(harness, table):
    return harness.fetch_rows(f"SELECT count(*) FROM {table}")[0][0]


async def test_staged_import_is_invisible_and_does_not_block_writers(harness, monkeypatch):
    snapshots = []

    async def record_snapshot():
        async with harness.db.begin_write():
            snapshots.append((await harness.list_messages(), await harness.list_people()))

    install_batch_hook(monkeypatch, record_snapshot)
    await harness.import_export(CHAT)
    assert snapshots == [([], [])] * 7


@pytest.mark.parametrize(
    ("error", "expected_type"),
    [
        (OperationalError("", None, Exception("database or disk is full")), UserError),
        (asyncio.CancelledError(), asyncio.CancelledError),
    ],
)
async def test_failed_import_rolls_back_rows_and_new_cast(
    harness, monkeypatch, error, expected_type
):
    async def raise_error():
        raise error

    await harness.import_export(CHAT[:10])
    install_batch_hook(monkeypatch, raise_error)
    with pytest.raises(expected_type):
        await import_into_cast(harness.db, "work", [harness.write_whatsapp_export(CHAT)])

    assert await list_casts(harness.db) == [harness.cast]
    assert [count_rows(harness, table) for table in ("imports", "messages")] == [1, 10]


async def test_one_invalid_export_aborts_the_import(harness):
    with pytest.raises(UserError, match="empty"):
        await import_into_cast(
            harness.db, "work", [harness.write_whatsapp_export(CHAT), harness.write_file("")]
        )
    assert await list_casts(harness.db) == [harness.cast]


async def test_incomplete_import_is_erased_by_next_import(harness):
    chats = read_chats(harness.write_whatsapp_export(CHAT))
    await stage.stage_chats(harness.db, harness.cast, chats, ImportSummary())
    assert (await harness.import_export(CHAT[:40])).added == count_rows(harness, "messages") == 40


async def test_concurrent_imports_add_no_duplicates(harness):
    async with open_database(harness.directory / "data") as other:
        export = harness.write_whatsapp_export(CHAT)
        await asyncio.gather(
            harness.import_export(export), import_into_cast(other, harness.cast.name, [export])
        )
    assert await harness.list_messages() == strip_times(CHAT)


async def test_exports_in_one_import_are_deduplicated(harness):
    renamed = [(minute, name.upper(), text) for minute, name, text in CHAT[30:]]
    await import_into_cast(
        harness.db,
        None,
        [harness.write_whatsapp_export(CHAT[:60]), harness.write_whatsapp_export(renamed)],
    )
    assert await harness.list_messages() == strip_times(CHAT)


async def test_casts_are_isolated(harness):
    await harness.import_export(CHAT)
    work = await get_or_create_cast(harness.db, "work")
    _, summary = await import_into_cast(
        harness.db, work.name, [harness.write_whatsapp_export(CHAT[:50])]
    )

    assert (summary.added, len(summary.new_people)) == (50, 3)
    assert await harness.list_messages() == strip_times(CHAT)
    with pytest.raises(UserError, match="no import 1"):
        await remove_import(harness.db, work, 1)


async def test_removing_import_restores_previous_history(harness):
    await harness.import_export(CHAT[:30])
    before = await harness.get_history()
    await harness.import_export([*CHAT, (10**5, "Wren", "hello")])
    _, second = await list_imports(harness.db, harness.cast)

    assert await remove_import(harness.db, harness.cast, second.id) == (71, 30)
    assert await harness.get_history() == before and count_rows(harness, "holdings") == 0
    assert count_rows(harness, "messages") == 30


async def test_multi_chat_export_requires_selection(harness):
    with pytest.raises(UserError, match="3 chats"):
        await harness.import_export(ACCOUNT_EXPORT)
    assert (await harness.import_export(ACCOUNT_EXPORT, chats=["Quiz"])).added == 2
    assert (await harness.import_export(ACCOUNT_EXPORT, all_chats=True)).added == 5
    assert await harness.list_conversation_starts() == [0, 1, 3]


@pytest.mark.parametrize(
    ("case", "bot"),
    [("telegram-json-entities", (1002, "")), ("telegram-html-joined", (7, "Tobin"))],
)
async def test_messages_of_own_bot_account_are_skipped(harness, case, bot):
    await add_bot_account(harness.db, *bot)
    summary = await harness.import_export(get_export_path(case))
    assert "Tobin" not in [person.name for person in await harness.list_people()]
    assert "lines of bots" in summary.format_text()


async def test_dialogue_boundaries_are_preserved(harness):
    await harness.import_export(get_export_path("chitchat-lf"), format="dialogues")
    assert await harness.list_conversation_starts() == [0, 3, 5]


@pytest.mark.parametrize("limit", [0, 1, 100, 130, 1000])
async def test_history_limit_returns_last_messages(harness, limit):
    await harness.import_export(CHAT)
    await harness.import_export(make_conversation(50, seed=1, start=-(10**5)))
    all_messages = (await harness.get_history()).messages
    tail = (await harness.get_history(limit)).messages

    expected = all_messages[::-1][:limit][::-1]
    assert tail == [message._replace(opens=True) for message in expected[:1]] + expected[1:]
