"""Tests that erasure is complete after any sequence of interrupted operations."""

import asyncio
import json
import random
import shutil
import sqlite3
from contextlib import aclosing
from dataclasses import replace

import pytest
from aiohttp.test_utils import TestServer as Server
from sqlalchemy import insert
from sqlalchemy.exc import OperationalError

from bot.config import Settings
from bot.data_directory import create_temp_directory
from bot.importer import stage
from bot.importer.readers import read_chats
from bot.lifecycle.erasure import (
    clean_up_at_startup,
    complete_pending_erasure,
    erase_cast,
    forget_person,
    purge_erased_data,
)
from bot.memory.retriever import RecallScope
from bot.names import find_person
from bot.services import Services
from bot.store import erasure, games, inbox, live_imports
from bot.store.casts import get_or_create_cast
from bot.store.chats import Chat
from bot.store.circles import list_imported_chats
from bot.store.facts import add_fact, list_facts
from bot.store.imports import list_imports, remove_import
from bot.store.memories import add_vectors
from bot.store.people import link_person, merge_people, rename_person, set_excluded
from bot.store.tables.live import LIVE_APP
from bot.strings.history import ImportSummary
from lm.errors import UserError
from lm.model.versions import Manifest, VersionStore
from lm.worker.client import WorkerClient, WorkerConnectionError
from lm.worker.server import WorkerServer
from tests.bot.importer.conftest import harness  # noqa: F401
from tests.integration.test_released import RELEASE_ARCHIVES
from tests.support.import_harness import make_conversation
from tests.support.tcp_proxy import TcpProxy

GROUP = Chat(-5)
NAMES = "Ann", "Bo", "Cy", "Dee", "Eli"
LINES_BY_DAY = [
    [
        (minute, name, f"quokka-{name[::-1]} {day}.{n}")
        for n, (minute, name, _) in enumerate(make_conversation(30, day, NAMES, day * 30_000))
    ]
    for day in range(5)
]


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    directory = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(RELEASE_ARCHIVES[0], directory)
    return Manifest.read(next(directory.glob("models/*/0*")))


class ErasureEnvironment:
    """A real database and worker, with fake training that saves its whole input as weights."""

    def __init__(self, harness, worker, manifest):  # noqa: F811
        self.harness = harness
        self.db = harness.db
        self.manifest = manifest
        self.data_dir = harness.db.file.parent
        self.services = Services(Settings(data_dir=self.data_dir), self.db, worker)

    @property
    def versions(self):
        return VersionStore(self.data_dir / "models" / self.harness.cast.key)

    def find_files_with_text(self, name):
        marker = f"quokka-{name[::-1]}".encode()
        return [
            file.name
            for file in self.data_dir.rglob("*")
            if file.is_file() and marker in file.read_bytes()
        ]

    async def erase_person(self, name, **options):
        person = await self.harness.get_person(name)
        return await forget_person(self.services, self.harness.cast, person, **options)

    async def get_retrievable_data(self):
        """Return (retrievable or cached message texts, stored facts)."""
        cast, retriever = self.harness.cast, self.services.retriever
        chats = frozenset(chat.id for chat in await list_imported_chats(self.db, cast))
        messages = await retriever.list_accessible_messages(RecallScope(cast, None, chats))
        messages += [
            message for cache in retriever._history_caches.values() for message in cache.messages
        ]
        return {message.text for message in messages}, await list_facts(self.db, cast, None)

    async def simulate_live_activity(self, name):
        """Store /learn consent, a message and a game guess by `name`. Return the Telegram id."""
        db, cast, person = self.db, self.harness.cast, await self.harness.get_person(name)
        user_id, text = person.telegram_id or ord(name[0]), f"quokka-{name[::-1]} live"
        await link_person(db, cast, person, user_id)
        await live_imports.enable_live_import(db, cast, GROUP, "Group", 0)
        live = await live_imports.find_live_import(db, cast, GROUP.chat_id)
        await live_imports.record_consent(db, cast, live, GROUP.chat_id, user_id, name)
        async with db.begin_write() as connection:
            message = live_imports.LiveMessage(1, 1, 1, text)
            await live_imports.add_live_message(connection, GROUP.chat_id, user_id, message)
        await games.create_round(db, GROUP, games.GameType.WHO_SAID_IT, person.id, 0)
        await games.add_guess(
            db, cast, GROUP, await games.get_latest_round(db, GROUP), user_id, text, 0
        )
        assert text in str(await self.harness.list_messages())
        return user_id

    async def simulate_interrupted_import(self, lines):
        chats = read_chats(self.harness.write_whatsapp_export(lines))
        await stage.stage_chats(self.db, self.harness.cast, chats, ImportSummary())

    def simulate_interrupted_upload(self, lines):
        directory = self.data_dir / ".upload-killed"
        directory.mkdir(exist_ok=True)
        shutil.copy(self.harness.write_whatsapp_export(lines), directory)

    async def simulate_training(self, interrupted=False):
        await complete_pending_erasure(self.services, self.harness.cast)
        history = await self.harness.get_history()
        texts = self.harness.fetch_rows("SELECT id, 0, CAST(text AS BLOB) FROM messages")
        if texts:
            await add_vectors(self.db, texts)
        with self.versions.create_version() as (name, directory):
            people = dict.fromkeys(history.names, 1)
            replace(self.manifest, people=people, personas=list(people)).write(directory)
            (directory / "weights").write_bytes(history.to_snapshot())
        if interrupted:
            (self.versions.directory / name).rename(
                self.versions.directory / f".draft-{id(history)}{name}"
            )
        else:
            self.versions.activate(name)


