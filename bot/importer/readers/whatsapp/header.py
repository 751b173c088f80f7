"""Parses WhatsApp record headers with one grammar, restricted to the layout at the file's start.

The restriction keeps message lines that resemble a header in another layout inside their message.
"""

import re
from collections import Counter
from collections.abc import Container, Iterator
from functools import lru_cache
from typing import NamedTuple

from bot.epoch import NO_TIME
from bot.importer.readers.chat import ExportedChat
from bot.importer.readers.files import ExportFile
from bot.importer.readers.text_records import compile_header_pattern, split_records
from bot.importer.readers.times.locale_names import normalize_word
from bot.importer.readers.times.timestamp_parser import BIDI_MARKS, DATE, TIME, TimestampParser

MAX_TITLE_LINES = 20  # Lines allowed before the first record.
# The (opening, closing) patterns around the timestamp, for iOS and Web, Android, and legacy iOS.
TIMESTAMP_DELIMITERS = (
    (r"\[", r"\][ \xa0]?"),
    ("", rf"[ \xa0][{BIDI_MARKS}]?[-–][ \xa0]"),
    ("", ": "),
)


class HeaderLayout(NamedTuple):
    # Groups: the full header, its leading direction marks, and the timestamp's two halves.
    header_pattern: re.Pattern[str]
    is_time_first: bool
    is_android: bool


LAYOUTS = [
    HeaderLayout(
        compile_header_pattern(
            rf"([{BIDI_MARKS}\ufeff]{{0,3}}+){opening}[{BIDI_MARKS}]?{timestamp}{closing}"
        ),
        is_time_first,
        is_android=(opening, closing) == TIMESTAMP_DELIMITERS[1],
    )
    for is_time_first, timestamp in (
        (False, rf"({DATE})({TIME})"),
        (True, rf"({TIME})({DATE})[^\d\n\]:-]{{0,6}}?"),
    )
    for opening, closing in TIMESTAMP_DELIMITERS
]


def find_layout(head: str) -> HeaderLayout | None:
    """Return the layout of the first header in `head`, or None if it is not a WhatsApp export."""
    text = "\n" + head.lstrip()
    first_lines = "\n".join(text.split("\n", MAX_TITLE_LINES + 1)[: MAX_TITLE_LINES + 1])
    candidates = []
    for layout in LAYOUTS:
        match = _find_first_header(layout, first_lines)
        if match:
            candidates.append((match.start(), layout))
    if not candidates:
        return None
    offset, layout = min(candidates, key=lambda candidate: candidate[0])
    # Accept a title before the first header, but reject prose that only quotes a few headers.
    preamble_line_count = sum(bool(line.strip()) for line in text[:offset].split("\n"))
    if preamble_line_count < 3 or preamble_line_count <= len(layout.header_pattern.findall(text)):
        return layout
    return None


def _find_first_header(layout: HeaderLayout, text: str) -> re.Match[str] | None:
    timestamp_parser = TimestampParser(None)
    for match in layout.header_pattern.finditer(text):
        clock, date = match.group(3, 4) if layout.is_time_first else match.group(4, 3)
        if timestamp_parser.parse_date_and_time(date, clock) is not None:
            # Reject `date time Name: text`, which is not WhatsApp. The name would parse as a day
            # period.
            return None if match[1].endswith(": ") and timestamp_parser.unknown_words else match
    return None


def _get_date_shape(text: str) -> str:
    """Return "words" if the date `text` contains letters, else its separator characters."""
    return "words" if normalize_word(text) else re.sub(r"[^-/.]", "", text)


def _get_time_shape(text: str) -> tuple[bool, int]:
    """Return whether the time `text` contains letters, and its number of numeric fields."""
    return bool(normalize_word(text)), len(re.findall(r"\d+", text))


def read_records(
    file: ExportFile,
    layout: HeaderLayout,
    timestamp_parser: TimestampParser,
    chat: ExportedChat,
    pasted_headers: Container[int] = (),
) -> Iterator[tuple[tuple[int, int, bool], str]]:
    """Yield ((header number, time, has leading direction mark), text) for each record of `file`.

    Headers whose numbers are in `pasted_headers` become text of the preceding record. Notes and
    unreadable lines are recorded in `chat`.
    """
    date_group, time_group = (4, 3) if layout.is_time_first else (3, 4)
    first_headers = list(layout.header_pattern.finditer("\n" + file.read_head().lstrip()))[:50]
    date_shapes = Counter(_get_date_shape(match[date_group]) for match in first_headers)
    time_shapes = Counter(_get_time_shape(match[time_group]) for match in first_headers)
    date_shape = date_shapes.most_common(1)[0][0]
    time_shape = time_shapes.most_common(1)[0][0]

    @lru_cache(maxsize=2**14)
    def parse_date(text: str) -> int | None:
        return timestamp_parser.parse_date(text) if _get_date_shape(text) == date_shape else None

    @lru_cache(maxsize=2**17)
    def parse_time_of_day(text: str) -> int | None:
        if _get_time_shape(text) != time_shape:
            return None
        return timestamp_parser.parse_time_of_day(text)

    header_number = 0
    rejected_header_count = 0

    def parse_header(
        _: str, marks: str, first_half: str, second_half: str
    ) -> tuple[int, int, bool] | None:
        nonlocal header_number, rejected_header_count
        date, clock = (
            (second_half, first_half) if layout.is_time_first else (first_half, second_half)
        )
        day, seconds = parse_date(date), parse_time_of_day(clock)
        if day is None or seconds is None:
            rejected_header_count += 1
            return None
        header_number += 1
        if header_number in pasted_headers:
            return None
        time = day if day == NO_TIME else day + seconds
        return header_number, time, bool(marks)

    # Buffer one record, because the last one can end in a truncated header.
    pending_record = None
    for record in split_records(
        file, layout.header_pattern, parse_header, on_preamble=chat.record_unreadable_lines
    ):
        if pending_record:
            yield pending_record
        pending_record = record
    if pending_record:
        header, text = pending_record
        complete_lines, newline, last_line = text.rpartition("\n")
        if newline and _is_truncated_header(last_line, first_headers[0][1]):
            text = complete_lines
            chat.record_unreadable(last_line)
            chat.add_note("export_ends_early")
        yield header, text
    if rejected_header_count > max(20, len(chat) / 20):
        chat.add_note("whatsapp_other_dates", count=rejected_header_count)


def _is_truncated_header(line: str, header: str) -> bool:
    """Return whether `line` is a prefix of `header`, ignoring digit values and bidi marks."""
    line_template = _mask_numbers(line)
    return len(line_template) > 1 and _mask_numbers(header).startswith(line_template)


def _mask_numbers(text: str) -> str:
    return re.sub(r"\d+", "0", re.sub(f"[{BIDI_MARKS}]", "", text))
