"""Handlers for /allow, /deny, the bot's removal from a chat, and migration to a supergroup."""

import re
from contextlib import suppress

from telegram import Bot, ChatMember
from telegram.error import TelegramError

from bot.store import chats, inbox
from bot.store.casts import Cast, find_cast, get_or_create_cast, list_casts
from bot.store.chats import Chat
from bot.store.circles import read_grant
from bot.store.outbox import OutboxMessage
from bot.store.version_sources import list_ungranted_chat_ids
from bot.strings import access as texts
from bot.strings.grants import AWAITS_IMPORT, NOTHING_GRANTED, PARTLY_GRANTED
from bot.telegram.context import BotContext, UpdateContext
from lm.errors import UserError

CHAT_ARGUMENT_PATTERN = re.compile(r"(?:(-?[0-9]{1,18})(?:\s+|$))?(.*)", re.DOTALL)


async def handle_allow(update: UpdateContext) -> None:
    chat_id, cast_name = parse_chat_argument(update)
    is_current_chat = chat_id == update.chat.chat_id
    if is_current_chat and update.is_private and not cast_name:
        raise UserError(texts.ALLOW_USAGE)
    cast = await resolve_cast_to_bind(update, cast_name)
    # With an explicit cast name, only the current forum topic is bound.
    chat = update.chat if is_current_chat and cast_name else Chat(chat_id)
    await update.context.access.allow_chat(chat, cast)
    welcome_chat = update.chat if is_current_chat else chat
    welcome = await build_welcome_message(update.context, welcome_chat, cast)
    cast_label = await update.context.get_cast_label(cast)
    confirmation = texts.format_allowed(chat, cast, cast_label, is_current_chat)
    confirmation += await get_grant_hint(update, chat, cast)
    if is_current_chat:
        await update.reply_text(f"{confirmation}\n\n{welcome.text}", welcome.buttons)
    else:
        await update.reply_text(confirmation)
        await update.context.sender.send_messages([welcome])


async def handle_deny(update: UpdateContext) -> None:
    chat_id, remainder = parse_chat_argument(update)
    if remainder or chat_id in update.context.access.admin_ids:
        raise UserError(texts.DENY_USAGE)
    was_allowed = await chats.deny_chat(update.db, chat_id)
    await update.reply_text(
        texts.format_denied(chat_id) if was_allowed else texts.format_not_allowed(chat_id)
    )


async def handle_bot_removed(update: UpdateContext) -> None:
    """Delete the chat's pending data after the bot was removed from it or blocked by its user."""
    await inbox.drop_earlier_updates(update.db, update.update_id, update.chat.chat_id)
    await chats.delete_chat_data(update.db, update.chat.chat_id)


async def handle_chat_migration(update: UpdateContext) -> None:
    """Move a group's data to its supergroup id. Telegram reports the migration in both chats."""
    message = update.message
    old_chat_id = message.migrate_from_chat_id or message.chat_id
    new_chat_id = message.migrate_to_chat_id or message.chat_id
    await chats.migrate_chat_id(update.db, old_chat_id, new_chat_id)
    await update.context.sender.flush_outbox(new_chat_id)
    update.context.reply_tasks.notify_chats([new_chat_id])


async def resolve_cast_to_bind(update: UpdateContext, cast_name: str = "") -> Cast:
    """Return the named or default cast. If none exists, create the first import's target cast."""
    name = cast_name or update.context.access.default_cast_name
    if await list_casts(update.db):
        return await find_cast(update.db, name)
    return await get_or_create_cast(update.db, name)


async def build_welcome_message(context: BotContext, chat: Chat, cast: Cast) -> OutboxMessage:
    personas = []
    with suppress(UserError):  # the cast has no trained version, or none that `chat` may use
        responder = await context.access.load_responder(context.services, cast, chat)
        personas = responder.roster.personas
    text, buttons = texts.build_welcome_screen(personas, is_private=chat.chat_id > 0)
    text += await get_privacy_mode_hint(context.sender.bot, chat.chat_id)
    return OutboxMessage(*chat, text, buttons=buttons)


async def get_grant_hint(update: UpdateContext, chat: Chat, cast: Cast) -> str:
    """Return a sentence to append unless the grant of `chat` covers the active version."""
    if chat.chat_id in update.context.access.admin_ids:
        return ""
    services = update.context.services
    grant = await read_grant(update.db, cast, chat)
    if grant.awaits_import:
        return f" {AWAITS_IMPORT}"
    if not grant.imported_chat_ids and not grant.persona_ids:
        return f" {NOTHING_GRANTED}"
    with suppress(UserError):  # the cast has no trained version yet, or the worker is down
        active = await services.worker.get_active_if_valid(cast.key)
        if active and chat.chat_id in await list_ungranted_chat_ids(update.db, cast, active.name):
            return f" {PARTLY_GRANTED}"
    return ""


async def get_privacy_mode_hint(bot: Bot, chat_id: int) -> str:
    """Return a paragraph to append if privacy mode hides the messages of `chat_id`, else ""."""
    with suppress(TelegramError):  # the bot may not be a member yet
        # Not cached: the owner may have changed the setting in @BotFather since startup.
        if chat_id < 0 and not (await bot.get_me()).can_read_all_group_messages:
            member = await bot.get_chat_member(chat_id, bot.id)
            if member.status != ChatMember.ADMINISTRATOR:
                return f"\n\n{texts.format_privacy_mode_notice(bot.username)}"
    return ""


def parse_chat_argument(update: UpdateContext) -> tuple[int, str]:
    """Split the command's argument into (chat id, remainder). The default is the current chat."""
    match = CHAT_ARGUMENT_PATTERN.fullmatch(update.argument)
    assert match
    return int(match[1] or update.chat.chat_id), match[2]
