"""Predicates that classify a single string as a possible password or code."""

import re

from lm.redaction.passwords import keywords
from lm.redaction.unicode import UNSPACED, fold_case

_NUMERIC_CODE = re.compile(r"[#*]?\d++(?:[ #*-]\d++)*+[#*]?")
_YEAR_OR_ROUND = re.compile(r"(?:19|20)\d\d|\d{1,3}0{2,}")
_UNSPACED = re.compile(f"[{UNSPACED}]")
_WORD = re.compile(r"[^\W\d_]++(?:['_-][^\W\d_]++)*+")
_INNER_SYMBOL = re.compile(r"\w[!@#$%^&*+]++\w|[^\W\d_][#$%^&]")
# Non-secret strings that mix letters and digits: amounts, times, versions, ticket ids, mentions,
# file names and source code.
_NON_SECRET_MIXED_STRING = re.compile(
    r"""\d++[-.]?(?:st|nd|rd|th|s|am|pm|k|[kmg]b|[mg]hz|ghz|g|px|bit|min|h|[^\W\da-z]{1,3})
      | \d++-[^\W\d]++ | (?:v|[a-z]{0,2}pr\#?|r)?[\d.:/x-]++(?:am|pm)?
      | [a-z]{2,3}-\d{1,4} | @\w++ | .*(?:\+\+|\.\..*)
      | (?:sha|md|utf|base|wpa|oauth|html|css|es|ipv|win|mp|rsa|aes|x|pbkdf)-?\d{1,4} | 2fa
      | [a-z]\d\d[a-z] | .*\.[a-z]{2,4} | .*(?:\(|%20|://|/.*/).*""",
    re.VERBOSE | re.IGNORECASE,
)


def is_numeric_code(value: str, min_digits: int = 4) -> bool:
    return bool(_NUMERIC_CODE.fullmatch(value)) and sum(map(str.isdigit, value)) >= min_digits


def is_year_or_round_number(value: str) -> bool:
    return bool(_YEAR_OR_ROUND.fullmatch(value))


def is_mixed_string(value: str) -> bool:
    """Return whether `value` mixes letters with digits or symbols, in no known harmless format."""
    if len(value) < 4 or sum(map(str.isalnum, value)) < 3 or _UNSPACED.search(value):
        return False
    has_digit_or_symbol = any(map(str.isdigit, value)) or _INNER_SYMBOL.search(value)
    return (
        bool(has_digit_or_symbol)
        and any(map(str.isalpha, value))
        and not _NON_SECRET_MIXED_STRING.fullmatch(value)
    )


def is_unexpected_word(value: str) -> bool:
    """Return whether `value` is a word that is uncommon in sentences about passwords."""
    word = fold_case(value)
    return (
        len(word) >= 3
        and bool(_WORD.fullmatch(word))
        and word not in keywords.COMMON_WORDS
        and not word.endswith(keywords.COMMON_SUFFIXES)
    )


def is_distinctive(value: str) -> bool:
    """Return whether `value` is unlikely to occur in a chat other than as this secret."""
    if is_numeric_code(value):
        return not (is_year_or_round_number(value) or value in "0123456789" or len(set(value)) == 1)
    has_letters_and_digits = any(map(str.isalpha, value)) and any(map(str.isdigit, value))
    return len(value) >= 6 and (has_letters_and_digits or is_mixed_string(value))
