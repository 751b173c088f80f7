"""Queries that write an import in short transactions. It is invisible until marked complete."""

from collections.abc import AsyncIterator, Sequence
from typing import Any

from sqlalchemy import Row, bindparam, func, insert, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from bot.clock import utc_now
from bot.epoch import NO_TIME
from bot.store.casts import Cast
from bot.store.database import Database
from bot.store.history import PAGE_SIZE
from bot.store.tables.history import imports, messages, people, senders

# Bulk inserts pass tuples directly to the driver: SQLAlchemy's dictionaries take 3x as long.
MessageRow = tuple[int, int, float, int | None, bool, int, str]
_INSERT_MESSAGES_SQL = (
    "INSERT INTO messages (sender_id, chat, position, time, opens, digest, text) "
    "VALUES (?, ?, ?, ?, ?, ?, ?)"
)
MessageSourceRow = tuple[int, int, int | None, str | None]
_INSERT_HOLDINGS_SQL = (
    "INSERT INTO holdings (message_id, sender_id, digest, text) VALUES (?, ?, ?, ?)"
)
ReplyRow = tuple[int, int, int]
_INSERT_REPLIES_SQL = "INSERT INTO replies (message_id, import_id, target_id) VALUES (?, ?, ?)"


async def list_senders(connection: AsyncConnection, cast: Cast) -> Sequence[Row[Any]]:
    """Return the senders of `cast` by id, with the columns that describe their import's chat."""
    query = (
        select(senders, *imports.c["chat", "app", "title", "source_id", "dates_guessed"])
        .select_from(
            senders.outerjoin(imports).outerjoin(people, people.c.id == senders.c.person_id)
        )
        .where(func.coalesce(imports.c.cast_id, people.c.cast_id) == cast.id)
        .order_by(senders.c.id)
    )
    return (await connection.execute(query)).all()


async def stream_fingerprint_rows(
    db: Database, chat_id: int
) -> AsyncIterator[Sequence[Sequence[Any]]]:
    """Yield the imported chat `chat_id` in pages of (digest, time, speaker, position, id).

    The speaker is a person id, or the negated sender id while the import is incomplete.
    """
    time = func.coalesce(messages.c.time, NO_TIME)
    speaker = func.coalesce(senders.c.person_id, -senders.c.id)
    query = (
        select(messages.c.digest, time, speaker, messages.c.position, messages.c.id)
        .join_from(messages, senders)
        .where(messages.c.chat == chat_id)
        .order_by(messages.c.position, messages.c.id)
    )
    async with db.begin_read() as connection, connection.stream(query) as result:
        while page := await result.fetchmany(PAGE_SIZE):
            yield page


async def has_export_hash(db: Database, cast: Cast, export_hash: str) -> bool:
    conditions = imports.c.cast_id == cast.id, imports.c.fingerprint == export_hash
    async with db.begin_read() as connection:
        return bool(await connection.scalar(select(imports).where(*conditions)))


async def begin_import(
    db: Database,
    cast: Cast,
    sender_rows: Sequence[dict[str, Any]],
    stored_chat_id: int | None,
    **columns: object,
) -> tuple[int, list[int]]:
    """Insert an incomplete import and its senders, and return (import id, ids of `sender_rows`).

    `stored_chat_id` is the imported chat that it extends, if any. `columns` are the remaining
    values of the `imports` row.
    """
    statement = insert(imports).values(
        cast_id=cast.id,
        chat=stored_chat_id or 0,
        complete=False,
        time=utc_now(),
        provisional=True,
        **columns,
    )
    async with db.begin_write() as connection:
        import_id = (await connection.execute(statement.returning(imports.c.id))).scalar_one()
        await connection.execute(update(imports).where(imports.c.chat == 0).values(chat=import_id))
        rows = [{"import_id": import_id, **row} for row in sender_rows]
        await connection.execute(insert(senders), rows)
        query = select(senders.c.id).where(senders.c.import_id == import_id).order_by(senders.c.id)
        return import_id, list(await connection.scalars(query))


async def add_messages(db: Database, rows: list[MessageRow]) -> range:
    """Insert `rows` and return their ids, which SQLite assigns consecutively."""
    async with db.begin_write() as connection:
        await connection.exec_driver_sql(_INSERT_MESSAGES_SQL, rows)
        last_id = (await connection.execute(select(func.max(messages.c.id)))).scalar_one()
    return range(last_id - len(rows) + 1, last_id + 1)


async def add_replies(db: Database, rows: list[ReplyRow]) -> None:
    async with db.begin_write() as connection:
        await connection.exec_driver_sql(_INSERT_REPLIES_SQL, rows)


async def add_message_sources(db: Database, rows: list[MessageSourceRow]) -> None:
    async with db.begin_write() as connection:
        await connection.exec_driver_sql(_INSERT_HOLDINGS_SQL, rows)


async def add_people(connection: AsyncConnection, cast: Cast, names: list[str]) -> None:
    if names:
        rows = [{"name": name} for name in names]
        await connection.execute(insert(people).values(cast_id=cast.id), rows)


async def complete_imports(
    connection: AsyncConnection, import_ids: list[int], person_by_sender: dict[int, int]
) -> None:
    """Mark `import_ids` complete and assign their senders to people. They remain provisional."""
    statement = update(imports).where(imports.c.id.in_(import_ids)).values(complete=True)
    await connection.execute(statement)
    rows = [
        {"row": sender_id, "person_id": person_id}
        for sender_id, person_id in person_by_sender.items()
    ]
    if rows:
        await connection.execute(update(senders).where(senders.c.id == bindparam("row")), rows)
