"""Writes a backup: a zip of the data directory without transient or downloadable files."""

import asyncio
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from sqlalchemy.exc import OperationalError

from bot.config import Settings
from bot.data_directory import create_temp_directory
from bot.lifecycle.erasure import purge_erased_data
from bot.store.casts import Cast, list_casts
from bot.store.chats import clear_message_queues
from bot.store.database import DATABASE_FILENAME, copy_database, open_database
from bot.store.imports import discard_provisional_imports
from bot.store.private_terms import sync_private_terms
from lm.errors import CodedError, UserError
from lm.model.versions import VersionStore

CAST_KEY_PATTERN = r"[A-Za-z0-9_-]+"
# Files under models/ that a backup includes. A local base cannot be downloaded again.
MODEL_FILE_PATTERN = re.compile(
    rf"{CAST_KEY_PATTERN}/(active|\.deleted-[0-9]+|[0-9]{{4,}}/.+)"
    r"|\.bases/local-[^/]+/.+(?<!\.int8\.safetensors)"
)


@dataclass
class BackupContents:
    cast_count: int = 0
    version_count: int = 0
    damaged_versions: list[Path] = field(default_factory=list)  # Omitted from the backup.
    # These are set by a restore only.
    repeated_erasure_count: int = 0
    ended_consent_count: int = 0
    casts_to_retrain: list[Cast] = field(default_factory=list)


async def write_backup(settings: Settings, file: Path) -> BackupContents:
    """Write a backup to `file` atomically, and return a summary of its contents.

    Versions are listed before the database is copied, so that the copy contains every person
    that they were trained on.
    """
    if not (settings.data_dir / DATABASE_FILENAME).exists():
        raise CodedError("backup_of_nothing", folder=str(settings.data_dir))
    if settings.data_dir in file.resolve().parents or file.is_dir() or not file.parent.is_dir():
        raise CodedError("backup_misplaced", file=str(file), folder=str(settings.data_dir))
    contents = BackupContents()
    partial_file = file.with_name(f"{file.name}.part")
    try:
        async with (
            open_database(settings.data_dir) as db,
            create_temp_directory(settings.data_dir, "backup") as temp_directory,
        ):
            await sync_private_terms(db, settings)
            entries = _collect_model_entries(settings.models_dir, await list_casts(db), contents)
            await copy_database(db, temp_directory / DATABASE_FILENAME)
            contents.cast_count = len(await clean_database_copy(temp_directory))
            await asyncio.to_thread(
                _write_zip,
                partial_file,
                {DATABASE_FILENAME: temp_directory / DATABASE_FILENAME} | entries,
            )
        partial_file.replace(file)
    except FileNotFoundError:
        raise CodedError("backup_overtaken") from None
    except (OperationalError, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else error.orig
        raise CodedError("backup_failed", cause=str(cause)) from None
    finally:
        partial_file.unlink(missing_ok=True)
    return contents


async def clean_database_copy(directory: Path) -> list[Cast]:
    """Remove in-progress work from the database copy in `directory`, and return its casts.

    The original database continues that work.
    """
    async with open_database(directory) as db:
        await clear_message_queues(db)
        await discard_provisional_imports(db)
        await purge_erased_data(db)
        return await list_casts(db)


def _collect_model_entries(
    models_directory: Path, casts: list[Cast], contents: BackupContents
) -> dict[str, Path | str]:
    """Map zip entry names to source paths, or to the text of files that may change meanwhile.

    Records the version count and the damaged versions in `contents`.
    """
    entries: dict[str, Path | str] = {}
    files = list(models_directory.glob(".bases/local-*/**/*"))
    for cast in casts:
        versions = VersionStore(models_directory / cast.key)
        active_name = versions.get_active_name()
        files += versions.directory.glob(".deleted-*")
        for name in versions.list_names():
            version_files = list((versions.directory / name).rglob("*"))
            try:
                # Validate after listing, to detect a deletion that truncated the listing.
                versions.describe(name)
            except UserError:
                contents.damaged_versions.append(versions.directory / name)
                continue
            files += version_files
            contents.version_count += 1
            if name == active_name:
                entries[f"models/{cast.key}/active"] = name
    for file in files:
        name = file.relative_to(models_directory).as_posix()
        if MODEL_FILE_PATTERN.fullmatch(name) and not file.is_dir():
            entries[f"models/{name}"] = file
    return entries


def _write_zip(file: Path, entries: dict[str, Path | str]) -> None:
    file.unlink(missing_ok=True)
    file.touch(mode=0o600, exist_ok=False)
    with file.open("wb") as stream:
        with ZipFile(stream, "w", compresslevel=1, strict_timestamps=False) as archive:
            for name, source in entries.items():
                if isinstance(source, str):
                    archive.writestr(name, source)
                else:  # Weights barely compress, so only the database is deflated.
                    archive.write(
                        source, name, ZIP_DEFLATED if name == DATABASE_FILENAME else ZIP_STORED
                    )
        stream.flush()
        os.fsync(stream.fileno())
