"""Incremental reader for JSON files of any size. `json` decodes one small value at a time.

A streaming parser library would require valid JSON, which Telegram's exports are not, and could
neither report the line of an error nor limit the size of one value.
"""

import json
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from bot.importer.readers import limits
from bot.importer.readers.files import ExportFile
from lm.errors import UserError

NON_WHITESPACE = re.compile(r"\S")
OBJECT_KEY = re.compile(r'(?<!\\)"(\w+)"\s*:')
# Telegram escapes control characters as \xNN. Group 1 matches an escaped backslash to preserve it.
HEX_ESCAPE = re.compile(r"(\\\\)|\\x[0-9A-Fa-f]{2}")
decode_value = json.JSONDecoder(strict=False).raw_decode


@lru_cache(maxsize=1)
def find_json_keys(head: str) -> frozenset[str]:
    """Return the object keys at any depth in `head`, or an empty set if it is not JSON."""
    if not re.match(r'\s*(\[\s*)?\{\s*"', head):
        return frozenset()
    return frozenset(OBJECT_KEY.findall(head))


class JsonStream:
    """A cursor over a JSON file.

    After each iteration of `iter_keys` or `iter_items`, the caller must consume exactly one value.
    """

    def __init__(self, file: ExportFile) -> None:
        self._file = file
        self._chunks = file.iter_chunks()
        self._text = ""
        self._position = 0
        self._line_count_position = 0  # `_line_number` includes the newlines before this offset.
        self._line_number = 1

    def iter_keys(self) -> Iterator[str]:
        for _ in self._iter_members("{", "}"):
            key = self.read_value()
            self._expect_token(":")
            yield str(key)

    def iter_items(self) -> Iterator[None]:
        return self._iter_members("[", "]")

    def iter_values(self) -> Iterator[Any]:
        for _ in self.iter_items():
            yield self.read_value()

    def read_object(
        self, array_key: str, consume_values: Callable[[Iterator[Any]], None]
    ) -> dict[str, Any]:
        """Return the top-level object without `array_key`, whose items go to `consume_values`."""
        fields = {}
        for key in self.iter_keys():
            if key == array_key:
                consume_values(self.iter_values())
            else:
                fields[key] = self.read_value()
        self.expect_end()
        return fields

    def iter_rows(self) -> Iterator[tuple[int, Any]]:
        """Yield (line number, value) for a top-level array or a sequence of top-level values."""
        value_positions = (
            self.iter_items() if self._peek_token() == "[" else iter(self._is_at_end, True)
        )
        for _ in value_positions:
            self._peek_token()
            yield self._get_line_number(self._position), self.read_value()
        self.expect_end()

    def expect_end(self) -> None:
        if not self._is_at_end():
            raise self._make_syntax_error(self._position)

    def read_value(self) -> Any:
        self._peek_token()
        while True:
            try:
                value, end = decode_value(self._text, self._position)
            except json.JSONDecodeError as error:
                if not (self._drop_hex_escapes(error.pos) or self._read_more()):
                    raise self._make_syntax_error(error.pos) from None
            except RecursionError, ValueError:
                raise self._file.make_error("json_too_deep") from None
            else:
                # A number near the end of the buffer may continue in the next chunk.
                if end + 2 < len(self._text) or not self._read_more():
                    self._position = end
                    return value

    def _iter_members(self, opening: str, closing: str) -> Iterator[None]:
        self._expect_token(opening)
        if self._peek_token() == closing:
            self._position += 1
            return
        yield
        while self._expect_token("," + closing) == ",":
            yield

    def _expect_token(self, allowed_tokens: str) -> str:
        token = self._peek_token()
        if token not in allowed_tokens:
            raise self._make_syntax_error(self._position)
        self._position += 1
        return token

    def _is_at_end(self) -> bool:
        while not NON_WHITESPACE.search(self._text, self._position):
            if not self._read_more():
                return True
        return False

    def _peek_token(self) -> str:
        """Skip whitespace and return the next character without consuming it."""
        while True:
            match = NON_WHITESPACE.search(self._text, self._position)
            if match:
                self._position = match.start()
                return match[0]
            if self._is_at_end():
                raise self._make_syntax_error(len(self._text))

    def _read_more(self) -> bool:
        """Extend the buffer, and return False at end of file.

        The unread text at least doubles, which limits how often a long value is decoded again.
        """
        unread_length = len(self._text) - self._position
        if unread_length > limits.MAX_JSON_VALUE_CHARS:
            line = self._get_line_number(self._position)
            raise self._file.make_error(
                "json_value_too_long", line=line, limit=limits.MAX_JSON_VALUE_CHARS
            )
        new_text = ""
        while len(new_text) <= unread_length and (chunk := next(self._chunks, "")):
            new_text += chunk
        if new_text:
            # Count the newlines in the consumed text before discarding it.
            self._get_line_number(self._position)
            self._text = self._text[self._position :] + new_text
            self._position = 0
            self._line_count_position = 0
        return bool(new_text)

    def _drop_hex_escapes(self, error_position: int) -> bool:
        if not HEX_ESCAPE.match(self._text, error_position):
            return False
        text = self._text[: self._position] + HEX_ESCAPE.sub(r"\1", self._text[self._position :])
        changed = len(text) < len(self._text)
        self._text = text
        return changed

    def _get_line_number(self, position: int) -> int:
        self._line_number += self._text.count("\n", self._line_count_position, position)
        self._line_count_position = position
        return self._line_number

    def _make_syntax_error(self, position: int) -> UserError:
        return self._file.make_error("json_damaged", line=self._get_line_number(position))
