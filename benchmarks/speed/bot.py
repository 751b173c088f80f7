"""Compares the bot's latency and throughput with those of a minimal python-telegram-bot echo.

Each runs as a process against the fake Bot API server, with rate limits disabled. The worker
replies immediately, and every chat starts with a full context.
"""

import gc
import itertools
import random
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections import deque
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from benchmarks.speed.measurement import Row
from bot.config import RecentSettings
from tests.support.cli_runner import ProgramRunner
from tests.support.factories import WORDS, make_history, to_whatsapp_export
from tests.support.fake_telegram import FakeBotApi
from tests.support.scripted_worker import ScriptedWorker

CHAT_COUNT = 100
MESSAGES_PER_SECOND = 30
LATENCY_TEST_SECONDS = 15
THROUGHPUT_TEST_SECONDS = 5
WARMUP_SECONDS = 1
TARGET_P95_MS = 50
BASELINE_NAME = "a minimal python-telegram-bot echo"
_LATENCY_LABEL = f"Update to send at {MESSAGES_PER_SECOND} messages/s"
LABELS_AND_UNITS = [
    (f"{_LATENCY_LABEL}, median", "ms"),
    (f"{_LATENCY_LABEL}, 95th percentile (target: {TARGET_P95_MS} ms)", "ms"),
    (f"CPU time per message at {MESSAGES_PER_SECOND} messages/s", "ms"),
    ("Maximum throughput", "messages/s"),
]


def measure_rows():
    with FakeBotApi(rate_limits=False) as api:
        users = [api.create_telegram_user("Member") for _ in range(CHAT_COUNT)]
        chats = [api.get_private_chat(user) for user in users]
        with _run_soundalike(api, chats) as process:
            values = _measure_process(api, chats, process)
        with _run_echo_bot(api) as process:
            baseline_values = _measure_process(api, chats, process)
    for (label, unit), value, baseline_value in zip(
        LABELS_AND_UNITS, values, baseline_values, strict=True
    ):
        yield Row(label, value, unit, BASELINE_NAME, baseline_value)


def _measure_process(api, chats, process):
    """Return one value for each of LABELS_AND_UNITS."""
    gc.disable()  # a collection would pause the server, and count as the bot's latency
    try:
        _measure_throughput(chats, WARMUP_SECONDS)
        latency_values = _measure_latency(chats, process)
        throughput = _measure_throughput(chats, THROUGHPUT_TEST_SECONDS)
        api.wait_for_update_confirmation()
    finally:
        gc.enable()
    return *latency_values, throughput


def _measure_latency(chats, process):
    """Return (median latency, 95th percentile latency, mean CPU time), in milliseconds."""
    initial_cpu_seconds = _get_cpu_seconds(process)
    requests = []
    start_time = time.perf_counter()
    for index in range(MESSAGES_PER_SECOND * LATENCY_TEST_SECONDS):
        time.sleep(max(0, start_time + index / MESSAGES_PER_SECOND - time.perf_counter()))
        chat = chats[index % len(chats)]
        if index >= len(chats):  # otherwise a lagging bot would answer two messages with one reply
            chat.wait_for_bot_message()
        requests.append((chat, len(chat.bot_message_times), time.perf_counter()))
        chat.send_user_text(chat.user, _make_random_text())
    for chat in chats:
        chat.wait_for_bot_message()
    cpu_ms = 1000 * (_get_cpu_seconds(process) - initial_cpu_seconds) / len(requests)
    latencies = [
        1000 * (chat.bot_message_times[reply_index] - sent_at)
        for chat, reply_index, sent_at in requests
    ]
    return statistics.median(latencies), statistics.quantiles(latencies, n=20)[-1], cpu_ms


def _measure_throughput(chats, seconds):
    """Return replies per second, when each chat sends its next message as soon as it gets one."""
    start_time = time.perf_counter()
    message_count = len(chats)
    for chat in chats:
        chat.send_user_text(chat.user, _make_random_text())
    for chat in itertools.cycle(chats):
        if time.perf_counter() > start_time + seconds:
            break
        chat.wait_for_bot_message()
        chat.send_user_text(chat.user, _make_random_text())
        message_count += 1
    for chat in chats:
        chat.wait_for_bot_message()
    return message_count / (time.perf_counter() - start_time)


@contextmanager
def _run_soundalike(api, chats):
    with tempfile.TemporaryDirectory() as directory, ScriptedWorker() as worker:
        worker.requests = deque(maxlen=1)
        program = ProgramRunner(Path(directory))
        (program.working_directory / "chat.txt").write_bytes(to_whatsapp_export(make_history()))
        program.write_config(api, worker=worker.settings)
        program.run("train", "chat.txt")
        context_length = RecentSettings().messages
        _populate_database(program, chats, context_length)
        program.start()
        try:
            yield program.process
        finally:
            program.stop()
        assert len(worker.requests[0].context) == context_length
        assert "Traceback" not in program.log, program.log


def _populate_database(program, chats, context_length):
    """Allow each of `chats`, and give it `context_length` recent messages."""
    insert_chat = "INSERT INTO allowed_chats SELECT ?, 0, id FROM casts"
    insert_circle = (
        "INSERT INTO circles (cast_id, chat_id, imported_chats) SELECT id, ?, '[1]' FROM casts"
    )
    insert_message = (
        "INSERT INTO recent_messages (cast_id, chat_id, topic_id, sender_id, text, time) "
        "SELECT id, ?1, 0, ?1, ?2, datetime('now') FROM casts"
    )
    messages = [(chat.id, _make_random_text()) for chat in chats * context_length]
    with closing(sqlite3.connect(program.data_dir / "soundalike.db")) as db, db:
        for statement in insert_chat, insert_circle:
            db.executemany(statement, [(chat.id,) for chat in chats])
        db.executemany(insert_message, messages)


@contextmanager
def _run_echo_bot(api):
    command = sys.executable, Path(__file__).with_name("echo.py"), api.url, api.token
    with subprocess.Popen(command) as process:
        try:
            yield process
        finally:
            process.kill()


def _get_cpu_seconds(process):
    cpu_times = psutil.Process(process.pid).cpu_times()
    return cpu_times.user + cpu_times.system


def _make_random_text():
    return " ".join(random.choices(WORDS, k=8))
