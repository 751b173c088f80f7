"""Aligns the messages of an export with those of a stored chat.

Two exports of a chat may differ in names and time zone, so the clock offset is estimated by voting,
and messages are then matched by digest and minute. Matches are one-to-one, which preserves a second
"ok" in the same minute. A few chance matches do not identify two chats as the same.
"""

from collections.abc import Iterable

import numpy as np

from bot.importer.chat_identity import ChatRelation, is_same_chat
from bot.importer.fingerprint import (
    KEY_STRIDE,
    BoolArray,
    ChatFingerprint,
    IntArray,
    compute_unique_mask,
)
from bot.importer.time_offsets import (
    MINUTES_PER_DAY,
    OffsetList,
    estimate_index_offsets,
    estimate_local_zone_offsets,
    estimate_zone_offsets,
    expand_offset,
)

UNMATCHED = -1
_MIN_MATCH_COUNT = 3
# In minutes. A wrong match of two "ok"s leaves a pair that differs by more than the clock skew.
_REMATCH_SKEWS = (0, 1, -1, 2, -2, 3, -3)


class MessageMatcher:
    """Builds a one-to-one matching between new and stored messages, in several passes.

    A clock is an array of message times in minutes, or of message indices for an undated chat.
    """

    def __init__(self, new_clock: IntArray, stored_clock: IntArray) -> None:
        self._new_clock = new_clock
        self._stored_clock = stored_clock
        self._is_available = np.ones(len(stored_clock), bool)
        self.matches = np.full(len(new_clock), UNMATCHED)  # stored index for each new message

    @property
    def match_count(self) -> int:
        return int(np.count_nonzero(~self._is_available))

    def match_remaining(
        self, new_values: IntArray, stored_values: IntArray, offsets: Iterable[int | IntArray]
    ) -> None:
        """For each of `offsets`, match unmatched messages with equal value and shifted clock.

        Messages with equal keys are matched in order.
        """
        for offset in offsets:
            if self.match_count == min(len(self._new_clock), len(self._stored_clock)):
                return
            new_indices, new_keys = _sort_masked(
                new_values + self._new_clock + offset, self.matches == UNMATCHED
            )
            stored_indices, stored_keys = _sort_masked(
                stored_values + self._stored_clock, self._is_available
            )
            positions = np.searchsorted(stored_keys, new_keys)
            positions += np.arange(len(new_keys))
            positions -= np.searchsorted(new_keys, new_keys)
            is_match = positions < np.searchsorted(stored_keys, new_keys, side="right")
            del new_keys, stored_keys
            stored_indices = stored_indices[positions[is_match]]
            self.matches[new_indices[is_match]] = stored_indices
            self._is_available[stored_indices] = False


def align_messages(
    new: ChatFingerprint, stored: ChatFingerprint, relation: ChatRelation
) -> IntArray | None:
    """Return each new message's index in `stored` or UNMATCHED, or None for different chats."""
    is_dated = new.is_dated and stored.is_dated
    local_offsets: list[IntArray] = []
    if is_dated:
        new_clock, stored_clock = new.minutes, stored.minutes
        candidates = estimate_zone_offsets(new, stored)
    else:
        new_clock, stored_clock = np.arange(len(new.times)), np.arange(len(stored.times))
        candidates, local_offsets = estimate_index_offsets(new, stored)
    for offset, vote_count in candidates:
        overlap_masks = _compute_overlap_masks(new_clock + offset, stored_clock)
        min_overlap, max_overlap = sorted(int(np.count_nonzero(mask)) for mask in overlap_masks)
        if vote_count * 20 < min_overlap:
            continue
        # Evict the cached keys to free RAM for matching. Most chats never reach this point.
        for fingerprint in new, stored:
            vars(fingerprint).pop("zone_keys", None)
        offsets: OffsetList
        if is_dated:
            duration = int(np.ptp(new_clock[overlap_masks[0]])) if min_overlap else 0
            offsets = expand_offset(offset, include_dst=duration > MINUTES_PER_DAY)
        else:
            offsets = [offset, *local_offsets]
        matcher = MessageMatcher(new_clock, stored_clock)
        matcher.match_remaining(new.digests, stored.digests, offsets[:1])
        exact_count = matcher.match_count if offset == 0 else 0
        matcher.match_remaining(new.digests, stored.digests, offsets[1:])
        is_exact = _is_exact_match(new, stored, exact_count=exact_count, max_overlap=max_overlap)
        if not is_exact and not _is_majority_match(new, stored, matcher, min_overlap=min_overlap):
            continue
        if not is_same_chat(new, stored, matches=matcher.matches, relation=relation):
            continue
        if is_dated:
            return _refine_matches(new, stored, matcher)
        # Unmatched messages with the same author and index were edited between the exports.
        authors = map_to_stored_speakers(new, stored, matcher.matches)
        matcher.match_remaining(
            authors * KEY_STRIDE, stored.speakers * KEY_STRIDE, local_offsets or offsets
        )
        return matcher.matches
    return None


