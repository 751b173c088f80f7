"""The arguments of a handler: the current update, and the components of the running bot."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from telegram import CallbackQuery, ChatMember, Message

from bot.clock import utc_now
from bot.conversation.games import RoundGenerator
from bot.conversation.responder import Responder
from bot.services import Services
from bot.store.casts import DEMO_CAST_NAME, Cast, get_cast_by_id, list_casts
from bot.store.chats import Chat, ChatState, is_bound
from bot.store.circles import read_grant, read_ungranted_person_ids
from bot.store.database import Database
from bot.store.outbox import ButtonRows, OutboxMessage
from bot.store.recent_messages import RecentMessageStore
from bot.strings import STALE_BUTTON
from bot.telegram.access import AccessControl
from bot.telegram.delivery.chat_tasks import ChatTasks
from bot.telegram.delivery.parsing import get_chat, get_sender_id, get_sent_time, parse_command
from bot.telegram.delivery.sender import OutboxSender
from bot.telegram.errors import format_exception, run_with_error_logging
from bot.telegram.handlers.retrain.state import RetrainState
from bot.telegram.reply_scheduler import ReplyScheduler
from lm.errors import UserError

PROMPT_TIMEOUT = timedelta(minutes=5)

type MessageHandler = Callable[[UpdateContext], Awaitable[None]]
type PromptHandler = Callable[[UpdateContext, str], Awaitable[None]]


class PendingPrompts:
    """The handler for an admin's next text message in each chat where the bot asked for input."""

    def __init__(self) -> None:
        self._prompts: dict[int, tuple[PromptHandler, datetime]] = {}

    def register_prompt(self, chat_id: int, handler: PromptHandler) -> None:
        self._prompts[chat_id] = handler, utc_now()

    def discard_prompt(self, chat_id: int) -> bool:
        """Remove the prompt of `chat_id`. Return whether there was one."""
        return self._prompts.pop(chat_id, None) is not None

    def get_handler(self, message: Message) -> PromptHandler | None:
        """Return the handler for `message`, or None if there is no prompt or it has expired."""
        if message.chat_id not in self._prompts:
            return None
        handler, prompted_at = self._prompts[message.chat_id]
        if get_sent_time(message) - prompted_at > PROMPT_TIMEOUT:
            del self._prompts[message.chat_id]
            return None
        return handler


@dataclass
class AdminRequest:
    """A member's request that was forwarded to the admins within the last hour."""

    reply_template: OutboxMessage  # an empty message addressed to the chat of the request
    subject_id: int | None = None  # a person id or a cast id
    forward_count: int = 0


@dataclass(frozen=True)
class HelpAudience:
    """The chat type and user roles that determine which commands /help and the menus list."""

    is_private: bool = False
    is_chat_admin: bool = False
    is_admin: bool = False
    is_persona: bool = False


@dataclass(frozen=True)
class BotContext:
    """The components and in-memory state that all handlers and jobs share."""

    services: Services
    access: AccessControl
    recent_messages: RecentMessageStore
    sender: OutboxSender
    reply_scheduler: ReplyScheduler
    reply_tasks: ChatTasks  # must be notified after a turn is stored
    task_group: asyncio.TaskGroup  # cancelled on shutdown
    # Injected because the routing table imports the handlers, including that of /help.
    get_help_lines: Callable[[HelpAudience], dict[str, str]]
    retrain_state: RetrainState = field(default_factory=RetrainState)
    prompts: PendingPrompts = field(default_factory=PendingPrompts)
    # Keyed by (request type, user id).
    admin_requests: dict[tuple[str, int], AdminRequest] = field(default_factory=dict)
    round_generators: dict[Chat, RoundGenerator] = field(default_factory=dict)
    chats_generating_round: set[Chat] = field(default_factory=set)

    def run_in_background(self, awaitable: Awaitable[object]) -> asyncio.Task[None]:
        return self.task_group.create_task(run_with_error_logging(awaitable))

    async def get_cast_label(self, cast: Cast) -> str | None:
        """Return the name of `cast` for display, or None if the demo is the only other cast."""
        cast_names = {existing.name for existing in await list_casts(self.services.db)}
        return cast.name if cast_names - {cast.name, DEMO_CAST_NAME} else None

    async def notify_admins(self, text: str, buttons: ButtonRows = ()) -> bool:
        """Send `text` to every admin. Return whether at least one message was delivered."""
        is_delivered = False
        for admin_id in sorted(self.access.admin_ids):
            if await self.sender.send_messages([OutboxMessage(admin_id, 0, text, buttons=buttons)]):
                is_delivered = True
        return is_delivered


