"""Handlers for /start, /help, /status and unknown commands, and Telegram's command menus."""

import logging
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress

import telegram
from telegram import BotCommandScope
from telegram.error import TelegramError

from bot import strings
from bot.strings.access import ADMIN_GRANTED
from bot.telegram.context import BotContext, HelpAudience, UpdateContext
from bot.telegram.handlers import chat_settings, circles, facts, games, learning, versions
from bot.telegram.handlers.access import get_privacy_mode_hint

# Each function returns one section of /status, or "" to omit it.
STATUS_SECTIONS: list[Callable[[UpdateContext], Awaitable[str]]] = [
    chat_settings.get_persona_status,
    chat_settings.get_settings_status,
    learning.get_learning_status,
    circles.get_circle_status,
    games.get_game_status,
    versions.get_admin_status,
]
logger = logging.getLogger(__name__)


async def handle_start(update: UpdateContext) -> None:
    """Register the sender as the first admin if the claim code is valid; otherwise show help."""
    access = update.context.access
    if not access.is_admin_claim(update.message):
        await handle_help(update)
        return
    user_id = update.chat.chat_id  # equal in a private chat
    await access.register_admin(user_id)
    logger.info("User %s is now the admin.", user_id)
    await _set_admin_menu(update.context, chat_id=user_id, admin_id=user_id)
    await update.reply_text(ADMIN_GRANTED)


async def handle_help(update: UpdateContext) -> None:
    context = update.context
    chat_id = update.chat.chat_id
    # Telegram rejects an admin's menu until that admin has written in the chat, so set it here.
    if update.user_id and update.is_from_admin:
        await _set_admin_menu(context, chat_id, update.user_id)
    audience = HelpAudience(
        is_private=update.is_private,
        is_chat_admin=await update.is_chat_admin(),
        is_admin=update.is_from_admin,
        is_persona=await facts.has_persona(update),
    )
    text = strings.format_help(update.is_private, context.get_help_lines(audience))
    await update.reply_text(text + await get_privacy_mode_hint(context.sender.bot, chat_id))


async def handle_status(update: UpdateContext) -> None:
    sections = [await get_section(update) for get_section in STATUS_SECTIONS]
    await update.reply_text("\n\n".join(filter(None, sections)))


async def handle_unknown_command(update: UpdateContext) -> None:
    await update.reply_text(strings.UNKNOWN_COMMAND)


async def set_command_menus(context: BotContext, admin_ids: Iterable[int]) -> None:
    """Set the default menu of each chat type, and the private menu of each of `admin_ids`."""
    default_menus = [
        (
            telegram.BotCommandScopeAllPrivateChats(),
            HelpAudience(is_private=True, is_chat_admin=True),
        ),
        (telegram.BotCommandScopeAllGroupChats(), HelpAudience()),
        (telegram.BotCommandScopeAllChatAdministrators(), HelpAudience(is_chat_admin=True)),
    ]
    for scope, audience in default_menus:
        await _set_menu(context, scope, audience)
    for admin_id in admin_ids:
        await _set_admin_menu(context, chat_id=admin_id, admin_id=admin_id)


async def _set_admin_menu(context: BotContext, chat_id: int, admin_id: int) -> None:
    is_private = chat_id > 0
    scope: BotCommandScope
    if is_private:
        scope = telegram.BotCommandScopeChat(admin_id)
    else:
        scope = telegram.BotCommandScopeChatMember(chat_id, admin_id)
    await _set_menu(
        context, scope, HelpAudience(is_private=is_private, is_chat_admin=True, is_admin=True)
    )


async def _set_menu(context: BotContext, scope: BotCommandScope, audience: HelpAudience) -> None:
    help_lines = context.get_help_lines(audience)
    with suppress(TelegramError):
        await context.sender.bot.set_my_commands(list(help_lines.items()), scope)
