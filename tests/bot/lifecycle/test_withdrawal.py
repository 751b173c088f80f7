"""Withdrawal of /learn consent, and erasures across a restore, on data written by release 0.3.0."""

import asyncio
import json
import shutil
import sqlite3
import time
from contextlib import asynccontextmanager

import pytest
from sqlalchemy.exc import OperationalError
from telegram import Update

from bot.clock import utc_now
from bot.config import Settings
from bot.conversation.responder import Responder
from bot.lifecycle import erasure
from bot.lifecycle.backup import write_backup
from bot.lifecycle.promotion import activate_and_prune
from bot.lifecycle.restore import restore_backup
from bot.lifecycle.training import StaleTrainingDataError, train_cast
from bot.memory.retriever import RecallScope
from bot.names import find_person
from bot.services import open_services
from bot.store import chats, facts, inbox, live_imports
from bot.store.casts import find_cast, list_casts
from bot.store.erasure_log import ErasureKind, is_erased_since
from bot.store.imports import remove_import
from bot.store.people import list_people, merge_people
from bot.store.recent_messages import clear_recent_messages
from bot.store.retrains import get_pending_retrain
from bot.strings.callbacks import LearningOptInCallback, LearningOptOutCallback
from bot.telegram.dispatcher import classify_update
from lm.errors import UserError
from tests.bot.cli.test_backups import execute_sql
from tests.integration.test_released import RELEASE_DIRECTORY
from tests.support.scripted_worker import ScriptedWorker

GROUP_ID = -5000000001  # Ann has agreed to /learn here
OTHER_GROUP_ID = -5000000003
ANN_ID = 5001
LIVE_IMPORT_ID = 3
BACKUP = RELEASE_DIRECTORY / "0.3.0-backup.zip"


@pytest.fixture
def worker():
    with ScriptedWorker() as worker:
        yield worker


@pytest.fixture
def settings(tmp_path, worker):
    """Settings for an unmigrated data directory, whose versions `worker` serves."""
    settings = Settings(data_dir=tmp_path / "data", worker=worker.settings)
    shutil.unpack_archive(RELEASE_DIRECTORY / "0.3.0.zip", settings.data_dir)
    shutil.move(settings.models_dir, worker.models / "moved")
    for path in (worker.models / "moved").iterdir():
        shutil.move(path, worker.models)
    shutil.rmtree(worker.models / "moved")
    return settings


@asynccontextmanager
async def open_cast(settings):
    async with open_services(settings) as services:
        yield services, await find_cast(services.db, None)


async def train_version(services, cast):
    version = await train_cast(services, cast, time.monotonic() + 60, lambda _: None)
    await activate_and_prune(services, cast, version.name)


async def list_version_names(services, cast):
    return [version.name for version in await services.worker.list_versions(cast.key)]


async def restore(settings, file=BACKUP):
    return await restore_backup(settings, file, confirm=lambda: None)


def query(settings, statement):
    return execute_sql(settings.data_dir / "soundalike.db", statement)


def is_on_disk(settings, content):
    files = (file for file in settings.data_dir.rglob("*") if file.is_file())
    return any(content in file.read_bytes() for file in files)


@pytest.mark.parametrize("is_import_removed", [False, True])
async def test_withdrawal_stops_and_replaces_trained_version(settings, is_import_removed):
    async with open_cast(settings) as (services, cast):
        await train_version(services, cast)
        if is_import_removed:
            await remove_import(services.db, cast, LIVE_IMPORT_ID)
        assert not await erasure.withdraw_consent(services.db, ANN_ID + 1, GROUP_ID)
        assert await erasure.withdraw_consent(services.db, ANN_ID, GROUP_ID)
        with pytest.raises(UserError, match="learning afresh"):
            await Responder.load(services, cast)
        assert await erasure.complete_pending_erasure(services, cast)
        assert await list_version_names(services, cast) == ["0001"]  # it predates /learn
        await train_version(services, cast)
        assert (await Responder.load(services, cast)).version.name == "0003"


async def test_reply_is_dropped_if_consent_is_withdrawn_during_generation(settings):
    async with open_cast(settings) as (services, cast):
        await train_version(services, cast)
        responder = await Responder.load(services, cast)
        assert await responder.generate_replies([], None)
        await erasure.withdraw_consent(services.db, ANN_ID, GROUP_ID)
        assert await responder.generate_replies([], None) == []


