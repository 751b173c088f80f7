"""Decides whether an exported chat and a stored chat are the same chat.

A wrong merge exposes one chat's messages to the other's circle, whereas a wrong split only stores
a few messages twice. Ambiguous cases are therefore split.
"""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from bot.epoch import SECONDS_PER_DAY
from bot.importer.fingerprint import BoolArray, ChatFingerprint, IntArray
from bot.importer.readers import ExportedChat

# Counts of shared texts. "Other" speakers are all but the one with the most shared texts,
# who may have pasted or forwarded those into both chats.
_MIN_TEXT_COUNT = 8
_MIN_OTHER_TEXT_COUNT = 3
_MIN_OTHER_TEXT_COUNT_SAME_MEMBERS = 2
_MIN_MONOLOGUE_DAY_COUNT = 3
_MAX_SAMPLE_SIZE = 50_000


class ChatRelation(Enum):
    """What the exports' metadata says about two chats, before their messages are compared."""

    DIFFERENT = auto()
    UNKNOWN = auto()
    SAME_TITLE = auto()
    SAME_ID = auto()


class StoredNames(NamedTuple):
    """The identifiers of a stored chat, from all of its imports."""

    titles: set[tuple[str, str]]  # (app, title)
    source_ids: set[str]


def compare_metadata(chat: ExportedChat, stored: StoredNames, holds_sibling: bool) -> ChatRelation:
    """Compare the id and title of `chat` with `stored`.

    `holds_sibling` is true if this import wrote another chat of the same container to `stored`.
    """
    if chat.source_id:
        if not all(_are_compatible(chat.source_id, other) for other in stored.source_ids):
            return ChatRelation.DIFFERENT
        # An id of one account lacks the silent member, so all of that account's chats can have it.
        is_partial_id = any(sender.account == chat.source_id for sender in chat.senders)
        if chat.source_id in stored.source_ids and not is_partial_id:
            return ChatRelation.SAME_ID
    if holds_sibling:
        return ChatRelation.DIFFERENT
    if (chat.app, chat.title) in stored.titles:
        return ChatRelation.SAME_TITLE
    if any(app == chat.app and title in chat.container_titles for app, title in stored.titles):
        return ChatRelation.DIFFERENT
    return ChatRelation.UNKNOWN


def _are_compatible(first_id: str, second_id: str) -> bool:
    """Return whether one id's parts include the other's. See `ExportedChat.source_id`."""
    first_parts, second_parts = set(first_id.split()), set(second_id.split())
    return first_parts <= second_parts or second_parts <= first_parts


def is_same_chat(
    new: ChatFingerprint, stored: ChatFingerprint, matches: IntArray, relation: ChatRelation
) -> bool:
    """Return whether `matches`, a stored index or -1 per new message, prove a single chat."""
    if relation is ChatRelation.SAME_ID:
        return True
    is_matched = matches >= 0
    match_count = int(np.count_nonzero(is_matched))
    if match_count == len(new.times) == len(stored.times):
        return True  # Neither chat has a message that a merge could expose.
    text_count, other_text_count = _count_shared_texts(new, is_matched)
    if text_count >= _MIN_TEXT_COUNT and other_text_count >= _MIN_OTHER_TEXT_COUNT:
        return True
    has_same_members = new.labels.keys() == stored.labels.keys()
    is_similar = has_same_members or relation is ChatRelation.SAME_TITLE
    if is_similar and other_text_count >= _MIN_OTHER_TEXT_COUNT_SAME_MEMBERS:
        return True
    is_prefix = matches[0] == 0 and match_count == min(len(new.times), len(stored.times))
    if is_prefix and (other_text_count or relation is ChatRelation.SAME_TITLE):
        return True
    is_monologue = has_same_members and len(new.labels) == 1
    if not is_monologue or text_count < _MIN_TEXT_COUNT:
        return False
    day_count = len(np.unique(new.times[is_matched] // SECONDS_PER_DAY))
    return day_count >= _MIN_MONOLOGUE_DAY_COUNT or relation is ChatRelation.SAME_TITLE


def _count_shared_texts(new: ChatFingerprint, is_matched: BoolArray) -> tuple[int, int]:
    """Return the number of matched texts: in all, and from other speakers.

    A text that one speaker repeats within a minute counts once.
    """
    indices = np.flatnonzero(is_matched)
    indices = indices[:: len(indices) // _MAX_SAMPLE_SIZE + 1]
    columns = new.speakers[indices], new.digests[indices], new.times[indices] // 60
    rows = np.unique(np.column_stack(columns), axis=0)
    return len(rows), len(rows) - int(np.bincount(rows[:, 0]).max())
