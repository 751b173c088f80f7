"""Converts dates from the calendars that phones support. The year's range selects the calendar."""

from datetime import date

JAPANESE_ERAS = {"R": 2018, "令和": 2018, "H": 1988, "平成": 1988}
BUDDHIST_YEAR_OFFSET = -543
MINGUO_YEAR_OFFSET = 1911


def to_ordinal(year: int, month: int, day: int, era: str = "") -> int | None:
    """Return the proleptic Gregorian ordinal of the date, or None if the date is invalid."""
    if not (1 <= month <= 12 and 1 <= day <= 31):
        return None
    if 1380 <= year < 1425:
        return _convert_solar_hijri(year, month, day)
    if 1425 <= year < 1500:
        return _convert_lunar_hijri(year, month, day)
    try:
        return date(_to_gregorian_year(year, era), month, day).toordinal()
    except ValueError:
        return None


def _to_gregorian_year(year: int, era: str) -> int:
    if era:
        return year + JAPANESE_ERAS[era]
    if year < 52:
        return year + 2000
    if year < 80:  # A two-digit Thai Buddhist year. WhatsApp was released in 2552 BE.
        return year + 2500 + BUDDHIST_YEAR_OFFSET
    if year < 100:
        return year + 1900
    if year < 200:
        return year + MINGUO_YEAR_OFFSET
    return year + BUDDHIST_YEAR_OFFSET if 2500 <= year < 2700 else year


def _convert_solar_hijri(year: int, month: int, day: int) -> int:
    # There are 8 leap years per 33-year cycle. Months 1-6 have 31 days, and later months 30.
    days_before_year = 365 * (year - 1) + (8 * year + 21) // 33
    return 226_895 + days_before_year + 30 * (month - 1) + min(month - 1, 6) + day - 1


def _convert_lunar_hijri(year: int, month: int, day: int) -> int:
    # Uses the tabular Islamic calendar, which is within two days of the observational ones.
    days_before_year = 354 * (year - 1) + (11 * year + 3) // 30
    return 227_015 + days_before_year + 29 * (month - 1) + month // 2 + day - 1
