"""Splits text into records. A header line starts a record, and other lines continue it."""

import re
from collections.abc import Callable, Iterator

from bot.importer.readers import limits
from bot.importer.readers.files import ExportFile


def compile_header_pattern(pattern: str) -> re.Pattern[str]:
    """Compile `pattern` to match after a newline, with the full header as group 1.

    Each `$` in `pattern` also matches trailing spaces.
    """
    return re.compile(rf"\n({pattern.replace('$', ' *+$')})", re.MULTILINE)


def split_records[Header](
    file: ExportFile,
    header_pattern: re.Pattern[str],
    parse_header: Callable[..., Header | None],
    on_preamble: Callable[[str], object] = len,
) -> Iterator[tuple[Header, str]]:
    """Yield (parsed header, text up to the next header) for each record in `file`.

    `parse_header` receives the text since the previous header, which ends in a newline if the
    preceding line is blank, and then the groups of `header_pattern`. It returns None for message
    text that matches the pattern but is not a header. `on_preamble` receives the text before the
    first record.
    """
    header: Header | None = None
    record = ""
    for block in file.iter_blocks():
        segments = iter(header_pattern.split("\n" + block))
        record += next(segments)
        # Each row is (full header, *groups, following text).
        for row in zip(*[segments] * (header_pattern.groups + 1), strict=True):
            next_header = parse_header(record if header is not None else "\n", *row[1:-1])
            if next_header is None:
                record += f"\n{row[0]}{row[-1]}"
                continue
            if header is None:
                on_preamble(record)
            else:
                yield header, record
            header, record = next_header, row[-1]
        if len(record) > limits.MAX_LINE_CHARS:
            raise file.make_error("export_message_too_long", limit=limits.MAX_LINE_CHARS)
    if header is None:
        on_preamble(record)
    else:
        yield header, record