def match_speakers(
    new: ChatFingerprint, stored: ChatFingerprint, matches: IntArray
) -> dict[int, int]:
    """Map each new speaker to the stored speaker who wrote a majority of their matched messages."""
    # Identical texts in the same minute are skipped: their matches may be swapped.
    is_reliable = (matches != UNMATCHED) & stored.is_unique_in_minute[matches]
    speaker_ids = np.unique(stored.speakers)
    speaker_count = len(speaker_ids)
    new_speakers = new.speakers[is_reliable]
    stored_indices = np.searchsorted(speaker_ids, stored.speakers[matches[is_reliable]])
    pairs, votes = np.unique(new_speakers * speaker_count + stored_indices, return_counts=True)
    majority_pairs = pairs[votes * 2 > np.bincount(new_speakers)[pairs // speaker_count]]
    return {
        int(pair // speaker_count): int(speaker_ids[pair % speaker_count])
        for pair in majority_pairs
    }


def map_to_stored_speakers(
    new: ChatFingerprint, stored: ChatFingerprint, matches: IntArray
) -> IntArray:
    """Return each new message's stored speaker: by `match_speakers`, else by label, else 0."""
    speaker_map = match_speakers(new, stored, matches)
    assigned = set(speaker_map.values())
    for label, speaker in new.labels.items():
        stored_speaker = stored.labels.get(label, 0)
        if stored_speaker not in assigned:
            speaker_map.setdefault(speaker, stored_speaker)
    lookup_table = np.zeros(int(new.speakers.max()) + 1, np.int64)
    lookup_table[list(speaker_map)] = list(speaker_map.values())
    return lookup_table[new.speakers]


def _sort_masked(keys: IntArray, mask: BoolArray) -> tuple[IntArray, IntArray]:
    """Return (indices, keys) of the elements selected by `mask`, stably sorted by key."""
    if mask.all():  # avoids a copy in the first pass, which determines an import's peak RAM
        indices = np.argsort(keys, kind="stable")
    else:
        indices = np.flatnonzero(mask)
        indices = indices[np.argsort(keys[indices], kind="stable")]
    return indices, keys[indices]


def _compute_overlap_masks(*clocks: IntArray) -> list[BoolArray]:
    """Return, for each of `clocks`, a mask of its values within the range common to all."""
    start = max(clock.min() for clock in clocks)
    end = min(clock.max() for clock in clocks)
    return [(start <= clock) & (clock <= end) for clock in clocks]


def _is_exact_match(
    new: ChatFingerprint, stored: ChatFingerprint, exact_count: int, max_overlap: int
) -> bool:
    """Return whether the chats share labels, and the overlap or a whole chat matches at offset 0.

    A single message is sufficient if there are no others to compare.
    """
    shares_labels = (
        new.labels.keys() == stored.labels.keys() or len(new.labels.keys() & stored.labels) > 1
    )
    complete_counts = max_overlap, len(new.times), len(stored.times)
    return shares_labels and exact_count > 0 and exact_count in complete_counts


def _is_majority_match(
    new: ChatFingerprint, stored: ChatFingerprint, matcher: MessageMatcher, min_overlap: int
) -> bool:
    """Return whether over half of `min_overlap` messages match, with several distinct texts."""
    if matcher.match_count < max(_MIN_MATCH_COUNT, min_overlap // 2 + 1):
        return False
    is_matched = matcher.matches != UNMATCHED
    # Matches from a single speaker are insufficient: they may have posted to two different chats.
    is_multi_party = (
        new.labels.keys() == stored.labels.keys() or np.ptp(new.speakers[is_matched]) > 0
    )
    is_subset = matcher.match_count == min(len(new.times), len(stored.times))
    return bool((is_multi_party or is_subset) and np.ptp(new.digests[is_matched]) > 0)


def _refine_matches(
    new: ChatFingerprint, stored: ChatFingerprint, first_pass: MessageMatcher
) -> IntArray:
    """Rematch uncertain messages, using the speakers and local zone offsets from `first_pass`."""
    matches = first_pass.matches
    if first_pass.match_count == min(len(new.times), len(stored.times)):
        return matches
    is_matched = matches != UNMATCHED
    is_unique = is_matched & compute_unique_mask(stored.digests)[matches]
    is_reliable = is_unique if is_unique.any() else is_matched
    zone_offsets = estimate_local_zone_offsets(new, stored, matches, is_reliable=is_reliable)
    authors = map_to_stored_speakers(new, stored, matches)
    is_matched &= authors == stored.speakers[matches]
    is_matched &= new.minutes + zone_offsets[0] == stored.minutes[matches]
    is_available = np.ones(len(stored.times), bool)
    is_available[matches[is_matched]] = False
    new_indices = np.flatnonzero(~is_matched)
    stored_indices = np.flatnonzero(is_available)

    zone_offsets = [offsets[new_indices] for offsets in zone_offsets]
    new_digests = new.digests[new_indices]
    stored_digests = stored.digests[stored_indices]
    new_authors = authors[new_indices] * KEY_STRIDE
    stored_authors = stored.speakers[stored_indices] * KEY_STRIDE
    matcher = MessageMatcher(new.minutes[new_indices], stored.minutes[stored_indices])
    for new_values, stored_values in (
        (new_digests + new_authors, stored_digests + stored_authors),
        (new_digests, stored_digests),
    ):
        skewed_offsets = (offsets + skew for skew in _REMATCH_SKEWS for offsets in zone_offsets)
        matcher.match_remaining(new_values, stored_values, skewed_offsets)
    # Unmatched messages with the same author and minute were edited between the exports.
    matcher.match_remaining(new_authors, stored_authors, zone_offsets)
    matches[new_indices] = np.where(
        matcher.matches == UNMATCHED, UNMATCHED, stored_indices[matcher.matches]
    )
    return matches
