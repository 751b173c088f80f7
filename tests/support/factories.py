"""Factories for a synthetic chat with two distinct styles, learnable by a tiny model."""

import random
from datetime import datetime, timedelta

from lm.schema import History, Message

NAMES = {1: "Ada Loud", 2: "bo", 3: "Cy"}
WORDS = ["soup", "tea", "rain", "bus", "cake", "park", "late", "home", "walk", "film"]


def make_history(count=400, seed=0, names=NAMES):
    """Return a history of `count` random messages.

    Person 1 writes in uppercase, person 2 in lowercase, and person 3 has too few messages to be
    a persona.
    """
    rng = random.Random(seed)
    timestamp = datetime(2024, 3, 13, 9) + timedelta(days=100 * seed)
    messages = []
    for index in range(count):
        person = 3 if index % 100 == 50 else rng.choice([1, 2])
        words = " ".join(rng.choices(WORDS, k=rng.randint(2, 5)))
        timestamp += timedelta(hours=5) if index % 10 == 0 else timedelta(minutes=1)
        text = f"{words.upper()}!" if person == 1 else words
        messages.append(Message(person, text, timestamp))
    return History(names, messages)


def to_whatsapp_export(history):
    lines = []
    for message in history.messages:
        lines.append(
            f"{message.time:%d/%m/%Y, %H:%M} - {history.names[message.person]}: {message.text}\n"
        )
    return "".join(lines).encode()
