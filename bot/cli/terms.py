"""The `terms` commands: list the stored private terms, and remove one."""

import sys
from typing import Annotated

import typer

from bot.strings import terms as texts
from lm.errors import UserError
lazy from bot.names import normalize_name
lazy from bot.store.database import Database
lazy from bot.store.private_terms import list_private_terms, remove_private_terms

commands = typer.Typer()
terms_app = typer.Typer()
commands.add_typer(terms_app, name="terms")


@terms_app.callback(invoke_without_command=True)
def run_default_command(context: typer.Context) -> None:
    """List the private terms, or remove one."""
    if context.invoked_subcommand is None:
        print_terms(context)


@terms_app.command("list")
def print_terms(context: typer.Context) -> None:
    """Show every term that a config's privacy.terms has added to this data."""
    terms = context.obj.run_with_database(list_private_terms)
    for term in terms:
        print(term)
    if not terms:
        print(texts.NO_TERMS, file=sys.stderr)


@terms_app.command("remove")
def remove_term(
    context: typer.Context, term: Annotated[str, typer.Argument(help="As `terms` lists it.")]
) -> None:
    """Stop keeping a term out of training and replies."""
    key = normalize_name(term)
    if key in map(normalize_name, context.obj.settings.privacy.terms):
        raise UserError(texts.STILL_CONFIGURED.format(term))

    async def remove_matches(db: Database) -> None:
        matches = [other for other in await list_private_terms(db) if normalize_name(other) == key]
        if not matches:
            raise UserError(texts.NOT_FOUND.format(term))
        await remove_private_terms(db, matches)

    context.obj.run_with_database(remove_matches)
    print(texts.REMOVED.format(term))
