"""Runs a confirmed preview's training, and activates the version if it passes the quality gate."""

import asyncio
import time
from contextlib import suppress
from functools import partial

from bot.conversation.roster import CastRoster
from bot.lifecycle.promotion import activate_and_prune, passes_quality_gate, prune_versions
from bot.lifecycle.training import train_cast
from bot.store.casts import DEMO_CAST_NAME, Cast
from bot.store.chats import has_chats
from bot.store.imports import confirm_provisional
from bot.store.people import list_people
from bot.strings import versions as texts
from bot.strings.callbacks import StartTrainingCallback
from bot.strings.preview import EXPIRED
from bot.telegram.context import UpdateContext
from bot.telegram.delivery.chat_actions import run_periodically
from bot.telegram.handlers.retrain import jobs
from bot.telegram.handlers.retrain.state import RetrainJob, RetrainPreview
from bot.telegram.handlers.versions import rebind_admin_chat
from lm.errors import UserError
from lm.schema import ModelVersion

PROGRESS_INTERVAL_SECONDS = 5
FINAL_EDIT_TIMEOUT_SECONDS = 2  # short, because the bot may be shutting down


async def start_training(update: UpdateContext, data: StartTrainingCallback) -> None:
    preview = jobs.require_preview(update, data.preview_id)
    jobs.start_job(update, texts.PREPARING_STAGE, partial(_run_training_job, update, preview))
    update.context.retrain_state.preview = None


async def _run_training_job(
    update: UpdateContext, preview: RetrainPreview, job: RetrainJob
) -> None:
    with jobs.release_on_exit(update, job):
        is_import_confirmed = await confirm_provisional(update.db)
        if not is_import_confirmed and preview.summary and preview.summary.added:
            raise UserError(EXPIRED)
        version = await _train_with_progress(update, preview, job)
    await _promote_and_report(update, preview.cast, version)


async def _train_with_progress(
    update: UpdateContext, preview: RetrainPreview, job: RetrainJob
) -> ModelVersion:
    edit_status = partial(update.context.sender.edit_message, update.message)
    deadline = time.monotonic() + 60 * preview.minutes
    displayed_screen = None

    async def show_progress() -> None:
        nonlocal displayed_screen
        screen = texts.build_progress_screen(job.id, job.notes, job.progress)
        if screen != displayed_screen and await edit_status(*screen):
            displayed_screen = screen

    try:
        async with run_periodically(show_progress, PROGRESS_INTERVAL_SECONDS):
            version = await train_cast(
                update.context.services,
                preview.cast,
                deadline=deadline,
                on_progress=job.report_progress,
                update=preview.update,
                only=preview.only,
            )
    except BaseException:
        with suppress(TimeoutError):
            async with asyncio.timeout(FINAL_EDIT_TIMEOUT_SECONDS):
                await edit_status(texts.format_job_end(job.notes, texts.STOPPED))
        raise
    await edit_status(texts.format_job_end(job.notes, texts.FINISHED))
    return version


async def _promote_and_report(update: UpdateContext, cast: Cast, version: ModelVersion) -> None:
    services = update.context.services
    active_version = await services.worker.get_active_if_valid(cast.key)
    should_activate = passes_quality_gate(version, active_version)
    if should_activate:
        await activate_and_prune(services, cast, version.name)
        await rebind_admin_chat(update, cast)
    else:
        await prune_versions(services, cast)
    personas = CastRoster.from_people(await list_people(services.db, cast), version).personas
    text, buttons = texts.build_result_screen(
        cast, version, active_version, personas, should_activate
    )
    # Chats bound to the demo stay there: access to it does not grant access to a real cast.
    if (
        should_activate
        and cast.name != DEMO_CAST_NAME
        and await has_chats(services.db, DEMO_CAST_NAME)
    ):
        text += f" {texts.DEMO_CHATS_NOTICE}"
    await update.reply_text(text, buttons)
    loss_curve_png = await services.worker.get_loss_curve(cast.key, version.name)
    await update.context.sender.send_photo(
        update.chat.chat_id, loss_curve_png, texts.LOSS_CURVE_CAPTION
    )
