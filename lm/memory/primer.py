"""Selects the primer: excerpts of real history that show the model how each persona writes."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from lm.memory.index import BoolArray, MemoryIndex
from lm.ngrams.tokenize import is_question
from lm.redaction import REDACTION_MARK
from lm.schema import Message

EXCERPT_MESSAGES = 12
MAX_PRIMER_BYTES = 10_000  # enough for a large GPU's prompt; the worker keeps as many as fit
MAX_PERSONAS = 8
MAX_SEARCHED_MESSAGES = 20_000  # the newest
MAX_MESSAGE_CHARACTERS = 300
MIN_SPEAKER_FRACTION = 0.4  # of an excerpt, that its persona should have written


def choose_primer(index: MemoryIndex, mask: BoolArray, personas: Sequence[int]) -> list[Message]:
    """Return disjoint excerpts from `mask`, deterministically, the most important first.

    Each is chosen for the persona who has been shown least so far. `personas` is in order of
    priority, and `mask` must select complete chats.
    """
    rows = np.flatnonzero(mask)[-MAX_SEARCHED_MESSAGES:]
    messages = [index.messages[row] for row in rows.tolist()]
    people = index.people[rows]
    present_personas = [person for person in personas if person in people][:MAX_PERSONAS]
    if not present_personas:
        return []
    size = min(EXCERPT_MESSAGES, len(messages))
    shared_costs = _compute_shared_costs(messages, people, size)
    log_lengths = np.log1p([len(message.text) for message in messages])
    costs = {
        person: shared_costs + _compute_persona_costs(people == person, log_lengths, size)
        for person in present_personas
    }
    shown_counts = dict.fromkeys(present_personas, 0)
    primer: list[Message] = []
    byte_count = 0
    while shown_counts and byte_count < MAX_PRIMER_BYTES:
        person = min(shown_counts, key=shown_counts.__getitem__)
        start = int(costs[person].argmin())
        if np.isinf(costs[person][start]):
            del shown_counts[person]
            continue
        for persona_costs in costs.values():
            persona_costs[max(0, start - size + 1) : start + size] = np.inf
        for offset, message in enumerate(messages[start : start + size]):
            if message.person in shown_counts:
                shown_counts[message.person] += 1
            # Without times, an excerpt needs no date lines, and cannot confuse today's date.
            text = message.text[: 2 * MAX_MESSAGE_CHARACTERS]
            primer.append(Message(message.person, text, opens=not offset or message.opens))
            byte_count += len(text.encode()) + 10  # and its prefix
    return primer


def _average_windows(values: NDArray[np.generic] | list[bool], size: int) -> NDArray[np.float64]:
    """Return the mean of `values` over each window of `size`, indexed by the window's start."""
    return np.convolve(np.asarray(values, np.float64), np.ones(size), "valid") / size


def _compute_shared_costs(
    messages: list[Message], people: NDArray[np.int64], size: int
) -> NDArray[np.float64]:
    """Return each window's cost for being unlike an ordinary, uninterrupted conversation."""
    is_turn_change = people != np.roll(people, 1)
    is_atypical = [
        REDACTION_MARK in m.text or "://" in m.text or len(m.text) > MAX_MESSAGE_CHARACTERS
        for m in messages
    ]
    follows_gap = [False, *(later.follows_gap(earlier) for earlier, later in pairwise(messages))]
    ends_with_question = np.array([is_question(message.text) for message in messages[size - 1 :]])
    return (
        2 * (is_turn_change.mean() - _average_windows(is_turn_change, size)).clip(0)
        + 10 * _average_windows(is_atypical, size)
        + 3 * _average_windows(follows_gap, size)
        + ends_with_question  # the model would answer it
        + np.linspace(0.2, 0, len(ends_with_question))  # style drifts, so prefer recent windows
    )


def _compute_persona_costs(
    is_speaker: BoolArray, log_lengths: NDArray[np.float64], size: int
) -> NDArray[np.float64]:
    """Return each window's cost for showing little of the speaker, or untypical lengths."""
    fraction = _average_windows(is_speaker, size)
    deviations = (log_lengths - log_lengths[is_speaker].mean()) * is_speaker
    mean_deviation = _average_windows(deviations, size) / fraction.clip(1 / size)
    costs = 10 * (MIN_SPEAKER_FRACTION - fraction).clip(0) + 2 * np.abs(mean_deviation)
    return np.where(fraction > 0, costs, np.inf)
