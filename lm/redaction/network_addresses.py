"""Detection of e-mail addresses, URLs and IP addresses."""

import ipaddress
import re
from collections.abc import Iterator

from lm.redaction.spans import REDACTION_MARK, Span
from lm.redaction.unicode import (
    LETTER,
    LETTER_OR_DIGIT,
    UNSPACED,
    WIDE_PUNCTUATION,
    parse_word_list,
)

# Top-level domains that rarely occur as a word after a missing space, as a file extension or as an
# identifier in source code.
_COMMON_TLDS = parse_word_list(
    """com org net edu gov biz io dev app xyz online ru su рф ua kz uz cn hk tw jp kr uk de fr nl
    eu ch cz fi dk ca au nz br mx za tr ir vn gg tv ly ai co"""
)
_TLDS_REQUIRING_PATH = parse_word_list(
    "info link page site shop store club blog tech cloud chat live news top pro name one"
)
_FILE_EXTENSIONS = parse_word_list("js ts py rb md sh cs rs go gz db")
_CODE_NAMESPACES = parse_word_list("java javax org com this self system asp ado vb socket")

_LOCAL_PART_CHARACTER = rf"(?:{LETTER_OR_DIGIT}|[_.%+-]|(?<=\w)'(?=\w))"
_LABEL = rf"{LETTER_OR_DIGIT}++(?:[-_]++{LETTER_OR_DIGIT}++)*+"
_EMAIL = re.compile(
    rf"{_LOCAL_PART_CHARACTER}++(?P<host>(?:@| @ | ?[(\[]at[)\]] ?)"
    rf"(?:(?:{_LABEL}\.){{1,8}}{LETTER}{{2,}}+|(?:gmail|hotmail|yahoo|outlook|yandex|icloud)\b))?"
)
_OBFUSCATED_EMAIL = re.compile(
    r"(?<![\w.+-])[\w.+-]{1,64}+ ?[ (\[]at[ )\]] ?"
    r"(?:[\w-]{1,63}+ ?[ (\[]dot[ )\]] ?){1,4}[a-z]{2,6}\b",
    re.ASCII,
)

_URL_TERMINATORS = rf"\s<>\"`«»“”{REDACTION_MARK}{WIDE_PUNCTUATION}\U0001f000-\U0001faff"
# Text in an unspaced script can follow a URL with no delimiter, so it is part of the URL only at
# the start of a path segment, query value or fragment.
_PATH_FRAGMENT = rf"(?:[^{_URL_TERMINATORS}{UNSPACED}]++|(?<=[/=#])[{UNSPACED}]++)"
_PATH = re.compile(rf"{_PATH_FRAGMENT}*+")
_SCHEME = re.compile(r"(?<![a-z])[a-z][a-z0-9+]{1,15}+://(?=[\w/\[])|magnet:\?|mailto:\b", re.I)
_HOST = re.compile(rf"{_LABEL}(?P<dotted>(?:\.{_LABEL})++)?")
_PORT_AND_PATH = re.compile(r"(?::\d{2,5}\b)?(?P<path>/(?=[\w+#@~?!.%-])|\?(?=\w+=))?")
_IP_ADDRESS = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}")
_HOST_PREFILTER = re.compile(r"\.(?:[^\W\d]{2}|\d{1,3}[:/])")
_OPENING_BRACKETS = {")": "(", "]": "[", "}": "{"}

_IP_PREFILTER = re.compile(r"\.\d{1,3}\.\d{1,3}\.\d|:[\da-fA-F]{0,4}:")
_IPV4 = re.compile(
    r"(?<![\da-z_])(?<!\d\.)(?<![a-z]-)(?P<ip>\d{1,3}(?:\.\d{1,3}){3})"
    r"(?P<port>:\d{2,5}\b|/\d\d?\b)?(?![\da-z_]|\.\d|-[a-z])",
    re.IGNORECASE,
)
# Every IPv6 address in use starts with 2, 3 or f, or is an IPv4-mapped address.
_IPV6 = re.compile(
    r"(?<![\da-z])(?P<ip>(?:[23](?!000)[\da-f]{3}|f[cde][\da-f]\d|fd[a-f]{2}|::ffff)"
    r"(?:::?[\da-f]{1,4}){1,7}+(?:::|(?:\.\d{1,3}){3})?)(?:/\d{1,3})?(?![\da-z])",
    re.IGNORECASE,
)
_VERSION_PREFIX = re.compile(
    r"\b(?:v|ver|version|build|release|patch|firmware|(?:upd|upgr)\w+(?: to)?|верси\w+|版本)"
    r"(?: is)?[.:]? ?$",
    re.IGNORECASE,
)
_IP_PREFIX = re.compile(r"(?:\b(?:ip|address|host|server|ping|ssh|айпи|сервер)\b\D{0,12}|@)$", re.I)
_LOOKBEHIND_LENGTH = 30


