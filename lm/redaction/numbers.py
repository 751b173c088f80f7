"""Detection of phone, card and account numbers: any long number without a known harmless format.

Check digits and numbering plans are not validated, because a mistyped number leaks almost as much
as a correct one.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from lm.redaction.spans import Span

_MIN_DIGITS = 7
_FULL_NUMBER_DIGITS = 10  # including the area code; shorter numbers are often amounts

_DIGIT_PREFILTER = re.compile(rf"\d(?:[ ()./-]{{0,3}}+\d){{{_MIN_DIGITS - 1}}}")
_DIGIT_SEQUENCE = re.compile(
    r"(?:\((?=\+?\d{1,5}\)[ -]?\d))?(?:\+ ?)?\d++(?:(?:[./]|\)?(?: ?- ?|  ?)?\(?)\d++)*+"
)
_IBAN = re.compile(
    r"(?<![A-Za-z0-9])[A-Za-z]{2}\d\d[ -]?[A-Za-z0-9]{4}"
    r"(?:[ -]?(?=[A-Za-z]{0,3}\d)[A-Za-z0-9]{4}){1,7}(?:[ -]?(?=[A-Za-z]{0,2}\d)[A-Za-z0-9]{1,3})?"
    r"(?![A-Za-z0-9])"
)
_HAN_PHONE = re.compile("[一幺][三五七八九][〇零一幺二三四五六七八九]{9}")

_YEAR = r"(?:19|20)\d\d"
_DAY = r"(?:[12]\d|3[01]|0?[1-9])"
_NON_SECRET_FORMAT = re.compile(
    rf"""(?<![\d+])(?:
        \d\d?:\d\d(?::\d\d(?:[.,]\d{{1,6}}(?!\d))?)?(?:\ ?[+-]\d\d00)?(?!\d)
      | (?<!\d[./-])(?:
            {_YEAR}[./-]{_DAY}[./-]{_DAY} | {_DAY}[./-]{_DAY}[./-]{_YEAR} | {_DAY}/{_DAY}/\d\d
        )(?!\d|[./]\d)
      | (?<!\d[./-])(?<!\d\d\d\ )(?<!\)\ ){_DAY}\.{_DAY}\.\d\d(?!\d|\.\d)
      | (?<!\d\.)(?:
            (?:\d{{1,3}}\.){{3}}\d{{1,3}}  # an IP address
          | \d{{1,4}}\.\d{{1,2}}(?:\.\d)? | \d\.\d++ | [1-9]\d?\.\d{{5,}}+  # a fraction
          | \d{{1,3}}\.\d(?:\.\d{{1,5}})++ | \d\.\d\d(?:\.\d{{1,5}}){{1,2}}  # a version
        )(?!\d|\.\d)
    )""",
    re.VERBOSE,
)
_NON_CONTACT_NUMBER = re.compile(
    rf"""{_YEAR}(?:\D++{_YEAR})++ | {_YEAR}(?:0[1-9]|1[0-2])[0-3]\d
      | [1-9]\d{{0,3}}0{{4,}} | [1-9]\d{{0,2}}(?:[ .]\d{{3}})?(?:[ .]000)++
      | [1-9](?:[ .]\d{{3}}){{2}}
      | [1-9]\d{{0,3}}0\ ?-\ ?[1-9]\d{{0,3}}00  # a range of round amounts
      | [012]\d(?:00|15|30|45)-[012]\d(?:00|15|30|45)  # or of times
      | [1-9]\d?(?:\ \d{{3}})*\ 000\ ?-\ ?[1-9]\d{{0,2}}(?:\ \d{{3}})?\ 000
      | (\d)\1++ | 233++  # laughter and praise in Chinese""",
    re.VERBOSE,
)
_CURRENCY_SIGNS = tuple("$€£¥₽₹₴￥")
_CURRENCY_SUFFIX = re.compile(
    r"(?:,\d\d)? ?(?:[$€£¥₽₹₴元块円원]|руб|р\b|грн|тенге|долл|евро|usd|eur|rub\b|dollar|pound)",
    re.IGNORECASE,
)


def find_numbers(text: str) -> Iterator[Span]:
    if not text.isascii():
        yield from (match.span() for match in _HAN_PHONE.finditer(text))
    if not _DIGIT_PREFILTER.search(text):
        return
    yield from (iban.span() for iban in _IBAN.finditer(text) if len(iban[0]) >= 15)
    # Mask dates, times and similar formats first, so that they are not joined to an adjacent
    # number.
    masked_text = _NON_SECRET_FORMAT.sub(lambda match: "_" * len(match[0]), text)
    yield from (
        match.span() for match in _DIGIT_SEQUENCE.finditer(masked_text) if _is_private_number(match)
    )


def _is_private_number(match: re.Match[str]) -> bool:
    groups = re.findall(r"\d+", match[0])
    digit_count = sum(map(len, groups))
    if digit_count < _MIN_DIGITS:
        return False
    if "+" in match[0]:
        return True
    if _NON_CONTACT_NUMBER.fullmatch(match[0]) or _is_arithmetic_sequence(groups):
        return False
    if digit_count >= _FULL_NUMBER_DIGITS or int(groups[0][0]) == 0:
        return True
    prefix = match.string[max(match.start() - 2, 0) : match.start()].rstrip()
    is_price = prefix.endswith(_CURRENCY_SIGNS) or _CURRENCY_SUFFIX.match(match.string, match.end())
    is_list = "/" in match[0] or sum(len(group) == 1 for group in groups) > 1
    return not (is_price or is_list)


def _is_arithmetic_sequence(groups: list[str]) -> bool:
    if len(groups) < 4 or any(len(group) > 3 for group in groups):
        return False
    return len({int(current) - int(previous) for previous, current in pairwise(groups)}) == 1
