"""The `people` commands: list, rename, merge, link, exclude and forget."""

from collections.abc import Awaitable, Callable
from typing import Annotated

import typer

from bot.cli.context import CliContext, YesOption, require_confirmation
from bot.strings import cli as texts
lazy from bot.lifecycle import erasure
lazy from bot.names import find_person
lazy from bot.services import Services
lazy from bot.store import people as store
lazy from bot.store.casts import Cast, find_cast
lazy from bot.store.database import Database
lazy from bot.store.people import Person
lazy from bot.strings.consent import format_erasure_warning

commands = typer.Typer()
people = typer.Typer()
commands.add_typer(people, name="people")

NameArgument = Annotated[str, typer.Argument(help="A name or an alias, as `people` lists them.")]


@people.callback(invoke_without_command=True)
def run_default_command(context: typer.Context) -> None:
    """List the cast's people, or rename, merge, link, exclude or forget one."""
    if context.invoked_subcommand is None:
        print_people(context)


@people.command("list")
def print_people(context: typer.Context) -> None:
    """Show everyone, with their number of messages."""

    async def print_rows(db: Database, cast: Cast) -> None:
        all_people, message_counts = await store.list_people_by_message_count(db, cast)
        for person in all_people:
            print(texts.format_person_line(person, message_counts.get(person.id, 0)))

    context.obj.run_with_cast(print_rows)


@people.command("rename")
def rename_person(context: typer.Context, name: NameArgument, new_name: str) -> None:
    """Change the name that is shown. Later imports still know the old one."""
    (person,) = _update_people(
        context, [name], lambda db, cast, person: store.rename_person(db, cast, person, new_name)
    )
    print(texts.RENAMED.format(person, new_name))


@people.command("merge")
def merge_people(context: typer.Context, name: NameArgument, into: NameArgument) -> None:
    """Make two people one, under the second name."""
    source, target = _update_people(context, [name, into], store.merge_people)
    print(texts.MERGED.format(source, target))


@people.command("link")
def link_person(context: typer.Context, name: NameArgument, telegram_id: int) -> None:
    """Say which Telegram user a person is."""
    (person,) = _update_people(
        context, [name], lambda db, cast, person: store.link_person(db, cast, person, telegram_id)
    )
    print(texts.LINKED.format(person, telegram_id))


@people.command("unlink")
def unlink_person(context: typer.Context, name: NameArgument) -> None:
    """Remove a person's Telegram id."""
    (person,) = _update_people(
        context, [name], lambda db, cast, person: store.link_person(db, cast, person, None)
    )
    print(texts.UNLINKED.format(person))


@people.command("exclude")
def exclude_person(context: typer.Context, name: NameArgument) -> None:
    """Leave a person's messages out of training, now and after later imports."""
    (person,) = _update_people(
        context, [name], lambda db, _, person: store.set_excluded(db, person, True)
    )
    print(texts.EXCLUDED.format(person))


@people.command("include")
def include_person(context: typer.Context, name: NameArgument) -> None:
    """Undo `exclude`."""
    (person,) = _update_people(
        context, [name], lambda db, _, person: store.set_excluded(db, person, False)
    )
    print(texts.INCLUDED.format(person))


@people.command("forget")
def forget_person(context: typer.Context, name: NameArgument, yes: YesOption = False) -> None:
    """Erase all that a person wrote, and every version that saw it, for good."""

    async def confirm_and_forget(services: Services) -> None:
        cast = await find_cast(services.db, context.obj.cast)
        person = find_person(await store.list_people(services.db, cast), name)
        require_confirmation(format_erasure_warning(person), yes)
        needs_retraining = await erasure.forget_person(services, cast, person, print)
        print(texts.FORGOTTEN.format(person))
        if needs_retraining:
            print(texts.RETRAIN_HINT)

    context.obj.run_with_services(confirm_and_forget)


def _update_people(
    context: typer.Context, names: list[str], update: Callable[..., Awaitable[None]]
) -> list[Person]:
    """Resolve `names`, call `update(db, cast, *people)`, and return the pre-update people."""

    async def find_and_update(db: Database, cast: Cast) -> list[Person]:
        all_people = await store.list_people(db, cast)
        selected_people = [find_person(all_people, name) for name in names]
        await update(db, cast, *selected_people)
        return selected_people

    cli_context: CliContext = context.obj
    return cli_context.run_with_cast(find_and_update)
