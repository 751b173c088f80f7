"""Detection of passwords, PINs and codes by a keyword in the same or a preceding message."""

import re
from collections.abc import Iterator, Sequence

from lm.redaction.passwords import keywords
from lm.redaction.passwords.classifier import (
    is_mixed_string,
    is_numeric_code,
    is_year_or_round_number,
)
from lm.redaction.passwords.heuristics import is_login_answer
from lm.redaction.passwords.passphrases import find_passphrase_end
from lm.redaction.passwords.tokenizer import ValueToken, tokenize_from, trim_punctuation
from lm.redaction.spans import REDACTION_MARK, Span
from lm.redaction.term_matcher import TermMatcher
from lm.redaction.unicode import LETTER, fold_case

_KEYWORD_MATCHER = TermMatcher(
    keywords.PASSWORD_KEYWORDS | keywords.PIN_KEYWORDS | keywords.AMBIGUOUS_KEYWORDS,
    word_character=LETTER,
)
_NON_SECRET_PREFIXES = keywords.NON_SECRET_QUALIFIERS | {"of"}
_LOOKBEHIND_LENGTH = 100
_MAX_QUESTION_LENGTH = 60
_CHANGE_VERB = re.compile(r"\b(?:changed?|set|reset|updated)\b", re.IGNORECASE)
_IDENTIFIER_SUFFIX = re.compile(r"\d{1,9}+[^\W\d]|%\d")
_PRECEDING_WORD = re.compile(r"(\w+)[ _-]$")
_PRECEDING_VALUE = re.compile(
    r"(?<![!-~])([!-~]{4,}+)"
    r"(?: (?:is|was) (?:the|my|your|our) | (?:- |это ){1,2}|\s?就?是)(?:\w{1,15} ?)?(?:\w+ )?$"
)
_ANSWER = re.compile(
    r"\s*+(?:(?:it'?s|it is|try|here|это|вот|попробуй)[:,]? |是)?"
    r"(?P<value>\d[\d ]{2,10}\d|\S{4,128}+)"
    r"(?: ?[^\w\s]{1,4})?\s*+",
    re.IGNORECASE,
)


def find_passwords(text: str) -> Iterator[Span]:
    """Yield the span of each secret that precedes or follows a keyword in `text`."""
    last_value_end = 0
    for start, end, keyword in _find_keywords(text):
        if start < last_value_end:  # "my-key-99" is one password, not a second keyword
            continue
        preceding_match = _PRECEDING_VALUE.search(text, max(start - _LOOKBEHIND_LENGTH, 0), start)
        if preceding_match and _is_secret_value(
            preceding_match[1],
            keyword,
            in_value_position=keyword not in keywords.AMBIGUOUS_KEYWORDS,
        ):
            yield preceding_match.span(1)
        for span in _find_values_after(text, end, keyword):
            last_value_end = span[1]
            yield span


def find_answer(text: str, previous_messages: Sequence[str]) -> Span | None:
    """Return the span of a secret that is sent as a reply, or None.

    `text` must contain little besides the value, and one of `previous_messages` must contain a
    keyword or mention a login.
    """
    answer = _ANSWER.fullmatch(text)
    if not answer:
        return None
    start, end = trim_punctuation(text, *answer.span("value"))
    value = text[start:end]
    if not (is_numeric_code(value, min_digits=3) or is_mixed_string(value)):
        return None
    for message in previous_messages:
        if is_login_answer(value, message):
            return start, end
        for _, _, keyword in _find_keywords(message):
            is_requested = (
                keyword not in keywords.AMBIGUOUS_KEYWORDS or len(message) <= _MAX_QUESTION_LENGTH
            )
            if is_requested and _is_secret_value(value, keyword, in_value_position=True):
                return start, end
    return None


def _find_keywords(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield (start, end, case-folded keyword) for each keyword that can introduce a secret."""
    previous_end = 0
    for start, end in _KEYWORD_MATCHER.find_spans(text):
        # Skip "code" in "door code" (a longer keyword) and in "code4good" (an identifier).
        if end <= previous_end or _IDENTIFIER_SUFFIX.match(text, end):
            continue
        previous_end = end
        keyword = " ".join(fold_case(text[start:end]).split())
        if keyword in keywords.AMBIGUOUS_KEYWORDS:
            preceding_word = _PRECEDING_WORD.search(text, max(start - 12, 0), start)
            if preceding_word and fold_case(preceding_word[1]) in _NON_SECRET_PREFIXES:
                continue
        yield start, end, keyword


def _is_secret_value(value: str, keyword: str, in_value_position: bool) -> bool:
    """Return whether `value` has a format that counts as a secret next to `keyword`.

    `in_value_position` is true if `value` is where a value is expected, such as directly after
    "is" or a colon.
    """
    is_ambiguous = keyword in keywords.AMBIGUOUS_KEYWORDS
    min_digits = 3 if in_value_position and not is_ambiguous else 4
    if is_numeric_code(value, min_digits):
        return in_value_position or not is_year_or_round_number(value)
    if is_ambiguous:
        # Letters followed by a single digit are usually a name.
        return in_value_position and is_mixed_string(value) and not value[:-1].isalpha()
    return is_mixed_string(value)


def _read_sentence_tokens(text: str, position: int, keyword: str) -> list[ValueToken]:
    """Return the tokens from `position` to the end of the sentence or the next `keyword`."""
    tokens: list[ValueToken] = []
    for token in tokenize_from(text, position):
        if token.word == keyword:  # the remaining tokens belong to that occurrence
            break
        if token.word not in keywords.FILLER_WORDS or not (tokens and tokens[-1].is_separator):
            tokens.append(token)
        if token.ends_sentence:
            break
    return tokens


def _find_values_after(text: str, position: int, keyword: str) -> Iterator[Span]:
    """Yield the spans of the secrets that follow `keyword`, which ends at `position`."""
    tokens = _read_sentence_tokens(text, position, keyword)
    is_ambiguous = keyword in keywords.AMBIGUOUS_KEYWORDS
    is_password = keyword in keywords.PASSWORD_KEYWORDS
    # True for "the code for the door is", false for "the code I wrote is".
    is_on_topic = not is_ambiguous or (bool(tokens) and tokens[0].word in keywords.PREPOSITIONS)
    for index, token in enumerate(tokens if is_on_topic else tokens[:3]):
        previous_word = tokens[index - 1].word if index else ""
        if token.text == REDACTION_MARK or previous_word in keywords.NON_SECRET_QUALIFIERS:
            return
        follows_separator = index > 0 and tokens[index - 1].is_separator
        if previous_word == "to":
            search_start = max(position - _LOOKBEHIND_LENGTH, 0)
            follows_separator = bool(_CHANGE_VERB.search(text, search_start, token.start))
        if previous_word in keywords.NAME_PREPOSITIONS:
            continue
        # For example, the number in "the code and 1528".
        is_unrelated = previous_word in keywords.COMMON_WORDS or (index > 1 and not is_on_topic)
        if is_ambiguous and is_unrelated and not follows_separator:
            continue

        last_token: ValueToken | None = None
        if _is_secret_value(token.text, keyword, in_value_position=follows_separator or index == 0):
            last_token = token
        elif is_password or (keyword == "pass" and index == 1 and token.ends_clause):
            last_token = find_passphrase_end(
                tokens, index, keyword=keyword, follows_separator=follows_separator
            )
        if last_token:
            yield token.start, last_token.end
            if is_password:  # the first value may have been the username
                for later_token in tokens[index + 1 :]:
                    if is_mixed_string(later_token.text):
                        yield later_token.start, later_token.end
            return
