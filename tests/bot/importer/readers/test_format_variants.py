"""Variants of each export format that cases/ does not cover. The samples are model-written."""

import json
import shutil

import pytest

from bot.importer.readers import read_chats
from bot.importer.readers.chat import ExportedChat, SkipReason
from bot.importer.readers.times.timestamp_parser import TimestampParser
from tests.bot.importer.readers.samples import (
    get_export_path,
    load_expected_rows,
    read_single_chat,
    to_rows,
)

MESSAGE_TIME = "2024-03-09T21:05:00"
KAKAO_PREAMBLE = "모임 님과 카카오톡 대화\n저장한 날짜 : 2024. 3. 30. 오후 4:04\n\n"
KAKAO_ENGLISH_PREAMBLE = "KakaoTalk Chats with Mira\nDate Saved : 2024-03-30 16:04:12\n\n"
LINE_PREAMBLE = "[LINE] Chat history with Mira\nSaved on: 2024/03/30, 16:04\n\n"
DISCORD_PREAMBLE = f"{'=' * 62}\nGuild: Loom\nChannel: general\n{'=' * 62}\n\n"
MARKDOWN_PREAMBLE = "# WhatsApp Chat Export: Rota\n\n"
IMESSAGE_HEADER = "Mar 09, 2024  9:05:00 PM\nMira\n"
# Each variant contains one text message: "a\nb" from Mira at MESSAGE_TIME.
FORMAT_VARIANTS = {
    "KakaoTalk, Android": KAKAO_PREAMBLE
    + "2024년 3월 9일 오후 9:05\n2024년 3월 9일 오후 9:05, Mira : a\nb\n"
    "2024년 3월 9일 오후 9:06, Mira님이 나갔습니다.\n\n2024년 3월 10일 오전 1:00\n",
    "KakaoTalk, iOS": "Talk_2024.3.30 16:04-1.txt\n저장한 날짜 : 2024. 3. 30. 16:04\n\n"
    "2024. 3. 9. 21:04: Mira님이 들어왔습니다.\n2024. 3. 9. 21:05, Mira : a\nb\n\n"
    "2024년 3월 10일 일요일\n2024. 3. 10. 오전 12:15, Mira : 보이스톡 해요\n",
    "KakaoTalk, English": KAKAO_ENGLISH_PREAMBLE + "March 9, 2024 at 9:05 PM, Mira : a\nb\n"
    "March 9, 2024, 9:06\u202fPM, Mira : Photo\n",
    "KakaoTalk, English Windows": KAKAO_ENGLISH_PREAMBLE
    + "------- Saturday, March 9, 2024 -------\n"
    "[Mira] [9:05 PM] a\nb\n채팅방 관리자가 메시지를 가렸습니다.\n[Mira] [9:06 PM] Emoticon\n",
    "LINE, Japanese": "[LINE] Miraとのトーク履歴\n保存日時：2024/03/30 16:04\n\n2024/03/09(土)\n"
    '午後9:05\tMira\t"a\nb"\n午後9:06\tMiraがメッセージの送信を取り消しました\n'
    "午後9:07\tMira\t[スタンプ]\n午後9:08\tMira\t☎ 通話時間 2:03\n",
    "LINE, dots": LINE_PREAMBLE + '2024.03.09 Saturday\n21:05\t\u2068Mira\u2069\t"a\nb"\n',
    "LINE, month first": LINE_PREAMBLE + 'Sat, 03/09/2024\n9:05PM\tMira\t"a\nb"\n',
    "LINE, day first": LINE_PREAMBLE + 'Sat, 09/03/2024\n9:05PM\tMira\t"a\nb"\n',
    "Discord, German": DISCORD_PREAMBLE
    + "[09.03.2024 21:05] Mira\na\nb\n\n{Stickers}\nhttps://x.org\n\n\n"
    "[13.03.2024 21:05] Mira\n\n\n{Forwarded Message}\nnot hers\n\n\n"
    "[13.03.2024 21:06] Mira\nChanged the channel name: looms\n\n",
    "Discord, old CSV": "AuthorID,Author,Date,Content,Attachments,Reactions\n"
    '"1","Mira","09-Mar-24 09:05 PM","a\nb","",""\n',
    "WhatsApp, Hebrew Markdown": MARKDOWN_PREAMBLE + "## 9 במרץ 2024\n[21:05] **Mira:**\n"
    "> _[Original message not available]_\n[Image](media/a.jpg) a\nb\n"
    "[21:06] **Mira:** **Poll: when**\n- now\n- never\n[21:07] **Mira:** [Contact: Tobin]\n"
    "[21:08] **Mira:** _Waiting for this message. This may take a while._\n",
    "iMessage, system text": IMESSAGE_HEADER + "attachments/3/14.caf\nTranscription: no\na\nb\n"
    "Sent with Confetti\nTapbacks:\n    ☕️ by Me\n    Loved by Tobin\n\n"
    f"{IMESSAGE_HEADER}Outline Sticker from Mira: /Users/m/a.heic\n\n"
    f"{IMESSAGE_HEADER}FaceTime\nCall Ended\n\n"
    f"{IMESSAGE_HEADER}This message was deleted from the conversation!\nsecret\n\n"
    f"{IMESSAGE_HEADER}They unsent this message part 3 seconds after sending!\n\n",
    "iMessage, a notice first": "Mar 09, 2024  9:00:00 PM Mira renamed the conversation to X\n\n"
    + f"{IMESSAGE_HEADER}Mar 09, 2024  9:05:00 PM one\ntwo\nEdited 3 seconds later: c\n"
    "Edited 1 minute, 2 seconds later: a\nb\n\n    Mar 09, 2024  9:06:00 PM\n    Me\n    c\nd\n\n",
    "Signal, Markdown": "[2024-03-09 21:05:00] Mira: a\nb  \n(- Me: 👍, T: 😂 -)"
    "[a.pdf](./media/a.pdf)  \n\n[2024-03-09 21:06:00] Mira:   [🐝](../exported_stickers/1)  \n"
    "\n[2024-03-09 21:07:00] Mira: Outgoing voice call (accepted, 3m 5s)  \n\n",
    "Signal, JSON": '{"date": "2024-03-09T21:05:00.123000", "sender": "Mira", "body": "a\\nb  ", '
    '"quote": "\\n\\n> c\\n\\n", "sticker": "", "reactions": [], "attachments": []}\n',
    "Meta, 2020": "<html><style>" + "a{}" * 20_000 + '</style><div class="pam _2lej">'
    '<div class="_2lel">Mira</div><div class="_2let"><div><div></div><div>a<br>b</div></div></div>'
    '<div class="_2lem">mars 09, 2024 9:05 pm</div></div></html>',
    "Google Chat, edited": json.dumps(
        {
            "messages": [
                {"creator": {"name": "Meet", "user_type": "Bot"}, "text": "join"},
                {
                    "creator": {"name": "Mira", "user_type": "Human"},
                    "updated_date": "Sunday, 10 March 2024 at 00:10:00 UTC",
                    "text": "a\nb",
                    "previous_message_versions": [
                        {"updated_date": "Sunday, 10 March 2024 at 00:05:00 UTC"},
                        {"created_date": "Saturday, 9 March 2024 at 21:05:00 UTC"},
                    ],
                },
            ]
        }
    ),
}


