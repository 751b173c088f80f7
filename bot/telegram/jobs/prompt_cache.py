"""Maintains the worker's prefix caches: fills them for each new version, and erases live text.

`MemoryRetriever` erases them when history or a fact is no longer accessible. This job fills them
again after either erasure.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import NoReturn

from bot.clock import utc_now
from bot.conversation.responder import Responder
from bot.services import Services
from bot.store.casts import Cast, list_casts
from bot.store.chats import Chat
from bot.store.circles import list_grants
from bot.store.erasure_log import ErasureKind, LogEntry, encode_subject, list_log_entries
from bot.store.recent_messages import RecentMessage, get_latest_message_times
from bot.telegram.errors import run_with_error_logging
from lm.errors import UserError

POLL_INTERVAL_SECONDS = 5
logger = logging.getLogger(__name__)


class PromptCacheJob:
    """Polls, because another process can activate a version or erase data."""

    def __init__(self, services: Services) -> None:
        self._services = services
        # The (version name, cache clear count) of each cast at its last warm-up.
        self._warm_up_keys: dict[Cast, tuple[str, int]] = {}
        self._logged_errors: set[tuple[Cast, str]] = set()
        # For each (kind, subject) of the erasure log, the casts that may have cached its messages.
        self._casts_by_subject: defaultdict[tuple[ErasureKind, str], set[Cast]] = defaultdict(set)
        self._casts_to_clear: set[Cast] = set()
        self._start_time = utc_now()
        self._seen_entries: set[LogEntry] = set()

    def record_context(self, cast: Cast, chat: Chat, messages: Iterable[RecentMessage]) -> None:
        """Record that `messages` of `chat` are about to be sent to the worker."""
        for kind in ErasureKind.DENIAL, ErasureKind.CHAT:
            self._casts_by_subject[kind, encode_subject(chat_id=chat.chat_id)].add(cast)
        user_ids = set()
        for message in messages:
            user_ids |= {message.sender_id, message.quoted and message.quoted.sender_id}
        for user_id in filter(None, user_ids):
            self._casts_by_subject[ErasureKind.USER, encode_subject(user_id=user_id)].add(cast)

    async def run_forever(self) -> NoReturn:
        while True:
            await run_with_error_logging(self.clear_erased_contexts())
            await run_with_error_logging(self.warm_up_casts())
            await asyncio.sleep(POLL_INTERVAL_SECONDS)

    async def clear_erased_contexts(self) -> None:
        """Clear the cached prompts of each cast that was sent messages which are now erased."""
        entries = set(await list_log_entries(self._services.db, since=self._start_time))
        for kind, subject, _ in entries - self._seen_entries:
            self._casts_to_clear |= self._casts_by_subject.pop((kind, subject), set())
        self._seen_entries = entries
        for cast in list(self._casts_to_clear):
            await self._services.worker.clear_prefix_caches(cast.key)
            self._casts_to_clear.remove(cast)

    async def warm_up_casts(self) -> None:
        """Warm up each cast whose active version has changed, or whose cache has been cleared."""
        worker = self._services.worker
        for cast in await list_casts(self._services.db):
            try:
                version = await worker.get_active_version(cast.key)
                if version is None:
                    continue
                key = version.name, worker.cache_clear_counts[cast.key]
                if self._warm_up_keys.get(cast) != key:
                    self._warm_up_keys[cast] = key  # a failure is not retried
                    responder = await self._load_responder(cast)
                    await responder.warm_up()
            except UserError as error:
                if (cast, str(error)) not in self._logged_errors:
                    self._logged_errors.add((cast, str(error)))
                    logger.warning("Cast %s: %s", cast.name, error)

    async def _load_responder(self, cast: Cast) -> Responder:
        """Return the responder of the most recently active allowed chat, else of the terminal.

        Only one is warmed up, because the cache may be too small for several circles' prefixes.
        """
        times = await get_latest_message_times(self._services.db, cast)
        chat_ids = await list_grants(self._services.db, cast)
        for chat_id in sorted(chat_ids, key=lambda id_: times.get(id_, datetime.min), reverse=True):
            with suppress(UserError):  # the chat has been granted no persona or version
                return await Responder.load(self._services, cast, Chat(chat_id))
        return await Responder.load(self._services, cast)
