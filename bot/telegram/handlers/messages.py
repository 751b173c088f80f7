"""Handlers for regular messages, edits and /reset.

Each regular message is stored as context, and a turn is stored if it triggers a reply.
"""

import random
import re
from datetime import timedelta

from sqlalchemy.ext.asyncio import AsyncConnection

from bot.clock import utc_now
from bot.conversation.content_filter import MEDIA_PLACEHOLDER
from bot.conversation.mentions import (
    FOLLOW_UP_CONTEXT_SIZE,
    find_addressees,
    find_follow_up_persona,
)
from bot.store import inbox, live_imports, turns
from bot.store.casts import Cast
from bot.store.chats import update_chat_settings
from bot.store.erasure_log import ErasureKind, is_erased_since
from bot.store.nicknames import get_names_by_person
from bot.store.people import list_people
from bot.store.recent_messages import RecentMessage
from bot.store.turns import ReplyTrigger, Turn
from bot.strings import RESET
from bot.telegram.context import UpdateContext
from bot.telegram.delivery import parsing
from bot.telegram.handlers.learning import apply_live_edit, extract_live_message
from bot.telegram.handlers.retrain.preview import handle_upload

MAX_MESSAGE_AGE = timedelta(hours=1)  # an older message gets no reply
NAME_LABEL_PATTERN = re.compile(r"([^:\n]{1,64}): ")


async def handle_message(update: UpdateContext) -> None:
    context = update.context
    message = update.message
    text = parsing.get_context_text(message)
    if message.document and not message.animation and message.chat_id in context.access.admin_ids:
        await handle_upload(update)
        return
    prompt_handler = context.prompts.get_handler(message) if message.text else None
    if prompt_handler:
        await prompt_handler(update, text)  # if it raises, the prompt stays pending
        context.prompts.discard_prompt(message.chat_id)
    elif text.strip() and not parsing.COMMAND_PATTERN.fullmatch(parsing.get_text(message)):
        await _store_message(update, build_recent_message(update, text))


async def handle_edit(update: UpdateContext) -> None:
    message = update.message
    await update.context.recent_messages.edit_message(
        update.chat, message.id, parsing.get_context_text(message)
    )
    await apply_live_edit(update.db, message)


async def handle_reset(update: UpdateContext) -> None:
    await inbox.drop_earlier_in_topic(update.db, update.update_id, *update.chat)
    await turns.cancel_turns(update.db, update.chat)
    await update.context.recent_messages.clear_chat(update.chat)
    # In the background, because it blocks on long read transactions such as a backup.
    update.context.run_in_background(update.db.truncate_wal())
    await update.reply_text(RESET)


async def _store_message(update: UpdateContext, message: RecentMessage) -> None:
    """Store `message` as context, and in the same transaction a turn if it triggers a reply."""
    context = update.context
    chat = update.chat
    cast = await update.get_cast()
    debounce = timedelta(seconds=context.services.settings.replies.wait_seconds)
    may_reply = not update.state.mute_remaining and not is_stale(update)
    trigger, person_ids = await _detect_trigger(update, cast, message) if may_reply else (None, [])
    quoted_copy = await _copy_quoted_message(update, cast) if trigger else None
    async with update.db.begin_write() as connection:
        if not await inbox.mark_handled(connection, update.update_id):
            return  # deleted by a concurrent erasure
        continued_turn = None
        if may_reply and trigger in (None, ReplyTrigger.CHIME):
            continued_turn = await turns.postpone_turn(
                connection, chat, asker_id=message.sender_id, delay=debounce
            )
        if continued_turn:
            message = message._replace(continues=continued_turn.reply_to)
        if quoted_copy and not await _is_quote_erased(connection, update):
            await context.recent_messages.add_message(connection, cast.id, chat, quoted_copy)
        await context.recent_messages.add_message(connection, cast.id, chat, message)
        live_message = extract_live_message(update)
        if message.sender_id and live_message:
            await live_imports.add_live_message(
                connection, chat.chat_id, message.sender_id, live_message
            )
        if trigger is None or continued_turn:
            return
        turn = Turn(
            *chat,
            cue=trigger,
            update_id=update.update_id,
            asker_id=message.sender_id,
            reply_to=message.message_id,
            person_ids=person_ids or None,
        )
        await turns.add_or_merge_turn(connection, turn, debounce)
    context.reply_tasks.notify_chats([chat.chat_id])
    if trigger == ReplyTrigger.CHIME:
        await update_chat_settings(update.db, chat.chat_id, chimed_at=utc_now())


