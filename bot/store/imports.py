"""Queries that list, confirm and remove imports, and the lock that serializes imports."""

import asyncio
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import batched

from filelock import AsyncFileLock
from sqlalchemy import ColumnElement, delete, exists, func, select, tuple_, update
from sqlalchemy.ext.asyncio import AsyncConnection

from bot.sender_labels import TELEGRAM_ACCOUNT_PREFIX
from bot.store.casts import Cast
from bot.store.circles import grant_first_imports
from bot.store.database import Database
from bot.store.deduplication import delete_duplicate_live_messages
from bot.store.erasure import record_erasure, vacuum_if_needed
from bot.store.history import DAY_MONTH_SWAPPED_TIME, PAGE_SIZE
from bot.store.message_sources import apply_newest_revisions
from bot.store.tables.base import casts
from bot.store.tables.chats import allowed_chats
from bot.store.tables.history import holdings, imports, messages, people, replies, senders
from bot.store.tables.memory import circles
from lm.errors import CodedError

BATCH_SIZE = 10_000  # rows per transaction


@dataclass(frozen=True)
class ImportRecord:
    id: int
    chat: int  # equal for all imports of the same chat
    app: str
    title: str
    time: datetime  # UTC
    added: int


class WriteThrottle:
    """Pauses a long series of write transactions, so that other processes can take the lock.

    SQLite does not queue writers: a blocked writer succeeds only if it polls during a pause.
    """

    MAX_BUSY_SECONDS = 0.4
    DELAY_SECONDS = 0.11  # SQLite's busy handler polls every 0.1 s

    def __init__(self) -> None:
        self._resumed_at = time.monotonic()

    async def sleep_if_due(self) -> None:
        if time.monotonic() - self._resumed_at > self.MAX_BUSY_SECONDS:
            await asyncio.sleep(self.DELAY_SECONDS)
            self._resumed_at = time.monotonic()


@asynccontextmanager
async def lock_history(db: Database) -> AsyncIterator[None]:
    """Hold the cross-process import lock. Incomplete imports are erased on entry and on exit."""
    lock_file = f"{db.file}.import-lock"
    async with AsyncFileLock(lock_file, mode=0o600, run_in_executor=False):
        await _erase_incomplete_imports(db)  # left by a killed process
        try:
            yield
        finally:
            await _erase_incomplete_imports(db)


async def list_imports(db: Database, cast: Cast) -> list[ImportRecord]:
    query = (
        select(*imports.c["id", "chat", "app", "title", "time", "added"])
        .where(imports.c.cast_id == cast.id, imports.c.complete, imports.c.part_of.is_(None))
        .order_by(imports.c.id)
    )
    return [ImportRecord(*row) for row in await db.fetch_all(query)]


async def remove_import(db: Database, cast: Cast, import_id: int) -> tuple[int, int]:
    """Remove the import `import_id`, and return (deleted, retained) message counts.

    A message is retained if another import also contains it.
    """
    in_import = (imports.c.id == import_id) | (imports.c.part_of == import_id)
    sender_ids = select(senders.c.id).join(imports).where(in_import)
    async with lock_history(db):
        if import_id not in [record.id for record in await list_imports(db, cast)]:
            raise CodedError("no_such_import", number=import_id)
        # Otherwise messages could be reassigned to a provisional import and deleted with it.
        await discard_provisional_locked(db)
        await _reassign_shared_messages(db, in_import)
        async with db.begin_write() as connection:
            deleted_count = await connection.scalar(
                select(func.count()).where(messages.c.sender_id.in_(sender_ids))
            )
            retained_count = await connection.scalar(
                select(func.count()).where(holdings.c.sender_id.in_(sender_ids))
            )
            await connection.execute(update(imports).where(in_import).values(complete=False))
        await _erase_incomplete_imports(db)
        await vacuum_if_needed(db)
    return deleted_count or 0, retained_count or 0


async def confirm_provisional(db: Database) -> bool:
    """Confirm the provisional imports. Return False if none exists, e.g. after a later import."""
    async with db.begin_write() as connection:
        return await confirm_in_transaction(connection)


async def confirm_in_transaction(connection: AsyncConnection) -> bool:
    """Like `confirm_provisional`, but in the caller's transaction.

    An import modifies existing rows only here, so a discarded preview has no side effects.
    """
    is_pending = imports.c.provisional & imports.c.complete
    await grant_first_imports(connection)
    await _link_accounts(connection, is_pending)
    await _correct_dates(connection, is_pending)
    edited_query = (
        select(holdings.c.message_id)
        .select_from(holdings.join(senders).join(imports))
        .where(is_pending, holdings.c.digest.is_not(None))
    )
    for batch in batched(await connection.scalars(edited_query), PAGE_SIZE, strict=False):
        await apply_newest_revisions(connection, batch)
    statement = update(imports).where(is_pending).values(provisional=False, mends_dates=False)
    confirmed = bool((await connection.execute(statement)).rowcount)
    await delete_duplicate_live_messages(connection)
    return confirmed


async def discard_provisional_imports(db: Database) -> None:
    """Delete the provisional imports, and any cast that is empty without them."""
    if await _list_provisional_casts(db):
        async with lock_history(db):
            await discard_provisional_locked(db)


async def discard_provisional_locked(db: Database) -> None:
    """Like `discard_provisional_imports`, for a caller that already holds `lock_history`."""
    provisional_casts = await _list_provisional_casts(db)
    if not provisional_casts:
        return
    await db.execute_write(update(imports).where(imports.c.provisional).values(complete=False))
    await _erase_incomplete_imports(db)
    for cast in provisional_casts:
        await remove_cast_if_empty(db, cast)
    await db.truncate_wal()


