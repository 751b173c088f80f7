"""Detection of API keys, tokens and wallet addresses: known formats and long random strings."""

import re
import string
from collections.abc import Iterator

from lm.redaction.spans import Span
from lm.redaction.unicode import parse_word_list

_MIN_KEY_LENGTH = 16
_ALPHABET = string.ascii_letters + string.digits + "_+/-"
_ALPHABET_MASK_TABLE = bytes(ord("x" if chr(byte) in _ALPHABET else " ") for byte in range(256))

# If the END line is missing, the match covers all following text that could be the base64 body.
_PEM = re.compile(
    r"-----BEGIN [A-Z0-9 ]{1,40}-----"
    r"(?:(?:[^-]++|-(?!----))*+-----END [A-Z0-9 ]{1,40}-----|(?:\s++[A-Za-z0-9+/=]{16,}+)*+)"
)
_KNOWN_KEY_FORMAT = re.compile(
    r"""(?<![\w-])(?:
        eyJ[\w-]{8,}+(?:\.[\w-]++){1,4}
      | (?:bot)?\d{6,12}:[\w-]{30,}+
      | (?:[spr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|whsec_|AIza|ya29\.)
        [\w-]{12,}+
      | (?:sk-|hf_|npm_|gsk_|pypi-)(?=[\w-]{0,60}?[A-Z\d]|[a-z]{20})[\w-]{20,}+
      | SG\.[\w-]{16,}+\.[\w-]{16,}+
      | (?:AKIA|ASIA)[A-Z\d]{16}\b
      | (?:0x|bc1)[A-Za-z\d]{24,}+
      | [\da-fA-F]{8}(?:-[\da-fA-F]{4}){3}-[\da-fA-F]{12}
      | (?=[A-Z-]{0,12}\d)[A-Z\d]{4,5}(?:-[A-Z\d]{4,5}){3,7}\b     # a licence key
    )""",
    re.VERBOSE | re.ASCII,
)
_LONG_STRING = re.compile(rf"[A-Za-z0-9_+/-]{{{_MIN_KEY_LENGTH},}}+={{0,2}}")
_LONG_ALPHANUMERIC_RUN = re.compile(rf"[A-Za-z0-9]{{{_MIN_KEY_LENGTH},}}")
_HEX = re.compile(r"(?=\d*+[a-f])(?=[a-f]*+\d)[\da-f]++", re.IGNORECASE)
_CLASS_TRANSITION = re.compile(r"[a-z](?=[A-Z\d])|[A-Z](?=\d)|\d(?=[A-Za-z])")
_CAMEL_CASE_SEGMENT = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SHORT_WORDS = parse_word_list("as at by id if in is my no of on or to up")
_UNPRONOUNCEABLE = re.compile(r"[^aeiouy\d]{5}|q[^ul\d]|[jxz][^aeiouypct\d]|[^aeiouybdn\d]j")
_NON_WORD_FEATURE = re.compile(rf"\d+|{_UNPRONOUNCEABLE.pattern}")


def find_keys(text: str) -> Iterator[Span]:
    if "-----BEGIN " in text:
        yield from (match.span() for match in _PEM.finditer(text))
    # Prefilter: many times faster than a regex at rejecting text that has no long string.
    if b"x" * _MIN_KEY_LENGTH not in text.encode("ascii", "replace").translate(
        _ALPHABET_MASK_TABLE
    ):
        return
    yield from (match.span() for match in _KNOWN_KEY_FORMAT.finditer(text))
    for candidate in _LONG_STRING.finditer(text):
        if _is_random_string(candidate[0]):
            yield candidate.span()
        elif not candidate[0].isalnum():  # a key can be one component of a path or identifier
            parts = _LONG_ALPHANUMERIC_RUN.finditer(text, *candidate.span())
            yield from (part.span() for part in parts if _is_random_string(part[0]))


def _is_random_string(token: str) -> bool:
    """Return whether `token` looks randomly generated, as opposed to a word or an identifier."""
    distinct_count = len(set(token.lower()))
    if distinct_count < 7:  # laughter or a repeated character
        return False
    if _HEX.fullmatch(token):
        return True
    if token.isalnum() and (token.islower() or token.isupper()):
        return distinct_count >= 10 and len(_NON_WORD_FEATURE.findall(token.lower())) >= 3
    transition_count = len(_CLASS_TRANSITION.findall(token))
    if transition_count < 3 or transition_count < len(token) / 10:
        return False
    # Identifiers in source code also change case, but only at word boundaries.
    segments = _CAMEL_CASE_SEGMENT.findall(token)
    word_letter_count = sum(len(segment) for segment in segments if _is_word(segment))
    return word_letter_count < 0.7 * sum(map(len, segments))


def _is_word(segment: str) -> bool:
    lowercase = segment.lower()
    if len(segment) < 3:
        return lowercase in _SHORT_WORDS and not segment.isupper()
    return not _UNPRONOUNCEABLE.search(lowercase) and any(vowel in lowercase for vowel in "aeiouy")