async def _detect_trigger(
    update: UpdateContext, cast: Cast, message: RecentMessage
) -> tuple[ReplyTrigger | None, list[int]]:
    """Return the reason to reply to `message`, or None, and the ids of the addressed personas."""
    context = update.context
    is_addressed = parsing.is_addressed_to_bot(update.message)
    quoted = parsing.get_quoted_message(update.message)
    names = await get_names_by_person(update.db, cast)
    for person_id in await update.get_ungranted_person_ids(cast):
        names.pop(person_id, None)
    person_ids = find_addressees(names, MEDIA_PLACEHOLDER.sub("", message.text), is_addressed)
    if quoted and not is_addressed:  # the quoted member's own name refers to that member
        namesake_ids = find_addressees(names, parsing.get_sender_name(quoted) or "")
        person_ids = [person_id for person_id in person_ids if person_id not in namesake_ids]
    if person_ids:
        return ReplyTrigger.ASKED if is_addressed else ReplyTrigger.NAMED, person_ids
    if is_addressed or not quoted:  # otherwise it is a reply to another member
        if quoted and parsing.get_sender_id(quoted) == context.sender.bot.id:
            stored_reply = await context.recent_messages.find_bot_message(
                update.message.chat_id, quoted.id
            )
            if stored_reply:
                _, quoted_persona_id = stored_reply
                return ReplyTrigger.ASKED, [quoted_persona_id]
            # The quoted reply is no longer stored, so identify its persona by the name label.
            label_match = NAME_LABEL_PATTERN.match(parsing.get_text(quoted))
            return ReplyTrigger.ASKED, find_addressees(names, label_match[1] if label_match else "")
        if is_addressed:
            return ReplyTrigger.ASKED, []
        history = await context.recent_messages.list_messages(
            cast, update.chat, FOLLOW_UP_CONTEXT_SIZE
        )
        persona_id = find_follow_up_persona(history, message)
        if persona_id:
            return ReplyTrigger.ASKED, [persona_id]
    cooldown = timedelta(minutes=context.services.settings.replies.chime_rest_minutes)
    if random.random() < update.state.get_chime_probability(
        cooldown
    ) and not MEDIA_PLACEHOLDER.match(message.text):
        return ReplyTrigger.CHIME, []
    return None, []


def build_recent_message(update: UpdateContext, text: str) -> RecentMessage:
    quoted = parsing.get_quoted_message(update.message)
    return RecentMessage(
        message_id=update.message.id,
        sender_id=update.user_id,
        persona_id=None,
        text=text,
        time=parsing.get_sent_time(update.message),
        sender_name=parsing.get_sender_name(update.message),
        reply_to=quoted.id if quoted else None,
    )


async def _copy_quoted_message(update: UpdateContext, cast: Cast) -> RecentMessage | None:
    """Return a row for the message that `update` quotes, for the case that it is not stored.

    Return None unless the row can be attributed to a member or persona who is not hidden or
    forgotten, because erasure finds rows by their author.
    """
    quoted = parsing.get_quoted_message(update.message)
    if quoted is None or parsing.COMMAND_PATTERN.fullmatch(parsing.get_text(quoted)):
        return None
    text = parsing.get_context_text(quoted)
    sender_id = parsing.get_sender_id(quoted)
    people = await list_people(update.db, cast)
    is_excluded = any(person.excluded and person.telegram_id == sender_id for person in people)
    if is_excluded or not text.strip():
        return None
    message = RecentMessage(
        message_id=quoted.id,
        sender_id=sender_id,
        persona_id=None,
        text=text,
        time=parsing.get_sent_time(update.message),
        is_quote_only=True,
    )
    if sender_id != update.context.sender.bot.id:
        return message._replace(sender_name=parsing.get_sender_name(quoted))
    label, _, text = text.partition(": ")
    for person in people:
        if person.name == label and not person.excluded:
            return message._replace(sender_id=None, persona_id=person.id, text=text)
    return None


async def _is_quote_erased(connection: AsyncConnection, update: UpdateContext) -> bool:
    """Return whether the quoted message's sender has had their data erased since sending it."""
    quoted = parsing.get_quoted_message(update.message)
    assert quoted
    sent_time, sender_id = parsing.get_sent_time(quoted), parsing.get_sender_id(quoted)
    return await is_erased_since(connection, sent_time, ErasureKind.USER, user_id=sender_id)


def is_stale(update: UpdateContext) -> bool:
    return utc_now() - parsing.get_sent_time(update.message) > MAX_MESSAGE_AGE
