"""Processes each chat's turns when they are due: generates the reply and sends it."""

import asyncio
import time
from collections import deque
from contextlib import suppress
from dataclasses import replace

from bot.clock import utc_now
from bot.conversation.responder import PersonaReply, Responder
from bot.conversation.turn_handler import (
    ReplyRejectedError,
    find_reply_messages,
    generate_turn_replies,
    is_latest_trigger,
)
from bot.services import Services
from bot.store import turns
from bot.store.chats import Chat, ChatState, read_chat_state
from bot.store.outbox import MAX_MESSAGE_AGE, OutboxMessage
from bot.store.people import Person
from bot.store.recent_messages import RecentMessage, RecentMessageStore
from bot.store.turns import ReplyTrigger, Turn
from bot.strings.conversation import build_scene_buttons
from bot.telegram.access import AccessControl
from bot.telegram.delivery.chat_actions import show_typing
from bot.telegram.delivery.reactions import find_reaction
from bot.telegram.delivery.sender import OutboxSender
from bot.telegram.errors import format_exception
from bot.telegram.jobs.prompt_cache import PromptCacheJob

LATENCY_SAMPLE_COUNT = 100
TYPED_CHARACTERS_PER_SECOND = 20
MIN_TYPING_DELAY_SECONDS = 0.8
MAX_TYPING_DELAY_SECONDS = 3.0


