"""The surface form of each persona's real messages: length, case, punctuation and emoji.

A reply imitates the form of one real burst, drawn from those that followed a similar message. So
the rates of all these features match the person's. No text is stored, only a hash of first words.
"""

import math
import random
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, Self
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from lm.ngrams.tokenize import is_question, split_words
from lm.schema import Message

MAX_MESSAGES = 1000  # per persona, newest first
MIN_MESSAGES = 10  # for a persona to have a profile
NEIGHBOR_FRACTION = 0.4  # of a persona's bursts, the most similar in context, to draw from
HABIT_RATE = 0.7  # the rate from which a feature is applied to any text
RARE_RATE = 0.01  # the rate below which a feature is removed from any text
MIN_MESSAGES_FOR_RARE = 100
EMOJI_PATTERN = re.compile("[\U0001f000-\U0001faff\u2600-\u27bf][\ufe0f\u200d]*")
APOSTROPHE_PATTERN = re.compile(r"(?<=\w)['’](?=\w)")
FIRST_LETTER_PATTERN = re.compile(r"^[^\W\d_](?![^\W\d_]*[A-Z])")  # not of "NYC" or "iPhone"


class MessageStyle(NamedTuple):
    """All fields are stored as integers, in this order."""

    length: int  # characters
    starts_lowercase: int
    is_uppercase: int
    is_lowercase: int
    final_mark: int  # the code point of a final punctuation mark, or 0
    has_question: int
    has_exclamation: int
    has_emoji: int
    apostrophe: int  # the code point of the first apostrophe within a word, or 0
    first_word_hash: int

    @classmethod
    def from_text(cls, text: str) -> Self:
        apostrophe = APOSTROPHE_PATTERN.search(text)
        has_final_mark = unicodedata.category(text[-1:] or " ") == "Po"
        first_word = "".join(split_words(text[:40])[:1])
        return cls(
            length=max(1, len(text)),
            starts_lowercase=text[:1].islower(),
            is_uppercase=text.isupper(),
            is_lowercase=text.islower(),
            final_mark=ord(text[-1]) if has_final_mark else 0,
            has_question=is_question(text),
            has_exclamation="!" in text or "！" in text,
            has_emoji=bool(EMOJI_PATTERN.search(text)),
            apostrophe=ord(apostrophe[0]) if apostrophe else 0,
            first_word_hash=crc32(first_word.encode()) % 2**12,
        )


@dataclass(frozen=True)
class StyleProfile:
    """One persona's bursts, each with the style of the message that preceded it."""

    bursts: list[list[MessageStyle]]
    contexts: list[tuple[int, int]]  # (length, has_question)

    def sample_burst(self, previous_text: str, rng: random.Random) -> list[MessageStyle]:
        """Return a random burst among those that followed a message like `previous_text`."""
        previous = MessageStyle.from_text(previous_text)

        def compute_distance(index: int) -> float:
            length, has_question = self.contexts[index]
            length_distance = abs(math.log(length / previous.length))
            return length_distance + 2 * (has_question != previous.has_question) + rng.random()

        nearest = sorted(range(len(self.bursts)), key=compute_distance)
        return self.bursts[rng.choice(nearest[: math.ceil(NEIGHBOR_FRACTION * len(nearest))])]

    def compute_rate(self, field: str, value: int = 1) -> float:
        """Return the fraction of messages whose `MessageStyle` has `value` in `field`."""
        values = [getattr(style, field) for burst in self.bursts for style in burst]
        return values.count(value) / len(values)

    def apply_habits(self, text: str, target: MessageStyle) -> str:
        """Edit the case, final punctuation, apostrophes and emoji of `text`, but not its words."""
        if sum(map(len, self.bursts)) >= MIN_MESSAGES_FOR_RARE:
            if self.compute_rate("has_emoji") < RARE_RATE:
                text = " ".join(filter(None, EMOJI_PATTERN.sub("", text).split(" "))) or text
            if self.compute_rate("apostrophe", 0) > 1 - RARE_RATE:
                text = APOSTROPHE_PATTERN.sub("", text)
        apostrophe = max("'’", key=lambda mark: self.compute_rate("apostrophe", ord(mark)))
        text = APOSTROPHE_PATTERN.sub(apostrophe, text)
        return self._apply_final_mark(self._apply_case(text, target), target)

    def _apply_case(self, text: str, target: MessageStyle) -> str:
        if self.compute_rate("is_uppercase") > HABIT_RATE:
            return text.upper()
        if text.isupper() and not target.is_uppercase and len(text.split()) > 2:
            text = text.lower()  # it imitates another speaker
        if target.is_lowercase and self.compute_rate("is_lowercase") > HABIT_RATE:
            return text.lower()
        convert_case = str.lower if target.starts_lowercase else str.upper
        return FIRST_LETTER_PATTERN.sub(lambda letter: convert_case(letter[0]), text)

    def _apply_final_mark(self, text: str, target: MessageStyle) -> str:
        mark = chr(target.final_mark) if target.final_mark else ""
        is_habit = self.compute_rate("final_mark", target.final_mark) > HABIT_RATE
        if mark not in ("", ".", "。") and not (mark in "!！" and is_habit):
            return text
        if text[-1:].isalnum():
            return text + mark
        replaceable_marks = ".。!！" if is_habit else ".。"
        if text[-1:] in replaceable_marks and text[-2:-1].isalnum():
            return text[:-1] + mark
        return text


@dataclass(frozen=True)
class StyleProfiles:
    # One row per message: person id, burst number, context length, whether the context has a
    # question, and the fields of `MessageStyle`.
    rows: NDArray[np.int64]

    @classmethod
    def create_empty(cls) -> Self:
        return cls.from_messages([], [])

    @classmethod
    def from_messages(cls, messages: Sequence[Message], personas: Sequence[int]) -> Self:
        remaining_counts: dict[int | None, int] = dict.fromkeys(personas, MAX_MESSAGES)
        rows = []
        end = len(messages)
        for start in reversed(range(len(messages))):
            first, previous = messages[start], messages[start - 1]
            if start and previous.person == first.person and not first.follows_gap(previous):
                continue
            if remaining_counts.get(first.person, 0) > 0:
                remaining_counts[first.person] -= end - start
                context = MessageStyle.from_text(previous.text if start else "")
                header = first.person, start, context.length, context.has_question
                rows += [(*header, *MessageStyle.from_text(m.text)) for m in messages[start:end]]
            end = start
        return cls(np.array(rows, np.int64).reshape(-1, 4 + len(MessageStyle._fields)))

    def get_profile(self, person: int) -> StyleProfile | None:
        """Return the profile of `person`, or None if there are too few messages."""
        rows = self.rows[self.rows[:, 0] == person].tolist()
        if len(rows) < MIN_MESSAGES:
            return None
        bursts = [list(group) for _, group in groupby(rows, key=lambda row: row[1])]
        return StyleProfile(
            bursts=[[MessageStyle(*row[4:]) for row in burst] for burst in bursts],
            contexts=[(burst[0][2], burst[0][3]) for burst in bursts],
        )
