"""Builds the search query for a context, and selects the memories to include in the prompt."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from lm.memory.bm25 import extract_stems
from lm.memory.index import (
    BoolArray,
    EmbeddingArray,
    FloatArray,
    MemoryIndex,
    SearchQuery,
)
from lm.ngrams.tokenize import is_question
from lm.schema import Memory, Message

MAX_MEMORIES = 10  # per speaker
MIN_RELEVANCE = 0.03
MAX_QUERY_MESSAGES = 3
MAX_QUERY_CHARACTERS = 400
MIN_QUERY_WORDS = 3  # a shorter text is an exclamation, or depends on the previous message
DUPLICATE_THRESHOLD = 0.8  # Jaccard similarity of stems at which two texts are duplicates
# Logit offsets for live messages and facts, which are few, deliberate and have no adjacent
# messages to add to their score.
CHAT_MESSAGE_PRIOR = 2.0
FACT_PRIOR = 3.0


class MemoryLookup(NamedTuple):
    """The inputs of the memory search for one reply. All texts are already redacted."""

    query: str
    facts: list[Message]  # facts told to personas
    chat_messages: list[Message]  # earlier messages by members of this chat
    visible_texts: list[str]  # the latest texts of the context, which history must not duplicate

    @property
    def texts(self) -> list[str]:
        """The texts to embed: the query, the facts and the chat messages."""
        return [self.query, *(message.text for message in self.facts + self.chat_messages)]

    def search_memories(
        self,
        history: MemoryIndex,
        mask: BoolArray,
        speakers: Iterable[int],
        vectors: EmbeddingArray | None,
    ) -> list[Memory]:
        """Return memories in descending relevance. `vectors` are the embeddings of `texts`."""
        query_vector = None if vectors is None else vectors[0]
        live_vectors = None if vectors is None else vectors[1:]
        live = MemoryIndex(self.facts + self.chat_messages, live_vectors)
        query = SearchQuery(history.bm25.compute_idf(self.query), query_vector)
        is_fact = np.arange(len(live.messages)) < len(self.facts)
        history_relevance = history.compute_relevance(query)
        live_relevance = live.compute_relevance(
            query, np.where(is_fact, FACT_PRIOR, CHAT_MESSAGE_PRIOR)
        )
        # These are recalled even if visible, because a base confuses who wrote what.
        chat_memories = select_top_memories(live, live_relevance, ~is_fact)
        matches = deduplicate_memories(chat_memories, self.query)
        for speaker in speakers:
            candidates = select_top_memories(
                history, history_relevance, mask & (history.people == speaker)
            )
            facts = select_top_memories(live, live_relevance, is_fact & (live.people == speaker))
            candidates += [memory._replace(is_fact=True) for memory in facts]
            matches += deduplicate_memories(candidates, self.query, self.visible_texts)
        return sorted(dict.fromkeys(matches), key=lambda memory: -memory.relevance)


def get_last_burst(context: Sequence[Message]) -> list[Message]:
    """Return the trailing messages of `context` that have the same author, newest first."""

    def is_same_author(message: Message) -> bool:
        return (message.person, message.name) == (context[-1].person, context[-1].name)

    return list(takewhile(is_same_author, reversed(context[-MAX_QUERY_MESSAGES:])))


def build_query(context: Sequence[Message], names: Iterable[str] = ()) -> str:
    """Return the last author's latest messages, without a leading or trailing one of `names`.

    Return an empty string if the text is too short to search for.
    """
    last = context[-MAX_QUERY_MESSAGES:]
    burst = get_last_burst(last)
    if not burst:
        return ""
    is_self_contained = (
        is_question(burst[0].text) and len(extract_stems(burst[0].text)) > MIN_QUERY_WORDS
    )
    text = " ".join(message.text for message in reversed(burst[:1] if is_self_contained else burst))
    name_pattern = "|".join(re.escape(part) for name in names for part in (name, *name.split()[:1]))
    if name_pattern:
        text = re.sub(rf"(?i)^@?({name_pattern})[,:]? |,? @?({name_pattern})(?=\W*$)", "", text)
    if len(set(extract_stems(text))) < MIN_QUERY_WORDS:
        if not is_question(text) or not extract_stems(text):
            return ""
        if len(last) > len(burst):
            text = f"{last[-len(burst) - 1].text} {text}"
    return text[-MAX_QUERY_CHARACTERS:]


def select_top_memories(index: MemoryIndex, relevance: FloatArray, mask: BoolArray) -> list[Memory]:
    """Return the top matches within `mask`, with a surplus for `deduplicate_memories` to drop."""
    matches = np.flatnonzero(mask & (relevance >= MIN_RELEVANCE))
    ranked = matches[np.lexsort((-matches, -relevance[matches]))]  # ties: newest first
    top_rows = ranked[: 3 * MAX_MEMORIES].tolist()
    return [index.create_memory(row, relevance[row]) for row in top_rows]


def deduplicate_memories(
    memories: Iterable[Memory], query: str, prompt_texts: Iterable[str] = ()
) -> list[Memory]:
    """Return the top `memories` that duplicate neither `query`, `prompt_texts` nor each other."""
    query_stems = set(extract_stems(query))
    seen = [query_stems, *(set(extract_stems(text)) for text in prompt_texts)]
    selected: list[Memory] = []
    for memory in sorted(memories, key=lambda memory: -memory.relevance):
        memory_stems = set(extract_stems(memory.message.text))
        if memory_stems <= query_stems or any(_is_duplicate(memory_stems, other) for other in seen):
            continue
        seen.append(memory_stems)
        selected.append(memory)
        if len(selected) == MAX_MEMORIES:
            break
    return selected


def _is_duplicate(first: set[str], second: set[str]) -> bool:
    overlap = len(first & second)
    # The first test is a cheap necessary condition that avoids computing most unions.
    return overlap >= DUPLICATE_THRESHOLD * len(first) and overlap >= DUPLICATE_THRESHOLD * len(
        first | second
    )
