"""Normalizes people's names, and looks people up by name."""

import re
import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Protocol

from bot.sender_labels import clean_name
from lm.errors import CodedError

MAX_LISTED_NAMES = 10
# Zero-width characters, soft hyphens, direction marks and emoji variation selectors.
_INVISIBLE_PATTERN = re.compile(
    r"[\xad\u034f\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufe00-\ufe0f\ufeff]"
)


class NamedPerson(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def aliases(self) -> tuple[str, ...]: ...


def normalize_name(name: str) -> str:
    """Return a key for `name` that ignores case, spacing, Unicode form and invisible characters."""
    if not name.isascii():
        name = unicodedata.normalize("NFKD", _INVISIBLE_PATTERN.sub("", name))
    return " ".join(name.casefold().split())


def tokenize_name(name: str) -> list[str]:
    """Return the case-folded words of `name`, without accents, punctuation and emoji.

    For fuzzy matching only: "Zoe" and "Zoë" give the same result but may be different people.
    """
    return re.findall(r"\w+", fold_text(name))


def fold_text(text: str) -> str:
    """Case-fold `text` and strip accents and invisible characters, as `tokenize_name` does."""
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFKD", _INVISIBLE_PATTERN.sub("", text))
    folded = decomposed.casefold().replace("’", "'")
    return "".join(char for char in folded if not unicodedata.combining(char))


def find_person[P: NamedPerson](people: Sequence[P], name: str, preferred: Sequence[P] = ()) -> P:
    """Return the one person in `people` who matches `name`, or raise CodedError.

    Tries the exact name, the normalized name, aliases, and then a word prefix among `preferred`.
    """
    name = clean_name(name)
    key = normalize_name(name)
    matches = (
        [person for person in people if person.name == name]
        or [person for person in people if normalize_name(person.name) == key]
        or [person for person in people if key in map(normalize_name, person.aliases)]
        or [
            person for person in preferred if key and f" {key}" in f" {normalize_name(person.name)}"
        ]
    )
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise CodedError("name_ambiguous", name=name, known=format_name_list(matches))
    candidates = preferred or people
    close_matches = get_close_matches(name, [person.name for person in candidates], n=1)
    if close_matches:
        raise CodedError("name_misspelt", name=name, near=close_matches[0])
    raise CodedError("name_unknown", name=name, known=format_name_list(candidates))


def format_name_list(people: Sequence[NamedPerson], max_count: int = MAX_LISTED_NAMES) -> str:
    """Join the first `max_count` names of `people`, followed by the count of the omitted ones."""
    names = ", ".join(person.name for person in people[:max_count])
    omitted_count = len(people) - max_count
    return f"{names} and {omitted_count} more" if omitted_count > 0 else names
