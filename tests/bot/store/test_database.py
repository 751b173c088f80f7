import asyncio
import sqlite3
import sys
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import insert, select

from bot.store.casts import DEMO_CAST_NAME, find_cast, get_or_create_cast
from bot.store.database import open_database
from bot.store.tables import metadata
from bot.store.tables.base import casts
from lm.errors import UserError


async def test_migrations_match_table_metadata(tmp_path):
    async with open_database(tmp_path) as db, db.begin_read() as connection:
        context = await connection.run_sync(MigrationContext.configure)
        assert await connection.run_sync(lambda _: compare_metadata(context, metadata)) == []
        assert (await connection.exec_driver_sql("PRAGMA journal_mode")).scalar() == "wal"
        assert (await connection.exec_driver_sql("PRAGMA foreign_keys")).scalar() == 1


async def test_repeated_query_reads_latest_commit(tmp_path):
    async with open_database(tmp_path) as db:
        for count in range(3):
            assert [row.name for row in await db.fetch_all(select(casts))] == list("ab"[:count])
            await get_or_create_cast(db, "abc"[count])
        assert await db._try_checkpoint()  # the reader has no open transaction


async def test_newer_schema_is_rejected(tmp_path):
    async with open_database(tmp_path):
        pass
    with closing(sqlite3.connect(tmp_path / "soundalike.db")) as file, file:
        file.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(UserError, match="newer soundalike"):
        async with open_database(tmp_path):
            pass


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX permissions")
async def test_data_files_have_owner_only_permissions(tmp_path):
    (tmp_path / "data").mkdir(mode=0o755)
    async with open_database(tmp_path / "data") as db:
        await get_or_create_cast(db, None)
        for paths in tmp_path.glob("data/**/*"), [tmp_path / "data"]:
            assert {file.stat().st_mode & 0o077 for file in paths} == {0}


async def test_default_cast_skips_demo_and_must_be_unambiguous(tmp_path):
    async with open_database(tmp_path) as db:
        demo = await get_or_create_cast(db, DEMO_CAST_NAME)
        assert await find_cast(db, None) == demo
        user_cast = await get_or_create_cast(db, None)
        assert user_cast != demo and await find_cast(db, None) == user_cast
        await get_or_create_cast(db, "work")
        with pytest.raises(UserError, match="several casts"):
            await get_or_create_cast(db, None)
        with pytest.raises(UserError, match="no cast named wrok"):
            await find_cast(db, "wrok")


async def test_connections_recover_from_cancelled_or_failed_calls(tmp_path):
    insert_cast = insert(casts).values(name="lost", key="k")
    select_names = select(casts.c.name)
    async with open_database(tmp_path) as db:
        for step_count in range(30):
            for call in db.fetch_all(select_names), db.execute_write(insert_cast, insert_cast):
                task = asyncio.create_task(call)
                for _ in range(step_count):
                    await asyncio.sleep(0)
                task.cancel()
                await asyncio.gather(task, return_exceptions=True)
        await db.execute_write(insert_cast.values(name="kept"))
        assert await db.fetch_all(select_names) == [("kept",)]


async def test_partially_read_stream_does_not_block_checkpoint(tmp_path):
    async with open_database(tmp_path) as db:
        await db.execute_write(*(insert(casts).values(name=name, key=name) for name in "abcdefgh"))
        async with db.begin_read() as connection:
            async with connection.stream(select(casts.c.name)) as result:
                assert await result.fetchone() == ("a",)
            assert await db._try_checkpoint()
