"""Handlers for /profile, which shows a profile only in private, to an admin or its linked member.

A profile depends on a chat's circle, so each screen and button refers to one chat.
"""

from contextlib import suppress
from typing import NamedTuple

from telegram import ChatMember, ChatMemberRestricted
from telegram.error import TelegramError

from bot.conversation.responder import Responder
from bot.memory.retriever import RecallScope
from bot.store.casts import Cast
from bot.store.chats import Chat
from bot.store.circles import list_grants
from bot.store.outbox import OutboxMessage
from bot.store.people import Person
from bot.store.profiles import SentenceRef, list_linked_casts
from bot.strings import STALE_BUTTON
from bot.strings import profiles as texts
from bot.strings.callbacks import DeleteProfileLineCallback
from bot.strings.keyboards import Screen
from bot.strings.memory import MEMORY_DISABLED
from bot.telegram.context import UpdateContext
from lm.errors import UserError


class _ProfileTarget(NamedTuple):
    cast: Cast
    chat: Chat
    persona: Person

    @property
    def scope(self) -> RecallScope:
        return RecallScope(self.cast, self.chat)

    @property
    def is_group(self) -> bool:
        return self.chat.chat_id < 0


async def handle_profile(update: UpdateContext) -> None:
    services = update.context.services
    if not services.settings.memory.enabled:
        raise UserError(MEMORY_DISABLED)
    name, _, new_line = update.argument.partition(": ")
    targets = await _find_targets(update, name.strip())
    notice = ""
    if new_line:
        if len(targets) > 1:
            raise UserError(texts.AMBIGUOUS_GROUP)
        (target,) = targets
        await services.profiles.add_line(
            target.scope, target.persona, text=new_line, teller_id=update.user_id
        )
        notice = texts.GROUP_LINE_ADDED if target.is_group else texts.LINE_ADDED
    screens = [await _build_screen(update, target, notice) for target in targets]
    if update.is_private:
        for screen in screens:
            await update.reply_text(*screen)
        return
    assert update.user_id
    private_message = OutboxMessage(update.user_id, 0, screens[0].text, buttons=screens[0].buttons)
    sent = await update.context.sender.send_messages([private_message])
    delivery_notice = texts.SENT_PRIVATELY if sent else texts.PRIVATE_CHAT_REQUIRED
    await update.reply_text(f"{notice} {delivery_notice}".strip())


async def handle_delete_line(update: UpdateContext, data: DeleteProfileLineCallback) -> None:
    if not update.is_private:
        raise UserError(STALE_BUTTON)
    cast = await update.require_bound_cast(data.chat_id, data.cast_id)
    is_own_chat = data.chat_id == update.chat.chat_id
    if not (is_own_chat or update.is_from_admin or await _is_group_member(update, data.chat_id)):
        raise UserError(texts.PERMISSION_DENIED)
    chat = Chat(data.chat_id)
    responder = await _load_responder(update, cast, chat)
    persona = responder.roster.get_persona(data.person_id)
    if persona is None:
        raise UserError(STALE_BUTTON)
    if not update.is_from_admin and persona.telegram_id != update.user_id:
        raise UserError(texts.PERMISSION_DENIED)
    target = _ProfileTarget(cast, chat, persona)
    source: SentenceRef | int = data.source_id
    if data.sentence_index is not None:
        source = SentenceRef(data.source_id, data.sentence_index)
    line = await update.context.services.profiles.delete_line(target.scope, persona, source)
    notice = texts.format_deletion_notice(line) if line else texts.LINE_NOT_FOUND
    await update.show_text(*await _build_screen(update, target, notice))


async def _find_targets(update: UpdateContext, name: str) -> list[_ProfileTarget]:
    """Return the profile of `name` in this chat, or raise UserError if the sender may not see it.

    A linked member's private chat may have no cast. The targets are then their groups.
    """
    if update.state.cast or update.is_from_admin:
        responder = await update.open_responder()
        return [_ProfileTarget(responder.cast, update.chat, _find_persona(update, responder, name))]
    targets = []
    error = UserError(texts.PERMISSION_DENIED)
    for cast in await list_linked_casts(update.db, update.chat.chat_id):
        for chat_id in await list_grants(update.db, cast):
            if not await _is_group_member(update, chat_id):
                continue
            try:
                responder = await _load_responder(update, cast, Chat(chat_id))
                persona = _find_persona(update, responder, name)
            except UserError as group_error:
                error = group_error
            else:
                targets.append(_ProfileTarget(cast, Chat(chat_id), persona))
    if not targets:
        raise error
    return targets


def _find_persona(update: UpdateContext, responder: Responder, name: str) -> Person:
    roster = responder.roster
    own_persona = roster.get_persona(roster.get_person_id_by_telegram_id(update.user_id))
    if not update.is_from_admin:
        if own_persona is None or (name and roster.find_persona(name) != own_persona):
            raise UserError(texts.PERMISSION_DENIED)
        return own_persona
    if name:
        return roster.find_persona(name)
    persona = roster.get_persona(update.state.persona_id) or own_persona
    if persona is None:
        raise UserError(texts.USAGE)
    return persona


async def _load_responder(update: UpdateContext, cast: Cast, chat: Chat) -> Responder:
    return await update.context.access.load_responder(update.context.services, cast, chat)


async def _is_group_member(update: UpdateContext, chat_id: int) -> bool:
    if chat_id > 0:
        return False
    try:
        member = await update.context.sender.bot.get_chat_member(chat_id, update.chat.chat_id)
    except TelegramError:
        return False
    if isinstance(member, ChatMemberRestricted):
        return member.is_member
    return member.status not in (ChatMember.LEFT, ChatMember.BANNED)


async def _build_screen(update: UpdateContext, target: _ProfileTarget, notice: str) -> Screen:
    cast, chat, persona = target
    lines = await update.context.services.profiles.get_profile(target.scope, persona)
    chat_title = ""
    if target.is_group:
        with suppress(TelegramError):
            chat_title = (await update.context.sender.bot.get_chat(chat.chat_id)).title or ""
    callbacks = []
    for line in lines:
        source_fields = (line.source, None) if isinstance(line.source, int) else line.source
        callbacks.append(
            DeleteProfileLineCallback(chat.chat_id, cast.id, persona.id, *source_fields)
        )
    profile_text = texts.format_profile(persona, lines, chat_title)
    return texts.build_profile_screen(profile_text, callbacks, notice, is_group=target.is_group)
