"""Strings and screens for /profile."""

from collections.abc import Sequence

from bot.store.people import Person
from bot.store.profiles import ProfileLine
from bot.strings.callbacks import DeleteProfileLineCallback
from bot.strings.escaping import escape_entities
from bot.strings.keyboards import Screen, create_button, split_into_rows
from lm.redaction import REDACTION_MARK

BUTTONS_PER_ROW = 4

USAGE = "Write /profile NAME to see a profile, or /profile NAME: LINE to add a line to it."
DELETE_USAGE = "Write /unprofile NAME NUMBER, with a line number from /profile NAME."
PERMISSION_DENIED = (
    "A profile is for my admins, and for the person it describes. Send /iam NAME in your group to "
    "say which persona is yours."
)
SENT_PRIVATELY = "I sent you the profile in private."
PRIVATE_CHAT_REQUIRED = "I show profiles only in private. Start a chat with me, and send /profile."
LINE_ADDED = "The line is added, for this chat only."
GROUP_LINE_ADDED = "The line is added, for the group only."
AMBIGUOUS_GROUP = (
    "You have a profile in several groups, so I added nothing. Send this command in the group that "
    "the line is for."
)
ADD_HINT = "/profile NAME: LINE adds a line, for this chat only."
GROUP_ADD_HINT = "To add a line for this group only, send /profile NAME: LINE in the group."
FACT_LINE_DELETED = "The line is deleted."
HISTORY_LINE_DELETED = "The line is out of the profile. Its message stays in the history."
LINE_NOT_FOUND = "That line is no longer in the profile."


def format_profile(persona: Person, lines: Sequence[ProfileLine], chat_title: str = "") -> str:
    """Return the heading and the numbered `lines`, which the caller must escape for Telegram."""
    heading = f"{persona.name}'s profile" + (f" in {chat_title}" if chat_title else "")
    if not lines:
        return f"{heading} is empty."
    rows = [f"{heading}:"]
    for number, line in enumerate(lines, 1):
        suffix = " (told)" if line.is_fact else ""
        rows.append(f"{number}. {line.text.replace(REDACTION_MARK, '[…]')}{suffix}")
    return "\n".join(rows)


def format_deletion_notice(line: ProfileLine) -> str:
    return FACT_LINE_DELETED if line.is_fact else HISTORY_LINE_DELETED


def format_terminal_hint(persona: Person) -> str:
    name = persona.name
    return f"/profile {name}: LINE adds a line, and /unprofile {name} NUMBER deletes one."


def build_profile_screen(
    profile_text: str, callbacks: Sequence[DeleteProfileLineCallback], notice: str, is_group: bool
) -> Screen:
    """Return a screen with one delete button for each of `callbacks`, numbered like the lines."""
    buttons = [create_button(f"Delete {number}", data) for number, data in enumerate(callbacks, 1)]
    hint = GROUP_ADD_HINT if is_group else ADD_HINT
    text = f"{notice}\n\n{escape_entities(profile_text)}\n\n{hint}".strip()
    return Screen(text, split_into_rows(buttons, BUTTONS_PER_ROW))
