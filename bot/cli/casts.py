"""The `casts` commands: list casts, and erase one or all of them."""

from typing import Annotated

import typer

from bot.cli.context import YesOption, require_confirmation
from bot.strings import cli as texts
from lm.errors import UserError
lazy from bot.lifecycle.erasure import erase_cast, purge_erased_data
lazy from bot.services import Services
lazy from bot.store.casts import find_cast, list_casts
lazy from bot.store.database import Database
lazy from bot.store.people import list_people_by_message_count

commands = typer.Typer()
casts_app = typer.Typer()
commands.add_typer(casts_app, name="casts")


@casts_app.callback(invoke_without_command=True)
def run_default_command(context: typer.Context) -> None:
    """List the casts, or erase them."""
    if context.invoked_subcommand is None:
        print_casts(context)


@casts_app.command("list")
def print_casts(context: typer.Context) -> None:
    """Show each cast, with its people and messages."""

    async def print_rows(db: Database) -> None:
        for cast in await list_casts(db):
            people, message_counts = await list_people_by_message_count(db, cast)
            included_counts = [
                message_counts[person.id]
                for person in people
                if person.id in message_counts and not person.forgotten
            ]
            print(texts.CAST_SUMMARY.format(cast, len(included_counts), sum(included_counts)))

    context.obj.run_with_database(print_rows)


@casts_app.command("erase")
def erase_casts(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(help="As `casts` lists it.")] = None,
    erase_all: Annotated[bool, typer.Option("--all", help="Erase every cast.")] = False,
    yes: YesOption = False,
) -> None:
    """Erase a cast's history, people, versions and recent messages, and close its chats."""
    if (name is None) != erase_all:
        raise UserError(texts.CAST_NAME_REQUIRED)
    require_confirmation(texts.format_erase_warning(name), yes)

    async def erase_selected(services: Services) -> None:
        db = services.db
        try:
            if erase_all:
                selected_casts = await list_casts(db)
            else:
                selected_casts = [await find_cast(db, name)]
            for cast in selected_casts:
                await erase_cast(services, cast, print)
                print(texts.ERASED.format(cast))
        finally:
            # Also runs if the cast is already gone, to finish after a crash or a full disk.
            await purge_erased_data(db)

    context.obj.run_with_services(erase_selected)
