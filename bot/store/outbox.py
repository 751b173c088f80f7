"""Queries for the outbox: messages that are queued for sending."""

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import bindparam, delete, exists, insert, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from bot.clock import utc_now
from bot.store import inbox, turns
from bot.store.database import Database
from bot.store.tables.chats import outbox
from bot.store.tables.history import people

MAX_MESSAGE_AGE = timedelta(hours=1)
ButtonRows = Sequence[Sequence[tuple[str, str]]]  # rows of (label, callback data)


class OutboxMessage(NamedTuple):
    """A queued message. The fields are named after columns of `outbox`."""

    chat_id: int
    topic_id: int
    text: str
    reply_to: int | None = None
    label: str | None = None
    cast_id: int | None = None  # this and `persona_id` are set on generated messages only
    persona_id: int | None = None
    buttons: ButtonRows = ()
    pause: float = 0  # typing delay in seconds
    answers: int | None = None  # id of the message being answered, whether or not it is quoted
    urgent: bool = False  # sent before the chat's other messages


ClaimedMessage = tuple[int, OutboxMessage]  # (row id, message)

_INSERT_MESSAGE = insert(outbox)
_SELECT_NEXT_ID = (
    select(outbox.c.id)
    .where(outbox.c.chat_id == bindparam("chat"), ~outbox.c.sending)
    .order_by(outbox.c.urgent.desc(), outbox.c.id)
    .limit(1)
)
_CLAIM_NEXT = (
    update(outbox)
    .where(outbox.c.id == _SELECT_NEXT_ID.scalar_subquery())
    .values(sending=True)
    .returning(outbox.c.id, *outbox.c[OutboxMessage._fields])
)
_HAS_ID = outbox.c.id == bindparam("id")
_IS_PERSONA_EXCLUDED = exists().where(people.c.id == outbox.c.persona_id, people.c.excluded)
_SELECT_SENDABLE = select(outbox.c.id).where(
    _HAS_ID, ~_IS_PERSONA_EXCLUDED, outbox.c.time > bindparam("since")
)
_DELETE_BY_ID = delete(outbox).where(_HAS_ID)


async def enqueue_messages(
    connection: AsyncConnection, messages: Sequence[OutboxMessage], trigger: int | turns.Turn | None
) -> None:
    """Queue `messages` in response to `trigger`, an update id or a turn.

    `trigger` is marked as handled in the same transaction, so it is answered at most once.
    """
    if isinstance(trigger, int):
        await inbox.mark_handled(connection, trigger)
    elif trigger and not await turns.mark_handled(connection, trigger):
        return
    for message in messages:
        if message.urgent:  # limit identical messages, which would delay the next urgent one
            excess_ids = (
                select(outbox.c.id)
                .where(outbox.c.chat_id == message.chat_id, outbox.c.text == message.text)
                .where(outbox.c.urgent)
                .order_by(outbox.c.id)
                .offset(2)
            )
            await connection.execute(delete(outbox).where(outbox.c.id.in_(excess_ids)))
    if messages:
        initial_state = {"time": utc_now(), "sending": False}
        rows = [message._asdict() | initial_state for message in messages]
        await connection.execute(_INSERT_MESSAGE, rows)


async def claim_next_message(connection: AsyncConnection, chat_id: int) -> ClaimedMessage | None:
    """Mark the next message of `chat_id` as in flight and return it. Each is claimed only once."""
    row = (await connection.execute(_CLAIM_NEXT, {"chat": chat_id})).first()
    return (row[0], OutboxMessage(*row[1:])) if row else None


async def is_sendable(db: Database, outbox_id: int) -> bool:
    """Return False if the message expired, its chat is denied or muted, or its persona excluded."""
    return bool(
        await db.fetch_all(_SELECT_SENDABLE, id=outbox_id, since=utc_now() - MAX_MESSAGE_AGE)
    )


async def delete_message(connection: AsyncConnection, outbox_id: int) -> bool:
    """Delete the message `outbox_id`. Return False if it was already deleted."""
    result = await connection.execute(_DELETE_BY_ID, {"id": outbox_id})
    return bool(result.rowcount)


async def recover_pending_messages(db: Database) -> list[int]:
    """Delete in-flight and expired messages at startup. Return ids of chats with messages left."""
    async with db.begin_write() as connection:
        is_discarded = outbox.c.sending | (outbox.c.time < utc_now() - MAX_MESSAGE_AGE)
        await connection.execute(delete(outbox).where(is_discarded))
        return list(await connection.scalars(select(outbox.c.chat_id).distinct()))
