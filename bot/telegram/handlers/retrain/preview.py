"""Handles /retrain: imports the uploaded export provisionally, and previews the training run."""

import asyncio
import math
import re
from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy.exc import OperationalError
from telegram.error import BadRequest, TelegramError

from bot.data_directory import create_temp_directory
from bot.importer.cast_selection import CastSelector
from bot.importer.pipeline import import_into_cast
from bot.services import Services
from bot.store.casts import DEMO_CAST_NAME, Cast, find_cast, list_casts
from bot.store.chats import Chat, bind_chat_to_cast, get_bound_cast
from bot.store.circles import list_grants
from bot.store.history import get_history_time_range
from bot.store.people import Person, list_people_by_message_count
from bot.strings import preview as texts
from bot.strings.history import ImportSummary
from bot.strings.keyboards import Screen
from bot.strings.training import format_progress
from bot.telegram.context import BotContext, UpdateContext
from bot.telegram.delivery.parsing import get_quoted_message
from bot.telegram.errors import format_exception
from bot.telegram.handlers.retrain import jobs
from bot.telegram.handlers.retrain.state import RetrainJob, RetrainPreview, UploadedExport
from lm.errors import UserError
from lm.schema import MIN_PERSONA_MESSAGES

PREVIEW_TTL_SECONDS = 3600
DOWNLOAD_TIMEOUT_SECONDS = 300


async def handle_upload(update: UpdateContext) -> None:
    """Record a file that an admin sent without a command, for their next /retrain."""
    assert update.message.document
    update.context.retrain_state.uploads[update.chat.chat_id] = update.message.document
    await update.reply_text(texts.UPLOAD_RECEIVED)


async def handle_retrain(update: UpdateContext) -> None:
    uploads = update.context.retrain_state.uploads
    chat_id = update.chat.chat_id
    quoted = get_quoted_message(update.message)
    document = update.message.document or (quoted and quoted.document)
    if document:
        uploads[chat_id] = document  # if this command is rejected, the next /retrain uses the file
    minutes = _parse_minutes(update)
    cast_name = await resolve_cast_name(update, has_upload=chat_id in uploads)
    jobs.require_idle(update)
    export = UploadedExport(uploads.pop(chat_id)) if chat_id in uploads else None
    start_preview_job(update, export, cast_name=cast_name, minutes=minutes, is_cast_chosen=False)


def start_preview_job(
    update: UpdateContext,
    export: UploadedExport | None,
    cast_name: str | None,
    minutes: float,
    is_cast_chosen: bool = True,
) -> None:
    """Replace the pending preview in a background job, because an import can take a minute.

    Unless `is_cast_chosen`, `export` goes to the cast that has its chat, or else to a new cast.
    """
    context = update.context
    services = context.services
    joinable_casts: list[Cast] = []

    def select_new_cast(new_name: str, casts: list[Cast]) -> str:
        joinable_casts.extend(casts)
        return new_name

    async def create_preview() -> RetrainPreview:
        await jobs.discard_preview(context)
        summary = None
        if export:
            previous_cast = await _get_current_cast(update)
            cast, summary = await _download_and_import(
                services, export, cast_name, None if is_cast_chosen else select_new_cast
            )
            if previous_cast and previous_cast != cast:  # it is no longer the only cast
                await bind_chat_to_cast(update.db, Chat(update.chat.chat_id), previous_cast)
        elif await list_casts(services.db):
            cast = await find_cast(services.db, cast_name)
        else:
            raise UserError(texts.NO_HISTORY)
        active_version = await services.worker.get_active_if_valid(cast.key)
        return RetrainPreview(
            cast=cast,
            active=active_version,
            minutes=minutes,
            only=active_version.only if active_version else None,
            export=export,
            summary=summary,
            joinable_casts=joinable_casts,
        )

    async def run_job(job: RetrainJob) -> None:
        message = update.message if update.callback_query else None
        with jobs.release_on_exit(update, job):
            if export:
                message = await update.show_text(format_progress(job.progress))
            try:
                preview = await create_preview()
                screen = await build_preview_screen(update, preview)
                context.retrain_state.preview = preview
                context.task_group.create_task(_expire_preview(context, preview))
            except Exception as error:
                screen = Screen(format_exception(error, update.chat.chat_id))
                await jobs.discard_preview(context)
        await update.edit_or_reply(message, *screen)

    jobs.start_job(update, texts.READING_STAGE, run_job)
    context.retrain_state.preview = None


