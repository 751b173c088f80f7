"""Telegram's flood control. Rejected messages do not count toward the limits."""

import math
from collections import defaultdict, deque
from collections.abc import Callable

from tests.support.fake_telegram.errors import ApiError

# Telegram allows "short bursts" above one message per second, but documents no size.
BURST_SIZE = 5
MAX_GROUP_MESSAGES_PER_MINUTE = 20
MAX_MESSAGES_PER_SECOND = 30


class FloodControl:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._refilled_at: dict[int, float] = {}  # chat id -> time when its token bucket is full
        self._group_send_times: dict[int, deque[float]] = defaultdict(
            lambda: deque(maxlen=MAX_GROUP_MESSAGES_PER_MINUTE)
        )
        self._global_send_times: deque[float] = deque(maxlen=MAX_MESSAGES_PER_SECOND)

    def consume_send_quota(self, chat_id: int) -> None:
        """Record a message to `chat_id`, or raise ApiError 429 if it would exceed a limit."""
        now = self._clock()
        refilled_at = max(self._refilled_at.get(chat_id, now), now)
        windows = [(self._global_send_times, 1)]
        if chat_id < 0:
            windows.append((self._group_send_times[chat_id], 60))

        delays = [refilled_at - now - (BURST_SIZE - 1)]
        delays += [
            send_times[0] + window_seconds - now
            for send_times, window_seconds in windows
            if len(send_times) == send_times.maxlen
        ]
        retry_after = math.ceil(max(delays))
        if retry_after > 0:
            raise ApiError(
                429, f"Too Many Requests: retry after {retry_after}", {"retry_after": retry_after}
            )

        self._refilled_at[chat_id] = refilled_at + 1
        for send_times, _ in windows:
            send_times.append(now)
