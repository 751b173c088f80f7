"""A chat's digests, times and speakers as arrays: enough to match it against another export."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b
from typing import Self

import numpy as np
from numpy.typing import NDArray

from bot.epoch import NO_TIME, SECONDS_PER_DAY
from bot.importer.readers import ExportedChat
from bot.names import normalize_name

IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]

# WhatsApp renders a mention with the exporting device's name for the contact.
_MENTION_PATTERN = re.compile("@\u2068[^\u2069\n]{0,100}\u2069")
ZONE_STEP_MINUTES = 15  # every time zone offset is a multiple of this
KEY_STRIDE = 2**36  # exceeds any time in minutes, so multiples of it can be added to a key


@dataclass(frozen=True, eq=False)
class ChatFingerprint:
    """A chat without its text. The arrays have one entry per message."""

    digests: IntArray
    times: IntArray
    speakers: IntArray
    labels: dict[str, int]  # normalized label -> speaker
    dates_guessed: bool

    @classmethod
    def from_export(cls, chat: ExportedChat) -> Self:
        digests = (compute_digest(chat.texts[index]) for index in range(len(chat)))
        return cls(
            digests=np.fromiter(digests, np.int64, len(chat)),
            times=np.asarray(chat.times, np.int64),
            speakers=np.asarray(chat.speakers, np.int64),
            labels={
                normalize_name(sender.label): index for index, sender in enumerate(chat.senders)
            },
            dates_guessed=chat.dates_guessed,
        )

    def compute_hash(self, chat: ExportedChat, reply_targets: dict[int, int]) -> str:
        """Return a hash that is equal for identical exports parsed with the same options.

        It is stored in `imports.fingerprint`, and depends on the `repr` of `Sender`.
        """
        hasher = blake2b(repr((chat.senders, self.dates_guessed)).encode(), digest_size=16)
        for column in self.digests, self.times, self.speakers:
            hasher.update(column.data)
        hasher.update((chat.source_id or "").encode("utf-8", "replace"))
        hasher.update(np.array(sorted(reply_targets.items()), np.int64).tobytes())
        return hasher.hexdigest()

    @cached_property
    def is_dated(self) -> bool:
        return bool(np.mean(self.times != NO_TIME) > 0.5)

    @cached_property
    def minutes(self) -> IntArray:
        """Message times in minutes. A missing time is filled from the previous message."""
        return forward_fill(self.times, self.times != NO_TIME) // 60

    @cached_property
    def zone_keys(self) -> IntArray:
        """Sorted keys, such that a message's keys in two time zones differ by the zone offset."""
        return np.sort(self.digests + self.minutes % ZONE_STEP_MINUTES * KEY_STRIDE + self.minutes)

    @cached_property
    def unique_digests(self) -> tuple[IntArray, IntArray]:
        """The digests that occur exactly once, and their message indices."""
        indices = np.flatnonzero(compute_unique_mask(self.digests))
        return self.digests[indices], indices

    @cached_property
    def is_unique_in_minute(self) -> BoolArray:
        """Mask of the messages whose text occurs only once within their minute."""
        return compute_unique_mask(self.digests + self.minutes)

    def swap_day_and_month(self) -> Self:
        """Return a copy with day and month swapped in each date whose day is at most 12."""
        days, day_indices = np.unique(self.minutes * 60 // SECONDS_PER_DAY, return_inverse=True)
        day_shifts = [
            (date.replace(month=date.day, day=date.month) - date).days if date.day <= 12 else 0
            for date in days.astype("datetime64[D]").tolist()
        ]
        shifted_times = self.times + np.array(day_shifts)[day_indices] * SECONDS_PER_DAY
        return replace(self, times=np.where(self.times == NO_TIME, NO_TIME, shifted_times))


def compute_digest(text: str) -> int:
    """Return a 56-bit hash of normalized `text`. It is stored, so a change needs a migration."""
    if "\u2068" in text:
        text = _MENTION_PATTERN.sub("@", text)
    normalized = " ".join(text.split())
    return int.from_bytes(blake2b(normalized.encode(), digest_size=7).digest())


def compute_unique_mask(keys: IntArray) -> BoolArray:
    """Return a mask of the elements of `keys` whose value occurs exactly once."""
    order = np.argsort(keys)
    differs = np.diff(keys[order]) != 0
    is_unique = np.empty(len(keys), bool)
    is_unique[order] = np.append(differs, True) & np.append(True, differs)
    return is_unique


def forward_fill(values: IntArray, is_valid: BoolArray) -> IntArray:
    """Replace each invalid value with the previous valid one, or else with the first valid one."""
    sources = np.where(is_valid, np.arange(len(values)), is_valid.argmax())
    return values[np.maximum.accumulate(sources, out=sources)]
