"""Queries for grants: the imported chats (the circle) and personas that a Telegram chat may use.

A grant is written when an admin allows a chat or edits it with /recall. It keeps the ids of removed
imported chats, because a version may have been trained on them.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, func, select, update
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.ext.asyncio import AsyncConnection

from bot.store.casts import Cast
from bot.store.chats import Chat, bind_chat_to_cast
from bot.store.database import Database
from bot.store.erasure_log import ErasureKind, flush_erasure, log_erasure
from bot.store.memories import read_history_state
from bot.store.tables.chats import allowed_chats
from bot.store.tables.history import imports, people, senders
from bot.store.tables.live import LIVE_APP
from bot.store.tables.memory import OWNER_CHAT_ID, circles

_IS_CONFIRMED = imports.c.complete & ~imports.c.provisional
_SELECT_GRANTS = select(*circles.c["chat_id", "imported_chats", "personas", "awaits_import"]).where(
    circles.c.cast_id == bindparam("cast")
)
_SELECT_GRANT = _SELECT_GRANTS.where(circles.c.chat_id == bindparam("chat"))
_SELECT_MEMBERSHIPS = (
    select(imports.c.chat, senders.c.person_id)
    .join_from(imports, senders)
    .where(imports.c.cast_id == bindparam("cast"), _IS_CONFIRMED)
    .distinct()
)


class ImportedChat(NamedTuple):
    id: int  # id of the chat's first import
    title: str  # from the chat's newest import
    app: str


class Grant(NamedTuple):
    imported_chat_ids: frozenset[int] = frozenset()
    persona_ids: frozenset[int] = frozenset()  # granted in addition to the circle's people
    awaits_import: bool = False  # the chat was allowed before the cast's first import

    def includes(self, other: Grant) -> bool:
        return (
            self.imported_chat_ids >= other.imported_chat_ids
            and self.persona_ids >= other.persona_ids
        )


NO_GRANT = Grant()


async def list_imported_chats(db: Database, cast: Cast) -> list[ImportedChat]:
    """Return the confirmed imports of `cast`, grouped into one entry per imported chat."""
    query = (
        select(*imports.c["chat", "title", "app"], func.max(imports.c.id))
        .where(imports.c.cast_id == cast.id, _IS_CONFIRMED)
        .group_by(imports.c.chat)
    )
    async with db.begin_read() as connection:
        return [ImportedChat(*row[:3]) for row in await connection.execute(query)]


async def read_circle(db: Database, cast: Cast, chat: Chat | None) -> frozenset[int]:
    """Return the ids of the existing imported chats that `chat`, or the terminal, may recall."""
    _, circle = await read_history_state(db, cast, chat)
    return circle


async def read_grant(db: Database, cast: Cast, chat: Chat) -> Grant:
    """Return the stored grant of `chat`, or an empty one."""
    for _, chat_ids, persona_ids, awaits_import in await db.fetch_all(
        _SELECT_GRANT, cast=cast.id, chat=chat.chat_id
    ):
        return Grant(frozenset(chat_ids), frozenset(persona_ids), awaits_import)
    return NO_GRANT


async def list_grants(db: Database, cast: Cast) -> dict[int, Grant]:
    """Return the grants of the chats that are bound to `cast`, by Telegram chat id."""
    bound_ids = select(allowed_chats.c.chat_id).where(allowed_chats.c.cast_id == cast.id)
    rows = await db.fetch_all(_SELECT_GRANTS.where(circles.c.chat_id.in_(bound_ids)), cast=cast.id)
    return {
        chat_id: Grant(frozenset(chat_ids), frozenset(persona_ids), awaits_import)
        for chat_id, chat_ids, persona_ids, awaits_import in rows
    }


async def read_granted_person_ids(db: Database, cast: Cast, grant: Grant) -> frozenset[int]:
    """Return the ids of the people in the imported chats of `grant`, and of its extra personas."""
    return _select_granted_people(await db.fetch_all(_SELECT_MEMBERSHIPS, cast=cast.id), grant)


async def read_ungranted_person_ids(db: Database, cast: Cast, grant: Grant) -> frozenset[int]:
    """Return the ids of the people who occur only in imported chats outside `grant`."""
    rows = await db.fetch_all(_SELECT_MEMBERSHIPS, cast=cast.id)
    return frozenset(person_id for _, person_id in rows) - _select_granted_people(rows, grant)


def _select_granted_people(memberships: Iterable[Sequence[int]], grant: Grant) -> frozenset[int]:
    return grant.persona_ids.union(
        person_id for chat_id, person_id in memberships if chat_id in grant.imported_chat_ids
    )


async def allow_chat(db: Database, chat: Chat, cast: Cast) -> None:
    """Bind `chat` to `cast`. Unless it has a grant, grant it the cast's only exported chat.

    With several exported chats the grant is empty. Before the first import, it awaits that import.
    """
    exported_ids = [
        imported.id for imported in await list_imported_chats(db, cast) if imported.app != LIVE_APP
    ]
    confirmed_sender_query = (
        select(senders.c.id)
        .select_from(people.join(senders).outerjoin(imports, imports.c.id == senders.c.import_id))
        .where(people.c.cast_id == cast.id, senders.c.import_id.is_(None) | _IS_CONFIRMED)
    )
    statement = insert(circles).values(
        cast_id=cast.id,
        chat_id=chat.chat_id,
        imported_chats=exported_ids if len(exported_ids) == 1 else [],
        awaits_import=~confirmed_sender_query.exists(),
    )
    await db.execute_write(statement.on_conflict_do_nothing())
    await bind_chat_to_cast(db, chat, cast)


async def set_circle(
    db: Database, cast: Cast, chat: Chat, imported_chat_ids: Collection[int]
) -> None:
    """Replace the imported chats in the grant of `chat`."""
    await _replace_granted_ids(db, cast, chat, "imported_chats", imported_chat_ids)


async def set_granted_personas(
    db: Database, cast: Cast, chat: Chat, persona_ids: Collection[int]
) -> None:
    """Replace the extra personas in the grant of `chat`."""
    await _replace_granted_ids(db, cast, chat, "personas", persona_ids)


async def repeat_revocation(
    db: Database, cast: Cast, chat_id: int, column: str, revoked_id: int
) -> None:
    """Remove `revoked_id` from `column` of the grant of `chat_id`, as logged before a restore."""
    query = select(circles.c[column]).filter_by(cast_id=cast.id, chat_id=chat_id)
    for (granted_ids,) in await db.fetch_all(query):
        await _replace_granted_ids(db, cast, Chat(chat_id), column, set(granted_ids) - {revoked_id})


async def _replace_granted_ids(
    db: Database, cast: Cast, chat: Chat, column: str, granted_ids: Collection[int]
) -> None:
    """Set `column` of the grant of `chat`, and log each revoked id so that a restore repeats it."""
    key = {"cast_id": cast.id, "chat_id": chat.chat_id}
    values = {column: sorted(granted_ids), "awaits_import": False}
    statement = insert(circles).values({"imported_chats": []} | key | values)
    async with db.begin_write() as connection:
        previous_ids = await connection.scalar(select(circles.c[column]).filter_by(**key))
        await connection.execute(statement.on_conflict_do_update(circles.primary_key, set_=values))
        revoked_ids = set(previous_ids or ()).difference(granted_ids)
        for revoked_id in revoked_ids:
            await log_erasure(
                connection,
                ErasureKind.REVOCATION,
                cast_key=cast.key,
                chat_id=chat.chat_id,
                column=column,
                revoked_id=revoked_id,
            )
    if revoked_ids:
        await flush_erasure(db)


async def grant_first_imports(connection: AsyncConnection) -> None:
    """Complete the grants that await a first import. Call it before confirming the imports.

    For each cast with no confirmed import, the terminal and the awaiting chats get the imported
    chat, or nothing if the import has several.
    """
    confirmed_cast_ids = select(imports.c.cast_id).where(_IS_CONFIRMED).correlate(None)
    query = (
        select(imports.c.cast_id, func.min(imports.c.chat), func.max(imports.c.chat))
        .where(imports.c.complete, imports.c.cast_id.not_in(confirmed_cast_ids))
        .group_by(imports.c.cast_id)
    )
    for cast_id, first_id, last_id in (await connection.execute(query)).all():
        chat_ids = [first_id] if first_id == last_id else []
        insert_owner = insert(circles).values(
            cast_id=cast_id, chat_id=OWNER_CHAT_ID, imported_chats=chat_ids
        )
        await connection.execute(insert_owner.prefix_with("OR REPLACE"))
        awaiting = update(circles).where(circles.c.cast_id == cast_id, circles.c.awaits_import)
        await connection.execute(awaiting.values(imported_chats=chat_ids, awaits_import=False))
