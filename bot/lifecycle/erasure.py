"""Erases a person's data. The person is marked first, and every later step is idempotent.

| Location of the person's text | Erased by |
|---|---|
| Live messages (handled, queued or learnt), scores, facts by or about them | `mark_forgotten` |
| Complete or partially written versions, also after a withdrawal | `complete_pending_erasure` |
| Files of an interrupted upload, backup or restore | `purge_erased_data` |
| An interrupted import, whose senders are not yet resolved to people | `purge_erased_data` |
| History, message revisions, embeddings, their persona's messages | `purge_erased_data` |
| The database's free pages and WAL | `purge_erased_data` |
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sqlalchemy.exc import OperationalError

from bot.data_directory import release_reserve_if_full, remove_stale_temp_directories
from bot.services import Services
from bot.store import erasure, retrains
from bot.store.casts import Cast
from bot.store.database import Database
from bot.store.erasure_log import flush_erasure
from bot.store.imports import discard_provisional_imports, lock_history
from bot.store.people import Person, list_people, list_people_by_message_count
from bot.store.retrains import PendingRetrain
from bot.strings.history import format_unknown_files_notice
from lm.errors import CodedError
from lm.schema import MIN_PERSONA_MESSAGES

# Receives a notice about unknown files beside the versions, which are not deleted.
NoticeCallback = Callable[[str], object]
log = logging.getLogger(__name__)


async def forget_person(
    services: Services, cast: Cast, person: Person, on_notice: NoticeCallback = log.warning
) -> bool:
    """Erase the data of `person`, and return whether `cast` now needs retraining."""
    db = services.db
    with _use_disk_reserve(db):
        await erasure.mark_forgotten(db, cast, person)
        # Erase the text before calling the worker, which may be slow. If the disk is full,
        # purge_erased_data retries after the versions have been deleted.
        with suppress(OperationalError):
            await erasure.erase_forgotten_text(db)
        return await complete_pending_erasure(services, cast, on_notice) is not None


async def withdraw_consent(db: Database, user_id: int, chat_id: int | None = None) -> bool:
    """Erase the /learn data of `user_id` in `chat_id`, or all their live data if it is None.

    Return whether a version may have been trained on it. If so, the cast stops replying, and
    `complete_pending_erasure` deletes those versions.
    """
    with _use_disk_reserve(db):
        if chat_id is None:
            return await erasure.erase_live_messages(db, user_id)
        return await erasure.erase_consent_and_messages(db, user_id, chat_id)


async def erase_cast(
    services: Services, cast: Cast, on_notice: NoticeCallback = log.warning
) -> None:
    db = services.db
    worker = services.worker
    with _use_disk_reserve(db):
        async with lock_history(db):
            # Delete the versions first: only the cast's row records their directory.
            await worker.erase_people(cast.key, [])
            await erasure.erase_cast(db, cast)
        try:
            # Repeat, because a training job may have saved a version meanwhile.
            unknown_files = await worker.erase_people(cast.key, [])
            if unknown_files:
                on_notice(format_unknown_files_notice(unknown_files))
        finally:
            await purge_erased_data(db)


async def purge_erased_data(db: Database) -> None:
    """Remove erased text and abandoned files from the data directory.

    Waits for a running import to finish.
    """
    with _use_disk_reserve(db):
        remove_stale_temp_directories(db.file.parent)
        await flush_erasure(db)
        async with lock_history(db):  # Also deletes the rows of an interrupted import.
            await erasure.erase_forgotten_text(db)
            await erasure.vacuum_if_needed(db)


async def clean_up_at_startup(db: Database) -> None:
    """Discard the previous run's provisional imports, and purge erased data.

    Errors are only logged, so that a full disk does not prevent startup.
    """
    try:
        with _use_disk_reserve(db):
            await discard_provisional_imports(db)
            await purge_erased_data(db)
    except CodedError as error:
        log.warning("%s", error)


async def complete_pending_erasure(
    services: Services, cast: Cast, on_notice: NoticeCallback | None = None
) -> PendingRetrain | None:
    """Finish any forgetting or withdrawal in `cast`. Return the retraining still due, or None."""
    db = services.db
    worker = services.worker
    initial_retrain = await retrains.get_pending_retrain(db, cast)
    if initial_retrain is None:
        return None
    try:
        active = await worker.get_active_if_valid(cast.key)
        if active:
            await retrains.update_pending_retrain(
                db,
                cast,
                start=active.retraining_start,
                only=active.only,
                recipe=active.report.recipe,
            )
        unknown_files = await delete_versions_with_forgotten_people(services, cast)
        if initial_retrain.clean_version is not None:
            await delete_later_versions(services, cast, initial_retrain.clean_version)
            await retrains.mark_versions_deleted(db, initial_retrain)
        if unknown_files and on_notice:
            on_notice(format_unknown_files_notice(unknown_files))
    finally:
        await purge_erased_data(db)  # Runs last, because it needs the freed disk space.
    # Reload: a concurrent call may have recorded the active version and then deleted it.
    pending_retrain = await retrains.get_pending_retrain(db, cast)
    needs_replacement = (
        pending_retrain and pending_retrain.start and not await worker.get_active_if_valid(cast.key)
    )
    if (
        pending_retrain
        and needs_replacement
        and await _has_trainable_persona(services, cast, pending_retrain)
    ):
        return pending_retrain
    await retrains.delete_pending_retrain(db, initial_retrain)
    return None


async def delete_later_versions(services: Services, cast: Cast, version_number: int) -> None:
    """Delete the versions of `cast` whose number is greater than `version_number`."""
    for version in await services.worker.list_versions(cast.key):
        if int(version.name) > version_number:
            await services.worker.delete_version(cast.key, version.name)


async def delete_versions_with_forgotten_people(services: Services, cast: Cast) -> list[str]:
    """Delete versions trained on a forgotten or unknown person id, and return unknown files.

    An id that was removed by a merge may have belonged to the forgotten person.
    """
    allowed_person_ids = [
        person.id for person in await list_people(services.db, cast) if not person.forgotten
    ]
    return await services.worker.erase_people(cast.key, allowed_person_ids)


@contextmanager
def _use_disk_reserve(db: Database) -> Iterator[None]:
    release_reserve_if_full(db.file.parent)
    try:
        yield
    except OperationalError as error:
        raise CodedError("erasing_unfinished", cause=str(error.orig)) from None


async def _has_trainable_persona(
    services: Services, cast: Cast, pending_retrain: PendingRetrain
) -> bool:
    """Return whether an eligible person has enough messages to be a persona.

    For a single-persona model only that person is eligible, not those who were its context.
    """
    people, message_counts = await list_people_by_message_count(services.db, cast)
    candidates = (
        person
        for person in people
        if not person.excluded and pending_retrain.only in (None, person.id)
    )
    return any(message_counts.get(person.id, 0) >= MIN_PERSONA_MESSAGES for person in candidates)
