"""Opens and migrates the SQLite database, and provides connections and short transactions."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Executable, event
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from bot.store.migrate import BUSY_TIMEOUT_SECONDS, migrate_database

DATABASE_FILENAME = "soundalike.db"
# A deferred transaction that upgrades from read to write fails immediately, without waiting for
# the busy timeout, if another process is writing.
_BEGIN_WRITE_SQL = "BEGIN IMMEDIATE"
_CHECKPOINT_RETRY_SECONDS = 0.05


class Database:
    """An open database with one persistent read connection and one persistent write connection.

    A pool checkout, or building a statement, costs more than a small query. Therefore `fetch_all`
    and `begin_write` reuse their connections, and per-message statements are built once, with bind
    parameters.
    """

    def __init__(
        self, file: Path, engine: AsyncEngine, reader: AsyncConnection, writer: AsyncConnection
    ) -> None:
        self.file = file
        self._engine = engine
        self._reader = reader
        self._writer = writer
        self._read_lock = asyncio.Lock()
        self._write_lock = asyncio.Lock()

    async def fetch_all(self, query: Executable, **values: object) -> Sequence[Sequence[Any]]:
        """Return all rows of a small indexed `query`, with `values` as its bind parameters.

        Calls share one connection, so slow queries must use `begin_read`.
        """
        async with self._read_lock:
            if self._reader.invalidated:  # by a cancelled query
                await self._reader.rollback()
            result = await self._reader.execute(query, values)
            return result.all()

    async def execute_write(self, *statements: Executable, **values: object) -> None:
        """Execute `statements` in one write transaction, with `values` as bind parameters."""
        async with self.begin_write() as connection:
            for statement in statements:
                await connection.execute(statement, values)

    @asynccontextmanager
    async def begin_read(self) -> AsyncIterator[AsyncConnection]:
        """Yield a pooled connection for slow or streaming queries."""
        async with self._engine.connect() as connection:
            yield connection

    @asynccontextmanager
    async def begin_write(self) -> AsyncIterator[AsyncConnection]:
        """Yield a write transaction that commits on exit and rolls back on an exception.

        It is not reentrant and blocks all other writers, so do not hold it across a slow call.
        """
        async with self._write_lock:
            try:
                await self._writer.exec_driver_sql(_BEGIN_WRITE_SQL)
                yield self._writer
                await self._writer.commit()
            except BaseException:
                await self._writer.invalidate()  # also ends a transaction whose commit failed
                await self._writer.rollback()
                raise

    async def truncate_wal(self) -> None:
        """Truncate the write-ahead log (WAL), which may still contain deleted text.

        Truncation fails while a reader is active. SQLite's busy handler would block all writers
        while it waits, so this method polls instead, for up to BUSY_TIMEOUT_SECONDS.
        """
        deadline = time.monotonic() + BUSY_TIMEOUT_SECONDS
        while not await self._try_checkpoint() and time.monotonic() < deadline:
            await asyncio.sleep(_CHECKPOINT_RETRY_SECONDS)

    async def _try_checkpoint(self) -> bool:
        """Run a truncating checkpoint without waiting. Return False if the database is busy."""
        async with self._write_lock, self._engine.connect() as connection:
            try:
                await connection.exec_driver_sql("PRAGMA busy_timeout = 0")
                result = await connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
                return not result.scalar()
            finally:
                await connection.exec_driver_sql(
                    f"PRAGMA busy_timeout = {1000 * BUSY_TIMEOUT_SECONDS}"
                )

    async def vacuum(self) -> None:
        """Run VACUUM, then truncate the WAL.

        Slower than `truncate_wal` alone, but also removes deleted text from reorganized pages.
        """
        async with self._write_lock, self._engine.connect() as connection:
            await connection.exec_driver_sql("VACUUM")
        await self.truncate_wal()


@asynccontextmanager
async def open_database(data_dir: Path) -> AsyncIterator[Database]:
    """Yield the database in `data_dir`, after creating or migrating it as needed."""
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    file = data_dir / DATABASE_FILENAME
    if not any(data_dir.iterdir()):  # a directory with other files keeps its permissions
        with suppress(PermissionError):
            data_dir.chmod(0o700)
    if not file.exists():
        file.touch(mode=0o600)
    migrate_database(file)
    engine = _create_engine(file)
    try:
        async with engine.connect() as reader, engine.connect() as writer:
            yield Database(file=file, engine=engine, reader=reader, writer=writer)
    finally:
        await engine.dispose()


async def copy_database(db: Database, file: Path) -> None:
    """Write a consistent snapshot of `db` to `file`, without blocking writers."""
    file.touch(mode=0o600)
    async with db.begin_read() as connection:
        await connection.exec_driver_sql("VACUUM INTO ?", (str(file),))


def _create_engine(file: Path) -> AsyncEngine:
    engine = create_async_engine(
        URL.create("sqlite+aiosqlite", database=str(file)),
        connect_args={"timeout": BUSY_TIMEOUT_SECONDS},
        pool_size=6,  # the persistent reader and writer occupy two
        pool_use_lifo=True,
        pool_reset_on_return=None,  # Connection.close() has already rolled back
        hide_parameters=True,  # keeps message text out of exceptions
    )

    @event.listens_for(engine.sync_engine, "connect")
    def set_pragmas(connection: Any, _: Any) -> None:
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA secure_delete = ON")

    return engine
