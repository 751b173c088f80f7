"""Splits text into words and n-grams, for comparisons that ignore case and punctuation."""

import re

# Each Chinese or Japanese character is one word. Thai and similar scripts are split at their vowel
# signs, which `\w` does not match.
_CJK_RANGES = "\u3040-\u30ff\u3400-\u9fff"
WORD_PATTERN = re.compile(rf"[{_CJK_RANGES}]|[^\W{_CJK_RANGES}]+")
QUESTION_MARK = re.compile("[?？؟]")


def is_question(text: str) -> bool:
    return bool(QUESTION_MARK.search(text))


def split_words(text: str) -> list[str]:
    return WORD_PATTERN.findall(text.casefold())


def get_ngrams(sequence: list[str], length: int) -> list[tuple[str, ...]]:
    return list(zip(*(sequence[offset:] for offset in range(length)), strict=False))
