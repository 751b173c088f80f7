"""Retrieves the memories and the primer for a reply.

The history is cached in this process, and validated against the database on every use.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from bot.config import Settings
from bot.memory.history_cache import HistoryCache
from bot.memory.indexing import NO_ENCODER
from bot.store.casts import Cast
from bot.store.chats import Chat
from bot.store.database import Database
from bot.store.facts import Fact, list_facts
from bot.store.memories import HistoryState, get_member_texts, read_history_state
from bot.store.people import Person
from lm.errors import UserError
from lm.memory.index import EmbeddingArray, unpack_embeddings
from lm.memory.selection import MemoryLookup, build_query, get_last_burst
from lm.redaction.redactor import CachingRedactor
from lm.schema import Memory, Message
from lm.transcript import redact_messages
from lm.worker.client import WorkerClient, WorkerConnectionError

VISIBLE_MESSAGE_COUNT = 10  # Trailing context messages, which are already in the prompt.
MAX_CACHED_VECTORS = 50_000  # Live messages and facts, so that a turn embeds only new text.
EVICTION_INTERVAL_SECONDS = 5
log = logging.getLogger(__name__)


class RecallScope(NamedTuple):
    """The cast and chat of a reply, which determine the history that may be retrieved."""

    cast: Cast
    chat: Chat | None = None  # None means the terminal.
    selected_chat_ids: frozenset[int] | None = None  # Imported chats that override the circle.


class MemoryRetriever:
    def __init__(self, settings: Settings, db: Database, worker: WorkerClient) -> None:
        self._settings = settings
        self._db = db
        self._worker = worker
        self._redactor = CachingRedactor(settings.privacy.terms)
        self._history_caches: dict[Cast, HistoryCache] = {}
        self._load_locks: defaultdict[Cast, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._vector_cache: dict[int, bytes] = {}  # Keyed by hash((encoder, text)).
        # The senders and the facts whose text may be in the worker's prefix cache.
        self._prompted_sender_ids: defaultdict[RecallScope, set[int]] = defaultdict(set)
        self._prompted_fact_ids: defaultdict[RecallScope, set[int]] = defaultdict(set)
        self._eviction_task: asyncio.Task[None] | None = None
        self._has_warned = False

    async def list_accessible_messages(self, scope: RecallScope) -> list[Message]:
        """Return the redacted history that `scope` may access, grouped by chat, oldest first."""
        if not self._settings.memory.enabled:
            return []
        history_cache, circle = await self.load_history(scope)
        return [
            history_cache.messages[index]
            for index in np.flatnonzero(history_cache.get_circle_mask(circle))
        ]

    async def retrieve_memories(
        self,
        scope: RecallScope,
        context: Sequence[Message],
        speakers: Collection[Person],
        personas: Collection[Person],
    ) -> tuple[list[Memory], list[Message]]:
        """Return the memories of `speakers`, most relevant first, and a primer for `personas`."""
        if not self._settings.memory.enabled:
            return [], []
        lookup = await self._build_lookup(scope, context, speakers)
        encoder = await self._get_encoder(scope.cast)
        while True:
            vectors = await self._embed_texts(encoder, lookup.texts) if lookup else None
            # Load after embedding, because the history may change during the worker call.
            history_cache, circle = await self.load_history(scope)
            if history_cache.state.encoder == encoder:
                break
            encoder = history_cache.state.encoder

        def search_history() -> tuple[list[Memory], list[Message]]:
            memories: list[Memory] = []
            if lookup:
                speaker_ids = [speaker.id for speaker in speakers]
                memories = lookup.search_memories(
                    history_cache.index, history_cache.get_circle_mask(circle), speaker_ids, vectors
                )
            persona_ids = tuple(persona.id for persona in personas)
            return memories, history_cache.get_primer(circle, persona_ids)

        if circle:
            sender_ids = _get_accessible_sender_ids(history_cache.state, circle)
            self._prompted_sender_ids[scope] |= sender_ids
        return await asyncio.to_thread(search_history)

    async def list_redacted_facts(
        self, scope: RecallScope, person_ids: Collection[int]
    ) -> list[Fact]:
        """Return the facts of `person_ids` that are visible in `scope`, oldest first."""
        visible_facts = await list_facts(self._db, scope.cast, scope.chat)
        facts = [fact for fact in visible_facts if fact.person_id in person_ids]
        if not facts:
            return []
        self._prompted_fact_ids[scope].update(fact.id for fact in facts)
        self._start_eviction_task()
        texts = await asyncio.to_thread(self._redactor.redact_all, [fact.text for fact in facts])
        return [fact._replace(text=text) for fact, text in zip(facts, texts, strict=True)]

    async def warm_up(self, scope: RecallScope) -> None:
        """Preload the history and the encoder, to reduce the latency of the first reply."""
        if self._settings.memory.enabled:
            encoder = await self._get_encoder(scope.cast)
            await asyncio.gather(self.load_history(scope), self._embed_texts(encoder, [""]))

    async def aclose(self) -> None:
        if self._eviction_task:
            self._eviction_task.cancel()
            await asyncio.wait([self._eviction_task])

    def _start_eviction_task(self) -> None:
        if self._eviction_task is None:
            self._eviction_task = asyncio.create_task(self._evict_stale_periodically())

    async def _evict_stale_periodically(self) -> None:
        """Evict stale caches on a timer, so erased text is released without another request."""
        while True:
            await asyncio.sleep(EVICTION_INTERVAL_SECONDS)
            for cast in list(self._history_caches):
                state, _ = await read_history_state(self._db, cast)
                self._evict_if_stale(cast, state)
            await self._clear_revoked_prefixes()

    async def _clear_revoked_prefixes(self) -> None:
        """Have the worker erase its cached prompts if one has text that is no longer accessible."""
        for scope in {*self._prompted_sender_ids, *self._prompted_fact_ids}:
            state, circle = await read_history_state(self._db, scope.cast, scope.chat)
            sender_ids = _get_accessible_sender_ids(state, scope.selected_chat_ids or circle)
            fact_ids = {fact.id for fact in await list_facts(self._db, scope.cast, scope.chat)}
            if (
                self._prompted_sender_ids[scope] <= sender_ids
                and self._prompted_fact_ids[scope] <= fact_ids
            ):
                continue
            with suppress(UserError):  # The worker is unreachable, so retry at the next interval.
                await self._worker.clear_prefix_caches(scope.cast.key)
                self._prompted_sender_ids.pop(scope, None)
                self._prompted_fact_ids.pop(scope, None)

    def _evict_if_stale(self, cast: Cast, state: HistoryState) -> None:
        history_cache = self._history_caches.get(cast)
        if history_cache and history_cache.state != state:
            del self._history_caches[cast]
            self._vector_cache = {}
            self._redactor = CachingRedactor(self._settings.privacy.terms)

    async def load_history(self, scope: RecallScope) -> tuple[HistoryCache, frozenset[int]]:
        """Return the history and circle of `scope`. An empty circle skips reading the history."""
        cast = scope.cast
        while True:  # Revalidate, because the history may change while it is loaded.
            state, circle = await read_history_state(self._db, cast, scope.chat)
            self._evict_if_stale(cast, state)
            circle = scope.selected_chat_ids or circle
            if not circle:
                return HistoryCache(state, [], ()), circle
            history_cache = self._history_caches.get(cast)
            if history_cache:
                return history_cache, circle
            async with self._load_locks[cast]:
                if cast not in self._history_caches:
                    history_cache = await HistoryCache.load_from_database(
                        self._db, cast, self._settings.privacy.terms
                    )
                    await asyncio.to_thread(getattr, history_cache, "index")
                    self._history_caches[cast] = history_cache
                    self._start_eviction_task()

    async def _get_encoder(self, cast: Cast) -> str | None:
        """Return the encoder of `cast`, from the possibly stale cache if there is one."""
        history_cache = self._history_caches.get(cast)
        if history_cache:
            return history_cache.state.encoder
        state, _ = await read_history_state(self._db, cast)
        return state.encoder

    async def _build_lookup(
        self, scope: RecallScope, context: Sequence[Message], speakers: Collection[Person]
    ) -> MemoryLookup | None:
        """Return the lookup for `context`, or None if its last message needs no retrieval."""
        redacted_context = await asyncio.to_thread(redact_messages, context, self._redactor)
        query = build_query(redacted_context, [speaker.name for speaker in speakers])
        if not query:
            return None
        facts = await self.list_redacted_facts(scope, {speaker.id for speaker in speakers})
        fact_messages = [Message(fact.person_id, fact.text, opens=True) for fact in facts]
        member_indices = await self._find_member_message_indices(scope, context)
        earlier_messages = [
            redacted_context[index]._replace(opens=True, quote=None) for index in member_indices
        ]
        visible_texts = [message.text for message in redacted_context[-VISIBLE_MESSAGE_COUNT:]]
        return MemoryLookup(query, fact_messages, earlier_messages, visible_texts)

    async def _find_member_message_indices(
        self, scope: RecallScope, context: Sequence[Message]
    ) -> list[int]:
        """Return the indices in `context` of members' messages before the last burst.

        The bot's messages are excluded, because they may contain fabricated facts.
        """
        earlier_messages = list(enumerate(context[: -len(get_last_burst(context))]))
        if not earlier_messages:
            return []
        if scope.chat is None:
            return [
                index
                for index, message in earlier_messages
                if message.person in (None, context[-1].person)
            ]
        texts = await get_member_texts(self._db, scope.cast, scope.chat)
        return [index for index, message in earlier_messages if message.text in texts]

    async def _embed_texts(self, encoder: str | None, texts: list[str]) -> EmbeddingArray | None:
        """Return the embeddings of `texts`, or None to fall back to keyword search."""
        if encoder is None or self._settings.memory.encoder == NO_ENCODER:
            return None
        if len(self._vector_cache) > MAX_CACHED_VECTORS:
            self._vector_cache = {}
        cached_vectors = self._vector_cache
        keys = [hash((encoder, text)) for text in texts]
        uncached_texts = {
            key: text for key, text in zip(keys, texts, strict=True) if key not in cached_vectors
        }
        if uncached_texts:
            try:
                vectors = await self._worker.embed_texts(encoder, list(uncached_texts.values()))
            except WorkerConnectionError:
                raise
            except UserError as error:
                if not self._has_warned:
                    log.warning("Memory goes by words alone. %s", error)
                self._has_warned = True
                return None
            cached_vectors.update(zip(uncached_texts, vectors, strict=True))
        return unpack_embeddings([cached_vectors[key] for key in keys])


def _get_accessible_sender_ids(state: HistoryState, circle: frozenset[int]) -> set[int]:
    return {
        sender_id
        for sender_id, chat_id, _, is_hidden in state.senders
        if chat_id in circle and not is_hidden
    }
