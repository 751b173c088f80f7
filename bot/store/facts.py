"""Queries for facts told to a persona. A fact is visible only in its chat until it is shared.

`chat=None` denotes the terminal. Callers check permissions to add, share or delete a fact.
"""

from typing import NamedTuple

from sqlalchemy import bindparam, delete, func, insert, select, update

from bot.store.casts import Cast
from bot.store.chats import Chat
from bot.store.database import Database
from bot.store.erasure_log import ErasureKind, flush_erasure, log_erasure
from bot.store.people import Person
from bot.store.tables.history import people
from bot.store.tables.memory import facts
from lm.errors import CodedError

TERMINAL_CHAT_ID = 0  # no Telegram chat has this id
MAX_FACT_LENGTH = 300
MAX_FACTS_PER_PERSONA = 200
_SELECT_VISIBLE_FACTS = (
    select(facts)
    .join(people)
    .where(people.c.cast_id == bindparam("cast"), ~people.c.excluded)
    .where(facts.c.chat_id.is_(None) | (facts.c.chat_id == bindparam("chat")))
    .order_by(facts.c.id)
)


class Fact(NamedTuple):
    id: int
    person_id: int
    chat_id: int | None  # None if the fact is shared
    teller_id: int | None
    text: str  # unredacted; redaction is applied on retrieval


async def add_fact(
    db: Database, persona: Person, text: str, chat: Chat | None, teller_id: int | None = None
) -> Fact:
    text = " ".join(text.split())
    if not 0 < len(text) <= MAX_FACT_LENGTH:
        raise CodedError("fact_length", most=MAX_FACT_LENGTH)
    statement = insert(facts).values(
        person_id=persona.id, chat_id=_get_chat_id(chat), teller_id=teller_id, text=text
    )
    async with db.begin_write() as connection:
        persona_query = select(people.c.id).where(people.c.id == persona.id, ~people.c.excluded)
        if not await connection.scalar(persona_query):
            raise CodedError("persona_gone", name=persona.name)
        count_query = select(func.count()).where(facts.c.person_id == persona.id)
        fact_count = (await connection.execute(count_query)).scalar_one()
        if fact_count >= MAX_FACTS_PER_PERSONA:
            raise CodedError("too_many_facts", name=persona.name, most=MAX_FACTS_PER_PERSONA)
        result = await connection.execute(statement.returning(facts))
        return Fact._make(result.one())


async def list_facts(db: Database, cast: Cast, chat: Chat | None) -> list[Fact]:
    """Return the facts of `cast` that are visible in `chat`, oldest first."""
    rows = await db.fetch_all(_SELECT_VISIBLE_FACTS, cast=cast.id, chat=_get_chat_id(chat))
    return [Fact(*row) for row in rows]


async def share_fact(db: Database, cast: Cast, chat: Chat | None, fact_id: int) -> None:
    """Make the fact `fact_id` visible in every chat of `cast`."""
    await _require_visible_fact(db, cast, chat, fact_id=fact_id)
    await db.execute_write(update(facts).where(facts.c.id == fact_id).values(chat_id=None))


async def delete_fact(db: Database, cast: Cast, chat: Chat | None, fact_id: int) -> None:
    await _require_visible_fact(db, cast, chat, fact_id=fact_id)
    ((text,),) = await db.fetch_all(select(facts.c.text).where(facts.c.id == fact_id))
    await erase_fact(db, cast, fact_id=fact_id, length=len(text))


async def erase_fact(db: Database, cast: Cast, fact_id: int, length: int) -> None:
    """Delete the fact `fact_id` if its text has `length`, since ids are reused after a restore."""
    person_ids = select(people.c.id).where(people.c.cast_id == cast.id)
    query = select(facts.c.text).where(facts.c.id == fact_id, facts.c.person_id.in_(person_ids))
    async with db.begin_write() as connection:
        if len(await connection.scalar(query) or "") == length:
            await connection.execute(delete(facts).where(facts.c.id == fact_id))
        await log_erasure(
            connection, ErasureKind.FACT, cast_key=cast.key, fact_id=fact_id, length=length
        )
    await flush_erasure(db)


async def _require_visible_fact(db: Database, cast: Cast, chat: Chat | None, fact_id: int) -> None:
    if all(fact.id != fact_id for fact in await list_facts(db, cast, chat)):
        raise CodedError("no_such_fact", number=fact_id)


def _get_chat_id(chat: Chat | None) -> int:
    return chat.chat_id if chat else TERMINAL_CHAT_ID
