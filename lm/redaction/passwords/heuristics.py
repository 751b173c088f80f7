"""Detection of passwords without a keyword, from their format and from login-related context.

Nicknames, product names and identifiers also mix letters and digits, so a less distinctive format
requires stronger evidence from the sentence.
"""

import re
from collections.abc import Iterator
from enum import IntEnum

from lm.redaction.passwords.classifier import is_mixed_string
from lm.redaction.spans import Span
from lm.redaction.term_matcher import TermMatcher
from lm.redaction.unicode import LETTER, LETTER_OR_DIGIT, UNSPACED, fold_case, parse_word_list


class PasswordLikelihood(IntEnum):
    """How strongly the format of a string alone indicates a password."""

    NONE = 0
    LOW = 1  # kittens123, which could also be a nickname
    MEDIUM = 2  # dr4gonSlayer
    HIGH = 3  # Tr0ub4dor&3


_LOGIN_TERMS = TermMatcher(
    parse_word_list(
        """login logins log~in log~on logged~in sign~in signin creds credentials unlock unlocks
        get~in get~into gets~you~in netflix hulu disney hbo spotify prime amazon paypal steam gmail
        icloud instagram insta facebook snapchat tiktok twitch ebay roblox xbox psn crunchyroll
        peacock paramount router wifi wi-fi wlan ipad логин залогинься заходи зайди войти
        нетфликс нетфликса вайфай вайфая роутер роутера кинопоиск кинопоиска госуслуги госуслуг
        einloggen anmelden zugang connecte identifiants entrar acceso 登录 登陆"""
    ),
    word_character=LETTER,
)
_USAGE_VERB_PREFIX = re.compile(
    r"(?:\b(?:use|try|type|type in|enter|put in|(?:changed|set|reset) it to|попробуй|введи|вводи"
    r"|используй|набери|nimm|probier|probiere|versuch|versuche|utilise|essaie|essaye|tape|usa"
    r"""|prueba|pon)(?: (?:this|mal|con|avec|es mit))?[:,]? |[用试])["'`«“]?$"""
)
_VALUE_PREFIX = re.compile(r"""(?::| / |\b(?P<verb>is|it'?s|was|mine's) )\s?["'`«“]?$""")
_USERNAME_PREFIX = re.compile(
    r"\b(?:as|user|username|name|nick|handle|tag|gamertag|insta|me on|me at|i'm|follow|add"
    r"|flight|ник)(?: is|'s)?:? $"
)
_CLAUSE_END = r"""["'`»”]?(?: now| again| too| instead| i think)?\s*+(?:[^\w\s]|$|if\b)"""
_VALUE_SUFFIX = re.compile(_CLAUSE_END, re.IGNORECASE)
_WORKS_SUFFIX = re.compile(rf" (?:should |doesn't |didn't |still )?work(?:s|ed)?{_CLAUSE_END}")

