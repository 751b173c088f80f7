"""The long-polling loop, which acknowledges an update only after it is stored in the inbox.

python-telegram-bot's loop acknowledges updates as it queues them in memory, so a crash loses them.
"""

import asyncio
import json
import logging
import warnings
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

from sqlalchemy.exc import OperationalError
from telegram import Bot, Message, Update
from telegram.error import Conflict, EndPointNotFound, InvalidToken, RetryAfter, TelegramError

from bot.data_directory import maintain_disk_reserve
from bot.store import inbox
from bot.store.chats import read_chat_state
from bot.strings.access import TOKEN_REJECTED
from bot.telegram.access import is_erasure_request
from bot.telegram.context import BotContext
from bot.telegram.delivery import parsing
from bot.telegram.delivery.sender import (
    INITIAL_BACKOFF_SECONDS,
    MAX_BACKOFF_SECONDS,
    get_retry_delay,
)
from bot.telegram.dispatcher import UpdateDispatcher, classify_update
from bot.telegram.handlers.learning import apply_live_edit
from lm.errors import UserError

type RawUpdate = dict[str, Any]

POLL_TIMEOUT_SECONDS = 25
READ_TIMEOUT_MARGIN_SECONDS = 20
UPDATE_TYPES = ["message", "edited_message", "callback_query", "my_chat_member", "message_reaction"]
BARRIER_TIMEOUT_SECONDS = 30
MAX_BACKLOG = 1000  # pending updates per chat, in addition to `recent.messages`
# The message fields needed to send a rejection and to identify the chat to the admins.
ENVELOPE_FIELDS = "message_id", "date", "chat", "message_thread_id", "is_topic_message"
logger = logging.getLogger(__name__)


async def retry_with_backoff[Result](operation: Callable[[], Awaitable[Result]]) -> Result:
    """Retry `operation` until it succeeds. Raises UserError if Telegram rejects the token."""
    backoff_seconds = INITIAL_BACKOFF_SECONDS
    while True:
        try:
            return await operation()
        except InvalidToken, EndPointNotFound:  # their messages contain the token
            raise UserError(TOKEN_REJECTED) from None
        except RetryAfter as error:
            backoff_seconds = get_retry_delay(error)
        except Conflict:
            logger.warning("Another program is using this bot's token; stop one of the two.")
        except TelegramError as error:
            logger.warning("Telegram cannot be reached (%s); trying again.", error)
        except OperationalError as error:
            logger.warning("Updates cannot be stored (%s); trying again.", error.orig)
        await asyncio.sleep(backoff_seconds)
        backoff_seconds = min(2 * backoff_seconds, MAX_BACKOFF_SECONDS)


async def poll_updates(
    bot: Bot, on_updates: Callable[[list[RawUpdate]], Awaitable[None]]
) -> NoReturn:
    """Call getUpdates forever, and advance the offset only after `on_updates` has returned."""
    # Request raw JSON: an update that the library cannot parse would block all later updates.
    warnings.filterwarnings("ignore", message=r"Please use 'Bot\.getUpdates'")
    parameters = {"timeout": POLL_TIMEOUT_SECONDS, "allowed_updates": UPDATE_TYPES}

    async def fetch_batch() -> None:
        read_timeout = POLL_TIMEOUT_SECONDS + READ_TIMEOUT_MARGIN_SECONDS
        raw_updates = await bot.do_api_request("getUpdates", parameters, read_timeout=read_timeout)
        await on_updates(raw_updates)
        if raw_updates:
            parameters["offset"] = raw_updates[-1]["update_id"] + 1
        else:  # all updates are acknowledged, and after an idle week ids may restart lower
            parameters.pop("offset", None)

    while True:
        await retry_with_backoff(fetch_batch)


async def enqueue_updates(
    context: BotContext, dispatcher: UpdateDispatcher, raw_updates: list[RawUpdate]
) -> None:
    """Store the permitted part of each of `raw_updates` in the inbox, and notify `dispatcher`."""
    db = context.services.db
    settings = context.services.settings
    maintain_disk_reserve(settings.data_dir)
    batch: list[inbox.InboxUpdate] = []

    async def flush_batch() -> None:
        update_ids = [raw_update["update_id"] for raw_update in raw_updates]
        await inbox.add_updates(db, batch, update_ids, settings.recent.messages + MAX_BACKLOG)
        for stored_update in batch:
            dispatcher.notify_chat(
                stored_update.chat_id, stored_update.kind == inbox.UpdateKind.URGENT
            )
        batch.clear()

    for raw_update in raw_updates:
        parsed = parsing.parse_update(raw_update, context.sender.bot)
        if parsed is None:
            continue
        update, message = parsed
        payload = await _filter_update(context, raw_update, update=update, message=message)
        if payload is None:
            continue
        # A migration is queued under the old chat id, after that group's last messages.
        chat_id = message.migrate_from_chat_id or message.chat_id
        batch.append(
            inbox.InboxUpdate(
                update_id=update.update_id,
                chat_id=chat_id,
                payload=json.dumps(payload),
                kind=classify_update(update, message),
            )
        )
        if context.access.may_grant_access(update):  # it affects how later updates are filtered
            await flush_batch()
            await dispatcher.wait_until_idle(chat_id, BARRIER_TIMEOUT_SECONDS)
    await flush_batch()


async def _filter_update(
    context: BotContext, raw_update: RawUpdate, update: Update, message: Message
) -> RawUpdate | None:
    """Return the payload to store, or None. Text from a chat that is not allowed is removed."""
    state = await read_chat_state(context.services.db, parsing.get_chat(message))
    if context.access.is_allowed(update, message, state):
        return raw_update
    if await context.access.is_member_profile_request(update, message):
        return raw_update
    if update.edited_message:  # /learn may have stored its earlier text
        await apply_live_edit(context.services.db, message, is_chat_allowed=False)
        return None
    if update.callback_query:
        raw_query = raw_update["callback_query"]
        raw_message = raw_query["message"]
        if is_erasure_request(update):
            changes: RawUpdate = {"message": _select_fields(raw_message, *ENVELOPE_FIELDS)}
        else:  # rewritten to be rejected like a query on a deleted message
            deleted_message = {"chat": raw_message["chat"], "message_id": 0, "date": 0}
            changes = {"message": deleted_message, "data": ""}
        return raw_update | {"callback_query": raw_query | changes}
    if is_erasure_request(update):
        request = _select_fields(raw_update["message"], *ENVELOPE_FIELDS, "from", "sender_chat")
        return raw_update | {"message": request | {"text": "/forgetme"}}
    is_addressed = update.message and parsing.is_addressed_to_bot(message)
    if is_addressed and context.access.should_send_rejection(message):
        return raw_update | {"message": _select_fields(raw_update["message"], *ENVELOPE_FIELDS)}
    return None


def _select_fields(raw_message: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in raw_message.items() if name in names}
