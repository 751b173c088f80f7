"""Strings and screens for memory indexing, circles and facts."""

from collections.abc import Sequence

from bot.store.circles import ImportedChat
from bot.store.facts import Fact
from bot.store.people import Person
from bot.strings import callbacks
from bot.strings.escaping import escape_entities
from bot.strings.keyboards import Screen, create_button, paginate_rows

MAX_LISTED_CHATS = 20
FACTS_PER_PAGE = 6

MEMORY_DISABLED = "Memory is turned off; set memory.enabled to true first."
REMEMBER_USAGE = (
    "Write /remember NAME: FACT, or choose who answers with /as and write /remember FACT."
)
FACT_ID_REQUIRED = "Give the fact's number, which /facts shows."
FACT_SHARED = "Every chat may now hear it."
FACT_DELETED = "The fact is deleted."
NO_FACTS = "No fact has been told here; /remember tells one."
FACT_PERMISSION_DENIED = (
    "Facts are for my admins to tell, and for each person about their own persona. /iam NAME says "
    "which is yours."
)
CIRCLE_EMPTY = (
    "I recall nothing of the history in that chat until an admin picks, with /recall, which "
    "imported chats it may draw on."
)


def format_indexing_notes(unindexed_count: int, error_text: str | None) -> str:
    """Return the warnings to show after indexing, or an empty string if there are none."""
    notes = []
    if error_text:
        notes.append(
            f"Memory finds {unindexed_count:,} messages by their words alone. {error_text}"
        )
    elif unindexed_count:
        notes.append(
            f"Memory finds the oldest {unindexed_count:,} messages by their words alone, for "
            "lack of time; the next training goes on from there."
        )
    return " ".join(notes)


def format_no_chat_selected(chats: Sequence[ImportedChat]) -> str:
    return f"No history is recalled until you pick a chat. {_format_selection_hint(chats)}"


def format_chat_not_found(name: str, chats: Sequence[ImportedChat]) -> str:
    hint = _format_selection_hint(chats)
    return f"{name} is not the number or title of exactly one chat. {hint}"


def _format_selection_hint(chats: Sequence[ImportedChat]) -> str:
    chat_list = ", ".join(f"{chat.id} ({chat.title})" for chat in chats[:MAX_LISTED_CHATS])
    if len(chats) > MAX_LISTED_CHATS:
        chat_list += " and more in `soundalike imports`"
    return f"Give --recall all, or any of {chat_list}."


def format_fact_added(persona: Person, fact: Fact) -> str:
    return f"{persona.name} will remember that here. /share {fact.id} lets every chat hear it."


def format_fact_list(facts: Sequence[Fact], people: Sequence[Person]) -> str:
    names = {person.id: person.name for person in people}
    lines = []
    for fact in facts:
        if fact.person_id in names:
            suffix = " (shared)" if fact.chat_id is None else ""
            lines.append(f"{fact.id}. {names[fact.person_id]}: {fact.text}{suffix}")
    return "\n".join(lines) or NO_FACTS


def build_fact_added_screen(persona: Person, fact: Fact) -> Screen:
    location = "in every chat" if fact.chat_id is None else "here"
    buttons = []
    if fact.chat_id is not None:
        buttons.append(
            create_button("Let every chat hear it", callbacks.ShareFactCallback(fact.id))
        )
    buttons.append(create_button("Delete", callbacks.DeleteFactCallback(fact.id)))
    text = f"{escape_entities(persona.name)} will remember that {location}. /facts lists the facts."
    return Screen(text, [buttons])


def build_facts_screen(
    facts: Sequence[Fact], people: Sequence[Person], page: int, notice: str
) -> Screen:
    page = min(page, max(len(facts) - 1, 0) // FACTS_PER_PAGE)
    rows = []
    for fact in facts:
        row = [create_button(f"Delete {fact.id}", callbacks.DeleteFactCallback(fact.id, page))]
        if fact.chat_id is not None:
            row.append(
                create_button(f"Share {fact.id}", callbacks.ShareFactCallback(fact.id, page))
            )
        rows.append(row)
    page_facts = facts[page * FACTS_PER_PAGE :][:FACTS_PER_PAGE]
    text = escape_entities(format_fact_list(page_facts, people)) if page_facts else NO_FACTS
    return Screen(
        f"{notice}\n\n{text}".strip(),
        paginate_rows(
            rows, page_size=FACTS_PER_PAGE, page=page, create_page_data=callbacks.ListFactsCallback
        ),
    )
