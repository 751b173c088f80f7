"""Queries for the inbox: updates received from Telegram that are not yet handled."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from sqlalchemy import Function, bindparam, delete, func, select, update
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.ext.asyncio import AsyncConnection

from bot.store.database import Database
from bot.store.tables.chats import inbox


class UpdateKind(IntEnum):
    MESSAGE = 0
    COMMAND = 1
    URGENT = 2  # an erasure or a mute: handled first and never dropped


class InboxUpdate(NamedTuple):
    update_id: int
    chat_id: int
    payload: str  # the update as JSON
    kind: UpdateKind = UpdateKind.MESSAGE


_IS_PENDING = inbox.c.payload.is_not(None)
_IN_CHAT = inbox.c.chat_id == bindparam("chat")
_IS_URGENT = inbox.c.kind == UpdateKind.URGENT
_HAS_UPDATE_ID = inbox.c.update_id == bindparam("update")
_INSERT_UPDATE = insert(inbox).on_conflict_do_nothing()
_SELECT_NEXT = (
    select(*inbox.c[InboxUpdate._fields])
    .where(_IN_CHAT, _IS_PENDING)
    .order_by(_IS_URGENT.desc(), inbox.c.id)
    .limit(1)
)
_DELETE_HANDLED = delete(inbox).where(
    ~_IS_PENDING, inbox.c.update_id.not_in(bindparam("unconfirmed"))
)
_OVERFLOW_IDS = (
    select(inbox.c.id).where(_IN_CHAT).order_by(inbox.c.id.desc()).offset(bindparam("max_count"))
)
_CLEAR_PAYLOADS = update(inbox).where(_IS_PENDING).values(payload=None)
_CLEAR_BY_UPDATE_ID = _CLEAR_PAYLOADS.where(_HAS_UPDATE_ID)
_CLEAR_OVERFLOW = _CLEAR_PAYLOADS.where(inbox.c.id.in_(_OVERFLOW_IDS), ~_IS_URGENT)
_CLEAR_EARLIER = _CLEAR_PAYLOADS.where(
    inbox.c.id < select(inbox.c.id).where(_HAS_UPDATE_ID).scalar_subquery(), ~_IS_URGENT
)


async def add_updates(
    db: Database, updates: Sequence[InboxUpdate], unconfirmed_ids: Sequence[int], max_per_chat: int
) -> None:
    """Insert the new `updates`, and drop all but the newest `max_per_chat` in their chats.

    `unconfirmed_ids` are the update ids that Telegram may still redeliver.
    """
    async with db.begin_write() as connection:
        await connection.execute(_DELETE_HANDLED, {"unconfirmed": list(unconfirmed_ids)})
        if updates:
            await connection.execute(_INSERT_UPDATE, [received._asdict() for received in updates])
            chat_ids = {received.chat_id for received in updates}
            parameters = [{"chat": chat_id, "max_count": max_per_chat} for chat_id in chat_ids]
            await connection.execute(_CLEAR_OVERFLOW, parameters)


async def list_pending_chat_ids(db: Database) -> list[int]:
    query = select(inbox.c.chat_id).where(_IS_PENDING).distinct()
    return [chat_id for (chat_id,) in await db.fetch_all(query)]


async def get_next_update(db: Database, chat_id: int) -> InboxUpdate | None:
    """Return the oldest urgent update of `chat_id`, else its oldest update, else None."""
    rows = await db.fetch_all(_SELECT_NEXT, chat=chat_id)
    return InboxUpdate._make(rows[0]) if rows else None


async def mark_handled(connection: AsyncConnection, update_id: int) -> bool:
    """Mark `update_id` as handled in the caller's transaction. Return False if it was dropped."""
    result = await connection.execute(_CLEAR_BY_UPDATE_ID, {"update": update_id})
    return bool(result.rowcount)


async def finish_update(db: Database, update_id: int) -> None:
    """Run `mark_handled` in its own transaction."""
    async with db.begin_write() as connection:
        await mark_handled(connection, update_id)


async def drop_earlier_updates(db: Database, update_id: int, chat_id: int) -> None:
    """Drop the non-urgent updates of `chat_id` that were received before `update_id`.

    An erasure is handled ahead of older updates, which would otherwise restore the erased data.
    """
    await db.execute_write(_CLEAR_EARLIER.where(_IN_CHAT), update=update_id, chat=chat_id)


async def drop_earlier_queries(db: Database, update_id: int, chat_id: int, user_id: int) -> None:
    """Like `drop_earlier_updates`, but only for the callback queries of `user_id`."""
    is_from_user = func.json_extract(inbox.c.payload, "$.callback_query.from.id") == user_id
    statement = _CLEAR_EARLIER.where(_IN_CHAT, is_from_user)
    await db.execute_write(statement, update=update_id, chat=chat_id)


async def drop_earlier_in_topic(db: Database, update_id: int, chat_id: int, topic_id: int) -> None:
    """Like `drop_earlier_updates`, but only for non-command messages in `topic_id`."""
    is_topic_message = _extract_message_field("is_topic_message")
    topic = func.iif(is_topic_message, _extract_message_field("message_thread_id"), 0)
    statement = _CLEAR_EARLIER.where(
        _IN_CHAT, inbox.c.kind == UpdateKind.MESSAGE, topic == topic_id
    )
    await db.execute_write(statement, update=update_id, chat=chat_id)


def _extract_message_field(path: str) -> Function[Any]:
    return func.json_extract(inbox.c.payload, f"$.message.{path}")
