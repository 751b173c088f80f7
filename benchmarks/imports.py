"""Measures the speed and peak memory of reading and importing exports.

    python benchmarks/imports.py CHAT [--messages 100000 1000000] [--formats whatsapp json html]

CHAT is any export of one chat. Its messages are sampled to fill exports of each size.
The newer export omits the first 1% of the messages and appends as many new ones.
"""

import argparse
import html
import json
import random
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import datetime, timedelta
from itertools import batched, islice
from pathlib import Path
from typing import NamedTuple

import psutil

from bot.importer.readers import ExportedMessage, read_chats, read_messages

MEAN_INTERVAL_SECONDS = 240
MESSAGES_PER_PAGE = 1000
BOT_COMMAND = [sys.executable, "-m", "bot"]
WHATSTK_SCRIPT = """import sys, time, whatstk
start = time.perf_counter()
whatstk.df_from_whatsapp(sys.argv[1])
print(time.perf_counter() - start)
"""
HTML_PAGE_TEMPLATE = """<!DOCTYPE html>
<html><head><meta charset="utf-8"/></head><body><div class="page_wrap">
<div class="page_header"><div class="content"><div class="text bold">Group</div></div></div>
<div class="page_body chat_page"><div class="history">{}</div></div></div></body></html>
"""
HTML_MESSAGE_TEMPLATE = """
     <div class="message default clearfix" id="message{}">
      <div class="pull_left userpic_wrap">
       <div class="userpic userpic4" style="width: 42px; height: 42px">
        <div class="initials" style="line-height: 42px">\nM\n        </div>
       </div>
      </div>
      <div class="body">
       <div class="pull_right date details" title="{time:%d.%m.%Y %H:%M:%S} UTC+02:00">
{time:%H:%M}
       </div>
       <div class="from_name">\n{}\n       </div>
       <div class="text">\n{}\n       </div>
      </div>
     </div>
"""


class MessageRow(NamedTuple):
    id: int
    sender: str
    text: str
    timestamp: datetime


def sample_rows(messages: list[ExportedMessage], count: int) -> Iterator[MessageRow]:
    """Yield `count` of `messages` with replacement. The sequence is the same on every call."""
    rng = random.Random(0)
    timestamp = datetime(2015, 1, 1)
    for index in range(count):
        timestamp += timedelta(seconds=int(rng.expovariate(1 / MEAN_INTERVAL_SECONDS)))
        message = rng.choice(messages)
        yield MessageRow(index, message.sender, message.text, timestamp)


def write_whatsapp(directory: Path, rows: Iterator[MessageRow]) -> None:
    with (directory / "chat.txt").open("w", encoding="utf-8") as file:
        for _, sender, text, timestamp in rows:
            meridiem = "AM" if timestamp.hour < 12 else "PM"
            date_text = f"{timestamp.month}/{timestamp.day}/{timestamp:%y}"
            time_text = f"{timestamp.hour % 12 or 12}:{timestamp:%M}\u202f{meridiem}"
            file.write(f"{date_text}, {time_text} - {sender}: {text}\n")


def write_json(directory: Path, rows: Iterator[MessageRow]) -> None:
    sender_ids: dict[str, int] = {}
    with (directory / "result.json").open("w", encoding="utf-8") as file:
        file.write('{"name": "Group", "type": "private_supergroup", "id": 1, "messages": [')
        for index, row in enumerate(rows):
            record = {
                "id": row.id,
                "type": "message",
                "date": row.timestamp.isoformat(),
                "date_unixtime": str(int(row.timestamp.timestamp())),
                "from": row.sender,
                "from_id": f"user{sender_ids.setdefault(row.sender, len(sender_ids) + 1)}",
                "text": row.text,
                "text_entities": [{"type": "plain", "text": row.text}],
            }
            separator = ",\n" if index else ""
            file.write(separator + json.dumps(record, ensure_ascii=False, indent=3))
        file.write("]}")


def write_html(directory: Path, rows: Iterator[MessageRow]) -> None:
    for page_number, batch in enumerate(batched(rows, MESSAGES_PER_PAGE, strict=False), 1):
        body = "".join(
            HTML_MESSAGE_TEMPLATE.format(
                row.id,
                html.escape(row.sender),
                html.escape(row.text).replace("\n", "<br>"),
                time=row.timestamp,
            )
            for row in batch
        )
        page_path = directory / f"messages{page_number}.html"
        page_path.write_text(HTML_PAGE_TEMPLATE.format(body), encoding="utf-8")


