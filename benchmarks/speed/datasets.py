"""Splits a chat into training and test messages, and trains on it in a subprocess."""

import asyncio
import json
import subprocess
import sys
import time

from lm.model.versions import VersionStore
from lm.schema import History
from lm.worker.model_cache import ModelCache

CONTEXT_MESSAGE_COUNT = 200  # precede the first test message
MAX_TEST_MESSAGES = 5000


def split_chat(chat_path):
    """Return (training history, test messages). The test messages are the last tenth."""
    history = History.from_snapshot(chat_path.read_bytes().splitlines())
    test_count = min(MAX_TEST_MESSAGES, len(history.messages) // 10)
    return History(history.names, history.messages[:-test_count]), history.messages[-test_count:]


def train_version(history, output_directory, *options):
    """Return (the version that is now active in `output_directory`, the process's seconds)."""
    output_directory.mkdir(parents=True, exist_ok=True)
    chat_path = output_directory / "chat.jsonl"
    chat_path.write_bytes(history.to_snapshot())
    command = [sys.executable, "-m", "lm.training", chat_path, "--out", output_directory, *options]
    start_time = time.perf_counter()
    output = subprocess.run(command, stdout=subprocess.PIPE).stdout
    seconds = time.perf_counter() - start_time
    error = json.loads(output.splitlines()[-1]).get("error")
    if error:
        sys.exit(error)
    versions = VersionStore(output_directory)
    return versions.describe(versions.get_active_name()), seconds


def score_active_version(versions_directory, history, test_messages):
    """Return the active version's bits per byte on `test_messages`, which follow `history`."""
    context = history.messages[-CONTEXT_MESSAGE_COUNT:]
    coroutine = ModelCache().score(VersionStore(versions_directory), context, test_messages)
    return asyncio.run(coroutine).bits_per_byte
