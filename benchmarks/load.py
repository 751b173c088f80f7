"""A load test with many groups, a tiny real model, and a SIGKILL of the bot every minute.

    python -m benchmarks.load [--chats 200] [--rate 100] [--minutes 10]

One message in ten mentions the bot. The fake Bot API server enforces Telegram's rate limits.
"""

import argparse
import random
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.support.cli_runner import ADMIN_ID, ProgramRunner, wait_until
from tests.support.factories import WORDS, make_history, to_whatsapp_export
from tests.support.fake_telegram import FakeBotApi

MENTION_PROBABILITY = 0.1
MEMBER_COUNT = 20
KILL_INTERVAL_SECONDS = 60
TIMEOUT_SECONDS = 600


class SentMessage(NamedTuple):
    chat_id: int
    message_id: int
    mentions_bot: bool


def format_resource_usage(program):
    """Return the memory of the bot and the worker, and their CPU time since the last start."""
    bot_process = psutil.Process(program.process.pid)
    descriptions = []
    for name, process in zip(
        ("bot", "worker"), (bot_process, *bot_process.children()), strict=False
    ):
        megabytes = process.memory_info().rss / 1e6
        cpu_times = process.cpu_times()
        cpu_seconds = cpu_times.user + cpu_times.system
        descriptions.append(f"{name} {megabytes:.0f} MB and {cpu_seconds:.0f} CPU s")
    return ", ".join(descriptions)


def count_pending_updates(program):
    return program.execute_sql("SELECT count(*) FROM inbox WHERE payload IS NOT NULL")[0][0]


def generate_load(api, program, groups, members, rate, minutes):
    """Send `rate` messages per second to `groups`, and return them as `SentMessage`s."""
    rng = random.Random(0)
    sent_messages = []
    start_time = time.monotonic()
    for index in range(round(rate * 60 * minutes)):
        if index and index % (rate * KILL_INTERVAL_SECONDS) == 0:
            pending_count = count_pending_updates(program)
            print(f"{format_resource_usage(program)}, {pending_count} updates pending")
            program.process.kill()
            program.process.wait()
            program.start()
        time.sleep(max(0, start_time + index / rate - time.monotonic()))
        mentions_bot = rng.random() < MENTION_PROBABILITY
        group = rng.choice(groups)
        text = " ".join(rng.choices(WORDS, k=4))
        if mentions_bot:
            text = f"@{api.username} {text}"
        message = group.send_user_text(rng.choice(members), text)
        sent_messages.append(SentMessage(group.id, message["message_id"], mentions_bot))
    print(f"{len(sent_messages):,} messages in {time.monotonic() - start_time:.0f} s")
    return sent_messages


def run_load_test(program, api, options):
    admin = api.create_telegram_user("Admin", id=ADMIN_ID)
    members = [api.create_telegram_user("Member") for _ in range(MEMBER_COUNT)]
    groups = [
        api.create_group_chat("Busy", [admin, *members], bot_is_admin=True)
        for _ in range(options.chats)
    ]
    for group in groups:  # approval through Telegram would take a second per group
        program.execute_sql("INSERT INTO allowed_chats SELECT ?, 0, id FROM casts", group.id)
        program.execute_sql(
            "INSERT INTO circles (cast_id, chat_id, imported_chats) SELECT id, ?, '[1]' FROM casts",
            group.id,
        )
    program.start()
    program.wait_until_idle(api)
    for group in groups:
        group.mark_read()

    sent_messages = generate_load(api, program, groups, members, options.rate, options.minutes)
    start_time = time.monotonic()
    api.wait_for_update_confirmation(TIMEOUT_SECONDS)
    wait_until(lambda: not count_pending_updates(program), TIMEOUT_SECONDS)
    program.wait_until_idle(api)
    drain_seconds = time.monotonic() - start_time
    print(f"The queues drained in {drain_seconds:.1f} s; {format_resource_usage(program)}")
    start_time = time.monotonic()
    program.stop()
    print(f"SIGTERM ended every process in {time.monotonic() - start_time:.1f} s")
    print_delivery_counts(program, api, groups, api.get_private_chat(admin), sent_messages)


def print_delivery_counts(program, api, groups, admin_chat, sent_messages):
    stored_keys = set(program.execute_sql("SELECT chat_id, message_id FROM recent_messages"))
    sent_keys = {(message.chat_id, message.message_id) for message in sent_messages}
    mention_count = sum(message.mentions_bot for message in sent_messages)
    reply_counts = Counter(
        (group.id, message["reply_to_message"]["message_id"])
        for group in groups
        for message in group.mark_read()
        if "reply_to_message" in message
    )
    duplicate_count = sum(count > 1 for count in reply_counts.values())
    delivered_count = sum(len(chat.bot_messages) for chat in (*groups, admin_chat))
    rejected_count = len(api.get_api_calls("sendMessage")) - delivered_count
    print(
        f"{len(sent_keys - stored_keys)} messages lost; "
        f"{len(reply_counts):,} replies to {mention_count:,} mentions, "
        f"{duplicate_count} of them duplicated; {rejected_count} sendMessage calls rejected"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chats", type=int, default=200)
    parser.add_argument("--rate", type=int, default=100, help="total messages per second")
    parser.add_argument("--minutes", type=float, default=10)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, FakeBotApi() as api:
        program = ProgramRunner(Path(directory))
        (program.working_directory / "chat.txt").write_bytes(to_whatsapp_export(make_history()))
        # No message may be evicted, so that a missing one counts as lost.
        program.write_config(api, recent={"messages": 10**6})
        program.run("train", "chat.txt", "--from", "scratch", "--minutes", "0.3")
        try:
            run_load_test(program, api, options)
        finally:
            program.stop()


if __name__ == "__main__":
    main()
