"""The client for a worker at a known URL.

`lm.worker.protocol` describes the wire format.
"""

import asyncio
import json
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict
from http import HTTPStatus
from typing import Any

import aiohttp
from aiohttp import ClientWebSocketResponse, WSMsgType

from lm.errors import CodedError, UserError, error_from_json
from lm.schema import (
    History,
    Message,
    ModelVersion,
    ReplyRequest,
    ScoreResult,
    TrainingProgress,
    TrainRequest,
)

# An operation has no timeout while the worker answers pings. aiohttp pings after this much
# inactivity, and waits half as long again for the pong.
HEARTBEAT_SECONDS = 80
RESPONSE_TIMEOUT_SECONDS = 100  # for a plain request, a handshake or the upload of one chunk
CONNECT_TIMEOUT_SECONDS = 10
CLOSE_TIMEOUT_SECONDS = 1
MAX_CONCURRENT_REQUESTS = 100
UPLOAD_CHUNK_BYTES = 2**16  # small enough that pings are not delayed by an upload on a slow link


class WorkerError(CodedError):
    """The worker is unreachable, or failed to handle a request."""


class WorkerConnectionError(WorkerError):
    """The request or the response was not delivered. Retrying adds no load to the worker."""


class WorkerClient:
    def __init__(self, url: str, secret: str) -> None:
        self._url = url.rstrip("/")
        self.cache_clear_counts: Counter[str] = Counter()  # `clear_prefix_caches` calls, by cast
        # Not the connector's limit: time spent queued there would count towards the timeouts.
        self._request_semaphore = asyncio.Semaphore(MAX_CONCURRENT_REQUESTS)
        self._session = aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {secret}"},
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT_SECONDS),
        )

    async def aclose(self) -> None:
        await self._session.close()

    async def get_url(self) -> str:
        return self._url

    async def get_active_version(self, cast: str) -> ModelVersion | None:
        body = await self._request_json("GET", f"/casts/{cast}/active")
        return ModelVersion.from_json(body) if body else None

    async def get_active_if_valid(self, cast: str) -> ModelVersion | None:
        """Return the active version, or None if it is damaged, so that it can still be replaced."""
        try:
            return await self.get_active_version(cast)
        except WorkerError:
            raise
        except UserError:
            return None

    async def activate_version(self, cast: str, version: str) -> None:
        await self._call_operation(f"/casts/{cast}/versions/{version}/activate")

    async def list_versions(self, cast: str) -> list[ModelVersion]:
        """Return the valid versions of `cast`, oldest first."""
        rows = await self._request_json("GET", f"/casts/{cast}/versions")
        return [ModelVersion.from_json(row) for row in rows]

    async def delete_version(self, cast: str, version: str) -> None:
        """Delete `version`. If it was active, `cast` is left with no active version."""
        await self._request_json("DELETE", f"/casts/{cast}/versions/{version}")

    async def erase_people(self, cast: str, remaining_ids: list[int]) -> list[str]:
        """Delete every version that may have been trained on a person not in `remaining_ids`.

        Return the names of unknown files in the cast's directory, which are not deleted.
        """
        return list(await self._request_json("POST", f"/casts/{cast}/forget", remaining_ids))

    async def get_loss_curve(self, cast: str, version: str) -> bytes:
        """Return the loss curve of `version` as PNG bytes."""
        return await self._request_bytes("GET", f"/casts/{cast}/versions/{version}/loss.png")

    async def describe_hardware(self) -> str:
        """Return a human-readable description of the worker's compute device."""
        return str(await self._call_operation("/hardware"))

    async def load_active_version(self, cast: str) -> None:
        """Load the active version now, so that the first reply does not wait for it."""
        await self._call_operation(f"/casts/{cast}/load")

    async def fetch_encoder(self, encoder: str) -> None:
        await self._call_operation("/encoder", encoder)

    async def embed_texts(self, encoder: str, texts: list[str]) -> list[bytes]:
        """Return one int8 embedding for each of `texts`."""
        packed = await self._call_operation("/embed", {"encoder": encoder, "texts": texts})
        dimension = len(packed) // len(texts)
        return [packed[start : start + dimension] for start in range(0, len(packed), dimension)]

    async def prefill(self, cast: str, request: ReplyRequest) -> None:
        """Add the prompt of `request` to the model's prefix cache, without generating text."""
        await self._call_operation(f"/casts/{cast}/prefill", request.to_json())

    async def clear_prefix_caches(self, cast: str) -> None:
        """Erase the cached prompts of `cast`, which contain private text."""
        await self._call_operation(f"/casts/{cast}/clear")
        self.cache_clear_counts[cast] += 1

    async def reply(self, cast: str, request: ReplyRequest) -> list[Message]:
        rows = await self._call_operation(f"/casts/{cast}/reply", request.to_json())
        return [Message.from_json(row) for row in rows]

    async def score_messages(
        self, cast: str, context: list[Message], messages: list[Message]
    ) -> ScoreResult:
        body = {
            "context": [message.to_json() for message in context],
            "messages": [message.to_json() for message in messages],
        }
        return ScoreResult(**await self._call_operation(f"/casts/{cast}/score", body))

    async def train_version(
        self,
        cast: str,
        history: History,
        request: TrainRequest,
        deadline: float,
        on_progress: Callable[[TrainingProgress], None],
    ) -> ModelVersion:
        """Train a version by `deadline` (a `time.monotonic` value), without activating it."""
        snapshot, _ = await asyncio.gather(asyncio.to_thread(history.to_snapshot), self.get_url())
        minutes = (deadline - time.monotonic()) / 60
        body = json.dumps(asdict(request)).encode() + b"\n" + snapshot
        path = f"/casts/{cast}/train?minutes={minutes:f}"
        last_line = await self._run_operation(path, body, on_progress)
        match json.loads(last_line or b"null"):
            case {"version": version}:
                return ModelVersion.from_json(version)
            case {"error": error}:
                raise error_from_json(error)
        raise WorkerError("training_died")

    async def _request_json(self, method: str, path: str, body: Any = None) -> Any:
        return json.loads(await self._request_bytes(method, path, body))

    async def _request_bytes(self, method: str, path: str, body: Any = None) -> bytes:
        """Send a plain HTTP request with the JSON `body`, and return the response body."""
        timeout = aiohttp.ClientTimeout(
            sock_connect=CONNECT_TIMEOUT_SECONDS, sock_read=RESPONSE_TIMEOUT_SECONDS
        )
        async with self._request_semaphore, self._translate_connection_errors():
            url = await self.get_url() + path
            async with self._session.request(method, url, json=body, timeout=timeout) as response:
                is_json = response.content_type == "application/json"
                if response.status == HTTPStatus.BAD_REQUEST and is_json:
                    raise error_from_json((await response.json())["error"])
                if not response.ok:
                    raise _create_status_error(response.status)
                return await response.read()

    async def _call_operation(self, path: str, body: Any = None) -> Any:
        return await self._run_operation(path, json.dumps(body).encode(), lambda _: None)

    async def _run_operation(
        self, path: str, body: bytes, on_progress: Callable[[TrainingProgress], None]
    ) -> Any:
        """Run the operation at `path` over a new WebSocket, and return its result."""
        async with self._request_semaphore, self._translate_connection_errors():
            url = await self.get_url() + path
            async with asyncio.timeout(RESPONSE_TIMEOUT_SECONDS):
                socket = await self._session.ws_connect(
                    url, heartbeat=HEARTBEAT_SECONDS, max_msg_size=0
                )
            try:
                await _send_body(socket, body)
                return await _receive_result(socket, on_progress)
            finally:
                with suppress(TimeoutError):
                    await asyncio.wait_for(socket.close(), CLOSE_TIMEOUT_SECONDS)

    @asynccontextmanager
    async def _translate_connection_errors(self) -> AsyncIterator[None]:
        try:
            yield
        except TimeoutError:
            await self._on_timeout()
            raise WorkerConnectionError("worker_silent") from None
        except aiohttp.WSServerHandshakeError as error:
            raise _create_status_error(error.status) from None
        except (aiohttp.ClientError, ConnectionError):
            raise WorkerConnectionError("worker_unreachable") from None

    async def _on_timeout(self) -> None:
        """Handle a hung worker. Does nothing here, because a remote worker cannot be restarted."""


