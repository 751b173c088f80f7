"""The current time in the database's representation, and its conversion to local time."""

from datetime import UTC, datetime, tzinfo


def utc_now() -> datetime:
    """Return the current UTC time as a naive datetime, which is how the database stores times."""
    return datetime.now(UTC).replace(tzinfo=None)


def to_local_time(utc_time: datetime, time_zone: tzinfo | None) -> datetime:
    """Convert the naive `utc_time` to a naive time in `time_zone`, or the system's if None."""
    return utc_time.replace(tzinfo=UTC).astimezone(time_zone).replace(tzinfo=None)
