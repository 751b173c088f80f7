"""The interactive loop of the `chat` command. The conversation is not persisted."""

import asyncio
import re
import sys
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress

from prompt_toolkit import PromptSession, print_formatted_text
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import FormattedText

from bot.cli.output import escape_control_characters
from bot.cli.stdin import read_input_lines
from bot.cli.terminal_profiles import PROFILE_COMMANDS, run_profile_command
from bot.conversation.context_builder import extract_first_name
from bot.conversation.mentions import find_addressees
from bot.conversation.responder import SCENE_MESSAGE_COUNT, PersonaReply, Responder
from bot.conversation.roster import AUTO, CastRoster
from bot.names import normalize_name
from bot.store import facts
from bot.strings import RESET, memory, terminal
from bot.strings import conversation as texts
from lm.errors import UserError
from lm.schema import Message, Quote

FACT_COMMANDS = "/remember", "/facts", "/share", "/unremember"
COMMANDS = (
    *("/as", "/me", "/guest", "/quote", "/scene", "/personas", "/reset", "/help", "/quit"),
    *FACT_COMMANDS,
    *PROFILE_COMMANDS,
)
COLORS = ("ansicyan", "ansimagenta", "ansigreen", "ansiyellow", "ansiblue", "ansired")


class NameCompleter(Completer):
    def __init__(self, roster: CastRoster) -> None:
        self._personas = [persona.name for persona in roster.personas]
        self._people = [person.name for person in roster.people]

    def get_completions(self, document: Document, _: CompleteEvent) -> Iterator[Completion]:
        line = document.text_before_cursor
        command, space, prefix = line.partition(" ")
        if line.startswith("/") and not space:
            prefix, choices = line, list(COMMANDS)
        elif command == "/as":
            choices = [*self._personas, AUTO]
        elif command in PROFILE_COMMANDS:
            choices = self._personas
        elif command == "/me":
            choices = self._people
        else:
            prefix, choices = line.rpartition(" ")[2], self._people
        for choice in choices:
            if f" {normalize_name(prefix)}" in f" {normalize_name(choice)}":
                yield Completion(choice, -len(prefix))