async def build_preview_screen(update: UpdateContext, preview: RetrainPreview) -> Screen:
    candidates, message_counts = await list_persona_candidates(update, preview)
    personas = [person for person in candidates if person.id == preview.only]
    if not personas:  # no person is selected, or the selected person was hidden or merged
        preview.only = None
        personas = list(candidates)
    cast_label = await update.context.get_cast_label(preview.cast)
    period = await get_history_time_range(update.db, preview.cast)
    grants = await list_grants(update.db, preview.cast)
    awaiting_chat_ids = [chat_id for chat_id, grant in grants.items() if grant.awaits_import]
    return texts.build_preview_screen(
        preview, cast_label, personas, message_counts, period, awaiting_chat_ids
    )


async def list_persona_candidates(
    update: UpdateContext, preview: RetrainPreview
) -> tuple[Sequence[Person], dict[int, int]]:
    """Return the people with enough messages, and the message count of each non-hidden person."""
    all_people, all_counts = await list_people_by_message_count(update.db, preview.cast)
    counts = {
        person.id: all_counts.get(person.id, 0) for person in all_people if not person.excluded
    }
    if not any(counts.values()):
        raise UserError(texts.NO_HISTORY)
    candidates = [
        person for person in all_people if counts.get(person.id, 0) >= MIN_PERSONA_MESSAGES
    ]
    return candidates, counts


async def _download_and_import(
    services: Services,
    export: UploadedExport,
    cast_name: str | None,
    select_cast: CastSelector | None,
) -> tuple[Cast, ImportSummary]:
    document = export.document
    # The file name is preserved, because it may be the only source of the chat's title.
    file_name = re.sub(r"[^\w .-]", "_", document.file_name or "")[:60].strip(". ") or "export"
    async with create_temp_directory(services.settings.data_dir, "upload") as directory:
        try:  # the size is not checked first, because a self-hosted server has no size limit
            file = await document.get_file(read_timeout=DOWNLOAD_TIMEOUT_SECONDS)
            path = await file.download_to_drive(
                directory / file_name, read_timeout=DOWNLOAD_TIMEOUT_SECONDS
            )
        except TelegramError as error:
            is_too_big = isinstance(error, BadRequest) and "too big" in error.message
            raise UserError(texts.FILE_TOO_LARGE if is_too_big else texts.DOWNLOAD_FAILED) from None
        return await import_into_cast(
            services.db,
            cast_name,
            [path],
            date_order=export.date_order,
            last_years=export.last_years,
            provisional=True,
            select_cast=select_cast,
        )


async def resolve_cast_name(update: UpdateContext, has_upload: bool) -> str | None:
    """Return the name of the chat's cast, else the first cast's. An upload never joins the demo."""
    chat_cast = await get_bound_cast(update.db, update.chat)
    name = chat_cast.name if chat_cast else update.context.access.default_cast_name
    if name is None or (has_upload and name == DEMO_CAST_NAME):
        return next(
            (cast.name for cast in await list_casts(update.db) if cast.name != DEMO_CAST_NAME), None
        )
    return name


async def _get_current_cast(update: UpdateContext) -> Cast | None:
    """Return the cast that the admin's chat uses, or None if that is the demo or is ambiguous."""
    with suppress(UserError):  # there is no cast, or there are already several
        cast = await update.context.access.get_cast(update.chat)
        if cast.name != DEMO_CAST_NAME:
            return cast
    return None


async def _expire_preview(context: BotContext, preview: RetrainPreview) -> None:
    await asyncio.sleep(PREVIEW_TTL_SECONDS)
    if context.retrain_state.preview is preview:
        with suppress(OperationalError):  # a full disk must not stop the bot
            await jobs.discard_preview(context)


def _parse_minutes(update: UpdateContext) -> float:
    with suppress(ValueError):
        minutes = float(update.argument or update.context.services.settings.training.minutes)
        if 0 < minutes < math.inf:
            return minutes
    raise UserError(texts.USAGE)
