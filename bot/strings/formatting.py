"""Format counts, durations and quoted text for user-facing strings."""


def pluralize(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, with a plural "s" unless `count` is 1."""
    suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{suffix}"


def format_duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"


def collapse_whitespace(text: str) -> str:
    return " ".join(text.split())