async def _send_body(socket: ClientWebSocketResponse, body: bytes) -> None:
    # The last offset yields the empty frame that terminates the body.
    for offset in *range(0, len(body), UPLOAD_CHUNK_BYTES), len(body):
        async with asyncio.timeout(RESPONSE_TIMEOUT_SECONDS):
            await socket.send_bytes(body[offset : offset + UPLOAD_CHUNK_BYTES])


async def _receive_result(
    socket: ClientWebSocketResponse, on_progress: Callable[[TrainingProgress], None]
) -> Any:
    """Return the operation's result. Raise TimeoutError on a missed heartbeat or a hung worker."""
    async for frame in socket:
        if frame.type == WSMsgType.BINARY:
            return frame.data
        if frame.type != WSMsgType.TEXT:
            break
        match json.loads(frame.data):
            case {"progress": progress}:
                on_progress(TrainingProgress.from_json(progress))
            case {"result": result}:
                return result
            case {"error": error}:
                raise error_from_json(error)
            case {"status": HTTPStatus.SERVICE_UNAVAILABLE}:
                raise TimeoutError
            case {"status": status}:
                raise _create_status_error(status)
    if isinstance(socket.exception(), TimeoutError):
        raise TimeoutError
    raise aiohttp.ServerDisconnectedError


def _create_status_error(status: int) -> WorkerError:
    if status == HTTPStatus.UNAUTHORIZED:
        return WorkerConnectionError("secret_refused")
    return WorkerError("worker_failed", status=status)
