"""Measures the CPU time and peak memory of reading each export format.

    python benchmarks/formats.py CHAT [--messages 100000] [--formats line imessage]

CHAT is any export of one chat. Its messages are sampled to fill an export of each format.
"""

import argparse
import html
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from imports import MessageRow, sample_rows

from bot.importer.readers import read_messages

READER_SCRIPT = """import pathlib, re, sys, time
from bot.importer.readers import read_chats
start = time.process_time()
(chat,) = read_chats(pathlib.Path(sys.argv[1]))
rate = len(chat) / (time.process_time() - start)
peak_kb = re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]
print(f"{len(chat):,} | {rate:,.0f} | {int(peak_kb) >> 10} MB")
"""
DISCORD_SEPARATOR = "=" * 62
SIGNAL_RECIPIENT_COUNT = 50


class ExportTemplate(NamedTuple):
    header: str
    format_record: Callable[[str, str, datetime], str]
    date_header: str = ""  # a `strftime` format, written time the date changes
    footer: str = ""


def quote_csv_field(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def format_meta_html(name: str, text: str, time: datetime) -> str:
    return (
        f'<section class="_a6-g"><h2 class="_2ph_ _a6-h _a6-i">{html.escape(name)}</h2>'
        f'<div class="_2ph_ _a6-p"><div><div></div><div>{html.escape(text)}</div><div></div>'
        '<div></div></div></div><footer class="_3-94 _a6-o">'
        f'<div class="_a72d">{time:%b %d, %Y %-I:%M:%S %P}</div></footer></section>'
    )


def format_meta_json(name: str, text: str, time: datetime) -> str:
    row = {"sender_name": name, "timestamp_ms": int(time.timestamp() * 1000), "content": text}
    return json.dumps(row) + ",\n"


def format_google_chat(name: str, text: str, time: datetime) -> str:
    creator = {"name": name, "email": f"{name}@example.org", "user_type": "Human"}
    date = f"{time:%A, %B %-d, %Y at %-I:%M:%S %p} UTC"
    return json.dumps({"creator": creator, "created_date": date, "text": text}) + ",\n"


def format_signal_desktop(name: str, text: str, time: datetime) -> str:
    epoch_ms = f"{time.timestamp():.0f}000"
    item = {
        "chatId": "1",
        "authorId": str(len(name)),
        "dateSent": epoch_ms,
        "incoming": {"read": True},
    }
    return json.dumps({"chatItem": item | {"standardMessage": {"text": {"body": text}}}}) + "\n"


def format_signal_json(name: str, text: str, time: datetime) -> str:
    row = {"date": time.isoformat(), "sender": name, "body": f"{text}  "}
    return json.dumps(row | {"quote": "", "sticker": None, "attachments": []}) + "\n"


SIGNAL_FRAMES = [
    {"version": "1", "backupTimeMs": "1"},
    *(
        {"recipient": {"id": str(index), "contact": {"e164": str(index)}}}
        for index in range(SIGNAL_RECIPIENT_COUNT)
    ),
    {"chat": {"id": "1", "recipientId": "1"}},
]
TEMPLATES = {
    "whatsapp": ExportTemplate(
        "", lambda name, text, time: f"{time:%d/%m/%Y, %H:%M} - {name}: {text}\n"
    ),
    "whatsapp-markdown": ExportTemplate(
        "# WhatsApp Chat Export: Group\n",
        lambda name, text, time: f"[{time:%-I:%M %p}] **{name}:** {text}\n\n",
        "\n---\n\n## %B %-d, %Y\n\n",
    ),
    "imessage": ExportTemplate(
        "", lambda name, text, time: f"{time:%b %d, %Y %l:%M:%S %p}\n{name}\n{text}\n\n"
    ),
    "signal-desktop": ExportTemplate(
        "".join(json.dumps(frame) + "\n" for frame in SIGNAL_FRAMES), format_signal_desktop
    ),
    "signal-markdown": ExportTemplate(
        "", lambda name, text, time: f"[{time:%F %T}] {name}: {text}  \n\n"
    ),
    "signal-json": ExportTemplate("", format_signal_json),
    "line": ExportTemplate(
        "[LINE] Chat history in Group\n",
        lambda name, text, time: f"{time:%H:%M}\t{name}\t{text}\n",
        "\n%Y/%m/%d %a\n",
    ),
    "kakaotalk-windows": ExportTemplate(
        "KakaoTalk Chats with Group\n",
        lambda name, text, time: f"[{name}] [{time:%-I:%M %p}] {text}\n",
        "--------------- %A, %B %-d, %Y ---------------\n",
    ),
    "kakaotalk-phone": ExportTemplate(
        "KakaoTalk Chats with Group\n",
        lambda name, text, time: f"{time:%Y. %-m. %-d. %H:%M}, {name} : {text}\n",
    ),
    "kakaotalk-csv": ExportTemplate(
        "Date,User,Message\n", lambda name, text, time: f"{time},{name},{quote_csv_field(text)}\n"
    ),
    "discord-text": ExportTemplate(
        f"{DISCORD_SEPARATOR}\nGuild: Guild\nChannel: general\n{DISCORD_SEPARATOR}\n\n",
        lambda name, text, time: f"[{time:%-m/%-d/%Y %-I:%M %p}] {name}\n{text}\n\n\n",
    ),
    "discord-csv": ExportTemplate(
        "AuthorID,Author,Date,Content,Attachments,Reactions\n",
        lambda name, text, time: (
            f'"1","{name}","{time:%FT%T}.7620000+02:00",{quote_csv_field(text)},"",""\n'
        ),
    ),
    "google-chat": ExportTemplate('{"messages": [', format_google_chat, footer="{}]}"),
    "meta-json": ExportTemplate(
        '{"participants": [], "messages": [', format_meta_json, footer="{}]}"
    ),
    "meta-html": ExportTemplate(
        "<html><body><main>", format_meta_html, footer="</main></body></html>"
    ),
}


def write_export(path: Path, template: ExportTemplate, rows: Iterable[MessageRow]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write(template.header)
        current_date = None
        for row in rows:
            if row.timestamp.date() != current_date:
                current_date = row.timestamp.date()
                file.write(row.timestamp.strftime(template.date_header))
            file.write(template.format_record(row.sender, row.text, row.timestamp))
        file.write(template.footer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chat", type=Path)
    parser.add_argument("--messages", type=int, default=100_000)
    parser.add_argument("--formats", nargs="+", choices=TEMPLATES, default=list(TEMPLATES))
    options = parser.parse_args()
    rows = list(sample_rows(read_messages(options.chat), options.messages))
    print("| Format | Messages | Messages/s | Peak memory |\n|---|---|---|---|")
    for name in options.formats:
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "export")
            is_newest_first = name.startswith("meta")
            write_export(path, TEMPLATES[name], reversed(rows) if is_newest_first else rows)
            command = [sys.executable, "-c", READER_SCRIPT, str(path)]
            cells = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        print(f"| {name} | {cells.strip()} |", flush=True)


if __name__ == "__main__":
    main()
