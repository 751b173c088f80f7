"""Handlers for /scene, /again and thumbs-down reactions, which store turns on request."""

from bot.conversation.responder import SCENE_MESSAGE_COUNT
from bot.store import inbox, turns
from bot.store.chats import Chat, read_chat_state
from bot.store.turns import ReplyTrigger, Turn
from bot.strings import conversation as texts
from bot.strings.callbacks import PlaySceneCallback
from bot.telegram.context import UpdateContext
from bot.telegram.delivery import parsing
from bot.telegram.handlers.messages import build_recent_message, is_stale
from lm.errors import UserError


async def handle_scene(update: UpdateContext) -> None:
    if not is_stale(update):
        await _schedule_scene(update, topic_message_id=None)


async def continue_scene(update: UpdateContext, data: PlaySceneCallback) -> None:
    await _schedule_scene(update, data.topic_message_id)


async def handle_again(update: UpdateContext) -> None:
    """Regenerate the reply that the command quotes, or the latest reply if it quotes none."""
    if is_stale(update):
        return
    if update.state.mute_remaining:
        raise UserError(texts.STILL_MUTED)
    quoted = parsing.get_quoted_message(update.message)
    history = await update.context.recent_messages.list_messages(
        await update.get_cast(), update.chat
    )
    for reply in reversed(history):
        if (
            reply.persona_id
            and reply.message_id
            and (quoted is None or reply.message_id == quoted.id)
        ):
            await _schedule_regeneration(
                update, update.chat, message_id=reply.message_id, persona_id=reply.persona_id
            )
            return
    raise UserError(texts.NO_REPLY_TO_REPLACE)


async def handle_thumbs_down(update: UpdateContext) -> None:
    """Regenerate the reply that received the reaction."""
    message = update.message
    # A reaction update has no topic id, so the chat is looked up from the stored message.
    stored_reply = await update.context.recent_messages.find_bot_message(
        message.chat_id, message.id
    )
    if not stored_reply or is_stale(update):
        return
    chat, persona_id = stored_reply
    state = await read_chat_state(update.db, chat)
    if not state.mute_remaining:
        await _schedule_regeneration(update, chat, message_id=message.id, persona_id=persona_id)


async def _schedule_scene(update: UpdateContext, topic_message_id: int | None) -> None:
    """Store a scene's turns. Its topic is the command's argument, or else `topic_message_id`."""
    chat = update.chat
    if update.state.mute_remaining:
        raise UserError(texts.STILL_MUTED)
    if await turns.list_pending_reply_targets(update.db, chat, ReplyTrigger.SCENE):
        raise UserError(texts.SCENE_IN_PROGRESS)
    responder = await update.open_responder()
    responder.require_multiple_personas()
    topic = None
    if update.argument:
        topic = build_recent_message(update, update.argument)
        topic_message_id = topic.message_id
    turn = Turn(
        *chat, cue=ReplyTrigger.SCENE, update_id=update.update_id, reply_to=topic_message_id
    )
    async with update.db.begin_write() as connection:
        await inbox.mark_handled(connection, update.update_id)
        if topic:
            await update.context.recent_messages.add_message(
                connection, responder.cast.id, chat, topic
            )
        await turns.add_turns(connection, [turn] * SCENE_MESSAGE_COUNT)
    update.context.reply_tasks.notify_chats([chat.chat_id])


async def _schedule_regeneration(
    update: UpdateContext, chat: Chat, message_id: int, persona_id: int
) -> None:
    if message_id in await turns.list_pending_reply_targets(update.db, chat, ReplyTrigger.AGAIN):
        return
    turn = Turn(
        *chat,
        cue=ReplyTrigger.AGAIN,
        update_id=update.update_id,
        reply_to=message_id,
        person_ids=[persona_id],
    )
    async with update.db.begin_write() as connection:
        await inbox.mark_handled(connection, update.update_id)
        await turns.add_turns(connection, [turn])
    update.context.reply_tasks.notify_chats([chat.chat_id])
