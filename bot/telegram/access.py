"""Access control. The default is to deny: only admins and the chats they allow reach a model."""

import hmac
import secrets
import time

from telegram import Message, Update
from telegram.constants import ZERO_DATE

from bot.conversation.responder import Responder
from bot.services import Services
from bot.store import circles
from bot.store.admins import claim_admin
from bot.store.casts import Cast, find_cast
from bot.store.chats import Chat, ChatState, bind_chat_to_cast, read_chat_state
from bot.store.database import Database
from bot.store.profiles import list_linked_casts
from bot.strings import access as texts
from bot.strings.callbacks import (
    ApproveAccessCallback,
    DeleteProfileLineCallback,
    EraseSelfCallback,
    LearningOptOutCallback,
)
from bot.telegram.delivery.parsing import (
    get_sender_id,
    is_bot_added,
    is_chat_migration,
    parse_command,
)
from lm.errors import UserError

REJECTION_COOLDOWN_SECONDS = 3600


def is_erasure_request(update: Update) -> bool:
    """Return whether `update` asks to erase its sender's data, which is accepted in any chat."""
    if update.callback_query:
        data = update.callback_query.data or ""
        return bool(LearningOptOutCallback.decode(data) or EraseSelfCallback.decode(data))
    return update.message is not None and parse_command(update.message).name == "forgetme"


class AccessControl:
    """Decides which updates the bot accepts, and which cast each chat uses."""

    def __init__(self, db: Database, admin_ids: set[int], default_cast_name: str | None) -> None:
        self._db = db
        self.admin_ids = admin_ids
        # Used in admins' private chats, and by /allow without a cast name.
        self.default_cast_name = default_cast_name
        self.claim_code = secrets.token_urlsafe(16)  # valid only while `admin_ids` is empty
        self._cooldown_deadlines: dict[int, float] = {}  # by chat id, earliest first

    def is_admin_claim(self, message: Message) -> bool:
        """Return whether `message` is a private /start with a valid `claim_code`."""
        command = parse_command(message)
        if self.admin_ids or message.chat.type != "private" or command.name != "start":
            return False
        return hmac.compare_digest(command.argument.encode(), self.claim_code.encode())

    async def register_admin(self, user_id: int) -> None:
        await claim_admin(self._db, user_id)
        self.admin_ids.add(user_id)

    def may_grant_access(self, update: Update) -> bool:
        """Return whether handling `update` can add a chat to the allowed chats."""
        query = update.callback_query
        if query:
            is_approval = ApproveAccessCallback.decode(query.data or "") is not None
            return is_approval and query.from_user.id in self.admin_ids
        return update.message is not None and self._is_granting_message(update.message)

    def is_allowed(self, update: Update, message: Message, state: ChatState) -> bool:
        """Return whether `update` may be stored and handled, given its chat's `state`."""
        is_allowed_chat = bool(state.cast) or message.chat_id in self.admin_ids
        if update.callback_query:
            return is_allowed_chat and message.date != ZERO_DATE
        if not (update.message or update.edited_message):  # it has no text and no topic id
            return True
        return is_allowed_chat or self._is_granting_message(message) or is_bot_added(message)

    async def is_member_profile_request(self, update: Update, message: Message) -> bool:
        """Return whether `update` is a linked member's use of /profile in their private chat.

        It is accepted even if that chat is not allowed, because profiles are shown only there.
        """
        if message.chat.type != "private" or message.date == ZERO_DATE:
            return False
        if update.callback_query:
            is_request = bool(DeleteProfileLineCallback.decode(update.callback_query.data or ""))
        else:
            is_request = update.message is not None and parse_command(message).name == "profile"
        return is_request and bool(await list_linked_casts(self._db, message.chat_id))

    async def get_cast(self, chat: Chat, state: ChatState | None = None) -> Cast:
        """Return the cast bound to `chat`, or the default cast for an admin's unbound chat.

        Raises UserError if the chat has been denied since its update was accepted.
        """
        if state is None:
            state = await read_chat_state(self._db, chat)
        if state.cast:
            return state.cast
        if chat.chat_id not in self.admin_ids:
            raise UserError(texts.format_denied(chat.chat_id))
        return await find_cast(self._db, self.default_cast_name)

    async def load_responder(self, services: Services, cast: Cast, chat: Chat) -> Responder:
        """Return a responder limited to the grant of `chat`, unless that is an admin's own chat."""
        is_admin_chat = chat.chat_id in self.admin_ids
        return await Responder.load(services, cast, None if is_admin_chat else chat)

    async def allow_chat(self, chat: Chat, cast: Cast) -> None:
        """Bind `chat` to `cast` and store its grant. An admin's own chat needs no grant."""
        if chat.chat_id in self.admin_ids:
            await bind_chat_to_cast(self._db, chat, cast)
        else:
            await circles.allow_chat(self._db, chat, cast)

    def should_send_rejection(self, message: Message) -> bool:
        """Return True at most once per REJECTION_COOLDOWN_SECONDS for the chat of `message`."""
        now = time.monotonic()
        while self._cooldown_deadlines:
            oldest_chat_id = next(iter(self._cooldown_deadlines))
            if self._cooldown_deadlines[oldest_chat_id] >= now:
                break
            del self._cooldown_deadlines[oldest_chat_id]
        if message.chat_id in self._cooldown_deadlines:
            return False
        self._cooldown_deadlines[message.chat_id] = now + REJECTION_COOLDOWN_SECONDS
        return True

    def _is_granting_message(self, message: Message) -> bool:
        if parse_command(message).name == "allow" and get_sender_id(message) in self.admin_ids:
            return True
        return is_chat_migration(message) or self.is_admin_claim(message)
