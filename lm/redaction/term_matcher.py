"""Single-pass matching of a list of words or phrases of any size."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import groupby, takewhile

from lm.redaction.spans import REDACTION_MARK, Span
from lm.redaction.unicode import LETTER_OR_DIGIT, fold_case, normalize_text

# Combining accents and Indic vowel signs are part of a word, but `\w` does not match them.
_WORD_CHARACTER = rf"(?:{LETTER_OR_DIGIT}|[\u0300-\u036f\u0900-\u0963\u0970-\u0dff])"
_MAX_TRIE_DEPTH = 20


class TermMatcher:
    """Matches terms case-insensitively, with any whitespace between their words.

    In scripts that use spaces, only whole words match.
    """

    def __init__(self, terms: Iterable[str], word_character: str = _WORD_CHARACTER) -> None:
        spellings = sorted(
            {spelling for term in terms for spelling in _generate_spellings(term)} - {""}
        )
        boundary = f"(?:(?<!{word_character})|(?!{word_character}))"
        # The leading boundary is checked separately, because `re` optimizes a search only if the
        # pattern starts with literal characters.
        self._boundary = re.compile(boundary)
        self._pattern = re.compile(_build_trie_pattern(spellings) + boundary) if spellings else None

    def find_spans(self, text: str) -> Iterator[Span]:
        """Yield the longest match at each offset of the normalized `text`. Spans can overlap."""
        if self._pattern is None:
            return
        text = fold_case(text)
        position = 0
        while match := self._pattern.search(text, position):
            if self._boundary.match(text, match.start()):
                yield match.span()
            position = match.start() + 1


def _generate_spellings(term: str) -> Iterator[str]:
    for case_variant in (term, term.upper()):  # ß and SS
        for form in ("NFC", "NFD"):
            spelling = fold_case(normalize_text(unicodedata.normalize(form, case_variant)))
            yield " ".join(spelling.replace(REDACTION_MARK, " ").split())


def _build_trie_pattern(sorted_terms: list[str], depth: int = 0) -> str:
    """Return a trie-shaped regex that matches any of `sorted_terms`.

    With a flat alternation, `re` would try every term at every offset.
    """
    if depth == _MAX_TRIE_DEPTH:
        return f"(?:{'|'.join(map(_escape_term, reversed(sorted_terms)))})"
    branches = []
    for _, group in groupby(sorted_terms, key=lambda term: term[:1]):
        terms = list(group)
        character_pairs = zip(terms[0], terms[-1], strict=False)
        equal_pairs = takewhile(lambda pair: pair[0] == pair[1], character_pairs)
        common_prefix = "".join(character for character, _ in equal_pairs)
        branch = _escape_term(common_prefix)
        if len(terms) > 1:
            suffixes = [term[len(common_prefix) :] for term in terms]
            branch += _build_trie_pattern(suffixes, depth + 1)
        branches.append(branch)
    # The empty branch goes last so that the longest term matches. The stable sort keeps ASCII,
    # the most common input, first.
    branches.sort(key=lambda branch: not branch)
    return f"(?:{'|'.join(branches)})"


def _escape_term(term: str) -> str:
    return r"\s++".join(map(re.escape, term.split(" ")))
