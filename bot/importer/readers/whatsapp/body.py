"""Separates user-written text from app-generated text in a WhatsApp message body."""

import re

from bot.importer.readers.chat import SkipReason
from bot.importer.readers.whatsapp.header import HeaderLayout
from bot.importer.readers.whatsapp.system_messages import (
    ATTACHMENT_LABELS,
    DOCUMENT_STEMS,
    EDITED_STEMS,
    SYSTEM_MESSAGES,
    normalize_phrase,
)

LRM, RLM = "\u200e", "\u200f"
DIRECTION_MARKS = LRM + RLM
MAX_SYSTEM_MESSAGE_LENGTH = max(map(len, SYSTEM_MESSAGES)) + 2

# Fast path: most messages contain none of these characters and skip the remaining patterns.
SPECIAL_CHARACTERS = re.compile(f"[<(:\\[,{DIRECTION_MARKS}\u2068]")
TRAILING_TAG = re.compile(rf" ?([{DIRECTION_MARKS}]?)<([^<>\n:]{{2,60}})>\Z")
# A phrase in any language with an optional file name. Excludes pasted markup and single ASCII
# words.
PLACEHOLDER_TEXT = rf'(?![A-Za-z:_-]+>)[{DIRECTION_MARKS} ]?[^\W\d_][^<>\n=":]*(?::\s[^<>\n]*)?'
PLACEHOLDER = re.compile(
    rf"[{DIRECTION_MARKS}]?<(?:{PLACEHOLDER_TEXT}>(?:\n|\Z)|(?P<kind>[\w ]+) omitted> )"
)
ATTACHMENT = re.compile(
    rf"(?P<mark>[{DIRECTION_MARKS}]*+)(?P<name>[^\n]{{1,255}}\.\w{{2,5}})[{DIRECTION_MARKS}]? "
    rf"(?:\((?P<words>[^()\n]+)\)|<[{DIRECTION_MARKS}][^<>\n]+>)(?:\n|\Z)"
)
MEDIA_FILE_NAME = re.compile(r"[A-Z]{3}-\d{8}-WA\d+")
DOCUMENT_NAME = re.compile(r"[^\n]{1,255}\.[A-Za-z]\w{1,4}( • .*)?")
VISUAL_MEDIA_TAG = re.compile(r"-(?:PHOTO|VIDEO|GIF)-")
MENTION = re.compile("@\u2068([^\u2068\u2069\n]*)\u2069")
EVENT = re.compile(r"EVENT: .*(?:\n.*){0,30}?\nEvent (?:Start time: \d|Cancelled: (?:true|false))")
POLL = re.compile(
    rf"[^\s:]{{2,15}} ?:\n.+(?:\n[{DIRECTION_MARKS}]?[^\n:]{{2,15}}: .*\([^()\n]{{1,30}}\))+"
)
LOCATION = re.compile(
    r"(?:.*\n){0,2}[^\n:]{1,40}: https://maps\.google\.com/\?q=-?[\d.]+,-?[\d.]+"
    r"|(?:.*\n){0,2}.*https://foursquare\.com/v/\w+"
)
CALL = re.compile(
    rf"(?:Missed )?(?:[Vv]oice|[Vv]ideo) call[,.] [{DIRECTION_MARKS}]*"
    r"(?:\d+ (?:sec|min|hr)|No ans|Tap to)"
)


class BodyParser:
    """Parses the message bodies of one file, given its header `layout` and its `head`."""

    def __init__(self, layout: HeaderLayout, head: str) -> None:
        self._system_marks = "" if layout.is_android else _detect_system_marks(layout, head)

    def parse_body(self, body: str, has_header_mark: bool) -> str | SkipReason:
        """Return the user-written text of `body`, or a skip reason if there is none.

        `has_header_mark` is true if a direction mark preceded the header, as for media on iOS.
        """
        if not SPECIAL_CHARACTERS.search(body):
            return match_system_message(body) or body
        body = strip_mention_and_edit_markers(body)
        reason = _classify_non_text(body.lstrip(DIRECTION_MARKS))
        if reason:
            return reason
        caption = self._extract_caption(body, has_header_mark)
        if caption is not None:
            return caption if caption.strip() else SkipReason.MEDIA
        if body and body[0] in self._system_marks:
            return SkipReason.NOTICE
        return body.lstrip(LRM)

    def _extract_caption(self, body: str, has_header_mark: bool) -> str | None:
        """Return the possibly empty caption, or None if `body` has no attachment."""
        match = PLACEHOLDER.match(body)
        if match:
            return "" if match["kind"] == "document" else body[match.end() :]
        match = ATTACHMENT.match(body)
        if match and _is_attachment(match):
            caption = body[match.end() :]
            repeats_name = caption in (match["name"], match["name"].rpartition(".")[0])
            return "" if repeats_name else caption
        mark_index = max((body.rfind(mark) for mark in self._system_marks), default=-1)
        if mark_index < 0:
            return None
        suffix = body[mark_index + 1 :]
        if not (
            has_header_mark
            or PLACEHOLDER.fullmatch(suffix)
            or normalize_phrase(suffix) in SYSTEM_MESSAGES
        ):
            return None
        caption = body[:mark_index].rstrip(" " + DIRECTION_MARKS)
        if _is_file_name(caption, suffix) or caption[:1] in self._system_marks:
            return ""
        return caption


