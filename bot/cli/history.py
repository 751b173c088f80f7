"""The `inspect`, `import` and `imports` commands."""

import json
import sys
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Annotated

import typer

from bot.cli.context import CliContext
from bot.importer.readers import FORMATS, DateOrder, ExportedChat, read_chats
from bot.importer.readers.chat_selection import select_chats
from bot.importer.readers.replies import find_reply_targets
from bot.strings import cli as texts
lazy from bot.importer.pipeline import import_into_cast
lazy from bot.store.bot_accounts import add_bot_account_from_token
lazy from bot.store.casts import DEMO_CAST_NAME, Cast, list_casts
lazy from bot.store.database import Database
lazy from bot.store.imports import list_imports, remove_import
lazy from bot.strings import cast_choice as cast_texts
lazy from bot.strings.history import ImportSummary, format_removal_result

commands = typer.Typer()
imports_app = typer.Typer()
commands.add_typer(imports_app, name="imports")


def _validate_format(name: str | None) -> str | None:
    if name is not None and name not in FORMATS:
        raise typer.BadParameter(f"choose from {', '.join(FORMATS)}.")
    return name


FormatOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        callback=_validate_format,
        help=f"Read it as this format: {', '.join(FORMATS)}. By default the content tells.",
    ),
]
MeOption = Annotated[
    str | None, typer.Option(metavar="NAME", help='Who the "Me" or "You" of the export is.')
]
ChatsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--chat",
        metavar="NAME|NUMBER",
        help="Which chat of an export that holds many, as `inspect` lists them. Repeatable.",
    ),
]
AllChatsOption = Annotated[
    bool,
    typer.Option(
        "--all-chats", help="Take every chat. What was said in one can then surface in any other."
    ),
]
SameCastOption = Annotated[
    bool,
    typer.Option(
        "--same-cast", help="Add a different chat to the existing cast, and not to a new one."
    ),
]
DateOrderOption = Annotated[
    DateOrder | None,
    typer.Option(case_sensitive=False, help="How to read 01/02/03 where the export cannot tell."),
]


@commands.command("inspect")
def inspect_export(
    path: Annotated[Path, typer.Argument(help="An export: a file, a zip or a folder.")],
    jsonl: Annotated[bool, typer.Option("--jsonl", help="Print its text messages.")] = False,
    chats: ChatsOption = None,
    date_order: DateOrderOption = None,
    format: FormatOption = None,
    me: MeOption = None,
) -> None:
    """Show what an export holds. Stores nothing."""
    all_chats = read_chats(path, date_order, format=format, me=me)
    selected_chats = select_chats([all_chats], chats or (), select_all=True)
    for chat in selected_chats:
        number_prefix = f"{all_chats.index(chat) + 1}. "
        if jsonl:
            title = f"{number_prefix}{chat.title}" if len(selected_chats) > 1 else None
            _print_messages(chat, title)
        else:
            prefix = number_prefix if len(all_chats) > 1 else ""
            print(prefix + "\n".join(texts.format_chat_report(chat)))
        for note in chat.notes:
            print(note, file=sys.stderr if jsonl else sys.stdout)
    if len(selected_chats) > 1 and not jsonl:
        print("\n" + texts.CHAT_SELECTION_REQUIRED.format(len(all_chats)))


def _print_messages(chat: ExportedChat, title: str | None) -> None:
    """Print `chat` as JSON lines. `title` keeps chats separate if the output is imported."""
    reply_targets = find_reply_targets(chat)
    target_indices = set(reply_targets.values())
    for index, (sender, text, time, starts_conversation) in enumerate(chat):
        row: dict[str, object] = {"sender": sender, "text": text, "time": time and time.isoformat()}
        if starts_conversation:
            row["opens"] = starts_conversation
        if index in target_indices:
            row["id"] = index + 1
        if index in reply_targets:
            row["reply_to"] = reply_targets[index] + 1
        if title:
            row["chat"] = title
        print(json.dumps(row, ensure_ascii=False))


@commands.command("import")
def import_exports(
    context: typer.Context,
    paths: Annotated[list[Path], typer.Argument(help="Exports: files, zips or folders.")],
    chats: ChatsOption = None,
    all_chats: AllChatsOption = False,
    same_cast: SameCastOption = False,
    date_order: DateOrderOption = None,
    format: FormatOption = None,
    me: MeOption = None,
) -> None:
    """Add exports to the cast's history. Only what is new is added."""
    cli_context: CliContext = context.obj
    _, summary = cli_context.run_with_database(
        lambda db: import_paths(
            db,
            cli_context,
            paths,
            chats=chats,
            all_chats=all_chats,
            same_cast=same_cast,
            date_order=date_order,
            format=format,
            me=me,
        )
    )
    print(summary.format_text())


async def import_paths(
    db: Database,
    cli_context: CliContext,
    paths: list[Path],
    *,
    chats: list[str] | None,
    all_chats: bool,
    same_cast: bool,
    date_order: DateOrder | None,
    format: str | None = None,
    me: str | None = None,
) -> tuple[Cast, ImportSummary]:
    """Import `paths`. A different chat joins a cast only with `same_cast`, `--cast` or a prompt."""
    print(texts.IMPORTING, file=sys.stderr)
    token = cli_context.settings.telegram.token
    if token:
        await add_bot_account_from_token(db, token.get_secret_value())
    is_explicit = same_cast or cli_context.cast is not None
    cast, summary = await import_into_cast(
        db,
        cli_context.cast,
        paths,
        chats=chats or (),
        all_chats=all_chats,
        date_order=date_order,
        format=format,
        me=me,
        select_cast=None if is_explicit else partial(_select_cast, cli_context),
    )
    has_other_cast = any(
        other.name not in (cast.name, DEMO_CAST_NAME) for other in await list_casts(db)
    )
    if has_other_cast and cli_context.cast is None:
        summary.notes.append(cast_texts.format_cast_hint(cast))
    return cast, summary


def _select_cast(cli_context: CliContext, new_name: str, casts: list[Cast]) -> str:
    """Ask which of `casts` a different chat joins. The default is the new cast `new_name`."""
    if not sys.stdin.isatty():
        print(cast_texts.format_separation_notice(casts), file=sys.stderr)
        return new_name
    prompted_at = monotonic()
    options = [new_name, *(cast.name for cast in casts)]
    print(cast_texts.format_cast_menu(options), file=sys.stderr)
    numbers = [str(number) for number in range(1, len(options) + 1)]
    answer = typer.prompt(cast_texts.CAST_PROMPT, default="1", err=True)
    while answer not in numbers:
        answer = typer.prompt(cast_texts.CAST_PROMPT, default="1", err=True)
    cli_context.started_at += monotonic() - prompted_at  # excluded from `--minutes`
    return options[numbers.index(answer)]


@imports_app.callback(invoke_without_command=True)
def run_default_command(context: typer.Context) -> None:
    """List the cast's imports, or remove one."""
    if context.invoked_subcommand is None:
        print_imports(context)


@imports_app.command("list")
def print_imports(context: typer.Context) -> None:
    """Show each import with its number."""
    for stored_import in context.obj.run_with_cast(list_imports):
        print(texts.format_import_line(stored_import))


@imports_app.command("remove")
def remove_stored_import(context: typer.Context, number: int) -> None:
    """Take out an import, with the messages that no other import holds."""
    removal = context.obj.run_with_cast(lambda db, cast: remove_import(db, cast, number))
    print(format_removal_result(*removal))
