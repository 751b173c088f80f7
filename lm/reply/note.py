"""Builds the note: the end of the prompt, which is specific to one reply.

A base overlooks memories in a long prompt, unless examples of their use come directly before them.
So a note with memories has examples, then the memories, then the last message again.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from lm.ngrams.tokenize import is_question
from lm.schema import Memory, Message, ReplyRequest
from lm.transcript import MAX_MEMORY_CHARACTERS, Transcript, format_date, format_quotation

# The relevance that the best memory needs. Mid-conversation, most questions refer to the context.
MIN_RELEVANCE_FOR_QUESTION = 0.1
MIN_RELEVANCE_IN_CONVERSATION = 0.4
MIN_RELEVANCE_FOR_STATEMENT = 0.7
CONFIDENT_RELEVANCE = 0.3  # below it, the examples include someone who does not know
MAX_RELEVANCE_RATIO = 12  # between the best memory and the worst that is included
MAX_MEMORIES = 8
MAX_CONFIRMATION_MEMORIES = 3
MAX_QUESTION_CHARACTERS = 400

# These patterns are English only: in other languages, only a memory's relevance decides.
PERSONAL_QUESTION_PATTERN = re.compile(
    r"(?i)\b(what|which|where|who|when|how (many|much|old|tall|long))('?s)?\b.*"
    r"\b(your|ur|(did|were|have) (you|u)|do (you|u) (have|own|drive|live|work|play|support|use))\b"
    r"|\bhow (old|tall) are (you|u)\b"
)
CURRENT_TOPIC_PATTERN = re.compile(
    r"(?i)\b(to(day|night|morrow)|now|this|that|it|lately|recently|plans?|been|would|think|day"
    r"|weekend|opinion|take|mean|say|lunch|dinner|breakfast|eat|(?<!grow )up)\b"
)
QUESTION_WORD_PATTERN = re.compile(r"(?i)\b(what|which|who|where|when|how (many|much))")
SUBJECTIVE_PATTERN = re.compile(r"(?i)\b(you|u|ya|your|ur|yours|yourself|should)\b")


class FewShotExample(NamedTuple):
    """An invented exchange that demonstrates how memories are used."""

    memories: list[str]
    question: str
    answer: str
    author: str | None = None  # of the memories, if not the persona


RECALL_EXAMPLE = FewShotExample(
    ["my brother is learning the drums", "I did six years of clarinet and hated every lesson"],
    "what instrument did you play as a kid?",
    "Clarinet, for six whole years",
)
THIRD_PERSON_EXAMPLE = FewShotExample(
    ["Priya is great, she moved to Lisbon in the spring", "we used to live near a lake"],
    "where does Priya live now?",
    "She's in Lisbon now",
)
ATTRIBUTION_EXAMPLE = FewShotExample(
    ["I can fix the gutter"], "who is fixing the gutter?", "Orla is", author="Orla"
)
CORRECTION_EXAMPLE = FewShotExample(
    ["rhubarb is disgusting, I never eat it"],
    "you love rhubarb, don't you?",
    "No, the opposite, I can't stand it",
)
UNCERTAINTY_EXAMPLES = (
    FewShotExample(
        ["my suitcase is falling apart"], "which airline did you fly with?", "I forget tbh"
    ),
    FewShotExample([], "what was your first teacher called?", "Honestly I can't remember"),
    FewShotExample([], "what brand is your laptop?", "no idea, why do you ask"),
)
EXAMPLE_WORDS = frozenset({"clarinet", "priya", "lisbon", "orla", "gutter", "rhubarb"})


class Note(NamedTuple):
    tokens: Sequence[int] = ()
    memories: Sequence[Memory] = ()
    is_factual: bool = False  # the last message has a correct answer, so length must not be forced
    is_unknown_fact: bool = False  # the persona is asked a personal fact, and has no memory of it


def build_note(
    transcript: Transcript, request: ReplyRequest, messages: list[Message], person: int
) -> Note:
    """Return the note that precedes the reply of `person` to the redacted `messages`."""
    if not (transcript.special_tokens.lines and messages):
        return Note()
    last = messages[-1]._replace(text=messages[-1].text[-MAX_QUESTION_CHARACTERS:])
    memories = _select_memories(request.memories, [*messages[:-1], last], person)
    if memories and memories[0].message.person == person and _is_confirmation_question(last.text):
        return Note(
            _render_confirmation(transcript, last, person, memories), memories, is_factual=True
        )
    if memories or _is_personal_question(last.text):
        tokens: list[int] = []
        for example in _select_examples(memories, person):
            author = None if example.author else person
            remembered = [
                Memory(Message(author, text, name=example.author), None, 1)
                for text in example.memories
            ]
            exchange = [Message(None, example.question), Message(person, example.answer)]
            tokens += _render_exchange(transcript, exchange, person, remembered)
        tokens += _render_exchange(transcript, [last._replace(time=None)], person, memories)
        return Note(tokens, memories, is_factual=True, is_unknown_fact=not memories)
    if request.now and is_question(last.text) and last.person != person:
        clock = f"{format_date(request.now)}, {request.now:%H:%M}"
        asker = transcript.get_author_name(last)
        text = f"On {clock}, {transcript.get_name(person)} answers {asker}"
        return Note(
            transcript.encode_annotation(text), is_factual=_is_objective_question(last.text)
        )
    return Note(is_factual=_is_objective_question(last.text))


def _render_confirmation(
    transcript: Transcript, question: Message, person: int, memories: Sequence[Memory]
) -> list[int]:
    """Return an example of a correction, then `question`, then the best of `memories`.

    Here the memories follow the question, because a base agrees with whichever it read last.
    """

    def encode_reminder(texts: Sequence[str]) -> list[int]:
        quotations = " and ".join(format_quotation(text[:MAX_MEMORY_CHARACTERS]) for text in texts)
        return transcript.encode_annotation(
            f"{transcript.get_name(person)} remembers saying {quotations}"
        )

    example = CORRECTION_EXAMPLE
    messages = [
        Message(None, example.question),
        Message(person, example.answer),
        question._replace(time=None, opens=True),
    ]
    tokens = transcript.render(messages, memory_notes={1: encode_reminder(example.memories)}).tokens
    texts = [memory.message.text for memory in memories if memory.message.person == person]
    return tokens + encode_reminder(texts[:MAX_CONFIRMATION_MEMORIES][::-1])


def _render_exchange(
    transcript: Transcript, messages: list[Message], person: int, memories: Sequence[Memory]
) -> list[int]:
    memory_notes = {0: transcript.build_memory_note(person, memories)}
    return transcript.render(messages, memory_notes=memory_notes).tokens


def _select_examples(memories: list[Memory], person: int) -> list[FewShotExample]:
    if not memories:
        return [RECALL_EXAMPLE, *UNCERTAINTY_EXAMPLES]
    if memories[0].message.person != person:
        return [THIRD_PERSON_EXAMPLE, ATTRIBUTION_EXAMPLE]
    examples = [RECALL_EXAMPLE, THIRD_PERSON_EXAMPLE]
    if memories[0].relevance < CONFIDENT_RELEVANCE:
        examples.append(UNCERTAINTY_EXAMPLES[0])
    return examples


def _select_memories(
    memories: Sequence[Memory], messages: list[Message], person: int
) -> list[Memory]:
    """Return the `memories` to show to `person`, the most relevant first."""
    last = messages[-1]
    authors = {person, None, *(message.person for message in messages)}
    memories = [memory for memory in memories if memory.message.person in authors]
    min_relevance = _get_min_relevance(messages)
    if _is_objective_question(last.text):
        if last.quote:  # the question is about the quote
            return []
        # It is rarely about the persona's history, and often about what another member wrote.
        min_relevance = MIN_RELEVANCE_FOR_QUESTION
        memories = [
            memory
            for memory in memories
            if memory.message.person != person or memory.relevance >= MIN_RELEVANCE_IN_CONVERSATION
        ]
    if not memories or memories[0].relevance < min_relevance:
        return []
    threshold = memories[0].relevance / MAX_RELEVANCE_RATIO
    return [memory for memory in memories if memory.relevance >= threshold][:MAX_MEMORIES]


def _get_min_relevance(messages: list[Message]) -> float:
    if not is_question(messages[-1].text):
        return MIN_RELEVANCE_FOR_STATEMENT
    recent = messages[-3:]
    has_gap = any(later.follows_gap(earlier) for earlier, later in pairwise(recent))
    if len(recent) < 3 or has_gap or _is_personal_question(messages[-1].text):
        return MIN_RELEVANCE_FOR_QUESTION
    return MIN_RELEVANCE_IN_CONVERSATION


def _is_personal_question(text: str) -> bool:
    """Return whether `text` asks for a lasting fact of the persona's life."""
    return bool(PERSONAL_QUESTION_PATTERN.search(text)) and not CURRENT_TOPIC_PATTERN.search(text)


def _is_confirmation_question(text: str) -> bool:
    """Return whether `text` asks the persona a yes-or-no question, whose premise may be false."""
    is_open = QUESTION_WORD_PATTERN.search(text) or re.search(r"(?i)\b(why|how)\b", text)
    return is_question(text) and bool(SUBJECTIVE_PATTERN.search(text)) and not is_open


def _is_objective_question(text: str) -> bool:
    """Return whether `text` asks about the world or the conversation, and not the persona."""
    has_question_word = bool(QUESTION_WORD_PATTERN.search(text))
    return is_question(text) and has_question_word and not SUBJECTIVE_PATTERN.search(text)
