"""Restores a backup. It is extracted and validated in a temporary directory first."""

import asyncio
import os
import re
import shutil
import stat
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from filelock import FileLock, Timeout
from sqlalchemy.exc import DatabaseError

from bot.config import Settings
from bot.data_directory import create_temp_directory, remove_stale_temp_directories
from bot.lifecycle.backup import (
    CAST_KEY_PATTERN,
    MODEL_FILE_PATTERN,
    BackupContents,
    clean_database_copy,
)
from bot.lifecycle.erasure import complete_pending_erasure
from bot.lifecycle.erasure_replay import PrivacyState, apply_privacy_state
from bot.services import open_services
from bot.store.casts import Cast, list_casts
from bot.store.database import DATABASE_FILENAME, open_database
from bot.store.erasure_log import flush_erasure, read_log_file
from bot.store.migrate import is_database_unused, is_valid_database
from bot.store.retrains import list_casts_pending_retrain
from lm.errors import CodedError
from lm.model.versions import VersionStore
from lm.worker.client import WorkerError

PATH_TRAVERSAL_PATTERN = re.compile(r"^/|[\\:]|(^|/)\.\.(/|$)")
ENCRYPTED_FLAG = 1  # Bit 0 of ZipInfo.flag_bits.


async def restore_backup(
    settings: Settings, file: Path, confirm: Callable[[], None]
) -> BackupContents:
    """Replace the database and versions with those in `file`, and return a summary.

    Erasures made since the backup are repeated, and no agreement that has ended is restored.
    `confirm` is called before existing data is replaced, and aborts the restore by raising.
    """
    data_dir = settings.data_dir
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    remove_stale_temp_directories(data_dir)
    try:
        with FileLock(data_dir / "run.lock", timeout=0):
            async with create_temp_directory(data_dir, "restore") as temp_directory:
                casts = await _extract_and_validate(file, temp_directory)
                existing_casts, _ = await _read_existing_data(data_dir)
                affected_casts = casts + (existing_casts or [])
                replaced_stores = [
                    VersionStore(settings.models_dir / cast.key) for cast in affected_casts
                ]
                if existing_casts != [] or any(
                    versions.list_names() for versions in replaced_stores
                ):
                    confirm()
                # Read again: another command may have erased something during the confirmation.
                _, privacy_state = await _read_existing_data(data_dir)
                contents = await _prepare_restored_data(temp_directory, casts, privacy_state)
                if not is_database_unused(data_dir / DATABASE_FILENAME):
                    raise CodedError("restore_in_use", folder=str(data_dir))
                _replace_data(data_dir, temp_directory, replaced_stores)
            await _complete_erasures(settings, contents)
            return contents
    except Timeout:
        raise CodedError("restore_in_use", folder=str(data_dir)) from None


async def _prepare_restored_data(
    temp_directory: Path, backup_casts: list[Cast], privacy_state: PrivacyState
) -> BackupContents:
    """Apply `privacy_state` to the data in `temp_directory`, and return a partial summary."""
    async with open_database(temp_directory) as db:
        erasure_count, consent_count = await apply_privacy_state(db, privacy_state)
        casts = await list_casts(db)
    for cast in set(backup_casts).difference(casts):
        _delete_versions(VersionStore(temp_directory / "models" / cast.key))
    return BackupContents(
        len(casts), repeated_erasure_count=erasure_count, ended_consent_count=consent_count
    )


async def _complete_erasures(settings: Settings, contents: BackupContents) -> None:
    """Delete the restored versions that were trained on erased text, and complete `contents`."""
    async with open_services(settings) as services:
        await flush_erasure(services.db)
        for cast in await list_casts_pending_retrain(services.db):
            with suppress(WorkerError):  # The cast stays unavailable until a retry succeeds.
                if not await complete_pending_erasure(services, cast):
                    continue
            contents.casts_to_retrain.append(cast)
        for cast in await list_casts(services.db):
            contents.version_count += len(VersionStore(settings.models_dir / cast.key).list_names())


