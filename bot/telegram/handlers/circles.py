"""Handlers for /recall, which edits a chat's grant. Imported titles are shown only in private."""

from contextlib import suppress

from bot.conversation.responder import Responder
from bot.store.casts import Cast
from bot.store.chats import Chat, get_bound_cast
from bot.store.circles import (
    ImportedChat,
    list_imported_chats,
    read_circle,
    read_grant,
    read_granted_person_ids,
    set_circle,
    set_granted_personas,
)
from bot.store.outbox import OutboxMessage
from bot.store.version_sources import UNKNOWN_CHAT_ID, read_version_sources
from bot.strings import grants as texts
from bot.strings.callbacks import (
    CircleMenuCallback,
    CirclePageCallback,
    CircleToggleCallback,
    PersonaGrantsCallback,
    PersonaGrantToggleCallback,
)
from bot.strings.keyboards import Screen
from bot.strings.preview import NO_HISTORY
from bot.telegram.context import UpdateContext
from bot.telegram.handlers.access import parse_chat_argument
from lm.errors import CodedError, UserError


async def handle_recall(update: UpdateContext) -> None:
    chat_id, remainder = parse_chat_argument(update)
    cast: Cast | None
    if chat_id == update.chat.chat_id:
        cast = await update.get_cast()
        title = update.message.chat.effective_name
    else:
        cast = await get_bound_cast(update.db, Chat(chat_id))
        title = None
    if remainder or cast is None:
        raise UserError(texts.RECALL_USAGE)
    heading = texts.format_circle_prompt(chat_id, title)
    text, buttons = await _build_circle_screen(update, heading, cast=cast, chat_id=chat_id)
    if update.is_private:
        await update.reply_text(text, buttons)
        return
    assert update.user_id
    private_message = OutboxMessage(update.user_id, 0, text, buttons=buttons)
    sent = await update.context.sender.send_messages([private_message])
    await update.reply_text(texts.SELECTION_SENT_PRIVATELY if sent else texts.PRIVATE_CHAT_REQUIRED)


async def show_circle_menu(update: UpdateContext, data: CircleMenuCallback) -> None:
    cast = await update.require_bound_cast(data.chat_id, data.cast_id)
    heading = texts.format_circle_prompt(data.chat_id, None)
    screen = await _build_circle_screen(update, heading, cast=cast, chat_id=data.chat_id)
    await update.reply_text(*screen)


async def show_circle_page(update: UpdateContext, data: CirclePageCallback) -> None:
    cast = await update.require_bound_cast(data.chat_id, data.cast_id)
    heading = update.message.text or ""
    screen = await _build_circle_screen(
        update, heading, cast=cast, chat_id=data.chat_id, page=data.page
    )
    await update.show_text(*screen)


async def toggle_grant(update: UpdateContext, data: CircleToggleCallback) -> None:
    """Grant or revoke `data.imported_chat_id`, then refresh the page."""
    cast = await update.require_bound_cast(data.chat_id, data.cast_id)
    chat = Chat(data.chat_id)
    granted_ids = await _read_granted_chat_ids(update, cast, chat)
    if not data.is_granted:
        granted_ids -= {data.imported_chat_id}
    elif any(
        option.id == data.imported_chat_id for option in await _list_options(update, cast, chat)
    ):
        granted_ids |= {data.imported_chat_id}
    else:
        raise CodedError("imported_chat_gone", number=data.imported_chat_id)
    await set_circle(update.db, cast, chat, granted_ids)
    update.context.round_generators.clear()  # a prefetched answer is from the previous grant
    await show_circle_page(update, CirclePageCallback(data.chat_id, data.cast_id, data.page))


