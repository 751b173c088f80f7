"""Retrains a cast after a person was forgotten or a member withdrew consent, in any process."""

import asyncio
import logging
import time
from typing import NoReturn

from bot.lifecycle.erasure import complete_pending_erasure
from bot.lifecycle.promotion import activate_and_prune
from bot.lifecycle.training import StaleTrainingDataError, train_cast
from bot.store.casts import Cast
from bot.store.retrains import list_casts_pending_retrain
from bot.strings import consent as texts
from bot.telegram.context import BotContext
from bot.telegram.errors import format_exception
from bot.telegram.handlers.retrain.state import RetrainJob
from lm.schema import GPT_RECIPE, TrainingProgress
from lm.worker.client import WorkerConnectionError

POLL_INTERVAL_SECONDS = 1
INITIAL_BACKOFF_SECONDS = 5
MAX_BACKOFF_SECONDS = 3600
# Lower for connection errors: affected versions must be deleted soon after even a long outage.
MAX_CONNECTION_BACKOFF_SECONDS = 60
logger = logging.getLogger(__name__)


async def run_post_erasure_training(context: BotContext) -> NoReturn:
    """Poll for casts with a pending retrain and train each, with exponential backoff on failure."""
    failures: dict[Cast, tuple[float, float]] = {}  # (monotonic time, backoff in seconds)

    async def try_retraining(cast: Cast) -> None:
        failed_at, backoff_seconds = failures.get(cast, (0, 0))
        if time.monotonic() - failed_at < backoff_seconds or context.retrain_state.job:
            return
        try:
            await _purge_and_retrain(context, cast)
            failures.pop(cast, None)
        except StaleTrainingDataError:
            pass
        except Exception as error:
            cause = format_exception(error)
            logger.warning("Relearning failed, and will be tried again: %s", cause)
            if not backoff_seconds:
                context.run_in_background(
                    context.notify_admins(texts.format_retrain_failure(cause))
                )
            max_seconds = MAX_BACKOFF_SECONDS
            if isinstance(error, WorkerConnectionError):
                max_seconds = MAX_CONNECTION_BACKOFF_SECONDS
            backoff_seconds = min(2 * backoff_seconds or INITIAL_BACKOFF_SECONDS, max_seconds)
            failures[cast] = time.monotonic(), backoff_seconds

    while True:
        for cast in await list_casts_pending_retrain(context.services.db):
            await try_retraining(cast)
        await asyncio.sleep(POLL_INTERVAL_SECONDS)


async def _purge_and_retrain(context: BotContext, cast: Cast) -> None:
    services = context.services
    state = context.retrain_state
    pending_retrain = await complete_pending_erasure(services, cast)
    if not pending_retrain or state.job:
        return
    assert pending_retrain.start
    job = RetrainJob(TrainingProgress(texts.RETRAIN_STAGE))
    state.job = job
    deadline = time.monotonic() + 60 * services.settings.training.minutes
    try:
        version = await train_cast(
            services,
            cast,
            deadline=deadline,
            on_progress=job.report_progress,
            start=pending_retrain.start,
            recipe=pending_retrain.recipe or GPT_RECIPE,
        )
        await activate_and_prune(services, cast, version.name)
    finally:
        state.job = None
    notification = texts.format_retrain_result(await context.get_cast_label(cast), version)
    context.run_in_background(context.notify_admins(notification))
