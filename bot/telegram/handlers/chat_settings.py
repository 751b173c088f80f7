"""Handlers for per-chat settings: /personas, /as, /chime, /mute and /unmute."""

import re
from datetime import timedelta

from bot.store import chats
from bot.store.people import Person
from bot.strings import STALE_BUTTON
from bot.strings import conversation as texts
from bot.strings.callbacks import (
    ChimeMenuCallback,
    SelectPersonaCallback,
    SetChimeCallback,
    UnmuteCallback,
)
from bot.telegram.context import UpdateContext
from bot.telegram.errors import format_exception
from bot.telegram.handlers.access import get_privacy_mode_hint
from lm.errors import UserError

PERCENT_PATTERN = re.compile(r"([0-9]{1,3}) ?%?")
DURATION_PATTERN = re.compile(r"([0-9]{1,6}) ?(m(?:in(?:ute)?s?)?|h(?:ours?)?|d(?:ays?)?)?")
MINUTES_PER_UNIT = {"m": 1, "h": 60, "d": 24 * 60}
MAX_MUTE_DURATION = timedelta(days=366)
MAX_MEMBER_MUTE_DURATION = timedelta(hours=1)


async def handle_personas(update: UpdateContext) -> None:
    responder = await update.open_responder()
    selected = responder.roster.get_persona(update.state.persona_id)
    await update.reply_text(
        texts.format_personas(responder.roster.personas, responder.version, selected)
    )


async def handle_as(update: UpdateContext) -> None:
    roster = (await update.open_responder()).roster
    if update.argument:
        await _set_persona(update, roster.resolve_persona_choice(update.argument))
    else:
        selected = roster.get_persona(update.state.persona_id)
        await update.reply_text(*texts.build_persona_menu(roster.personas, selected))


async def select_persona(update: UpdateContext, data: SelectPersonaCallback) -> None:
    responder = await update.open_responder()
    persona = responder.roster.get_persona(data.person_id)
    if data.person_id and persona is None:
        raise UserError(STALE_BUTTON)
    await _set_persona(update, persona)


async def _set_persona(update: UpdateContext, persona: Person | None) -> None:
    await chats.set_chat_persona(update.db, update.chat, persona.id if persona else None)
    await update.show_text(texts.format_selected_persona(persona))


async def handle_chime(update: UpdateContext) -> None:
    if update.is_private:
        raise UserError(texts.CHIME_IN_PRIVATE)
    level = update.argument.lower()
    percent_match = PERCENT_PATTERN.fullmatch(level)
    if not level:
        cooldown_minutes = update.context.services.settings.replies.chime_rest_minutes
        await update.reply_text(
            *texts.build_chime_menu(update.state.chime_percent or 0, cooldown_minutes)
        )
    elif level in texts.CHIME_LEVELS:
        await _set_chime_percent(update, texts.CHIME_LEVELS[level])
    elif percent_match:
        await _set_chime_percent(update, int(percent_match[1]))
    else:
        raise UserError(texts.CHIME_USAGE)


async def show_chime_menu(update: UpdateContext, data: ChimeMenuCallback) -> None:
    await handle_chime(update)


async def select_chime_level(update: UpdateContext, data: SetChimeCallback) -> None:
    await _set_chime_percent(update, data.percent)


async def _set_chime_percent(update: UpdateContext, percent: int) -> None:
    if percent > 100:
        raise UserError(texts.CHIME_USAGE)
    context = update.context
    await chats.update_chat_settings(update.db, update.chat.chat_id, chime_percent=percent)
    text, buttons = texts.build_chime_menu(
        percent, context.services.settings.replies.chime_rest_minutes
    )
    if percent:
        text += await get_privacy_mode_hint(context.sender.bot, update.chat.chat_id)
    await update.show_text(text, buttons)


async def handle_mute(update: UpdateContext) -> None:
    """Mute the chat. A non-admin may only extend a mute, up to MAX_MEMBER_MUTE_DURATION."""
    argument = update.argument.lower() or "1h"
    if argument == "off":
        if not await update.is_chat_admin():
            raise UserError(texts.MEMBER_MUTE_LIMIT)
        await handle_unmute(update)
        return
    duration = _parse_mute_duration(argument)
    remaining = update.state.mute_remaining
    if not remaining < duration <= MAX_MEMBER_MUTE_DURATION and not await update.is_chat_admin():
        raise UserError(texts.ALREADY_MUTED if duration <= remaining else texts.MEMBER_MUTE_LIMIT)
    await chats.mute_chat(update.db, update.chat.chat_id, duration)
    await update.reply_text(*texts.build_muted_screen(duration))


def _parse_mute_duration(text: str) -> timedelta:
    """Parse a duration such as "30m" or "2 days". The default unit is minutes."""
    match = DURATION_PATTERN.fullmatch(text)
    if match is None:
        raise UserError(texts.MUTE_USAGE)
    unit = match[2] or "m"
    duration = timedelta(minutes=int(match[1]) * MINUTES_PER_UNIT[unit[0]])
    if not timedelta() < duration <= MAX_MUTE_DURATION:
        raise UserError(texts.MUTE_USAGE)
    return duration


async def handle_unmute(update: UpdateContext) -> None:
    await chats.update_chat_settings(update.db, update.chat.chat_id, muted_until=None)
    await update.show_text(texts.UNMUTED)


async def handle_unmute_button(update: UpdateContext, data: UnmuteCallback) -> None:
    await handle_unmute(update)


async def get_persona_status(update: UpdateContext) -> str:
    try:
        roster = (await update.open_responder()).roster
    except UserError as error:
        return format_exception(error)
    return texts.format_addressable_personas(
        roster.personas, roster.get_persona(update.state.persona_id)
    )


async def get_settings_status(update: UpdateContext) -> str:
    chime_percent = None if update.is_private else update.state.chime_percent or 0
    return texts.format_chat_settings(update.state.mute_remaining, chime_percent)