async def test_withdrawal_stops_running_training(settings, worker):
    worker.finish_enabled.clear()
    async with open_cast(settings) as (services, cast):
        task = asyncio.create_task(train_version(services, cast))
        while not worker.trainings and not task.done():
            await asyncio.sleep(0.01)
        await erasure.withdraw_consent(services.db, ANN_ID, GROUP_ID)
        worker.finish_enabled.set()
        with pytest.raises(StaleTrainingDataError):
            await task
        assert await list_version_names(services, cast) == ["0001"]


@pytest.mark.parametrize("column", ["read_to", "withdrawals"])
async def test_migration_preserves_training_state(settings, column):
    query(settings, f"UPDATE live_imports SET {column} = 1e12")
    async with open_cast(settings) as (services, cast):
        if column == "read_to":
            assert await erasure.withdraw_consent(services.db, ANN_ID, GROUP_ID)
        assert (await get_pending_retrain(services.db, cast)).clean_version == 1


async def test_withdrawal_succeeds_if_checkpoint_fails_on_full_disk(settings, monkeypatch):
    async def fail_checkpoint():
        raise OperationalError("", None, sqlite3.OperationalError("database or disk is full"))

    async with open_cast(settings) as (services, _):
        monkeypatch.setattr(services.db, "truncate_wal", fail_checkpoint)
        await erasure.withdraw_consent(services.db, ANN_ID, GROUP_ID)
    assert not query(settings, "SELECT 1 FROM messages WHERE text LIKE '%pangolin%'")


async def test_withdrawal_survives_flood_and_denial_and_cancels_earlier_consent(settings):
    def build_button_update(update_id, data):
        user = {"id": ANN_ID, "first_name": "Ann", "is_bot": False}
        raw_query = {"id": "1", "chat_instance": "1", "from": user, "data": data.encode()}
        payload = {"update_id": update_id, "callback_query": raw_query}
        kind = classify_update(Update.de_json(payload), None)
        return inbox.InboxUpdate(update_id, GROUP_ID, json.dumps(payload), kind)

    consent = build_button_update(1, LearningOptInCallback(LIVE_IMPORT_ID))
    withdrawal = build_button_update(2, LearningOptOutCallback())
    async with open_cast(settings) as (services, cast):
        db = services.db
        await inbox.add_updates(db, [consent, withdrawal], [], max_per_chat=5)
        await inbox.drop_earlier_queries(db, withdrawal.update_id, GROUP_ID, ANN_ID)
        live = await live_imports.find_live_import(db, cast, GROUP_ID)
        with pytest.raises(UserError, match="taken that back"):
            await live_imports.record_consent(db, cast, live, GROUP_ID, ANN_ID, "Ann", update_id=1)
        flood = [inbox.InboxUpdate(update_id, GROUP_ID, "{}") for update_id in range(3, 20)]
        await inbox.add_updates(db, flood, [], max_per_chat=5)
        await chats.deny_chat(db, GROUP_ID)
        assert await inbox.get_next_update(db, GROUP_ID) == withdrawal


@pytest.mark.parametrize("is_database_damaged", [False, True])
async def test_restore_repeats_erasures(settings, is_database_damaged):
    async with open_cast(settings) as (services, cast):
        db = services.db
        await chats.migrate_chat_id(db, GROUP_ID, -9)
        await erasure.withdraw_consent(db, ANN_ID, -9)
        await chats.deny_chat(db, OTHER_GROUP_ID)
        people = await list_people(db, cast)
        await merge_people(db, cast, find_person(people, "Cy"), find_person(people, "Ada Loud"))
        await erasure.forget_person(services, cast, find_person(people, "Ada Loud"))
    if is_database_damaged:
        (settings.data_dir / "soundalike.db").write_bytes(b"damaged" * 1000)
    local_settings = Settings(data_dir=settings.data_dir)
    contents = await restore(local_settings)
    assert (contents.version_count, contents.casts_to_retrain) == (0, [cast])
    assert not list(settings.models_dir.glob("*/0001"))
    authors = """SELECT DISTINCT name FROM people JOIN senders ON person_id = people.id
    JOIN messages ON sender_id = senders.id WHERE text != ''"""
    assert query(settings, authors) == [("bo",)]
    assert not query(settings, "SELECT * FROM agreements")
    assert not query(settings, f"SELECT 1 FROM allowed_chats WHERE chat_id = {OTHER_GROUP_ID}")


async def test_restore_repeats_forgetting_recorded_by_earlier_release(settings):
    query(settings, "UPDATE people SET forgotten = 1, excluded = 1 WHERE name = 'Ann'")
    query(settings, "INSERT INTO people VALUES (9, 1, 'Imported later', 77, 1, 1)")
    await restore(settings)
    forgotten = query(settings, "SELECT name, telegram_id FROM people WHERE forgotten ORDER BY 1")
    assert forgotten == [("Ann", ANN_ID), ("Imported later", 77)]
    assert not is_on_disk(settings, b"pangolin")