async def _extract_and_validate(file: Path, temp_directory: Path) -> list[Cast]:
    try:
        await asyncio.to_thread(_extract_backup, file, temp_directory)
        if not await asyncio.to_thread(is_valid_database, temp_directory / DATABASE_FILENAME):
            raise CodedError("backup_damaged")
        casts = await clean_database_copy(temp_directory)
        if not all(re.fullmatch(CAST_KEY_PATTERN, cast.key) for cast in casts):
            raise CodedError("backup_unsafe")
        version_stores = [VersionStore(temp_directory / "models" / cast.key) for cast in casts]
        for versions in version_stores:
            for name in versions.list_names():
                versions.describe(name)
        if any(
            versions.get_active_name() not in (None, *versions.list_names())
            for versions in version_stores
        ):
            raise CodedError("backup_damaged")
    except CodedError as error:
        code_mapping = {"database_too_new": "backup_too_new", "version_too_new": "backup_too_new"}
        code = code_mapping.get(error.code, "backup_damaged" if "version" in error.code else None)
        cause = CodedError(code) if code else error
    except BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, TypeError:
        cause = CodedError("backup_damaged")
    except DatabaseError, FileExistsError, NotADirectoryError:
        cause = CodedError("backup_damaged")
    except OSError as error:
        cause = CodedError("backup_unreadable", cause=str(error.strerror))
    else:
        return casts
    raise CodedError("restore_refused", file=str(file), cause=cause)


def _extract_backup(file: Path, temp_directory: Path) -> None:
    """Extract the database and model files of the zip `file` into `temp_directory`.

    A zipped data directory may have other files, which are skipped, and a root directory.
    """
    with ZipFile(file) as archive:
        entries = [entry for entry in archive.infolist() if not entry.is_dir()]
        if any(PATH_TRAVERSAL_PATTERN.search(entry.filename) for entry in entries):
            raise CodedError("backup_unsafe")
        databases = [
            entry.filename
            for entry in entries
            if PurePosixPath(entry.filename).name == DATABASE_FILENAME
        ]
        if not databases:
            raise CodedError("backup_without_database")
        root = min(databases, key=len).removesuffix(DATABASE_FILENAME)
        included_pattern = re.compile(
            rf"{re.escape(root)}({DATABASE_FILENAME}(-wal)?|models/({MODEL_FILE_PATTERN.pattern}))"
        )
        entries = [entry for entry in entries if included_pattern.fullmatch(entry.filename)]
        if not all(map(_is_extractable_file, entries)):
            raise CodedError("backup_unsafe")
        required_bytes = sum(entry.file_size for entry in entries)
        free_bytes = shutil.disk_usage(temp_directory).free
        if required_bytes > free_bytes:
            raise CodedError("backup_too_big", needed=required_bytes / 1e9, free=free_bytes / 1e9)
        for entry in entries:
            target = temp_directory / entry.filename.removeprefix(root)
            target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            target.touch(mode=0o600, exist_ok=False)
            with archive.open(entry) as source, target.open("wb") as stream:
                shutil.copyfileobj(source, stream)  # Reading verifies the size and the CRC.
                stream.flush()
                os.fsync(stream.fileno())


def _is_extractable_file(entry: ZipInfo) -> bool:
    is_readable = entry.compress_type in (ZIP_STORED, ZIP_DEFLATED)
    is_file = stat.S_IFMT(entry.external_attr >> 16) in (0, stat.S_IFREG)
    return is_readable and is_file and not entry.flag_bits & ENCRYPTED_FLAG


async def _read_existing_data(data_dir: Path) -> tuple[list[Cast] | None, PrivacyState]:
    """Return the casts in `data_dir`, or None if its database is unreadable, and its state."""
    casts: list[Cast] | None = []
    state = PrivacyState()
    if (data_dir / DATABASE_FILENAME).exists():
        try:
            async with open_database(data_dir) as db:
                state = await PrivacyState.read(db)
                casts = await list_casts(db)
        except CodedError, DatabaseError:
            casts = None
    state.log_entries += read_log_file(data_dir)
    return casts, state


def _delete_versions(versions: VersionStore) -> None:
    for name in versions.list_names():
        versions.delete(name)
    versions.delete_versions_with_other_people(set())  # Removes partially written versions.


def _replace_data(
    data_dir: Path, extracted_directory: Path, replaced_stores: list[VersionStore]
) -> None:
    """Delete the old versions, replace the database, then move the restored versions in.

    This order ensures that a crash never leaves a version with a mismatched database.
    """
    for versions in replaced_stores:
        _delete_versions(versions)
    for suffix in "-wal", "-shm":
        (data_dir / f"{DATABASE_FILENAME}{suffix}").unlink(missing_ok=True)
    (extracted_directory / DATABASE_FILENAME).replace(data_dir / DATABASE_FILENAME)
    restored_names = {".bases", *(versions.directory.name for versions in replaced_stores)}
    for source in sorted(extracted_directory.glob("models/*/*")):  # The `active` file sorts last.
        if source.parent.name in restored_names:
            target = data_dir / source.relative_to(extracted_directory)
            target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            shutil.rmtree(target, ignore_errors=True)
            source.replace(target)
