"""Retrains a cast when /learn has stored enough messages."""

import asyncio
import time
from contextlib import suppress
from datetime import timedelta
from typing import NoReturn

from sqlalchemy.exc import OperationalError

from bot.conversation.roster import CastRoster
from bot.lifecycle.promotion import activate_and_prune, passes_quality_gate, prune_versions
from bot.lifecycle.training import StaleTrainingDataError, train_cast
from bot.store import live_imports
from bot.store.casts import Cast
from bot.store.live_imports import LiveImport
from bot.store.people import list_people
from bot.store.retrains import get_pending_retrain
from bot.store.version_sources import list_ungranted_chat_ids
from bot.strings import learning as texts
from bot.strings.grants import format_grant_notes
from bot.strings.versions import build_result_screen
from bot.telegram.context import BotContext
from bot.telegram.errors import format_exception
from bot.telegram.handlers.retrain.state import RetrainJob
from lm.schema import AUTO, GPT_RECIPE, TrainingProgress

POLL_INTERVAL_SECONDS = 1
TRAINING_COOLDOWN = timedelta(days=1)
RETRY_DELAY = timedelta(hours=1)


async def run_scheduled_training(context: BotContext) -> NoReturn:
    """Poll for live imports that are due for training, and train one cast at a time."""
    db = context.services.db
    state = context.retrain_state
    min_message_count = context.services.settings.training.new_messages
    failing_import_ids: set[int] = set()  # admins are notified of the first failure only

    async def try_training(cast: Cast, live_import: LiveImport, job: RetrainJob) -> None:
        # Stored before training, so that the delay also applies after a crash or /cancel.
        await live_imports.postpone_training(db, live_import, RETRY_DELAY)
        try:
            await _train_and_promote(context, cast=cast, live_import=live_import, job=job)
            failing_import_ids.discard(live_import.id)
        except StaleTrainingDataError:  # superseded by post-erasure training
            pass
        except Exception as error:
            cause = format_exception(error)
            if live_import.id not in failing_import_ids:
                failing_import_ids.add(live_import.id)
                context.run_in_background(
                    context.notify_admins(texts.format_training_failure(cause))
                )

    while True:
        await asyncio.sleep(POLL_INTERVAL_SECONDS)
        with suppress(OperationalError):  # a full disk must not stop the bot
            for cast, live_import in await live_imports.list_due_for_training(
                db, min_message_count
            ):
                if await get_pending_retrain(db, cast) or state.job or state.preview:
                    continue
                job = RetrainJob(TrainingProgress(texts.TRAINING_STAGE))
                state.job = job
                job.task = context.run_in_background(try_training(cast, live_import, job))
                await asyncio.wait([job.task])
                if state.job is job:
                    state.job = None
                break  # the list is stale: training included the cast's other live imports


async def _train_and_promote(
    context: BotContext, cast: Cast, live_import: LiveImport, job: RetrainJob
) -> None:
    """Train a new version of `cast`, activate it if it qualifies, and notify the admins.

    Training is incremental where possible, to preserve the gains of a long earlier run.
    """
    services = context.services
    worker = services.worker
    active_version = await worker.get_active_if_valid(cast.key)
    if active_version is None:
        return
    recipe = active_version.report.recipe
    is_incremental = recipe == GPT_RECIPE
    deadline = time.monotonic() + 60 * services.settings.training.minutes
    new_version = await train_cast(
        services,
        cast,
        deadline=deadline,
        on_progress=job.report_progress,
        start=AUTO if is_incremental else active_version.retraining_start,
        update=is_incremental,
        only=active_version.only,
        recipe=recipe,
    )
    active_version = await worker.get_active_if_valid(cast.key)
    should_activate = passes_quality_gate(new_version, active_version)
    if should_activate:
        await activate_and_prune(services, cast, new_version.name)
    else:
        await prune_versions(services, cast)
    await live_imports.postpone_training(services.db, live_import, TRAINING_COOLDOWN)
    personas = CastRoster.from_people(await list_people(services.db, cast), new_version).personas
    text, buttons = build_result_screen(
        cast, new_version, active_version, personas, should_activate
    )
    heading = texts.format_training_result(live_import, await context.get_cast_label(cast))
    ungranted_chat_ids = await list_ungranted_chat_ids(services.db, cast, new_version.name)
    sections = heading, text, format_grant_notes(ungranted_chat_ids, is_circle_empty=False)
    context.run_in_background(context.notify_admins("\n\n".join(filter(None, sections)), buttons))