@dataclass(frozen=True)
class UpdateContext:
    """One message or callback query, with methods to respond to it."""

    context: BotContext
    update_id: int
    message: Message  # for a callback query, the bot's message that contains the button
    state: ChatState  # a snapshot from before the handler started
    callback_query: CallbackQuery | None = None
    is_urgent: bool = False

    @property
    def db(self) -> Database:
        return self.context.services.db

    @property
    def chat(self) -> Chat:
        return get_chat(self.message)

    @property
    def user_id(self) -> int | None:
        if self.callback_query:
            return self.callback_query.from_user.id
        return get_sender_id(self.message)

    @property
    def is_private(self) -> bool:
        return self.message.chat.type == "private"

    @property
    def is_from_admin(self) -> bool:
        return self.user_id in self.context.access.admin_ids

    @property
    def argument(self) -> str:
        """The text after the command name, or "" for a callback query."""
        return "" if self.callback_query else parse_command(self.message).argument

    @property
    def quoted_message_id(self) -> int | None:
        """The id of the message that a reply should quote. Replies quote only in groups."""
        return None if self.is_private or self.callback_query else self.message.message_id

    async def is_chat_admin(self) -> bool:
        """Return whether the sender administers this chat or the bot."""
        user_id = self.user_id or 0
        # The sender id is the chat id in a private chat, and for an anonymous administrator.
        if self.is_from_admin or user_id == self.chat.chat_id:
            return True
        if user_id <= 0:  # a channel
            return False
        member = await self.message.chat.get_member(user_id)
        return member.status in (ChatMember.OWNER, ChatMember.ADMINISTRATOR)

    async def get_cast(self) -> Cast:
        return await self.context.access.get_cast(self.chat, self.state)

    async def require_bound_cast(self, chat_id: int, cast_id: int) -> Cast:
        """Return the cast `cast_id` for a button that refers to `chat_id`.

        Raises UserError if that chat was denied or bound to another cast after the button was sent.
        """
        cast = await get_cast_by_id(self.db, cast_id)
        is_admin_chat = chat_id in self.context.access.admin_ids
        if cast and (is_admin_chat or await is_bound(self.db, chat_id, cast)):
            return cast
        raise UserError(STALE_BUTTON)

    async def open_responder(self) -> Responder:
        cast = await self.get_cast()
        return await self.context.access.load_responder(self.context.services, cast, self.chat)

    async def get_ungranted_person_ids(self, cast: Cast) -> frozenset[int]:
        """Return the ids of the people in `cast` whose names this chat must not match or show."""
        if self.chat.chat_id in self.context.access.admin_ids:
            return frozenset()
        return await read_ungranted_person_ids(
            self.db, cast, await read_grant(self.db, cast, self.chat)
        )

    async def reply_text(self, text: str, buttons: ButtonRows = ()) -> Message | None:
        """Send a new message and mark the update as handled.

        For an urgent update, delivery runs in the background so that it cannot block the next
        urgent update, and the return value is None.
        """
        sender = self.context.sender
        reply = OutboxMessage(*self.chat, text, reply_to=self.quoted_message_id, buttons=buttons)
        if not self.is_urgent:
            return await sender.send_messages([reply], self.update_id)
        await sender.enqueue_urgent(reply, self.update_id)
        self.context.run_in_background(sender.flush_outbox(reply.chat_id))
        return None

    async def show_text(self, text: str, buttons: ButtonRows = ()) -> Message | None:
        """Edit the button's message for a callback query; otherwise send a new message."""
        message = self.message if self.callback_query else None
        return await self.edit_or_reply(message, text, buttons)

    async def edit_or_reply(
        self, message: Message | None, text: str, buttons: ButtonRows = ()
    ) -> Message | None:
        """Edit `message`, or send a new message if it is None or cannot be edited."""
        if message and await self.context.sender.edit_message(message, text, buttons):
            return message
        return await self.reply_text(text, buttons)

    async def run_with_error_reply(self, awaitable: Awaitable[object]) -> None:
        """Await `awaitable`, and reply with an error message if it raises."""
        try:
            await awaitable
        except Exception as error:
            await self.reply_text(format_exception(error, self.chat.chat_id))
