"""Queries for /learn: a group's live import, its members' consent, and its training schedule."""

from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, delete, func, literal, select, update
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.ext.asyncio import AsyncConnection

from bot.clock import utc_now
from bot.sender_labels import TELEGRAM_ACCOUNT_PREFIX, clean_name
from bot.store.casts import Cast
from bot.store.chats import Chat, update_chat_settings
from bot.store.circles import read_grant, set_circle
from bot.store.database import Database
from bot.store.inbox import mark_handled
from bot.store.people import (
    Person,
    link_person,
    list_people,
    make_unique_name,
    merge_people,
    select_people,
)
from bot.store.tables.base import casts
from bot.store.tables.history import imports, messages, people, senders
from bot.store.tables.live import LIVE_APP, agreements, live_imports, trained_senders
from bot.store.tables.memory import memory_indexes
from lm.errors import CodedError

_IN_LIVE_IMPORT = messages.c.chat == live_imports.c.import_id
_NEW_MESSAGE_COUNT = (
    select(func.count())
    .where(_IN_LIVE_IMPORT, messages.c.position > live_imports.c.trained_to)
    .scalar_subquery()
)
_LAST_POSITION = (
    select(func.coalesce(func.max(messages.c.position), 0)).where(_IN_LIVE_IMPORT).scalar_subquery()
)
_SELECT_LIVE_IMPORTS = select(live_imports.c.import_id, _NEW_MESSAGE_COUNT).select_from(
    live_imports.join(imports).join(casts)
)


class LiveImport(NamedTuple):
    id: int
    new_messages: int  # count since the last training job


class LiveMessage(NamedTuple):
    position: float  # unchanged by an edit
    time: int
    digest: int
    text: str


async def find_live_import(db: Database, cast: Cast, chat_id: int) -> LiveImport | None:
    conditions = imports.c.cast_id == cast.id, live_imports.c.chat_id == chat_id
    rows = await db.fetch_all(_SELECT_LIVE_IMPORTS.where(*conditions))
    return LiveImport._make(rows[0]) if rows else None


async def enable_live_import(
    db: Database, cast: Cast, chat: Chat, title: str, clean_version: int
) -> None:
    """Enable /learn in `chat`, and reset all consent.

    The live import is created if it is missing, and is added to the circle of `chat` only.
    """
    await disable_live_import(db, chat.chat_id)
    live = await find_live_import(db, cast, chat.chat_id)
    if live:
        import_id = live.id
    else:
        statement = insert(imports).values(
            cast_id=cast.id,
            app=LIVE_APP,
            title=clean_name(title),
            time=utc_now(),
            chat=0,
            complete=True,
            added=0,
            dates_guessed=False,
        )
        async with db.begin_write() as connection:
            import_id = (await connection.execute(statement.returning(imports.c.id))).scalar_one()
            await connection.execute(
                update(imports).where(imports.c.id == import_id).values(chat=import_id)
            )
            await connection.execute(
                insert(live_imports).values(
                    import_id=import_id, clean_version=clean_version, chat_id=chat.chat_id
                )
            )
    grant = await read_grant(db, cast, chat)
    await set_circle(db, cast, chat, imported_chat_ids=grant.imported_chat_ids | {import_id})
    await update_chat_settings(db, chat.chat_id, learns_for=cast.id)


async def disable_live_import(db: Database, chat_id: int) -> None:
    """Disable /learn in `chat_id` and delete all consent. Stored messages remain."""
    await update_chat_settings(db, chat_id, learns_for=None)
    await db.execute_write(delete(agreements).where(agreements.c.chat_id == chat_id))


async def record_consent(
    db: Database,
    cast: Cast,
    live: LiveImport,
    chat_id: int,
    user_id: int,
    name: str,
    update_id: int | None = None,
) -> tuple[str, bool]:
    """Record the consent of `user_id`. Return (their person's name, whether it was created).

    Raises CodedError if a later withdrawal has dropped the inbox update `update_id`.
    """
    async with db.begin_write() as connection:
        if update_id is not None and not await mark_handled(connection, update_id):
            raise CodedError("consent_withdrawn")
        all_people = await select_people(connection, cast)
        person = next((other for other in all_people if other.telegram_id == user_id), None)
        if person and person.excluded:
            raise CodedError("agreeing_while_hidden")
        if person:
            person_id, name = person.id, person.name
        else:  # never matched by name: only an admin may link a user to an existing person
            name = make_unique_name(clean_name(name) or str(user_id), all_people)
            statement = insert(people).values(cast_id=cast.id, name=name, telegram_id=user_id)
            person_id = (await connection.execute(statement.returning(people.c.id))).scalar_one()
        row = {
            "import_id": live.id,
            "person_id": person_id,
            "account": f"{TELEGRAM_ACCOUNT_PREFIX}{user_id}",
        }
        sender_id = await connection.scalar(select(senders.c.id).filter_by(**row))
        if not sender_id:
            insert_sender = insert(senders).values(**row, label=name).returning(senders.c.id)
            sender_id = await connection.scalar(insert_sender)
        agreement = insert(agreements).values(chat_id=chat_id, user_id=user_id, sender_id=sender_id)
        await connection.execute(agreement.prefix_with("OR REPLACE"))
    return name, person is None


async def count_consents(db: Database, chat_id: int) -> int:
    return len(await db.fetch_all(select(agreements).where(agreements.c.chat_id == chat_id)))


