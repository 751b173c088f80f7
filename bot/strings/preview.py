"""Strings and screens for /retrain before training starts: upload, preview and option menus."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Protocol

from bot.importer.readers import DateOrder
from bot.store.casts import Cast
from bot.store.people import Person
from bot.strings import callbacks
from bot.strings.cast_choice import SEPARATED_IN_PREVIEW
from bot.strings.escaping import escape_entities
from bot.strings.history import ImportSummary
from bot.strings.keyboards import Button, Screen, create_button, split_into_rows
from lm.schema import GPT_RECIPE, MIN_PERSONA_MESSAGES, ModelVersion

MAX_LISTED_PERSONAS = 20
MINUTE_OPTIONS = 2, 5, 10, 30, 60, 180
YEARS_BY_LABEL = {"All of it": 0, "Its last year": 1, "Its last 3 years": 3}

UPLOAD_RECEIVED = "Got the file. If it is an exported chat, send /retrain and I will learn from it."
USAGE = "Send /retrain alone, or with the minutes that it may take, as in /retrain 5."
NO_HISTORY = (
    "I have no history yet. Export a chat (in WhatsApp: its menu, Export chat, Without media) "
    "and send me the file with the caption /retrain."
)
READING_STAGE = "Reading the export"
DOWNLOAD_FAILED = "I could not download that file from Telegram; please send it again."
FILE_TOO_LARGE = (
    "Telegram lets a bot download 20 MB at most. Any of these gets round that:\n"
    "• Export the chat without media.\n"
    "• Zip the file and send the zip.\n"
    "• Run `soundalike import FILE` on my computer, then send /retrain here.\n"
    "• Run your own Bot API server, and name it as telegram.api_url in my config."
)
EXPIRED = "That preview is out of date; send /retrain again."
DISCARDED = "Cancelled. Nothing new was kept."
CAST_NAME_PROMPT = (
    "It will get its own history and model, and share nothing with the rest. What should I call "
    "it? Send a name such as work, or /cancel."
)
INVALID_CAST_NAME = "The name must be one word of up to 32 characters that starts with a letter."
DEMO_NAME_RESERVED = "“demo” is only for the sample; choose another name."


class PreviewState(Protocol):
    """The attributes of a `RetrainPreview` that these screens read."""

    id: int
    cast: Cast
    active: ModelVersion | None
    minutes: float
    only: int | None
    summary: ImportSummary | None  # None if no file was uploaded
    joinable_casts: list[Cast]
    update: bool


def build_preview_screen(
    state: PreviewState,
    cast_name: str | None,
    personas: Sequence[Person],
    message_counts: Mapping[int, int],
    period: tuple[datetime, datetime] | None,
    awaiting_chat_ids: Sequence[int],
) -> Screen:
    """Build the preview screen. `personas` are the people whom the new version will imitate.

    `awaiting_chat_ids` are the Telegram chats that will be granted the import.
    """
    names = ", ".join(
        f"{person.name} ({message_counts[person.id]:,})"
        for person in personas[:MAX_LISTED_PERSONAS]
    )
    if len(personas) > MAX_LISTED_PERSONAS:
        names += f" and {len(personas) - MAX_LISTED_PERSONAS} more"
    if not names:
        names = f"none; it takes {MIN_PERSONA_MESSAGES} messages"
    dates = f", {period[0].date()} to {period[1].date()}" if period else ""
    mode = "fresh"
    if state.update and state.active:
        mode = f"an update of version {state.active.name}"
    lines = [f"Cast: {cast_name}"] if cast_name else []
    lines += [
        f"History: {sum(message_counts.values()):,} messages{dates}",
        f"Names that will be shown: {names}",
        f"Imitates: {'only that one person' if state.only else 'everyone named above'}",
        f"Training: {mode}, {state.minutes:g} min at most",
    ]
    if awaiting_chat_ids:
        lines.append(
            f"Granted to the chats already allowed: {', '.join(map(str, awaiting_chat_ids))}"
        )
    import_text = "No new messages."
    if state.summary:
        import_text = state.summary.format_text(in_terminal=False)[:1500]
    consent = "The model learns from private messages. Start only if everyone in them has agreed."
    text = "\n\n".join([import_text, "\n".join(lines), consent])
    start_label = "Everyone in it agreed: start"
    if state.joinable_casts:
        text = f"{SEPARATED_IN_PREVIEW}\n\n{text}"
        start_label += " a new cast"

    options = [create_button("Names…", callbacks.ListPeopleCallback(state.cast.id, page=0))]
    if cast_name:
        options.append(create_button("Cast…", callbacks.PreviewCastCallback(state.id)))
    options.append(create_button("Time…", callbacks.PreviewMinutesCallback(state.id)))
    options.append(create_button("Imitates…", callbacks.PreviewPersonaCallback(state.id)))
    if state.active and state.active.report.recipe == GPT_RECIPE:
        label = "Train fresh instead" if state.update else "Update instead (quicker)"
        options.append(
            create_button(
                label,
                callbacks.PreviewIncrementalCallback(state.id, is_incremental=not state.update),
            )
        )
    if state.summary:
        options.append(create_button("Dates…", callbacks.PreviewDatesCallback(state.id)))
        options.append(
            create_button("Leave this file out", callbacks.PreviewRemoveFileCallback(state.id))
        )
        if state.active or sum(message_counts.values()) > state.summary.added:
            options.append(
                create_button("Keep it apart…", callbacks.PreviewNewCastCallback(state.id))
            )
    start_button = create_button(start_label, callbacks.StartTrainingCallback(state.id))
    join_rows = [
        [
            create_button(
                f"Add it to “{cast.name}” instead", callbacks.PreviewCastCallback(state.id, cast.id)
            )
        ]
        for cast in state.joinable_casts[:1]  # the others are under "Cast…"
    ]
    cancel_button = create_button("Cancel", callbacks.DiscardPreviewCallback(state.id))
    return Screen(
        escape_entities(text),
        [[start_button], *join_rows, *split_into_rows(options), [cancel_button]],
    )


def build_cast_menu(state: PreviewState, casts: Sequence[Cast]) -> Screen:
    options = [
        create_button(
            cast.name,
            callbacks.PreviewCastCallback(state.id, cast.id),
            is_selected=cast == state.cast,
        )
        for cast in casts
    ]
    if state.summary:
        options.append(create_button("A new cast…", callbacks.PreviewNewCastCallback(state.id)))
    return _build_menu(
        state, "Each cast has its own history and model, and shares nothing.", options
    )


def build_minutes_menu(state: PreviewState) -> Screen:
    options = [
        create_button(
            f"{minutes} min",
            callbacks.PreviewMinutesCallback(state.id, minutes),
            is_selected=minutes == state.minutes,
        )
        for minutes in MINUTE_OPTIONS
    ]
    return _build_menu(state, "How long may it take? A small chat ends sooner.", options)


def build_persona_menu(state: PreviewState, people: Sequence[Person]) -> Screen:
    options = [
        create_button(
            "Everyone",
            callbacks.PreviewPersonaCallback(state.id, 0),
            is_selected=state.only is None,
        )
    ]
    options += [
        create_button(
            f"Only {person.name}",
            callbacks.PreviewPersonaCallback(state.id, person.id),
            is_selected=person.id == state.only,
        )
        for person in people[:MAX_LISTED_PERSONAS]
    ]
    return _build_menu(
        state, "Whom should it imitate? It reads everyone's messages anyway.", options
    )


def build_dates_menu(state: PreviewState) -> Screen:
    options = [
        create_button(label, callbacks.PreviewYearsCallback(state.id, years))
        for label, years in YEARS_BY_LABEL.items()
    ]
    options += [
        create_button(
            f"It writes {order.format_label()}", callbacks.PreviewDateOrderCallback(state.id, index)
        )
        for index, order in enumerate(DateOrder)
    ]
    question = (
        "Take only the end of this file? Or, if its dates look wrong, how does it write them?"
    )
    return _build_menu(state, question, options)


def _build_menu(state: PreviewState, question: str, options: Sequence[Button]) -> Screen:
    return Screen(
        question,
        [
            *split_into_rows(options),
            [create_button("‹ Back", callbacks.ShowPreviewCallback(state.id))],
        ],
    )
