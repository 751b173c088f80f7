"""The upgrade stores, for each chat, the circle that earlier releases inferred."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from bot.store.casts import find_cast
from bot.store.chats import Chat
from bot.store.circles import Grant, list_grants, read_circle
from bot.store.database import open_database
from bot.store.imports import remove_import
from bot.store.version_sources import UNKNOWN_CHAT_ID, pin_legacy_sources, read_version_sources
from tests.integration.test_released import RELEASE_DIRECTORY

PICKED, UNPICKED, PRIVATE = -5000000001, -5000000003, 5001


def unpack_release(name, directory, *statements):
    shutil.unpack_archive(RELEASE_DIRECTORY / f"{name}.zip", directory)
    with closing(sqlite3.connect(directory / "soundalike.db")) as db, db:
        for statement in statements:
            db.execute(statement)


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0", "0.2.0-base"])
async def test_chat_keeps_only_imported_chat_and_its_version(tmp_path, release):
    unpack_release(release, tmp_path)
    async with open_database(tmp_path) as db:
        cast = await find_cast(db, None)
        assert await list_grants(db, cast) == {-7: Grant({1})}
        assert await read_circle(db, cast, None) == {1}
        assert (await read_version_sources(db, cast)).get_chat_ids("0001") == {1}
        await pin_legacy_sources(db, cast, ["0001"])
        sources = await read_version_sources(db, cast)
        assert sources.get_chat_ids("0001") == {1}
        assert sources.get_chat_ids("0002") == {UNKNOWN_CHAT_ID}


async def test_removing_other_imports_grants_nothing_after_upgrade(tmp_path):
    unpack_release("0.3.0", tmp_path)
    async with open_database(tmp_path) as db:
        cast = await find_cast(db, None)
        expected_grants = {PICKED: Grant({2, 3}), UNPICKED: Grant(), PRIVATE: Grant()}
        assert await list_grants(db, cast) == expected_grants
        assert (await read_version_sources(db, cast)).get_chat_ids("0001") == {1, 2}
        for import_id in 2, 3:
            await remove_import(db, cast, import_id)
        assert await list_grants(db, cast) == expected_grants
        for chat in None, *map(Chat, expected_grants):
            assert not await read_circle(db, cast, chat)


@pytest.mark.parametrize(
    ("sender_statement", "expected_grant"),
    [
        ("UPDATE senders SET import_id = NULL", Grant({0})),
        ("DELETE FROM senders", Grant(awaits_import=True)),
    ],
)
async def test_chat_awaits_import_only_if_cast_never_had_one(
    tmp_path, sender_statement, expected_grant
):
    unpack_release(
        "0.2.0", tmp_path, "DELETE FROM messages", sender_statement, "DELETE FROM imports"
    )
    async with open_database(tmp_path) as db:
        assert await list_grants(db, await find_cast(db, None)) == {-7: expected_grant}