@pytest.fixture
async def erasure_env(harness, manifest):  # noqa: F811
    application = WorkerServer(harness.db.file.parent / "models", "secret").create_app()
    async with (
        Server(application) as server,
        aclosing(WorkerClient(str(server.make_url("")), "secret")) as worker,
    ):
        erasure_env = ErasureEnvironment(harness, worker, manifest)
        async with aclosing(erasure_env.services.retriever):
            yield erasure_env


@pytest.mark.parametrize("seed", range(4))
async def test_random_operations_erase_forgotten_text_and_preserve_other_text(erasure_env, seed):
    rng = random.Random(seed)
    harness, db = erasure_env.harness, erasure_env.db  # noqa: F811
    periods_by_import = {}
    canonical_names = {name: name for name in NAMES}
    forgotten = set()
    imported_names = set()
    steps = "import import killed-import killed-upload remove rename merge train killed-train fact"
    steps = [
        *steps.split(),
        "train",
        "hide",
        "withdraw",
        "forget",
        "forget",
        "killed-forget",
        "erase",
    ]
    for step in [
        "import",
        *rng.choices(steps, k=10),
        "hide",
        "withdraw",
        "killed-import",
        "forget",
    ]:
        period = range(*sorted(rng.sample(range(len(LINES_BY_DAY) + 1), 2)))
        transform_name = rng.choice([str, str.lower, "\u200b{}".format])
        lines = [
            (minute, transform_name(name), text)
            for day in period
            for minute, name, text in LINES_BY_DAY[day]
        ]
        target, merge_target = rng.sample(NAMES, 2)
        if (
            step in ("forget", "killed-forget", "erase", "withdraw")
            and target in imported_names - forgotten
        ):
            user_id = await erasure_env.simulate_live_activity(target)
        match step:
            case "import":
                await harness.import_export(lines)
                exports = [
                    stored_import
                    for stored_import in await list_imports(db, harness.cast)
                    if stored_import.app != LIVE_APP
                ]
                periods_by_import = {
                    stored_import.id: periods_by_import.get(stored_import.id, period)
                    for stored_import in exports
                }
                imported_names |= {name for day in period for _, name, _ in LINES_BY_DAY[day]}
            case "killed-import":
                await erasure_env.simulate_interrupted_import(lines)
                assert not any(
                    ".db" in file
                    for name in forgotten
                    for file in erasure_env.find_files_with_text(name)
                )
            case "killed-upload":
                erasure_env.simulate_interrupted_upload(lines)
            case "remove" if periods_by_import:
                number = rng.choice(list(periods_by_import))
                await remove_import(db, harness.cast, number)
                del periods_by_import[number]
            case "rename" if target in imported_names:
                await rename_person(
                    db, harness.cast, await harness.get_person(target), f"X{rng.random()}"
                )
            case "merge" if {
                target,
                merge_target,
            } <= imported_names - forgotten and canonical_names[target] != canonical_names[
                merge_target
            ]:
                everyone = await harness.list_people()
                await merge_people(
                    db, harness.cast, *(find_person(everyone, n) for n in (target, merge_target))
                )
                canonical_names |= {
                    n: canonical_names[merge_target]
                    for n in NAMES
                    if canonical_names[n] == canonical_names[target]
                }
            case "fact" if target in imported_names - forgotten:
                await add_fact(db, await harness.get_person(target), f"quokka-{target[::-1]}", None)
            case "withdraw" if target in imported_names - forgotten:
                await erasure.erase_live_messages(db, user_id)
            case "hide" if target in imported_names - forgotten:
                person = await harness.get_person(target)
                await set_excluded(db, person, True)
                assert f"quokka-{target[::-1]}" not in str(await erasure_env.get_retrievable_data())
                await set_excluded(db, person, False)
            case "train" | "killed-train":
                await erasure_env.simulate_training(interrupted=step != "train")
            case "forget" | "killed-forget" if target in imported_names:
                if step == "forget":
                    await erasure_env.erase_person(target)
                else:  # Simulate a crash after marking, followed by a restart.
                    await erasure.mark_forgotten(db, harness.cast, await harness.get_person(target))
                    await clean_up_at_startup(db)
                    await complete_pending_erasure(erasure_env.services, harness.cast)
                forgotten |= {
                    name for name in NAMES if canonical_names[name] == canonical_names[target]
                }
                assert not any(map(erasure_env.find_files_with_text, forgotten))
            case "erase":
                await erase_cast(erasure_env.services, harness.cast)
                assert await erasure_env.get_retrievable_data() == (set(), [])
                assert not any(map(erasure_env.find_files_with_text, NAMES))
                harness.cast = await get_or_create_cast(db, "friends")
                periods_by_import = {}
                canonical_names = {name: name for name in NAMES}
                forgotten = set()
                imported_names = set()
        days = {day for period in periods_by_import.values() for day in period}
        expected_texts = [
            text for day in days for _, name, text in LINES_BY_DAY[day] if name not in forgotten
        ]
        assert sorted(text for _, text in await harness.list_messages()) == sorted(expected_texts)
        assert (await erasure_env.get_retrievable_data())[0] == set(expected_texts)
    await clean_up_at_startup(db)
    assert not any(map(erasure_env.find_files_with_text, forgotten))


