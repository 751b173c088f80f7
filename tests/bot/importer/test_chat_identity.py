"""Two different chats never merge, even if the same text was sent to both."""

import json
from datetime import timedelta

import pytest

from bot.importer.pipeline import import_into_cast
from tests.support.import_harness import START, make_conversation

USER_IDS = {"Mira": 1, "Tobin": 2, "Quill": 3}
SHARED = make_conversation(40, names=("Mira", "Tobin"))
SECRET = (-500, "Tobin", "a secret")


def make_telegram_chat(lines, chat_id, chat_type="private_group", first_rows=()):
    rows = [
        {
            "date": (START + timedelta(minutes=minute)).isoformat(),
            "from": name,
            "from_id": f"user{USER_IDS[name]}",
            "text": text,
        }
        for minute, name, text in lines
    ]
    return {"name": "Soup", "type": chat_type, "id": chat_id, "messages": [*first_rows, *rows]}


def count_chats(harness):
    return len(harness.fetch_rows("SELECT DISTINCT chat FROM imports"))


@pytest.mark.parametrize("selections", [[["1", "2"]], [["1"], ["2"]]])
async def test_chats_of_a_telegram_account_never_merge(harness, selections):
    chats = [
        make_telegram_chat([SECRET, *SHARED], 2, "personal_chat"),
        make_telegram_chat(SHARED, 50),
    ]
    export = harness.write_file(json.dumps({"about": "", "chats": {"list": chats}}))
    for selectors in selections:
        await harness.import_export(export, chats=selectors)
    assert (count_chats(harness), len(await harness.list_messages())) == (2, 81)


async def test_separate_exports_with_different_ids_never_merge(harness):
    for chat_id in 50, 51:
        await harness.import_export(
            harness.write_file(json.dumps(make_telegram_chat(SHARED, chat_id)))
        )
    assert count_chats(harness) == 2


@pytest.mark.parametrize("chat_type", ["private_group", "personal_chat"])
@pytest.mark.parametrize("parts", [(SHARED[:20], SHARED[20:]), (SHARED[20:], SHARED[:20])])
async def test_exports_with_the_same_id_merge_without_overlap(harness, chat_type, parts):
    for lines in parts:
        export = harness.write_file(json.dumps(make_telegram_chat(lines, 2, chat_type)))
        await harness.import_export(export)
    assert count_chats(harness) == 1
    history = await harness.get_history(None)
    expected = [(START + timedelta(minutes=minute), text) for minute, _, text in SHARED]
    assert [(message.time, message.text) for message in history.messages] == expected


async def test_private_chats_with_one_sender_stay_separate_without_overlap(harness):
    for line in SECRET, (0, "Tobin", "hello"):
        export = harness.write_file(json.dumps(make_telegram_chat([line], 2, "personal_chat")))
        await harness.import_export(export)
    assert count_chats(harness) == 2


MIGRATION = {"type": "service", "action": "migrate_from_group", "actor": "Soup"}


@pytest.mark.parametrize(
    "chats",
    [
        [
            make_telegram_chat(SHARED[:30], 2, "personal_chat"),
            make_telegram_chat(SHARED, 1, "personal_chat"),
        ],
        [
            make_telegram_chat(SHARED[:30], 50),
            make_telegram_chat(SHARED, 900, "private_supergroup", [MIGRATION]),
        ],
    ],
    ids=["other side of a private chat", "group converted to a supergroup"],
)
async def test_telegram_chat_with_a_changed_id_merges(harness, chats):
    for chat in chats:
        await harness.import_export(harness.write_file(json.dumps(chat)))
    assert (count_chats(harness), len(await harness.list_messages())) == (1, 40)


def write_table(harness, lines_by_title):
    rows = [
        f"{title},{START + timedelta(minutes=minute)},{name},{text}\n"
        for title, lines in lines_by_title.items()
        for minute, name, text in lines
    ]
    return harness.write_file("chat,time,sender,text\n" + "".join(rows))


@pytest.mark.parametrize("selections", [[["private", "club"]], [["private"], ["club"]]])
async def test_chats_of_one_export_without_ids_never_merge(harness, selections):
    export = write_table(harness, {"private": [SECRET, *SHARED], "club": SHARED})
    for selectors in selections:
        await harness.import_export(export, chats=selectors)
    assert count_chats(harness) == 2


async def test_two_exports_of_one_account_merge_chat_by_chat(harness):
    paths = [
        write_table(harness, {"private": [SECRET, *SHARED[:end]], "club": SHARED[:end]})
        for end in (30, 40)
    ]
    await import_into_cast(harness.db, harness.cast.name, paths, all_chats=True)
    assert (count_chats(harness), len(await harness.list_messages())) == (2, 81)


@pytest.mark.parametrize("line_count", [3, 30])
@pytest.mark.parametrize(
    "group_lines",
    [[], [(40, "Tobin", "nice")], [(31, "Tobin", "ok"), (40, "Quill", "nice")]],
    ids=["nothing else", "same members", "same answer"],
)
async def test_forwarded_paragraph_does_not_merge_chats(harness, line_count, group_lines):
    paragraph = [(index, "Mira", f"recipe step {index}") for index in range(line_count)]
    await harness.import_export([SECRET, *paragraph, (31, "Tobin", "ok")])
    await harness.import_export([*paragraph, *group_lines])
    assert count_chats(harness) == 2


async def test_exports_of_a_chat_with_one_speaker_merge(harness):
    notes = [(day * 1440, "Mira", f"note {day}") for day in range(30)]
    for lines in notes[:20], notes[10:]:
        await harness.import_export(lines)
    assert (count_chats(harness), len(await harness.list_messages())) == (1, 30)