class TerminalChat:
    def __init__(self, responder: Responder, persona: str | None, user_name: str | None) -> None:
        self._responder = responder
        self._roster = responder.roster
        self._persona = self._roster.resolve_persona_choice(persona or AUTO)
        self._user = self._roster.find_person(user_name) if user_name else None
        self._guest_name: str | None = None
        self._quote: Quote | None = None  # applies to the next typed message
        self._context: deque[Message] = deque(maxlen=responder.services.settings.recent.messages)
        self._is_interactive = sys.stdin.isatty() and sys.stdout.isatty()

    async def run(self) -> None:
        responder = self._responder
        if self._is_interactive:
            _print_notice(
                f"{texts.format_personas(self._roster.personas, responder.version, self._persona)}"
            )
            _print_notice(terminal.HELP)
        async with asyncio.TaskGroup() as tasks:
            warm_up_task = tasks.create_task(responder.warm_up())  # Runs while the user types.
            lines = self._prompt_lines() if self._is_interactive else read_input_lines()
            async for line in lines:
                line = line.strip()
                if line == "/quit":
                    break
                try:
                    await self._reload_roster()
                    command, _, argument = line.partition(" ")
                    if command == "/scene":
                        await self._run_scene(argument.strip())
                    elif command in FACT_COMMANDS:
                        _print_notice(await self._run_fact_command(command, argument.strip()))
                    elif command in PROFILE_COMMANDS:
                        notice = await run_profile_command(
                            self._responder, command, argument.strip(), self._persona
                        )
                        _print_notice(notice)
                    elif line.startswith("/"):
                        _print_notice(self._run_command(line))
                    elif line or self._is_interactive:
                        await self._reply_to_input(line)
                except UserError as error:
                    _print_notice(str(error))
            warm_up_task.cancel()

    async def _prompt_lines(self) -> AsyncIterator[str]:
        session: PromptSession[str] = PromptSession(complete_while_typing=False)
        with suppress(EOFError, KeyboardInterrupt):
            while True:
                completer = NameCompleter(self._roster)
                yield await session.prompt_async(
                    terminal.format_prompt(self._get_user_name()), completer=completer
                )

    async def _reload_roster(self) -> None:
        """Reload the roster, and drop newly hidden or forgotten people and their messages."""
        self._responder = await self._responder.reload()
        self._roster = self._responder.roster
        visible_person_ids = {None, *(person.id for person in self._roster.people)}

        def filter_quote(quote: Quote | None) -> Quote | None:
            return quote if quote and quote.person in visible_person_ids else None

        visible_messages = [
            message._replace(quote=None)
            if message.quote and not filter_quote(message.quote)
            else message
            for message in self._context
            if message.person in visible_person_ids
        ]
        self._quote = filter_quote(self._quote)
        self._context = deque(visible_messages, self._context.maxlen)
        if self._user and self._user.id not in visible_person_ids:
            self._user = None
        if self._persona:
            # A removed persona stays selected, so that no other persona replies instead.
            self._persona = self._roster.get_persona(self._persona.id) or self._persona

    def _run_command(self, line: str) -> str:
        command, _, name = line.partition(" ")
        match command, name.strip():
            case ("/as", "") | ("/personas", _):
                return texts.format_personas(
                    self._roster.personas, self._responder.version, self._persona
                )
            case "/as", name:
                self._persona = self._roster.resolve_persona_choice(name)
                return texts.format_selected_persona(self._persona)
            case "/me", name:
                self._user = self._roster.find_person(name) if name else None
                self._guest_name = None
                return terminal.format_identity(self._user, None)
            case "/guest", name:
                self._user, self._guest_name = None, name or None
                return terminal.format_identity(None, self._guest_name)
            case "/quote", words:
                self._quote = self._find_quote(words)
                return terminal.format_quote(self._quote.text)
            case "/reset", _:
                self._quote = None
                self._context.clear()
                return RESET
        return terminal.HELP

    def _find_quote(self, words: str) -> Quote:
        """Return the latest message that contains `words`, or raise UserError."""
        for message in reversed(self._context):
            if words.casefold() in message.text.casefold():
                return Quote(message.person, message.text, message.name)
        raise UserError(terminal.NO_MESSAGE_TO_QUOTE)

    def _get_user_name(self) -> str | None:
        return self._user.name if self._user else self._guest_name

    async def _run_fact_command(self, command: str, argument: str) -> str:
        db, cast = self._responder.services.db, self._responder.cast
        if command == "/remember":
            return await self._add_fact(argument)
        if command == "/facts":
            return memory.format_fact_list(
                await facts.list_facts(db, cast, None), self._roster.people
            )
        if not re.fullmatch("[0-9]{1,18}", argument):
            return memory.FACT_ID_REQUIRED
        if command == "/share":
            await facts.share_fact(db, cast, None, int(argument))
            return memory.FACT_SHARED
        await facts.delete_fact(db, cast, None, int(argument))
        return memory.FACT_DELETED

    async def _add_fact(self, text: str) -> str:
        services = self._responder.services
        if not services.settings.memory.enabled:
            return memory.MEMORY_DISABLED
        persona, text = self._roster.parse_fact(text, self._persona)
        if persona is None or not text:
            return memory.REMEMBER_USAGE
        return memory.format_fact_added(
            persona, await facts.add_fact(services.db, persona, text, None)
        )

    async def _reply_to_input(self, text: str) -> None:
        self._append_user_message(text)
        roster = self._responder.roster
        addressee_ids = find_addressees({p.id: [p.name] for p in roster.personas}, text)
        persona = self._persona or roster.get_persona(next(iter(addressee_ids), None))
        self._emit_replies(await self._responder.generate_replies(list(self._context), persona))

    async def _run_scene(self, topic: str) -> None:
        self._responder.require_multiple_personas()
        self._append_user_message(topic)
        topic_message = self._context[-1] if topic else None
        for _ in range(SCENE_MESSAGE_COUNT):
            await self._reload_roster()
            context = list(self._context)
            topic_index = next(
                (index for index, message in enumerate(context) if message is topic_message), None
            )
            self._emit_replies(await self._responder.continue_scene(context, None, topic_index))

    def _append_user_message(self, text: str) -> None:
        if text:
            person_id = self._user.id if self._user else None
            name = None if self._roster.get_persona(person_id) else self._get_user_name()
            first_name = name and extract_first_name(name)
            time = self._responder.get_local_time()
            self._context.append(Message(person_id, text, time, name=first_name, quote=self._quote))
            self._quote = None

    def _emit_replies(self, replies: list[PersonaReply]) -> None:
        for reply in replies:
            time = self._responder.get_local_time()
            self._context.append(Message(reply.persona.id, reply.text, time))
            self._print_reply(reply)

    def _print_reply(self, reply: PersonaReply) -> None:
        if not self._is_interactive:
            print(f"{reply.persona.name}: {reply.text}", flush=True)
            return
        persona_index = self._roster.personas.index(reply.persona)
        style = f"bold {COLORS[persona_index % len(COLORS)]}"
        text = escape_control_characters(reply.text)
        print_formatted_text(FormattedText([(style, f"{reply.persona.name}: "), ("", text)]))


def _print_notice(text: str) -> None:
    print(text, file=sys.stderr)
