"""Rejects a chat that is not allowed, and sends the admins one access request for it."""

from bot.store import admins
from bot.store.casts import Cast, get_cast_by_id, list_casts
from bot.store.chats import Chat
from bot.store.outbox import OutboxMessage
from bot.strings import STALE_BUTTON
from bot.strings import access as texts
from bot.strings.callbacks import ApproveAccessCallback, DenyAccessCallback
from bot.strings.grants import AWAITS_IMPORT, build_circle_button
from bot.telegram.context import UpdateContext
from bot.telegram.handlers.access import (
    build_welcome_message,
    get_grant_hint,
    get_privacy_mode_hint,
    resolve_cast_to_bind,
)
from lm.errors import UserError


async def reject_chat(update: UpdateContext, hint: str = "") -> None:
    """Request access from the admins, and reply with a rejection followed by `hint`."""
    was_requested = await _request_access(update)
    bot_username = update.context.sender.bot.username
    text = texts.format_refusal(update.chat.chat_id, update.is_private, bot_username, was_requested)
    await update.reply_text(text + hint)


async def handle_bot_added(update: UpdateContext) -> None:
    hint = await get_privacy_mode_hint(update.context.sender.bot, update.chat.chat_id)
    if update.state.cast:
        await update.reply_text(hint or texts.REJOINED_GROUP)
    else:
        await reject_chat(update, hint)


async def approve_access(update: UpdateContext, data: ApproveAccessCallback) -> None:
    chat = await _require_requesting_chat(update, data.request_id)
    cast: Cast | None
    if data.cast_id:
        cast = await get_cast_by_id(update.db, data.cast_id)
    else:
        cast = await resolve_cast_to_bind(update)
    if cast is None:
        raise UserError(STALE_BUTTON)
    await update.context.access.allow_chat(chat, cast)
    confirmation = texts.format_allowed(chat, cast, await update.context.get_cast_label(cast))
    hint = await get_grant_hint(update, chat, cast)
    has_choice = hint and AWAITS_IMPORT not in hint
    buttons = [[build_circle_button(cast, chat.chat_id)]] if has_choice else []
    await update.show_text(f"{update.message.text}\n\n{confirmation}{hint}", buttons)
    welcome = await build_welcome_message(update.context, chat, cast)
    await update.context.sender.send_messages([welcome])


async def deny_access(update: UpdateContext, data: DenyAccessCallback) -> None:
    chat = await _require_requesting_chat(update, data.request_id)
    await admins.deny_request(update.db, data.request_id)
    await update.show_text(f"{update.message.text}\n\n{texts.format_request_denied(chat.chat_id)}")
    await update.context.sender.send_messages([OutboxMessage(*chat, texts.REQUEST_DENIED)])


async def _request_access(update: UpdateContext) -> bool:
    """Send an access request. Return False if one was sent before or no admin is reachable."""
    chat = update.message.chat
    request_id = await admins.create_access_request(update.db, chat.id)
    if request_id is None:
        return False
    screen = texts.build_request_screen(
        request_id, chat.id, chat.effective_name, await list_casts(update.db)
    )
    is_delivered = await update.context.notify_admins(*screen)
    if not is_delivered:
        await admins.delete_request(update.db, request_id)
    return is_delivered


async def _require_requesting_chat(update: UpdateContext, request_id: int) -> Chat:
    chat_id = await admins.get_requesting_chat_id(update.db, request_id)
    if chat_id is None:
        raise UserError(texts.REQUEST_ANSWERED)
    return Chat(chat_id)
