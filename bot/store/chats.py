"""Queries for each chat's cast binding, selected persona and settings."""

from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, Table, bindparam, delete, select, update
from sqlalchemy.dialects.sqlite import insert

from bot.clock import utc_now
from bot.store.casts import Cast
from bot.store.database import Database
from bot.store.erasure_log import ErasureKind, flush_erasure, log_erasure
from bot.store.inbox import UpdateKind
from bot.store.tables.base import casts
from bot.store.tables.chats import (
    allowed_chats,
    chosen_personas,
    inbox,
    manners,
    outbox,
    recent_messages,
    requests,
    turns,
)
from bot.store.tables.games import rounds, scores
from bot.store.tables.live import agreements, live_imports
from bot.store.tables.memory import circles, facts

_CHAT_CONTENT_TABLES = recent_messages, turns, outbox, facts, rounds, scores, agreements
_CHAT_TABLES = *_CHAT_CONTENT_TABLES, chosen_personas, manners, circles


class Chat(NamedTuple):
    """A Telegram chat, or one forum topic of it."""

    chat_id: int
    topic_id: int = 0

    def build_filter(self, table: Table) -> ColumnElement[bool]:
        """Return a WHERE condition that matches this chat's rows in `table`."""
        return (table.c.chat_id == self.chat_id) & (table.c.topic_id == self.topic_id)

    @property
    def parameters(self) -> dict[str, int]:
        """Bind parameters for a statement that uses `build_chat_filter`."""
        return {"chat": self.chat_id, "topic": self.topic_id}


def build_chat_filter(table: Table) -> ColumnElement[bool]:
    """Like `Chat.build_filter`, but with bind parameters, for a statement that is built once."""
    return (table.c.chat_id == bindparam("chat")) & (table.c.topic_id == bindparam("topic"))


class ChatState(NamedTuple):
    """The per-chat state needed to handle a message, loaded with one query.

    The fields from `chime_percent` on are named after columns of the `manners` table.
    """

    cast: Cast | None  # None unless the chat is allowed; an admin's private chat needs no binding
    persona_id: int | None  # selected with /as
    chime_percent: int | None
    chimed_at: datetime | None
    muted_until: datetime | None
    plays_with: int | None  # id of the cast for which games are enabled
    learns_for: int | None  # id of the cast for which /learn is enabled

    @property
    def mute_remaining(self) -> timedelta:
        """The remaining mute duration. Zero, and therefore falsy, if the chat is not muted."""
        return max((self.muted_until or datetime.min) - utc_now(), timedelta())

    def get_chime_probability(self, cooldown: timedelta) -> float:
        """Return the probability of a chime, which is 0 within `cooldown` of the last one."""
        if self.chimed_at is not None and utc_now() - self.chimed_at < cooldown:
            return 0
        return (self.chime_percent or 0) / 100


_SELECT_BOUND_CAST_ID = (
    select(allowed_chats.c.cast_id)
    .where(allowed_chats.c.chat_id == bindparam("chat"))
    .where((allowed_chats.c.topic_id == bindparam("topic")) | (allowed_chats.c.topic_id == 0))
    .order_by(allowed_chats.c.topic_id.desc())
)
_SELECT_STATE = (
    select(*casts.c["id", "name", "key"], chosen_personas.c.person_id)
    .add_columns(*manners.c[ChatState._fields[2:]])
    .select_from(select(1).subquery())
    .outerjoin(casts, casts.c.id == _SELECT_BOUND_CAST_ID.scalar_subquery())
    .outerjoin(chosen_personas, build_chat_filter(chosen_personas))
    .outerjoin(manners, manners.c.chat_id == bindparam("chat"))
)


async def read_chat_state(db: Database, chat: Chat) -> ChatState:
    (row,) = await db.fetch_all(_SELECT_STATE, **chat.parameters)
    cast_id, name, key, *other_fields = row
    cast = Cast(cast_id, name, key) if cast_id else None
    return ChatState(cast, *other_fields)


async def get_bound_cast(db: Database, chat: Chat) -> Cast | None:
    return (await read_chat_state(db, chat)).cast


async def is_bound(db: Database, chat_id: int, cast: Cast) -> bool:
    """Return whether `chat_id`, or any of its topics, is bound to `cast`."""
    conditions = allowed_chats.c.chat_id == chat_id, allowed_chats.c.cast_id == cast.id
    return bool(await db.fetch_all(select(allowed_chats).where(*conditions)))


