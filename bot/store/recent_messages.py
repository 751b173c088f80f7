"""Queries for each chat's recent messages, which are reply context and never training data."""

from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import bindparam, delete, func, select, update
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.ext.asyncio import AsyncConnection

from bot.clock import utc_now
from bot.config import RecentSettings
from bot.store.casts import Cast
from bot.store.chats import Chat, build_chat_filter
from bot.store.database import Database
from bot.store.erasure_log import ErasureKind, flush_erasure, log_erasure
from bot.store.tables.chats import recent_messages as table


class RecentMessage(NamedTuple):
    message_id: int | None
    sender_id: int | None  # Telegram user id; None on the bot's messages
    persona_id: int | None  # set on the bot's messages only
    text: str
    time: datetime
    answers: int | None = None  # on the bot's messages, the id of the message being answered
    sender_name: str | None = None  # first name in Telegram
    reply_to: int | None = None  # id of the quoted message
    continues: int | None = None  # id of the trigger during whose debounce its sender wrote this
    # Received only as the target of a reply. It has its own row, so that edits, erasure and
    # retention apply to it as to any other message.
    is_quote_only: bool = False
    quoted: RecentMessage | None = None  # `reply_to`, resolved by `list_messages`; not a column


_COLUMN_NAMES = tuple(field for field in RecentMessage._fields if field in table.c)
_INSERT_MESSAGE = insert(table)
# A reply to the bot's message can arrive before the bot has stored that message.
_UPSERT_MESSAGE = _INSERT_MESSAGE.on_conflict_do_update(
    ["chat_id", "message_id"],
    set_={name: _INSERT_MESSAGE.excluded[name] for name in _COLUMN_NAMES},
    where=table.c.is_quote_only,
)
_NEWEST_IDS = select(table.c.id).where(build_chat_filter(table)).order_by(table.c.id.desc())
_DELETE_OVERFLOW = delete(table).where(table.c.id.in_(_NEWEST_IDS.offset(bindparam("limit"))))
_SELECT_MESSAGES = (
    select(*table.c[_COLUMN_NAMES])
    .where(
        build_chat_filter(table),
        table.c.cast_id == bindparam("cast"),
        table.c.time >= bindparam("since"),
    )
    .order_by(table.c.id.desc())
    .limit(bindparam("limit"))
)
_SELECT_BOT_MESSAGE = select(table.c.topic_id, table.c.persona_id).where(
    table.c.chat_id == bindparam("chat"), table.c.message_id == bindparam("id"), table.c.persona_id
)


async def clear_recent_messages(db: Database, chat: Chat) -> None:
    async with db.begin_write() as connection:
        await connection.execute(delete(table).where(chat.build_filter(table)))
        await log_erasure(connection, ErasureKind.RESET, **chat._asdict())


async def get_latest_message_times(db: Database, cast: Cast) -> dict[int, datetime]:
    """Return the time of the latest stored message in each chat of `cast`, by chat id."""
    query = select(table.c.chat_id, func.max(table.c.time)).where(table.c.cast_id == cast.id)
    rows = await db.fetch_all(query.group_by(table.c.chat_id))
    return {row[0]: row[1] for row in rows}


class RecentMessageStore:
    """The `recent_messages` table, with the count and age limits of `limits` applied."""

    def __init__(self, db: Database, limits: RecentSettings) -> None:
        self._db = db
        self._limits = limits

    async def add_message(
        self, connection: AsyncConnection, cast_id: int, chat: Chat, message: RecentMessage
    ) -> None:
        """Insert `message` unless its id is already stored, and trim `chat` to the count limit."""
        row = {name: getattr(message, name) for name in _COLUMN_NAMES}
        await connection.execute(_UPSERT_MESSAGE, {"cast_id": cast_id, **chat._asdict(), **row})
        parameters = {"limit": self._limits.messages, **chat.parameters}
        await connection.execute(_DELETE_OVERFLOW, parameters)

    async def list_messages(self, cast: Cast, chat: Chat, limit: int = -1) -> list[RecentMessage]:
        """Return the last `limit` messages of `chat` (-1 for all), oldest first.

        Messages from a period when `chat` was bound to another cast are omitted. `quoted`
        is set if the quoted message is among the same `limit` rows.
        """
        rows = await self._db.fetch_all(
            _SELECT_MESSAGES, cast=cast.id, since=self._get_cutoff(), limit=limit, **chat.parameters
        )
        messages = [RecentMessage(*row) for row in reversed(rows)]
        messages_by_id = {message.message_id: message for message in messages}
        return [
            message._replace(quoted=messages_by_id.get(message.reply_to))
            if message.reply_to
            else message
            for message in messages
            if not message.is_quote_only
        ]

    async def find_bot_message(self, chat_id: int, message_id: int) -> tuple[Chat, int] | None:
        """Return (chat, persona id) if `message_id` is a stored persona message, else None."""
        rows = await self._db.fetch_all(_SELECT_BOT_MESSAGE, chat=chat_id, id=message_id)
        if not rows:
            return None
        topic_id, persona_id = rows[0]
        return Chat(chat_id, topic_id), persona_id

    async def list_bot_message_ages(self, max_age_seconds: float) -> list[tuple[int, float]]:
        """Return (chat id, age in seconds) of persona messages under that age, oldest first."""
        now = utc_now()
        cutoff = now - timedelta(seconds=max_age_seconds)
        query = (
            select(table.c.chat_id, table.c.time)
            .where(table.c.persona_id.is_not(None), table.c.time > cutoff, ~table.c.is_quote_only)
            .order_by(table.c.id)
        )
        rows = await self._db.fetch_all(query)
        return [(chat_id, (now - time).total_seconds()) for chat_id, time in rows]

    async def edit_message(self, chat: Chat, message_id: int, text: str) -> None:
        statement = update(table).where(chat.build_filter(table), table.c.message_id == message_id)
        await self._db.execute_write(statement.values(text=text))

    async def delete_messages(self, chat: Chat, message_ids: list[int]) -> None:
        conditions = chat.build_filter(table), table.c.message_id.in_(message_ids)
        await self._db.execute_write(delete(table).where(*conditions))

    async def clear_chat(self, chat: Chat) -> None:
        await clear_recent_messages(self._db, chat)

    async def delete_expired(self) -> None:
        await self._db.execute_write(delete(table).where(table.c.time < self._get_cutoff()))
        await flush_erasure(self._db)

    def _get_cutoff(self) -> datetime:
        return utc_now() - timedelta(days=self._limits.days)
