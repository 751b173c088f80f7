"""Queries that find a person from the erasure log in a restored database.

Person ids cannot be used: people may have been merged since the backup, and ids are reused after
a restore. A logged sender is a list of (id, label, account).
"""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import insert, select, update

from bot.store.casts import Cast
from bot.store.database import Database
from bot.store.people import Person, list_people, make_unique_name, select_people
from bot.store.tables.history import people
from bot.store.tables.history import senders as senders_table

type LoggedSenders = Sequence[Sequence[Any]]


async def find_logged_people(
    db: Database, cast: Cast, name: str, senders: LoggedSenders
) -> list[Person]:
    """Return the people of `cast` who have one of `senders`.

    A sender matches by its account, or by its label together with its id or its person's `name`.
    """
    query = select(people.c.id, people.c.name, *senders_table.c["id", "label", "account"])
    rows = await db.fetch_all(
        query.join_from(people, senders_table).where(people.c.cast_id == cast.id)
    )
    person_ids = {
        person_id
        for person_id, person_name, sender_id, label, account in rows
        for logged_id, logged_label, logged_account in senders
        if (account and account == logged_account)
        or (label == logged_label and (sender_id == logged_id or person_name == name))
    }
    return [person for person in await list_people(db, cast) if person.id in person_ids]


async def add_forgotten_person(
    db: Database,
    cast: Cast,
    matches: Sequence[Person],
    *,
    name: str,
    telegram_id: int | None,
    senders: LoggedSenders,
) -> None:
    """Give the first of `matches`, or a new forgotten person, the logged labels and Telegram id.

    These keep the person out of later imports and out of /learn.
    """
    async with db.begin_write() as connection:
        all_people = await select_people(connection, cast)
        if matches:
            person_id = matches[0].id
        else:
            statement = insert(people).values(
                cast_id=cast.id,
                name=make_unique_name(name, all_people),
                excluded=True,
                forgotten=True,
            )
            person_id = (await connection.execute(statement.returning(people.c.id))).scalar_one()
        if telegram_id and all(person.telegram_id != telegram_id for person in all_people):
            link = update(people).where(people.c.id == person_id)
            await connection.execute(link.values(telegram_id=telegram_id))
        for _, label, account in senders:
            row = {"person_id": person_id, "label": label, "account": account}
            if not await connection.scalar(select(senders_table.c.id).filter_by(**row)):
                await connection.execute(insert(senders_table), row)
