"""A client that starts and supervises its own worker process."""

import asyncio
import json
import secrets
from asyncio.subprocess import Process
from contextlib import suppress
from http import HTTPStatus
from importlib.util import find_spec
from pathlib import Path

import aiohttp
from yarl import URL

from lm.processes import start_child, stop_child
from lm.schema import (
    SECRET_VARIABLE,
)
from lm.worker.client import RESPONSE_TIMEOUT_SECONDS, WorkerClient, WorkerError

HEALTH_CHECK_INTERVAL_SECONDS = 20


class LocalWorker(WorkerClient):
    """Starts a worker process on first use, and restarts it if it exits or hangs."""

    def __init__(
        self,
        models_directory: Path,
        secret: str | None = None,
        host: str = "127.0.0.1",
        port: int = 0,
    ) -> None:
        self._secret = secret or secrets.token_urlsafe()
        super().__init__("", self._secret)
        self._arguments = f"--models={models_directory}", f"--host={host}"
        self._port = port
        self._start_lock = asyncio.Lock()
        self._process: Process | None = None

    async def aclose(self) -> None:
        await super().aclose()
        await self._stop_process()

    async def get_url(self) -> str:
        """Return the worker's URL, starting the process first if it is not running."""
        async with self._start_lock:
            if self._process is None or self._process.returncode is not None:
                if not find_spec("torch"):
                    raise WorkerError("worker_needs_torch")
                environment = {SECRET_VARIABLE: self._secret}
                arguments = *self._arguments, f"--port={self._port}"
                self._process = await start_child("lm.worker", *arguments, env=environment)
                self._url = ""
            if not self._url:
                self._url = await self._read_url(self._process)
            return self._url

    async def supervise_process(self) -> bool:
        """Wait until the worker process exits. Return True if it hung and was killed."""
        assert self._process
        self._port = URL(self._url).port or 0  # a restarted worker must keep the same URL
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._process.wait(), HEALTH_CHECK_INTERVAL_SECONDS)
                return False
            if await self._is_hung():
                await self._stop_process()
                return True

    async def _read_url(self, process: Process) -> str:
        """Return the URL that `process` prints when ready, or raise its startup error."""
        assert process.stdout
        line = (await process.stdout.readline()).decode().strip()
        if line.startswith("http"):
            return line
        await self._stop_process()
        if line.startswith("{"):
            raise WorkerError.from_json(json.loads(line)["error"])
        raise WorkerError("worker_not_started")

    async def _is_hung(self) -> bool:
        """Return whether `/health` times out or returns HTTP 503."""
        timeout = aiohttp.ClientTimeout(RESPONSE_TIMEOUT_SECONDS)
        try:
            async with self._session.get(f"{self._url}/health", timeout=timeout) as response:
                return response.status == HTTPStatus.SERVICE_UNAVAILABLE
        except TimeoutError:
            return True
        except aiohttp.ClientError:
            return False

    async def _stop_process(self) -> None:
        if self._process:
            await stop_child(self._process)

    async def _on_timeout(self) -> None:
        await self._stop_process()
