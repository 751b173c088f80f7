"""After any sequence of grants, imports, consents, erasures and restores, no chat gets other text.

Each imported chat and each group's /learn import has a marker, which is in its texts and names.
`ExpectedState` tracks the markers that each chat was granted, independently of the database.
"""

import json
import random
import re
import time
from contextlib import AsyncExitStack, suppress
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import count

import pytest

from bot.config import Settings
from bot.conversation.games import RoundGenerator
from bot.conversation.responder import Responder
from bot.importer.pipeline import import_into_cast
from bot.lifecycle.backup import write_backup
from bot.lifecycle.erasure import complete_pending_erasure, forget_person, withdraw_consent
from bot.lifecycle.promotion import activate_and_prune
from bot.lifecycle.restore import restore_backup
from bot.lifecycle.training import train_cast
from bot.memory.retriever import RecallScope
from bot.services import open_services
from bot.store import live_imports
from bot.store.casts import get_or_create_cast
from bot.store.chats import Chat, deny_chat
from bot.store.circles import allow_chat, list_imported_chats, read_grant, set_circle
from bot.store.games import GameType
from bot.store.history import read_history
from bot.store.imports import remove_import
from bot.store.people import list_people
from bot.strings.access import build_welcome_screen
from bot.strings.conversation import format_personas
from lm.errors import UserError
from lm.schema import MIN_PERSONA_MESSAGES, Message
from tests.support.scripted_worker import ScriptedWorker

GROUPS = Chat(-1), Chat(-2)
USER_IDS = 11, 12
MARKER_PATTERN = re.compile(r"(?:export|live)[0-9]+")
STEP_COUNTS = {
    "import_chat": 2,
    "remove_chat": 2,
    "allow_group": 3,
    "grant_chat": 3,
    "revoke_chat": 1,
    "deny_group": 1,
    "learn_message": 4,
    "take_back": 2,
    "forget_author": 1,
    "train_version": 4,
    "write_backup": 1,
    "restore_backup": 1,
}

# Applied to one group after the random steps, so that every seed restores a revoked grant.
FINAL_STEPS = "import_chat allow_group grant_chat write_backup revoke_chat restore_backup"


@dataclass
class ExpectedState:
    """The part of the expected state that a backup captures."""

    chat_ids: dict[str, int] = field(default_factory=dict)  # existing imported chats, by marker
    grants: dict[Chat, set[str]] = field(default_factory=dict)  # markers, for each allowed group
    live_markers: dict[Chat, str] = field(default_factory=dict)


