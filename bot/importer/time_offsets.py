"""Estimates the time or index offset between two exports of the same chat."""

import numpy as np

from bot.importer.fingerprint import (
    ZONE_STEP_MINUTES,
    BoolArray,
    ChatFingerprint,
    IntArray,
    forward_fill,
)

MINUTES_PER_DAY = 24 * 60
_DST_SHIFTS = (0, 60, -60, 30, -30)  # minutes; daylight saving changes the offset between zones
_CLOCK_SKEWS = (0, 1, -1, 2, -2)  # minutes by which two devices' clocks may differ
_MAX_CANDIDATES = 4
_CHUNK_SIZE = 50_000  # messages per step, to limit peak RAM

OffsetList = list[int | IntArray]  # each is a scalar for all messages, or one value per message


def estimate_zone_offsets(new: ChatFingerprint, stored: ChatFingerprint) -> list[tuple[int, int]]:
    """Return candidates as (minutes to add to the times of `new`, vote count), most votes first."""
    if len(new.times) <= len(stored.times):
        sign, query_keys, reference_keys = 1, new.zone_keys, stored.zone_keys
    else:
        sign, query_keys, reference_keys = -1, stored.zone_keys, new.zone_keys
    votes = []
    for start in range(0, len(query_keys), _CHUNK_SIZE):
        chunk = query_keys[start : start + _CHUNK_SIZE]
        indices = np.searchsorted(reference_keys, chunk)
        for step, in_range in ((0, indices < len(reference_keys)), (-1, indices > 0)):
            differences = reference_keys[indices[in_range] + step] - chunk[in_range]
            offsets = differences[np.abs(differences) < MINUTES_PER_DAY] * sign
            votes.append(offsets.astype(np.int16))
    return _rank_offsets(np.concatenate(votes))


def expand_offset(offset: int, include_dst: bool) -> OffsetList:
    """Return `offset` first, then its variants with clock skew and, if `include_dst`, DST."""
    dst_shifts = _DST_SHIFTS if include_dst else (0,)
    return [offset + dst_shift + skew for skew in _CLOCK_SKEWS for dst_shift in dst_shifts]


def estimate_local_zone_offsets(
    new: ChatFingerprint, stored: ChatFingerprint, matches: IntArray, is_reliable: BoolArray
) -> list[IntArray]:
    """Return per-message zone offsets in minutes, from the previous and next reliable match."""
    offsets = stored.minutes[matches] - new.minutes + ZONE_STEP_MINUTES // 2
    offsets -= offsets % ZONE_STEP_MINUTES
    return _fill_both_directions(offsets, is_reliable)


def estimate_index_offsets(
    new: ChatFingerprint, stored: ChatFingerprint
) -> tuple[list[tuple[int, int]], list[IntArray]]:
    """Return (ranked candidates, per-message offsets) for undated chats, using indices as times.

    Each text that is unique in both chats votes for an offset. An inserted or deleted message
    shifts all later ones, so each message also gets the offsets of the previous and next vote.
    """
    new_digests, new_indices = new.unique_digests
    stored_digests, stored_indices = stored.unique_digests
    _, new_common, stored_common = np.intersect1d(
        new_digests, stored_digests, assume_unique=True, return_indices=True
    )
    order = np.argsort(new_indices[new_common])
    indices = new_indices[new_common][order]
    offsets = stored_indices[stored_common][order] - indices
    repeated = np.flatnonzero(offsets[1:] == offsets[:-1])
    reliable = np.union1d(repeated, repeated + 1)  # an isolated vote is treated as noise
    message_count = len(new.times)
    if not len(reliable):
        return [(0, message_count)], []
    local_offsets = np.zeros(message_count, np.int64)
    local_offsets[indices[reliable]] = offsets[reliable]
    is_valid = np.zeros(message_count, bool)
    is_valid[indices[reliable]] = True
    candidates = [(offset, message_count) for offset, _ in _rank_offsets(offsets[reliable])]
    return candidates, _fill_both_directions(local_offsets, is_valid)


def _fill_both_directions(values: IntArray, is_valid: BoolArray) -> list[IntArray]:
    forward = forward_fill(values, is_valid)
    backward = forward_fill(values[::-1], is_valid[::-1])[::-1]
    return [forward] if np.array_equal(forward, backward) else [forward, backward]


def _rank_offsets(votes: IntArray) -> list[tuple[int, int]]:
    """Return (offset, vote count) for the most frequent offsets, and for 0 if it has a vote."""
    offsets, counts = np.unique(votes, return_counts=True)
    order = np.lexsort((np.abs(offsets), -counts))
    return [
        (int(offsets[index]), int(counts[index]))
        for rank, index in enumerate(order)
        if rank < _MAX_CANDIDATES or offsets[index] == 0
    ]
