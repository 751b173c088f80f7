"""The long-running commands: `run` and `worker`."""

import signal
import sys
from collections.abc import Coroutine
from contextlib import aclosing, suppress
from typing import Annotated, Any
lazy import asyncio

import typer
lazy import uvloop
lazy from filelock import FileLock, Timeout

from bot.cli.context import CliContext
from lm.errors import UserError
from lm.schema import DEFAULT_PORT
lazy from bot.services import open_services
lazy from bot.strings import terminal as texts
lazy from bot.telegram.app import run_bot
lazy from lm.logs import configure_logging
lazy from lm.worker.local_worker import LocalWorker

commands = typer.Typer()


@commands.command("run")
def run_telegram_bot(context: typer.Context) -> None:
    """Run the Telegram bot."""
    cli_context: CliContext = context.obj
    settings = cli_context.settings
    configure_logging(settings.telegram.require_token())

    async def serve_bot() -> None:
        async with open_services(settings, preload_module="bot.telegram.app") as services:
            with FileLock(settings.data_dir / "run.lock", timeout=0):
                await run_bot(services, cli_context.cast)

    try:
        _run_until_signal(serve_bot())
    except Timeout:
        raise UserError(texts.format_already_running(settings.data_dir)) from None


@commands.command("worker")
def run_worker(
    context: typer.Context,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = DEFAULT_PORT,
) -> None:
    """Run the worker alone, for a bot whose worker.url points here."""
    settings = context.obj.settings
    secret = settings.worker.require_secret()
    settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)

    async def supervise_worker() -> None:
        async with aclosing(LocalWorker(settings.models_dir, secret, host, port)) as local_worker:
            while True:
                print(texts.format_listening_notice(await local_worker.get_url()), file=sys.stderr)
                if await local_worker.supervise_process():
                    print(texts.WORKER_HUNG, file=sys.stderr)

    _run_until_signal(supervise_worker())


def _run_until_signal(coroutine: Coroutine[Any, Any, None]) -> None:
    """Run `coroutine`. SIGINT and SIGTERM cancel it, and count as a normal exit."""

    async def run_cancellable() -> None:
        loop = asyncio.get_running_loop()
        task = asyncio.create_task(coroutine)
        signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(task.cancel))
        await task

    loop_factory = None if sys.platform == "win32" else uvloop.new_event_loop
    with suppress(KeyboardInterrupt, asyncio.CancelledError):
        asyncio.run(run_cancellable(), loop_factory=loop_factory)
