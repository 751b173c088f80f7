"""Handlers for the buttons of the /retrain preview. A button without a value shows its options."""

import re
from dataclasses import replace
from typing import Any

from bot.importer.readers import DateOrder
from bot.names import normalize_name
from bot.store.casts import DEMO_CAST_NAME, list_casts
from bot.store.circles import list_imported_chats
from bot.strings import callbacks
from bot.strings import preview as texts
from bot.telegram.context import UpdateContext
from bot.telegram.handlers.retrain.jobs import discard_preview, require_preview
from bot.telegram.handlers.retrain.preview import (
    build_preview_screen,
    list_persona_candidates,
    resolve_cast_name,
    start_preview_job,
)
from bot.telegram.handlers.retrain.state import RetrainPreview
from lm.errors import UserError

# It must start with a letter, because /allow parses a leading number as a chat id.
CAST_NAME_PATTERN = re.compile(r"[^\W\d_][\w-]{0,31}")


async def show_preview(update: UpdateContext, data: callbacks.ShowPreviewCallback) -> None:
    await _refresh_preview(update, require_preview(update, data.preview_id))


async def handle_discard(update: UpdateContext, data: callbacks.DiscardPreviewCallback) -> None:
    require_preview(update, data.preview_id)
    await discard_preview(update.context)
    await update.show_text(texts.DISCARDED)


async def select_cast(update: UpdateContext, data: callbacks.PreviewCastCallback) -> None:
    preview = require_preview(update, data.preview_id)
    candidates = await list_casts(update.db)
    if preview.export:
        candidates = [cast for cast in candidates if cast.name != DEMO_CAST_NAME]
    selected = next((cast for cast in candidates if cast.id == data.cast_id), None)
    if selected:
        start_preview_job(update, preview.export, cast_name=selected.name, minutes=preview.minutes)
    else:
        await update.show_text(*texts.build_cast_menu(preview, candidates))


async def prompt_for_cast_name(
    update: UpdateContext, data: callbacks.PreviewNewCastCallback
) -> None:
    preview = require_preview(update, data.preview_id)

    async def handle_name(response: UpdateContext, name: str) -> None:
        if not CAST_NAME_PATTERN.fullmatch(name):
            raise UserError(texts.INVALID_CAST_NAME)
        if normalize_name(name) == DEMO_CAST_NAME:
            raise UserError(texts.DEMO_NAME_RESERVED)
        start_preview_job(response, preview.export, cast_name=name, minutes=preview.minutes)

    update.context.prompts.register_prompt(update.chat.chat_id, handle_name)
    await update.reply_text(texts.CAST_NAME_PROMPT)


async def select_minutes(update: UpdateContext, data: callbacks.PreviewMinutesCallback) -> None:
    preview = require_preview(update, data.preview_id)
    if data.minutes:
        preview.minutes = data.minutes
        await _refresh_preview(update, preview)
    else:
        await update.show_text(*texts.build_minutes_menu(preview))


async def select_personas(update: UpdateContext, data: callbacks.PreviewPersonaCallback) -> None:
    preview = require_preview(update, data.preview_id)
    if data.person_id is None:
        candidates, _ = await list_persona_candidates(update, preview)
        await update.show_text(*texts.build_persona_menu(preview, candidates))
    else:
        preview.only = data.person_id or None
        await _refresh_preview(update, preview)


async def set_incremental(
    update: UpdateContext, data: callbacks.PreviewIncrementalCallback
) -> None:
    preview = require_preview(update, data.preview_id)
    preview.update = data.is_incremental and preview.active is not None
    await _refresh_preview(update, preview)


async def show_date_options(update: UpdateContext, data: callbacks.PreviewDatesCallback) -> None:
    await update.show_text(*texts.build_dates_menu(require_preview(update, data.preview_id)))


async def select_date_order(
    update: UpdateContext, data: callbacks.PreviewDateOrderCallback
) -> None:
    _reimport_export(update, data.preview_id, date_order=list(DateOrder)[data.order_index])


async def select_years(update: UpdateContext, data: callbacks.PreviewYearsCallback) -> None:
    _reimport_export(update, data.preview_id, last_years=data.last_years or None)


async def remove_file(update: UpdateContext, data: callbacks.PreviewRemoveFileCallback) -> None:
    preview = require_preview(update, data.preview_id)
    cast_name: str | None = preview.cast.name
    if not preview.active and not await list_imported_chats(update.db, preview.cast):
        cast_name = await resolve_cast_name(update, has_upload=False)  # only the file created it
    start_preview_job(update, export=None, cast_name=cast_name, minutes=preview.minutes)


async def _refresh_preview(update: UpdateContext, preview: RetrainPreview) -> None:
    await update.show_text(*await build_preview_screen(update, preview))


def _reimport_export(update: UpdateContext, preview_id: int, **import_options: Any) -> None:
    preview = require_preview(update, preview_id)
    export = replace(preview.export, **import_options) if preview.export else None
    cast = preview.joinable_casts[0] if preview.joinable_casts else preview.cast
    start_preview_job(
        update,
        export,
        cast_name=cast.name,
        minutes=preview.minutes,
        is_cast_chosen=not preview.joinable_casts,
    )
