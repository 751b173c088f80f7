"""Compact storage for the columns of an exported chat."""

import os
from array import array
from collections.abc import Iterable, Iterator
from typing import IO


def select_items(column: array[int], indices: Iterable[int]) -> array[int]:
    return array(column.typecode, map(column.__getitem__, indices))


class TextBuffer:
    """A sequence of strings, stored contiguously in one UTF-8 buffer."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._starts = array("Q")
        self._sizes = array("I")
        self._file: IO[bytes] | None = None
        self._file_offset = 0

    def append(self, text: str) -> None:
        encoded = text.encode("utf-8", "replace")  # JSON strings can contain lone surrogates.
        self._starts.append(len(self._buffer))
        self._sizes.append(len(encoded))
        self._buffer += encoded

    def __setitem__(self, index: int, text: str) -> None:
        self.append(text)
        self._starts[index] = self._starts.pop()
        self._sizes[index] = self._sizes.pop()

    def __getitem__(self, index: int) -> str:
        start, size = self._starts[index], self._sizes[index]
        if self._file is None:
            return self._buffer[start : start + size].decode()
        self._file.seek(self._file_offset + start)
        return self._file.read(size).decode()

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self._starts)))

    def keep_texts(self, indices: array[int]) -> None:
        """Keep only the texts at `indices`, in that order.

        The buffer is not compacted, because copying it would double peak memory.
        """
        self._starts = select_items(self._starts, indices)
        self._sizes = select_items(self._sizes, indices)

    def move_to_file(self, file: IO[bytes]) -> None:
        """Append the buffer to `file` and free its memory.

        Afterwards the texts are read-only, and `file` must stay open.
        """
        self._file_offset = file.seek(0, os.SEEK_END)
        file.write(self._buffer)
        self._file = file
        self._buffer = bytearray()
