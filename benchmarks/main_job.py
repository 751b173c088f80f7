"""Measures every user-facing latency, through the command line and Telegram.

    python -m benchmarks.main_job CHAT.jsonl [--minutes 5] [--from scratch|BASE] [--keep DIR]

The chat's last tenth (at most 5,000 messages) is held out, for bits per byte and for prompts.
Telegram is the fake Bot API server on loopback.
"""

import argparse
import json
import random
import statistics
import tempfile
import time
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path

from benchmarks.speed.measurement import Row
from bot.config import ReplySettings
from lm.schema import SCRATCH, History
from tests.support.cli_runner import ADMIN_ID, ProgramRunner
from tests.support.factories import to_whatsapp_export
from tests.support.fake_telegram import FakeBotApi
from tests.support.telegram_actions import (
    CONSENT_BUTTON,
    press_buttons,
    request_preview,
    send_and_get_reply,
    send_and_get_text,
)
lazy from benchmarks.speed import replies

MAX_TEST_MESSAGES = 5000
PRINTED_REPLY_COUNT = 5
# A series of timed Telegram replies ends at whichever limit it reaches first.
MAX_TIMED_REPLIES = 100
MAX_TIMED_SECONDS = 60
CONTEXT_COUNT = 7
MESSAGES_PER_CONTEXT = 20
TIMEOUT_SECONDS = 600


@contextmanager
def print_duration(label):
    start_time = time.perf_counter()
    yield
    print(Row(label, time.perf_counter() - start_time, "s"), flush=True)


def write_exports(chat_path, output_directory):
    """Write train.txt and test.txt as WhatsApp exports, and return the history in test.txt."""
    history = History.from_snapshot(chat_path.read_bytes().splitlines())
    messages = [
        message._replace(time=message.time or datetime(2020, 1, 1) + timedelta(minutes=index))
        for index, message in enumerate(history.messages)
    ]
    test_count = min(MAX_TEST_MESSAGES, len(messages) // 10)
    training_history = History(history.names, messages[:-test_count])
    test_history = History(history.names, messages[-test_count:])
    (output_directory / "train.txt").write_bytes(to_whatsapp_export(training_history))
    (output_directory / "test.txt").write_bytes(to_whatsapp_export(test_history))
    return test_history


def time_reply_command(program, test_history, base_name, baseline_context_count):
    """Time `reply` on uncached contexts. The first duration includes the worker's startup."""
    rows = [
        {"sender": test_history.names[message.person], "text": message.text}
        for message in test_history.messages
    ]
    starts = range(0, len(rows) - MESSAGES_PER_CONTEXT + 1, MESSAGES_PER_CONTEXT)
    contexts = [rows[start : start + MESSAGES_PER_CONTEXT] for start in starts[:CONTEXT_COUNT]]
    durations = []
    with program.start_piped("reply") as process:
        for context in contexts:
            start_time = time.perf_counter()
            print(json.dumps({"context": context}), file=process.stdin, flush=True)
            response = json.loads(process.stdout.readline())
            durations.append(time.perf_counter() - start_time)
            assert response["messages"]
    first_duration, *warm_durations = durations
    print(Row("`reply`, from its start to its first line", first_duration, "s"))
    print(Row("`reply`, a new context, median", statistics.median(warm_durations), "s"), flush=True)
    baseline_contexts = contexts[1 : 1 + baseline_context_count]
    if baseline_contexts:
        seconds = sum(warm_durations[:baseline_context_count])
        baseline_seconds = replies.time_transformers_replies(base_name, baseline_contexts)
        label = f"`reply` to {len(baseline_contexts)} contexts"
        print(Row(label, seconds, "s", "transformers", baseline_seconds))


def time_telegram(program, prompts, start):
    with FakeBotApi(rate_limits=False) as api:
        default_delays = ReplySettings().model_dump(include={"wait_seconds", "typing_pauses"})
        bases = [] if start == SCRATCH else [start]
        program.write_config(api, replies=default_delays, training={"bases": bases})
        admin = api.create_telegram_user("Admin", id=ADMIN_ID)
        chat = api.get_private_chat(admin)
        chat.allows_reactions = False  # so that every reply is a message

        def wait_for_text():
            return chat.wait_for_bot_message(TIMEOUT_SECONDS)["text"]

        def drain_replies():
            program.wait_until_idle(api, TIMEOUT_SECONDS)
            chat.mark_read()

        def time_replies(label):
            drain_replies()
            send_and_get_text(chat, admin, "/reset")
            durations = []
            for prompt in prompts:
                start_time = time.perf_counter()
                chat.send_user_text(admin, prompt)
                reply_text = wait_for_text()
                durations.append(time.perf_counter() - start_time)
                if len(durations) <= PRINTED_REPLY_COUNT:
                    print(f"> {prompt}\n{reply_text}")
                drain_replies()
                if sum(durations) >= MAX_TIMED_SECONDS:
                    break
            print(Row(f"{label}, median of {len(durations)}", statistics.median(durations), "s"))
            print(Row(f"{label}, maximum", max(durations), "s"), flush=True)

        program.start()
        try:
            with print_duration("`run`, from its start to its first reply"):
                chat.send_user_text(admin, prompts[-1])
                wait_for_text()
            time_replies("A reply in Telegram")
            with print_duration("`/scene`, all lines"):
                with print_duration("`/scene`, its first line"):
                    chat.send_user_text(admin, "/scene the weekend")
                    wait_for_text()
                drain_replies()
            menu = send_and_get_reply(chat, admin, "/game")
            for game in "Who said it?", "Real or bot?":
                with print_duration(f"`/game`, a first round of {game}"):
                    chat.press_inline_button(admin, menu, game)
                    assert wait_for_text().startswith(game)
            preview = request_preview(chat, admin)
            press_buttons(chat, admin, preview, CONSENT_BUTTON)
            chat.wait_for_edited_text(preview, "left", timeout=TIMEOUT_SECONDS)
            time_replies("A reply during `/retrain`")
        finally:
            program.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chat", type=Path)
    parser.add_argument("--minutes", default="5")
    parser.add_argument("--from", dest="start", default=SCRATCH, help="or a base's id or full path")
    parser.add_argument("--keep", type=Path, help="a new directory in which to keep the data")
    parser.add_argument("--peer", type=int, default=0, help="contexts to time with transformers")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_directory:
        working_directory = (options.keep or Path(temp_directory)).resolve()
        working_directory.mkdir(exist_ok=True)
        program = ProgramRunner(working_directory, timeout=None, offline=False)
        test_history = write_exports(options.chat, working_directory)
        arguments = "train.txt", "--from", options.start, "--minutes", options.minutes, "--json"
        with print_duration("`train`"):
            report = json.loads(program.run("train", *arguments).stdout)
        print({key: report[key] for key in ("messages", "weights", "steps", "device")})
        with print_duration("`eval`, the report"):
            program.run("eval")
        with print_duration(f"`eval FILE`, {len(test_history.messages):,} messages"):
            print(program.run("eval", "test.txt").stdout, end="")
        time_reply_command(program, test_history, options.start, options.peer)
        texts = [message.text for message in test_history.messages]
        prompts = [text for text in texts if not text.startswith("/") and len(text) < 1000]
        time_telegram(
            program, random.Random(0).choices(prompts, k=MAX_TIMED_REPLIES), options.start
        )


if __name__ == "__main__":
    main()
