"""Queries that erase the text of a person, a Telegram user or a whole cast."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, Table, delete, exists, func, select, update
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.exc import OperationalError
from sqlalchemy.ext.asyncio import AsyncConnection

from bot.sender_labels import TELEGRAM_ACCOUNT_PREFIX
from bot.store.casts import Cast
from bot.store.database import Database
from bot.store.erasure_log import ErasureKind, delete_cast_entries, flush_erasure, log_erasure
from bot.store.history import PAGE_SIZE
from bot.store.inbox import UpdateKind
from bot.store.people import Person
from bot.store.retrains import schedule_retrain
from bot.store.tables.base import casts
from bot.store.tables.chats import chosen_personas, inbox, outbox, recent_messages
from bot.store.tables.erasure import erasures
from bot.store.tables.games import guesses, rounds, scores
from bot.store.tables.history import holdings, messages, people, senders
from bot.store.tables.live import agreements, live_imports, trained_senders
from bot.store.tables.memory import facts

_FORGOTTEN_PERSON_IDS = select(people.c.id).where(people.c.forgotten)
_FORGOTTEN_SENDER_IDS = select(senders.c.id).where(senders.c.person_id.in_(_FORGOTTEN_PERSON_IDS))


async def mark_forgotten(db: Database, cast: Cast, person: Person) -> None:
    """Flag `person` as forgotten, erase their live data and record a pending retrain.

    This is one small transaction, so any later cleanup pass can complete an interrupted erasure.
    """
    async with db.begin_write() as connection:
        update_person = update(people).where(people.c.id == person.id)
        await connection.execute(update_person.values(forgotten=True, excluded=True))
        if person.telegram_id:
            await _erase_user_data(connection, person.telegram_id)
        await schedule_retrain(connection, cast.id)
        sender_query = select(*senders.c["id", "label", "account"]).filter_by(person_id=person.id)
        await log_erasure(
            connection,
            ErasureKind.PERSON,
            cast_key=cast.key,
            name=person.name,
            telegram_id=person.telegram_id,
            senders=[tuple(row) for row in await connection.execute(sender_query)],
        )
        await record_erasure(connection)


async def erase_forgotten_text(db: Database) -> bool:
    """Erase the text of forgotten people in all casts. Return whether the history had any."""
    person_columns = (
        recent_messages.c.persona_id,
        outbox.c.persona_id,
        chosen_personas.c.person_id,
        rounds.c.person_id,
    )
    async with db.begin_write() as connection:
        for column in person_columns:
            await connection.execute(delete(column.table).where(column.in_(_FORGOTTEN_PERSON_IDS)))
    row_count = await _clear_forgotten_text(db, messages, "id")
    row_count += await _clear_forgotten_text(db, holdings, "message_id")
    return row_count > 0


async def _clear_forgotten_text(db: Database, table: Table, key_column: str) -> int:
    """Set `text` to "" in forgotten people's rows of `table`, and return the row count.

    The rows remain: their times and digests identify the same person in a later export.
    """
    conditions = table.c.sender_id.in_(_FORGOTTEN_SENDER_IDS), table.c.text != ""
    async with db.begin_read() as connection:
        row_ids = sorted(await connection.scalars(select(table.c[key_column]).where(*conditions)))
    offset = 0
    batch_size = PAGE_SIZE
    while offset < len(row_ids):
        batch = row_ids[offset : offset + batch_size]
        try:
            async with db.begin_write() as connection:
                statement = update(table).where(table.c[key_column].in_(batch), *conditions)
                await connection.execute(statement.values(text=""))
                await record_erasure(connection)
            offset += batch_size
        except OperationalError:  # on a nearly full disk, a smaller batch may fit in the WAL
            batch_size //= 4
            if not batch_size:
                raise
        if batch_size < PAGE_SIZE:
            await db.truncate_wal()
    return len(row_ids)


async def erase_live_messages(db: Database, user_id: int) -> bool:
    """Erase everything stored from the Telegram user `user_id`, except imported history.

    Return True if a version may have been trained on it; a retrain is then pending.
    """
    async with db.begin_write() as connection:
        needs_retrain = await _erase_user_data(connection, user_id)
    await flush_erasure(db)  # no VACUUM: it blocks every chat, and any user can request this
    return needs_retrain


async def _erase_user_data(connection: AsyncConnection, user_id: int) -> bool:
    """Like `erase_live_messages`, but in the caller's transaction."""
    await log_erasure(connection, ErasureKind.USER, user_id=user_id)
    in_live_import = senders.c.import_id.in_(select(live_imports.c.import_id))
    for table in guesses, scores:
        await connection.execute(delete(table).where(table.c.user_id == user_id))
    await connection.execute(delete(facts).where(facts.c.teller_id == user_id))
    await connection.execute(delete(recent_messages).where(recent_messages.c.sender_id == user_id))
    for field in "message", "edited_message", "callback_query":
        sender_id = func.json_extract(inbox.c.payload, f"$.{field}.from.id")
        statement = update(inbox).where(sender_id == user_id, inbox.c.kind != UpdateKind.URGENT)
        await connection.execute(statement.values(payload=None))
    return await _erase_live_senders(connection, user_id, in_live_import)


