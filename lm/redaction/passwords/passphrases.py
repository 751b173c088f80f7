"""Detection of passwords made of dictionary words, by their position in the sentence."""

from lm.redaction.passwords import keywords
from lm.redaction.passwords.classifier import is_unexpected_word
from lm.redaction.passwords.tokenizer import ValueToken
from lm.redaction.spans import REDACTION_MARK

_KEYWORDS_WITHOUT_COPULA = ("пароль", "wifi password")


def find_passphrase_end(
    tokens: list[ValueToken], index: int, keyword: str, follows_separator: bool
) -> ValueToken | None:
    """Return the last token of a passphrase that starts at `tokens[index]`, or None.

    `tokens` are the tokens after `keyword`. `follows_separator` is true if `tokens[index]` follows
    a copula such as "is", or a sign such as ":".
    """
    first_token = tokens[index]
    if first_token.kind == "quoted":
        is_trimmed = first_token.text == first_token.text.strip(REDACTION_MARK + " ")
        return first_token if is_trimmed and (follows_separator or not index) else None
    if first_token.kind != "word" or REDACTION_MARK in first_token.text:
        return None
    if not follows_separator:
        return first_token if _is_standalone_password(tokens, index, keyword) else None
    if _has_other_subject(tokens, index):
        return None
    clause = _get_first_clause(tokens[index:])
    unexpected_count = sum(is_unexpected_word(token.text) for token in clause)
    if unexpected_count >= max(3, len(clause) - 1) and first_token.word not in ("the", "a", "not"):
        return clause[-1]
    if (
        len(clause) == 1
        and len(first_token.text) >= 4
        and first_token.word not in keywords.COMMON_WORDS
    ):
        is_lowercase_word = first_token.text.isalpha() and first_token.text.islower()
        has_literal_format = any(map(str.isalnum, first_token.text)) and not is_lowercase_word
        if has_literal_format or tokens[index - 1].text in (":", "="):
            return first_token
    return first_token if is_unexpected_word(first_token.text) else None


def _is_standalone_password(tokens: list[ValueToken], index: int, keyword: str) -> bool:
    """Return whether `tokens[index]` is a password although no separator precedes it."""
    token = tokens[index]
    in_other_script = token.text.isascii() and not any(map(str.isascii, keyword))
    is_object = index > 0 and tokens[index - 1].word in keywords.COMMON_WORDS
    is_likely_value = (in_other_script and not is_object) or (
        keyword in _KEYWORDS_WITHOUT_COPULA and len(tokens) == 1
    )
    return is_likely_value and token.ends_clause and is_unexpected_word(token.text)


def _has_other_subject(tokens: list[ValueToken], index: int) -> bool:
    """Return whether the subject of the copula before `tokens[index]` is not the password.

    True for "the password manager is slow", false for "the password for the router is".
    """
    first_token = tokens[0]
    if (
        first_token.is_separator
        or first_token.word in keywords.PREPOSITIONS
        or tokens[index - 1].text == ":"
    ):
        return False
    return index > 2 or (index == 2 and first_token.word not in keywords.COMMON_WORDS)


def _get_first_clause(tokens: list[ValueToken]) -> list[ValueToken]:
    clause = []
    for token in tokens:
        if token.kind != "word":
            break
        clause.append(token)
        if token.ends_clause:
            break
    return clause
