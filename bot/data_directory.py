"""Manages the disk reserve and the temporary directories inside the data directory.

The reserve is a file that is deleted when the disk fills up, so that the bot can keep running.
Temporary directories contain message text, so those left by a crash must be removed.
"""

import logging
import os
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, get_args

from filelock import AsyncFileLock, FileLock, Timeout

RESERVE_BYTES = 2**24  # 4 MB for the write-ahead log; the rest fits thousands of messages
TempPurpose = Literal["upload", "backup", "restore"]
log = logging.getLogger(__name__)


def maintain_disk_reserve(data_dir: Path) -> None:
    """Release the reserve if the disk is full, or create it if there is enough free space."""
    release_reserve_if_full(data_dir)
    file = data_dir / "reserve"
    with suppress(OSError):
        if not file.exists() and shutil.disk_usage(data_dir).free > 2 * RESERVE_BYTES:
            file.touch(mode=0o600)
            file.write_bytes(os.urandom(RESERVE_BYTES))  # the file system might compress zeros


def release_reserve_if_full(data_dir: Path) -> None:
    """Delete the reserve file if less than a quarter of RESERVE_BYTES is free on the disk."""
    with suppress(OSError):
        if shutil.disk_usage(data_dir).free < RESERVE_BYTES / 4:
            (data_dir / "reserve").unlink()
            log.warning("The disk is full. I am using my reserve; free some space soon.")


@asynccontextmanager
async def create_temp_directory(data_dir: Path, purpose: TempPurpose) -> AsyncIterator[Path]:
    """Yield a temporary directory in `data_dir`, while holding the file lock for `purpose`."""
    async with AsyncFileLock(data_dir / f"{purpose}.lock", mode=0o600, run_in_executor=False):
        with TemporaryDirectory(prefix=f".{purpose}-", dir=data_dir) as directory:
            yield Path(directory)


def remove_stale_temp_directories(data_dir: Path) -> None:
    """Delete temporary directories whose lock is free, as it is after their process is killed."""
    for purpose in get_args(TempPurpose):
        directories = list(data_dir.glob(f".{purpose}-*"))
        if directories:
            with suppress(Timeout), FileLock(data_dir / f"{purpose}.lock", timeout=0, mode=0o600):
                for directory in directories:
                    shutil.rmtree(directory, ignore_errors=True)
