"""Finds the statements that a person made about their own life, and ranks them for a profile.

A statement is a verbatim part of one sentence. Precision comes before recall, because a profile is
in every prompt.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from lm.memory.profile_patterns import LIKES, TOPICS, WORK, WORK_ANSWER, WORK_QUESTION, Topic
from lm.ngrams.tokenize import is_question, split_words
from lm.redaction import REDACTION_MARK
from lm.schema import Message

MAX_LINE_LENGTH = 100
MAX_MESSAGE_LENGTH = 1500  # a longer message is usually pasted text
MAX_SIMILARITY = 0.5  # fraction of content words that two selected statements may share
SUPERSESSION_INTERVAL = timedelta(days=90)
REACTION_WINDOW = 4  # messages
PROPER_NOUN_BONUS = 1.0  # a named place, employer or pet is more specific
OCCUPATION_BONUS = 2.0

_PROPER_NOUN = re.compile(r" [A-Z]\w")
_OCCUPATION_STATEMENT = re.compile(r"\b(?:as|am|i'?m) (?:an?|the) ", re.IGNORECASE)
_FIRST_PERSON = re.compile(
    r"\b(?:i|im|ive|my|we|я|ich|je?|trabajo|trabalho|lavoro|vivo|moro|abito)\b", re.IGNORECASE
)
_SENTENCE_BOUNDARY = re.compile(r"(?<=[.!?…])(?<!\b(?:St|Dr|Mr|Mt|Ft)\.)(?<!\.[A-Z]\.)\s+|\n+")
_CLAUSE_START = re.compile(
    r"^\W*(?:@\w+\s+)?|[,;:)] +| [-–—] |\b(?:and|but|so|because|cause|since|while|well|yes|yeah|yea"
    r"|yep|no|nah|oh|ok|okay|lol|haha+|btw|tbh|actually|currently|personally|honestly|also) +",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(
    r"[,;:] | [-–—(]|—|\.\.|…| (?:and|but|so|because|cause|since|which|when|where|while"
    r"|though|although|lol|haha+|lmao|btw|tbh|wbu|hbu|(?:what|how) about|(?-i:I)"
    r"|(?:as |for )?(?:it|that)'?s|as well|too)\b|$",
    re.IGNORECASE,
)
# Text before a clause that makes it hypothetical, reported or quoted.
_NON_ASSERTION = re.compile(
    r"\b(?:if|wish|imagine|pretend\w*|suppose|unless|maybe|dream\w*|said|says?|told|tells?|asked"
    r"|wrote|thinks?|thought|like|goes|not)\b|[\"“«>]|^\W*(?!ps\b)\w+: ",
    re.IGNORECASE,
)
_JOKE = re.compile(r"\b(?:jk|kidding|joking|sike|i wish|in my dreams)\b|\s/s\b", re.IGNORECASE)
# Words that tie a statement to its conversation or to its day, and markup.
_CONTEXT_DEPENDENT = re.compile(
    r"\b(?:you|your|yours|u|ur|ya|y'?all|this|these|those|them|there|today|tonight|tomorrow"
    r"|yesterday|tmrw?|rn|right now|later|until|till|again|if|would|(?:next|last) \w+"
    r"|(?:mon|tues|wednes|thurs|fri|satur|sun)day)\b"
    r"|\b(?:(?!(?-i:IT))it|(?:at|in|for|of|with|on|like|love|is|do) that|that$)\b"
    rf"|[\[\]<>{{}}`@?{REDACTION_MARK}]|https?:",
    re.IGNORECASE,
)
_FUNCTION_WORDS = frozenset(
    split_words(
        "i m im am ve my we a an the is are was in at on of to as for from and with have has love "
        "hate favorite favourite big huge fan really also actually currently name s called named "
        "work live"
    )
)


class Statement(NamedTuple):
    text: str
    topic: Topic
    message_index: int
    sentence_index: int
    time: datetime | None
    score: float = 0

    @property
    def content_words(self) -> frozenset[str]:
        return frozenset(split_words(self.text)) - _FUNCTION_WORDS


def extract_statements(
    text: str, answers_work_question: bool = False
) -> Iterator[tuple[int, Topic, str]]:
    """Yield (sentence index, topic, statement) for `text`, at most once per sentence."""
    if len(text) > MAX_MESSAGE_LENGTH or not _FIRST_PERSON.search(text) or _JOKE.search(text):
        return
    for sentence_index, sentence in enumerate(_SENTENCE_BOUNDARY.split(text.replace("’", "'"))):
        for boundary in _CLAUSE_START.finditer(sentence):
            clause = sentence[boundary.end() :]
            topic_match = _match_topic(clause, answers_work_question)
            if not topic_match or _NON_ASSERTION.search(sentence[: boundary.end()]):
                continue
            topic, match_length = topic_match
            statement = _trim_clause(clause, match_length)
            if statement:
                yield sentence_index, topic, statement
                break


def find_statements(messages: Sequence[Message], indices: Sequence[int]) -> list[Statement]:
    """Return the statements in `messages` at `indices`, which are all by one person.

    A statement scores higher if the person uses its words in other messages too, since a real job
    or pet recurs and a joke does not.
    """
    statements = [
        Statement(text, topic, index, sentence_index, messages[index].time)
        for index in indices
        for sentence_index, topic, text in extract_statements(
            messages[index].text, _follows_work_question(messages, index)
        )
    ]
    if not statements:
        return []
    word_counts = Counter(
        word for index in indices for word in set(split_words(messages[index].text))
    )
    max_count = max(10, len(indices) // 30)  # a more frequent word identifies no subject
    scored_statements = []
    for statement in statements:
        counts = [word_counts[word] for word in statement.content_words]
        if min(counts, default=0) < statement.topic.min_mention_count:
            continue
        if statement.topic is LIKES and _is_reaction(messages, statement):
            continue
        support = [math.log(count) for count in counts if 0 < count <= max_count]
        has_proper_noun = _PROPER_NOUN.search(statement.text) and not statement.text.isupper()
        score = sum(support) / (len(support) + 1) + PROPER_NOUN_BONUS * bool(has_proper_noun)
        if statement.topic is WORK and _OCCUPATION_STATEMENT.search(statement.text):
            score += OCCUPATION_BONUS
        scored_statements.append(statement._replace(score=score))
    return scored_statements


def select_statements(statements: Sequence[Statement]) -> list[Statement]:
    """Return the best statement of each topic in `TOPICS` order, then the second best, etc."""
    ranked: list[tuple[int, Statement]] = []
    for topic in TOPICS:
        candidates = [statement for statement in statements if statement.topic is topic]
        times = [candidate.time for candidate in candidates if candidate.time]
        if topic.is_superseded and times:
            cutoff = max(times) - SUPERSESSION_INTERVAL
            candidates = [item for item in candidates if item.time is None or item.time >= cutoff]
        selected: list[Statement] = []
        for candidate in sorted(candidates, key=lambda item: (-item.score, -item.message_index)):
            if len(selected) == topic.max_lines:
                break
            if not any(is_duplicate(candidate, other) for other in selected):
                selected.append(candidate)
        ranked += enumerate(selected)
    return [statement for _, statement in sorted(ranked, key=lambda item: item[0])]


def is_duplicate(left: Statement, right: Statement) -> bool:
    """Return whether two statements have the same topic and share most of their content words."""
    left_words, right_words = left.content_words, right.content_words
    min_count = min(len(left_words), len(right_words))
    return left.topic is right.topic and len(left_words & right_words) > MAX_SIMILARITY * min_count


def _is_reaction(messages: Sequence[Message], statement: Statement) -> bool:
    """Return whether `statement` only repeats words that another person just used in a remark."""
    index = statement.message_index
    recent_words = {
        word
        for message in messages[max(index - REACTION_WINDOW, 0) : index]
        if message.person != messages[index].person and not is_question(message.text)
        for word in split_words(message.text)
    }
    return statement.content_words <= recent_words


def _follows_work_question(messages: Sequence[Message], index: int) -> bool:
    """Return whether another person asked about work directly before the message at `index`."""
    if index == 0 or messages[index].opens or messages[index - 1].person == messages[index].person:
        return False
    return bool(WORK_QUESTION.search(messages[index - 1].text.replace("’", "'")))


def _match_topic(clause: str, answers_work_question: bool) -> tuple[Topic, int] | None:
    """Return the topic whose pattern matches the start of `clause`, and the match's length."""
    for topic in TOPICS:
        match = topic.pattern.match(clause)
        if match:
            return topic, match.end()
    match = WORK_ANSWER.match(clause) if answers_work_question else None
    return (WORK, match.end()) if match else None


def _trim_clause(clause: str, min_length: int) -> str | None:
    """Return the longest self-contained prefix of `clause` that ends at a clause boundary."""
    statement = None
    for boundary in _CLAUSE_END.finditer(clause, min_length):
        prefix = clause[: boundary.start()].rstrip(" .!,;:")
        if len(prefix) > MAX_LINE_LENGTH or _CONTEXT_DEPENDENT.search(prefix):
            break
        statement = prefix
        is_list = re.match(r"(?:,| and) (?:\S+ ?){1,3}(?:$|[,.!]|and )", clause[boundary.start() :])
        if not is_list:
            break
    is_asked = is_question(clause) and not re.search(r"\b(?:you|u|wbu|hbu|yours)\b", clause)
    return None if is_asked else statement
