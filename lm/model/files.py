"""Checks that the files of a model directory are complete, without loading the model."""

import json
import os
import re
from pathlib import Path

from safetensors import SafetensorError, safe_open

from lm.errors import CodedError

SHARD_NAME_PATTERN = re.compile(r"(.+)-[0-9]{5}-of-([0-9]{5})\.safetensors")


def list_model_files(directory: Path, patterns: list[str]) -> list[Path]:
    return sorted(file for pattern in patterns for file in directory.glob(pattern))


def is_valid_model(directory: Path, patterns: list[str]) -> bool:
    try:
        validate_model(directory, patterns)
    except CodedError:
        return False
    return True


def validate_model(directory: Path, patterns: list[str]) -> None:
    """Raise CodedError if a file or a shard is missing, or is truncated JSON or safetensors."""
    for pattern in patterns:
        if not any(directory.glob(pattern)):
            raise CodedError("base_lacks_file", file=pattern)
    for file in list_model_files(directory, patterns):
        shard_match = SHARD_NAME_PATTERN.fullmatch(file.name)
        if shard_match:
            stem, shard_count = shard_match.groups()
            shard_pattern = f"{stem}-*-of-{shard_count}.safetensors"
            if len(list(file.parent.glob(shard_pattern))) < int(shard_count):
                raise CodedError("base_lacks_file", file=f"complete set of {shard_pattern}")
        try:
            if file.suffix == ".json":
                json.loads(file.read_bytes())
            elif file.suffix == ".safetensors":
                # Opening it compares the file's size with its header.
                with safe_open(file, "numpy", backend="pread"):
                    pass
        except (OSError, ValueError, SafetensorError) as error:
            raise CodedError("base_unreadable", cause=f"{file.name}: {error}") from None


def fsync_file(file: Path) -> None:
    """Flush `file` to disk before a rename, so that a power failure cannot leave it truncated."""
    with file.open("rb+") as stream:
        os.fsync(stream.fileno())