async def list_consents(db: Database) -> set[tuple[str, int, int]]:
    """Return (cast key, chat id, user id) for each agreement."""
    query = select(casts.c.key, agreements.c.chat_id, agreements.c.user_id).select_from(
        agreements.join(senders).join(people).join(casts)
    )
    return {(key, chat_id, user_id) for key, chat_id, user_id in await db.fetch_all(query)}


async def delete_consent(db: Database, chat_id: int, user_id: int) -> None:
    """End an agreement. Stored messages remain."""
    await db.execute_write(delete(agreements).filter_by(chat_id=chat_id, user_id=user_id))


async def is_live_only(db: Database, person: Person) -> bool:
    """Return whether `person` occurs only in live imports, and so may duplicate an exported one."""
    query = select(imports.c.app).outerjoin_from(senders, imports).distinct()
    return await db.fetch_all(query.where(senders.c.person_id == person.id)) == [(LIVE_APP,)]


async def link_member(db: Database, cast: Cast, person: Person, user_id: int) -> None:
    """Link `person` to `user_id`, first merging in any live-only person that has this id."""
    for other in await list_people(db, cast):
        if other.telegram_id == user_id and other.id != person.id and await is_live_only(db, other):
            await merge_people(db, cast, source=other, target=person)
    await link_person(db, cast, person, telegram_id=user_id)


async def add_live_message(
    connection: AsyncConnection, chat_id: int, user_id: int, message: LiveMessage
) -> None:
    """Store `message` if `user_id` has consented and is still linked to a non-excluded person."""
    row_query = (
        select(senders.c.id, senders.c.import_id, literal(False), *map(literal, message))
        .select_from(agreements.join(senders).join(people))
        .where(agreements.c.chat_id == chat_id, agreements.c.user_id == user_id)
        .where(people.c.telegram_id == user_id, ~people.c.excluded, senders.c.import_id)
    )
    columns = ["sender_id", "chat", "opens", *message._fields]
    statement = insert(messages).from_select(columns, row_query).returning(messages.c.chat)
    import_id = await connection.scalar(statement)
    if import_id:
        await connection.execute(
            update(imports)
            .where(imports.c.id == import_id)
            .values(added=imports.c.added + 1, last_message_time=utc_now())
        )


async def edit_live_message(db: Database, chat_id: int, user_id: int, message: LiveMessage) -> None:
    """Update the stored live message at `message.position`, if any. An empty text deletes it."""
    sender_ids = select(senders.c.id).where(
        senders.c.account == f"{TELEGRAM_ACCOUNT_PREFIX}{user_id}"
    )
    import_ids = select(live_imports.c.import_id).where(live_imports.c.chat_id == chat_id)
    conditions = (
        messages.c.chat.in_(import_ids),
        messages.c.position == message.position,
        messages.c.sender_id.in_(sender_ids),
    )
    await db.execute_write(
        # The update fires the `text_changed` trigger, which invalidates the memory index.
        update(messages).where(*conditions).values(digest=message.digest, text=message.text),
        delete(messages).where(*conditions, messages.c.text == ""),
    )


async def list_due_for_training(
    db: Database, min_new_messages: int
) -> list[tuple[Cast, LiveImport]]:
    """Return the live imports that are past their cooldown and have `min_new_messages`."""
    is_past_cooldown = func.coalesce(live_imports.c.rests_until, datetime.min) <= utc_now()
    query = _SELECT_LIVE_IMPORTS.add_columns(*casts.c["id", "name", "key"])
    rows = await db.fetch_all(query.where(is_past_cooldown, min_new_messages <= _NEW_MESSAGE_COUNT))
    return [(Cast(*row[2:]), LiveImport(*row[:2])) for row in rows]


async def record_training_start(db: Database, cast: Cast) -> None:
    """Record that a training job is about to read all current live messages of `cast`."""
    in_cast = _build_cast_filter(cast)
    sender_query = select(messages.c.sender_id, live_imports.c.clean_version).where(
        _IN_LIVE_IMPORT, in_cast
    )
    insert_senders = insert(trained_senders).from_select(
        ["sender_id", "clean_version"], sender_query.distinct()
    )
    await db.execute_write(
        update(live_imports).where(in_cast).values(read_to=_LAST_POSITION),
        insert_senders.prefix_with("OR IGNORE"),
    )


async def record_training_end(db: Database, cast: Cast) -> None:
    """Record that training finished, and invalidate the memory index if `cast` has a live import.

    Reloading the index after every live message would be too slow.
    """
    in_cast = _build_cast_filter(cast)
    mark_trained = update(live_imports).where(in_cast).values(trained_to=live_imports.c.read_to)
    row_query = select(literal(cast.id), literal(1)).select_from(live_imports).where(in_cast)
    increment_revision = (
        insert(memory_indexes)
        .from_select(["cast_id", "revision"], row_query)
        .on_conflict_do_update(["cast_id"], set_={"revision": memory_indexes.c.revision + 1})
    )
    await db.execute_write(mark_trained, increment_revision)


async def postpone_training(db: Database, live: LiveImport, duration: timedelta) -> None:
    statement = update(live_imports).where(live_imports.c.import_id == live.id)
    await db.execute_write(statement.values(rests_until=utc_now() + duration))


def _build_cast_filter(cast: Cast) -> ColumnElement[bool]:
    return live_imports.c.import_id.in_(select(imports.c.id).where(imports.c.cast_id == cast.id))
