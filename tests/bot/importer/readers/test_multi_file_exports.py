"""Exports with several chats or files, and rare layouts that cases/ does not cover."""

import json
import shutil

import pytest

from bot.importer.readers import files, read_chats, read_messages
from bot.importer.readers.chat import SkipReason
from bot.importer.readers.chat_selection import select_chats
from lm.errors import UserError
from tests.bot.importer.readers.samples import (
    ALL_CASES,
    get_export_path,
    load_expected_rows,
    read_case,
    read_single_chat,
    to_rows,
)

ACCOUNT_EXPORT = get_export_path("telegram-json-whole-account")


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value), encoding="utf-8")


def read_texts_by_title(path):
    return {chat.title: [message.text for message in chat] for chat in read_chats(path)}


@pytest.mark.parametrize("size", [1, 7, 61])
@pytest.mark.parametrize("case", ALL_CASES)
def test_result_is_independent_of_chunk_size(case, size, monkeypatch):
    monkeypatch.setattr(files, "CHUNK_CHARS", size)
    assert to_rows(*read_case(case)) == load_expected_rows(case)


def test_multi_chat_export_requires_a_selection():
    with pytest.raises(UserError, match=r"3 chats \(1. Tobin, 2. Quiz, 3. Old choir\).*--chat"):
        read_messages(ACCOUNT_EXPORT)


def test_chats_are_selected_by_title_or_number():
    chats = read_chats(ACCOUNT_EXPORT)
    assert select_chats([chats], ["3", "quiz"]) == chats[1:]
    with pytest.raises(UserError, match="No chat is called Quill"):
        select_chats([chats], ["Quill"])


def test_directory_of_exports_yields_one_chat_per_export(tmp_path):
    shutil.copy(get_export_path("whatsapp-ios-zip-captions"), tmp_path / "WhatsApp Chat - Flat.zip")
    shutil.copy(
        get_export_path("whatsapp-android-german"), tmp_path / "WhatsApp Chat with Malte.txt"
    )
    assert sorted(read_texts_by_title(tmp_path)) == ["Flat", "Malte"]


def test_csv_and_text_attachments_are_ignored(tmp_path):
    shutil.copy(get_export_path("whatsapp-android-german"), tmp_path)
    (tmp_path / "guests.csv").write_bytes(b"name,message,time\nAda,no nuts,later\n")
    (tmp_path / "poem.txt").write_bytes(b"roses\nviolets\n\nsugar\nyou\n")
    assert to_rows(*read_chats(tmp_path)) == load_expected_rows("whatsapp-android-german")


def test_telegram_bot_chat_drops_bot_messages(tmp_path):
    text = get_export_path("telegram-json-entities").read_text(encoding="utf-8")
    chat = read_single_chat(tmp_path, text.replace("personal_chat", "bot_chat"))
    assert ({message.sender for message in chat}, chat.skipped) == (
        {"Mira Voss"},
        {SkipReason.BOT: 3},
    )


def test_legacy_telegram_ids_map_to_the_same_accounts(tmp_path):
    text = get_export_path("telegram-json-entities").read_text(encoding="utf-8")
    old = text.replace('"user1001"', "1001").replace('"user1002"', str(2**32 + 1002))
    assert read_single_chat(tmp_path, old).senders == read_single_chat(tmp_path, text).senders


def test_messenger_thread_files_are_merged(tmp_path):
    for name, title, seconds in (("a/1", "A", (4, 3)), ("a/2", "A", (2, 1)), ("b/1", "B", (5,))):
        rows = [
            {"sender_name": "M", "timestamp_ms": second * 1000, "content": str(second)}
            for second in seconds
        ]
        write_json(
            tmp_path / f"{name}.json", {"participants": [], "messages": rows, "title": title}
        )
    write_json(tmp_path / "comments.json", [{"name": "M", "text": {"nested": True}}])
    assert read_texts_by_title(tmp_path) == {"A": ["1", "2", "3", "4"], "B": ["5"]}


def test_discord_partitions_are_merged_and_bots_are_dropped(tmp_path):
    export = json.loads(get_export_path("discord-json").read_bytes())
    export["messages"][2]["author"]["isBot"] = True
    write_json(tmp_path / "general [part 9].json", export | {"messages": export["messages"][:4]})
    write_json(tmp_path / "general [part 10].json", export | {"messages": export["messages"][4:]})
    first, _, *rest = load_expected_rows("discord-json")
    (chat,) = read_chats(tmp_path)
    assert to_rows(chat) == [first, *rest]


def test_slack_channels_are_separate_chats(tmp_path):
    shutil.unpack_archive(get_export_path("slack-zip"), tmp_path)
    row = {"type": "message", "user": "U01BBB", "text": "see <#C01|general>", "ts": "1710000000.1"}
    write_json(tmp_path / "D0123ABCD" / "2024-03-09.json", [row])
    chats = read_texts_by_title(tmp_path)
    assert (chats["Tobin"], len(chats["general"])) == (["see #general"], 5)


@pytest.mark.parametrize(
    ("table", "senders"),
    [
        ("Type,IsSender,StrContent,StrTime,Remark\n1,1,a,{0},阿树\n1,0,b,{0},阿树", ["Me", "阿树"]),
        ("Type,IsSender,StrContent,StrTime\n1,1,a,{0}\n1,0,b,{0}\n3,0,c,{0}", ["Me", "Them"]),
        ("type_name,is_sender,talker,msg,CreateTime\ntext,1,x,a,{0}Z\ntext,0,y,b,{0}Z", ["x", "y"]),
        (
            "type_name,is_sender,talker,content,CreateTime\n"
            '文本,1,x,"{{""msg"": ""a""}}",{0}\n引用回复,0,y,"{{""msg"": ""b""}}",{0}',
            ["x", "y"],
        ),
    ],
)
def test_alternative_wechat_column_layouts_are_parsed(table, senders, tmp_path):
    time = "2024-03-13T21:05:00"
    expected = [(sender, text, time) for sender, text in zip(senders, "ab", strict=True)]
    assert to_rows(read_single_chat(tmp_path, table.format(time))) == expected
