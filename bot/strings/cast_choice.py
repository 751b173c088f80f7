"""Strings for an export of a chat that no cast has."""

import shlex
from collections.abc import Sequence

from bot.store.casts import Cast

CAST_PROMPT = "Type its number"
SEPARATED_IN_PREVIEW = (
    "This export shares too few messages with the chats that I have to be one of them, so it gets "
    "a new cast. Allowed chats keep theirs.\n"
    "If it continues a chat that I have, press “Add it to…” first. One model then learns from "
    "both, and answers only where you grant both."
)


def format_separation_notice(casts: Sequence[Cast]) -> str:
    option = "--same-cast" if len(casts) == 1 else "--cast NAME"
    return (
        "This export shares too few messages with the chats imported so far to be one of them, so "
        f"it gets a cast of its own. To add such an export to an existing cast, give {option}."
    )


def format_cast_menu(cast_names: Sequence[str]) -> str:
    """List `cast_names` with numbers. The first is the name of a new cast."""
    new_name, *existing_names = cast_names
    lines = [
        "This export shares too few messages with the chats imported so far to be one of them. A "
        "cast's model learns from all of its chats, and can repeat one in another. Where should it "
        "go?",
        f"  1. A cast of its own, “{new_name}”",
        *(f"  {number}. The cast “{name}”" for number, name in enumerate(existing_names, 2)),
    ]
    return "\n".join(lines)


def format_cast_hint(cast: Cast) -> str:
    return (
        f"It is in the cast “{cast.name}”. There are several, so name one in each command, as in: "
        f"soundalike --cast {shlex.quote(cast.name)} chat"
    )
