"""Every side of a chat is read, with its times, oldest first. The samples are model-written."""

import json
import zipfile

import pytest

from bot.importer.readers import read_chats
from bot.importer.readers.chat_selection import select_chats
from lm.errors import UserError
from tests.bot.importer.readers.samples import get_export_path, read_single_chat, to_rows

ROWS = [
    ("Mira", "soup?", "2024-03-09T21:05:00"),
    ("Tobin", "which", "2024-03-09T21:05:00"),
    ("Mira", "leek", "2024-03-09T21:16:00"),
    ("Tobin", "yes", "2024-03-09T21:37:00"),
]
RULE = "=" * 62
# (preamble, record template)
LAYOUTS = {
    "WhatsApp": ("", "09/03/2024, {clock} - {name}: {text}\n"),
    "Element": ("", "09/03/2024, {clock}:00 - {name}: {text}\n"),
    "Signal": ("", "[2024-03-09 {clock}:00] {name}: {text}  \n\n"),
    "LINE": ("2024/03/09 Sat\n", "{clock}\t{name}\t{text}\n"),
    "iMessage": ("", "Mar 09, 2024  9:{minute}:00 PM\n{name}\n{text}\n\n"),
    "Discord": (
        f"{RULE}\nGuild: a\nChannel: b\n{RULE}\n\n",
        "[09.03.2024 {clock}] {name}\n{text}\n\n\n",
    ),
}


@pytest.mark.parametrize("app", LAYOUTS)
def test_newest_first_text_export_is_reversed(app, tmp_path):
    preamble, template = LAYOUTS[app]
    records = [
        template.format(name=name, text=text, clock=time[11:16], minute=time[14:16])
        for name, text, time in reversed(ROWS)
    ]
    chat = read_single_chat(tmp_path, preamble + "".join(records))
    assert (chat.app, to_rows(chat)) == (app, ROWS)


def test_newest_first_export_is_reversed_despite_a_clock_change(tmp_path):
    clocks = ["00:10", "01:20", "01:50", "01:05", "01:30", "02:00"]
    rows = [
        {"date": f"2024-10-27T{clock}:00", "from": "Mira", "text": str(index)}
        for index, clock in enumerate(clocks)
    ]
    for ordered_rows in rows, rows[::-1]:
        chat = read_single_chat(tmp_path, json.dumps({"messages": ordered_rows}))
        assert list(chat.texts) == list("012345")


def test_date_order_of_a_newest_first_export_is_inferred_from_chronology(tmp_path):
    times = ["02/04/2024 10:30", "02/04/2024 10:00", "11/03/2024 09:00"]
    table = "time,sender,text\n" + "".join(f"{time},Mira,hi\n" for time in times)
    days = [row[2][:10] for row in to_rows(read_single_chat(tmp_path, table))]
    assert days == ["2024-03-11", "2024-04-02", "2024-04-02"]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Sent Date", "2024-03-13 21:05"),
        ("Edited,When", "2025-01-01 10:00,13 March 2024 21:05"),
        ("Datum,Uhrzeit", "13.03.2024,21:05"),
        ("Day,Time", "2024-03-13,21:05"),
        ("Date,Hour", "2024-03-13,9:05 PM"),
        ("Sent Date", "45364.878472"),
        ("phone,timestamp_ms", "1555550133,1710363900000"),
    ],
)
def test_time_column_with_an_unknown_name_is_found_by_content(header, cells, tmp_path):
    chat = read_single_chat(tmp_path, f"{header},sender,text\n{cells},Mira,hi\n")
    assert to_rows(chat) == [("Mira", "hi", "2024-03-13T21:05:00")]


def test_unreadable_time_column_with_an_unknown_name_is_rejected(tmp_path):
    with pytest.raises(UserError, match='line 2: The time "2024 week 11 day 3" cannot be read'):
        read_single_chat(tmp_path, "Sent Date,sender,text\n2024 week 11 day 3,Mira,hi\n")


def test_numeric_columns_are_not_taken_for_times(tmp_path):
    chat = read_single_chat(tmp_path, "phone,version,sender,text\n1555550133,1.2.3,Mira,hi\n")
    assert to_rows(chat) == [("Mira", "hi", None)]


