"""Carries erasures over to a cast that is created for a different chat."""

from collections.abc import Collection

from sqlalchemy import insert

from bot.names import normalize_name
from bot.sender_labels import TELEGRAM_ACCOUNT_PREFIX
from bot.store.casts import Cast, list_casts
from bot.store.database import Database
from bot.store.people import list_people
from bot.store.tables.history import people, senders


async def copy_forgotten_people(
    db: Database, cast: Cast, labels: Collection[str], accounts: Collection[str | None]
) -> None:
    """Add to the new `cast` each person forgotten elsewhere who has one of `labels` or `accounts`.

    Otherwise a later export of their chat that overlaps no stored message would bring them back.
    """
    name_keys = set(map(normalize_name, labels))
    matches = {}
    for other_cast in await list_casts(db):
        for person in await list_people(db, other_cast):
            has_label = name_keys.intersection(map(normalize_name, (person.name, *person.aliases)))
            has_account = f"{TELEGRAM_ACCOUNT_PREFIX}{person.telegram_id}" in accounts
            if person.forgotten and (has_label or has_account):
                matches[person.name] = person
    statement = insert(people).values(cast_id=cast.id, excluded=True, forgotten=True)
    async with db.begin_write() as connection:
        for person in matches.values():
            insert_person = statement.values(name=person.name, telegram_id=person.telegram_id)
            person_id = await connection.scalar(insert_person.returning(people.c.id))
            for label in person.aliases:
                await connection.execute(insert(senders).values(person_id=person_id, label=label))
