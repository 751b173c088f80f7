"""The worker's routes and request handlers. `lm.worker.protocol` describes the wire format."""

import asyncio
import hmac
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from http import HTTPStatus
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from lm.errors import CodedError, UserError, error_to_json
from lm.model.versions import VersionStore
from lm.processes import start_child, stop_child
from lm.schema import Message, ReplyRequest
from lm.worker.encoder_cache import EncoderCache
from lm.worker.model_cache import ModelCache
from lm.worker.protocol import MAX_REQUEST_BYTES, Operation, OperationChannel
from lm.worker.watchdog import Watchdog

CAST_PATH = r"/casts/{cast:[A-Za-z0-9_-]+}"
VERSION_PATH = CAST_PATH + "/versions/{version:[0-9]+}"


class WorkerServer:
    def __init__(self, models_directory: Path, secret: str) -> None:
        self._models_directory = models_directory
        self._authorization = f"Bearer {secret}".encode()
        self._model_cache = ModelCache()
        executor = self._model_cache.executor
        self._encoder_cache = EncoderCache(models_directory, executor, self._model_cache.idle_event)
        self._watchdog = Watchdog(executor)
        self._training_lock = asyncio.Lock()
        self._training_channel: OperationChannel | None = None  # of the last accepted training
        # Erasures received during the current training: (store, ids of the remaining people).
        self._pending_erasures: list[tuple[VersionStore, set[int]]] = []

    def create_app(self) -> web.Application:
        app = web.Application(
            middlewares=[self._authenticate_request, _serialize_user_errors],
            client_max_size=MAX_REQUEST_BYTES,
        )
        app.add_routes(
            [
                web.get("/health", self._get_health),
                web.get(CAST_PATH + "/active", self._get_active_version),
                web.get(CAST_PATH + "/versions", self._list_versions),
                web.post(CAST_PATH + "/forget", self._erase_people),
                web.delete(VERSION_PATH, self._delete_version),
                web.get(VERSION_PATH + "/loss.png", self._get_loss_curve),
                self._route_operation("/hardware", self._describe_hardware),
                self._route_operation("/encoder", self._fetch_encoder),
                self._route_operation("/embed", self._embed_texts),
                self._route_operation(CAST_PATH + "/load", self._load_active_version),
                self._route_operation(CAST_PATH + "/prefill", self._prefill_prompt),
                self._route_operation(CAST_PATH + "/clear", self._clear_prefix_caches),
                self._route_operation(CAST_PATH + "/reply", self._generate_reply),
                self._route_operation(CAST_PATH + "/score", self._score_messages),
                self._route_operation(CAST_PATH + "/train", self._train_version),
                self._route_operation(VERSION_PATH + "/activate", self._activate_version),
            ]
        )
        return app

    def _route_operation(self, path: str, operation: Operation) -> web.RouteDef:
        """Return a route that serves `operation` over a WebSocket at `path`."""

        async def handle_request(request: web.Request) -> web.StreamResponse:
            channel = OperationChannel(request)
            return await channel.serve_operation(operation, self._watchdog.is_hung)

        return web.get(path, handle_request, allow_head=False)

    @web.middleware
    async def _authenticate_request(
        self, request: web.Request, handler: Handler
    ) -> web.StreamResponse:
        authorization = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(authorization, self._authorization):
            return web.Response(status=HTTPStatus.UNAUTHORIZED)
        return await handler(request)

    @cached_property
    def _checked_model_cache(self) -> ModelCache:
        """The model cache. First access queues the device check ahead of all other compute."""

        def check_device() -> None:
            from lm.training.gpu_check import get_verified_device  # deferred: imports torch

            get_verified_device()

        self._model_cache.executor.submit(check_device)
        return self._model_cache

    def _get_version_store(self, request: web.Request) -> VersionStore:
        return VersionStore(self._models_directory / request.match_info["cast"])

    async def _get_health(self, request: web.Request) -> web.Response:
        if self._watchdog.is_hung():
            return web.Response(status=HTTPStatus.SERVICE_UNAVAILABLE)
        return web.Response(status=HTTPStatus.NO_CONTENT)

    async def _get_active_version(self, request: web.Request) -> web.Response:
        store = self._get_version_store(request)
        name = store.get_active_name()
        return web.json_response(asdict(store.describe(name)) if name else None)

    async def _list_versions(self, request: web.Request) -> web.Response:
        store = self._get_version_store(request)
        valid_versions = []
        last_error = None
        for name in store.list_names():
            try:
                valid_versions.append(asdict(store.describe(name)))
            except UserError as error:
                last_error = error
        if last_error and not valid_versions:  # an empty list would mean "never trained"
            raise last_error
        return web.json_response(valid_versions)

    async def _delete_version(self, request: web.Request) -> web.Response:
        store = self._get_version_store(request)
        store.delete(request.match_info["version"])
        self._model_cache.unload_deleted(store)
        return web.json_response(None)

    async def _erase_people(self, request: web.Request) -> web.Response:
        store = self._get_version_store(request)
        remaining_ids = set(await request.json())
        if self._training_lock.locked():
            self._pending_erasures.append((store, remaining_ids))
        store.delete_versions_with_other_people(remaining_ids)
        self._model_cache.unload_deleted(store)
        return web.json_response(store.list_unknown_files())

    async def _get_loss_curve(self, request: web.Request) -> web.Response:
        png = self._get_version_store(request).read_loss_curve(request.match_info["version"])
        return web.Response(body=png, content_type="image/png")

    async def _describe_hardware(self, channel: OperationChannel) -> str:
        return await self._checked_model_cache.describe_hardware()

    async def _fetch_encoder(self, channel: OperationChannel) -> None:
        await asyncio.to_thread(self._encoder_cache.fetch_encoder, await channel.read_json())

    async def _embed_texts(self, channel: OperationChannel) -> bytes:
        body = await channel.read_json()
        return await self._encoder_cache.embed_texts(body["encoder"], body["texts"])

    async def _load_active_version(self, channel: OperationChannel) -> None:
        await self._checked_model_cache.load_version(self._get_version_store(channel.request))

    async def _activate_version(self, channel: OperationChannel) -> None:
        store = self._get_version_store(channel.request)
        name = channel.request.match_info["version"]
        # Validate and load first, so that a failure leaves the active version unchanged.
        store.describe(name)
        await self._checked_model_cache.load_version(store, name)
        store.activate(name)

    async def _prefill_prompt(self, channel: OperationChannel) -> None:
        store = self._get_version_store(channel.request)
        request = ReplyRequest.from_json(await channel.read_json())
        await self._checked_model_cache.prefill(store, request)

    async def _clear_prefix_caches(self, channel: OperationChannel) -> None:
        await self._model_cache.clear_prefix_caches(self._get_version_store(channel.request))

    async def _generate_reply(self, channel: OperationChannel) -> list[dict[str, Any]]:
        store = self._get_version_store(channel.request)
        request = ReplyRequest.from_json(await channel.read_json())
        messages = await self._checked_model_cache.reply(store, request)
        return [message.to_json() for message in messages]

    async def _score_messages(self, channel: OperationChannel) -> dict[str, Any]:
        store = self._get_version_store(channel.request)
        body = await channel.read_json()
        context = [Message.from_json(row) for row in body["context"]]
        messages = [Message.from_json(row) for row in body["messages"]]
        with self._watchdog.suspend_step_timeout():
            score = await self._checked_model_cache.score(store, context, messages)
        return asdict(score)

    async def _train_version(self, channel: OperationChannel) -> bytes:
        """Run a training process, forward its progress, and return its last line of output."""
        # If the previous client has disconnected, its training is stopping: wait for the lock.
        previous = self._training_channel
        if self._training_lock.locked() and previous and not previous.is_closed:
            raise CodedError("already_training")
        self._training_channel = channel
        output_directory = self._get_version_store(channel.request).directory
        arguments = f"--out={output_directory}", f"--minutes={channel.request.query['minutes']}"
        async with self._training_lock:
            with self._reapply_erasures():
                body = await channel.read_body()
                child = await start_child("lm.training", *arguments, stdin_data=body)
                try:
                    assert child.stdout
                    while (line := await child.stdout.readline()).startswith(b'{"progress"'):
                        await channel.send_frame(json.loads(line))
                finally:
                    await stop_child(child)
        return line  # sent after the lock is released, so the client can train again at once

    @contextmanager
    def _reapply_erasures(self) -> Iterator[None]:
        """On exit, repeat the erasures that arrived during the block.

        A training that the bot failed to cancel can save a version after an erasure.
        """
        try:
            yield
        finally:
            erasures = self._pending_erasures
            self._pending_erasures = []
            for store, remaining_ids in erasures:
                store.delete_versions_with_other_people(remaining_ids)


@web.middleware
async def _serialize_user_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except UserError as error:
        return web.json_response({"error": error_to_json(error)}, status=HTTPStatus.BAD_REQUEST)
