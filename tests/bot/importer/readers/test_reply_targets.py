"""Readers link each reply to the message that it answers. The samples are model-written."""

import json

import pytest
from typer.testing import CliRunner

from bot.cli.main import app
from bot.importer.readers.replies import find_reply_targets
from tests.bot.importer.readers.samples import get_export_path, read_case, read_single_chat

QUESTION = "who is bringing the big soup pot on Saturday\nand a ladle"


def list_replies(chat):
    targets = find_reply_targets(chat)
    return [(chat.texts[index], chat.texts[target]) for index, target in sorted(targets.items())]


def make_signal_backup():
    def make_item(time, text, **fields):
        message = {"text": {"body": text}, **fields}
        return {"chatId": "1", "authorId": "1", "dateSent": str(time), "standardMessage": message}

    frames = [
        {"version": "1", "backupTimeMs": "1"},
        {"recipient": {"id": "1", "self": {}}},
        {"chat": {"id": "1", "recipientId": "1"}},
        {"chatItem": make_item(2000, QUESTION) | {"revisions": [make_item(1000, "who")]}},
        {"chatItem": make_item(3000, "me", quote={"authorId": "1", "targetSentTimestamp": "2000"})},
    ]
    return "\n".join(map(json.dumps, frames))


def make_google_chat():
    row = {"creator": {"name": "Mira"}, "created_date": "Saturday, 9 March 2024 at 21:05:00 UTC"}
    question = row | {"text": QUESTION}
    return json.dumps(
        {"messages": [question, row | {"text": "me", "quoted_message_metadata": question}]}
    )


def make_reversed_discord():
    row = {"author": {"name": "mira"}, "type": "Default", "timestamp": "2024-03-09T21:05:00"}
    reply = {"type": "Reply", "reference": {"messageId": "1"}, "timestamp": "2024-03-09T21:06:00"}
    rows = [row | reply | {"id": "2", "content": "me"}, row | {"id": "1", "content": QUESTION}]
    return json.dumps({"guild": {}, "channel": {}, "messages": rows})


def make_slack_thread():
    row = {"type": "message", "user": "U1", "thread_ts": "1710018300.000100"}
    return json.dumps(
        [
            row | {"ts": "1710018300.000100", "text": QUESTION},
            row | {"ts": "1710018360.000200", "text": "me"},
        ]
    )


def make_telegram_page():
    def make_row(number, header, text):
        return (
            f'<div class="message default" id="message{number}"><div class="body">'
            '<div class="pull_right date details" title="09.03.2024 21:05:00"></div>'
            f'{header}<div class="text">{text}</div></div></div>'
        )

    header = '<div class="reply_to details"><a href="messages.html#go_to_message7">it</a></div>'
    rows = make_row(7, "", QUESTION.replace("\n", "<br>")) + make_row(8, header, "me")
    return f'<html><div class="page_body chat_page"><div class="history">{rows}</div></div></html>'


EXPORTS = {
    "Signal Desktop": make_signal_backup(),
    "Google Chat": make_google_chat(),
    "Discord": make_reversed_discord(),
    "Slack": make_slack_thread(),
    "Telegram HTML": make_telegram_page(),
    "Element": f"3/9/2024, 9:05:00 PM - Mira: {QUESTION}\n"
    f'3/9/2024, 9:06:00 PM - Tobin: <@mira:example.org "{QUESTION[:32]}..."> me\n',
    "iMazing": "Message Date,Type,Sender ID,Sender Name,Replying to,Text\n"
    f'2024-03-09 21:05,Incoming,1,Mira,,"{QUESTION}"\n'
    f'2024-03-09 21:06,Outgoing,,,"➜ Replying to Mira, 2024-03-09 21:05:00: « {QUESTION} »",me\n',
    "CSV": f'id,reply_to,sender,text\n1,,Mira,"{QUESTION}"\n2,1,Tobin,me\n3,9,Mira,good\n',
}


@pytest.mark.parametrize("name", EXPORTS)
def test_reply_is_linked_to_its_target(name, tmp_path):
    assert list_replies(read_single_chat(tmp_path, EXPORTS[name])) == [("me", QUESTION)]


@pytest.mark.parametrize(
    ("case", "expected_reply"),
    [
        ("imessage-txt", ("only the noon one", "is the ferry running today")),
        ("signal-export-markdown", ("I can lend a box", "not yet\nmaybe Sunday")),
        ("whatsapp-markdown", ("feed it twice\n\nrye if you have it", "the starter is *alive*")),
        ("wechat-quoted-reply", ("橘子没了\n苹果行吗", "我带水\n你带橘子")),
        ("wechat-memotrace-chinese-headings", ("走吧", "这家面馆")),
    ],
)
def test_case_links_its_reply(case, expected_reply):
    assert expected_reply in list_replies(*read_case(case))


def test_inspect_jsonl_output_preserves_replies(tmp_path):
    case = "wechat-quoted-reply"
    output = CliRunner().invoke(app, ["inspect", str(get_export_path(case)), "--jsonl"]).stdout
    assert find_reply_targets(read_single_chat(tmp_path, output)) == {2: 0, 3: 1, 4: 2}


def test_quote_resolves_to_the_latest_earlier_message_of_its_author(tmp_path):
    lines = ["Mira:** ok", "Mira:** ok", "Tobin:** ok", "Quill:**\n> _Mira: ok_\nwhy", "Mira:** ok"]
    header = "# WhatsApp Chat Export: Rota\n\n## March 9, 2024\n"
    chat = read_single_chat(tmp_path, header + "".join(f"[9:05 PM] **{line}\n" for line in lines))
    assert find_reply_targets(chat) == {3: 1}


def test_telegram_reply_to_another_chat_or_a_skipped_row_has_no_target(tmp_path):
    row = {"date": "2024-03-09T21:05:00", "from": "Mira", "text": "hi"}
    rows = [
        row | {"id": 1},
        row | {"id": 2, "forwarded_from": "Quill"},
        row | {"id": 3, "reply_to_message_id": 2},
        row | {"id": 4, "reply_to_message_id": 1, "reply_to_peer_id": "channel9"},
        row | {"id": 5, "reply_to_message_id": 1},
    ]
    assert find_reply_targets(read_single_chat(tmp_path, json.dumps({"messages": rows}))) == {3: 0}