@pytest.mark.parametrize("variant", FORMAT_VARIANTS)
def test_format_variant_yields_the_expected_message(variant, tmp_path):
    assert to_rows(read_single_chat(tmp_path, FORMAT_VARIANTS[variant])) == [
        ("Mira", "a\nb", MESSAGE_TIME)
    ]


@pytest.mark.parametrize(
    ("prefix", "user_text", "suffix"),
    [
        (
            LINE_PREAMBLE + '2024/03/09 Sat\n21:05\tMira\t"',
            "plan\n\n2024/04/01 Mon\ngo\n9:00\tT\tok",
            '"\n',
        ),
        (LINE_PREAMBLE + "2024/03/09 Sat\n21:05\tMira\t", '"yes"', "\n"),
        (LINE_PREAMBLE + "2024/03/09 Sat\n21:05\tMira\t", "☎ me tonight", "\n"),
        (KAKAO_PREAMBLE + "2024. 3. 9. 21:05, Mira : ", "a : b\n2024. 3. 20. 10:00 회의", "\n"),
        (
            DISCORD_PREAMBLE + "[3/9/2024 9:05 PM] Mira\n",
            "a\n[3/9/2024 9:00 PM] T\n\n[see the list] b",
            "\n",
        ),
        (
            MARKDOWN_PREAMBLE + "## March 9, 2024\n[9:05 PM] **Mira:** ",
            "[sold out]\n\n## May 1, 2025\ngo",
            "\n",
        ),
        (IMESSAGE_HEADER, "/usr/bin/env\nSent with care\n\nLoved by all", "\n\n"),
        (
            "[2024-03-09 21:05:00] Mira: ",
            "> so\n[2020-01-01 10:00:00] T: [a](https://b.c)",
            "  \n\n",
        ),
    ],
)
def test_user_text_that_resembles_format_syntax_is_preserved(prefix, user_text, suffix, tmp_path):
    assert to_rows(read_single_chat(tmp_path, prefix + user_text + suffix)) == [
        ("Mira", user_text, MESSAGE_TIME)
    ]


