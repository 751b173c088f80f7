"""Another export of a chat adds only its new messages; different chats remain separate."""

import random
from datetime import timedelta

import pytest

from bot.importer.readers import DateOrder
from bot.store.imports import list_imports
from tests.support.import_harness import START, make_conversation, strip_times

CHAT = make_conversation(200)
OTHER_DEVICE_LABELS = {"Mira": "Mum", "Tobin": "Quill", "Quill": "+44 7700 900456"}


def convert_to_other_device(lines, offset_minutes):
    return [
        (minute + offset_minutes, OTHER_DEVICE_LABELS[sender], text)
        for minute, sender, text in lines
    ]


async def test_import_is_idempotent(harness):
    await harness.import_export(CHAT)
    summary = await harness.import_export(CHAT)

    assert "Added 0 new messages; 200 already in the history." in summary.format_text()
    assert await harness.list_messages() == strip_times(CHAT)
    assert len(await list_imports(harness.db, harness.cast)) == 1


@pytest.mark.parametrize("seed", range(12))
async def test_overlapping_exports_from_two_devices_merge_into_one_chat(harness, seed):
    rng, chat = random.Random(seed), make_conversation(200, seed)
    start, end = rng.randint(0, 80), rng.randint(110, 199)
    first, second = rng.sample([chat[:end], chat[start:]], 2)
    await harness.import_export(first)
    summary = await harness.import_export(
        convert_to_other_device(second, rng.choice([0, 60, -300, 345, -780]))
    )

    assert (summary.added, summary.new_people) == (200 - len(first), [])
    assert summary.recognised["Mum"] == "Mira"
    assert await harness.list_messages() == strip_times(chat)
    assert await harness.list_conversation_starts() == [0]
    times = [message.time for message in (await harness.get_history()).messages]
    assert times == [START + timedelta(minutes=minute) for minute, _, _ in chat]


async def test_alignment_tolerates_dst_shift_and_clock_skew(harness):
    await harness.import_export(CHAT[:190])
    later = convert_to_other_device(CHAT[:120], 330) + convert_to_other_device(CHAT[120:], 270)
    summary = await harness.import_export(
        [(minute + (sender == "Mum"), sender, text) for minute, sender, text in later]
    )
    assert summary.added == 10


async def test_identical_messages_in_one_minute_are_preserved(harness):
    lines = [(0, "Mira", "soup?"), (1, "Tobin", "ok"), (1, "Tobin", "ok"), (1, "Tobin", "ok")]
    for length in (2, 3, 3, 4, 4):
        await harness.import_export(lines[:length])
        assert await harness.list_messages() == strip_times(lines[:length])


async def test_identical_text_in_one_minute_does_not_merge_speakers(harness):
    shared = [(1, "Quill", "ok"), (2, "Mira", "good"), (3, "Tobin", "see you"), (4, "Mira", "bye")]
    await harness.import_export([(1, "Tobin", "ok"), *shared])
    await harness.import_export([*shared, (9, "Quill", "I am late")])
    assert (await harness.list_messages())[5:] == [("Quill", "I am late")]


async def test_repeated_imports_insert_missing_messages_in_order(harness):
    chat = [(minute * 7, "MTQ"[minute % 3], f"line {minute}") for minute in range(64)]
    for step in (8, 4, 2, 1):
        await harness.import_export(chat[::step])
    assert await harness.list_messages() == strip_times(chat)


async def test_edited_message_is_not_duplicated(harness):
    await harness.import_export([*CHAT[:20], (9000, "Mira", "see you at sex")])
    summary = await harness.import_export(
        [*CHAT[:20], (9000, "Mira", "see you at six"), (9001, "Mira", "!")]
    )
    assert summary.added == 1


async def test_export_overlapping_two_stored_chats_adds_no_duplicates(harness):
    for part in (CHAT[:50], CHAT[100:130], CHAT):
        await harness.import_export(part)
    assert sorted(await harness.list_messages()) == sorted(strip_times(CHAT))


async def test_concurrent_chats_of_same_people_are_not_interleaved(harness):
    other = make_conversation(150, seed=1)
    await harness.import_export(CHAT)
    await harness.import_export(other)

    earlier, later = sorted((CHAT, other), key=lambda lines: lines[-1][0])
    assert await harness.list_messages() == strip_times(earlier + later)
    assert await harness.list_conversation_starts() == [0, len(earlier)]


async def test_broadcast_messages_do_not_merge_chats(harness):
    broadcast = [(minute, "Mira", f"party news {minute}") for minute in range(5)]
    await harness.import_export([*broadcast, (6, "Tobin", "coming")])
    summary = await harness.import_export([*broadcast, (6, "Quill", "cannot")])
    assert (summary.added, summary.new_people) == (6, ["Quill"])


async def test_identical_text_on_another_day_is_added(harness):
    await harness.import_export(CHAT[:5])
    summary = await harness.import_export([(minute + 24 * 60, *rest) for minute, *rest in CHAT[:5]])
    assert summary.added == 5


async def test_undated_exports_are_deduplicated(harness):
    for part in (CHAT[50:120], CHAT[:100], CHAT[90:], CHAT):
        await harness.import_export(harness.write_undated_export(part))
    assert await harness.list_messages() == strip_times(CHAT)
    assert (
        await harness.import_export(harness.write_undated_export(make_conversation(50, seed=1)))
    ).added == 50


async def test_export_with_account_ids_links_existing_people(harness):
    lines = [
        (minute, (name, 1 + len(name)), text) for minute, name, text in CHAT[:30] if name != "Quill"
    ]
    await harness.import_export([(minute, name, text) for minute, (name, _), text in lines])
    summary = await harness.import_export(harness.write_telegram_export(lines))
    assert (summary.added, (await harness.get_person("Mira")).telegram_id) == (0, 5)


@pytest.mark.parametrize("explicit_first", [False, True])
async def test_explicit_date_order_corrects_guessed_order(harness, explicit_first):
    export = harness.write_file(
        "".join(f"3/{day}/24, 10:00 - Mira: day {day}\n" for day in (4, 4, 4))
    )
    for order in sorted([None, DateOrder.MDY], key=bool, reverse=explicit_first):
        await harness.import_export(export, date_order=order)
    days = [message.time.date().isoformat() for message in (await harness.get_history()).messages]
    assert days == ["2024-03-04"] * 3
