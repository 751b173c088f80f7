"""Strings and screens for /people."""

from collections.abc import Mapping, Sequence
from functools import partial

from bot.store.casts import Cast
from bot.store.people import Person
from bot.strings import callbacks
from bot.strings.escaping import escape_entities
from bot.strings.keyboards import Button, Screen, create_button, paginate_rows, split_into_rows

ROWS_PER_PAGE = 6

NO_PEOPLE = "There is nobody yet; send me an exported chat with the caption /retrain."
PERSON_NOT_FOUND = "That person has been merged, removed or forgotten; send /people again."


def build_people_screen(
    cast: Cast,
    cast_name: str | None,
    people: Sequence[Person],
    message_counts: Mapping[int, int],
    page: int,
    preview_id: int | None,
) -> Screen:
    buttons = []
    for member in people:
        marker = "🙈 " if member.excluded else ""
        label = f"{marker}{member.name} · {message_counts.get(member.id, 0):,}"
        buttons.append(create_button(label, callbacks.ShowPersonCallback(cast.id, member.id)))
    rows = paginate_rows(
        split_into_rows(buttons),
        page_size=ROWS_PER_PAGE,
        page=page,
        create_page_data=partial(callbacks.ListPeopleCallback, cast.id),
    )
    if preview_id is not None:
        rows.append(
            [create_button("‹ Back to the preview", callbacks.ShowPreviewCallback(preview_id))]
        )
    cast_suffix = f" of “{escape_entities(cast_name)}”" if cast_name else ""
    text = (
        f"The people{cast_suffix}, with their number of messages. An export has the names from "
        "one phone's contacts, and every chat sees them. Tap one to rename, merge, hide or forget "
        "them."
    )
    return Screen(text, rows)


def build_person_screen(cast: Cast, member: Person, notice: str = "") -> Screen:
    lines = [notice or member.name]
    aliases = [alias for alias in member.aliases if alias != member.name]
    if aliases:
        lines.append(f"In the exports: {', '.join(aliases[:10])}")
    if member.excluded:
        lines.append("Hidden: I do not imitate them, and the next training leaves their text out.")
    action_row = [
        create_button("Rename", callbacks.RenamePersonCallback(cast.id, member.id)),
        create_button("Merge…", callbacks.MergeTargetsCallback(cast.id, member.id, page=0)),
        create_button(
            "Show again" if member.excluded else "Hide",
            callbacks.HidePersonCallback(cast.id, member.id, is_hidden=not member.excluded),
        ),
    ]
    last_row = [
        create_button("Forget…", callbacks.ErasurePromptCallback(cast.id, member.id)),
        create_button("‹ Everyone", callbacks.ListPeopleCallback(cast.id, page=0)),
    ]
    return Screen(escape_entities("\n".join(lines)), [action_row, last_row])


def format_name_prompt(member: Person) -> str:
    return f"What should {escape_entities(member.name)} be called? Send the name, or /cancel."


def format_rename_result(old: Person, new: Person) -> str:
    return f"{old.name} is now {new.name}, in every chat."


def build_merge_target_screen(
    cast: Cast, member: Person, others: Sequence[Person], page: int
) -> Screen:
    buttons = [
        create_button(other.name, callbacks.MergePromptCallback(cast.id, member.id, other.id))
        for other in others
    ]
    rows = paginate_rows(
        split_into_rows(buttons),
        page_size=ROWS_PER_PAGE,
        page=page,
        create_page_data=partial(callbacks.MergeTargetsCallback, cast.id, member.id),
    )
    rows.append([_build_back_button(cast, member)])
    return Screen(f"Who is the same person as {escape_entities(member.name)}?", rows)


def build_merge_confirmation_screen(cast: Cast, source: Person, target: Person) -> Screen:
    text = f"{source.name} will become part of {target.name}. That cannot be undone."
    merge_button = create_button(
        "Merge them", callbacks.MergePeopleCallback(cast.id, source.id, target.id)
    )
    return Screen(escape_entities(text), [[merge_button, _build_back_button(cast, source)]])


def format_merge_result(source: Person, target: Person) -> str:
    return f"{source.name} is now part of {target.name}. The next training learns from both."


def _build_back_button(cast: Cast, member: Person) -> Button:
    return create_button("‹ Back", callbacks.ShowPersonCallback(cast.id, member.id))