@pytest.mark.parametrize(
    "timestamp",
    [
        "Saturday, 9 November 2024 at 21:05:07 UTC",
        "2024. november 9., szombat 21:05:07 UTC",
        "Samstag, 9. November 2024 um 21:05:07 UTC",
        "sábado, 9 de noviembre de 2024, 9:05:07 p.\xa0m. UTC",
        "samedi 9 novembre 2024 à 21 h 05 min 07 s UTC",
        "суббота, 9 ноября 2024 г. в 21:05:07 UTC",
        "sobota, 9 listopada 2024 21:05:07 UTC",
        "lauantai 9. marraskuuta 2024 klo 21.05.07 UTC",
        "2024年11月9日土曜日 21時05分07秒 UTC",
        "2024年11月9日星期六 UTC 下午9:05:07",
        "2024년 11월 9일 토요일 오후 9시 5분 7초 UTC",
        "lúc 21:05:07 UTC Thứ Bảy, 9 tháng 11, 2024",
        "11月 09, 2024 9:05:07 下午",
        "Nov 09, 2024, 9:05:07 pm",
    ],
)
def test_long_form_timestamp_is_parsed(timestamp):
    chat, timestamp_parser = ExportedChat("", ""), TimestampParser(None)
    chat.add_message("Mira", "hi", timestamp_parser.parse_timestamp(timestamp))
    timestamp_parser.resolve_dates(chat)
    assert to_rows(chat) == [("Mira", "hi", "2024-11-09T21:05:07")]


def test_imessage_caption_after_an_inline_reply_is_preserved(tmp_path):
    reply = "Mar 09, 2024  9:06:00 PM\nMe\nnice\n"
    copy = "".join(f"    {line}\n" for line in reply.splitlines())
    text = f"{IMESSAGE_HEADER}attachments/3/1.jpg\n{copy}\nthe deck\n\n{reply}\n"
    assert [row[:2] for row in to_rows(read_single_chat(tmp_path, text))] == [
        ("Mira", "the deck"),
        ("Me", "nice"),
    ]


@pytest.mark.parametrize(
    "files",
    [
        {
            "chat.md": FORMAT_VARIANTS["Signal, Markdown"],
            "data.json": FORMAT_VARIANTS["Signal, JSON"],
        },
        {
            "chat.md": FORMAT_VARIANTS["WhatsApp, Hebrew Markdown"],
            "chat.txt": "[9/3/2024, 21:05:00] Mira: a\nb",
        },
    ],
)
def test_chat_exported_in_two_formats_is_read_once(files, tmp_path):
    for name, text in files.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    assert to_rows(*read_chats(tmp_path)) == [("Mira", "a\nb", MESSAGE_TIME)]


@pytest.mark.parametrize(
    ("case", "name"),
    [
        ("google-chat-takeout", "messages.json"),
        ("signal-desktop-jsonl", "main.jsonl"),
        ("messenger-html", "message_1.html"),
    ],
)
def test_message_file_is_readable_without_its_directory(case, name, tmp_path):
    content = next(get_export_path(case).rglob(name)).read_bytes()
    assert to_rows(read_single_chat(tmp_path, content)) == load_expected_rows(case)


def test_meta_html_merges_thread_pages_chronologically_and_ignores_others(tmp_path):
    page = next(get_export_path("messenger-html").rglob("*.html")).read_text(encoding="utf-8")
    for name, year in ("message_1", "2024"), ("message_2", "2023"), ("your_posts_1", "2022"):
        (tmp_path / f"{name}.html").write_text(page.replace("2024", year), encoding="utf-8")
    (chat,) = read_chats(tmp_path)
    assert (chat.title, [message.time.year for message in chat]) == (
        "Allotment",
        [2023] * 5 + [2024] * 5,
    )


def test_discord_text_partitions_are_merged(tmp_path):
    for part in 1, 2:
        shutil.copy(get_export_path("discord-txt"), tmp_path / f"Loom - general [part {part}].txt")
    (chat,) = read_chats(tmp_path)
    assert (chat.title, len(chat)) == ("general", 10)


