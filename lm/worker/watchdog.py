"""Distinguishes a hung compute thread from one that is running a long step, such as a load."""

import time
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager

STALL_TIMEOUT_SECONDS = 100  # for a step that uses no CPU time
STEP_TIMEOUT_SECONDS = 3600  # for any step, because waiting on a hung GPU does use CPU time
MIN_CPU_SECONDS = 0.05  # CPU time that counts as progress


class Watchdog:
    """Queues a no-op probe on `executor`, and tracks how long it stays pending."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._probe: Future[None] | None = None
        self._probe_submitted_at = 0.0
        self._last_progress_at = 0.0
        self._last_cpu_seconds = 0.0
        self._suspension_count = 0

    def is_hung(self) -> bool:
        """Return whether the current step has exceeded a timeout.

        Call this periodically from the event loop thread, whose own CPU time is excluded.
        """
        now = time.monotonic()
        cpu_seconds = time.process_time() - time.thread_time()
        is_new_step = self._probe is None or self._probe.done()
        if is_new_step:
            self._probe = self._executor.submit(lambda: None)
        if is_new_step or self._suspension_count:
            self._probe_submitted_at = now
        if is_new_step or cpu_seconds - self._last_cpu_seconds > MIN_CPU_SECONDS:
            self._last_progress_at = now
            self._last_cpu_seconds = cpu_seconds
        is_stalled = now - self._last_progress_at > STALL_TIMEOUT_SECONDS
        return is_stalled or now - self._probe_submitted_at > STEP_TIMEOUT_SECONDS

    @contextmanager
    def suspend_step_timeout(self) -> Iterator[None]:
        """Disable STEP_TIMEOUT_SECONDS around a step whose duration grows with its input."""
        self._suspension_count += 1
        try:
            yield
        finally:
            self._suspension_count -= 1
