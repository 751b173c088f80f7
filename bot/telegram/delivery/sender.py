"""Delivers messages through the outbox: at most once each, and in order within a chat."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from weakref import WeakValueDictionary

from telegram import (
    Bot,
    InlineKeyboardButton,
    InlineKeyboardMarkup,
    LinkPreviewOptions,
    Message,
    ReactionTypeEmoji,
    ReplyParameters,
)
from telegram.error import ChatMigrated, Forbidden, RetryAfter, TelegramError

from bot.clock import utc_now
from bot.store import outbox, turns
from bot.store.chats import Chat, delete_chat_data
from bot.store.database import Database
from bot.store.outbox import ButtonRows, ClaimedMessage, OutboxMessage
from bot.store.recent_messages import RecentMessage, RecentMessageStore
from bot.store.turns import Turn
from bot.strings import escaping
from bot.telegram.delivery.chat_actions import show_typing
from bot.telegram.delivery.http_request import RequestNotSentError
from bot.telegram.delivery.parsing import get_chat, get_sent_time
from bot.telegram.delivery.rate_limiter import RateLimiter

INITIAL_BACKOFF_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 30
MAX_LABEL_LENGTH = 64
NO_LINK_PREVIEW = LinkPreviewOptions(is_disabled=True)
logger = logging.getLogger(__name__)


def get_retry_delay(error: RetryAfter) -> float:
    """Return `error.retry_after` in seconds."""
    delay = error.retry_after
    return delay.total_seconds() if isinstance(delay, timedelta) else delay


class OutboxSender:
    """Sends, edits and reacts within the rate limits, and adds sent replies to the context."""

    def __init__(
        self, bot: Bot, db: Database, recent_messages: RecentMessageStore, rate_limiter: RateLimiter
    ) -> None:
        self.bot = bot
        self._db = db
        self._recent_messages = recent_messages
        self._rate_limiter = rate_limiter
        self._chat_locks: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()

    async def send_messages(
        self, messages: Sequence[OutboxMessage], trigger: int | Turn | None = None
    ) -> Message | None:
        """Send `messages` to one chat. Return the last sent message, or None if it failed.

        `trigger`, an update id or a turn, is marked as handled in the transaction that queues them.
        """
        chunks = [chunk for message in messages for chunk in _split_message(message)]
        chat_id = messages[0].chat_id
        async with self._get_chat_lock(chat_id):
            async with self._db.begin_write() as connection:
                await outbox.enqueue_messages(connection, chunks, trigger)
                claimed = await outbox.claim_next_message(connection, chat_id)
            return await self._drain_outbox(chat_id, claimed)

    async def enqueue_urgent(self, message: OutboxMessage, update_id: int) -> None:
        """Queue `message` first, without the chat lock. The caller must call `flush_outbox`."""
        async with self._db.begin_write() as connection:
            await outbox.enqueue_messages(
                connection, _split_message(message._replace(urgent=True)), update_id
            )

    async def send_reaction(self, emoji: str, message: OutboxMessage, turn: Turn) -> None:
        """React with `emoji`, or fall back to sending `message` if the chat disallows it."""
        assert message.answers and message.cast_id
        if not await turns.finish_turn(self._db, turn):
            return
        await self._rate_limiter.acquire_slot(message.chat_id)
        try:
            reaction = [ReactionTypeEmoji(emoji)]
            await self.bot.set_message_reaction(message.chat_id, message.answers, reaction)
        except TelegramError:
            await self.send_messages([message])
            return
        recent_message = RecentMessage(
            message_id=None,
            sender_id=None,
            persona_id=message.persona_id,
            text=message.text,
            time=utc_now(),
            answers=message.answers,
        )
        async with self._db.begin_write() as connection:
            await self._recent_messages.add_message(
                connection, message.cast_id, turn.chat, recent_message
            )

    async def replace_reply(
        self,
        old_messages: Sequence[RecentMessage],
        new_messages: Sequence[OutboxMessage],
        turn: Turn,
    ) -> None:
        """Edit the first of `old_messages` to the joined `new_messages`, and delete the others."""
        first_id, *obsolete_ids = (
            message.message_id for message in old_messages if message.message_id
        )
        joined_text = "\n".join(message.text for message in new_messages)
        replacement = _split_message(new_messages[0]._replace(text=joined_text))[0]
        if not await turns.finish_turn(self._db, turn):
            return
        if await self._edit_text(turn.chat_id, first_id, _render_text(replacement)):
            await self._recent_messages.edit_message(turn.chat, first_id, replacement.text)
        else:
            await self.send_messages([replacement._replace(answers=old_messages[0].answers)])
            obsolete_ids.append(first_id)
        await self._recent_messages.delete_messages(turn.chat, obsolete_ids)
        for message_id in obsolete_ids:
            with suppress(TelegramError):  # already deleted, or more than two days old
                await self.bot.delete_message(turn.chat_id, message_id)

    async def edit_message(self, message: Message, text: str, buttons: ButtonRows = ()) -> bool:
        """Return whether `message` now shows `text`. It is False for a deleted message."""
        return await self._edit_text(message.chat_id, message.id, text=text, buttons=buttons)

    async def _edit_text(
        self, chat_id: int, message_id: int, text: str, buttons: ButtonRows = ()
    ) -> bool:
        await self._rate_limiter.acquire_slot(chat_id)
        try:
            await self.bot.edit_message_text(
                text=escaping.split_message(text)[0],
                chat_id=chat_id,
                message_id=message_id,
                reply_markup=_build_keyboard(buttons),
                link_preview_options=NO_LINK_PREVIEW,
            )
        except TelegramError as error:
            return "not modified" in error.message
        return True

    async def send_photo(self, chat_id: int, png: bytes, caption: str) -> None:
        """Send `png` on a best-effort basis: without the outbox and without retries."""
        async with self._get_chat_lock(chat_id):
            await self._rate_limiter.acquire_slot(chat_id)
            try:
                await self.bot.send_photo(chat_id, png, caption)
            except TelegramError as error:
                logger.warning("A picture for chat %s may be lost: %s", chat_id, error)

    async def flush_outbox(self, chat_id: int) -> None:
        """Send messages queued by `enqueue_urgent`, by a previous run, or before a migration."""
        async with self._get_chat_lock(chat_id):
            async with self._db.begin_write() as connection:
                claimed = await outbox.claim_next_message(connection, chat_id)
            await self._drain_outbox(chat_id, claimed)

    def _get_chat_lock(self, chat_id: int) -> asyncio.Lock:
        return self._chat_locks.setdefault(chat_id, asyncio.Lock())

    async def _drain_outbox(self, chat_id: int, claimed: ClaimedMessage | None) -> Message | None:
        last_sent = None
        while claimed:
            outbox_id, message = claimed
            sent = await self._deliver_message(outbox_id, message)
            if not message.urgent:  # an urgent message belongs to another caller
                last_sent = sent
            async with self._db.begin_write() as connection:
                was_queued = await outbox.delete_message(connection, outbox_id)  # False after /deny
                # A bot receives no updates for its own messages, so they are recorded here.
                if sent and was_queued and message.cast_id is not None:
                    recent_message = RecentMessage(
                        message_id=sent.id,
                        sender_id=None,
                        persona_id=message.persona_id,
                        text=message.text,
                        time=get_sent_time(sent),
                        answers=message.answers,
                    )
                    await self._recent_messages.add_message(
                        connection, message.cast_id, get_chat(sent), recent_message
                    )
                claimed = await outbox.claim_next_message(connection, chat_id)
        return last_sent

    async def _deliver_message(self, outbox_id: int, message: OutboxMessage) -> Message | None:
        """Send `message`, retrying only after errors that guarantee it was not delivered."""
        if message.pause:
            async with show_typing(self.bot, Chat(message.chat_id, message.topic_id)):
                await asyncio.sleep(message.pause)
        backoff_seconds = INITIAL_BACKOFF_SECONDS
        while True:
            await self._rate_limiter.acquire_slot(message.chat_id)
            if not await outbox.is_sendable(self._db, outbox_id):
                return None
            try:
                return await self._post_message(message)
            except RetryAfter as error:
                await asyncio.sleep(get_retry_delay(error))
            except ChatMigrated as error:
                message = message._replace(chat_id=error.new_chat_id, reply_to=None)
            except Forbidden:
                await delete_chat_data(self._db, message.chat_id)
                return None
            except RequestNotSentError:
                backoff_seconds = min(2 * backoff_seconds, MAX_BACKOFF_SECONDS)
                await asyncio.sleep(backoff_seconds)
            except TelegramError as error:
                logger.warning("A message to chat %s may be lost: %s", message.chat_id, error)
                return None

    async def _post_message(self, message: OutboxMessage) -> Message:
        reply_parameters = None
        if message.reply_to:
            reply_parameters = ReplyParameters(message.reply_to, allow_sending_without_reply=True)
        return await self.bot.send_message(
            chat_id=message.chat_id,
            text=_render_text(message),
            message_thread_id=message.topic_id or None,
            reply_parameters=reply_parameters,
            reply_markup=_build_keyboard(message.buttons),
            link_preview_options=NO_LINK_PREVIEW,
        )


def _render_text(message: OutboxMessage) -> str:
    """Return the text with its name label. A persona's text has its entities escaped."""
    text = f"{message.label[:MAX_LABEL_LENGTH]}: {message.text}" if message.label else message.text
    return text if message.persona_id is None else escaping.escape_entities(text)


def _split_message(message: OutboxMessage) -> list[OutboxMessage]:
    """Split `message` into chunks that fit with their label. Only the last has the buttons."""
    max_length = escaping.MAX_MESSAGE_LENGTH - 2 * MAX_LABEL_LENGTH - 2
    chunk_texts = escaping.split_message(message.text, max_length)
    chunks = [message._replace(text=text, buttons=()) for text in chunk_texts[:-1]]
    return chunks + [message._replace(text=text) for text in chunk_texts[-1:]]


def _build_keyboard(buttons: ButtonRows) -> InlineKeyboardMarkup | None:
    rows = [
        [InlineKeyboardButton(label, callback_data=data) for label, data in row] for row in buttons
    ]
    return InlineKeyboardMarkup(rows) if rows else None
