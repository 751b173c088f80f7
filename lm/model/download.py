"""Stores pretrained models of any kind in `<models>/<kind>/<name>`, from the hub or a directory.

Files are collected and verified in `<name>.draft`, which is then renamed. A stored model is
validated on every call, and a damaged one is fetched again. `patterns` are globs relative to the
model's root, and each must match at least one file.
"""

import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from lm.errors import CodedError, DownloadError
from lm.model.files import fsync_file, is_valid_model, list_model_files, validate_model

if TYPE_CHECKING:
    from lm.model.hub import RemoteFile

REVISION_FILE = "revision"
DRAFT_SUFFIX = ".draft"
PARTIAL_SUFFIX = ".partial"
MAX_DRAFT_AGE_SECONDS = 7 * 24 * 3600
PROGRESS_STEP_COUNT = 500

ProgressCallback = Callable[[int, int], None]  # (downloaded bytes, total bytes)


def download_model(
    name: str,
    patterns: list[str],
    directory: Path,
    revision: str | None = None,
    on_progress: ProgressCallback = lambda *_: None,
) -> None:
    """Store the hub's model `name` in `directory`, unless that has a valid copy.

    The Hugging Face cache is read first, and never written. An interrupted download resumes at its
    last byte. `revision` defaults to the latest, and is recorded in REVISION_FILE if it is given.
    """
    with _lock_for_update(directory, patterns) as needs_update:
        if not needs_update:
            return
        from lm.model import hub  # deferred: a stored model must load without this slow import

        snapshot_directory = find_cached_snapshot(name, patterns, revision)
        if snapshot_directory:
            _copy_files(snapshot_directory, patterns, _get_draft(directory), _link_or_copy)
        else:
            files = hub.list_files(name, patterns, revision)
            if directory.exists() and not _get_draft(directory).exists():
                directory.rename(_get_draft(directory))  # its intact files are reused
            _download_files(files, _get_draft(directory), on_progress)
        _publish_draft(directory, patterns, revision)


def copy_model(
    source: Path, patterns: list[str], directory: Path, revision: str | None = None
) -> None:
    """Store the model in `source` in `directory`, unless that has a valid copy."""
    with _lock_for_update(directory, patterns) as needs_update:
        if needs_update:
            validate_model(source, patterns)
            _copy_files(source, patterns, _get_draft(directory), _copy_durably)
            _publish_draft(directory, patterns, revision)


def find_cached_snapshot(name: str, patterns: list[str], revision: str | None) -> Path | None:
    """Return the Hugging Face cache's directory for `name`, if its files are complete and valid.

    The directory's name is the revision. The first of `patterns` must be a literal file name.
    """
    from huggingface_hub import errors, try_to_load_from_cache  # deferred: slow import

    try:
        file = try_to_load_from_cache(name, patterns[0], revision=revision)
    except errors.HFValidationError:
        raise CodedError("base_misnamed") from None
    if not isinstance(file, str):
        return None
    snapshot_directory = Path(file).parents[patterns[0].count("/")]
    return snapshot_directory if is_valid_model(snapshot_directory, patterns) else None


@contextmanager
def _lock_for_update(directory: Path, patterns: list[str]) -> Iterator[bool]:
    """Yield whether `directory` is missing or damaged. If it is, exclude other writers."""
    _delete_abandoned_files(directory)
    if is_valid_model(directory, patterns):
        yield False
        return
    try:
        directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(directory.parents[1] / ".locks" / directory.name):
            yield not is_valid_model(directory, patterns)  # the previous holder may have stored it
    except OSError as error:
        raise DownloadError("base_not_stored", cause=str(error)) from None


