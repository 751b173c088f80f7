"""Queries that load the history for memory retrieval and store its embedding vectors."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, LargeBinary, bindparam, select
from sqlalchemy.dialects.sqlite import insert

from bot.store.casts import Cast
from bot.store.chats import Chat, build_chat_filter
from bot.store.database import Database
from bot.store.history import PAGE_SIZE
from bot.store.tables.base import casts
from bot.store.tables.chats import recent_messages
from bot.store.tables.history import imports, messages, people, senders
from bot.store.tables.memory import OWNER_CHAT_ID, circles, memory_indexes, vectors

_SELECT_CIRCLE = (
    select(circles.c.imported_chats)
    .where(circles.c.cast_id == bindparam("cast"))
    .where((circles.c.chat_id == bindparam("chat")) | (circles.c.chat_id == OWNER_CHAT_ID))
    .order_by(circles.c.chat_id == OWNER_CHAT_ID)
)
_IS_CONFIRMED = (imports.c.cast_id == casts.c.id) & imports.c.complete & ~imports.c.provisional
_SELECT_STATE = (
    select(senders.c.id, imports.c.chat, people.c.id, people.c.excluded)
    .add_columns(*memory_indexes.c["encoder", "revision"], _SELECT_CIRCLE.scalar_subquery())
    .select_from(casts.outerjoin(memory_indexes).outerjoin(imports, _IS_CONFIRMED))
    .outerjoin(senders, senders.c.import_id == imports.c.id)
    .outerjoin(people, people.c.id == senders.c.person_id)
    .where(casts.c.id == bindparam("cast"))
    .order_by(senders.c.id)
)
_SELECT_PERSON_IDS = select(people.c.id).where(people.c.cast_id == bindparam("cast"))
_SELECT_VISIBLE_PERSON_IDS = _SELECT_PERSON_IDS.where(~people.c.excluded)
_SELECT_MEMBER_TEXTS = select(recent_messages.c.text).where(
    build_chat_filter(recent_messages),
    recent_messages.c.persona_id.is_(None),
    ~_SELECT_PERSON_IDS.where(
        people.c.telegram_id == recent_messages.c.sender_id, people.c.excluded
    ).exists(),
)


class HistoryState(NamedTuple):
    """Cache key for a cast's history. It changes when any process changes what is retrievable."""

    senders: list[tuple[int, int, int, bool]]  # (id, imported chat id, person id, is excluded)
    encoder: str | None = None
    revision: int = 0


class StoredMessage(NamedTuple):
    id: int
    sender_id: int
    chat: int
    text: str
    time: int | None
    opens: bool
    checksum: int | None
    vector: bytes | None


async def read_history_state(
    db: Database, cast: Cast, chat: Chat | None = None
) -> tuple[HistoryState, frozenset[int]]:
    """Return the history state of `cast` and the circle of `chat` (see `read_circle`)."""
    rows = await db.fetch_all(_SELECT_STATE, cast=cast.id, chat=chat.chat_id if chat else None)
    return _parse_state_rows(rows)


def _parse_state_rows(rows: Sequence[Sequence[Any]]) -> tuple[HistoryState, frozenset[int]]:
    encoder, revision, granted_ids = rows[0][4:] if rows else (None, 0, None)
    state = HistoryState([tuple(row[:4]) for row in rows if row[0]], encoder, revision or 0)
    imported_chat_ids = frozenset(row[1] for row in rows if row[1])
    return state, imported_chat_ids.intersection(granted_ids or ())


async def read_messages(db: Database, cast: Cast) -> tuple[HistoryState, list[StoredMessage]]:
    """Return the history state and all messages of `cast`, ordered by imported chat.

    Messages of excluded people are included, because redaction uses them as context.
    """
    query = (
        select(*messages.c[StoredMessage._fields[:-2]], *vectors.c["checksum", "vector"])
        .outerjoin_from(messages, vectors)
        .order_by(messages.c.position, messages.c.id)
    )
    stored_messages: list[StoredMessage] = []
    async with db.begin_read() as connection:
        await connection.exec_driver_sql("BEGIN")  # one snapshot, despite concurrent imports
        state_result = await connection.execute(_SELECT_STATE, {"cast": cast.id, "chat": None})
        state, _ = _parse_state_rows(state_result.all())
        sender_ids = {sender_id for sender_id, *_ in state.senders}
        for chat_id in sorted({chat_id for _, chat_id, *_ in state.senders}):
            async with connection.stream(query.where(messages.c.chat == chat_id)) as result:
                async for page in result.partitions(PAGE_SIZE):
                    stored_messages += (StoredMessage(*row) for row in page if row[1] in sender_ids)
    return state, stored_messages


async def add_vectors(db: Database, rows: Sequence[tuple[int, int, bytes]]) -> None:
    """Store `rows` of (message id, checksum, vector), skipping messages that have been erased."""
    parameters = bindparam("sum", type_=BigInteger), bindparam("bytes", type_=LargeBinary)
    row_query = select(messages.c.id, *parameters).where(
        messages.c.id == bindparam("message"), messages.c.text != ""
    )
    statement = insert(vectors).from_select(vectors.c.keys(), row_query).prefix_with("OR REPLACE")
    values = [dict(zip(("message", "sum", "bytes"), row, strict=True)) for row in rows]
    async with db.begin_write() as connection:
        await connection.execute(statement, values)


async def publish_vectors(db: Database, cast: Cast, encoder: str | None) -> None:
    """Record `encoder` and increment the index revision, so every process reloads the vectors."""
    row_query = select(casts.c.id, bindparam("name", encoder), 1).where(casts.c.id == cast.id)
    statement = insert(memory_indexes).from_select(memory_indexes.c.keys(), row_query)
    changes = {"encoder": encoder, "revision": memory_indexes.c.revision + 1}
    await db.execute_write(statement.on_conflict_do_update(["cast_id"], set_=changes))


async def get_member_texts(db: Database, cast: Cast, chat: Chat) -> set[str]:
    """Return the recent message texts of `chat`, except those of the bot and excluded people."""
    rows = await db.fetch_all(_SELECT_MEMBER_TEXTS, cast=cast.id, **chat.parameters)
    return {text for (text,) in rows}


async def get_visible_person_ids(db: Database, cast: Cast) -> set[int]:
    """Return the ids of the people in `cast` who are not excluded."""
    return {
        person_id for (person_id,) in await db.fetch_all(_SELECT_VISIBLE_PERSON_IDS, cast=cast.id)
    }