async def remove_cast_if_empty(db: Database, cast: Cast) -> None:
    """Delete `cast` if it never had a confirmed import, and no chat is bound to it."""
    conditions = [
        ~exists().where(table.c.cast_id == cast.id) for table in (imports, circles, allowed_chats)
    ]
    conditions.append(~exists().where(people.c.cast_id == cast.id, ~people.c.forgotten))
    await db.execute_write(delete(casts).where(casts.c.id == cast.id, *conditions))


async def _list_provisional_casts(db: Database) -> list[Cast]:
    query = select(casts).join(imports).where(imports.c.provisional, imports.c.complete).distinct()
    return [Cast(*row) for row in await db.fetch_all(query)]


async def _link_accounts(connection: AsyncConnection, is_pending: ColumnElement[bool]) -> None:
    """Set `people.telegram_id` from the accounts in the imports that match `is_pending`.

    Accounts that the cast already has are skipped, so that `people unlink` is not undone.
    """
    cast_ids = select(imports.c.cast_id).where(is_pending)
    query = (
        select(senders.c.account, people.c.id, people.c.telegram_id, is_pending)
        .select_from(people.join(senders).outerjoin(imports, imports.c.id == senders.c.import_id))
        .where(people.c.cast_id.in_(cast_ids))
        .order_by(senders.c.id)
    )
    rows = (await connection.execute(query)).all()
    seen_accounts = {f"{TELEGRAM_ACCOUNT_PREFIX}{telegram_id}" for _, _, telegram_id, _ in rows}
    for account, person_id, _, is_new in rows:
        match = re.fullmatch(rf"{TELEGRAM_ACCOUNT_PREFIX}(\d{{1,18}})", account or "")
        if match and is_new and account not in seen_accounts:
            link = update(people).where(people.c.id == person_id, people.c.telegram_id.is_(None))
            await connection.execute(link.values(telegram_id=int(match[1])))
        seen_accounts.add(account)


async def _correct_dates(connection: AsyncConnection, is_pending: ColumnElement[bool]) -> None:
    """Swap day and month in earlier imports whose date order a pending import proves wrong."""
    chat_query = select(imports.c.chat).where(is_pending, imports.c.mends_dates)
    for chat_id in set(await connection.scalars(chat_query)):
        is_guessed = (imports.c.chat == chat_id) & imports.c.dates_guessed
        sender_ids = select(senders.c.id).join(imports).where(is_guessed)
        await connection.execute(
            update(messages)
            .where(messages.c.sender_id.in_(sender_ids))
            .values(time=DAY_MONTH_SWAPPED_TIME)
        )
        await connection.execute(
            update(imports).where(is_guessed).values(dates_guessed=False, last_message_time=None)
        )


async def _reassign_shared_messages(db: Database, is_removed: ColumnElement[bool]) -> None:
    """Move messages from the imports matching `is_removed` to other imports that contain them.

    The history is consistent after each batch.
    """
    is_shared = exists().where(holdings.c.message_id == messages.c.id)
    async with db.begin_read() as connection:
        import_ids = (await connection.scalars(select(imports.c.id).where(is_removed))).all()
    throttle = WriteThrottle()
    for import_id in import_ids:
        in_import = senders.c.import_id == import_id
        query = select(messages.c.id).join(senders).where(in_import, is_shared)
        async with db.begin_read() as connection:
            message_ids = sorted(await connection.scalars(query))
        for batch in batched(message_ids, PAGE_SIZE, strict=False):
            async with db.begin_write() as connection:
                await apply_newest_revisions(connection, batch, excluded_import_id=import_id)
            await throttle.sleep_if_due()


async def _erase_incomplete_imports(db: Database) -> None:
    """Delete all imports with `complete = false`, and their messages.

    The people and senders of a confirmed import remain, because a version may refer to them.
    """
    incomplete_ids = select(imports.c.id).where(~imports.c.complete)
    async with db.begin_read() as connection:
        if not await connection.scalar(incomplete_ids):
            return
    is_incomplete = senders.c.import_id.in_(incomplete_ids)
    throttle = WriteThrottle()
    sender_ids = select(senders.c.id).where(is_incomplete)
    for table, condition in (
        (replies, replies.c.import_id.in_(incomplete_ids)),
        (holdings, holdings.c.sender_id.in_(sender_ids)),
        (messages, messages.c.sender_id.in_(sender_ids)),
    ):
        batch = select(*table.primary_key).where(condition).limit(BATCH_SIZE)
        statement = delete(table).where(tuple_(*table.primary_key).in_(batch))
        deleted_count = BATCH_SIZE
        while deleted_count == BATCH_SIZE:
            async with db.begin_write() as connection:
                deleted_count = (await connection.execute(statement)).rowcount
            await throttle.sleep_if_due()
    is_provisional = senders.c.import_id.in_(incomplete_ids.where(imports.c.provisional))
    is_excluded = senders.c.person_id.in_(select(people.c.id).where(people.c.excluded))
    is_retained = is_incomplete & senders.c.person_id.is_not(None) & (~is_provisional | is_excluded)
    is_affected = people.c.id.in_(select(senders.c.person_id).where(is_incomplete))
    has_other_sender = exists().where(
        senders.c.person_id == people.c.id, ~is_incomplete | senders.c.import_id.is_(None)
    )
    async with db.begin_write() as connection:
        await connection.execute(update(senders).where(is_retained).values(import_id=None))
        await connection.execute(delete(people).where(is_affected, ~has_other_sender))
        await connection.execute(delete(imports).where(~imports.c.complete))
        await record_erasure(connection)
