"""Queries for nicknames: additional names by which a person can be addressed.

Database triggers add the previous name on any rename, and delete a forgotten person's nicknames.
"""

from collections.abc import Iterable

from sqlalchemy import bindparam, delete, insert, select

from bot.store.casts import Cast
from bot.store.database import Database
from bot.store.tables.chats import nicknames
from bot.store.tables.history import people

_SELECT_NAMES = (
    select(people.c.id, people.c.name, nicknames.c.name)
    .outerjoin_from(people, nicknames)
    .where(people.c.cast_id == bindparam("cast"), ~people.c.excluded)
)


async def get_names_by_person(db: Database, cast: Cast) -> dict[int, list[str]]:
    """Return {person id: [name, *nicknames]} for the people in `cast` who are not excluded."""
    names_by_person: dict[int, list[str]] = {}
    for person_id, name, nickname in await db.fetch_all(_SELECT_NAMES, cast=cast.id):
        names = names_by_person.setdefault(person_id, [name])
        if nickname:
            names.append(nickname)
    return names_by_person


async def list_nicknames(db: Database, person_id: int) -> list[str]:
    query = select(nicknames.c.name).where(nicknames.c.person_id == person_id)
    return [name for (name,) in await db.fetch_all(query)]


async def set_nicknames(db: Database, person_id: int, names: Iterable[str]) -> None:
    inserts = [insert(nicknames).values(person_id=person_id, name=name) for name in set(names)]
    await db.execute_write(delete(nicknames).where(nicknames.c.person_id == person_id), *inserts)
