"""Wall-clock times as integer seconds since 1970, the representation in chats and the database."""

from datetime import date, datetime, timedelta

NO_TIME = -(2**62)
SECONDS_PER_DAY = 86_400
EPOCH = datetime(1970, 1, 1)
EPOCH_ORDINAL = EPOCH.toordinal()
MAX_SECONDS = (date.max.toordinal() - EPOCH_ORDINAL) * SECONDS_PER_DAY


def to_seconds(time: datetime) -> int:
    """Return the wall-clock value of `time` in seconds since 1970, ignoring its time zone."""
    days = time.toordinal() - EPOCH_ORDINAL
    return days * SECONDS_PER_DAY + time.hour * 3600 + time.minute * 60 + time.second


def parse_iso_time(text: str) -> int:
    return to_seconds(datetime.fromisoformat(text))


def parse_epoch_time(number: float | str) -> int:
    """Return the Unix time `number` as UTC seconds. Finer units are detected by magnitude."""
    seconds = int(float(number))
    while seconds > 10**11:
        seconds //= 1000
    if not 0 <= seconds < MAX_SECONDS:
        raise ValueError(f"Unix time {number!r} is outside the range [0, {MAX_SECONDS}) seconds.")
    return seconds


def to_datetime(seconds: int) -> datetime | None:
    return None if seconds == NO_TIME else EPOCH + timedelta(0, seconds)
