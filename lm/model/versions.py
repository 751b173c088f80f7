"""A cast's versions on disk: immutable numbered directories, and a file that names the active one.

models/<cast>/0001/{config.json, model.safetensors, tokenizer.json, manifest.json, ...}
models/<cast>/0002/{adapter_config.json, adapter_model.safetensors, manifest.json, ...}
models/<cast>/active
models/.bases/<base>/{config.json, model.safetensors, tokenizer.json, ...}
"""

import json
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from lm.errors import CodedError, UserError
from lm.model.files import fsync_file
from lm.schema import LOSS_CURVE_FILE, SCRATCH, ModelVersion, TrainingReport
from lm.transcript import SpecialTokens

FORMAT_VERSION = 3
MANIFEST_FILE = "manifest.json"
BASES_DIRECTORY = ".bases"
LOCAL_BASE_PREFIX = "local-"
VERSION_NAME_PATTERN = re.compile(r"[0-9]{4,}")
INTERNAL_FILE_PATTERN = re.compile(r"active|\.(active|deleted|draft|draft-of)-[0-9]+|\.DS_Store")
SAVE_TIMEOUT_SECONDS = 600  # an older temporary directory belongs to a dead process


def make_damaged_version_error(directory: Path) -> UserError:
    return CodedError("version_damaged", version=directory.name)


def _is_saved_by_soundalike(directory: Path) -> bool:
    """Recognize a version, or the minimal `tokenizer_config.json` of `weights.save_model`."""
    if directory.is_absolute() and VERSION_NAME_PATTERN.fullmatch(directory.name):
        return True
    try:
        config = json.loads((directory / "tokenizer_config.json").read_bytes())
    except (OSError, ValueError):
        return False
    return set(config) - {"eos_token"} == {"tokenizer_class"}


@dataclass(frozen=True)
class BaseModelRef:
    """Identifies the base model of an adapter. The field names are keys of `manifest.json`."""

    name: str  # the hub id, or the directory that it was copied from
    revision: str  # the hub commit, or a hash of its files
    is_local: bool

    def get_directory(self, models_directory: Path) -> Path:
        slug = re.sub(r"[^A-Za-z0-9.]+", "-", self.name)
        prefix = LOCAL_BASE_PREFIX if self.is_local else f"{slug}-"
        return models_directory / BASES_DIRECTORY / f"{prefix}{self.revision[:16]}"


