"""Queries for each version's sources: the imported chats that it may have been trained on."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from sqlalchemy import bindparam, delete, select
from sqlalchemy.dialects.sqlite import Insert, insert

from bot.store.casts import Cast
from bot.store.circles import list_grants
from bot.store.database import Database
from bot.store.tables.history import imports, messages, people, senders
from bot.store.tables.memory import version_sources

# The source of a version without a row, such as one on a remote worker that is newer than the
# restored database. It cannot be granted.
UNKNOWN_CHAT_ID = -1
# Written by the migration. It applies to all versions until `pin_legacy_sources` replaces it.
_LEGACY_NUMBER = 0
_SELECT_SOURCES = select(*version_sources.c["version", "imported_chats"]).where(
    version_sources.c.cast_id == bindparam("cast")
)


class VersionSources(NamedTuple):
    chat_ids_by_number: dict[int, frozenset[int]]

    def get_chat_ids(self, version_name: str) -> frozenset[int]:
        default = self.chat_ids_by_number.get(_LEGACY_NUMBER, frozenset([UNKNOWN_CHAT_ID]))
        return self.chat_ids_by_number.get(int(version_name), default)


async def read_version_sources(db: Database, cast: Cast) -> VersionSources:
    rows = await db.fetch_all(_SELECT_SOURCES, cast=cast.id)
    return VersionSources({number: frozenset(chat_ids) for number, chat_ids in rows})


async def list_ungranted_chat_ids(db: Database, cast: Cast, version_name: str) -> list[int]:
    """Return the ids of the Telegram chats whose grants lack a source of `version_name`."""
    source_ids = (await read_version_sources(db, cast)).get_chat_ids(version_name)
    grants = await list_grants(db, cast)
    return [
        chat_id for chat_id, grant in grants.items() if not source_ids <= grant.imported_chat_ids
    ]


async def read_trainable_chat_ids(db: Database, cast: Cast) -> frozenset[int]:
    """Return the ids of the imported chats of `cast` that have a message to train on."""
    has_message = select(messages.c.id).where(messages.c.sender_id == senders.c.id).exists()
    query = (
        select(imports.c.chat)
        .select_from(imports.join(senders).join(people, people.c.id == senders.c.person_id))
        .where(imports.c.cast_id == cast.id, imports.c.complete, ~imports.c.provisional)
        .where(~people.c.excluded, has_message)
        .distinct()
    )
    async with db.begin_read() as connection:
        return frozenset(await connection.scalars(query))


async def pin_legacy_sources(db: Database, cast: Cast, version_names: Iterable[str]) -> None:
    """Limit the migration's row to `version_names`. Call it before training a new version."""
    legacy_ids = (await read_version_sources(db, cast)).chat_ids_by_number.get(_LEGACY_NUMBER)
    if legacy_ids is not None:
        await db.execute_write(
            *(_build_upsert(cast, int(name), legacy_ids) for name in version_names),
            delete(version_sources).filter_by(cast_id=cast.id, version=_LEGACY_NUMBER),
        )


async def set_version_sources(
    db: Database, cast: Cast, version_name: str, chat_ids: Collection[int]
) -> None:
    await db.execute_write(_build_upsert(cast, int(version_name), chat_ids))


def _build_upsert(cast: Cast, number: int, chat_ids: Collection[int]) -> Insert:
    statement = insert(version_sources).prefix_with("OR REPLACE")
    return statement.values(cast_id=cast.id, version=number, imported_chats=sorted(chat_ids))
