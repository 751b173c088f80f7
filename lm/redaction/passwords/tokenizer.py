"""Splits the text after a password keyword into candidate value tokens."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Literal, NamedTuple

from lm.redaction.passwords import keywords
from lm.redaction.unicode import UNSPACED, WIDE_PUNCTUATION, fold_case

TokenKind = Literal["sign", "quoted", "unspaced", "word"]

_MAX_TOKENS = 10
_MAX_CHARACTERS = 300
_TOKEN = re.compile(
    rf"""(?P<sign>[:=]++>?(?![)(])|-++>|-++(?=\s))
      | (?<![^\W{UNSPACED}])["'`«“„「](?P<quoted>[^"'`«»“”「」\n]{{1,80}}+)["'`»”“」]
      | (?P<unspaced>[{UNSPACED}]++)
      | (?P<digits>\d{{1,4}}(?:\ \d{{1,4}}){{1,5}})(?![^\s.,!?{UNSPACED}{WIDE_PUNCTUATION}])
      | (?P<word>(?:[^\s:{UNSPACED}{WIDE_PUNCTUATION}\U0001f000-\U0001faff]++|:(?=[!-~]))++)""",
    re.VERBOSE,
)
_CLAUSE_END = re.compile(rf"[.,;!?)\"'»”]|[ \t]*+(?:$|[\r\n({WIDE_PUNCTUATION}]|[^\w\s]|-\s)")


class ValueToken(NamedTuple):
    kind: TokenKind
    text: str
    start: int
    end: int
    ends_clause: bool
    ends_sentence: bool

    @property
    def word(self) -> str:
        return fold_case(self.text)

    @property
    def is_separator(self) -> bool:
        """Whether this token is a copula or sign that introduces a value."""
        if self.kind == "unspaced":
            return self.text.endswith(keywords.UNSPACED_COPULAS)
        return self.kind == "sign" or self.word in keywords.COPULAS


def tokenize_from(text: str, position: int) -> Iterator[ValueToken]:
    matches = _TOKEN.finditer(text, position, position + _MAX_CHARACTERS)
    for match in islice(matches, _MAX_TOKENS):
        start, end = match.span(match.lastgroup or 0)
        kind: TokenKind = "word"
        if match["sign"]:
            kind = "sign"
        elif match["quoted"]:
            kind = "quoted"
        elif match["unspaced"]:
            kind = "unspaced"
        else:
            start, end = trim_punctuation(text, start, end)
        ends_sentence = text[end : match.end() + 1].rstrip().endswith((".", "。"))
        ends_clause = bool(_CLAUSE_END.match(text, end))
        yield ValueToken(
            kind=kind,
            text=text[start:end],
            start=start,
            end=end,
            ends_clause=ends_clause,
            ends_sentence=ends_sentence,
        )


def trim_punctuation(text: str, start: int, end: int) -> tuple[int, int]:
    """Return the span (`start`, `end`) without surrounding punctuation.

    A trailing "!" is kept unless the value is all letters or all digits, because it is likely to be
    part of a password.
    """
    value = text[start:end]
    if value != "'s":
        value = value.lstrip("([{<\"'`«“,")
    start = end - len(value)
    value = value.rstrip(")]}>\"'`»”.,;:?…")
    stripped = value.rstrip("!")
    if stripped.isalpha() or stripped.isdigit():
        value = stripped
    return start, start + len(value)