class PrivacyEnvironment:
    """Applies each step to a real data directory and to `expected`."""

    def __init__(self, directory, worker, seed):
        self.directory = directory
        self.worker = worker
        self.rng = random.Random(seed)
        self.settings = Settings.model_validate(
            {
                "data_dir": directory / "data",
                "worker": worker.settings,
                "memory": {"encoder": "none"},
            }
        )
        self.resources = AsyncExitStack()
        self.numbers = count(100)
        self.expected = ExpectedState()
        self.backup = None
        self.revoked_since_backup = []  # (group, marker), or (group, None) for /deny
        self.learnt_tokens = {}  # by (group, user id)
        self.erased_tokens = set()
        self.training_texts = {}  # by version name
        self.reply_count = 0

    async def open_services(self):
        self.services = await self.resources.enter_async_context(open_services(self.settings))
        self.db = self.services.db
        self.cast = await get_or_create_cast(self.db, None)

    async def import_chat(self, group):
        number = next(self.numbers)
        marker = f"export{number}"
        rows = [
            {
                "sender": "Sam" if index % 2 else f"Ann {marker}",
                "text": f"the puppy of {marker} fetched ball {index}"
                + ("" if index % 2 else f" token{number}"),
                "time": f"{1900 + number}-01-01T10:{index:02}:00",
            }
            for index in range(2 * MIN_PERSONA_MESSAGES)
        ]
        file = self.directory / f"{marker}.jsonl"
        file.write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
        await import_into_cast(self.db, self.cast.name, [file])
        self.expected.chat_ids[marker] = (await list_imported_chats(self.db, self.cast))[-1].id

    async def remove_chat(self, group):
        if self.expected.chat_ids:
            marker = self.rng.choice(list(self.expected.chat_ids))
            await remove_import(self.db, self.cast, self.expected.chat_ids.pop(marker))

    async def allow_group(self, group):
        await allow_chat(self.db, group, self.cast)
        exports = {marker for marker in self.expected.chat_ids if marker.startswith("export")}
        self.expected.grants.setdefault(group, exports if len(exports) == 1 else set())

    async def grant_chat(self, group):
        if group in self.expected.grants and self.expected.chat_ids:
            marker, chat_id = self.rng.choice(list(self.expected.chat_ids.items()))
            grant = await read_grant(self.db, self.cast, group)
            await set_circle(self.db, self.cast, group, grant.imported_chat_ids | {chat_id})
            self.expected.grants[group].add(marker)

    async def revoke_chat(self, group):
        markers = self.expected.grants.get(group, set()).intersection(self.expected.chat_ids)
        if markers:
            marker = self.rng.choice(sorted(markers))
            grant = await read_grant(self.db, self.cast, group)
            chat_ids = grant.imported_chat_ids - {self.expected.chat_ids[marker]}
            await set_circle(self.db, self.cast, group, chat_ids)
            self.expected.grants[group].remove(marker)
            self.revoked_since_backup.append((group, marker))

    async def deny_group(self, group):
        if await deny_chat(self.db, group.chat_id):
            del self.expected.grants[group]
            self.revoked_since_backup.append((group, None))

    async def learn_message(self, group):
        """Send /learn on, agree and write a message."""
        versions = await self.services.worker.list_versions(self.cast.key)
        if group not in self.expected.grants or not versions:
            return
        db, expected = self.db, self.expected
        await live_imports.enable_live_import(db, self.cast, group, "Group", int(versions[-1].name))
        live = await live_imports.find_live_import(db, self.cast, group.chat_id)
        if expected.live_markers.get(group) not in expected.chat_ids:
            expected.live_markers[group] = f"live{next(self.numbers)}"
        marker = expected.live_markers[group]
        expected.chat_ids[marker] = live.id
        expected.grants[group].add(marker)
        user_id = self.rng.choice(USER_IDS)
        await live_imports.record_consent(db, self.cast, live, group.chat_id, user_id, "Member")
        await self.store_live_message(group, user_id, marker)

    async def store_live_message(self, group, user_id, marker):
        """Store a message that has a unique token."""
        number = next(self.numbers)
        token = f"token{number}"
        message = live_imports.LiveMessage(number, number, number, f"my puppy {marker} {token}")
        async with self.db.begin_write() as connection:
            await live_imports.add_live_message(connection, group.chat_id, user_id, message)
        self.learnt_tokens.setdefault((group, user_id), set()).add(token)

    async def take_back(self, group):
        if self.learnt_tokens:
            group, user_id = self.rng.choice(list(self.learnt_tokens))
            await withdraw_consent(self.db, user_id, group.chat_id)
            self.erased_tokens |= self.learnt_tokens.pop((group, user_id))

    async def forget_author(self, group):
        for person in await list_people(self.db, self.cast):
            if person.name.startswith("Ann") and not person.forgotten:
                await forget_person(self.services, self.cast, person)
                self.erased_tokens.add(person.name.replace("Ann export", "token"))
                return

    async def train_version(self, group):
        if (await read_history(self.db, self.cast)).messages:
            version = await train_cast(self.services, self.cast, time.monotonic() + 600, id)
            self.training_texts[version.name] = str(self.worker.trainings[-1]["history"])
            await activate_and_prune(self.services, self.cast, version.name)

    async def write_backup(self, group):
        await write_backup(self.settings, self.directory / "backup.zip")
        self.backup = deepcopy(self.expected)
        self.revoked_since_backup = []

    async def restore_backup(self, group):
        await self.resources.aclose()
        await restore_backup(self.settings, self.directory / "backup.zip", lambda: None)
        await self.open_services()
        self.expected = deepcopy(self.backup)
        for revoked_group, marker in self.revoked_since_backup:
            if marker:
                self.expected.grants.get(revoked_group, set()).discard(marker)
            else:
                self.expected.grants.pop(revoked_group, None)

    async def collect_output(self, group):
        """Return all that `group` can get: its prompt, model, game rounds and listings."""
        try:
            responder = await Responder.load(self.services, self.cast, group)
        except UserError as error:
            return str(error)
        self.reply_count += 1
        await responder.generate_replies([Message(None, "what did the puppy fetch?")], None, group)
        request = self.worker.requests[-1]
        roster = responder.roster
        outputs = [request, self.training_texts[request.version], roster]
        outputs.append(build_welcome_screen(roster.personas, is_private=False))
        outputs.append(format_personas(roster.personas, responder.version, None))
        for game in GameType:
            with suppress(UserError):  # too few messages
                outputs.append(await RoundGenerator(group).generate_round(responder, game))
        return str(outputs)

    async def check_invariants(self):
        for group in GROUPS:
            granted = self.expected.grants.get(group, set())
            output = await self.collect_output(group)
            assert set(MARKER_PATTERN.findall(output)) <= granted
            assert not self.find_erased_tokens(output)
            if group in self.expected.grants:
                scope = RecallScope(self.cast, group)
                recalled = str(await self.services.retriever.list_accessible_messages(scope))
                recalled_markers = set(MARKER_PATTERN.findall(recalled))
                existing = granted.intersection(self.expected.chat_ids)
                assert {name for name in existing if "export" in name} <= recalled_markers
                assert recalled_markers <= existing
        assert not self.find_erased_tokens(str(await read_history(self.db, self.cast)))
        await complete_pending_erasure(self.services, self.cast)
        for version in await self.services.worker.list_versions(self.cast.key):
            assert not self.find_erased_tokens(self.training_texts[version.name])

    def find_erased_tokens(self, text):
        return self.erased_tokens.intersection(re.findall(r"token[0-9]+", text))


@pytest.mark.parametrize(("seed", "is_worker_remote"), [(0, False), (1, True)])
async def test_chat_gets_no_text_outside_its_grant(tmp_path, seed, is_worker_remote):
    # A backup has the versions only if they are in the data directory.
    with ScriptedWorker(None if is_worker_remote else tmp_path / "data" / "models") as worker:
        env = PrivacyEnvironment(tmp_path, worker, seed)
        async with env.resources:
            await env.open_services()
            await env.import_chat(None)
            await env.allow_group(GROUPS[0])
            await env.train_version(None)
            await env.write_backup(None)
            steps = env.rng.sample(
                list(STEP_COUNTS), counts=STEP_COUNTS.values(), k=sum(STEP_COUNTS.values())
            )
            schedule = [(step, env.rng.choice(GROUPS)) for step in steps]
            schedule += [(step, GROUPS[0]) for step in FINAL_STEPS.split()]
            for step, group in schedule:
                print(step, group)  # shown on failure
                await getattr(env, step)(group)
                await env.check_invariants()
    assert env.reply_count
