"""Generate the replies for a due turn: select speakers, build the context, filter the output."""

import re
from collections.abc import Sequence
from itertools import takewhile

from bot.conversation import content_filter
from bot.conversation.context_builder import ContextBuilder
from bot.conversation.responder import PersonaReply, Responder
from bot.store.recent_messages import RecentMessage
from bot.store.turns import ReplyTrigger, Turn
from bot.strings import conversation as texts
from lm.errors import UserError
from lm.schema import Message

MAX_ATTEMPTS = 2
MEDIA_LOOKBACK_MESSAGES = 3  # a question may refer to media within this many latest messages


class ReplyRejectedError(UserError):
    """All generated replies were rejected. The error text is sent to the user who asked."""


async def generate_turn_replies(
    responder: Responder,
    turn: Turn,
    recent_messages: list[RecentMessage],
    selected_persona_id: int | None,
) -> list[PersonaReply]:
    """Return the replies for `turn`, or an empty list if the bot should not reply.

    `selected_persona_id` is the chat's /as setting, used if the turn addresses no persona.
    """
    roster = responder.roster
    if turn.cue == ReplyTrigger.SCENE:
        message_ids = [message.message_id for message in recent_messages]
        topic_index = None
        if turn.reply_to and turn.reply_to in message_ids:
            topic_index = message_ids.index(turn.reply_to)
        return await responder.continue_scene(
            _build_context(responder, recent_messages), turn.chat, topic_index
        )

    addressees = [persona for persona in map(roster.get_persona, turn.person_ids or ()) if persona]
    if turn.cue == ReplyTrigger.NAMED:
        # If the real person has written in the chat recently, the name refers to them.
        present_ids = {
            roster.get_person_id_by_telegram_id(message.sender_id) for message in recent_messages
        }
        addressees = [persona for persona in addressees if persona.id not in present_ids]
        if not addressees:
            return []
    if turn.cue == ReplyTrigger.CHIME and content_filter.is_sensitive(recent_messages):
        return []
    replaced_messages: list[RecentMessage] = []
    if turn.cue == ReplyTrigger.AGAIN:
        replaced_messages = find_reply_messages(recent_messages, turn.reply_to)
        if not addressees or not replaced_messages:
            return []
        recent_messages = recent_messages[: recent_messages.index(replaced_messages[0])]
        trigger_id = replaced_messages[0].answers
        recent_messages = cut_at_trigger(recent_messages, trigger_id) or recent_messages
    elif turn.reply_to:  # None after an upgrade to a supergroup
        recent_messages = cut_at_trigger(recent_messages, turn.reply_to)
        if not recent_messages:  # the trigger was erased or has expired
            return []

    context = _build_context(responder, recent_messages)
    patterns, fallback_text = _build_banned_patterns(recent_messages, replaced_messages)
    prefixes: list[str] = []
    if recent_messages and content_filter.MEDIA_PLACEHOLDER.fullmatch(recent_messages[-1].text):
        prefixes = content_filter.UNREADABLE_MEDIA_PREFIXES

    def is_allowed(reply: PersonaReply) -> bool:
        return not any(re.search(pattern, reply.text.casefold()) for pattern in patterns)

    replies: list[PersonaReply] = []
    default_speakers = [roster.get_persona(selected_persona_id)]  # with None, the model selects one
    for persona in addressees or default_speakers:
        for _ in range(MAX_ATTEMPTS):
            generated = await responder.generate_replies(
                context, persona, chat=turn.chat, forced_prefixes=prefixes, banned_patterns=patterns
            )
            accepted = list(takewhile(is_allowed, generated))
            if accepted or not generated:
                break
        replies += accepted
        if context:
            last_time = context[-1].time
            context += [Message(reply.persona.id, reply.text, last_time) for reply in accepted]
    if fallback_text and not replies:
        raise ReplyRejectedError(fallback_text)
    return replies


def cut_at_trigger(
    recent_messages: list[RecentMessage], trigger_id: int | None
) -> list[RecentMessage]:
    """Return the context for a reply to `trigger_id`, or an empty list if it is not stored.

    The context ends with the trigger, the lines that continue it and any replies to it. Later
    replies by the bot, and the messages that they answer, are moved before the trigger. All other
    later messages are omitted.
    """
    burst = [message for message in recent_messages if _is_in_burst(message, trigger_id)]
    if not burst:
        return []
    start = recent_messages.index(burst[0])
    later_messages = [message for message in recent_messages[start:] if message not in burst]
    answered_ids = {message.answers for message in later_messages}
    other_exchanges = []
    own_replies = []
    for message in later_messages:
        if message.answers == trigger_id:
            own_replies.append(message)
        elif message.persona_id or any(_is_in_burst(message, id_) for id_ in answered_ids):
            other_exchanges.append(message)
    return recent_messages[:start] + other_exchanges + burst + own_replies


def is_latest_trigger(recent_messages: list[RecentMessage], trigger_id: int | None) -> bool:
    """Return whether only the lines that continue `trigger_id` were stored after it."""
    later_messages = takewhile(
        lambda message: message.message_id != trigger_id, reversed(recent_messages)
    )
    return all(_is_in_burst(message, trigger_id) for message in later_messages)


def find_reply_messages(
    recent_messages: Sequence[RecentMessage], message_id: int | None
) -> list[RecentMessage]:
    """Return all messages of the persona reply that contains `message_id`, or an empty list."""
    if not message_id:
        return []
    for target in recent_messages:
        if target.message_id != message_id or not target.persona_id:
            continue
        if not target.answers:
            return [target]
        return [
            message
            for message in recent_messages
            if message.persona_id == target.persona_id and message.answers == target.answers
        ]
    return []


def _is_in_burst(message: RecentMessage, trigger_id: int | None) -> bool:
    return trigger_id is not None and trigger_id in (message.message_id, message.continues)


def _build_context(responder: Responder, recent_messages: list[RecentMessage]) -> list[Message]:
    time_zone = responder.services.settings.replies.time_zone
    return ContextBuilder(responder.roster).convert_recent_messages(recent_messages, time_zone)


def _build_banned_patterns(
    messages: list[RecentMessage], replaced_messages: list[RecentMessage]
) -> tuple[list[str], str]:
    """Return (patterns that a reply must not match, text to send if every reply is rejected)."""
    replaced_texts = {
        text.casefold()
        for message in replaced_messages
        for text in (message.text, *message.text.splitlines())
    }
    patterns = [rf"\A{re.escape(text)}\Z" for text in replaced_texts]
    if content_filter.is_sensitive(messages[-1:]) and not content_filter.contains_laughter(
        messages[-1].text
    ):
        patterns.append(content_filter.LAUGHTER_PATTERN.pattern)
    newest_first = reversed(messages[-MEDIA_LOOKBACK_MESSAGES:])
    unanswered = takewhile(lambda message: not message.persona_id, newest_first)
    has_media = any(content_filter.MEDIA_PLACEHOLDER.match(message.text) for message in unanswered)
    if has_media:
        patterns.append(content_filter.PERCEPTION_CLAIM)
    if replaced_messages:
        return patterns, texts.NO_ALTERNATIVE_REPLY
    return patterns, texts.TEXT_ONLY if has_media else ""