def find_emails(text: str) -> Iterator[Span]:
    if "@" in text or "at]" in text or "at)" in text:
        # A local part without a host also matches, so that the search never restarts inside it.
        yield from (match.span() for match in _EMAIL.finditer(text) if match["host"])
    if "dot" in text:
        yield from (match.span() for match in _OBFUSCATED_EMAIL.finditer(text))


def find_urls(text: str) -> Iterator[Span]:
    if "://" in text or "magnet:" in text or "mailto:" in text:
        end = 0
        while scheme := _SCHEME.search(text, end):
            end = _find_path_end(text, scheme.end())
            yield scheme.start(), end
    if _HOST_PREFILTER.search(text):
        yield from _find_schemeless_urls(text)


def find_ip_addresses(text: str) -> Iterator[Span]:
    if not _IP_PREFILTER.search(text):
        return
    yield from (match.span() for match in _IPV6.finditer(text) if _is_identifying_ip(match["ip"]))
    for match in _IPV4.finditer(text):
        if _is_identifying_ip(match["ip"]) and not _is_version_number(match):
            yield match.span()


def _is_identifying_ip(ip_text: str) -> bool:
    """Return whether `ip_text` is a valid address other than loopback, 0.x.x.x or a netmask."""
    try:
        address = ipaddress.ip_address(ip_text)
    except ValueError:
        return False
    return not (address.is_loopback or ip_text.startswith(("0.", "255.")))


def _is_version_number(match: re.Match[str]) -> bool:
    """Return whether the IPv4 `match` is more likely to be a four-part version number."""
    preceding_text = match.string[max(match.start() - _LOOKBEHIND_LENGTH, 0) : match.start()]
    if _VERSION_PREFIX.search(preceding_text):
        return True
    major, minor, patch, build = map(int, match["ip"].split("."))
    is_small = major != 10 and (max(major, minor, patch) < 20 or minor == patch == build == 0)
    return is_small and not (match["port"] or _IP_PREFIX.search(preceding_text))


def _find_schemeless_urls(text: str) -> Iterator[Span]:
    end = 0
    for host in _HOST.finditer(text):
        if not host["dotted"] or host.start() < end or text.startswith("(", host.end()):
            continue
        suffix = _PORT_AND_PATH.match(text, host.end())
        if suffix and _is_host(host[0], has_path=bool(suffix["path"])):
            end = _find_path_end(text, suffix.end()) if suffix["path"] else suffix.end()
            yield host.start(), end


def _is_host(name: str, has_path: bool) -> bool:
    first_label, *other_labels = name.lower().split(".")
    tld = other_labels[-1]
    if first_label == "www":
        return True
    if first_label in _CODE_NAMESPACES:
        return False
    if tld in _COMMON_TLDS or "com" in other_labels:
        return True
    is_country_code = len(tld) == 2 and tld.isascii() and tld.isalpha()
    return has_path and (
        (is_country_code and tld not in _FILE_EXTENSIONS)
        or tld in _TLDS_REQUIRING_PATH
        or bool(_IP_ADDRESS.fullmatch(name))
    )


def _find_path_end(text: str, start: int) -> int:
    """Return the end offset of the URL path at `start`.

    Excludes trailing sentence punctuation and closing brackets that are not opened in the path.
    """
    match = _PATH.match(text, start)
    path = match[0] if match else ""
    unmatched_counts = {
        closing: path.count(closing) - path.count(opening)
        for closing, opening in _OPENING_BRACKETS.items()
    }
    length = len(path)
    while length:
        last_character = path[length - 1]
        if unmatched_counts.get(last_character, 0) > 0:
            unmatched_counts[last_character] -= 1
        elif last_character not in ".,;:!?'*…":
            break
        length -= 1
    return start + length