async def test_restore_repeats_reset_fact_deletion_and_cast_erasure(settings):
    async with open_cast(settings) as (services, cast):
        await facts.delete_fact(services.db, cast, chats.Chat(GROUP_ID), 1)
        await clear_recent_messages(services.db, chats.Chat(OTHER_GROUP_ID))
    assert (await restore(settings)).repeated_erasure_count == 2
    assert not is_on_disk(settings, b"I play tennis")
    assert not query(settings, "SELECT 1 FROM recent_messages WHERE text = 'tea?'")
    async with open_cast(settings) as (services, cast):
        await erasure.erase_cast(services, cast)
    assert (await restore(settings)).cast_count == 0
    assert not list(settings.models_dir.glob("*/0001")) and not is_on_disk(settings, b"okapi")
    async with open_services(settings) as services:
        assert not await list_casts(services.db)


async def test_restore_keeps_only_current_agreements_and_later_messages(settings, tmp_path):
    async with open_cast(settings) as (services, cast):
        db = services.db
        await erasure.withdraw_consent(db, ANN_ID, GROUP_ID)
        live = await live_imports.find_live_import(db, cast, GROUP_ID)
        await live_imports.record_consent(db, cast, live, GROUP_ID, ANN_ID, "Ann")
        async with db.begin_write() as connection:
            message = live_imports.LiveMessage(1, 1, 1, "agreed again")
            await live_imports.add_live_message(connection, GROUP_ID, ANN_ID, message)
    await write_backup(settings, tmp_path / "new.zip")
    contents = await restore(settings, tmp_path / "new.zip")
    assert (contents.repeated_erasure_count, contents.ended_consent_count) == (0, 0)
    assert query(settings, "SELECT user_id FROM agreements") == [(ANN_ID,)]

    async with open_services(settings) as services:
        await live_imports.disable_live_import(services.db, GROUP_ID)
    for data_dir in settings.data_dir, tmp_path / "empty":
        target = settings.model_copy(update={"data_dir": data_dir})
        assert (await restore(target, tmp_path / "new.zip")).ended_consent_count == 1
        assert not query(target, "SELECT * FROM agreements") and is_on_disk(target, b"agreed again")


async def test_restore_keeps_deleted_profile_lines_deleted(settings, tmp_path):
    async def read_profile(services, cast):
        ann = find_person(await list_people(services.db, cast), "Ann")
        scope = RecallScope(cast, chats.Chat(GROUP_ID))
        return scope, ann, await services.profiles.get_profile(scope, ann)

    async with open_cast(settings) as (services, _), services.db.begin_write() as connection:
        for index, text in enumerate(["I am a nurse", "my puppy is called Rex"]):
            message = live_imports.LiveMessage(index, 1, -index, text)
            await live_imports.add_live_message(connection, GROUP_ID, ANN_ID, message)
    await write_backup(settings, tmp_path / "new.zip")
    async with open_cast(settings) as (services, cast):
        scope, ann, (deleted_line, *expected_lines) = await read_profile(services, cast)
        assert deleted_line.text == "I am a nurse" and "Rex" in str(expected_lines)
        await services.profiles.delete_line(scope, ann, deleted_line.source)
    assert (await restore(settings, tmp_path / "new.zip")).repeated_erasure_count == 1
    async with open_cast(settings) as (services, cast):
        assert (await read_profile(services, cast))[2] == expected_lines


async def test_released_data_has_profiles_with_facts_of_each_chat(settings):
    async with open_cast(settings) as (services, cast):
        people = await list_people(services.db, cast)
        for chat_id in GROUP_ID, OTHER_GROUP_ID:
            scope = RecallScope(cast, chats.Chat(chat_id))
            profiles = await services.profiles.get_prompt_profiles(scope, people)
            assert ("I play tennis" in str(profiles)) == (chat_id == GROUP_ID)


async def test_user_erasure_covers_only_earlier_messages_of_that_user(settings):
    async with open_cast(settings) as (services, _):
        earlier_time = utc_now()
        await erasure.withdraw_consent(services.db, ANN_ID)
        cases = (earlier_time, ANN_ID), (utc_now(), ANN_ID), (earlier_time, ANN_ID + 1)
        async with services.db.begin_read() as connection:
            assert [
                await is_erased_since(connection, sent_time, ErasureKind.USER, user_id=user_id)
                for sent_time, user_id in cases
            ] == [True, False, False]
