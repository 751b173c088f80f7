"""Queries for profiles. A deleted line is stored as a reference to a message, with no text."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from sqlalchemy import ColumnElement, literal, select
from sqlalchemy.dialects.sqlite import Insert, insert
from sqlalchemy.ext.asyncio import AsyncConnection

from bot.store.casts import Cast
from bot.store.database import Database
from bot.store.erasure_log import ErasureKind, flush_erasure, log_erasure
from bot.store.tables.base import casts
from bot.store.tables.history import messages, people, senders
from bot.store.tables.memory import profile_exclusions

_SELECT_EXCLUSIONS = select(profile_exclusions)
# With its time, this identifies a message in a backup, where its id may differ. It has only 16
# bits, so that the erasure log cannot confirm a guess of the text.
_MESSAGE_CHECKSUM = messages.c.digest.bitwise_and(0xFFFF)


class SentenceRef(NamedTuple):
    message_id: int
    sentence_index: int


class ProfileLine(NamedTuple):
    text: str  # redacted
    source: SentenceRef | int  # a sentence of the history, or the id of a fact

    @property
    def is_fact(self) -> bool:
        return isinstance(self.source, int)


async def read_exclusions(db: Database) -> frozenset[SentenceRef]:
    """Return the sentences that were deleted from profiles, in all casts."""
    return frozenset(SentenceRef(*row) for row in await db.fetch_all(_SELECT_EXCLUSIONS))


async def add_exclusions(db: Database, cast: Cast, sentences: Collection[SentenceRef]) -> None:
    """Exclude `sentences` from profiles, skipping those whose message no longer exists."""
    async with db.begin_write() as connection:
        for message_id, sentence_index in sentences:
            is_message = messages.c.id == message_id
            await connection.execute(_build_exclusion_insert(sentence_index, is_message))
            query = select(messages.c.time, _MESSAGE_CHECKSUM).where(is_message)
            for time, checksum in await connection.execute(query):
                await log_erasure(
                    connection,
                    ErasureKind.PROFILE_LINE,
                    cast_key=cast.key,
                    time=time,
                    checksum=checksum,
                    sentence_index=sentence_index,
                )
    await flush_erasure(db)


async def repeat_exclusion(
    db: Database, cast: Cast, time: int | None, checksum: int, sentence_index: int
) -> None:
    """Exclude a sentence from the profiles of `cast`, as logged before a restore."""
    sender_ids = select(senders.c.id).join(people).where(people.c.cast_id == cast.id)
    statement = _build_exclusion_insert(
        sentence_index,
        messages.c.sender_id.in_(sender_ids),
        messages.c.time.is_not_distinct_from(time),
        literal(checksum) == _MESSAGE_CHECKSUM,
    )
    await db.execute_write(statement)


async def move_exclusions(connection: AsyncConnection, new_ids: Mapping[int, int]) -> None:
    """Apply the exclusions of each message id in `new_ids` to the message that replaces it."""
    for message_id, sentence_index in (await connection.execute(_SELECT_EXCLUSIONS)).all():
        if message_id in new_ids:
            is_replacement = messages.c.id == new_ids[message_id]
            await connection.execute(_build_exclusion_insert(sentence_index, is_replacement))


def _build_exclusion_insert(sentence_index: int, *conditions: ColumnElement[bool]) -> Insert:
    row_query = select(messages.c.id, literal(sentence_index)).where(*conditions)
    statement = insert(profile_exclusions).from_select(SentenceRef._fields, row_query)
    return statement.prefix_with("OR IGNORE")


async def list_linked_casts(db: Database, telegram_id: int) -> list[Cast]:
    """Return the casts in which `telegram_id` is linked to a person who is not excluded."""
    query = (
        select(*casts.c["id", "name", "key"])
        .join_from(casts, people)
        .where(people.c.telegram_id == telegram_id, ~people.c.excluded)
    )
    return [Cast(*row) for row in await db.fetch_all(query)]
