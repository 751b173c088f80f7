"""Uniform access to the files of an export (file, zip or directory), without extracting to disk."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, Any

from bot.importer.readers import limits
from lm.errors import CodedError, UserError

HEAD_BYTES = 2**15
HTML_HEAD_BYTES = 2**19  # In HTML, inline styles and logos precede the identifying markup.
CHUNK_CHARS = 2**18
UTF8_NAME_FLAG = 0x800
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError)


@dataclass(frozen=True)
class ExportFile:
    """A lazily opened file on disk or member of a zip."""

    path: PurePosixPath  # Relative to the export, because errors are also shown in Telegram.
    size: int
    opener: Callable[[], IO[bytes]]
    container_name: str = ""  # The name of the enclosing zip or directory.

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with self.opener() as stream:
                yield stream
        except ZIP_ERRORS:
            raise CodedError("zip_damaged") from None
        except UnicodeDecodeError as error:
            if error.reason == "unexpected end of data":
                raise self.make_error("export_cut_short") from None
            raise self.make_error("export_not_utf8") from None

    def make_error(self, code: str, /, **values: Any) -> CodedError:
        """Return a CodedError for `code` that names this file."""
        return CodedError(code, file=self.path.name, **values)

    def get_directory_name(self) -> str:
        """Return the parent directory's name, as the title for formats with fixed file names."""
        return self.path.parent.name.removesuffix(".zip") or self.container_name or self.path.stem

    def read_head(self) -> str:
        """Return the start of the file as text, for format detection."""
        with self.open() as stream:
            start = stream.read(HEAD_BYTES)
            if b"<" in start[:10] and b"<style" in start:
                start += stream.read(HTML_HEAD_BYTES)
        return re.sub("\r\n?", "\n", start.decode("utf-8-sig", "replace"))

    def iter_chunks(self, encoding: str = "utf-8-sig") -> Iterator[str]:
        """Yield the text in chunks of up to `CHUNK_CHARS`, with newlines normalized to LF."""
        if self.size > limits.MAX_FILE_BYTES:
            raise self.make_error("export_file_too_large", gigabytes=limits.MAX_FILE_BYTES >> 30)
        with self.open() as stream, io.TextIOWrapper(stream, encoding) as text:
            yield from iter(partial(text.read, CHUNK_CHARS), "")

    def iter_blocks(self, encoding: str = "utf-8-sig") -> Iterator[str]:
        """Yield blocks of complete lines. The last block is empty if the file ends in a newline."""
        remainder = ""
        for chunk in self.iter_chunks(encoding):
            if len(remainder) + len(chunk.partition("\n")[0]) > limits.MAX_LINE_CHARS:
                raise self.make_error("export_line_too_long", limit=limits.MAX_LINE_CHARS)
            block, line_end, remainder = (remainder + chunk).rpartition("\n")
            if line_end:
                yield block
        yield remainder

    def iter_lines(self, encoding: str = "utf-8-sig") -> Iterator[str]:
        for block in self.iter_blocks(encoding):
            yield from block.split("\n")


@contextmanager
def open_files(path: Path) -> Iterator[list[ExportFile]]:
    """Yield the files of the export at `path` in natural order (messages2 before messages10)."""
    if not (path.is_dir() or path.is_file()):
        raise CodedError("export_missing", file=path.name)
    with ExitStack() as stack:
        if path.is_dir():
            file_iterator = _iter_directory_files(path, stack)
        elif _is_zip(path):
            file_iterator = _iter_zip_files(path, stack)
        else:
            file_iterator = iter([_wrap_disk_file(path, path.parent)])
        files = list(islice(file_iterator, limits.MAX_FILES + 1))
        if len(files) > limits.MAX_FILES:
            raise CodedError("export_too_many_files", limit=limits.MAX_FILES)
        yield sorted(files, key=_get_natural_sort_key)


def _wrap_disk_file(path: Path, directory: Path) -> ExportFile:
    name = PurePosixPath(path.relative_to(directory).as_posix())
    return ExportFile(
        path=name,
        size=path.stat().st_size,
        opener=lambda: path.open("rb"),
        container_name=directory.name,
    )


def _iter_directory_files(directory: Path, stack: ExitStack) -> Iterator[ExportFile]:
    for path in directory.rglob("*"):
        if not path.is_file() or path.name.startswith("._"):
            continue
        if path.parent == directory and _is_zip(path):
            try:
                yield from _iter_zip_files(path, stack, prefix=path.name)
                continue
            except UserError:
                pass  # An invalid zip attachment must not abort reading the chat.
        yield _wrap_disk_file(path, directory)


def _is_zip(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(4) in (b"PK\x03\x04", b"PK\x05\x06")


def _iter_zip_files(path: Path, stack: ExitStack, prefix: str = "") -> Iterator[ExportFile]:
    try:
        archive = stack.enter_context(zipfile.ZipFile(path))
    except (*ZIP_ERRORS, ValueError):
        raise CodedError("zip_damaged") from None
    members = [member for member in archive.infolist() if member.file_size]
    _check_members(members, path.stat().st_size)
    for member in members:
        name = PurePosixPath(prefix, _decode_member_name(member).replace("\\", "/").lstrip("/"))
        if not name.name.startswith("._"):  # macOS adds an AppleDouble file for each file.
            yield ExportFile(
                path=name,
                size=member.file_size,
                opener=partial(archive.open, member),
                container_name=path.stem,
            )


def _decode_member_name(member: zipfile.ZipInfo) -> str:
    """Return the name of `member`. Slack and macOS write UTF-8 without setting the zip's flag."""
    if not member.flag_bits & UTF8_NAME_FLAG:
        with suppress(UnicodeError):
            return member.filename.encode("cp437").decode()
    return member.filename


def _check_members(members: list[zipfile.ZipInfo], zip_size: int) -> None:
    """Raise CodedError if the zip is corrupt, encrypted or a possible decompression bomb."""
    if any(member.header_offset < 0 for member in members):
        raise CodedError("zip_damaged")
    if any(member.flag_bits & 1 for member in members):
        raise CodedError("zip_has_password")
    # zipfile limits the decompressed size only for these two compression methods.
    safe_methods = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    if any(member.compress_type not in safe_methods for member in members):
        raise CodedError("zip_unusual")
    uncompressed_size = sum(member.file_size for member in members)
    if uncompressed_size > max(limits.ZIP_RATIO_EXEMPT_BYTES, limits.MAX_ZIP_RATIO * zip_size):
        raise CodedError("zip_bomb", ratio=limits.MAX_ZIP_RATIO)


def _get_natural_sort_key(file: ExportFile) -> list[list[str]]:
    parts = (*file.path.parent.parts, file.path.stem)
    return [[segment.zfill(20) for segment in re.split(r"(\d+)", part)] for part in parts]


def is_text(head: str) -> bool:
    """Return whether at most 5% of the characters in `head` are NUL or undecodable."""
    return (head.count("\0") + head.count("\ufffd")) * 20 <= len(head)


def group_by_directory(files: list[ExportFile]) -> list[list[ExportFile]]:
    files_by_directory: dict[PurePosixPath, list[ExportFile]] = {}
    for file in files:
        files_by_directory.setdefault(file.path.parent, []).append(file)
    return list(files_by_directory.values())
