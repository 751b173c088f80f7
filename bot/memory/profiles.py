"""Builds each persona's profile from their messages in a chat's circle, and from told facts.

No profile is stored. It is derived from the redacted history cache and is dropped with it, so
circles, redaction and erasure apply to it as they do to memories.
"""

import asyncio
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from bot.config import Settings
from bot.memory.history_cache import HistoryCache
from bot.memory.retriever import MemoryRetriever, RecallScope
from bot.store.database import Database
from bot.store.facts import Fact, add_fact, delete_fact, list_facts
from bot.store.people import Person
from bot.store.profiles import ProfileLine, SentenceRef, add_exclusions, read_exclusions
from lm.errors import CodedError
from lm.memory.profile import (
    MAX_LINE_LENGTH,
    Statement,
    extract_statements,
    find_statements,
    is_duplicate,
    select_statements,
)
from lm.memory.profile_patterns import WORK

MAX_PROMPT_PERSONAS = 8
MAX_FACT_LINES = 6  # older facts are retrieved as memories only
MAX_HISTORY_LINES = 8

type _StatementCache = dict[tuple[frozenset[int], int], list[Statement]]  # by (circle, person id)


class ProfileService:
    def __init__(self, settings: Settings, db: Database, retriever: MemoryRetriever) -> None:
        self._settings = settings
        self._db = db
        self._retriever = retriever
        self._statement_caches: WeakKeyDictionary[HistoryCache, _StatementCache] = (
            WeakKeyDictionary()
        )

    async def get_prompt_profiles(
        self, scope: RecallScope, personas: Sequence[Person]
    ) -> dict[int, list[str]]:
        """Return the non-empty profiles of the first `personas`, for `ReplyRequest.profiles`."""
        profiles = await self._build_profiles(scope, personas[:MAX_PROMPT_PERSONAS])
        return {
            person_id: [line.text for line in lines]
            for person_id, lines in profiles.items()
            if lines
        }

    async def get_profile(self, scope: RecallScope, persona: Person) -> list[ProfileLine]:
        return (await self._build_profiles(scope, [persona]))[persona.id]

    async def _build_profiles(
        self, scope: RecallScope, personas: Sequence[Person]
    ) -> dict[int, list[ProfileLine]]:
        """Return the lines of each of `personas` by person id, the most important first."""
        profiles: dict[int, list[ProfileLine]] = {persona.id: [] for persona in personas}
        if not self._settings.memory.enabled:
            return profiles
        history_cache, circle = await self._retriever.load_history(scope)
        exclusions = await read_exclusions(self._db)
        facts = await self._retriever.list_redacted_facts(scope, profiles)
        for person_id in profiles:
            statements = await self._get_statements(history_cache, circle, person_id)
            included = [
                statement
                for statement in statements
                if _get_sentence_ref(history_cache, statement) not in exclusions
            ]
            own_facts = [fact for fact in facts if fact.person_id == person_id]
            profiles[person_id] = _merge_lines(history_cache, included, own_facts)
        return profiles

    async def add_line(
        self, scope: RecallScope, persona: Person, text: str, teller_id: int | None = None
    ) -> None:
        """Store `text` as a fact of `persona`, visible only in `scope.chat`. Idempotent."""
        text = " ".join(text.split())
        if not 0 < len(text) <= MAX_LINE_LENGTH:
            raise CodedError("profile_line_length", most=MAX_LINE_LENGTH)
        facts = await list_facts(self._db, scope.cast, scope.chat)
        own_facts = [fact for fact in facts if fact.person_id == persona.id]
        if all(fact.text != text for fact in own_facts[-MAX_FACT_LINES:]):
            await add_fact(self._db, persona, text=text, chat=scope.chat, teller_id=teller_id)

    async def delete_line(
        self, scope: RecallScope, persona: Person, source: SentenceRef | int
    ) -> ProfileLine | None:
        """Delete and return the line with `source`, or return None if there is no such line.

        A fact is deleted. A sentence, and each repetition of it in any imported chat, is only
        excluded from profiles, and stays in the history.
        """
        lines = await self.get_profile(scope, persona)
        line = next((line for line in lines if line.source == source), None)
        if line is None:
            return None
        if isinstance(source, int):
            await delete_fact(self._db, scope.cast, scope.chat, source)
            return line
        history_cache, _ = await self._retriever.load_history(scope)
        all_chat_ids = frozenset(chat_id for _, chat_id, _, _ in history_cache.state.senders)
        statements = {
            _get_sentence_ref(history_cache, statement): statement
            for statement in await self._get_statements(history_cache, all_chat_ids, persona.id)
        }
        if source not in statements:  # erased concurrently
            return None
        repetitions = [
            sentence
            for sentence, statement in statements.items()
            if is_duplicate(statement, statements[source])
        ]
        await add_exclusions(self._db, scope.cast, {source, *repetitions})
        return line

    async def _get_statements(
        self, history_cache: HistoryCache, circle: frozenset[int], person_id: int
    ) -> list[Statement]:
        statement_cache = self._statement_caches.setdefault(history_cache, {})
        if circle and (circle, person_id) not in statement_cache:
            mask = history_cache.get_circle_mask(circle) & (history_cache.index.people == person_id)
            statement_cache[circle, person_id] = await asyncio.to_thread(
                find_statements, history_cache.messages, np.flatnonzero(mask).tolist()
            )
        return statement_cache.get((circle, person_id), [])


def _get_sentence_ref(history_cache: HistoryCache, statement: Statement) -> SentenceRef:
    return SentenceRef(history_cache.message_ids[statement.message_index], statement.sentence_index)


def _merge_lines(
    history_cache: HistoryCache, statements: Sequence[Statement], facts: Sequence[Fact]
) -> list[ProfileLine]:
    """Return a line about work, then the newest `facts`, then the other selected `statements`.

    A fact about a topic such as work or home replaces the history's statements about it. A fact
    over MAX_LINE_LENGTH comes last, so that it cannot use up the prompt's token budget.
    """
    work_lines, fact_lines, long_lines = [], [], []
    told_topics = set()
    for fact in reversed(facts[-MAX_FACT_LINES:]):
        line = ProfileLine(fact.text, fact.id)
        topics = {topic for _, topic, _ in extract_statements(fact.text)}
        told_topics |= {topic for topic in topics if topic.is_superseded}
        if len(fact.text) > MAX_LINE_LENGTH:
            long_lines.append(line)
        elif WORK in topics:
            work_lines.append(line)
        else:
            fact_lines.append(line)
    history_lines = []
    selected = select_statements([item for item in statements if item.topic not in told_topics])
    for statement in selected[:MAX_HISTORY_LINES]:
        line = ProfileLine(statement.text, _get_sentence_ref(history_cache, statement))
        if statement.topic is WORK and not work_lines:
            work_lines.append(line)
        else:
            history_lines.append(line)
    return work_lines + fact_lines + history_lines + long_lines
