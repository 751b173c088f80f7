"""Measures the duration of `--help`, and the time from the start of `run` to its first reply."""

import shutil
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.speed.measurement import Row, measure_median_seconds
from tests.support.cli_runner import ADMIN_ID, ProgramRunner
from tests.support.fake_telegram import FakeBotApi

START_COUNT = 3  # after one warmup


def measure_rows(data_directories: dict[str, Path]):
    """`data_directories` maps labels to data directories with a version. They are not modified."""
    with tempfile.TemporaryDirectory() as directory:
        (seconds,) = measure_median_seconds([partial(ProgramRunner(Path(directory)).run, "--help")])
    yield Row("`--help`", seconds, "s")
    for name, data_directory in data_directories.items():
        with tempfile.TemporaryDirectory() as directory, FakeBotApi(rate_limits=False) as api:
            program = ProgramRunner(Path(directory))
            shutil.copytree(data_directory, program.data_dir)
            program.write_config(api, replies={"most_messages": 1})
            chat = api.get_private_chat(api.create_telegram_user("Admin", id=ADMIN_ID))
            durations = [_time_first_reply(program, api, chat) for _ in range(1 + START_COUNT)]
        yield Row(f"`run` to its first reply, {name}", statistics.median(durations[1:]), "s")


def _time_first_reply(program, api, chat):
    """Return the seconds from process start to the reply to an already queued message."""
    chat.send_user_text(chat.user, "hi, what are you up to?")
    start_time = time.perf_counter()
    program.start()
    try:
        reply_text = chat.wait_for_bot_message(120)["text"]
        seconds = time.perf_counter() - start_time
        program.wait_until_idle(api)
    finally:
        program.stop()
    # Rules out an error message: only generated replies are stored with a persona_id.
    (persona_id,) = program.execute_sql("SELECT persona_id FROM recent_messages ORDER BY id")[-1]
    assert persona_id, f"expected a generated reply, got {reply_text!r}"
    program.execute_sql("DELETE FROM recent_messages")
    return seconds
