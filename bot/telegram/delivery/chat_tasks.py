"""Runs one task per chat with pending work: sequential within a chat, concurrent across chats."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable

RETRY_DELAY_SECONDS = 5
logger = logging.getLogger(__name__)


class ChatTasks:
    """Calls `process_chat(chat_id)`, which must process all stored work of that chat."""

    def __init__(
        self, task_group: asyncio.TaskGroup, process_chat: Callable[[int], Awaitable[None]]
    ) -> None:
        self._task_group = task_group
        self._process_chat = process_chat
        self._running_tasks: dict[int, asyncio.Task[None]] = {}
        self._pending_chat_ids: set[int] = set()

    def notify_chats(self, chat_ids: Iterable[int]) -> None:
        """Mark `chat_ids` as having new work, and start a task for each that has none."""
        for chat_id in chat_ids:
            self._pending_chat_ids.add(chat_id)
            if chat_id not in self._running_tasks:
                self._running_tasks[chat_id] = self._task_group.create_task(self._run_chat(chat_id))

    async def wait_until_idle(self, chat_id: int) -> None:
        task = self._running_tasks.get(chat_id)
        if task:
            await asyncio.wait([task])

    async def _run_chat(self, chat_id: int) -> None:
        while chat_id in self._pending_chat_ids:
            self._pending_chat_ids.remove(chat_id)
            try:
                await self._process_chat(chat_id)
            except Exception:  # such as a full disk; handler exceptions are caught earlier
                logger.exception("Cannot go on in chat %s; trying again.", chat_id)
                self._pending_chat_ids.add(chat_id)
                await asyncio.sleep(RETRY_DELAY_SECONDS)
        del self._running_tasks[chat_id]
