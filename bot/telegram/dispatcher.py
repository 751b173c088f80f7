"""Processes each chat's inbox in order: checks permissions and calls each update's handler."""

import asyncio
import json
from contextlib import suppress
from functools import partial

from telegram import CallbackQuery, Message, Update
from telegram.error import TelegramError

from bot import strings
from bot.store import inbox
from bot.store.chats import read_chat_state
from bot.store.inbox import InboxUpdate, UpdateKind
from bot.telegram.access import is_erasure_request
from bot.telegram.context import BotContext, MessageHandler, UpdateContext
from bot.telegram.delivery import parsing
from bot.telegram.delivery.chat_tasks import ChatTasks
from bot.telegram.errors import format_exception
from bot.telegram.handlers import access, access_requests, help, messages, reply_commands
from bot.telegram.routes import Permission, find_button, find_command
from lm.errors import UserError

MAX_ALERT_LENGTH = 200


def classify_update(update: Update, message: Message) -> UpdateKind:
    """Return the inbox priority class of `update`."""
    if update.my_chat_member:
        return UpdateKind.URGENT
    if update.callback_query and update.callback_query.data:
        button_match = find_button(update.callback_query.data)
        return (
            UpdateKind.URGENT if button_match and button_match[0].is_urgent else UpdateKind.COMMAND
        )
    command_name = _get_command_name(update, message)
    route = find_command(command_name)
    if route and route.is_urgent:
        return UpdateKind.URGENT
    return (
        UpdateKind.COMMAND
        if command_name or parsing.is_chat_migration(message)
        else UpdateKind.MESSAGE
    )


class UpdateDispatcher:
    """Runs up to two tasks for each chat: one for urgent updates and one for all others.

    A handler can block for a minute on Telegram's rate limit. Urgent updates therefore run
    concurrently with the current regular update, and further regular updates wait for them.
    """

    def __init__(self, context: BotContext) -> None:
        self._context = context
        self._db = context.services.db
        self._urgent_tasks = ChatTasks(
            context.task_group, partial(self._drain_inbox, is_urgent=True)
        )
        self._regular_tasks = ChatTasks(
            context.task_group, partial(self._drain_inbox, is_urgent=False)
        )

    def notify_chat(self, chat_id: int, is_urgent: bool) -> None:
        """Schedule processing of the urgent or the regular updates in the inbox of `chat_id`."""
        chat_tasks = self._urgent_tasks if is_urgent else self._regular_tasks
        chat_tasks.notify_chats([chat_id])

    async def wait_until_idle(self, chat_id: int, timeout: float) -> None:
        """Wait for both tasks of `chat_id` to finish, for at most `timeout` seconds."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._urgent_tasks.wait_until_idle(chat_id)
                await self._regular_tasks.wait_until_idle(chat_id)

    async def _drain_inbox(self, chat_id: int, is_urgent: bool) -> None:
        pending = await inbox.get_next_update(self._db, chat_id)
        while pending and (pending.kind == UpdateKind.URGENT) == is_urgent:
            await self._dispatch_update(pending)
            handled = pending
            pending = await inbox.get_next_update(self._db, chat_id)
            # Most handlers mark their update as handled in the transaction of their own writes.
            if pending and (pending == handled or pending.kind == UpdateKind.URGENT):
                await inbox.finish_update(self._db, handled.update_id)
                pending = await inbox.get_next_update(self._db, chat_id)
        if pending:
            self.notify_chat(chat_id, not is_urgent)

    async def _dispatch_update(self, stored_update: InboxUpdate) -> None:
        context = self._context
        parsed = parsing.parse_update(json.loads(stored_update.payload), context.sender.bot)
        if parsed is None:
            return
        update, message = parsed
        callback_query = update.callback_query
        state = await read_chat_state(self._db, parsing.get_chat(message))
        update_context = UpdateContext(
            context=context,
            update_id=update.update_id,
            message=message,
            state=state,
            callback_query=callback_query,
            is_urgent=stored_update.kind == UpdateKind.URGENT,
        )
        is_accepted = (
            context.access.is_allowed(update, message, state)
            or is_erasure_request(update)
            or await context.access.is_member_profile_request(update, message)
        )
        if not is_accepted:
            if callback_query:
                await _answer_callback_query(callback_query, strings.STALE_BUTTON)
            elif parsing.get_sender_id(message) is None:  # polling stored only its envelope
                await update_context.run_with_error_reply(
                    access_requests.reject_chat(update_context)
                )
            return
        if callback_query or _get_command_name(update, message) not in ("", "cancel"):
            context.prompts.discard_prompt(message.chat_id)
        if callback_query:
            alert = await _dispatch_button(update_context, callback_query.data or "")
            await _answer_callback_query(callback_query, alert)
        elif not parsing.is_from_bot(message):
            await update_context.run_with_error_reply(_dispatch_message(update_context, update))


def _get_command_name(update: Update, message: Message) -> str:
    """Return the name of the command in `update`, or "" unless it is a new command message."""
    return parsing.parse_command(message).name if update.message else ""


def _resolve_handler(update: Update, message: Message) -> tuple[MessageHandler, Permission]:
    """Return the handler and required permission for an update that is not a callback query."""
    if update.my_chat_member:
        return access.handle_bot_removed, Permission.ANYONE
    if update.message_reaction:
        return reply_commands.handle_thumbs_down, Permission.ANYONE
    if update.edited_message:
        return messages.handle_edit, Permission.ANYONE
    if parsing.is_chat_migration(message):
        return access.handle_chat_migration, Permission.ANYONE
    if parsing.is_bot_added(message):
        return access_requests.handle_bot_added, Permission.ANYONE
    command_name = _get_command_name(update, message)
    route = find_command(command_name)
    if route:
        return route.handler, route.permission
    if command_name and message.chat.type == "private":
        return help.handle_unknown_command, Permission.ANYONE
    return messages.handle_message, Permission.ANYONE


async def _dispatch_message(update_context: UpdateContext, update: Update) -> None:
    handler, permission = _resolve_handler(update, update_context.message)
    await _require_permission(update_context, permission)
    await handler(update_context)


async def _dispatch_button(update_context: UpdateContext, callback_data: str) -> str:
    """Call the handler for `callback_data`. Return the alert to show, or "" for none."""
    button_match = find_button(callback_data)
    if button_match is None:
        return strings.STALE_BUTTON
    route, data = button_match
    try:
        await _require_permission(update_context, route.permission)
        return await route.handler(update_context, data) or ""
    except Exception as error:
        return format_exception(error, update_context.chat.chat_id)


async def _answer_callback_query(callback_query: CallbackQuery, alert: str) -> None:
    """Stop the button's loading indicator, and show `alert` only to the user who clicked."""
    with suppress(TelegramError):  # a query from before a restart has expired
        await callback_query.answer(alert[:MAX_ALERT_LENGTH] or None, show_alert=bool(alert))


async def _require_permission(update_context: UpdateContext, permission: Permission) -> None:
    """Raise UserError unless the sender of the update has `permission` in its chat."""
    if (
        permission in (Permission.ADMIN, Permission.ADMIN_IN_PRIVATE)
        and not update_context.is_from_admin
    ):
        raise UserError(strings.ADMINS_ONLY)
    if permission is Permission.ADMIN_IN_PRIVATE and not update_context.is_private:
        raise UserError(strings.IN_PRIVATE_ONLY)
    if permission is Permission.GROUP_ADMIN and not await update_context.is_chat_admin():
        raise UserError(strings.GROUP_ADMINS_ONLY)
