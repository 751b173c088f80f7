"""Localized names of months, weekdays and day periods, from CLDR, which phones also use."""

import cmath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from functools import cache, lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from babel import Locale

# If a word exists in several locales, the first locale takes precedence.
LOCALES = """
en de es pt zh zh_Hant ja ko ar fa hi id ms tr vi th ru uk fr it nl pl he ur bn ta te mr gu kn ml
pa el fil sw af sq az bg ca hr cs da et fi hu ga kk lo lv lt mk nb ro sr sk sl sv uz am ha ne si
my km ka hy is mn or as zu pt_PT es_MX fr_CA zh_Hant_HK
"""
AM_MIDPOINT = 5.5
PM_MIDPOINT = 17.5
# Avoids loading CLDR for common words, and covers older phones' words that current CLDR lacks.
COMMON_PERIOD_MIDPOINTS = {
    **dict.fromkeys(("am", "vorm", "fm", "дп", "पूर्वाह्न", "முற்பகல்", "ap"), AM_MIDPOINT),
    **dict.fromkeys(("pm", "nachm", "em", "пп", "अपराह्न", "பிற்பகல்", "ip"), PM_MIDPOINT),
}
FILLER_WORDS = {
    *("", "h", "klo", "kl", "uhr", "be", "ah", "at", "um", "às", "à", "г", "р", "ч", "น"),
    *("alas", "ala", "las", "la", "alle", "alleore", "ore", "om", "o", "в", "гв", "日", "일"),
}


def normalize_word(phrase: str) -> str:
    """Return only the case-folded letters of `phrase`, so `p. m.`, `p.m.` and `PM` are equal."""
    letters = unicodedata.normalize("NFKC", phrase).casefold()
    return "".join(char for char in letters if unicodedata.category(char)[0] in "LM")


def find_day_period_midpoint(phrase: str) -> float | None:
    """Return the midpoint hour of the day period that `phrase` ends with, or None."""
    words = re.split(r"[\s,،]+", phrase)
    suffixes = [normalize_word("".join(words[start:])) for start in range(len(words))]
    suffixes = [suffix for suffix in suffixes if suffix not in FILLER_WORDS]
    for suffix in suffixes:
        if suffix in COMMON_PERIOD_MIDPOINTS:
            return COMMON_PERIOD_MIDPOINTS[suffix]
    for suffix in suffixes:
        for locale_name in LOCALES.split():
            if suffix in _load_day_periods(locale_name):
                return _load_day_periods(locale_name)[suffix]
    return None


def find_month(date: str) -> int | None:
    """Return the number (1-12) of the month named anywhere in `date`, or None."""
    return _find_month_in_words(_split_words(date))


def find_weekday(date: str) -> int | None:
    """Return the number (Monday is 0) of the weekday named anywhere in `date`, or None."""
    words = _split_words(date)
    if not words:
        return None
    for locale_name in LOCALES.split():
        weekdays = _load_weekdays(locale_name)
        for word in words:
            if word in weekdays:
                return weekdays[word]
    return None


def _split_words(date: str) -> tuple[str, ...]:
    """Return the normalized words of `date`, and each adjacent pair concatenated."""
    words = [word for word in map(_normalize_date_word, re.split(r"[\s\d,،]+", date)) if word]
    return (*words, *map("".join, pairwise(words)))  # Catalan month names start with "de".


@lru_cache(maxsize=1024)
def _normalize_date_word(word: str) -> str:
    return normalize_word(word).removeprefix("ב")  # Hebrew prefixes the month with "in".


@lru_cache(maxsize=1024)
def _find_month_in_words(words: tuple[str, ...]) -> int | None:
    """Return the number of the month in `words`, or None.

    If locales disagree, as for "listopada", the one that also has a weekday in `words` is used.
    """
    if not words:
        return None
    first_month = None
    for locale_name in LOCALES.split():
        months = _load_months(locale_name)
        month = next((months[word] for word in words if word in months), None)
        if month:
            if len(words) == 1 or _load_weekdays(locale_name).keys() & words:
                return month
            first_month = first_month or month
    return first_month


def _load_locale(locale_name: str) -> Locale:
    from babel import Locale

    return Locale.parse(locale_name)


@cache
def _load_day_periods(locale_name: str) -> dict[str, float]:
    """Return the midpoint hour for each day period name of the locale."""
    locale = _load_locale(locale_name)
    hours: defaultdict[str, set[int]] = defaultdict(set)  # Several periods can share a name.
    for period, period_hours in _get_period_hours(locale).items():
        for width in ("abbreviated", "wide"):
            word = locale.day_periods["format"][width].get(period)
            if word:
                hours[normalize_word(word)].update(period_hours)
    return {word: _compute_midpoint(period_hours) for word, period_hours in hours.items()}


def _get_period_hours(locale: Locale) -> dict[str, range]:
    periods = {"am": range(12), "pm": range(12, 24)}
    for period, (rule, *_) in locale.day_period_rules.get(None, {}).items():
        start = rule.get("from", rule.get("at", 0)) // 3600
        end = rule["before"] // 3600 if "before" in rule else start + 1
        periods[period] = range(start, start + (end - start) % 24)
    return periods


def _compute_midpoint(hours: set[int]) -> float:
    if max(hours) < 12:
        return AM_MIDPOINT
    if 12 <= min(hours) <= max(hours) < 24:
        return PM_MIDPOINT
    # Use the circular mean, so that a period from 21:00 to 05:00 has its midpoint after midnight.
    resultant = sum(cmath.rect(1, hour * cmath.tau / 24) for hour in hours)
    return cmath.phase(resultant) / cmath.tau * 24


@cache
def _load_months(locale_name: str) -> dict[str, int]:
    return _index_names(_load_locale(locale_name).months["format"])


@cache
def _load_weekdays(locale_name: str) -> dict[str, int]:
    names_by_width = _load_locale(locale_name).days["format"]
    weekdays = _index_names(names_by_width)
    if locale_name == "th":  # Phones use the short names, which are ambiguous in other locales.
        weekdays |= {normalize_word(name): day for day, name in names_by_width["short"].items()}
    return weekdays


def _index_names(names_by_width: Mapping[str, Mapping[int, str]]) -> dict[str, int]:
    names = (*names_by_width["wide"].items(), *names_by_width["abbreviated"].items())
    return {_normalize_date_word(word): number for number, word in names}
