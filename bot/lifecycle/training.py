"""Trains a cast on its stored history, for `train` and /retrain."""

import asyncio
import time
from collections.abc import Callable

from bot.lifecycle.erasure import (
    complete_pending_erasure,
    delete_later_versions,
    delete_versions_with_forgotten_people,
)
from bot.memory.indexing import index_cast
from bot.services import Services
from bot.store.casts import Cast
from bot.store.circles import read_circle
from bot.store.deduplication import delete_duplicate_live_messages
from bot.store.history import read_history
from bot.store.live_imports import record_training_end, record_training_start
from bot.store.retrains import count_erasures
from bot.store.version_sources import (
    list_ungranted_chat_ids,
    pin_legacy_sources,
    read_trainable_chat_ids,
    read_version_sources,
    set_version_sources,
)
from bot.strings.grants import format_grant_notes
from bot.strings.memory import format_indexing_notes
from bot.strings.training import FINISHING, NO_HISTORY, TRAINING_DATA_ERASED
from lm.errors import CodedError, UserError
from lm.schema import (
    AUTO,
    GPT_RECIPE,
    SCRATCH,
    History,
    ModelVersion,
    TrainingProgress,
    TrainRequest,
)

ERASURE_POLL_INTERVAL_SECONDS = 0.5
INDEXING_TIME_FRACTION = 0.25


class StaleTrainingDataError(UserError):
    """The training data contained text that was erased during the training job."""


async def train_cast(
    services: Services,
    cast: Cast,
    deadline: float,
    on_progress: Callable[[TrainingProgress], None],
    start: str = AUTO,
    update: bool = False,
    only: int | None = None,
    recipe: str = GPT_RECIPE,
) -> ModelVersion:
    """Train and return a version by `deadline` (in `time.monotonic`), without activating it.

    Raises StaleTrainingDataError if a person is forgotten or consent is withdrawn during training.
    """
    erasure_count = await count_erasures(services.db, cast)
    # Finish erasure first, so that training cannot resume from a version pending deletion.
    pending_retrain = await complete_pending_erasure(services, cast)
    if pending_retrain and only is None:
        only = pending_retrain.only
    erased_start = pending_retrain.start if pending_retrain else None
    if erased_start and erased_start != SCRATCH and (start, recipe) == (AUTO, GPT_RECIPE):
        start = erased_start  # The erased version's base, which AUTO could step down from.
    source_ids = await read_trainable_chat_ids(services.db, cast)
    history = await _load_training_history(services, cast)
    source_ids |= await read_trainable_chat_ids(services.db, cast)  # changed during the read
    if not history.messages:
        raise UserError(NO_HISTORY)
    existing_names = await _list_valid_version_names(services, cast)
    await pin_legacy_sources(services.db, cast, existing_names)
    settings = services.settings
    request = TrainRequest(
        start=start,
        bases=list(settings.training.bases),
        update=update,
        only=only,
        private_terms=list(settings.privacy.terms),
        recipe=recipe,
        reply_seconds=settings.replies.seconds,
    )
    training_task = asyncio.create_task(
        _index_and_train(
            services, cast, history, request=request, deadline=deadline, on_progress=on_progress
        )
    )
    try:
        # Poll the database, because the erasure may happen in another process.
        while True:
            finished_tasks, _ = await asyncio.wait(
                [training_task], timeout=ERASURE_POLL_INTERVAL_SECONDS
            )
            if await count_erasures(services.db, cast) != erasure_count:
                break
            if finished_tasks:
                version = training_task.result()
                await record_training_end(services.db, cast)
                await _record_sources(services, cast, version, source_ids, on_progress)
                return version
    finally:
        training_task.cancel()
        await asyncio.gather(training_task, return_exceptions=True)
    await delete_versions_with_forgotten_people(services, cast)
    # The job may have saved a version after the erasure deleted the others.
    await delete_later_versions(services, cast, max(map(int, existing_names), default=0))
    raise StaleTrainingDataError(TRAINING_DATA_ERASED)


async def _record_sources(
    services: Services,
    cast: Cast,
    version: ModelVersion,
    source_ids: frozenset[int],
    on_progress: Callable[[TrainingProgress], None],
) -> None:
    """Store `source_ids` and the inherited sources of `version`, and report ungranted chats."""
    db = services.db
    sources = await read_version_sources(db, cast)
    if version.parent:
        source_ids |= sources.get_chat_ids(version.parent)
    if cast.key in version.report.start:  # its base is the directory of another version
        source_ids = source_ids.union(*sources.chat_ids_by_number.values())
    await set_version_sources(db, cast, version.name, source_ids)
    ungranted_chat_ids = await list_ungranted_chat_ids(db, cast, version.name)
    is_circle_empty = services.settings.memory.enabled and not await read_circle(db, cast, None)
    note = format_grant_notes(ungranted_chat_ids, is_circle_empty)
    if note:
        on_progress(TrainingProgress(FINISHING, 1, note=note))


async def _list_valid_version_names(services: Services, cast: Cast) -> list[str]:
    try:
        return [version.name for version in await services.worker.list_versions(cast.key)]
    except CodedError as error:
        if error.code != "version_damaged":
            raise
        return []  # All versions are damaged, and this training replaces them.


async def _load_training_history(services: Services, cast: Cast) -> History:
    db = services.db
    async with db.begin_write() as connection:
        # The bot may have received live messages after an export containing them was imported.
        await delete_duplicate_live_messages(connection)
    await record_training_start(db, cast)  # Covers members who withdraw messages during the read.
    history = await read_history(db, cast)
    await record_training_start(db, cast)  # Covers messages stored during the read.
    return history


async def _index_and_train(
    services: Services,
    cast: Cast,
    history: History,
    *,
    request: TrainRequest,
    deadline: float,
    on_progress: Callable[[TrainingProgress], None],
) -> ModelVersion:
    settings = services.settings
    db = services.db
    worker = services.worker
    indexing_deadline = deadline - (1 - INDEXING_TIME_FRACTION) * (deadline - time.monotonic())
    indexing_result = await index_cast(
        settings, db, worker, cast=cast, deadline=indexing_deadline, on_progress=on_progress
    )
    deadline += indexing_result.download_seconds
    version = await worker.train_version(cast.key, history, request, deadline, on_progress)
    note = format_indexing_notes(indexing_result.unindexed_count, indexing_result.error_message)
    if note:
        on_progress(TrainingProgress(FINISHING, 1, note=note))
    return version
