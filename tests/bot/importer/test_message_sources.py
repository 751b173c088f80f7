"""The history is the union of the current imports: each message once, in its newest revision."""

import random
import sqlite3
from contextlib import closing, contextmanager

import pytest

from bot.importer.readers import DateOrder
from bot.store.casts import find_cast
from bot.store.database import open_database
from bot.store.history import get_history_time_range
from bot.store.imports import (
    confirm_provisional,
    discard_provisional_imports,
    list_imports,
    remove_import,
)
from bot.store.migrate import _create_sync_engine, _upgrade_schema
from bot.store.people import link_person
from tests.support.import_harness import ImportHarness, make_conversation, strip_times

CHAT = make_conversation(100)
DEVICES = [({}, 0), ({"Mira": "Mum", "Tobin": "T. Ash"}, 120)]


async def remove_import_by_id(harness, import_id):
    return await remove_import(harness.db, harness.cast, import_id)


async def list_import_ids(harness):
    return [record.id for record in await list_imports(harness.db, harness.cast)]


@pytest.mark.parametrize("seed", [0, 1, 2, 28])
async def test_history_is_consistent_after_random_imports_and_removals(harness, seed):
    rng = random.Random(seed)
    days = [make_conversation(12, 100 * seed + day, start=day * 20_000) for day in range(8)]
    days[0][:3] = [(0, name, f"I am {name}") for name in ("Mira", "Tobin", "Quill")]
    edited = {(day, rng.randrange(12)): rng.randint(day + 1, 8) for day in range(8)}
    edited = {key: end for key, end in edited.items() if key[0]}

    def get_day_lines(day, end):
        """Return the lines of `day` as they appear in an export that ends before day `end`."""
        return [
            (minute, name, f"edited {day}" if end >= edited.get((day, index), 9) else text)
            for index, (minute, name, text) in enumerate(days[day])
        ]

    await harness.import_export(get_day_lines(0, 1))  # registers both devices' labels up front
    names, offset = DEVICES[1]
    await harness.import_export(
        [
            (minute + offset, names.get(sender, sender), text)
            for minute, sender, text in get_day_lines(0, 1)
        ]
    )
    periods = dict.fromkeys(await list_import_ids(harness), range(1))
    for _ in range(9):
        if periods and rng.random() < 0.4:
            import_id = rng.choice(list(periods))
            await remove_import_by_id(harness, import_id)
            del periods[import_id]
        else:
            period = range(*sorted(rng.sample(range(9), 2)))
            names, offset = rng.choice(DEVICES)
            export = [line for day in period for line in get_day_lines(day, period.stop)]
            export = [
                (minute + offset, names.get(sender, sender), text)
                for minute, sender, text in export
            ]
            is_preview = rng.random() < 0.3
            await harness.import_export(export, provisional=is_preview)
            if is_preview:
                await rng.choice([confirm_provisional, discard_provisional_imports])(harness.db)
            periods = {
                import_id: periods.get(import_id, period)
                for import_id in await list_import_ids(harness)
            }
        ends = [
            max((span.stop for span in periods.values() if day in span), default=0)
            for day in range(8)
        ]
        expected = [line for day, end in enumerate(ends) if end for line in get_day_lines(day, end)]
        assert sorted(await harness.list_messages()) == sorted(strip_times(expected))


async def test_subset_import_retains_its_messages_when_superset_is_removed(harness):
    await harness.import_export(CHAT)
    assert (await harness.import_export(CHAT[20:60])).added == 0
    assert await remove_import_by_id(harness, 1) == (60, 40)
    assert await harness.list_messages() == strip_times(CHAT[20:60])


