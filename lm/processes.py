"""Child processes that never outlive their parent, on every platform.

The parent holds the child's stdin open. When the parent exits for any reason, the pipe closes,
and the child exits on EOF.
"""

import asyncio
import json
import os
import signal
import sys
import threading
from asyncio.subprocess import PIPE, Process
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from lm.errors import CodedError, error_from_json

MAX_LINE_BYTES = 2**24
# Idle OpenMP threads spin-wait by default, which starves torch's active threads under load.
OPENMP_SPIN_ENV = {"GOMP_SPINCOUNT": "1000"}
# Without transparent huge pages, page faults take a sixth of a large model's run time on Linux.
HUGE_PAGES_ENV = {"THP_MEM_ALLOC_ENABLE": "1"}


async def start_child(
    module: str, *arguments: str, stdin_data: bytes = b"", env: Mapping[str, str] | None = None
) -> Process:
    """Start `python -m module --child`, and write `stdin_data` and a blank line to its stdin.

    `module` must call `attach_to_parent`. Paths in `arguments` must be absolute.
    """
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", module, "--child", *arguments),
        stdin=PIPE,
        stdout=PIPE,
        limit=MAX_LINE_BYTES,
        env={**OPENMP_SPIN_ENV, **HUGE_PAGES_ENV, **os.environ, **(env or {})},
        cwd=Path(__file__).parents[1],  # so that no file in the user's directory shadows a module
    )
    assert child.stdin
    child.stdin.write(stdin_data + b"\n")
    return child


async def run_child(module: str, *arguments: str) -> None:
    """Run `module` to completion. It must print nothing, or one `{"error": ...}` line."""
    child = await start_child(module, *arguments)
    try:
        assert child.stdout
        line = await child.stdout.readline()
        if line:
            raise error_from_json(json.loads(line)["error"])
        status = await child.wait()
        if status:
            raise CodedError("child_died", status=status)
    finally:
        await stop_child(child)


async def stop_child(child: Process) -> None:
    with suppress(ProcessLookupError):
        if child.returncode is None:
            child.kill()
    await child.wait()


def attach_to_parent() -> list[bytes]:
    """Return the stdin lines up to the first blank line, and exit when stdin is closed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl+C
    # On Windows, loading a library can block while a thread is reading descriptor 0.
    pipe = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    lines = []
    while (line := pipe.readline()) != b"\n":
        if not line.endswith(b"\n"):
            os._exit(1)
        lines.append(line)

    def exit_on_eof() -> None:
        os.read(pipe.fileno(), 1)
        os._exit(1)

    threading.Thread(target=exit_on_eof, daemon=True).start()
    return lines
