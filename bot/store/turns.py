"""Queries for pending turns: one per user's burst of messages, or per message of a scene.

Turns are persisted so that a restart during the debounce delay loses no reply.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from enum import IntEnum
from typing import NamedTuple

from sqlalchemy import Update, bindparam, delete, func, insert, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from bot.clock import utc_now
from bot.store.chats import Chat, build_chat_filter
from bot.store.database import Database
from bot.store.tables.chats import turns

MAX_DELAY_FACTOR = 8  # caps the total debounce, so that a user who never pauses gets a reply
MAX_PENDING_TURNS = 60  # per chat; three minutes of messages at a group's rate limit


class ReplyTrigger(IntEnum):
    """The reason for a turn. When turns of one burst are merged, the highest value wins."""

    CHIME = 0
    NAMED = 1  # only a person's name was mentioned, and that person may not be a persona
    ASKED = 2
    SCENE = 3
    AGAIN = 4  # regenerate an earlier reply


class Turn(NamedTuple):
    """A pending reply. The fields are named after columns of `turns`."""

    chat_id: int
    topic_id: int
    cue: ReplyTrigger
    update_id: int
    asker_id: int | None = None
    reply_to: int | None = None  # id of the message to answer or replace, or of a scene's topic
    person_ids: Sequence[int] | None = None  # the requested speakers
    id: int | None = None  # None until stored

    @property
    def chat(self) -> Chat:
        return Chat(self.chat_id, self.topic_id)


_IN_ANY_TOPIC = turns.c.chat_id == bindparam("chat")
_NEWEST_IDS = select(turns.c.id).where(_IN_ANY_TOPIC).order_by(turns.c.id.desc())
_DELETE_OVERFLOW = delete(turns).where(turns.c.id.in_(_NEWEST_IDS.offset(MAX_PENDING_TURNS)))
_SELECT_DEBOUNCING = (
    select(*turns.c[Turn._fields])
    .where(
        build_chat_filter(turns),
        turns.c.asker_id == bindparam("asker"),
        turns.c.due > bindparam("now"),
    )
    .order_by(turns.c.id.desc())
    .limit(1)
)
_SELECT_NEXT = (
    select(turns.c.due, *turns.c[Turn._fields])
    .where(_IN_ANY_TOPIC)
    .order_by(turns.c.due, turns.c.id)
    .limit(1)
)
_MATCHES_TURN = turns.c.id == bindparam("turn"), _IN_ANY_TOPIC
_SELECT_TURN_ID = select(turns.c.id).where(*_MATCHES_TURN)
_DELETE_IF_UNCHANGED = delete(turns).where(*_MATCHES_TURN, turns.c.update_id == bindparam("update"))


async def add_turns(
    connection: AsyncConnection, new_turns: Sequence[Turn], delay: timedelta = timedelta()
) -> None:
    """Schedule `new_turns` after `delay`."""
    deadlines = {"due": utc_now() + delay, "latest": utc_now() + MAX_DELAY_FACTOR * delay}
    await connection.execute(insert(turns), [turn._asdict() | deadlines for turn in new_turns])
    await connection.execute(_DELETE_OVERFLOW, {"chat": new_turns[0].chat_id})


async def add_or_merge_turn(connection: AsyncConnection, turn: Turn, delay: timedelta) -> None:
    """Merge `turn` into its asker's turn that is not yet due, or else schedule it after `delay`.

    Turns that address different personas are not merged.
    """
    pending = await _find_debouncing_turn(connection, turn.chat, turn.asker_id)
    if pending is None or (
        pending.person_ids and turn.person_ids and set(pending.person_ids) != set(turn.person_ids)
    ):
        await add_turns(connection, [turn], delay)
        return
    statement = _build_postponement(pending, delay).values(
        cue=max(pending.cue, turn.cue),
        update_id=turn.update_id,
        reply_to=turn.reply_to,
        person_ids=turn.person_ids or pending.person_ids,
    )
    await connection.execute(statement)


async def postpone_turn(
    connection: AsyncConnection, chat: Chat, asker_id: int | None, delay: timedelta
) -> Turn | None:
    """Reschedule the turn of `asker_id` that is not yet due, and return it, or None if none."""
    pending = await _find_debouncing_turn(connection, chat, asker_id)
    if pending:
        await connection.execute(_build_postponement(pending, delay))
    return pending


async def _find_debouncing_turn(
    connection: AsyncConnection, chat: Chat, asker_id: int | None
) -> Turn | None:
    parameters = {"asker": asker_id, "now": utc_now(), **chat.parameters}
    row = (await connection.execute(_SELECT_DEBOUNCING, parameters)).first()
    return Turn(*row) if row else None


def _build_postponement(turn: Turn, delay: timedelta) -> Update:
    due = func.min(turns.c.latest, utc_now() + delay)
    return update(turns).where(turns.c.id == turn.id).values(due=due)


async def get_next_turn(db: Database, chat_id: int) -> tuple[Turn, datetime] | None:
    """Return (turn, due time) for the next turn of `chat_id`, or None."""
    rows = await db.fetch_all(_SELECT_NEXT, chat=chat_id)
    if not rows:
        return None
    due_at, *fields = rows[0]
    return Turn(*fields), due_at


async def mark_handled(connection: AsyncConnection, turn: Turn) -> bool:
    """Delete `turn`, unless a newer update was merged into it. Return False if it was cancelled."""
    parameters = {"turn": turn.id, "chat": turn.chat_id, "update": turn.update_id}
    result = await connection.execute(_DELETE_IF_UNCHANGED, parameters)
    return bool(result.rowcount or await connection.scalar(_SELECT_TURN_ID, parameters))


async def finish_turn(db: Database, turn: Turn) -> bool:
    """Run `mark_handled` in its own transaction and return its result."""
    async with db.begin_write() as connection:
        return await mark_handled(connection, turn)


async def cancel_turns(db: Database, chat: Chat) -> None:
    await db.execute_write(delete(turns).where(chat.build_filter(turns)))


async def list_pending_reply_targets(
    db: Database, chat: Chat, trigger: ReplyTrigger
) -> list[int | None]:
    """Return the `reply_to` of each pending turn in `chat` that has `trigger`."""
    query = select(turns.c.reply_to).where(chat.build_filter(turns), turns.c.cue == trigger)
    return [reply_to for (reply_to,) in await db.fetch_all(query)]


async def list_pending_chat_ids(db: Database) -> list[int]:
    return [chat_id for (chat_id,) in await db.fetch_all(select(turns.c.chat_id).distinct())]
