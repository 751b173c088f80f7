"""The `chat`, `game` and `reply` commands, which generate replies without Telegram."""

import sys
from dataclasses import replace
from typing import Annotated

import typer

from bot.cli.context import CliContext
from lm.errors import UserError
lazy from bot.cli.reply_stream import stream_replies
lazy from bot.cli.terminal_chat import TerminalChat
lazy from bot.cli.terminal_game import play_game
lazy from bot.conversation.responder import Responder
lazy from bot.names import normalize_name
lazy from bot.store.circles import list_imported_chats, read_circle
lazy from bot.strings.memory import format_chat_not_found, format_no_chat_selected

commands = typer.Typer()

RecallOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="CHAT",
        help="An imported chat that may be recalled, if there are several: its number, its title "
        "or `all`. Repeat it for more.",
    ),
]


@commands.command("chat")
def run_chat(
    context: typer.Context,
    persona: Annotated[
        str | None, typer.Option("--as", metavar="NAME", help="Who answers; else the model picks.")
    ] = None,
    me: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who you are; else a guest.")
    ] = None,
    recall: RecallOption = None,
) -> None:
    """Talk to the personas in the terminal."""

    async def start_chat(responder: Responder) -> None:
        await TerminalChat(await _select_recalled_chats(responder, recall), persona, me).run()

    cli_context: CliContext = context.obj
    cli_context.run_with_responder(start_chat)


@commands.command("game")
def run_game(
    context: typer.Context,
    who: Annotated[bool, typer.Option("--who", help="Play Who said it? instead.")] = False,
    recall: RecallOption = None,
) -> None:
    """Play Real or bot? Tell someone's real answer from the model's."""

    async def start_game(responder: Responder) -> None:
        await play_game(await _select_recalled_chats(responder, recall), who)

    cli_context: CliContext = context.obj
    cli_context.run_with_responder(start_game)


@commands.command("reply")
def run_reply(context: typer.Context, recall: RecallOption = None) -> None:
    """Answer JSON lines from standard input, one line out for each.

    \b
    In:  {"context": [{"sender": ..., "text": ..., "time": ...}, ...], "as": NAME or null}
    Out: {"messages": [{"sender": ..., "text": ...}, ...]}

    A message that replies to another may have "quote": {"sender": ..., "text": ...}.
    """

    async def start_stream(responder: Responder) -> None:
        await stream_replies(await _select_recalled_chats(responder, recall))

    cli_context: CliContext = context.obj
    cli_context.run_with_responder(start_stream)


async def _select_recalled_chats(responder: Responder, names: list[str] | None) -> Responder:
    """Return `responder` with recall limited to the imported chats in `names` (ids or titles)."""
    chats = await list_imported_chats(responder.services.db, responder.cast)
    if not names:
        services = responder.services
        circle = await read_circle(services.db, responder.cast, None)
        if chats and not circle and services.settings.memory.enabled:
            print(format_no_chat_selected(chats), file=sys.stderr)
        return responder
    selected_ids = set()
    for name in names:
        matches = [chat for chat in chats if str(chat.id) == name]
        if not matches:
            matches = [chat for chat in chats if normalize_name(chat.title) == normalize_name(name)]
        if len(matches) != 1 and name != "all":
            raise UserError(format_chat_not_found(name, chats))
        selected_ids |= {chat.id for chat in matches or chats}
    return replace(responder, selected_chat_ids=frozenset(selected_ids))
