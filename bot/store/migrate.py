"""Migrates a database file to the current schema, and validates an untrusted database file."""

import shutil
from importlib.resources import files
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Engine, NullPool, create_engine
from sqlalchemy.exc import DatabaseError

from bot.data_directory import release_reserve_if_full
from lm.errors import CodedError

BUSY_TIMEOUT_SECONDS = 30
_MIN_FREE_BYTES = 2**20  # below this, SQLite fails to open a file with only "disk I/O error"
# The type and name of every schema object, plus the SQL of executable ones (triggers and views).
_SCHEMA_SQL = """SELECT type, name, iif(type IN ('trigger', 'view'), sql, '') FROM sqlite_master
WHERE name NOT LIKE 'sqlite~_%' ESCAPE '~'"""


def migrate_database(file: Path) -> None:
    release_reserve_if_full(file.parent)  # even opening the database needs free space
    try:
        with _create_sync_engine(file).begin() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            connection.exec_driver_sql("BEGIN IMMEDIATE")  # atomic, and serialized across processes
            _upgrade_schema(connection, "head")
    except CommandError:
        raise CodedError("database_too_new", file=str(file)) from None
    except DatabaseError as error:
        if shutil.disk_usage(file.parent).free < _MIN_FREE_BYTES:
            raise CodedError("disk_full", folder=str(file.parent)) from None
        raise CodedError("database_unusable", file=str(file), cause=str(error.orig)) from None


def is_valid_database(file: Path) -> bool:
    """Return whether `file` passes the integrity checks and has its revision's exact schema."""
    with (
        _create_sync_engine(file).connect() as connection,
        _create_sync_engine(":memory:").begin() as reference,
    ):
        schema = _read_schema(connection)
        if ("table", "alembic_version", "") not in schema:
            return False
        revision = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
        try:
            _upgrade_schema(reference, str(revision))
        except CommandError:
            raise CodedError("database_too_new", file=str(file)) from None
        return (
            schema == _read_schema(reference)
            and connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
            and not connection.exec_driver_sql("PRAGMA foreign_key_check").first()
        )


def is_database_unused(file: Path) -> bool:
    """Return whether no other process has `file` open.

    Tests this by leaving WAL mode, which SQLite only permits on the sole open connection.
    """
    try:
        with _create_sync_engine(file, timeout=1).connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = DELETE")
    except DatabaseError as error:  # any error other than a lock means a corrupt file
        return "locked" not in str(error.orig)
    return True


def _read_schema(connection: Connection) -> set[tuple[str, ...]]:
    return {tuple(row) for row in connection.exec_driver_sql(_SCHEMA_SQL)}


def _create_sync_engine(file: Path | str, timeout: float = BUSY_TIMEOUT_SECONDS) -> Engine:
    """Create an engine with foreign keys off, so that rebuilding a table cascades no deletes."""
    url = URL.create("sqlite", database=str(file))
    return create_engine(url, connect_args={"timeout": timeout}, poolclass=NullPool)


def _upgrade_schema(connection: Connection, revision: str) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(files("migrations")).replace("%", "%%"))
    command.upgrade(config, revision)