@pytest.mark.parametrize("is_dated", [True, False])
@pytest.mark.parametrize("truncated_first", [True, False])
async def test_truncated_message_is_replaced_by_complete_text(harness, is_dated, truncated_first):
    complete, truncated = (
        [*CHAT, (10**5, "Mira", text)] for text in ("see you at six", "see you a")
    )
    for lines in (truncated, complete) if truncated_first else (complete, truncated):
        summary = await harness.import_export(
            lines if is_dated else harness.write_undated_export(lines)
        )
    assert (
        await harness.list_messages() == strip_times(complete)
        and "Edited or cut short: 1" in summary.format_text()
    )
    assert harness.fetch_rows("SELECT id FROM messages WHERE text LIKE 'see you%'") == [(101,)]


async def test_discarded_preview_leaves_dates_and_links_unchanged(harness):
    export = harness.write_file("".join(f"3/4/24, 10:0{n} - Mira: line {n}\n" for n in range(3)))
    await harness.import_export(export)
    before = await harness.get_history(), await harness.list_people()
    for end_preview in discard_provisional_imports, confirm_provisional:
        await harness.import_export(export, date_order=DateOrder.MDY, provisional=True)
        assert (await get_history_time_range(harness.db, harness.cast))[0].month == 3
        assert (await harness.get_history()) == before[0]
        await end_preview(harness.db)
        await harness.import_export(
            harness.write_telegram_export([(10**6, ("Mira", 5), "hi")]), provisional=True
        )
        await end_preview(harness.db)
        if end_preview is discard_provisional_imports:
            assert (await harness.get_history(), await harness.list_people()) == before
    assert (await harness.get_history()).messages[0].time.month == 3
    mira = await harness.get_person("Mira")
    assert mira.telegram_id == 5
    await link_person(harness.db, harness.cast, mira, None)
    await harness.import_export(harness.write_telegram_export([(10**7, ("Mira", 5), "again")]))
    assert (await harness.get_person("Mira")).telegram_id is None


@contextmanager
def copy_to_old_schema(harness, directory, revision):
    """Copy the history to a new database at `revision`, and yield a connection to that."""
    directory.mkdir()
    with _create_sync_engine(directory / "soundalike.db").begin() as connection:
        _upgrade_schema(connection, revision)
    with closing(sqlite3.connect(directory / "soundalike.db")) as file, file:
        file.execute("ATTACH ? AS new", (str(harness.db.file),))
        for table in "casts", "people", "imports", "senders", "messages":
            columns = ", ".join(row[1] for row in file.execute(f"PRAGMA main.table_info({table})"))
            file.execute(f"INSERT INTO main.{table} SELECT {columns} FROM new.{table}")
        yield file


async def test_migration_reverses_only_discord_chats_stored_newest_first(harness, tmp_path):
    for lines in CHAT, make_conversation(30, seed=1):
        await harness.import_export(lines)
    with copy_to_old_schema(harness, tmp_path / "old", "0006") as file:
        file.execute("UPDATE main.imports SET app = 'Discord'")
        file.execute("UPDATE main.messages SET position = 100 - position WHERE chat = 1")
    async with open_database(tmp_path / "old") as db:
        migrated = ImportHarness(db, await find_cast(db, None), tmp_path)
        assert await migrated.get_history() == await harness.get_history()


async def test_migration_backfills_message_sources_of_old_imports(harness, tmp_path):
    other = make_conversation(30, seed=1)
    for lines in CHAT[:20], CHAT[40:80], other, CHAT:
        await harness.import_export(lines)
    old_directory = tmp_path / "old"
    with copy_to_old_schema(harness, old_directory, "0002") as file:
        file.execute("DELETE FROM main.senders WHERE import_id > 4")  # 0002 has no part_of rows
        file.execute("DELETE FROM main.imports WHERE id > 4")
    async with open_database(old_directory) as db:
        migrated = ImportHarness(db, await find_cast(db, None), tmp_path)
        assert await migrated.get_history() == await harness.get_history()
        for import_id in 1, 2, 3:
            await remove_import_by_id(migrated, import_id)
        assert sorted(await migrated.list_messages()) == sorted(strip_times(CHAT))
        await remove_import_by_id(migrated, 4)
        assert await migrated.list_messages() == []