def _is_file_name(caption: str, placeholder: str) -> bool:
    """Return whether the `caption` before `placeholder` is the attachment's file name."""
    words = normalize_phrase(placeholder)
    if placeholder.startswith("<") and ":" in placeholder:  # It includes the file name.
        if VISUAL_MEDIA_TAG.search(placeholder):
            return False
        if placeholder.endswith(f"-{caption.partition(' • ')[0]}>"):
            return True
    elif any(stem in words for stem in DOCUMENT_STEMS):
        return True
    return (
        words not in SYSTEM_MESSAGES
        and bool(DOCUMENT_NAME.fullmatch(caption))
        and "://" not in caption
    )


def _detect_system_marks(layout: HeaderLayout, head: str) -> str:
    """Return the direction marks that prefix app-generated text in the iOS export `head`."""
    segments = layout.header_pattern.split("\n" + head)
    headers, header_marks, records = segments[1::5], segments[2::5], segments[5::5]
    first_characters = [record.partition(": ")[2][:1] for record in records]
    unmarked_header_count = len(records) - sum(map(bool, header_marks))
    if first_characters.count(LRM) == len(records) and unmarked_header_count > 5:
        return ""  # User-written text also starts with LRM, so the mark is uninformative.
    # In a left-to-right app locale, an RLM comes from a user's keyboard.
    is_right_to_left = first_characters[:1] == [RLM] or RLM in "".join(headers)
    return DIRECTION_MARKS if is_right_to_left else LRM


def strip_mention_and_edit_markers(body: str) -> str:
    """Return `body` without bidi isolates around mentions and without a trailing edit marker."""
    if "\u2068" in body:
        body = MENTION.sub(r"@\1", body)
    match = TRAILING_TAG.search(body, max(0, len(body) - 70)) if body.endswith(">") else None
    if not match or match.start() == 0:
        return body
    direction_mark, label = match.groups()
    is_phrase = " " in label or not label.isascii()
    if direction_mark or (is_phrase and _is_edit_label(label)):
        return body[: match.start()]
    return body


def _is_edit_label(words: str) -> bool:
    return any(stem in words.casefold() for stem in EDITED_STEMS)


def match_system_message(body: str) -> SkipReason | None:
    """Return the skip reason if all of `body` is a known system message, else None."""
    if body == "null":  # View-once media.
        return SkipReason.MEDIA
    if len(body) >= MAX_SYSTEM_MESSAGE_LENGTH:
        return None
    reason = SYSTEM_MESSAGES.get(normalize_phrase(body))
    # The app capitalizes these messages, so a lowercase match is user-written.
    if reason in (SkipReason.DELETED, SkipReason.CALL) and body.islower():
        return None
    return reason


def _classify_non_text(body: str) -> SkipReason | None:
    """Return the skip reason for `body`, which has no leading direction marks, or None."""
    reason = match_system_message(body)
    if reason:
        return reason
    if body.startswith("[Forwarded]"):
        return SkipReason.FORWARD
    if EVENT.match(body):
        return SkipReason.NOTICE
    if CALL.match(body):
        return SkipReason.CALL
    if ":\n" in body and _is_poll(body):
        return SkipReason.POLL
    if "https://" in body and len(body) < 1000 and LOCATION.fullmatch(body):
        return SkipReason.LOCATION
    return None


def _is_poll(body: str) -> bool:
    """Return whether `body` is a poll in any language.

    A poll has an uppercase heading, a question, and options that share one label and each have a
    vote count.
    """
    if not POLL.fullmatch(body):
        return False
    heading, _, *options = (
        line.partition(":")[0].lstrip(DIRECTION_MARKS) for line in body.split("\n")
    )
    return heading == heading.upper() and len(set(options)) == 1


def _is_attachment(match: re.Match[str]) -> bool:
    words = match["words"]
    return bool(
        match["mark"]
        or not words
        or normalize_phrase(words) in ATTACHMENT_LABELS
        or MEDIA_FILE_NAME.match(match["name"])
    )
