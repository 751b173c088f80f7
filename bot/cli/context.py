"""Global CLI options, and helpers that open the resources a command needs.

Command modules import the rest of the program lazily, so that `--help` and `inspect` start
without SQLAlchemy, pydantic or aiohttp.
"""

import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated
lazy import asyncio

import typer
lazy from sqlalchemy.exc import OperationalError

from lm.errors import CodedError, UserError
lazy from bot.config import Settings, load_settings
lazy from bot.conversation.responder import Responder
lazy from bot.services import Services, open_services
lazy from bot.store.casts import Cast, find_cast
lazy from bot.store.database import Database, open_database
lazy from bot.store.private_terms import sync_private_terms
lazy from bot.strings import cli as texts

YesOption = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]


@dataclass
class CliContext:
    """The global options of one invocation, stored in Typer's `context.obj`."""

    config: Path | None
    data_dir: Path | None
    cast: str | None
    started_at: float = field(default_factory=time.monotonic)

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.config, self.data_dir)

    def run_with_database[T](self, callback: Callable[[Database], Awaitable[T]]) -> T:
        async def sync_terms_and_call(db: Database) -> T:
            await sync_private_terms(db, self.settings)
            return await callback(db)

        return self._run_with_resource(open_database(self.settings.data_dir), sync_terms_and_call)

    def run_with_cast[T](self, callback: Callable[[Database, Cast], Awaitable[T]]) -> T:
        async def find_cast_and_call(db: Database) -> T:
            return await callback(db, await find_cast(db, self.cast))

        return self.run_with_database(find_cast_and_call)

    def run_with_services(self, callback: Callable[[Services], Awaitable[None]]) -> None:
        self._run_with_resource(open_services(self.settings), callback)

    def run_with_responder(self, callback: Callable[[Responder], Awaitable[None]]) -> None:
        async def open_responder_and_call(services: Services) -> None:
            cast = await find_cast(services.db, self.cast)
            await callback(await Responder.load(services, cast))

        self.run_with_services(open_responder_and_call)

    def _run_with_resource[R, T](
        self,
        resource_manager: AbstractAsyncContextManager[R],
        callback: Callable[[R], Awaitable[T]],
    ) -> T:
        async def open_and_call() -> T:
            async with resource_manager as resource:
                return await callback(resource)

        try:
            return asyncio.run(open_and_call())
        except OperationalError as error:
            directory = str(self.settings.data_dir)
            raise CodedError("database_failed", folder=directory, cause=str(error.orig)) from None


def require_confirmation(warning: str, is_confirmed: bool) -> None:
    """Show `warning` and ask for confirmation of an irreversible action, unless `is_confirmed`.

    Raises UserError if standard input is not a terminal, and typer.Abort if the user declines.
    """
    if is_confirmed:
        return
    if not sys.stdin.isatty():
        raise UserError(f"{warning} {texts.CONFIRMATION_REQUIRED}")
    typer.confirm(f"{warning} {texts.CONFIRMATION_PROMPT}", abort=True, err=True)
