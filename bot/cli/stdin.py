"""Asynchronous reading of standard input."""

import asyncio
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import suppress

MAX_BUFFERED_LINES = 64


async def read_input_lines() -> AsyncIterator[str]:
    """Yield the lines of standard input.

    Reads on a daemon thread, because asyncio cannot poll a regular file or a Windows pipe.
    """
    loop = asyncio.get_running_loop()
    lines: asyncio.Queue[str | None] = asyncio.Queue()
    buffer_semaphore = threading.Semaphore(MAX_BUFFERED_LINES)

    def enqueue_lines() -> None:
        # Use a separate stream: a pending read holds the lock of sys.stdin, which blocks exit.
        stream = open(sys.stdin.fileno(), encoding="utf-8-sig", errors="replace", closefd=False)  # noqa: SIM115
        with suppress(RuntimeError):  # Raised once the event loop is closed.
            for line in stream:
                buffer_semaphore.acquire()
                loop.call_soon_threadsafe(lines.put_nowait, line)
            loop.call_soon_threadsafe(lines.put_nowait, None)

    threading.Thread(target=enqueue_lines, daemon=True).start()
    while True:
        line = await lines.get()
        if line is None:
            return
        buffer_semaphore.release()
        yield line
