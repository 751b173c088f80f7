"""Parses Telegram updates, and extracts a message's chat, sender, text, command and addressee."""

import logging
import re
from datetime import datetime
from typing import Any, NamedTuple, cast

from telegram import Bot, ChatMember, Message, ReactionTypeEmoji, Update
from telegram.constants import ZERO_DATE

from bot.store.chats import Chat
from bot.telegram.delivery.http_request import AiohttpRequest

COMMAND_PATTERN = re.compile(r"/(\w+)(?:@(\w+))?(?:\s+(.*))?", re.ASCII | re.DOTALL)
THUMBS_DOWN = ReactionTypeEmoji("👎")
# The placeholder in the model's context for each media field of a message. The first match wins:
# a GIF has both `animation` and `document`.
MEDIA_PLACEHOLDERS = {
    "photo": "photo",
    "animation": "GIF",
    "video": "video",
    "video_note": "video",
    "voice": "voice note",
    "sticker": "sticker",
    "audio": "file",
    "document": "file",
}
logger = logging.getLogger(__name__)


class ParsedCommand(NamedTuple):
    name: str = ""
    argument: str = ""


def parse_update(raw_update: dict[str, Any], bot: Bot) -> tuple[Update, Message] | None:
    """Return the update and its message, or None if `raw_update` is malformed or irrelevant."""
    try:
        update = Update.de_json(raw_update, bot)
        message = _extract_message(update)
        if message:
            message.set_bot(bot)
            _validate_update(update, message)
            return update, message
    except Exception:
        logger.warning("Skipped update %s, which cannot be read.", raw_update.get("update_id"))
    return None


def _validate_update(update: Update, message: Message) -> None:
    """Raise now for any field that would fail in a handler. The library does not check types."""
    get_context_text(message)
    is_addressed_to_bot(message)
    get_sent_time(message)
    get_sender_name(message)
    if update.callback_query:
        (update.callback_query.data or "").encode()
    quoted = get_quoted_message(message)
    if quoted:
        _validate_update(update, quoted)
    identifiers = (
        *get_chat(message),
        message.id,
        get_sender_id(message),
        message.migrate_from_chat_id,
    )
    for identifier in identifiers:
        (identifier or 0).to_bytes(8, signed=True)  # must fit in a SQLite integer


def _extract_message(update: Update) -> Message | None:
    """Return the message of `update`, or an empty placeholder for an event that has none.

    For a callback query this is the message that contains the button.
    """
    query = update.callback_query
    if query:
        if isinstance(query.message, Message | None):
            return query.message
        return Message(0, ZERO_DATE, query.message.chat)  # the message has been deleted
    membership = update.my_chat_member
    if membership:
        is_removed = membership.new_chat_member.status in (ChatMember.LEFT, ChatMember.BANNED)
        return Message(0, membership.date, membership.chat) if is_removed else None
    reaction = update.message_reaction
    if reaction:
        is_added = THUMBS_DOWN in reaction.new_reaction and THUMBS_DOWN not in reaction.old_reaction
        return Message(reaction.message_id, reaction.date, reaction.chat) if is_added else None
    return update.message or update.edited_message


def get_sent_time(message: Message) -> datetime:
    """Return the date of `message` as naive UTC on the local clock, which may be skewed."""
    clock_offset = cast(AiohttpRequest, message.get_bot().request).clock_offset
    return (message.date + clock_offset).replace(tzinfo=None)


def get_chat(message: Message) -> Chat:
    # Reply chains outside forums also have a `message_thread_id`.
    topic_id = message.message_thread_id if message.is_topic_message else None
    return Chat(message.chat_id, topic_id or 0)


def get_sender_id(message: Message) -> int | None:
    """Return the user id, or the chat id for anonymous admins and channels, which share users."""
    sender = message.sender_chat or message.from_user
    return sender.id if sender else None


def get_sender_name(message: Message) -> str | None:
    """Return the sender's first name, or None for anonymous admins and channels."""
    if message.sender_chat or not message.from_user:
        return None
    return message.from_user.first_name.encode(errors="replace").decode()


def is_from_bot(message: Message) -> bool:
    return bool(message.from_user and message.from_user.is_bot and not message.sender_chat)


def is_chat_migration(message: Message) -> bool:
    """Return whether `message` reports that a group was converted to a supergroup."""
    return bool(message.migrate_to_chat_id or message.migrate_from_chat_id)


def is_bot_added(message: Message) -> bool:
    """Return whether `message` reports that the bot was added to a group."""
    is_new_member = any(user.id == message.get_bot().id for user in message.new_chat_members)
    return is_new_member or bool(message.group_chat_created)


def get_text(message: Message) -> str:
    text = message.text or message.caption or (message.sticker and message.sticker.emoji) or ""
    return text.encode(errors="replace").decode()  # SQLite cannot store a lone surrogate


def get_context_text(message: Message) -> str:
    """Return the text of `message` for the model's context, with a placeholder for its media.

    The bot's @username is removed, because it never occurs in the training data.
    """
    text = get_text(message)
    stripped_text = _compile_mention_pattern(message).sub("", text).strip()
    is_emoji_sticker = message.sticker and text
    for field, placeholder in MEDIA_PLACEHOLDERS.items():
        if getattr(message, field) and not is_emoji_sticker:
            return f"[{placeholder}] {stripped_text}".strip()
    return stripped_text or text


def parse_command(message: Message) -> ParsedCommand:
    """Parse the text or caption. Both fields are empty unless it is a command for this bot."""
    match = COMMAND_PATTERN.fullmatch(get_text(message))
    if match is None:
        return ParsedCommand()
    name, username, argument = match.groups(default="")
    if username and username.lower() != message.get_bot().username.lower():
        return ParsedCommand()
    return ParsedCommand(name.lower(), argument.strip())


def get_quoted_message(message: Message) -> Message | None:
    """Return the message that `message` replies to, or None.

    In a forum topic, `reply_to_message` defaults to the topic's creation message, which is ignored.
    """
    quoted = message.reply_to_message
    return None if quoted is None or quoted.forum_topic_created else quoted


def is_addressed_to_bot(message: Message) -> bool:
    """Return whether `message` is private, a command, a reply to the bot or a mention of it."""
    if is_from_bot(message) or is_chat_migration(message):
        return False
    quoted = get_quoted_message(message)
    return bool(
        message.chat.type == "private"
        or parse_command(message).name
        or (quoted and get_sender_id(quoted) == message.get_bot().id)
        or _compile_mention_pattern(message).search(get_text(message))
    )


def _compile_mention_pattern(message: Message) -> re.Pattern[str]:
    username = message.get_bot().username
    return re.compile(rf"(?<![\w/])@{username}\b[,:]? ?", re.IGNORECASE | re.ASCII)
