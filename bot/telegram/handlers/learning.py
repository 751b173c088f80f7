"""Handlers for /learn, which adds new group messages to the history for members who opt in."""

from contextlib import suppress

from telegram import Message

from bot.importer.fingerprint import compute_digest
from bot.lifecycle.erasure import withdraw_consent
from bot.store import inbox, live_imports
from bot.store.casts import DEMO_CAST_NAME
from bot.store.database import Database
from bot.store.live_imports import LiveImport, LiveMessage
from bot.strings import ADMINS_ONLY, GROUP_ADMINS_ONLY, STALE_BUTTON
from bot.strings import learning as texts
from bot.strings.callbacks import LearningOptInCallback, LearningOptOutCallback
from bot.telegram.context import UpdateContext
from bot.telegram.delivery import parsing
from bot.telegram.handlers.access import get_privacy_mode_hint
from lm.errors import UserError

POSITIONS_PER_SECOND = 1024  # the message id orders up to this many messages with one timestamp


async def handle_learn(update: UpdateContext) -> None:
    if update.is_private:
        raise UserError(texts.GROUPS_ONLY)
    chat_id = update.chat.chat_id
    live_import = await _get_active_import(update)
    subcommand = update.argument.lower()
    if subcommand == "on":
        if not update.is_from_admin:
            raise UserError(ADMINS_ONLY)
        live_import = live_import or await _enable_learning(update)
    elif subcommand == "off":
        if not await update.is_chat_admin():
            raise UserError(GROUP_ADMINS_ONLY)
        await live_imports.disable_live_import(update.db, chat_id)
        live_import = None
    elif subcommand:
        raise UserError(texts.USAGE)
    text, buttons = texts.build_consent_screen(live_import)
    if live_import:
        text += await get_privacy_mode_hint(update.context.sender.bot, chat_id)
    await update.reply_text(text, buttons)


async def handle_opt_in(update: UpdateContext, data: LearningOptInCallback) -> str:
    assert update.callback_query
    live_import = await _get_active_import(update)
    if live_import is None or live_import.id != data.import_id:
        raise UserError(STALE_BUTTON)
    user = update.callback_query.from_user
    consent_result = await live_imports.record_consent(
        update.db,
        cast=await update.get_cast(),
        live=live_import,
        chat_id=update.chat.chat_id,
        user_id=user.id,
        name=user.first_name,
        update_id=update.update_id,
    )
    return texts.format_consent_confirmation(*consent_result)


async def handle_opt_out(update: UpdateContext, data: LearningOptOutCallback) -> str:
    assert update.user_id
    chat_id = update.chat.chat_id
    # A withdrawal is handled ahead of the queue, which may contain the user's earlier Agree.
    await inbox.drop_earlier_queries(update.db, update.update_id, chat_id, update.user_id)
    needs_retraining = await withdraw_consent(update.db, update.user_id, chat_id)
    return texts.CONSENT_WITHDRAWN_RETRAINING if needs_retraining else texts.CONSENT_WITHDRAWN


def extract_live_message(update: UpdateContext) -> LiveMessage | None:
    """Return the message as an export would contain it, or None if it must not be trained on.

    Only text that the sender wrote to other members qualifies, and only while /learn is on.
    """
    state = update.state
    if not state.cast or state.learns_for != state.cast.id:
        return None
    text = _get_learnable_text(update.message)
    return _build_live_message(update.message, text) if text else None


async def apply_live_edit(db: Database, message: Message, is_chat_allowed: bool = True) -> None:
    """Replace the stored text of the edited `message`, even if /learn has been disabled since.

    The stored message is deleted if its new text does not qualify or its chat is not allowed.
    """
    user_id = parsing.get_sender_id(message)
    if user_id:
        text = _get_learnable_text(message) if is_chat_allowed else ""
        live_message = _build_live_message(message, text)
        await live_imports.edit_live_message(db, message.chat_id, user_id, live_message)


def _get_learnable_text(message: Message) -> str:
    """Return the text of `message`, or "" unless its sender wrote it to other members."""
    if message.forward_origin or message.via_bot or message.sticker:
        return ""
    text = parsing.get_text(message).replace("\0", "")
    return text if text.strip() and not parsing.is_addressed_to_bot(message) else ""


def _build_live_message(message: Message, text: str) -> LiveMessage:
    timestamp = int(message.date.timestamp())
    position = timestamp + message.id % POSITIONS_PER_SECOND / POSITIONS_PER_SECOND
    return LiveMessage(position, timestamp, compute_digest(text), text)


async def get_learning_status(update: UpdateContext) -> str:
    with suppress(UserError):  # an earlier section of /status reports the error
        member_count = await live_imports.count_consents(update.db, update.chat.chat_id)
        min_message_count = update.context.services.settings.training.new_messages
        return texts.format_learning_status(
            await _get_active_import(update), member_count, min_message_count
        )
    return ""


async def _get_active_import(update: UpdateContext) -> LiveImport | None:
    """Return the chat's live import, or None if /learn is off for its current cast."""
    cast = await update.get_cast()
    if update.state.learns_for != cast.id:
        return None
    return await live_imports.find_live_import(update.db, cast, update.chat.chat_id)


async def _enable_learning(update: UpdateContext) -> LiveImport | None:
    cast = (await update.open_responder()).cast
    if cast.name == DEMO_CAST_NAME:
        raise UserError(texts.DEMO_NOT_SUPPORTED)
    versions = await update.context.services.worker.list_versions(cast.key)
    await live_imports.enable_live_import(
        update.db,
        cast=cast,
        chat=update.chat,
        title=update.message.chat.title or "",
        clean_version=max(int(version.name) for version in versions),
    )
    return await live_imports.find_live_import(update.db, cast, update.chat.chat_id)
