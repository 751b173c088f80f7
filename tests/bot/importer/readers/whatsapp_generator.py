"""Generates a WhatsApp export for any locale from its CLDR date and time patterns."""

import random
import re
from datetime import datetime, timedelta

from babel import Locale
from babel.dates import format_datetime

from tests.bot.importer.readers.samples import MessageRow

DIGIT_SETS = ["0123456789"] * 4 + [
    "٠١٢٣٤٥٦٧٨٩",
    "۰۱۲۳۴۵۶۷۸۹",
    "०१२३४५६७८९",
    "০১২৩৪৫৬৭৮৯",
    "၀၁၂၃၄၅၆၇၈၉",
]
SENDER_NAMES = [
    "Mira Voss",
    "Ana-Lu - Choir",
    "Gym 7:30 Pia",
    "🦔",
    "سلمى",
    "林小满",
    "+44 7700 900456",
]
MESSAGE_LINES = [
    "ok",
    "note: bring cups - paper ones",
    "I added salt, then left",
    "14/04/2024 - lake",
    "at 18:30: sharp",
    "x < y and y > z",
    "نعم، ٣ مرات",
    "记得：要陈醋",
    "👩‍🔧 می‌روم",
    "see https://example.org/a?b=1:2",
]


def build_timestamp_pattern(locale: Locale, time_skeleton: str, rng: random.Random) -> str:
    date = rng.choice([locale.date_formats["short"], locale.datetime_skeletons["yMd"]]).pattern
    time = locale.datetime_skeletons[time_skeleton].pattern
    combined_pattern = re.sub(r"\{0\}", lambda _: time, str(locale.datetime_formats["short"]))
    return re.sub(r"\{1\}", lambda _: date, combined_pattern)


def generate_export(locale_name: str, rng: random.Random) -> tuple[str, list[MessageRow]]:
    """Return (export text, expected rows) for a random chat in the locale `locale_name`."""
    locale = Locale.parse(locale_name)
    is_ios = rng.random() < 0.5
    pattern = build_timestamp_pattern(locale, rng.choice(["Hm", "hm", "Bhm"]) + "s" * is_ios, rng)
    digits = str.maketrans(DIGIT_SETS[0], rng.choice(DIGIT_SETS))
    time = datetime(rng.randint(2012, 2026), rng.randint(1, 12), rng.randint(1, 28))
    records, rows = [], []
    for _ in range(60):
        time += timedelta(minutes=rng.randint(0, 2500), seconds=rng.randint(0, 59) * is_ios)
        sender = rng.choice(SENDER_NAMES)
        text = "\n".join(rng.sample(MESSAGE_LINES, rng.randint(1, 2)))
        timestamp = format_datetime(time, pattern, locale=locale).translate(digits)
        records.append(
            f"[{timestamp}] {sender}: {text}\r\n" if is_ios else f"{timestamp} - {sender}: {text}\n"
        )
        rows.append((sender, text, time.isoformat()))
    return "".join(records), rows