@pytest.mark.parametrize(
    ("column", "incoming", "outgoing"), [("Direction", "in", "Outgoing"), ("is_from_me", 0, 1)]
)
def test_outgoing_row_without_a_sender_is_from_the_owner(column, incoming, outgoing, tmp_path):
    table = f"{column},sender,text\n{incoming},Mira,soup?\n{outgoing},,yes\n"
    assert to_rows(read_single_chat(tmp_path, table)) == [
        ("Mira", "soup?", None),
        ("Me", "yes", None),
    ]


@pytest.mark.parametrize("header", ["time,sender,text", "Date,User,Message"])
def test_table_without_the_sender_of_one_side_is_rejected(header, tmp_path):
    table = f"{header}\n2024-03-13 21:05,Mira,soup?\n2024-03-13 21:06,,yes\n"
    with pytest.raises(UserError, match=r"no sender \(1, the first at line 3\)"):
        read_single_chat(tmp_path, table)


def test_rare_row_without_a_sender_is_reported_as_a_notice(tmp_path):
    chat = read_single_chat(tmp_path, "sender,text\nMira,soup?\n,Tobin joined\nTobin,yes\n")
    assert list(chat.texts) == ["soup?", "yes"]
    assert "notices: 1, the first at line 3" in chat.notes[0]


def test_imazing_uses_sender_id_and_skips_rows_that_nobody_typed(tmp_path):
    chat = read_single_chat(
        tmp_path,
        "Chat Session;Message Date;Deleted Date;Type;Sender ID;Sender Name;Forwarded;Text\n"
        "Club;13.03.2024 21:05;;Notification;;;;Mira joined\n"
        "Club;13.03.2024 21:06;;Incoming;+15555550133;;;soup?\n"
        "Club;13.03.2024 21:07;14.03.2024 08:00;Outgoing;;;;no\n"
        "Club;13.03.2024 21:08;;Outgoing;;;Yes;a recipe\n",
    )
    assert (chat.title, to_rows(chat)) == (
        "Club",
        [("+15555550133", "soup?", "2024-03-13T21:06:00")],
    )


@pytest.mark.parametrize(
    "text",
    [
        "저장한 날짜 : x\n2024년\xa03월\xa09일\xa0오후\u202f9:05, Mira : hi\n",
        "저장한 날짜 : x\n------ 2024년 3월 9일 토요일 ------\n[Mira] [오후\xa09:05] hi\n",
        "Date Saved : x\n9:05\u202fPM, March 9, 2024, Mira : hi\n",
        "ส. 9/3/2567 BE\n21:05\tMira\thi\n",
        "วันเสาร์ 09/03/2567\n21.05 น.\tMira\thi\n",
        "2024년 3월 9일 토요일\n오후 9:05\tMira\thi\n",
        'time,sender,text\n"thg 3 09, 2024 9:05 ch",Mira,hi\n',
        'time,sender,text\n"9 tháng 3, 2024 21:05",Mira,hi\n',
    ],
)
def test_localized_header_yields_an_unambiguous_time(text, tmp_path):
    chat = read_single_chat(tmp_path, text)
    assert (to_rows(chat), chat.notes) == ([("Mira", "hi", "2024-03-09T21:05:00")], [])


def test_channel_with_an_unflagged_utf8_name_can_be_selected():
    chats = read_chats(get_export_path("slack-zip-unflagged-utf8"))
    assert [chat.title for chat in select_chats([chats], ["給湯室"])] == ["給湯室"]


def test_zip_member_name_in_the_legacy_encoding_is_preserved(tmp_path):
    path = tmp_path / "export.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("J_rdis.csv", "sender,text\nMira,hi\n")
    path.write_bytes(path.read_bytes().replace(b"J_rdis", "Jördis".encode("cp437")))
    assert [chat.title for chat in read_chats(path)] == ["Jördis"]


def test_malformed_telegram_html_error_includes_row_text(tmp_path):
    page = (
        '<html><div class="page_body chat_page"><div class="history">'
        '<div class="message default"><p>Mira</p>\n<p>soup?</p></div></div></div></html>'
    )
    with pytest.raises(UserError, match='first unreadable line is "Mira soup\\?"'):
        read_single_chat(tmp_path, page)
