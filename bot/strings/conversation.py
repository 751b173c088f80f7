"""Strings and screens for persona selection, scenes, /chime, /mute and nicknames."""

import math
from collections.abc import Sequence
from datetime import timedelta

from bot.names import format_name_list
from bot.store.casts import Cast
from bot.store.outbox import ButtonRows
from bot.store.people import Person
from bot.strings import callbacks
from bot.strings.escaping import escape_entities
from bot.strings.formatting import pluralize
from bot.strings.keyboards import Screen, create_button, split_into_rows
from bot.strings.training import format_persona_list
from lm.schema import ModelVersion

MAX_PERSONA_BUTTONS = 20
MAX_STATUS_NAMES = 40
CHIME_LEVELS = {"off": 0, "rarely": 3, "sometimes": 10, "often": 30}

CHIME_USAGE = "Send /chime alone, or with off, rarely, sometimes, often, or a percentage like 15."
CHIME_IN_PRIVATE = "Here I answer every message; /chime is for groups."
MUTE_USAGE = (
    "Send /mute for an hour, /mute 30m, /mute 2h or /mute 7d (a year at most), or /mute off."
)
UNMUTED = "I am listening again."
STILL_MUTED = "I am muted here. An administrator can end that with /mute off."
SCENE_IN_PROGRESS = "A scene is playing already."
MEMBER_MUTE_LIMIT = (
    "Anyone can /mute me for up to an hour. More than that is up to the administrators."
)
ALREADY_MUTED = "I am muted for longer than that already."
NO_REPLY_TO_REPLACE = (
    "I have no answer to replace. /again redoes my last, or one that you reply to."
)
NO_ALTERNATIVE_REPLY = "I cannot think of another answer to that."
TEXT_ONLY = "I can only read text, so tell me what is in it."
INVALID_NICKNAMES = "Send up to 20 short names with commas between them, or /cancel."


def format_selected_persona(persona: Person | None) -> str:
    speaker = escape_entities(persona.name) if persona else "whoever would most likely speak next"
    return f"I answer as {speaker}."


def format_personas(
    people: Sequence[Person], version: ModelVersion, selected_persona: Person | None
) -> str:
    choice = f"{format_selected_persona(selected_persona)} /as NAME or /as auto changes that."
    return f"I can imitate:\n{escape_entities(format_persona_list(people, version))}\n\n{choice}"


def build_persona_menu(people: Sequence[Person], selected_persona: Person | None) -> Screen:
    text = format_selected_persona(selected_persona)
    if len(people) > MAX_PERSONA_BUTTONS:
        text += " For someone without a button, send /as NAME."
    persona_buttons = [
        create_button(
            person.name,
            callbacks.SelectPersonaCallback(person.id),
            is_selected=person == selected_persona,
        )
        for person in people[:MAX_PERSONA_BUTTONS]
    ]
    return Screen(
        text,
        [
            *split_into_rows(persona_buttons),
            [
                create_button(
                    "Auto", callbacks.SelectPersonaCallback(0), is_selected=selected_persona is None
                )
            ],
        ],
    )


def build_chime_menu(percent: int, cooldown_minutes: float) -> Screen:
    text = "I speak only when I am spoken to. How often may I join in unasked?"
    if percent:
        text = (
            f"I join in on about {percent} of every 100 messages, and then not again for "
            f"{cooldown_minutes:g} min."
        )
    levels = [
        create_button(
            label.capitalize(), callbacks.SetChimeCallback(level), is_selected=level == percent
        )
        for label, level in CHIME_LEVELS.items()
    ]
    return Screen(text, split_into_rows(levels))


def build_muted_screen(duration: timedelta) -> Screen:
    return Screen(
        f"I will keep quiet for {_format_timedelta(duration)}.",
        [[create_button("Unmute", callbacks.UnmuteCallback())]],
    )


def format_addressable_personas(people: Sequence[Person], selected_persona: Person | None) -> str:
    names = escape_entities(format_name_list(people, MAX_STATUS_NAMES))
    return f"You can call: {names}. If you call nobody, {format_selected_persona(selected_persona)}"


def format_chat_settings(mute_duration: timedelta, chime_percent: int | None) -> str:
    """Format the mute and chime settings. `chime_percent` is None in a private chat."""
    mute_status = f"for {_format_timedelta(mute_duration)} more" if mute_duration else "no"
    lines = [f"Muted: {mute_status}"]
    if chime_percent is not None:
        frequency = f"on about {chime_percent} of every 100 messages" if chime_percent else "no"
        lines.append(f"Joining in unasked: {frequency}")
    return "\n".join(lines)


def build_scene_buttons(topic_id: int | None) -> ButtonRows:
    return [[create_button("More", callbacks.PlaySceneCallback(topic_id))]]


def format_not_a_persona(person: Person, personas: Sequence[Person]) -> str:
    return (
        f"The model saw too little of {person.name} to imitate them; choose from "
        f"{format_name_list(personas)}."
    )


def add_nickname_section(
    person_screen: Screen, cast: Cast, person: Person, nicknames: Sequence[str]
) -> Screen:
    text = person_screen.text
    if nicknames:
        text += f"\nAlso answers to: {escape_entities(', '.join(nicknames))}"
    return Screen(
        text,
        [
            [create_button("Nicknames…", callbacks.EditNicknamesCallback(cast.id, person.id))],
            *person_screen.buttons,
        ],
    )


def format_nicknames_prompt(person: Person) -> str:
    return (
        f"What else is {escape_entities(person.name)} called? Send the names with commas between "
        "them, or /cancel. A minus before a name takes it away."
    )


def _format_timedelta(duration: timedelta) -> str:
    """Format `duration` in the largest unit that divides it or that it exceeds threefold."""
    minutes = math.ceil(duration / timedelta(minutes=1))
    for unit, unit_minutes in ("day", 24 * 60), ("hour", 60):
        if minutes % unit_minutes == 0 or minutes > 3 * unit_minutes:
            return pluralize(round(minutes / unit_minutes), unit)
    return pluralize(minutes, "minute")