async def erase_consent_and_messages(
    db: Database, user_id: int, chat_id: int, import_ids: Collection[int] = ()
) -> bool:
    """Erase the /learn consent and live messages of `user_id` in `chat_id` and in `import_ids`.

    Return True if a version may have been trained on them; a retrain is then pending.
    """
    import_query = select(live_imports.c.import_id).where(live_imports.c.chat_id == chat_id)
    async with db.begin_write() as connection:
        # Import ids are logged too, because a group's id changes when it becomes a supergroup.
        import_ids = sorted({*import_ids, *await connection.scalars(import_query)})
        await log_erasure(
            connection,
            ErasureKind.WITHDRAWAL,
            user_id=user_id,
            chat_id=chat_id,
            import_ids=import_ids,
        )
        await connection.execute(delete(agreements).filter_by(chat_id=chat_id, user_id=user_id))
        live_ids = select(live_imports.c.import_id).where(live_imports.c.import_id.in_(import_ids))
        needs_retrain = await _erase_live_senders(
            connection, user_id, senders.c.import_id.in_(live_ids)
        )
    await flush_erasure(db)
    return needs_retrain


async def _erase_live_senders(
    connection: AsyncConnection, user_id: int, in_import: ColumnElement[bool]
) -> bool:
    """Delete the senders of `user_id` that match `in_import`, with their messages and consent.

    Senders that were trained on and whose import has been removed are included: their chat is
    unknown. A person left without senders is deleted too, unless excluded. Return whether a
    retrain was scheduled.
    """
    is_trained = senders.c.id.in_(select(trained_senders.c.sender_id))
    sender_query = select(senders.c.id, senders.c.person_id).where(
        senders.c.account == f"{TELEGRAM_ACCOUNT_PREFIX}{user_id}",
        in_import | (senders.c.import_id.is_(None) & is_trained),
    )
    person_by_sender = dict((await connection.execute(sender_query)).all())
    if not person_by_sender:
        return False
    trained_query = (
        select(people.c.cast_id, trained_senders.c.clean_version)
        .select_from(trained_senders.join(senders).join(people))
        .where(senders.c.id.in_(person_by_sender), ~people.c.forgotten)  # /forget has its own
    )
    trained_rows = (await connection.execute(trained_query)).all()
    for cast_id, clean_version in trained_rows:
        await schedule_retrain(connection, cast_id, clean_version)
    await connection.execute(delete(senders).where(senders.c.id.in_(person_by_sender)))
    delete_orphans = delete(people).where(
        people.c.id.in_(person_by_sender.values()),
        ~exists().where(senders.c.person_id == people.c.id),
        ~people.c.excluded,
    )
    await connection.execute(delete_orphans)
    await record_erasure(connection)
    return bool(trained_rows)


async def erase_cast(db: Database, cast: Cast) -> None:
    async with db.begin_write() as connection:
        await connection.execute(delete(casts).where(casts.c.id == cast.id))
        await delete_cast_entries(connection, cast.key)
        await log_erasure(connection, ErasureKind.CAST, key=cast.key)
        await record_erasure(connection)


async def record_erasure(connection: AsyncConnection) -> None:
    """Record that a VACUUM is needed. The row gets a new id, so a running VACUUM leaves it set."""
    await connection.execute(delete(erasures))
    await connection.execute(insert(erasures))


async def vacuum_if_needed(db: Database) -> None:
    """Run VACUUM, which blocks every chat, only if an erasure is recorded. Truncate the WAL."""
    async with db.begin_read() as connection:
        erasure_id = await connection.scalar(select(func.max(erasures.c.id)))
    if erasure_id:
        await db.vacuum()
        await db.execute_write(delete(erasures).where(erasures.c.id <= erasure_id))
    await db.truncate_wal()  # a reader may have blocked the previous truncation