def _delete_abandoned_files(directory: Path) -> None:
    """Delete the drafts of other models that were not resumed for MAX_DRAFT_AGE_SECONDS."""
    for draft in directory.parent.glob(f"*{DRAFT_SUFFIX}"):
        with suppress(OSError):  # another process may be renaming or deleting it
            modified_at = max(path.stat().st_mtime for path in (draft, *draft.rglob("*")))
            if draft != _get_draft(directory) and time.time() - modified_at > MAX_DRAFT_AGE_SECONDS:
                shutil.rmtree(draft)
    # Release 0.3.0 published the partial files of killed downloads in this subdirectory.
    shutil.rmtree(directory / ".cache", ignore_errors=True)


def _get_draft(directory: Path) -> Path:
    return directory.with_name(directory.name + DRAFT_SUFFIX)


def _publish_draft(directory: Path, patterns: list[str], revision: str | None) -> None:
    draft = _get_draft(directory)
    try:
        validate_model(draft, patterns)
    except CodedError:
        shutil.rmtree(draft)  # otherwise the next call would reuse the invalid file
        raise
    if revision:
        (draft / REVISION_FILE).write_text(revision, encoding="utf-8")
        fsync_file(draft / REVISION_FILE)
    with suppress(FileNotFoundError):
        shutil.rmtree(directory)
    draft.rename(directory)


def _copy_files(
    source: Path, patterns: list[str], draft: Path, copy_file: Callable[[Path, Path], None]
) -> None:
    shutil.rmtree(draft, ignore_errors=True)
    for file in list_model_files(source, patterns):
        target = draft / file.relative_to(source)
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        copy_file(file.resolve(), target)


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # hard links cannot cross file systems
        _copy_durably(source, target)


def _copy_durably(source: Path, target: Path) -> None:
    shutil.copyfile(source, target)
    fsync_file(target)


def _download_files(files: list["RemoteFile"], draft: Path, on_progress: ProgressCallback) -> None:
    """Make `draft` contain exactly `files`, reusing its verified and its partial files."""
    draft.mkdir(mode=0o700, exist_ok=True)
    missing_files = [file for file in files if not _matches_remote(draft / file.name, file)]
    reused_paths = {draft / file.name for file in files if file not in missing_files}
    reused_paths |= {draft / (file.name + PARTIAL_SUFFIX) for file in missing_files}
    for path in list(draft.rglob("*")):
        if path.is_file() and path not in reused_paths:
            path.unlink()
    total_bytes = sum(file.size for file in files)
    required_bytes = total_bytes - sum(
        path.stat().st_size for path in reused_paths if path.exists()
    )
    free_bytes = shutil.disk_usage(draft).free
    if required_bytes > free_bytes:
        raise DownloadError("download_too_big", needed=required_bytes / 1e9, free=free_bytes / 1e9)
    finished_bytes = total_bytes - sum(file.size for file in missing_files)
    reported_step = -1

    def report_progress(partial_bytes: int) -> None:
        nonlocal reported_step
        downloaded_bytes = min(finished_bytes + partial_bytes, total_bytes)
        step = PROGRESS_STEP_COUNT * downloaded_bytes // max(1, total_bytes)
        if step != reported_step:
            reported_step = step
            on_progress(downloaded_bytes, total_bytes)

    report_progress(0)
    for file in missing_files:
        _download_verified_file(file, draft / file.name, report_progress)
        finished_bytes += file.size


def _download_verified_file(
    file: "RemoteFile", target: Path, on_progress: Callable[[int], None]
) -> None:
    from lm.model import hub

    partial_file = target.with_name(target.name + PARTIAL_SUFFIX)
    partial_file.parent.mkdir(parents=True, exist_ok=True)
    for _ in range(2):  # the first attempt may have resumed from corrupt bytes
        hub.download_file(file, partial_file, on_progress)
        if _matches_remote(partial_file, file):
            fsync_file(partial_file)
            partial_file.replace(target)
            return
        partial_file.unlink()
    raise DownloadError("download_corrupt", file=file.name)


def _matches_remote(path: Path, file: "RemoteFile") -> bool:
    if not path.is_file() or path.stat().st_size != file.size:
        return False
    if file.sha256 is None:
        return True
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest() == file.sha256
