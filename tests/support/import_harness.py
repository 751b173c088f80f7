"""Writes exports and imports them into a cast in a real SQLite database.

A line is a tuple of (minute, sender, text).
"""

import json
import random
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from itertools import count

from bot.importer.pipeline import import_into_cast
from bot.names import find_person
from bot.store.history import read_history
from bot.store.people import list_people

START = datetime(2024, 3, 13, 9)


def make_conversation(length, seed=0, names=("Mira", "Tobin", "Quill"), start=0):
    """Return `length` random lines. Half are "ok" or "lol", often repeated within a minute."""
    rng = random.Random(seed)
    minute = start
    lines = []
    for index in range(length):
        minute += rng.choice([0, 0, 1, 2, 15, 60, 700])
        text = rng.choice(["ok", "ok", "lol", *[f"news {seed}.{index}"] * 3])
        lines.append((minute, rng.choice(names), text))
    return lines


def strip_times(lines):
    return [(sender, text) for _, sender, text in lines]


class ImportHarness:
    def __init__(self, db, cast, directory):
        self.db = db
        self.cast = cast
        self.directory = directory
        self._file_counter = count()

    def write_file(self, text):
        path = self.directory / f"export{next(self._file_counter)}"
        path.write_bytes(text.encode())
        return path

    def write_whatsapp_export(self, lines):
        return self.write_file(
            "".join(
                f"{START + timedelta(minutes=minute):%d/%m/%Y, %H:%M} - {sender}: {text}\n"
                for minute, sender, text in lines
            )
        )

    def write_telegram_export(self, lines):
        """Write a Telegram JSON export. Each sender in `lines` is (name, user id)."""
        rows = [
            {
                "type": "message",
                "date": (START + timedelta(minutes=minute)).isoformat(),
                "from": name,
                "from_id": f"user{user_id}",
                "text": text,
            }
            for minute, (name, user_id), text in lines
        ]
        return self.write_file(
            json.dumps({"name": "Group", "type": "private_group", "messages": rows})
        )

    def write_undated_export(self, lines):
        rows = [{"sender": sender, "text": text} for sender, text in strip_times(lines)]
        return self.write_file("\n".join(map(json.dumps, rows)))

    async def import_export(self, export, **options):
        """Import `export`, a path or a list of lines, and return the summary."""
        path = self.write_whatsapp_export(export) if isinstance(export, list) else export
        _, summary = await import_into_cast(self.db, self.cast.name, [path], **options)
        return summary

    def fetch_rows(self, query):
        with closing(sqlite3.connect(self.db.file)) as connection:
            return connection.execute(query).fetchall()

    async def get_history(self, limit=None):
        return await read_history(self.db, self.cast, limit)

    async def list_messages(self):
        history = await self.get_history()
        return [(history.names[message.person], message.text) for message in history.messages]

    async def list_conversation_starts(self):
        history = await self.get_history()
        return [index for index, message in enumerate(history.messages) if message.opens]

    async def list_people(self):
        return await list_people(self.db, self.cast)

    async def get_person(self, name):
        return find_person(await self.list_people(), name)
