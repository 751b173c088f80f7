"""Manages the single background job and the pending preview, and handles /cancel."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from bot.store.imports import discard_provisional_imports
from bot.strings import STALE_BUTTON
from bot.strings.callbacks import CancelJobCallback
from bot.strings.consent import CANNOT_CANCEL
from bot.strings.preview import DISCARDED, EXPIRED
from bot.strings.versions import CANCELLED, NOTHING_TO_CANCEL, format_busy
from bot.telegram.context import BotContext, UpdateContext
from bot.telegram.errors import run_with_error_logging
from bot.telegram.handlers.retrain.state import RetrainJob, RetrainPreview
from lm.errors import UserError
from lm.schema import TrainingProgress


def require_idle(update: UpdateContext) -> None:
    """Raise UserError if a job is running."""
    job = update.context.retrain_state.job
    if job:
        raise UserError(format_busy(job.progress))


def start_job(
    update: UpdateContext, stage: str, run_job: Callable[[RetrainJob], Awaitable[None]]
) -> None:
    """Run `run_job` in the background as the current job, with `stage` as its initial progress.

    `run_job` must exit `release_on_exit` before it shows its result, because the admin may start
    another job in response.
    """
    require_idle(update)
    job = RetrainJob(TrainingProgress(stage))
    update.context.retrain_state.job = job

    # A wrapper, so that cancellation before the task starts leaves no coroutine unawaited.
    async def run_task() -> None:
        await run_with_error_logging(update.run_with_error_reply(run_job(job)))

    job.task = update.context.task_group.create_task(run_task())


@contextmanager
def release_on_exit(update: UpdateContext, job: RetrainJob) -> Iterator[None]:
    """Clear the current job on exit, if it is still `job`."""
    try:
        yield
    finally:
        if update.context.retrain_state.job is job:
            update.context.retrain_state.job = None


def require_preview(update: UpdateContext, preview_id: int) -> RetrainPreview:
    """Return the pending preview. Raises UserError unless its id is `preview_id`."""
    preview = update.context.retrain_state.preview
    if preview is None or preview.id != preview_id:
        raise UserError(EXPIRED)
    return preview


async def discard_preview(context: BotContext) -> None:
    """Clear the pending preview, and roll back its provisional import."""
    context.retrain_state.preview = None
    await discard_provisional_imports(context.services.db)


async def handle_cancel(update: UpdateContext) -> None:
    """Cancel the first that exists of the pending prompt, the running job and the preview."""
    context = update.context
    state = context.retrain_state
    if context.prompts.discard_prompt(update.chat.chat_id):
        await update.reply_text(CANCELLED)
    elif state.job:
        await _cancel_job(update, state.job)
    elif state.preview:
        await discard_preview(context)
        await update.reply_text(DISCARDED)
    else:
        await update.reply_text(NOTHING_TO_CANCEL)


async def handle_cancel_button(update: UpdateContext, data: CancelJobCallback) -> None:
    job = update.context.retrain_state.job
    if job is None or job.id != data.job_id:
        raise UserError(STALE_BUTTON)
    await _cancel_job(update, job)


async def _cancel_job(update: UpdateContext, job: RetrainJob) -> None:
    if job.task is None:
        raise UserError(CANNOT_CANCEL)
    with release_on_exit(update, job):  # a task cancelled before it starts cannot release the job
        job.task.cancel()
        await asyncio.wait([job.task])
    if update.context.retrain_state.job is None:
        await discard_preview(update.context)
    await update.reply_text(CANCELLED)
