"""Parses CSV as saved by spreadsheets: any of `DELIMITERS`, and optional title lines.

As a format reader, it accepts any table that has a sender column and a text column.
"""

import csv
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from types import MappingProxyType
from typing import NamedTuple

from bot.importer.readers.chat import MALFORMED_ROW_ERRORS, ExportedChat, SkipReason
from bot.importer.readers.files import ExportFile
from bot.importer.readers.table_columns import (
    find_columns,
    has_message_columns,
    normalize_column_name,
)
from bot.importer.readers.tabular import read_rows
from bot.importer.readers.times.date_order import DateOrder
from lm.errors import CodedError, MessageKey

APP_NAME = "CSV"
MAX_HEADER_LENGTH = 10_000
MAX_TITLE_LINES = 20
DELIMITERS = ",;\t|"

CsvRow = dict[str, str]


class CsvTable(NamedTuple):
    """The header and dialect of a CSV file."""

    column_names: list[str]  # Verbatim. Row keys are the result of `normalize_column_name`.
    header_line_number: int  # 1-based.
    delimiter: str
    has_padding: bool  # True if a space follows each delimiter.
    key_aliases: Mapping[str, str] = MappingProxyType({})  # Replacements for row keys.

    def iter_rows(
        self, file: ExportFile, free_text_column: str = ""
    ) -> Iterator[tuple[int, CsvRow]]:
        """Yield (line number, row) for each non-blank data row of `file`.

        If `free_text_column` is the last column, its cells may contain unquoted delimiters.
        """
        lines = (line + "\n" for line in islice(file.iter_lines(), self.header_line_number, None))
        reader = csv.reader(
            lines, delimiter=self.delimiter, skipinitialspace=self.has_padding, strict=True
        )
        keys = [
            self.key_aliases.get(key, key) for key in map(normalize_column_name, self.column_names)
        ]
        column_count = len(self.column_names)
        line_number = self.header_line_number + 1
        try:
            for cells in reader:
                if any(cells[column_count:]):
                    if keys[-1] != free_text_column:
                        raise file.make_error(
                            "csv_damaged", line=line_number, cause=MessageKey("csv_extra_cells")
                        )
                    cells[column_count - 1] = self._join_cells(cells[column_count - 1 :])
                if any(map(str.strip, cells)) and cells != self.column_names:
                    yield line_number, dict(zip(keys, cells + [""] * column_count, strict=False))
                line_number = self.header_line_number + reader.line_num + 1
        except csv.Error as error:
            raise file.make_error("csv_damaged", line=line_number, cause=str(error)) from None

    def add_rows(
        self,
        file: ExportFile,
        add_row: Callable[[CsvRow], SkipReason | None],
        chat: ExportedChat,
        free_text_column: str = "",
    ) -> None:
        """Call `add_row` for each row of `file`. It must add a message or return a skip reason.

        Skipped and malformed rows are counted in `chat`.
        """
        for line_number, row in self.iter_rows(file, free_text_column):
            try:
                reason = add_row(row)
                if reason:
                    chat.record_skip(reason)
            except CodedError as error:
                raise file.make_error("export_line", line=line_number, error=error) from None
            except MALFORMED_ROW_ERRORS:
                chat.record_unreadable(row)

    def _join_cells(self, cells: list[str]) -> str:
        padding = " " if self.has_padding else ""
        return (self.delimiter + padding).join(cells)


def find_table(head: str, is_header: Callable[[list[str]], bool]) -> CsvTable | None:
    """Return the first table in `head` whose normalized column names satisfy `is_header`."""
    lines = head.split("\n", MAX_TITLE_LINES)[:MAX_TITLE_LINES]
    for line_number, line in enumerate(lines, 1):
        for delimiter in DELIMITERS:
            if delimiter not in line or len(line) >= MAX_HEADER_LENGTH:
                continue
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            if is_header(list(map(normalize_column_name, cells))):
                return CsvTable(
                    column_names=cells,
                    header_line_number=line_number,
                    delimiter=delimiter,
                    has_padding=f"{delimiter} " in line,
                )
    return None


def can_read(head: str) -> bool:
    if head.lstrip().startswith(("{", "[", "<")):
        return False
    return find_table(head, has_message_columns) is not None


def read_chats(files: list[ExportFile], date_order: DateOrder | None) -> Iterator[ExportedChat]:
    for file in files:
        table = find_table(file.read_head(), has_message_columns)
        if table:
            text_column = normalize_column_name(find_columns(tuple(table.column_names))["text"])
            rows = table.iter_rows(file, free_text_column=text_column)
            yield from read_rows(app=APP_NAME, file=file, rows=rows, date_order=date_order)
