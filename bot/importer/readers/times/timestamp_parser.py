"""Parses dates and times of day in any locale.

The date order is known only after the whole file is read. `TimestampParser.parse_date` therefore
returns placeholders, which `TimestampParser.resolve_dates` replaces in the finished chat.
"""

import re
from array import array
from functools import lru_cache
from itertools import groupby, islice, pairwise

from bot.epoch import EPOCH_ORDINAL, NO_TIME, SECONDS_PER_DAY
from bot.importer.readers.chat import ExportedChat
from bot.importer.readers.times.calendars import JAPANESE_ERAS
from bot.importer.readers.times.date_order import DateOrder, ParsedDate, infer_date_order
from bot.importer.readers.times.direction import is_descending
from bot.importer.readers.times.locale_names import (
    FILLER_WORDS,
    find_day_period_midpoint,
    find_month,
    find_weekday,
    normalize_word,
)
from lm.errors import CodedError

# `\d` and `int` accept the decimal digits of every script.
BIDI_MARKS = "\u200e\u200f\u061c\u202a-\u202e\u2066-\u2069"
ERA = "|".join(JAPANESE_ERAS)
DATE_FIELD = rf"(?:{ERA})?\d{{1,4}}+"
DATE_SEPARATOR = rf"[{BIDI_MARKS}]?[-/.年月년월][{BIDI_MARKS} ]?"
MONTH = r"[^\W\d_][^\s\d,:\[\]]{2,11}"
DATE = (
    rf"(?:{DATE_FIELD}{DATE_SEPARATOR}\d\d?{DATE_SEPARATOR}{DATE_FIELD}[日일]?"
    rf"|\d\d?\.?[ -]{MONTH}(?:,?[ -]\d{{4}}|-\d\d)?|{MONTH} \d\d?(?:, \d{{4}})?)(?!\d)"
)
# Text around a time: commas, spaces, an era or a day period. A hyphen must precede a letter, as in
# "après-midi".
TIME_AFFIX = r"(?:[^\d\n\[\]:-]|-(?=[^\W\d])){0,24}?"
NUMERIC_TIME = r"\d\d?(?:[:.：٫]|[^\S\n]?h[^\S\n]?)\d\d(?:[:.：٫]\d\d| min \d\d s)?"
TIME = rf"{TIME_AFFIX}{NUMERIC_TIME}{TIME_AFFIX}"

NUMBERS = re.compile(r"\d+")
TIME_PARTS = re.compile(r"(\D*)(\d+)\D+(\d+)(?:\D+(\d+))?(\D*)")
# For long-form timestamps. Groups of `DATE_THEN_TIME`: date, prefix, hour and minute, second,
# suffix.
LONG_FORM_TIME = r"(\d\d?(?:[:.：٫時时]|시 |\s?h\s?)\d\d?)(?:(?:[:.：٫分]|분 |\smin\s)(\d\d?))?"
DATE_THEN_TIME = re.compile(rf"(.*\d)(?![:.：٫]\d)(\D+){LONG_FORM_TIME}(\D*)")
TIME_THEN_DATE = re.compile(rf"(\D*){LONG_FORM_TIME}(\s[AaPp][Mm]\b|)(\D.*)")
# Languages that write a month as a word and a number: Chinese, Japanese, Korean, Mongolian and
# Vietnamese.
NUMBERED_MONTH_FIRST = re.compile(
    r"\d+[月월]|\d+-р сар|\D*\bth(?:áng|a\u0301ng|g)?\.?\s?\d\d?,?\s", re.I
)
NUMBERED_MONTH_SECOND = re.compile(r"\D*\d\d?,?\sth(?:áng|a\u0301ng|g)\.?\s?\d", re.I)
MAX_TIMESTAMP_LENGTH = 100
DIRECTION_SAMPLE_SIZE = 10_000
FIRST_PLACEHOLDER_DAY = 2**24  # Far beyond any real date.