async def has_chats(db: Database, cast_name: str) -> bool:
    query = select(casts.c.id).join(allowed_chats).where(casts.c.name == cast_name).limit(1)
    return bool(await db.fetch_all(query))


async def bind_chat_to_cast(db: Database, chat: Chat, cast: Cast) -> None:
    """Bind `chat` to `cast` and delete the chat's access request."""
    insert_binding = insert(allowed_chats).values(cast_id=cast.id, **chat._asdict())
    remove_request = delete(requests).where(requests.c.chat_id == chat.chat_id)
    await db.execute_write(insert_binding.prefix_with("OR REPLACE"), remove_request)


async def deny_chat(db: Database, chat_id: int) -> bool:
    """Unbind all topics of `chat_id` and erase their data. Return False if none was bound."""
    async with db.begin_write() as connection:
        unbind = delete(allowed_chats).where(allowed_chats.c.chat_id == chat_id)
        result = await connection.execute(unbind)
        if not result.rowcount:
            return False
        for table in _CHAT_TABLES:
            await connection.execute(delete(table).where(table.c.chat_id == chat_id))
        # A denied request prevents further access requests for this chat.
        insert_denial = insert(requests).values(chat_id=chat_id, denied=True)
        await connection.execute(insert_denial.prefix_with("OR REPLACE"))
        # Urgent updates remain, because one may be a member's erasure request.
        is_droppable = (inbox.c.chat_id == chat_id) & (inbox.c.kind != UpdateKind.URGENT)
        await connection.execute(update(inbox).where(is_droppable).values(payload=None))
        await log_erasure(connection, ErasureKind.DENIAL, chat_id=chat_id)
    await flush_erasure(db)
    return True


async def delete_chat_data(db: Database, chat_id: int) -> None:
    """Delete the content of a chat that blocked or removed the bot.

    The binding and settings remain, in case the bot is added again.
    """
    async with db.begin_write() as connection:
        for table in _CHAT_CONTENT_TABLES:
            await connection.execute(delete(table).where(table.c.chat_id == chat_id))
        await log_erasure(connection, ErasureKind.CHAT, chat_id=chat_id)
    await flush_erasure(db)


async def migrate_chat_id(db: Database, old_id: int, new_id: int) -> None:
    """Move a group's rows from `old_id` to `new_id` after its upgrade to a supergroup.

    Stored message ids are set to NULL, because the supergroup restarts their numbering.
    """
    message_id_columns = "message_id", "reply_to", "answers", "continues"
    async with db.begin_write() as connection:
        for table in allowed_chats, requests, live_imports, *_CHAT_TABLES:
            statement = update(table).where(table.c.chat_id == old_id).prefix_with("OR REPLACE")
            null_values = {column: None for column in message_id_columns if column in table.c}
            await connection.execute(statement.values(chat_id=new_id, **null_values))


async def set_chat_persona(db: Database, chat: Chat, person_id: int | None) -> None:
    """Set the persona of `chat`. If `person_id` is None, the model selects the speaker."""
    async with db.begin_write() as connection:
        await connection.execute(delete(chosen_personas).where(chat.build_filter(chosen_personas)))
        if person_id is not None:
            statement = insert(chosen_personas).values(person_id=person_id, **chat._asdict())
            await connection.execute(statement)


async def update_chat_settings(db: Database, chat_id: int, **values: int | datetime | None) -> None:
    """Upsert the settings of `chat_id`. The keys of `values` are columns of `manners`."""
    statement = insert(manners).values(chat_id=chat_id, **values)
    await db.execute_write(statement.on_conflict_do_update(["chat_id"], set_=values))


async def mute_chat(db: Database, chat_id: int, duration: timedelta) -> None:
    """Mute `chat_id` for `duration`, and delete its pending turns and unsent persona messages."""
    await update_chat_settings(db, chat_id, muted_until=utc_now() + duration)
    await db.execute_write(
        delete(turns).where(turns.c.chat_id == chat_id),
        delete(outbox).where(outbox.c.chat_id == chat_id, outbox.c.persona_id.is_not(None)),
    )


async def clear_message_queues(db: Database) -> None:
    """Delete all inbox, turn and outbox rows, so that a restored backup repeats no reply."""
    await db.execute_write(delete(inbox), delete(turns), delete(outbox))
