"""Holds out entire conversations, sampled across the history, for validation.

A message never moves between the training and held-out sets. All versions of a cast can therefore
be compared on its held-out messages, however the history changed between them.
"""

import hashlib
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from safetensors.numpy import load_file, save_file

from lm.schema import Message, count_text_bytes

MAX_CONVERSATION_LENGTH = 20  # messages; some chats have no timestamps, and some have no gaps
HELD_OUT_FRACTION = 0.05
MAX_HELD_OUT_BYTES = 60_000  # enough for a stable loss estimate; more only slows training
SPLIT_INDEX_FILE = "ledger.safetensors"
STABLE_KEYS_MARKER = "steady_keys"  # an empty tensor in that file; absent in formats 1 and 2


@dataclass
class SplitIndex:
    """Sets of message keys that record the split."""

    held_out: set[int] = field(default_factory=set)
    trainable: set[int] = field(default_factory=set)
    trained: set[int] = field(default_factory=set)  # trained on by this version or an ancestor

    def write(self, directory: Path) -> None:
        key_sets = {"held_out": self.held_out, "trainable": self.trainable, "learnt": self.trained}
        arrays = {name: np.fromiter(keys, np.uint64) for name, keys in key_sets.items()}
        save_file(arrays | {STABLE_KEYS_MARKER: np.empty(0)}, directory / SPLIT_INDEX_FILE)

    @classmethod
    def read(cls, directory: Path, messages: Sequence[Message], keys: Sequence[int]) -> Self:
        """Read the index in `directory`.

        Formats 1 and 2 hashed redacted text and exact dates. Their keys are migrated by matching
        the redacted `messages` with their current `keys`.
        """
        arrays = load_file(directory / SPLIT_INDEX_FILE)
        key_sets = {name: set(array.tolist()) for name, array in arrays.items()}
        if STABLE_KEYS_MARKER not in key_sets:
            pairs = list(zip(compute_message_keys(messages, str), keys, strict=True))
            key_sets = {
                name: {key for legacy_key, key in pairs if legacy_key in legacy_keys}
                for name, legacy_keys in key_sets.items()
            }
        return cls(key_sets["held_out"], key_sets["trainable"], key_sets["learnt"])


class Conversation(NamedTuple):
    position: int  # index among the history's conversations
    messages: Sequence[Message]
    keys: list[int]
    byte_count: int


@dataclass(frozen=True)
class DatasetSplit:
    training: list[Conversation]
    held_out: list[Conversation]


def split_into_conversations(
    messages: Sequence[Message], boundaries: Container[int] = ()
) -> list[Sequence[Message]]:
    """Split `messages` at gaps, at the indices in `boundaries`, and at a maximum length.

    The maximum is lower for a tiny chat, so that holding out one conversation leaves most of it.
    """
    max_length = max(2, min(MAX_CONVERSATION_LENGTH, int(HELD_OUT_FRACTION * len(messages))))
    starts = [0]
    for index in range(1, len(messages)):
        is_full = index - starts[-1] == max_length
        if is_full or index in boundaries or messages[index].follows_gap(messages[index - 1]):
            starts.append(index)
    return [messages[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]


def flatten_conversations(conversations: Iterable[Conversation]) -> list[Message]:
    """Concatenate the messages of `conversations`, with a gap between non-adjacent ones."""
    messages: list[Message] = []
    next_position = 0
    for conversation in conversations:
        first, *rest = conversation.messages
        messages.append(first._replace(opens=first.opens or conversation.position != next_position))
        messages += rest
        next_position = conversation.position + 1
    return messages


def take_newest(conversations: Sequence[Conversation], byte_budget: float) -> list[Conversation]:
    """Return the longest suffix of `conversations` within `byte_budget`, but at least the last."""
    for index in reversed(range(len(conversations) - 1)):
        byte_budget -= conversations[index + 1].byte_count
        if byte_budget < conversations[index].byte_count:
            return list(conversations[index + 1 :])
    return list(conversations)


def split_dataset(
    messages: Sequence[Message], keys: Sequence[int], split_index: SplitIndex
) -> DatasetSplit:
    """Split `messages` as `split_index` records, and add the new conversations to it in place."""
    held_out_keys = split_index.held_out - split_index.trainable
    all_conversations = _build_conversations(messages, keys, held_out_keys)
    held_out_positions = _select_held_out(all_conversations, held_out_keys, split_index.trainable)
    split = DatasetSplit(training=[], held_out=[])
    for conversation in all_conversations:
        if conversation.position in held_out_positions:
            split.held_out.append(conversation)
            split_index.held_out.update(conversation.keys)
        else:
            split.training.append(conversation)
            split_index.trainable.update(conversation.keys)
    return split


def _select_held_out(
    all_conversations: list[Conversation], held_out_keys: set[int], trainable_keys: set[int]
) -> set[int]:
    """Return the positions of the previously held-out conversations and a sample of new ones."""
    positions = set()
    new_conversations = []
    for conversation in all_conversations:
        if conversation.keys[0] in held_out_keys:
            positions.add(conversation.position)
        elif trainable_keys.isdisjoint(conversation.keys):
            new_conversations.append(conversation)
    total_bytes = sum(conversation.byte_count for conversation in all_conversations)
    fraction = min(HELD_OUT_FRACTION, MAX_HELD_OUT_BYTES / total_bytes)
    byte_budget = fraction * sum(conversation.byte_count for conversation in new_conversations)
    latest = all_conversations[-1]  # always in the training set if it is new
    candidates = [conversation for conversation in new_conversations if conversation is not latest]
    for conversation in sorted(candidates, key=lambda candidate: candidate.keys[0]):
        if conversation.byte_count <= byte_budget:
            positions.add(conversation.position)
            byte_budget -= conversation.byte_count
        elif positions:
            break
    if not positions:
        smallest = min(candidates or all_conversations, key=lambda candidate: candidate.byte_count)
        positions = {smallest.position}
    if len(positions) == len(all_conversations):  # every training message left the history
        positions.remove(latest.position)
    return positions


def _format_order_independent_time(time: datetime) -> str:
    """Format `time` so that swapping its day and month does not change the result."""
    return f"{sorted([time.day, time.month])} {time.time()}"


def compute_message_keys(
    messages: Sequence[Message],
    format_time: Callable[[datetime], str] = _format_order_independent_time,
) -> list[int]:
    """Return a 64-bit hash of each message's time and text.

    Call this before redaction, so that keys survive new redaction rules and date order fixes.
    """
    keys = []
    previous_text = ""
    for message in messages:
        # Without a timestamp, the previous text distinguishes identical messages such as "ok".
        discriminator = format_time(message.time) if message.time else previous_text
        identity = f"{discriminator}\0{message.text}".encode()
        keys.append(int.from_bytes(hashlib.blake2b(identity, digest_size=8).digest()))
        previous_text = message.text
    return keys


def _build_conversations(
    messages: Sequence[Message], keys: Sequence[int], held_out_keys: set[int]
) -> list[Conversation]:
    """Split `messages` so that each conversation has either all or none of its keys held out."""
    boundaries = {
        index
        for index in range(1, len(keys))
        if (keys[index] in held_out_keys) != (keys[index - 1] in held_out_keys)
    }
    remaining_keys = iter(keys)
    return [
        Conversation(
            position=position,
            messages=group,
            keys=list(islice(remaining_keys, len(group))),
            byte_count=count_text_bytes(group),
        )
        for position, group in enumerate(split_into_conversations(messages, boundaries))
    ]
