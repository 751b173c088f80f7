"""The `versions` commands: list, roll back, activate and export a cast's versions."""

from pathlib import Path
from typing import Annotated

import typer

from bot.cli.context import CliContext
from bot.strings import cli as texts
from lm.errors import CodedError, MessageKey
lazy from bot.lifecycle.promotion import roll_back
lazy from bot.services import Services
lazy from bot.store.casts import find_cast
lazy from lm.processes import run_child

commands = typer.Typer()
versions_app = typer.Typer()
commands.add_typer(versions_app, name="versions")


@versions_app.callback(invoke_without_command=True)
def run_default_command(context: typer.Context) -> None:
    """List the cast's versions, or go back to one."""
    if context.invoked_subcommand is None:
        print_versions(context)


@versions_app.command("list")
def print_versions(context: typer.Context) -> None:
    """Show each version, with a * at the active one."""
    cli_context: CliContext = context.obj

    async def print_rows(services: Services) -> None:
        cast = await find_cast(services.db, cli_context.cast)
        stored_versions = await services.worker.list_versions(cast.key)
        if not stored_versions:
            raise CodedError("no_version")
        active = await services.worker.get_active_if_valid(cast.key)
        for version in stored_versions:
            is_active = active is not None and active.name == version.name
            print(texts.format_version_line(version, is_active))

    cli_context.run_with_services(print_rows)


@versions_app.command("rollback")
def roll_back_version(context: typer.Context) -> None:
    """Go back to the version that the active one replaced."""
    _switch_version(context.obj, None)


@versions_app.command("use")
def use_version(
    context: typer.Context, number: Annotated[str, typer.Argument(help="As `versions` lists it.")]
) -> None:
    """Make that version the active one."""
    _switch_version(context.obj, number)


@versions_app.command("export")
def export_version(
    context: typer.Context,
    output_directory: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
) -> None:
    """Write the active version as one model folder, for transformers, vLLM or llama.cpp."""
    cli_context: CliContext = context.obj

    async def export_active_version(services: Services) -> None:
        cast = await find_cast(services.db, cli_context.cast)
        version = await services.worker.get_active_version(cast.key)
        if version is None:
            raise CodedError("no_version")
        if services.settings.worker.url:
            raise CodedError("export_is_remote", path=version.path)
        await run_child("lm.model.export", version.path, str(output_directory.resolve()))
        print(MessageKey("exported", version=version.name, path=str(output_directory)))

    cli_context.run_with_services(export_active_version)


def _switch_version(cli_context: CliContext, version_number: str | None) -> None:
    async def activate_and_print(services: Services) -> None:
        cast = await find_cast(services.db, cli_context.cast)
        version = await roll_back(services, cast, version_number)
        print(texts.VERSION_ACTIVATED.format(version))

    cli_context.run_with_services(activate_and_print)
