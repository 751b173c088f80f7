"""Determines which messages of an exported chat are new, and their positions in a stored chat."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bot.epoch import NO_TIME, to_datetime
from bot.importer.alignment import UNMATCHED, align_messages, map_to_stored_speakers, match_speakers
from bot.importer.chat_identity import ChatRelation, StoredNames
from bot.importer.fingerprint import BoolArray, ChatFingerprint, IntArray
from bot.importer.time_offsets import estimate_local_zone_offsets

FloatArray = NDArray[np.float64]


class StoredChat(NamedTuple):
    id: int
    fingerprint: ChatFingerprint
    positions: FloatArray
    message_ids: IntArray
    names: StoredNames


class ChatAlignment(NamedTuple):
    stored: StoredChat
    new: ChatFingerprint
    matches: IntArray  # as returned by `align_messages`
    stored_dates_swapped: bool = False  # the stored chat has day and month in the wrong order


@dataclass
class ChatOverlap:
    """The messages that an exported chat shares with a stored one.

    The arrays have one entry per exported message.
    """

    chat_id: int
    message_ids: IntArray  # id of the matching stored message, or 0
    text_differs: BoolArray
    author_differs: BoolArray  # for example, when two people wrote "ok" in the same minute
    last_time: datetime | None  # of the export, in the stored chat's time zone
    stored_dates_swapped: bool


@dataclass
class ImportPlan:
    """The messages to insert. The arrays have one entry per new message."""

    indices: IntArray  # in the exported chat
    times: IntArray
    positions: FloatArray
    overlaps: list[ChatOverlap] = field(default_factory=list)  # the first is the chat to extend
    speakers: dict[int, int] = field(default_factory=dict)  # as returned by `match_speakers`


def plan_import(
    new: ChatFingerprint, stored_chats: list[tuple[StoredChat, ChatRelation]]
) -> ImportPlan:
    """Plan the insertion of the messages of `new` that are in none of `stored_chats`."""
    alignments = []
    for stored, relation in stored_chats:
        alignment = _align_chat(new, stored, relation)
        if alignment:
            alignments.append(alignment)
    if not alignments:  # an equal id identifies the chat, even with no shared message
        alignments = [
            ChatAlignment(stored, new, np.full(len(new.times), UNMATCHED))
            for stored, relation in stored_chats
            if relation is ChatRelation.SAME_ID
        ][:1]
    if not alignments:
        indices = np.arange(len(new.times))
        return ImportPlan(indices, new.times, indices.astype(np.float64))
    # Several chats align if this export spans periods that were imported separately.
    alignments.sort(key=lambda alignment: np.count_nonzero(alignment.matches >= 0))
    best = alignments[-1]
    indices = np.flatnonzero(np.all([alignment.matches < 0 for alignment in alignments], axis=0))
    times = _convert_to_stored_zone(best)[indices]
    positions = _interpolate_positions(
        best.stored.positions, _find_insertion_points(best, indices, times)
    )
    plan = ImportPlan(indices, times, positions)
    for stored, aligned, matches, _ in alignments:
        plan.speakers |= match_speakers(aligned, stored.fingerprint, matches)
    plan.overlaps = [_build_overlap(alignment) for alignment in reversed(alignments)]
    return plan


def _build_overlap(alignment: ChatAlignment) -> ChatOverlap:
    new, stored, matches = alignment.new, alignment.stored.fingerprint, alignment.matches
    last_time = to_datetime(int(_convert_to_stored_zone(alignment).max()))
    is_matched = matches >= 0
    author_differs = map_to_stored_speakers(new, stored, matches) != stored.speakers[matches]
    return ChatOverlap(
        chat_id=alignment.stored.id,
        message_ids=alignment.stored.message_ids[matches] * is_matched,
        text_differs=is_matched & (new.digests != stored.digests[matches]),
        author_differs=is_matched & author_differs,
        last_time=last_time,
        stored_dates_swapped=alignment.stored_dates_swapped,
    )


def _align_chat(
    new: ChatFingerprint, stored: StoredChat, relation: ChatRelation
) -> ChatAlignment | None:
    if relation is ChatRelation.DIFFERENT:
        return None
    matches = align_messages(new, stored.fingerprint, relation)
    if matches is not None:
        return ChatAlignment(stored, new, matches)
    # The date order of a short export is ambiguous, so retry with day and month swapped.
    swap_stored = stored.fingerprint.dates_guessed and not new.dates_guessed
    if not (new.is_dated and stored.fingerprint.is_dated and (swap_stored or new.dates_guessed)):
        return None
    if swap_stored:
        stored = stored._replace(fingerprint=stored.fingerprint.swap_day_and_month())
    else:
        new = new.swap_day_and_month()
    matches = align_messages(new, stored.fingerprint, relation)
    if matches is None:
        return None
    return ChatAlignment(stored, new, matches, stored_dates_swapped=swap_stored)


def _convert_to_stored_zone(alignment: ChatAlignment) -> IntArray:
    """Return the times of the new messages in the time zone of the stored chat."""
    new, stored, matches = alignment.new, alignment.stored.fingerprint, alignment.matches
    if not (new.is_dated and stored.is_dated and np.any(matches >= 0)):
        return new.times
    offsets = estimate_local_zone_offsets(new, stored, matches, is_reliable=matches >= 0)[0]
    return np.where(new.times == NO_TIME, NO_TIME, new.times + offsets * 60)


def _find_insertion_points(
    alignment: ChatAlignment, indices: IntArray, times: IntArray
) -> IntArray:
    """Return the stored index before which each new message in `indices` is inserted.

    It is chosen by `times`, and clamped to the range between the message's matched neighbors.
    """
    matches, stored = alignment.matches, alignment.stored.fingerprint
    lower_bounds = np.maximum.accumulate(matches)[indices] + 1
    matches_or_end = np.where(matches < 0, len(stored.times), matches)
    upper_bounds = np.minimum.accumulate(matches_or_end[::-1])[::-1][indices]
    by_time = np.searchsorted(np.maximum.accumulate(stored.times), times, side="right")
    clamped = np.maximum(lower_bounds, np.minimum(by_time, upper_bounds))
    insertion_points: IntArray = np.maximum.accumulate(clamped)
    return insertion_points


def _interpolate_positions(stored_positions: FloatArray, insertion_points: IntArray) -> FloatArray:
    """Return positions spaced evenly between the `stored_positions` around each insertion point."""
    margin = len(insertion_points) + 1
    edges = np.concatenate(
        ([stored_positions[0] - margin], stored_positions, [stored_positions[-1] + margin])
    )
    run_start = np.searchsorted(insertion_points, insertion_points)
    run_end = np.searchsorted(insertion_points, insertion_points, side="right")
    fraction = (np.arange(len(insertion_points)) - run_start + 1) / (run_end - run_start + 1)
    lower_edges = edges[insertion_points]
    positions: FloatArray = lower_edges + (edges[insertion_points + 1] - lower_edges) * fraction
    return positions
