"""Fixtures with real import, indexing and retrieval, backed by a scripted worker."""

import json
import time
from dataclasses import asdict

import pytest

from bot.config import Settings
from bot.conversation.responder import Responder
from bot.importer.pipeline import import_into_cast
from bot.lifecycle.promotion import activate_and_prune
from bot.lifecycle.training import train_cast
from bot.services import open_services
from bot.store.people import list_people
from lm.schema import Message
from tests.support.factories import make_history
from tests.support.scripted_worker import ScriptedWorker

BIOGRAPHY_LINES = [
    ("Ada Loud", "where do you work these days?"),
    ("bo", "at the bakery on the corner"),
    ("bo", "my puppy is called Biscuit"),
    ("Cy", "did you ever fix the accordion?"),
    ("bo", "yes with some glue last winter"),
    ("Ada Loud", "my puppy is called Rex"),
    ("bo", "mail the bakery at bo@example.org please"),
]


class MemoryEnvironment:
    def __init__(self, services, worker, directory):
        self.services = services
        self.db = services.db
        self.worker = worker
        self.directory = directory

    async def import_chat(self, title, lines, seed=0):
        """Import a chat named `title` that has `lines` followed by 90 filler messages."""
        filler = make_history(90, seed)
        rows = [
            *lines,
            *((filler.names[message.person], message.text) for message in filler.messages),
        ]
        times = [filler.messages[0].time] * len(lines) + [
            message.time for message in filler.messages
        ]
        file = self.directory / f"{title}.jsonl"
        file.write_text(
            "".join(
                json.dumps({"sender": sender, "text": text, "time": timestamp.isoformat()}) + "\n"
                for (sender, text), timestamp in zip(rows, times, strict=True)
            ),
            encoding="utf-8",
        )
        self.cast, _ = await import_into_cast(self.db, None, [file])

    async def train_and_activate(self):
        """Train and activate a version, and return the concatenated progress notes."""
        progress_updates = []
        version = await train_cast(
            self.services, self.cast, time.monotonic() + 600, progress_updates.append
        )
        await activate_and_prune(self.services, self.cast, version.name)
        return " ".join(progress.note for progress in progress_updates if progress.note)

    async def get_person_by_name(self, name):
        return next(
            person for person in await list_people(self.db, self.cast) if person.name == name
        )

    async def request_reply(self, text, name="bo", chat=None, before=(), services=None):
        """Request a reply to `text` from persona `name`, and return the worker's request."""
        responder = await Responder.load(services or self.services, self.cast)
        persona = name and await self.get_person_by_name(name)
        await responder.generate_replies([*before, Message(None, text)], persona, chat)
        return self.worker.requests[-1]

    async def get_recalled_text(self, text, *arguments, **options):
        """Return the memories and primer of the request for `text`, as one string."""
        request = asdict(await self.request_reply(text, *arguments, **options))
        return str((request["memories"], request["primer"]))

    def open_second_services(self, **settings):
        return open_services(
            Settings.model_validate(settings | make_base_settings(self.directory, self.worker))
        )


def make_base_settings(directory, worker):
    return {"data_dir": directory / "data", "worker": worker.settings}


@pytest.fixture
async def memory_env(tmp_path):
    with ScriptedWorker() as worker:
        async with open_services(
            Settings.model_validate(make_base_settings(tmp_path, worker))
        ) as services:
            world = MemoryEnvironment(services, worker, tmp_path)
            await world.import_chat("friends", BIOGRAPHY_LINES)
            await world.train_and_activate()
            yield world