WRITERS = {"whatsapp": write_whatsapp, "json": write_json, "html": write_html}


def measure_import(export_directory: Path, data_directory: Path) -> str:
    """Run `import`, and return its duration, peak memory and longest write lock wait as text.

    This process repeatedly acquires the database's write lock, as a running bot would.
    """
    start_time = time.perf_counter()
    peak_bytes = 0
    max_lock_wait = 0.0
    command = [*BOT_COMMAND, "--data-dir", str(data_directory), "import", str(export_directory)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak_bytes = max(peak_bytes, process.memory_info().rss)
        if (data_directory / "soundalike.db.import-lock").exists():
            requested_at = time.perf_counter()
            with closing(sqlite3.connect(data_directory / "soundalike.db", timeout=60)) as db:
                db.execute("BEGIN IMMEDIATE")
            max_lock_wait = max(max_lock_wait, time.perf_counter() - requested_at)
        time.sleep(0.02)
    if process.returncode:
        sys.exit(process.stderr.read().decode())
    seconds = time.perf_counter() - start_time
    return f"{seconds:.1f} s, {peak_bytes / 1e6:.0f} MB, {max_lock_wait:.2f} s"


def measure_format(format_name: str, messages: list[ExportedMessage], count: int) -> str:
    """Return the table row for an export of `count` messages."""
    write_export = WRITERS[format_name]
    with tempfile.TemporaryDirectory() as export_name, tempfile.TemporaryDirectory() as data_name:
        export_directory, data_directory = Path(export_name), Path(data_name)
        write_export(export_directory, sample_rows(messages, count))
        start_time = time.perf_counter()
        read_count = len(read_chats(export_directory)[0])
        rate = read_count / (time.perf_counter() - start_time)
        first_import = measure_import(export_directory, data_directory)
        offset = count // 100
        write_export(export_directory, islice(sample_rows(messages, count + offset), offset, None))
        second_import = measure_import(export_directory, data_directory)
    return f"| {format_name} | {read_count:,} | {rate:,.0f} | {first_import} | {second_import} |"


def time_inspect(export_directory: Path) -> float:
    command = [*BOT_COMMAND, "inspect", str(export_directory)]
    start_time = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start_time


def compare_with_whatstk(python_path: str, messages: list[ExportedMessage], count: int) -> None:
    """Print both readers' parsing times, excluding process startup."""
    with tempfile.TemporaryDirectory() as directory:
        write_whatsapp(Path(directory), sample_rows(messages, count))
        start_time = time.perf_counter()
        read_chats(Path(directory))
        seconds = time.perf_counter() - start_time
        command = [python_path, "-c", WHATSTK_SCRIPT, str(Path(directory, "chat.txt"))]
        baseline_seconds = float(subprocess.run(command, check=True, capture_output=True).stdout)
    print(
        f"{count:,} WhatsApp messages: {seconds:.2f} s, whatstk {baseline_seconds:.2f} s, "
        f"{baseline_seconds / seconds:.1f}x"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chat", type=Path)
    parser.add_argument("--messages", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--formats", nargs="+", choices=WRITERS, default=list(WRITERS))
    parser.add_argument("--whatstk", metavar="PYTHON", help="an interpreter with whatstk installed")
    options = parser.parse_args()
    messages = read_messages(options.chat)
    print("| Format | Messages | Messages/s | Import: time, memory, lock wait | A newer export |")
    print("|---|---|---|---|---|")
    for format_name in options.formats:
        for count in options.messages:
            print(measure_format(format_name, messages, count), flush=True)
    with tempfile.TemporaryDirectory() as directory:
        write_whatsapp(Path(directory), sample_rows(messages, 10))
        seconds = statistics.median(time_inspect(Path(directory)) for _ in range(5))
    print(f"\n`inspect` of 10 messages: {seconds:.2f} s (median of 5)")
    if options.whatstk:
        compare_with_whatstk(options.whatstk, messages, min(options.messages))


if __name__ == "__main__":
    main()