async def test_interrupted_imports_retain_no_forgotten_text(erasure_env):
    await erasure_env.harness.import_export(LINES_BY_DAY[0])
    await erasure_env.simulate_interrupted_import(LINES_BY_DAY[1])
    await erasure_env.erase_person("Ann")
    assert not erasure_env.find_files_with_text("Ann")
    await erasure_env.simulate_interrupted_import(
        [(minute, name.lower(), text) for minute, name, text in LINES_BY_DAY[2]]
    )
    assert not erasure_env.find_files_with_text("Ann") and erasure_env.find_files_with_text("Bo")


async def test_person_can_be_forgotten_after_import_removal(erasure_env):
    await erasure_env.harness.import_export(LINES_BY_DAY[0])
    await erasure_env.simulate_training()
    await remove_import(erasure_env.db, erasure_env.harness.cast, 1)
    assert erasure_env.find_files_with_text("Ann") == ["weights"]
    await erasure_env.erase_person("Ann")
    assert not erasure_env.find_files_with_text("Ann")


async def test_unknown_directory_is_reported_and_not_deleted(erasure_env):
    await erasure_env.harness.import_export(LINES_BY_DAY[0])
    await erasure_env.simulate_training()
    copy = shutil.copytree(
        erasure_env.versions.directory / "0001", erasure_env.versions.directory / "0001.bak"
    )
    notices = []
    await erasure_env.erase_person("Ann", on_notice=notices.append)
    assert (
        str(copy) in notices[0]
        and erasure_env.find_files_with_text("Ann") == ["weights"]
        and not erasure_env.versions.list_names()
    )