@dataclass(frozen=True)
class Manifest:
    """A version's metadata. The field names are keys of `manifest.json`."""

    parent: str | None  # the version that training resumed from
    marks: SpecialTokens
    people: dict[int, int]  # message count by person id
    personas: list[int]
    only: int | None  # the person id, if the version was trained for a single persona
    report: TrainingReport
    base: BaseModelRef | None = None  # if None, the version directory contains the full weights

    def get_reusable_base(self) -> str | None:
        """Return the base's name, or None if there is none or it is a version or an export of one.

        Those contain chat text, which a retraining after an erasure must not inherit.
        """
        name = self.base.name if self.base else self.report.start
        return None if name == SCRATCH or _is_saved_by_soundalike(Path(name)) else name

    def write(self, directory: Path) -> None:
        text = json.dumps({"format": FORMAT_VERSION, **asdict(self)})
        (directory / MANIFEST_FILE).write_text(text, encoding="utf-8")

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Read the manifest in `directory`. Raises UserError if it is invalid or too new."""
        try:
            data = json.loads((directory / MANIFEST_FILE).read_bytes())
            if data["format"] > FORMAT_VERSION:
                raise CodedError("version_too_new", version=directory.name)
            return cls._from_json(data)
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            raise make_damaged_version_error(directory) from None

    @classmethod
    def _from_json(cls, data: dict[str, Any]) -> Self:
        prefixes = {int(person): prefix for person, prefix in data["marks"]["prefixes"].items()}
        return cls(
            parent=data["parent"],
            marks=SpecialTokens(**{**data["marks"], "prefixes": prefixes}),
            people={int(person): count for person, count in data["people"].items()},
            personas=data["personas"],
            only=data["only"],
            report=TrainingReport.from_json(data["report"]),
            base=BaseModelRef(**data["base"]) if data.get("base") else None,
        )


class VersionStore:
    """Creates, lists, activates and deletes the versions in one cast's `directory`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def describe(self, name: str) -> ModelVersion:
        manifest = Manifest.read(self.directory / name)
        return ModelVersion(
            name=name,
            path=str(self.directory / name),
            personas={person: manifest.people[person] for person in manifest.personas},
            report=manifest.report,
            parent=manifest.parent,
            only=manifest.only,
            has_public_base=manifest.base is not None and not manifest.base.is_local,
            reusable_base=manifest.get_reusable_base(),
        )

    def list_names(self) -> list[str]:
        """Return the version names, oldest first."""
        return sorted(filter(VERSION_NAME_PATTERN.fullmatch, self._list_entries()), key=int)

    def list_unknown_files(self) -> list[str]:
        """Return the paths of entries that this class did not create, such as a manual copy."""
        return [
            str(self.directory / name)
            for name in self._list_entries()
            if not VERSION_NAME_PATTERN.fullmatch(name)
            and not INTERNAL_FILE_PATTERN.fullmatch(name)
        ]

    def _list_entries(self) -> list[str]:
        return sorted(path.name for path in self.directory.glob("*"))

    def read_loss_curve(self, name: str) -> bytes:
        """Return the loss curve of version `name` as PNG bytes."""
        try:
            return (self.directory / name / LOSS_CURVE_FILE).read_bytes()
        except OSError:
            raise make_damaged_version_error(self.directory / name) from None

    def delete(self, name: str) -> None:
        if name not in self.list_names():
            return
        if self.get_active_name() == name:
            (self.directory / "active").unlink(missing_ok=True)
        # This tombstone prevents reuse of `name`, which a button or a loaded model may reference.
        (self.directory / f".deleted-{name}").touch()
        directory = self.directory / name
        # The rename fails if another process is deleting it, or on Windows if a file is mapped.
        with suppress(OSError):
            directory = directory.rename(self.directory / f".draft-of-{name}")
        # A mapped file remains. With no manifest it is never served, and any erasure retries it.
        shutil.rmtree(directory, ignore_errors=True)
        self._delete_unused_local_bases()

    def _delete_unused_local_bases(self) -> list[Path]:
        """Delete and return unreferenced local bases: one may be an exported, private version."""
        models_directory = self.directory.parent
        manifests = [
            file.read_bytes() for file in models_directory.glob(f"*/[0-9]*/{MANIFEST_FILE}")
        ]
        unused_directories = []
        for directory in (models_directory / BASES_DIRECTORY).glob(f"{LOCAL_BASE_PREFIX}*"):
            revision = directory.name.removeprefix(LOCAL_BASE_PREFIX).encode()
            if not any(revision in manifest for manifest in manifests):
                shutil.rmtree(directory, ignore_errors=True)
                unused_directories.append(directory)
        return unused_directories

    def delete_versions_with_other_people(self, people: set[int]) -> None:
        """Delete every version that may have been trained on a person who is not in `people`.

        That includes unreadable and unfinished versions, and those that use another as their base.
        Raises UserError if a file cannot be deleted, after deleting all the others.
        """
        names = [name for name in self.list_names() if self._may_have_other_people(name, people)]
        for name in names:
            self.delete(name)
        directories = [self.directory / name for name in names]
        directories += self._delete_temp_directories(min_age_seconds=0)
        directories += self._delete_unused_local_bases()
        for directory in directories:
            if directory.exists():
                raise CodedError("version_in_use", path=str(directory))

    def _may_have_other_people(self, name: str, people: set[int]) -> bool:
        try:
            manifest = Manifest.read(self.directory / name)
        except UserError:
            return True
        is_based_on_sibling = self.directory in Path(manifest.report.start).parents
        return is_based_on_sibling or not people.issuperset(manifest.people)

    def _delete_temp_directories(self, min_age_seconds: float) -> list[Path]:
        """Delete and return directories that a killed process left partly written or deleted."""
        stale_directories = []
        for directory in self.directory.glob(".draft-*"):
            with suppress(FileNotFoundError):
                age_seconds = time.time() - directory.stat().st_mtime
                if min_age_seconds == 0 or age_seconds > min_age_seconds:
                    shutil.rmtree(directory, ignore_errors=True)
                    stale_directories.append(directory)
        return stale_directories

    def get_active_name(self) -> str | None:
        try:
            return (self.directory / "active").read_text(encoding="utf-8").strip()
        except FileNotFoundError:
            return None

    def activate(self, name: str) -> None:
        """Atomically make `name` the active version. Raises UserError if its manifest is bad."""
        Manifest.read(self.directory / name)
        temp_file = self.directory / f".active-{os.getpid()}"
        temp_file.write_text(name, encoding="utf-8")
        fsync_file(temp_file)
        temp_file.replace(self.directory / "active")

    @contextmanager
    def create_version(self) -> Iterator[tuple[str, Path]]:
        """Yield the next version name and a temporary directory, renamed to it on success."""
        self._delete_temp_directories(min_age_seconds=SAVE_TIMEOUT_SECONDS)
        name, temp_directory = self._reserve_name()
        try:
            yield name, temp_directory
            for file in temp_directory.iterdir():
                fsync_file(file)
            temp_directory.rename(self.directory / name)
        except BaseException:
            shutil.rmtree(temp_directory, ignore_errors=True)
            raise

    def _reserve_name(self) -> tuple[str, Path]:
        """Return an unused name, and a new temporary directory whose existence reserves it."""
        number = 0
        while True:
            number = max(number, self._find_max_number()) + 1
            name = f"{number:04}"
            temp_directory = self.directory / f".draft-{name}"
            try:
                temp_directory.mkdir(mode=0o700, parents=True)
            except FileExistsError:
                continue
            # Another training may have published this name just before the `mkdir`.
            if number > self._find_max_number():
                return name, temp_directory
            temp_directory.rmdir()

    def _find_max_number(self) -> int:
        names = [name.removeprefix(".deleted-") for name in self._list_entries()]
        names.append(self.get_active_name() or "")  # its directory may have been deleted manually
        return max(map(int, filter(VERSION_NAME_PATTERN.fullmatch, names)), default=0)
