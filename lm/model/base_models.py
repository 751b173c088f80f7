"""Pretrained base models, each stored once in the data directory, independent of the hub cache.

The only data sent to the hub is the base model's name.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lm.errors import CodedError
from lm.model import download
from lm.model.files import is_valid_model, list_model_files
from lm.model.versions import BaseModelRef
from lm.model.weights import READ_ERRORS

CONFIG_PATTERNS = ["config.json"]
TOKENIZER_PATTERNS = ["tokenizer.json"]
MODEL_PATTERNS = [*CONFIG_PATTERNS, *TOKENIZER_PATTERNS, "model*.safetensors"]
METADATA_DIRECTORY = ".base-metadata"


def fetch_metadata(name: str, patterns: list[str], models_directory: Path) -> Path:
    """Return a directory with the files of base `name` that match `patterns`.

    Used to inspect the config and tokenizer before the weights are downloaded.
    """
    if Path(name).is_dir():
        return Path(name)
    stored_base = _find_stored_base(name, models_directory)
    if stored_base and is_valid_model(stored_base.get_directory(models_directory), patterns):
        return stored_base.get_directory(models_directory)
    key = hashlib.sha256(repr((name, patterns)).encode()).hexdigest()[:16]
    directory = models_directory / METADATA_DIRECTORY / key
    download.download_model(name, patterns, directory)
    return directory


def resolve_revision(name: str, models_directory: Path) -> BaseModelRef:
    """Pin `name` to a revision whose files are on this machine, or else to the latest one.

    The revision of a local directory is a hash of its files.
    """
    if Path(name).is_dir():
        return BaseModelRef(name, _hash_model_files(Path(name)), is_local=True)
    stored_base = _find_stored_base(name, models_directory)
    if stored_base:
        return stored_base
    snapshot_directory = download.find_cached_snapshot(name, MODEL_PATTERNS, revision=None)
    if snapshot_directory:
        return BaseModelRef(name, snapshot_directory.name, is_local=False)
    from lm.model import hub  # deferred: a stored base must load without this slow import

    return BaseModelRef(name, hub.fetch_latest_revision(name), is_local=False)


def ensure_stored(
    base: BaseModelRef,
    models_directory: Path,
    on_progress: download.ProgressCallback = lambda *_: None,
) -> Path:
    """Return the directory of `base`, after fetching its files if they are missing or damaged."""
    directory = base.get_directory(models_directory)
    if not base.is_local:
        download.download_model(base.name, MODEL_PATTERNS, directory, base.revision, on_progress)
    elif not is_valid_model(directory, MODEL_PATTERNS):
        with translate_read_errors():
            if _hash_model_files(Path(base.name)) != base.revision:
                raise CodedError("base_changed")
        download.copy_model(Path(base.name), MODEL_PATTERNS, directory, base.revision)
    return directory


@contextmanager
def translate_read_errors() -> Iterator[None]:
    """Convert errors raised while reading a base model's files to `CodedError`."""
    try:
        yield
    except FileNotFoundError as error:
        raise CodedError("base_lacks_file", file=Path(error.filename).name) from None
    except READ_ERRORS as error:
        raise CodedError("base_unreadable", cause=str(error)) from None


def _find_stored_base(name: str, models_directory: Path) -> BaseModelRef | None:
    prefix = BaseModelRef(name, "", is_local=False).get_directory(models_directory)
    pattern = f"{prefix.name}{'[0-9a-f]' * 16}/{download.REVISION_FILE}"
    for file in sorted(prefix.parent.glob(pattern)):
        return BaseModelRef(name, file.read_text(encoding="utf-8"), is_local=False)
    return None


def _hash_model_files(directory: Path) -> str:
    digest = hashlib.sha256()
    for file in list_model_files(directory, MODEL_PATTERNS):
        with file.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()
