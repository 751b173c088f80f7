"""A candidate reply, and the defects that no score compensates for."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from torch import Tensor

from lm.ngrams.tokenize import get_ngrams, split_words
from lm.schema import Message

RECENT_MESSAGE_COUNT = 30
ECHO_NGRAM_LENGTH = 4  # words
DUPLICATE_THRESHOLD = 0.7  # the Jaccard similarity of words at which two texts are duplicates


class Candidate(NamedTuple):
    text: str
    is_finished: bool  # whether it reached an end token
    logprobs: list[float]
    tokens: list[int]
    features: Sequence[Tensor] = ()  # see `lm.engine.engine.Sequence`


def count_violations(
    candidate: Candidate,
    context: Sequence[Message],
    banned_words: Collection[str] = (),
    banned_patterns: Collection[str] = (),
) -> int:
    """Count truncation, loops, repeats and echoes of `context`, and banned words.

    A match of `banned_patterns` outweighs all of those, because the bot would not send it.
    """
    words = split_words(candidate.text)
    recent_texts = [message.text for message in context[-RECENT_MESSAGE_COUNT:]]
    recent_words = [split_words(text) for text in recent_texts]
    max_trigram_count = max(Counter(get_ngrams(words, 3)).values(), default=0)
    ngrams = set(get_ngrams(words, ECHO_NGRAM_LENGTH))
    violations = [
        not candidate.is_finished,
        max_trigram_count > 1 and len(set(words)) > 1,
        candidate.text in recent_texts
        or any(_is_near_duplicate(words, other) for other in recent_words),
        any(not ngrams.isdisjoint(get_ngrams(other, ECHO_NGRAM_LENGTH)) for other in recent_words),
        not set(words).isdisjoint(banned_words),
    ]
    is_banned = any(re.search(pattern, candidate.text.casefold()) for pattern in banned_patterns)
    return sum(violations) + is_banned * (len(violations) + 1)


def _is_near_duplicate(first: list[str], second: list[str]) -> bool:
    min_shared_count = max(3, DUPLICATE_THRESHOLD * len({*first, *second}))
    return bool(first) and (first == second or len(set(first) & set(second)) >= min_shared_count)
