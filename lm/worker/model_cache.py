"""An LRU cache of loaded models. A change of a cast's active version unloads its others."""

import asyncio
import gc
import logging
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

import psutil

from lm.errors import CodedError, UserError, is_out_of_memory
from lm.model.versions import VERSION_NAME_PATTERN, BaseModelRef, Manifest, VersionStore
from lm.schema import GPT_RECIPE, Message, ReplyRequest, ScoreResult

WEIGHT_BYTES_PER_PARAMETER = 1.1
CACHE_BYTES_PER_PARAMETER = 1.0
HEADROOM_BYTES = 2**28
log = logging.getLogger(__name__)


class ReplyModel(Protocol):
    async def reply(self, request: ReplyRequest) -> list[Message]: ...

    async def score(self, context: list[Message], messages: list[Message], /) -> ScoreResult: ...


@runtime_checkable
class SupportsPrefill(Protocol):
    """A `ReplyModel` that has a prefix cache."""

    async def prefill(self, request: ReplyRequest) -> None: ...

    async def clear_cache(self) -> None: ...


class _ModelKey(NamedTuple):
    directory: Path  # of the version
    untuned: bool  # see `ReplyRequest.untuned`; a separate model shares no cached prompt


class ModelCache:
    def __init__(self) -> None:
        # All torch calls run on one thread, which keeps the event loop responsive and prevents
        # concurrent calls during CUDA graph capture.
        self.executor = ThreadPoolExecutor(1, thread_name_prefix="compute")
        self._models: dict[_ModelKey, asyncio.Future[ReplyModel]] = {}  # least recently used first
        self._cpu_fallbacks: set[Path] = set()  # versions that ran out of GPU memory
        self._active_names: dict[Path, str | None] = {}  # by store, as of its last request
        self._active_request_count = 0
        self.idle_event = asyncio.Event()  # set while no reply or prefill is in progress
        self.idle_event.set()

    async def load_version(self, store: VersionStore, name: str | None = None) -> None:
        """Load version `name` (default: the active version), or raise if it cannot be loaded."""
        await self._run_with_model(store, name, lambda _: asyncio.sleep(0))

    async def prefill(self, store: VersionStore, request: ReplyRequest) -> None:
        """Load the requested version, and prefill the prompt if the model has a prefix cache."""

        async def prefill_model(model: ReplyModel) -> None:
            if isinstance(model, SupportsPrefill):
                await model.prefill(request)

        with self._track_request():
            await self._run_with_model(
                store, request.version, prefill_model, untuned=request.untuned
            )

    async def clear_prefix_caches(self, store: VersionStore) -> None:
        """Erase the cached prompts of the loaded versions of `store`."""
        for key, future in list(self._models.items()):
            if key.directory.parent == store.directory and future.done() and not future.exception():
                model = future.result()
                if isinstance(model, SupportsPrefill):
                    await model.clear_cache()

    async def reply(self, store: VersionStore, request: ReplyRequest) -> list[Message]:
        with self._track_request():
            return await self._run_with_model(
                store, request.version, lambda model: model.reply(request), untuned=request.untuned
            )

    async def score(
        self, store: VersionStore, context: list[Message], messages: list[Message]
    ) -> ScoreResult:
        return await self._run_with_model(store, None, lambda model: model.score(context, messages))

    async def describe_hardware(self) -> str:
        def describe_compute_device() -> str:
            from lm.model.device import describe_device  # deferred: imports torch

            return describe_device()

        return await asyncio.wrap_future(self.executor.submit(describe_compute_device))

    def unload_deleted(self, store: VersionStore) -> None:
        self._unload_except(store, *store.list_names())

    @contextmanager
    def _track_request(self) -> Iterator[None]:
        self._active_request_count += 1
        self.idle_event.clear()
        try:
            yield
        finally:
            self._active_request_count -= 1
            if not self._active_request_count:
                self.idle_event.set()

    async def _run_with_model[Result](
        self,
        store: VersionStore,
        name: str | None,
        operation: Callable[[ReplyModel], Awaitable[Result]],
        untuned: bool = False,
    ) -> Result:
        """Run `operation` on version `name` (default: the active version).

        If the GPU runs out of memory, move the version to the CPU permanently and retry.
        """
        active_name = store.get_active_name()
        name = name or active_name
        if name is None or not VERSION_NAME_PATTERN.fullmatch(name):
            self._unload_except(store)
            raise CodedError("no_version")
        self.unload_deleted(store)  # another process may have deleted a version
        if self._active_names.get(store.directory) != active_name:
            # An older version that is loaded after this stays, because a chat is served by it.
            self._unload_except(store, name, active_name)
            self._active_names[store.directory] = active_name
        version_directory = store.directory / name
        key = _ModelKey(version_directory, untuned)
        try:
            return await operation(await self._get_model(key))
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
        if version_directory not in self._cpu_fallbacks:
            log.warning("The GPU is out of memory, so version %s moves to the CPU.", name)
            self._cpu_fallbacks.add(version_directory)
            self._models.pop(key, None)
        return await operation(await self._get_model(key))

    async def _get_model(self, key: _ModelKey) -> ReplyModel:
        future = self._models.pop(key, None)
        if future is None or (future.done() and future.exception()):
            self._evict_until_fits(key.directory)
            future = asyncio.wrap_future(self.executor.submit(self._load_model, key))
        self._models[key] = future
        return await asyncio.shield(future)

    def _evict_until_fits(self, version_directory: Path) -> None:
        """Unload least recently used models until `version_directory` fits in available RAM."""
        if not self._models:
            return
        manifest = Manifest.read(version_directory)
        for loaded_key in list(self._models):
            bytes_per_parameter = CACHE_BYTES_PER_PARAMETER
            shares_base = manifest.base and manifest.base in map(_read_base_ref, self._models)
            if not shares_base:
                bytes_per_parameter += WEIGHT_BYTES_PER_PARAMETER
            required_bytes = bytes_per_parameter * manifest.report.weights + HEADROOM_BYTES
            if required_bytes <= psutil.virtual_memory().available:
                return
            del self._models[loaded_key]
            gc.collect()

    def _unload_except(self, store: VersionStore, *names: str | None) -> None:
        """Unload the versions of `store` not in `names`. In-flight requests keep their model."""
        for key in list(self._models):
            if key.directory.parent == store.directory and key.directory.name not in names:
                del self._models[key]

    def _load_model(self, key: _ModelKey) -> ReplyModel:
        # Deferred imports: a worker that only spawns training never needs torch itself.
        from lm.classic.reply_generator import ClassicReplyGenerator
        from lm.reply.reply_generator import ReplyGenerator

        on_cpu = key.directory in self._cpu_fallbacks
        if key.untuned or Manifest.read(key.directory).report.recipe == GPT_RECIPE:
            return ReplyGenerator.load(
                key.directory, self.executor, on_cpu=on_cpu, untuned=key.untuned
            )
        return ClassicReplyGenerator.load(key.directory, self.executor, on_cpu=on_cpu)


def _read_base_ref(key: _ModelKey) -> BaseModelRef | None:
    with suppress(UserError):  # the version was deleted concurrently
        return Manifest.read(key.directory).base
    return None
