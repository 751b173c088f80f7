"""The erasure log, from which a restore repeats the erasures that were made after its backup.

The log is also copied to a file, because a damaged database is a common reason for a restore.
"""

import json
import logging
import os
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import delete, func, insert, select
from sqlalchemy.exc import OperationalError
from sqlalchemy.ext.asyncio import AsyncConnection

from bot.clock import utc_now
from bot.store.database import Database
from bot.store.tables.erasure import erasure_log
from lm.errors import CodedError

LOG_FILENAME = "erasures.json"
logger = logging.getLogger(__name__)


class ErasureKind(StrEnum):
    """The values are stored in `erasure_log.kind`."""

    CAST = "cast"  # `casts erase`
    PERSON = "person"  # a forgotten person
    USER = "user"  # all live data of a Telegram user
    WITHDRAWAL = "withdrawal"  # a user's /learn messages in one chat
    DENIAL = "denial"  # /deny
    CHAT = "chat"  # the bot was blocked or removed
    RESET = "reset"  # /reset
    FACT = "fact"  # a deleted fact
    PROFILE_LINE = "profile_line"  # a sentence of the history that was deleted from a profile
    REVOCATION = "revocation"  # an imported chat or persona that /recall took out of a grant


class LogEntry(NamedTuple):
    kind: ErasureKind
    subject: str  # a JSON object that identifies the erased data and contains no message text
    time: datetime  # of the latest erasure of this subject, in UTC


def encode_subject(**subject: object) -> str:
    return json.dumps(subject, sort_keys=True)


async def log_erasure(connection: AsyncConnection, kind: ErasureKind, **subject: object) -> None:
    entry = LogEntry(kind, encode_subject(**subject), utc_now())
    await connection.execute(insert(erasure_log).prefix_with("OR REPLACE"), entry._asdict())


async def is_erased_since(
    connection: AsyncConnection, time: datetime, kind: ErasureKind, **subject: object
) -> bool:
    """Return whether the log has an erasure of `subject` at or after `time`, in UTC."""
    query = select(erasure_log.c.kind).filter_by(kind=kind, subject=encode_subject(**subject))
    return await connection.scalar(query.where(erasure_log.c.time >= time)) is not None


async def delete_cast_entries(connection: AsyncConnection, cast_key: str) -> None:
    """Delete the entries about the people of the cast `cast_key`, which contain their names."""
    in_cast = func.json_extract(erasure_log.c.subject, "$.cast_key") == cast_key
    await connection.execute(delete(erasure_log).where(in_cast))


async def list_log_entries(db: Database, since: datetime = datetime.min) -> list[LogEntry]:
    query = select(erasure_log).where(erasure_log.c.time >= since)
    rows = await db.fetch_all(query.order_by(erasure_log.c.time))
    return [LogEntry(ErasureKind(kind), subject, time) for kind, subject, time in rows]


async def replace_log_entries(db: Database, entries: list[LogEntry]) -> None:
    """Replace the log with `entries`. Of several with one subject, the latest is kept."""
    async with db.begin_write() as connection:
        await connection.execute(delete(erasure_log))
        for entry in sorted(entries, key=lambda entry: entry.time):
            await connection.execute(insert(erasure_log).prefix_with("OR REPLACE"), entry._asdict())


async def write_log_file(db: Database) -> None:
    """Atomically replace the copy of the log that is beside the database file."""
    entries = await list_log_entries(db)
    if not entries:
        return
    temp_file = db.file.with_name(f".{LOG_FILENAME}-{os.getpid()}")
    try:
        temp_file.touch(mode=0o600)
        with temp_file.open("w", encoding="utf-8") as stream:
            json.dump(entries, stream, default=datetime.isoformat)
            stream.flush()
            os.fsync(stream.fileno())
        temp_file.replace(db.file.with_name(LOG_FILENAME))
    finally:
        temp_file.unlink(missing_ok=True)


def read_log_file(data_dir: Path) -> list[LogEntry]:
    """Return the entries of the log's copy in `data_dir`. Raises CodedError if it is invalid."""
    file = data_dir / LOG_FILENAME
    try:
        return [
            LogEntry(ErasureKind(kind), subject, datetime.fromisoformat(time))
            for kind, subject, time in json.loads(file.read_bytes())
        ]
    except FileNotFoundError:
        return []
    except ValueError, TypeError:
        raise CodedError("erasure_log_damaged", file=str(file)) from None


async def flush_erasure(db: Database) -> None:
    """Copy the log and truncate the WAL after a committed erasure.

    A full disk is only logged: the erasure has taken effect, and both steps are repeated later.
    """
    try:
        await db.truncate_wal()
        await write_log_file(db)
    except (OperationalError, OSError) as error:
        logger.warning("An erasure is committed but not flushed (%s).", type(error).__name__)