def test_signal_desktop_separates_chats_and_expands_mentions(tmp_path):
    text = {"body": "ask \ufffc", "bodyRanges": [{"start": 4, "length": 1, "mentionAci": "x"}]}
    item = {"chatId": "2", "authorId": "1", "dateSent": "1710018300000"}
    frames = [
        {"recipient": {"id": "9", "contact": {"aci": "x", "nickname": {"given": "Bee"}}}},
        {"chat": {"id": "2", "recipientId": "9"}},
        {"chatItem": item | {"standardMessage": {"text": text}}},
    ]
    backup = (get_export_path("signal-desktop-jsonl") / "main.jsonl").read_text(encoding="utf-8")
    (tmp_path / "main.jsonl").write_text(backup + "\n".join(map(json.dumps, frames)), "utf-8")
    group, direct = read_chats(tmp_path)
    assert (group.title, direct.title) == ("Canoe club", "Bee")
    assert to_rows(direct) == [("Mira Voss", "ask @Bee", MESSAGE_TIME)]


def read_meta_thread(directory, *rows):
    """Read a Meta JSON thread built from `rows` of (sender, minute, text, *extra fields), oldest
    first.
    """
    messages = [
        {"sender_name": name, "timestamp_ms": 1710018300000 + minute * 60_000, "content": text}
        | dict(extra_fields)
        for name, minute, text, *extra_fields in reversed(rows)
    ]
    return read_single_chat(directory, json.dumps({"participants": [], "messages": messages}))


@pytest.mark.parametrize(
    "notice",
    [
        "Mira Voss envió un archivo adjunto.",
        "Enviaste un archivo adjunto.",
        "Vous avez envoyé une pièce jointe.",
        "Le gustó un mensaje",
        "Reaccionó 😂 a tu mensaje",
        "Mira a réagi ❤️ à votre message",
        "Big Bee liked a message",
        "Mira just scored 1 point in Pebble Toss.",
        "Mira scored 1,200 in Pebble Toss.",
    ],
)
def test_meta_notices_are_skipped(notice, tmp_path):
    chat = read_meta_thread(tmp_path, ("Tobin", 0, "hi"), ("Mira Voss", 1, notice))
    assert ([message.text for message in chat], chat.skipped) == (["hi"], {SkipReason.NOTICE: 1})


@pytest.mark.parametrize(
    "user_text",
    [
        "I sent an attachment.",
        "Tobin liked a message",
        "Arsenal scored 3 in the final.",
        "Mon père a envoyé une pièce jointe.",
        "liked a message",
    ],
)
def test_user_text_that_resembles_a_meta_notice_is_preserved(user_text, tmp_path):
    chat = read_meta_thread(tmp_path, ("Tobin", 0, "hi"), ("Mira Voss", 1, user_text))
    assert [message.text for message in chat] == ["hi", user_text]


def test_meta_nickname_notices_and_share_notices_in_any_language_are_skipped(tmp_path):
    chat = read_meta_thread(
        tmp_path,
        ("Tobin", 0, "Tobin set the nickname for Mira Voss to bee."),
        ("Mira Voss", 1, "bee challenged you in Pebble Toss."),
        ("Mira Voss", 2, "Mira skickade en bilaga.", ("share", {"link": "x"})),
        ("Mira Voss", 3, "look at this.", ("share", {"link": "x"})),
    )
    assert [message.text for message in chat] == ["look at this."]


def test_meta_edit_outside_the_edit_window_is_a_separate_message(tmp_path):
    rows = [("M", 0, "a"), ("M", 1, "b (edited)"), ("M", 2, "c (edited)"), ("M", 40, "d (edited)")]
    assert [
        (message.text, message.time.minute) for message in read_meta_thread(tmp_path, *rows)
    ] == [("c", 5), ("d", 45)]


def test_telegram_rich_message_yields_one_line_per_block_or_cell(tmp_path):
    def make_text_node(text):
        return {"type": "plain", "text": text}

    table = {
        "title": make_text_node("b"),
        "rows": [{"cells": [{"text": make_text_node("c")}, {"text": make_text_node("d")}]}],
    }
    blocks = [{"title": make_text_node("a"), "blocks": [table]}, {"text": {"type": "math"}}]
    row = {"date": MESSAGE_TIME, "from": "Mira", "rich_message": {"blocks": blocks}}
    chat = read_single_chat(tmp_path, json.dumps({"messages": [row]}))
    assert to_rows(chat) == [("Mira", "a\nb\nc\nd", MESSAGE_TIME)]
