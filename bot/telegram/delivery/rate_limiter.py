"""A sliding-window limiter for Telegram's rate limits, with a margin for network jitter."""

import asyncio
import time
from collections import deque
from typing import NamedTuple


class RateLimit(NamedTuple):
    max_messages: int
    window_seconds: float


CHAT_LIMIT = RateLimit(3, 3.0)
GROUP_LIMIT = RateLimit(20, 63.0)
# 25 per second, spread out: a delayed burst of 25 could arrive within a second of the next one.
GLOBAL_LIMIT = RateLimit(5, 0.2)
MAX_WINDOW_SECONDS = GROUP_LIMIT.window_seconds


class RateLimiter:
    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._global_send_times: deque[float] = deque(maxlen=GLOBAL_LIMIT.max_messages)
        self._chat_send_times: dict[int, deque[float]] = {}  # least recently used first

    def restore_history(self, sent_messages: list[tuple[int, float]]) -> None:
        """Record a previous run's `sent_messages`: (chat id, age in seconds), oldest first."""
        for chat_id, age_seconds in sent_messages:
            send_times = self._chat_send_times.setdefault(
                chat_id, deque(maxlen=GROUP_LIMIT.max_messages)
            )
            send_times.append(time.monotonic() - max(0, age_seconds))

    async def acquire_slot(self, chat_id: int) -> None:
        """Wait until one message may be sent to `chat_id`, and record it."""
        while self._enabled:
            delay = self.try_acquire(chat_id, time.monotonic())
            if not delay:
                return
            await asyncio.sleep(delay)

    def try_acquire(self, chat_id: int, now: float) -> float:
        """Record a message at time `now` and return 0, or return the seconds to wait."""
        chat_times = self._chat_send_times.get(chat_id) or deque(maxlen=GROUP_LIMIT.max_messages)
        windows = [(self._global_send_times, GLOBAL_LIMIT), (chat_times, CHAT_LIMIT)]
        if chat_id < 0:
            windows.append((chat_times, GROUP_LIMIT))
        available_at = now
        for send_times, limit in windows:
            if len(send_times) >= limit.max_messages:
                window_end = send_times[-limit.max_messages] + limit.window_seconds
                available_at = max(available_at, window_end)
        if available_at > now:
            return available_at - now
        self._global_send_times.append(now)
        chat_times.append(now)
        self._chat_send_times.pop(chat_id, None)
        self._chat_send_times[chat_id] = chat_times
        self._evict_idle_chats(now)
        return 0

    def _evict_idle_chats(self, now: float) -> None:
        while self._chat_send_times:
            chat_id, send_times = next(iter(self._chat_send_times.items()))
            if send_times[-1] >= now - MAX_WINDOW_SECONDS:
                return
            del self._chat_send_times[chat_id]
