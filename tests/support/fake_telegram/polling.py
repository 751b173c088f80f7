"""The getUpdates handler. At most one long poll is active, and a new one terminates it."""

import asyncio
import contextlib
from collections.abc import Callable

from tests.support.fake_telegram.errors import Json, make_conflict_error
from tests.support.fake_telegram.state import ServerState

MAX_BATCH_SIZE = 100


class LongPollHandler:
    def __init__(self, state: ServerState) -> None:
        self._state = state
        self._wake_event = asyncio.Event()

    def wake_poll(self) -> None:
        self._wake_event.set()

    async def get_updates(self, params: Json, raise_if_failed: Callable[[], None]) -> list[Json]:
        """Long-poll for updates.

        Calls `raise_if_failed` on every wakeup, so that injected faults also affect an active poll.
        """
        state, loop = self._state, asyncio.get_running_loop()
        with state.lock:
            if state.webhook:
                raise make_conflict_error(
                    "can't use getUpdates method while webhook is active; "
                    "use deleteWebhook to delete the webhook first"
                )
            state.updates.allowed = params.get("allowed_updates", state.updates.allowed)
            state.updates.confirm_offset(params.get("offset", 0))
            state.lock.notify_all()

        self.wake_poll()
        wake_event = self._wake_event = asyncio.Event()
        limit = min(max(params.get("limit", MAX_BATCH_SIZE), 1), MAX_BATCH_SIZE)
        deadline = loop.time() + params.get("timeout", 0)
        while True:
            with state.lock:
                if self._wake_event is not wake_event:
                    raise make_conflict_error(
                        "terminated by other getUpdates request; "
                        "make sure that only one bot instance is running"
                    )
                if state.webhook:
                    raise make_conflict_error("terminated by setWebhook request")
                raise_if_failed()
                if state.updates.pending or loop.time() >= deadline:
                    return state.updates.deliver_batch(limit)
                wake_event.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await wake_event.wait()