async def test_erasure_deletes_pending_inbox_updates(erasure_env):
    for user, name in enumerate(NAMES[:2], 1):
        payload = json.dumps({"message": {"from": {"id": user}, "text": f"quokka-{name[::-1]}"}})
        await erasure_env.db.execute_write(
            insert(inbox.inbox).values(update_id=user, chat_id=1, payload=payload)
        )
    await erasure.erase_live_messages(erasure_env.db, 1)
    assert not erasure_env.find_files_with_text("Ann") and erasure_env.find_files_with_text("Bo")


async def test_purge_preserves_active_upload(erasure_env):
    async with create_temp_directory(erasure_env.data_dir, "upload") as directory:
        await purge_erased_data(erasure_env.db)
        assert directory.exists()


async def test_erasure_waits_for_running_import(erasure_env, monkeypatch):
    await erasure_env.harness.import_export(LINES_BY_DAY[0])
    erasure_tasks = []

    async def add_messages_and_start_erasure(db, rows, add=stage.staging.add_messages):
        await add(db, rows)
        erasure_tasks.append(asyncio.create_task(erasure_env.erase_person("Ann")))
        await asyncio.wait(erasure_tasks, timeout=0.2)

    monkeypatch.setattr(stage.staging, "add_messages", add_messages_and_start_erasure)
    await erasure_env.harness.import_export(LINES_BY_DAY[0] + LINES_BY_DAY[1])
    await asyncio.gather(*erasure_tasks)
    assert not erasure_env.find_files_with_text("Ann") and erasure_env.find_files_with_text("Bo")


async def test_full_disk_is_reported_and_next_purge_completes(erasure_env, monkeypatch):
    vacuum_calls = []
    original_vacuum = erasure_env.db.vacuum

    async def vacuum_after_two_failures():
        vacuum_calls.append(None)
        if len(vacuum_calls) < 3:
            raise OperationalError("", None, sqlite3.OperationalError("database or disk is full"))
        await original_vacuum()

    await erasure_env.harness.import_export(LINES_BY_DAY[0])
    await erasure_env.simulate_training()
    monkeypatch.setattr(erasure_env.db, "vacuum", vacuum_after_two_failures)
    with pytest.raises(UserError, match=r"not finished \(database or disk is full\)"):
        await erasure_env.erase_person("Ann")
    assert not erasure_env.versions.list_names()
    for _ in range(3):
        await clean_up_at_startup(erasure_env.db)
    assert len(vacuum_calls) == 3 and not erasure_env.find_files_with_text("Ann")


async def test_text_is_erased_with_one_vacuum_when_worker_is_down(erasure_env, monkeypatch):
    vacuum_calls = []

    async def record_vacuum():
        vacuum_calls.append(None)

    await erasure_env.harness.import_export(LINES_BY_DAY[0])
    monkeypatch.setattr(erasure_env.db, "vacuum", record_vacuum)
    with TcpProxy() as closed_proxy:
        async with aclosing(WorkerClient(closed_proxy.url, "x")) as worker:
            erasure_env.services = replace(erasure_env.services, worker=worker)
            for count, name in enumerate(NAMES[:2], 1):
                with pytest.raises(WorkerConnectionError):
                    await erasure_env.erase_person(name)
                with pytest.raises(WorkerConnectionError):
                    await complete_pending_erasure(erasure_env.services, erasure_env.harness.cast)
                assert len(vacuum_calls) == count and not erasure_env.find_files_with_text(name)
