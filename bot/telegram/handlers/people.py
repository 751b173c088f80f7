"""Handlers for /people: rename, set nicknames, merge and hide.

Versions refer to people by id, so these changes take effect without retraining.
"""

import re

from bot.names import normalize_name
from bot.sender_labels import clean_name
from bot.store import nicknames, people
from bot.store.casts import Cast, get_cast_by_id
from bot.store.people import Person
from bot.strings import conversation
from bot.strings import people as texts
from bot.strings.callbacks import (
    EditNicknamesCallback,
    HidePersonCallback,
    ListPeopleCallback,
    MergePeopleCallback,
    MergePromptCallback,
    MergeTargetsCallback,
    RenamePersonCallback,
    ShowPersonCallback,
)
from bot.telegram.context import UpdateContext
from lm.errors import UserError

MAX_NICKNAME_COUNT = 20
MAX_NICKNAME_LENGTH = 40


async def handle_people(update: UpdateContext) -> None:
    cast = await update.get_cast()
    await show_people_page(update, ListPeopleCallback(cast.id, page=0))


async def show_people_page(update: UpdateContext, data: ListPeopleCallback) -> None:
    cast, _ = await require_people(update, data.cast_id)
    all_people, message_counts = await people.list_people_by_message_count(update.db, cast)
    listed_people = [person for person in all_people if not person.forgotten]
    if not listed_people:
        raise UserError(texts.NO_PEOPLE)
    preview = update.context.retrain_state.preview
    preview_id = preview.id if preview and preview.cast == cast else None
    cast_label = await update.context.get_cast_label(cast)
    screen = texts.build_people_screen(
        cast, cast_label, listed_people, message_counts, data.page, preview_id
    )
    await update.show_text(*screen)


async def show_person(update: UpdateContext, data: ShowPersonCallback) -> None:
    await _show_details(update, data.cast_id, data.person_id)


async def prompt_for_name(update: UpdateContext, data: RenamePersonCallback) -> None:
    cast, (person,) = await require_people(update, data.cast_id, data.person_id)

    async def handle_name(response: UpdateContext, name: str) -> None:
        await people.rename_person(response.db, cast, person, name)
        _, (renamed,) = await require_people(response, cast.id, person.id)
        await _show_details(
            response, cast.id, person.id, notice=texts.format_rename_result(person, renamed)
        )

    update.context.prompts.register_prompt(update.chat.chat_id, handle_name)
    await update.reply_text(texts.format_name_prompt(person))


async def prompt_for_nicknames(update: UpdateContext, data: EditNicknamesCallback) -> None:
    cast, (person,) = await require_people(update, data.cast_id, data.person_id)

    async def handle_nicknames(response: UpdateContext, text: str) -> None:
        """Add each name in `text`, or remove it if it has a "-" prefix."""
        await require_people(response, cast.id, person.id)
        current_names = await nicknames.list_nicknames(response.db, person.id)
        names_by_key = {normalize_name(name): name for name in current_names}
        for name in map(clean_name, re.split(r"[,，\n]", text)):
            if name.startswith("-"):
                names_by_key.pop(normalize_name(name[1:]), None)
            elif re.search(r"\w", name) and len(name) <= MAX_NICKNAME_LENGTH:
                names_by_key[normalize_name(name)] = name
            else:
                raise UserError(conversation.INVALID_NICKNAMES)
        if len(names_by_key) > MAX_NICKNAME_COUNT:
            raise UserError(conversation.INVALID_NICKNAMES)
        await nicknames.set_nicknames(response.db, person.id, names_by_key.values())
        await _show_details(response, cast.id, person.id)

    update.context.prompts.register_prompt(update.chat.chat_id, handle_nicknames)
    await update.reply_text(conversation.format_nicknames_prompt(person))


async def set_hidden(update: UpdateContext, data: HidePersonCallback) -> None:
    cast, (person,) = await require_people(update, data.cast_id, data.person_id)
    await people.set_excluded(update.db, person, data.is_hidden)
    await _show_details(update, cast.id, person.id)


async def show_merge_targets(update: UpdateContext, data: MergeTargetsCallback) -> None:
    cast, (source,) = await require_people(update, data.cast_id, data.person_id)
    all_people, _ = await people.list_people_by_message_count(update.db, cast)
    targets = [person for person in all_people if person.id != source.id and not person.forgotten]
    await update.show_text(*texts.build_merge_target_screen(cast, source, targets, data.page))


async def prompt_for_merge(update: UpdateContext, data: MergePromptCallback) -> None:
    cast, (source, target) = await require_people(
        update, data.cast_id, data.source_id, data.target_id
    )
    await update.show_text(*texts.build_merge_confirmation_screen(cast, source, target))


async def confirm_merge(update: UpdateContext, data: MergePeopleCallback) -> None:
    cast, (source, target) = await require_people(
        update, data.cast_id, data.source_id, data.target_id
    )
    await people.merge_people(update.db, cast, source, target)
    await _show_details(
        update, cast.id, target.id, notice=texts.format_merge_result(source, target)
    )


async def require_people(
    update: UpdateContext, cast_id: int, *person_ids: int
) -> tuple[Cast, list[Person]]:
    """Return the cast and the people with `person_ids`. Raises UserError if any was deleted."""
    cast = await get_cast_by_id(update.db, cast_id)
    all_people = await people.list_people(update.db, cast) if cast else []
    people_by_id = {person.id: person for person in all_people if not person.forgotten}
    if cast is None or not people_by_id.keys() >= set(person_ids):
        raise UserError(texts.PERSON_NOT_FOUND)
    return cast, [people_by_id[person_id] for person_id in person_ids]


async def _show_details(
    update: UpdateContext, cast_id: int, person_id: int, notice: str = ""
) -> None:
    cast, (person,) = await require_people(update, cast_id, person_id)
    names = await nicknames.list_nicknames(update.db, person_id)
    screen = texts.build_person_screen(cast, person, notice)
    await update.show_text(*conversation.add_nickname_section(screen, cast, person, names))
