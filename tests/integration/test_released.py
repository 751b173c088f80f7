"""Compatibility with each release's data.

Each zip was written by that release, from `make_history`. Those of 0.3.0 also have a second
imported chat, learnt messages, a circle, a fact, embeddings, and an adapter on a local base.
"""

import json
import shutil
from pathlib import Path

import pytest

import tests

RELEASE_DIRECTORY = Path(tests.__file__).with_name("released")
RELEASE_ARCHIVES = sorted(RELEASE_DIRECTORY.glob("*.zip"))
DATA_DIRECTORY_ARCHIVES = [path for path in RELEASE_ARCHIVES if "backup" not in path.stem]


def get_expected_cast_listing(archive):
    if archive.name.startswith("0.3.0"):
        return "default: 4 people, 482 messages\n"
    return "default: 3 people, 400 messages\n"


@pytest.mark.parametrize("archive", DATA_DIRECTORY_ARCHIVES, ids=lambda path: path.stem)
def test_released_data_directory_loads_and_generates_reply(program, archive):
    shutil.unpack_archive(archive, program.data_dir)
    assert program.run("casts").stdout == get_expected_cast_listing(archive)
    texts, chat_ids = ["tea?"], [-7]
    if archive.stem == "0.3.0":
        texts = ["my pangolin sleeps", "my pangolin eats", "tea?"]
        chat_ids = [-5000000003, -5000000001, 5001]
    rows = program.execute_sql("SELECT text FROM recent_messages ORDER BY id")
    assert rows == [(text,) for text in texts]
    rows = program.execute_sql("SELECT chat_id FROM allowed_chats ORDER BY chat_id")
    assert rows == [(chat_id,) for chat_id in chat_ids]
    reply = json.loads(program.run("reply", input='{"context": [], "as": "bo"}').stdout)
    assert reply["messages"][0]["sender"] == "bo" and reply["messages"][0]["text"]