class TimestampParser:
    """Parses the timestamps of one export. If `date_order` is None, it is inferred."""

    def __init__(self, date_order: DateOrder | None) -> None:
        self._explicit_order = date_order
        self._default_order = DateOrder.DMY
        self._date_indices: dict[ParsedDate, int] = {}
        self._midpoint_cache: dict[tuple[str, str], float | None] = {}
        self.unknown_words: set[str] = set()
        self._has_24_hour_times = False
        self._has_us_date_format = False
        self.parse_date = lru_cache(maxsize=2**14)(self._parse_date)
        self.parse_time_of_day = lru_cache(maxsize=2**12)(self._parse_time_of_day)

    def parse_date_and_time(self, date: str, time_of_day: str) -> int | None:
        """Return a placeholder time, NO_TIME if `date` has no year, or None for invalid input."""
        day = self.parse_date(date)
        if day is None:
            return None
        seconds = self.parse_time_of_day(time_of_day)
        if seconds is None:
            return None
        return day if day == NO_TIME else day + seconds

    def parse_timestamp(self, timestamp: str) -> int | None:
        """Like `parse_date_and_time`, for a `timestamp` that contains both in either order."""
        if len(timestamp) > MAX_TIMESTAMP_LENGTH:
            return None
        timestamp = timestamp.replace("UTC", "")
        match = DATE_THEN_TIME.fullmatch(timestamp)
        if match:
            date, prefix, clock, second, suffix = match.groups()
            time = self.parse_date_and_time(date, prefix + clock + suffix)
            if time is not None:
                return time + int(second) if second and time != NO_TIME else time
        match = TIME_THEN_DATE.fullmatch(timestamp)
        if match:
            prefix, clock, second, suffix, date = match.groups()
            return self.parse_date_and_time(date, f"{prefix}{clock}:{second or 0}{suffix}")
        return None

    def _parse_date(self, text: str) -> int | None:
        """Return a placeholder for midnight, NO_TIME if `text` has no year, or None if invalid."""
        fields = [int(number) for number in NUMBERS.findall(text)]
        if len(fields) == 3:
            date = self._parse_numeric_date(text, (fields[0], fields[1], fields[2]))
        else:
            month = find_month(text) if len(fields) in (1, 2) else None
            if not month:
                return None
            if len(fields) == 1:
                return NO_TIME
            order = DateOrder.YMD if fields[0] > 31 else DateOrder.DMY
            date = ParsedDate((fields[0], month, fields[1]), order=order)
        if date not in self._date_indices and not any(map(date.get_ordinal, DateOrder)):
            return None
        index = self._date_indices.setdefault(date, len(self._date_indices))
        return (FIRST_PLACEHOLDER_DAY + index) * SECONDS_PER_DAY

    def _parse_numeric_date(self, text: str, fields: tuple[int, int, int]) -> ParsedDate:
        self._has_us_date_format = bool(re.fullmatch(r"[1-9]\d?/[1-9]\d?/\d+", text))
        era = re.search(rf"(?:{ERA})(?=\d)", text)
        date = ParsedDate(fields, era[0] if era else "")
        if fields[0] > 31 or (era and era.start() == 0):
            return date._replace(order=DateOrder.YMD)
        if NUMBERED_MONTH_FIRST.match(text):
            return date._replace(order=DateOrder.MDY)
        if NUMBERED_MONTH_SECOND.match(text):
            return date._replace(order=DateOrder.DMY)
        date_with_weekday = date._replace(weekday=None if era else find_weekday(text))
        return date_with_weekday if any(map(date_with_weekday.get_ordinal, DateOrder)) else date

    def _parse_time_of_day(self, text: str) -> int | None:
        """Return the seconds since midnight, or None if `text` is not a valid time."""
        match = TIME_PARTS.fullmatch(text)
        if not match:
            return None
        hour, minute, second = int(match[2]), int(match[3]), int(match[4] or 0)
        if hour > 24 or minute > 59 or second > 59:
            return None
        midpoint = self._get_day_period_midpoint(prefix=match[1], suffix=match[5])
        if hour > 12:
            self._has_24_hour_times = True
        elif midpoint is not None:
            # On a 12-hour clock, choose `hour` or `hour + 12`, whichever is closer to `midpoint`.
            hour %= 12
            circular_distance = abs((hour - midpoint + 12) % 24 - 12)
            if circular_distance > 6:
                hour += 12
        return hour % 24 * 3600 + minute * 60 + second

    def _get_day_period_midpoint(self, prefix: str, suffix: str) -> float | None:
        """Return the midpoint hour of the day period in a time's `prefix` or `suffix`, or None.

        Also updates the default date order and `unknown_words`.
        """
        if (prefix, suffix) in self._midpoint_cache:
            return self._midpoint_cache[prefix, suffix]
        midpoint = find_day_period_midpoint(suffix)
        if midpoint is None:
            midpoint = find_day_period_midpoint(prefix)
            words = normalize_word(prefix + suffix)
            if midpoint is not None:
                self._default_order = DateOrder.YMD  # Chinese, Japanese and Korean use a prefix.
            elif words not in FILLER_WORDS:
                self.unknown_words.add(words)
        elif suffix.strip() in ("AM", "PM"):
            self._default_order = DateOrder.MDY
        self._midpoint_cache[prefix, suffix] = midpoint
        return midpoint

    def estimate_time(self, time: int) -> int:
        """Resolve the placeholder `time` provisionally, before the date order is inferred.

        The result is only suitable for comparing times that are close together.
        """
        index = time // SECONDS_PER_DAY - FIRST_PLACEHOLDER_DAY
        if index < 0:
            return time
        index_from_end = len(self._date_indices) - 1 - index
        date = next(islice(reversed(self._date_indices), index_from_end, None))
        order = self._explicit_order or self._default_order
        return self._get_day_start(date, order) + time % SECONDS_PER_DAY

    def has_ambiguous_hours(self) -> bool:
        """Return whether the times may be on a 12-hour clock with unrecognized day periods."""
        return bool(self.unknown_words) and not self._has_24_hour_times

    def resolve_dates(self, *chats: ExportedChat) -> None:
        """Replace the placeholder times in `chats` with seconds since 1970."""
        if not self._date_indices:
            return
        dates = list(self._date_indices)
        order = self._explicit_order or self._infer_order(chats, dates)
        day_starts = [self._get_day_start(date, order) for date in dates]
        first_placeholder = FIRST_PLACEHOLDER_DAY * SECONDS_PER_DAY
        for chat in chats:
            times = (
                time
                if time < first_placeholder
                else day_starts[(time - first_placeholder) // SECONDS_PER_DAY]
                + time % SECONDS_PER_DAY
                for time in chat.times
            )
            chat.times = array("q", times)
            if self.has_ambiguous_hours():
                chat.add_note(
                    "times_unknown_words", words=", ".join(sorted(self.unknown_words)[:4])
                )

    def _infer_order(self, chats: tuple[ExportedChat, ...], dates: list[ParsedDate]) -> DateOrder:
        """Return the inferred date order, and add a note to `chats` if it is ambiguous."""
        days = (
            day
            for day, _ in groupby(time // SECONDS_PER_DAY for chat in chats for time in chat.times)
        )
        date_indices = [day - FIRST_PLACEHOLDER_DAY for day in days if day >= FIRST_PLACEHOLDER_DAY]
        # Steps within one day show the direction, whatever the date order.
        same_day_steps = (
            current - previous
            for chat in chats
            for previous, current in pairwise(islice(chat.times, DIRECTION_SAMPLE_SIZE))
            if current // SECONDS_PER_DAY == previous // SECONDS_PER_DAY
        )
        if is_descending(same_day_steps):
            date_indices.reverse()
        default_order = self._default_order
        if default_order == DateOrder.MDY and not self._has_us_date_format:
            default_order = DateOrder.DMY
        order, is_ambiguous = infer_date_order(dates, date_indices, default_order)
        if is_ambiguous:
            alternative = DateOrder.MDY if order == DateOrder.DMY else DateOrder.DMY
            for chat in chats:
                chat.dates_guessed = True
                chat.add_note(
                    "dates_guessed",
                    assumed=order.format_label(),
                    other=alternative.format_label(),
                    flag=str(alternative),
                )
        return order

    def _get_day_start(self, date: ParsedDate, order: DateOrder) -> int:
        """Return midnight of `date` under `order`, in seconds since 1970."""
        ordinal = date.get_ordinal(order)
        if ordinal is None:
            if self._explicit_order:
                date_text = "/".join(map(str, date.fields))
                raise CodedError("date_not_in_order", date=date_text, order=order.format_label())
            # A line pasted from another phone can use a different order.
            ordinal = next(filter(None, map(date.get_ordinal, DateOrder)))
        return (ordinal - EPOCH_ORDINAL) * SECONDS_PER_DAY
