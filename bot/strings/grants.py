"""Strings and keyboards for grants. A text that a chat's members see names no imported chat."""

from collections.abc import Collection, Sequence
from functools import partial

from bot.store.casts import Cast
from bot.store.circles import ImportedChat
from bot.store.outbox import ButtonRows
from bot.store.people import Person
from bot.strings import callbacks
from bot.strings.escaping import escape_entities
from bot.strings.keyboards import Button, create_button, paginate_rows

ROWS_PER_PAGE = 8
MAX_LISTED_CHAT_IDS = 10

RECALL_USAGE = "Send /recall in an allowed chat, or /recall CHAT_ID in your private chat with me."
SELECTION_SENT_PRIVATELY = "I have sent you the choice in private, since it names other chats."
PRIVATE_CHAT_REQUIRED = "The choice names other chats, so it is private. Write to me there first."
AWAITS_IMPORT = "It will be granted the first chat that you import."
NOTHING_GRANTED = "I imitate nobody there until an admin grants an imported chat, with /recall."
PARTLY_GRANTED = (
    "My newest model also learnt from a chat that is not granted there, so I do not use it there. "
    "An admin can change that with /recall."
)
NO_PERSONA_GRANTED = "I can imitate nobody here until an admin grants a chat, with /recall."
VERSION_NOT_GRANTED = (
    "I cannot answer here: my model learnt from a chat that is not granted here, and could repeat "
    "it. An admin can grant that chat with /recall, or train this one in a cast of its own."
)
USES_OLDER_VERSION = (
    "Model: an older version, since the newest also learnt from a chat that is not granted here."
)
USES_UNTUNED_BASE = (
    "Model: the base without its tuning, since that learnt from a chat that is not granted here."
)


def format_grant_notes(ungranted_chat_ids: Sequence[int], is_circle_empty: bool) -> str:
    """Return the warnings to show after training, or an empty string if there are none."""
    notes = []
    if ungranted_chat_ids:
        chat_list = ", ".join(map(str, ungranted_chat_ids[:MAX_LISTED_CHAT_IDS]))
        if len(ungranted_chat_ids) > MAX_LISTED_CHAT_IDS:
            chat_list += " and more"
        notes.append(
            "What this version learnt is not used in Telegram chats that were not granted all of "
            f"it: {chat_list}. /recall CHAT_ID changes that."
        )
    if is_circle_empty:
        notes.append(
            "No imported chat is recalled until you pick which may be: with /recall in Telegram, "
            "or --recall in the terminal."
        )
    return " ".join(notes)


def format_circle_prompt(chat_id: int, title: str | None) -> str:
    location = f"“{escape_entities(title)}”" if title else f"chat {chat_id}"
    return (
        f"Which imported chats may I draw on in {location}? Anyone there can then call their "
        "people, and find out what was said in them. Each tap counts at once."
    )


def format_grant_menu(heading: str, outcome: str) -> str:
    """Replace the `outcome` that follows the first paragraph of `heading`."""
    prompt = heading.partition("\n\n")[0]
    return f"{prompt}\n\nThat chat is now told: {outcome}" if outcome else prompt


def build_removed_chat(imported_chat_id: int) -> ImportedChat:
    return ImportedChat(imported_chat_id, "A removed chat", "still in the model")


def build_circle_button(cast: Cast, chat_id: int) -> Button:
    return create_button("Pick them now…", callbacks.CircleMenuCallback(chat_id, cast.id))


def build_circle_buttons(
    page: callbacks.CirclePageCallback,
    chats: Sequence[ImportedChat],
    granted_ids: Collection[int],
    offers_personas: bool,
) -> ButtonRows:
    rows = []
    for chat in chats:
        is_granted = chat.id in granted_ids
        data = callbacks.CircleToggleCallback(
            chat_id=page.chat_id,
            cast_id=page.cast_id,
            page=page.page,
            imported_chat_id=chat.id,
            is_granted=not is_granted,
        )
        label = f"{chat.id}. {chat.title} ({chat.app})"
        rows.append([create_button(label, data, is_selected=is_granted)])
    create_page_data = partial(callbacks.CirclePageCallback, page.chat_id, page.cast_id)
    page_rows = paginate_rows(rows, ROWS_PER_PAGE, page.page, create_page_data)
    if offers_personas:
        personas_data = callbacks.PersonaGrantsCallback(page.chat_id, page.cast_id, page=0)
        page_rows.append([create_button("Personas with no recall…", personas_data)])
    return page_rows


def build_persona_buttons(
    page: callbacks.PersonaGrantsCallback, personas: Sequence[Person], granted_ids: Collection[int]
) -> ButtonRows:
    rows = []
    for persona in personas:
        is_granted = persona.id in granted_ids
        data = callbacks.PersonaGrantToggleCallback(
            chat_id=page.chat_id,
            cast_id=page.cast_id,
            page=page.page,
            person_id=persona.id,
            is_granted=not is_granted,
        )
        rows.append([create_button(persona.name, data, is_selected=is_granted)])
    create_page_data = partial(callbacks.PersonaGrantsCallback, page.chat_id, page.cast_id)
    back_data = callbacks.CirclePageCallback(page.chat_id, page.cast_id, page=0)
    return [
        *paginate_rows(rows, ROWS_PER_PAGE, page.page, create_page_data),
        [create_button("‹ Imported chats", back_data)],
    ]


def format_recall_status(selected_count: int, chat_count: int) -> str:
    if selected_count == chat_count:
        return "Recalling the history: yes"
    amount = f"{selected_count} of its {chat_count} chats" if selected_count else "no"
    return f"Recalling the history: {amount}; an admin can change that with /recall"