async def show_persona_page(update: UpdateContext, data: PersonaGrantsCallback) -> None:
    """List the personas outside the circle of `data.chat_id`, which can be granted one by one."""
    cast = await update.require_bound_cast(data.chat_id, data.cast_id)
    grant = await read_grant(update.db, cast, Chat(data.chat_id))
    circle_person_ids = await read_granted_person_ids(
        update.db, cast, grant._replace(persona_ids=frozenset())
    )
    roster = (await Responder.load(update.context.services, cast)).roster
    personas = [persona for persona in roster.personas if persona.id not in circle_person_ids]
    buttons = texts.build_persona_buttons(data, personas, grant.persona_ids)
    text = await _add_outcome(update, cast, data.chat_id, heading=update.message.text or "")
    await update.show_text(text, buttons)


async def toggle_persona_grant(update: UpdateContext, data: PersonaGrantToggleCallback) -> None:
    """Grant or revoke the persona `data.person_id`, then refresh the page."""
    cast = await update.require_bound_cast(data.chat_id, data.cast_id)
    chat = Chat(data.chat_id)
    persona_ids = (await read_grant(update.db, cast, chat)).persona_ids - {data.person_id}
    if data.is_granted:
        persona_ids |= {data.person_id}
    await set_granted_personas(update.db, cast, chat, persona_ids)
    await show_persona_page(update, PersonaGrantsCallback(data.chat_id, data.cast_id, data.page))


async def get_circle_status(update: UpdateContext) -> str:
    lines = []
    with suppress(UserError):  # an earlier section of /status reports the error
        cast = await update.get_cast()
        imported_chats = await list_imported_chats(update.db, cast)
        if imported_chats and update.context.services.settings.memory.enabled:
            granted_ids = await read_circle(update.db, cast, update.chat)
            lines.append(texts.format_recall_status(len(granted_ids), len(imported_chats)))
        lines.append(await _describe_version(update, cast, update.chat))
    return "\n".join(filter(None, lines))


async def _build_circle_screen(
    update: UpdateContext, heading: str, cast: Cast, chat_id: int, page: int = 0
) -> Screen:
    chat = Chat(chat_id)
    options = await _list_options(update, cast, chat)
    if not options:
        raise UserError(NO_HISTORY)
    buttons = texts.build_circle_buttons(
        CirclePageCallback(chat_id, cast.id, page),
        options,
        granted_ids=await _read_granted_chat_ids(update, cast, chat),
        offers_personas=chat_id not in update.context.access.admin_ids,
    )
    return Screen(await _add_outcome(update, cast, chat_id, heading), buttons)


async def _list_options(update: UpdateContext, cast: Cast, chat: Chat) -> list[ImportedChat]:
    """Return the imported chats, then the removed ones that the active version was trained on."""
    options = await list_imported_chats(update.db, cast)
    active = await update.context.services.worker.get_active_if_valid(cast.key)
    if active and chat.chat_id not in update.context.access.admin_ids:
        source_ids = (await read_version_sources(update.db, cast)).get_chat_ids(active.name)
        removed_ids = source_ids - {UNKNOWN_CHAT_ID, *(option.id for option in options)}
        options += map(texts.build_removed_chat, sorted(removed_ids))
    return options


async def _read_granted_chat_ids(update: UpdateContext, cast: Cast, chat: Chat) -> frozenset[int]:
    if chat.chat_id in update.context.access.admin_ids:  # it may use the terminal's circle
        return await read_circle(update.db, cast, chat)
    return (await read_grant(update.db, cast, chat)).imported_chat_ids


async def _add_outcome(update: UpdateContext, cast: Cast, chat_id: int, heading: str) -> str:
    """Return the first paragraph of `heading`, and any limit that the chat's grant now causes."""
    try:
        outcome = await _describe_version(update, cast, Chat(chat_id))
    except UserError as error:
        outcome = str(error)
    return texts.format_grant_menu(heading, outcome)


async def _describe_version(update: UpdateContext, cast: Cast, chat: Chat) -> str:
    """Return a notice if `chat` is not served by the active version, else "".

    Raises UserError if no version can serve it.
    """
    services = update.context.services
    responder = await update.context.access.load_responder(services, cast, chat)
    if responder.is_untuned:
        return texts.USES_UNTUNED_BASE
    is_active = responder.version == await services.worker.get_active_version(cast.key)
    return "" if is_active else texts.USES_OLDER_VERSION
