"""The shared resources of a command or the bot, with a common lifetime."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module

from bot.config import Settings
from lm.errors import UserError
from lm.worker.client import WorkerClient
from lm.worker.local_worker import LocalWorker
lazy from bot.memory.profiles import ProfileService
lazy from bot.memory.retriever import MemoryRetriever
lazy from bot.store.database import Database, open_database
lazy from bot.store.private_terms import sync_private_terms


@dataclass(frozen=True)
class Services:
    settings: Settings
    db: Database
    worker: WorkerClient

    @cached_property
    def retriever(self) -> MemoryRetriever:
        return MemoryRetriever(self.settings, self.db, self.worker)

    @cached_property
    def profiles(self) -> ProfileService:
        return ProfileService(self.settings, self.db, self.retriever)


@asynccontextmanager
async def open_services(settings: Settings, preload_module: str = "") -> AsyncIterator[Services]:
    """Open the database and the worker client, and close both on exit.

    If `preload_module` is given, import it while the local worker starts. The worker's torch
    import is the slowest part of startup and the bot's imports are next, so they overlap.
    """
    async with aclosing(_create_worker_client(settings)) as worker:
        warm_up_task = (
            asyncio.create_task(_warm_up_worker(worker, settings)) if preload_module else None
        )
        try:
            if preload_module:
                await asyncio.to_thread(import_module, preload_module)
            async with open_database(settings.data_dir) as db:
                services = Services(await sync_private_terms(db, settings), db, worker)
                try:
                    yield services
                finally:
                    if "retriever" in vars(services):  # Created lazily; most commands never use it.
                        await services.retriever.aclose()
        finally:
            if warm_up_task:
                warm_up_task.cancel()
                await asyncio.wait([warm_up_task])


def _create_worker_client(settings: Settings) -> WorkerClient:
    if settings.worker.url is None:
        return LocalWorker(settings.models_dir)
    return WorkerClient(str(settings.worker.url), settings.worker.require_secret())


async def _warm_up_worker(worker: WorkerClient, settings: Settings) -> None:
    if settings.worker.url is None and settings.models_dir.exists():
        with suppress(UserError):  # The first real request reports the error.
            await worker.describe_hardware()  # Makes the worker import torch.