class ReplyScheduler:
    """Converts stored turns to outbox messages, in order within each chat."""

    def __init__(
        self,
        services: Services,
        access: AccessControl,
        recent_messages: RecentMessageStore,
        sender: OutboxSender,
        prompt_cache: PromptCacheJob,
    ) -> None:
        self._services = services
        self._db = services.db
        self._access = access
        self._recent_messages = recent_messages
        self._sender = sender
        self._prompt_cache = prompt_cache
        # Generation time of the latest replies, excluding the debounce and delivery.
        self.generation_seconds: deque[float] = deque(maxlen=LATENCY_SAMPLE_COUNT)

    async def process_turns(self, chat_id: int) -> None:
        """Process the stored turns of `chat_id` until none remain."""
        prefilled_turn = None
        while True:
            pending = await turns.get_next_turn(self._db, chat_id)
            if not pending:
                return
            turn, due_at = pending
            seconds_until_due = (due_at - utc_now()).total_seconds()
            if seconds_until_due > 0 and turn != prefilled_turn:
                prefilled_turn = turn
                await self._prefill_context(turn, timeout=seconds_until_due)
            elif seconds_until_due > 0:
                await asyncio.sleep(min(seconds_until_due, 1))  # a scene may be queued ahead of it
            elif utc_now() - due_at > MAX_MESSAGE_AGE:
                await turns.finish_turn(self._db, turn)
            else:
                await self._process_turn(turn)

    async def _prefill_context(self, turn: Turn, timeout: float) -> None:
        """Prefill the KV cache during the debounce. The worker continues after `timeout`."""
        with suppress(Exception):  # processing the turn will raise and report the same error
            async with asyncio.timeout(timeout):
                state = await read_chat_state(self._db, turn.chat)
                responder, history = await self._load_conversation(turn.chat, state)
                prefiller = replace(responder, prefill_only=True)
                await generate_turn_replies(prefiller, turn, history, state.persona_id)

    async def _load_conversation(
        self, chat: Chat, state: ChatState
    ) -> tuple[Responder, list[RecentMessage]]:
        cast = await self._access.get_cast(chat, state)
        responder = await self._access.load_responder(self._services, cast, chat)
        history = await self._recent_messages.list_messages(cast, chat)
        self._prompt_cache.record_context(cast, chat, history)
        return responder, history

    async def _process_turn(self, turn: Turn) -> None:
        try:
            messages, history = await self._generate_messages(turn)
        except Exception as error:
            await self._report_failure(turn, error)
            return
        if not messages:
            await turns.finish_turn(self._db, turn)
            return
        if turn.cue == ReplyTrigger.AGAIN:
            await self._sender.replace_reply(
                find_reply_messages(history, turn.reply_to), messages, turn
            )
            return
        emoji = _select_reaction(messages, history)
        if emoji:
            await self._sender.send_reaction(emoji, messages[0], turn)
        else:
            await self._sender.send_messages(messages, turn)

    async def _generate_messages(
        self, turn: Turn
    ) -> tuple[list[OutboxMessage], list[RecentMessage]]:
        """Return the messages to send for `turn`, and the recent messages used as context."""
        chat = turn.chat
        state = await read_chat_state(self._db, chat)
        if state.mute_remaining:
            return [], []
        responder, history = await self._load_conversation(chat, state)
        async with show_typing(self._sender.bot, chat):
            started_at = time.monotonic()
            replies = await generate_turn_replies(responder, turn, history, state.persona_id)
            elapsed_seconds = time.monotonic() - started_at
        if await self._access.get_cast(chat) != responder.cast:  # rebound during generation
            return [], []
        implied_persona = _get_implied_persona(responder, turn, state)
        reply_to = _get_quoted_message_id(turn)
        if not reply_to and turn.cue < ReplyTrigger.SCENE:
            latest_messages = await self._recent_messages.list_messages(responder.cast, chat)
            reply_to = None if is_latest_trigger(latest_messages, turn.reply_to) else turn.reply_to
        messages = []
        for index, reply in enumerate(replies):
            message = self._build_message(
                turn, reply, is_first=index == 0, implied_persona=implied_persona
            )
            messages.append(message._replace(cast_id=responder.cast.id))
        if messages:
            self.generation_seconds.append(elapsed_seconds)
            # The typing indicator was already visible during generation.
            pause = max(0, messages[0].pause - elapsed_seconds)
            messages[0] = messages[0]._replace(pause=pause, reply_to=reply_to)
        if (
            turn.cue == ReplyTrigger.SCENE
            and len(await turns.list_pending_reply_targets(self._db, chat, ReplyTrigger.SCENE)) == 1
        ):
            buttons = build_scene_buttons(turn.reply_to)
            messages = [message._replace(buttons=buttons) for message in messages]
        return messages, history

    def _build_message(
        self, turn: Turn, reply: PersonaReply, is_first: bool, implied_persona: Person | None
    ) -> OutboxMessage:
        typing_delay = 0.0
        follows_bot_message = not is_first or turn.cue == ReplyTrigger.SCENE
        if follows_bot_message and self._services.settings.replies.typing_pauses:
            typing_delay = MIN_TYPING_DELAY_SECONDS + len(reply.text) / TYPED_CHARACTERS_PER_SECOND
        return OutboxMessage(
            *turn.chat,
            reply.text,
            label=None if reply.persona == implied_persona else reply.persona.name,
            persona_id=reply.persona.id,
            pause=min(typing_delay, MAX_TYPING_DELAY_SECONDS),
            answers=turn.reply_to if turn.cue < ReplyTrigger.SCENE else None,
        )

    async def _report_failure(self, turn: Turn, error: Exception) -> None:
        """Send `error` to the chat if a user expects a reply to `turn`; otherwise drop the turn.

        No user expects a chime, and a mentioned name may refer to the real person.
        """
        text = format_exception(error, turn.chat_id)
        message = OutboxMessage(*turn.chat, text, reply_to=_get_quoted_message_id(turn))
        min_trigger = (
            ReplyTrigger.NAMED if isinstance(error, ReplyRejectedError) else ReplyTrigger.ASKED
        )
        if turn.cue == ReplyTrigger.SCENE:  # the scene's remaining turns would fail too
            await turns.cancel_turns(self._db, turn.chat)
            await self._sender.send_messages([message])
        elif turn.cue >= min_trigger:
            await self._sender.send_messages([message], turn)
        else:
            await turns.finish_turn(self._db, turn)


def _get_implied_persona(responder: Responder, turn: Turn, state: ChatState) -> Person | None:
    """Return the persona whose messages need no name label, which applies only in private chats."""
    is_private = turn.chat_id > 0
    if not is_private or turn.cue == ReplyTrigger.SCENE or len(turn.person_ids or ()) > 1:
        return None
    if len(responder.roster.personas) == 1:
        return responder.roster.personas[0]
    return responder.roster.get_persona(state.persona_id)


def _get_quoted_message_id(turn: Turn) -> int | None:
    return (
        turn.reply_to
        if turn.chat_id < 0 and turn.cue in (ReplyTrigger.NAMED, ReplyTrigger.ASKED)
        else None
    )


def _select_reaction(messages: list[OutboxMessage], history: list[RecentMessage]) -> str | None:
    """Return the emoji to send as a reaction instead of `messages`, or None.

    A question always gets a message, because a reaction does not show which persona replied.
    """
    reply = messages[0]
    if len(messages) > 1 or not reply.answers:
        return None
    trigger = next((message for message in history if message.message_id == reply.answers), None)
    if trigger is None or "?" in trigger.text:
        return None
    return find_reaction(reply.text)
