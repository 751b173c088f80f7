"""The /profile and /unprofile commands of `chat`."""

import re

from bot.conversation.responder import Responder
from bot.store.people import Person
from bot.strings import profiles as texts
from bot.strings.memory import MEMORY_DISABLED

PROFILE_COMMANDS = "/profile", "/unprofile"


async def run_profile_command(
    responder: Responder, command: str, argument: str, selected_persona: Person | None
) -> str:
    """Run one of PROFILE_COMMANDS, and return the resulting profile or a usage message."""
    if not responder.services.settings.memory.enabled:
        return MEMORY_DISABLED
    is_deletion = command == "/unprofile"
    if is_deletion:
        name, _, value = argument.rpartition(" ")
    else:
        name, _, value = argument.partition(": ")
    persona = responder.roster.find_persona(name.strip()) if name else selected_persona
    if persona is None:
        return texts.DELETE_USAGE if is_deletion else texts.USAGE
    profiles, scope = responder.services.profiles, responder.get_recall_scope(None)
    notice = ""
    if is_deletion:
        lines = await profiles.get_profile(scope, persona)
        if not re.fullmatch("[0-9]{1,3}", value) or not 1 <= int(value) <= len(lines):
            return texts.DELETE_USAGE
        line = await profiles.delete_line(scope, persona, lines[int(value) - 1].source)
        notice = texts.format_deletion_notice(line) if line else texts.LINE_NOT_FOUND
    elif value:
        await profiles.add_line(scope, persona, text=value)
        notice = texts.LINE_ADDED
    profile_text = texts.format_profile(persona, await profiles.get_profile(scope, persona))
    return f"{notice}\n{profile_text}\n{texts.format_terminal_hint(persona)}".strip()
