"""Queries that list, rename, merge, link and exclude the people of a cast."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from sqlalchemy import bindparam, delete, func, insert, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from bot.names import normalize_name
from bot.sender_labels import clean_name
from bot.store.casts import Cast
from bot.store.database import Database
from bot.store.tables.chats import nicknames
from bot.store.tables.history import imports, messages, people, senders
from lm.errors import CodedError

MAX_NAME_LENGTH = 100
_SELECT_PEOPLE_WITH_LABELS = (
    select(*people.c["id", "name", "telegram_id", "excluded", "forgotten"], senders.c.label)
    .outerjoin_from(people, senders)
    .where(people.c.cast_id == bindparam("cast"))
    .order_by(people.c.id, senders.c.id)
)


@dataclass(frozen=True)
class Person:
    id: int
    name: str  # unique in the cast
    telegram_id: int | None
    aliases: tuple[str, ...]  # the person's sender labels in all exports
    excluded: bool
    forgotten: bool = False


async def list_people(db: Database, cast: Cast) -> list[Person]:
    return _build_people(await db.fetch_all(_SELECT_PEOPLE_WITH_LABELS, cast=cast.id))


async def select_people(connection: AsyncConnection, cast: Cast) -> list[Person]:
    """Like `list_people`, but in the caller's transaction."""
    return _build_people(await connection.execute(_SELECT_PEOPLE_WITH_LABELS, {"cast": cast.id}))


def _build_people(rows: Iterable[Sequence[Any]]) -> list[Person]:
    labels_by_person = defaultdict(list)
    for *person_fields, label in rows:
        labels_by_person[tuple(person_fields)].append(label)
    return [
        Person(
            id=person_id,
            name=name,
            telegram_id=telegram_id,
            aliases=tuple(dict.fromkeys(filter(None, labels))),
            excluded=excluded,
            forgotten=forgotten,
        )
        for (person_id, name, telegram_id, excluded, forgotten), labels in labels_by_person.items()
    ]


async def count_messages(db: Database, cast: Cast) -> dict[int, int]:
    """Return message counts by person id. Scans a whole index, so avoid it on the reply path."""
    query = (
        select(senders.c.person_id, func.count())
        .select_from(imports.join(senders).join(messages))
        .where(imports.c.cast_id == cast.id, imports.c.complete)
        .group_by(senders.c.person_id)
    )
    async with db.begin_read() as connection:
        return dict((await connection.execute(query)).all())


async def list_people_by_message_count(
    db: Database, cast: Cast
) -> tuple[list[Person], dict[int, int]]:
    """Return (people sorted by descending message count, message counts by person id)."""
    counts = await count_messages(db, cast)
    all_people = await list_people(db, cast)
    return sorted(all_people, key=lambda person: -counts.get(person.id, 0)), counts


def make_unique_name(name: str, all_people: list[Person]) -> str:
    used = {
        normalize_name(label) for person in all_people for label in (person.name, *person.aliases)
    }
    candidates = (f"{name} ({suffix})" if suffix > 1 else name for suffix in count(1))
    return next(candidate for candidate in candidates if normalize_name(candidate) not in used)


async def rename_person(db: Database, cast: Cast, person: Person, name: str) -> None:
    name = clean_name(name)
    if not normalize_name(name) or len(name) > MAX_NAME_LENGTH:
        raise CodedError("name_length", longest=MAX_NAME_LENGTH)
    async with db.begin_write() as connection:
        for other in await select_people(connection, cast):
            if other.id != person.id and normalize_name(other.name) == normalize_name(name):
                raise CodedError("name_taken", name=other.name)
        await _update_person(connection, person, name=name)


async def merge_people(db: Database, cast: Cast, source: Person, target: Person) -> None:
    """Move the messages and names of `source` to `target`, and delete `source` permanently."""
    if source.id == target.id:
        raise CodedError("merge_same", name=target.name)
    async with db.begin_write() as connection:
        people_by_id = {person.id: person for person in await select_people(connection, cast)}
        if source.id not in people_by_id or target.id not in people_by_id:
            raise CodedError("merge_gone")
        source, target = people_by_id[source.id], people_by_id[target.id]
        if source.forgotten or target.forgotten:
            raise CodedError("merge_forgotten")
        await connection.execute(
            update(senders).where(senders.c.person_id == source.id).values(person_id=target.id)
        )
        move_nicknames = update(nicknames).where(nicknames.c.person_id == source.id)
        add_source_name = insert(nicknames).values(name=source.name)
        for statement in move_nicknames, add_source_name:
            await connection.execute(statement.values(person_id=target.id).prefix_with("OR IGNORE"))
        await connection.execute(delete(people).where(people.c.id == source.id))
        await _update_person(
            connection,
            target,
            telegram_id=target.telegram_id or source.telegram_id,
            excluded=target.excluded or source.excluded,  # a merge never exposes excluded text
        )


async def link_person(db: Database, cast: Cast, person: Person, telegram_id: int | None) -> None:
    """Link `person` to `telegram_id`, or unlink them if it is None."""
    if telegram_id is not None and not 0 < telegram_id < 2**63:
        raise CodedError("telegram_id_bad", number=telegram_id)
    async with db.begin_write() as connection:
        for other in await select_people(connection, cast):
            if telegram_id and other.id != person.id and other.telegram_id == telegram_id:
                raise CodedError("telegram_id_taken", name=other.name)
        await _update_person(connection, person, telegram_id=telegram_id)


async def set_excluded(db: Database, person: Person, excluded: bool) -> None:
    if person.forgotten:
        raise CodedError("person_forgotten", name=person.name)
    async with db.begin_write() as connection:
        await _update_person(connection, person, excluded=people.c.forgotten | excluded)


async def _update_person(connection: AsyncConnection, person: Person, **values: object) -> None:
    await connection.execute(update(people).where(people.c.id == person.id).values(values))