# A digit or symbol adjacent to a letter. Starts with a character class, which `re` scans for
# quickly.
_PREFILTER = re.compile(r"[\d@$#&*](?:(?<=[^\W\d].)|(?<=[a-z][.!%^()+-].)|[^\W\d])")
_INNER_CHARACTER = rf"(?:{LETTER_OR_DIGIT}|[!@#$%^&*_+-]|\.(?={LETTER_OR_DIGIT}))"
_CANDIDATE = re.compile(
    rf"""(?<![^\s"'`«“(:,{UNSPACED}，]){LETTER_OR_DIGIT}{_INNER_CHARACTER}{{6,29}}+"""
    rf"""(?=[\s"'`»”),;?{UNSPACED}，。！\U0001f000-\U0001faff]|\.(?!\w)|$)"""
)
# Password manager output: symbols and brackets at any position, and no dictionary word.
_GENERATED_PASSWORD = re.compile(
    r"""(?<![^\s"'`:])(?!\([^()]{0,32}+\))[\w!@#$%^&*()+]{8,32}+(?![^\s"'`,.?]|\.\w)""", re.ASCII
)
_ALL_CLASSES = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)(?![@#(]?\w+[!)]*$)")
_CHARACTER_CLASS_RUN = re.compile(r"[a-z]++|[A-Z]++|\d++|\W")
_NON_PASSWORD_FORMAT = re.compile(
    r"""[\da-f-]++ | .*\d\.\d.* | .*\.[a-z]{2}.* | .*-.*[-_].* | .*_.*[_-].* | [^\W\d]++-\d++\w?
      | \d++[a-z]?-\D.* | \w++@[a-z]++ | .*&\#\d++
      | \w++\#[a-z]{4,}+ | (?:pull|issue|bug|ticket|room|order|item)\#\d++ | [a-z]++-[a-z]++\d++
      | [^\d]*[*&][^\d]*  # f*ck, rock&roll""",
    re.VERBOSE | re.IGNORECASE,
)
_WELL_KNOWN_TERM = re.compile(
    r"log4j|slf4j|i18n|l10n|utf-?8|base64|sha\d|md5|html5|css3|oauth2|x86"
    r"|^(?:iphone|windows|office|xbox|galaxy|pixel|covid|fifa|formula)\d"
    r"|^\d++(?:mins?|minutes|hours|days|weeks|months|years|bucks|dollars|euros|ish|mbps)$",
    re.IGNORECASE,
)
# "try python3", "it's code4good", "use S3Store"
_PRODUCT_NAME = re.compile(r"[^\W\d]++\d|[A-Za-z]{4,}+[24][A-Za-z]{3,4}|[A-Z]\d(?:[A-Z][a-z]++)++")
_SYMBOL = re.compile(r"[!@#$%^&*]")
_LETTER_DIGIT_TRANSITION = re.compile(r"[^\W\d_](?=\d)|\d(?=[^\W\d_])")
_STEM = re.compile(r"[^\W\d_]{4}")
_WORD_AND_NUMBER = re.compile(r"\D{5,}+\d{2,}+!?")
_LOOKBEHIND_LENGTH = 40


def find_heuristic_passwords(text: str) -> Iterator[Span]:
    if not _PREFILTER.search(text):
        return
    for match in _CANDIDATE.finditer(text):
        if match[0].isalpha():
            continue
        likelihood = _estimate_likelihood(match[0])
        if likelihood and _is_password_in_context(match, likelihood):
            yield match.span()
    for match in _GENERATED_PASSWORD.finditer(text):
        if _ALL_CLASSES.match(match[0]) and len(
            _CHARACTER_CLASS_RUN.findall(match[0])
        ) >= 0.6 * len(match[0]):
            yield match.span()


def is_login_answer(value: str, question: str) -> bool:
    """Return whether `value` has a password format and `question` mentions a login."""
    return bool(
        _CANDIDATE.fullmatch(value)
        and _estimate_likelihood(value)
        and any(_LOGIN_TERMS.find_spans(question))
    )


def _estimate_likelihood(value: str) -> PasswordLikelihood:
    if (
        not is_mixed_string(value)
        or _NON_PASSWORD_FORMAT.fullmatch(value)
        or _WELL_KNOWN_TERM.search(value)
    ):
        return PasswordLikelihood.NONE
    digit_count = sum(map(str.isdigit, value))
    transition_count = len(_LETTER_DIGIT_TRANSITION.findall(value))
    is_mixed_case = not (value.islower() or value.isupper())
    has_symbol = bool(
        _SYMBOL.search(value if digit_count > 1 else value.rstrip("!"))
    )  # "go Team7!"
    if len(value) >= 8 and is_mixed_case and digit_count and has_symbol:
        return PasswordLikelihood.HIGH
    if is_mixed_case and (transition_count >= 2 or digit_count >= 2):
        return PasswordLikelihood.MEDIUM
    if (_STEM.search(value) and not value.isupper()) or transition_count >= 3:
        return PasswordLikelihood.LOW
    return PasswordLikelihood.NONE


def _is_password_in_context(match: re.Match[str], likelihood: PasswordLikelihood) -> bool:
    """Return whether the text around `match` is sufficient evidence at this `likelihood`."""
    if likelihood == PasswordLikelihood.HIGH:
        return True
    text = match.string
    start, end = match.span()
    preceding_text = fold_case(text[max(start - _LOOKBEHIND_LENGTH, 0) : start])
    if _USERNAME_PREFIX.search(preceding_text):
        return False
    if any(
        _LOGIN_TERMS.find_spans(text[max(start - _LOOKBEHIND_LENGTH, 0) : end + _LOOKBEHIND_LENGTH])
    ):
        return True
    if _PRODUCT_NAME.fullmatch(match[0]):
        return False
    if _USAGE_VERB_PREFIX.search(preceding_text) or _WORKS_SUFFIX.match(text, end):
        return True
    prefix = _VALUE_PREFIX.search(preceding_text)
    if not (prefix and _VALUE_SUFFIX.match(text, end)):
        return False
    return likelihood == PasswordLikelihood.MEDIUM or bool(
        prefix["verb"] and _WORD_AND_NUMBER.fullmatch(match[0])
    )
