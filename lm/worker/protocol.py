"""The worker's private wire protocol. Every request needs the bearer secret, on loopback too.

Requests that return immediately are plain HTTP. An *operation* (load, reply, embed, train and so
on) has no upper bound on its duration, so it runs over its own WebSocket, whose heartbeat lets
both sides detect a half-open connection:

1. The client sends the request body as binary frames, followed by an empty frame.
2. The server sends any number of `{"progress": ...}` text frames, followed by one of:
   `{"result": ...}`, a binary frame (a binary result), `{"error": ...}` (a `UserError`), or
   `{"status": ...}` (HTTP 500 for an unexpected exception, 503 for a hung compute thread).
3. The client closes the WebSocket. Closing it earlier cancels the operation.
"""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from aiohttp import WSMsgType, web

from lm.errors import UserError, error_to_json

MAX_REQUEST_BYTES = 2**30
# aiohttp pings after this much inactivity, and waits half as long again for the pong.
HEARTBEAT_SECONDS = 100
HANG_CHECK_INTERVAL_SECONDS = 20
log = logging.getLogger(__name__)


class OperationChannel:
    """The server side of one operation's WebSocket."""

    def __init__(self, request: web.Request) -> None:
        self.request = request
        self.is_closed = False
        self._socket = web.WebSocketResponse(heartbeat=HEARTBEAT_SECONDS)
        self._body = bytearray()
        self._body_received = asyncio.Event()

    async def read_body(self) -> bytes:
        await self._body_received.wait()
        return bytes(self._body)

    async def read_json(self) -> Any:
        return json.loads(await self.read_body())

    async def send_frame(self, frame: dict[str, Any] | bytes) -> None:
        """Send a dict as a JSON text frame, or bytes as a binary frame."""
        with suppress(ConnectionError):  # `serve_operation` handles the disconnect
            if isinstance(frame, bytes):
                await self._socket.send_bytes(frame)
            else:
                await self._socket.send_json(frame)

    async def serve_operation(
        self, operation: "Operation", is_hung: Callable[[], bool]
    ) -> web.WebSocketResponse:
        """Run `operation`, and cancel it if the client disconnects or misses a heartbeat."""
        await self._socket.prepare(self.request)
        tasks = [
            asyncio.create_task(self._run_operation(operation)),
            asyncio.create_task(self._report_hang(is_hung)),
        ]
        try:
            await self._receive_until_closed()
        finally:
            self.is_closed = True
            for task in tasks:
                task.cancel()
            # Unlike a TaskGroup, `wait` does not interrupt their cleanup if it is cancelled too.
            await asyncio.wait(tasks)
        return self._socket

    async def _receive_until_closed(self) -> None:
        async for frame in self._socket:
            if frame.type != WSMsgType.BINARY or len(self._body) > MAX_REQUEST_BYTES:
                break
            if frame.data:
                self._body += frame.data
            else:
                self._body_received.set()
        if isinstance(self._socket.exception(), TimeoutError):
            log.warning("The client missed a heartbeat. Cancelling %s.", self.request.path)

    async def _run_operation(self, operation: "Operation") -> None:
        try:
            result = await operation(self)
            await self.send_frame(result if isinstance(result, bytes) else {"result": result})
        except UserError as error:
            await self.send_frame({"error": error_to_json(error)})
        except Exception:
            log.exception("Operation %s failed.", self.request.path)
            await self.send_frame({"status": HTTPStatus.INTERNAL_SERVER_ERROR})

    async def _report_hang(self, is_hung: Callable[[], bool]) -> None:
        while True:
            await asyncio.sleep(HANG_CHECK_INTERVAL_SECONDS)
            if is_hung():
                await self.send_frame({"status": HTTPStatus.SERVICE_UNAVAILABLE})
                return


type Operation = Callable[[OperationChannel], Awaitable[Any]]
