"""Importing an export deletes the duplicates among a group's live (/learn) messages."""

import pytest

from bot.epoch import parse_iso_time
from bot.importer.fingerprint import compute_digest
from bot.store import live_imports
from bot.store.chats import Chat
from bot.store.erasure import erase_consent_and_messages
from bot.store.memories import read_messages
from bot.store.people import link_person
from bot.store.profiles import SentenceRef, add_exclusions, read_exclusions
from tests.support.import_harness import START, make_conversation, strip_times

GROUP = Chat(-5)
USER_IDS = {"Mira": 1, "Tobin": 2, "Quill": 3}
LINES = make_conversation(90)


async def record_live_messages(harness, lines, name, utc_offset_minutes=0):
    """Record consent for `name` only, then store `lines` as live messages in UTC."""
    db, cast, user_id = harness.db, harness.cast, USER_IDS[name]
    await live_imports.enable_live_import(db, cast, GROUP, "Group", 0)
    live = await live_imports.find_live_import(db, cast, GROUP.chat_id)
    await live_imports.record_consent(db, cast, live, GROUP.chat_id, user_id, name)
    async with db.begin_write() as connection:
        for minute, sender, text in lines:
            time = parse_iso_time(START.isoformat()) + 60 * (minute - utc_offset_minutes)
            message = live_imports.LiveMessage(time, time, compute_digest(text), text)
            await live_imports.add_live_message(
                connection, GROUP.chat_id, USER_IDS[sender], message
            )


@pytest.mark.parametrize(
    ("live_count", "utc_offset_minutes", "has_accounts"),
    [(1, 0, True), (60, 345, True), (60, -480, False)],
)
async def test_export_does_not_duplicate_live_messages(
    harness, live_count, utc_offset_minutes, has_accounts
):
    def make_export(lines):
        with_ids = [(minute, (name, USER_IDS[name]), text) for minute, name, text in lines]
        return harness.write_telegram_export(with_ids) if has_accounts else lines

    await harness.import_export(make_export(LINES[:30]))
    name = LINES[30][1]
    await record_live_messages(harness, LINES[30 : 30 + live_count], name, utc_offset_minutes)
    message_count = len(await harness.list_messages())
    assert message_count == 30 + sum(sender == name for _, sender, _ in LINES[30 : 30 + live_count])
    await harness.import_export(make_export(LINES), provisional=True)
    assert len(await harness.list_messages()) == message_count  # a preview changes nothing
    await harness.import_export(make_export(LINES))
    assert await harness.list_messages() == strip_times(LINES)


async def test_live_message_absent_from_export_remains_until_consent_is_withdrawn(harness):
    await harness.import_export(LINES[:30])
    await link_person(harness.db, harness.cast, await harness.get_person("Mira"), USER_IDS["Mira"])
    await record_live_messages(harness, [*LINES[30:], (10**6, "Mira", "ok")], "Mira")
    await harness.import_export(LINES)
    assert await harness.list_messages() == [*strip_times(LINES), ("Mira", "ok")]
    await erase_consent_and_messages(harness.db, USER_IDS["Mira"], GROUP.chat_id)
    assert await harness.list_messages() == strip_times(LINES)


async def test_deleted_profile_line_stays_deleted_when_export_replaces_its_message(harness):
    db, cast = harness.db, harness.cast
    await harness.import_export(LINES[:30])
    await record_live_messages(harness, LINES[30:31], LINES[30][1])
    _, (*_, live_message) = await read_messages(db, cast)
    await add_exclusions(db, cast, [SentenceRef(live_message.id, 0)])
    await harness.import_export(LINES)
    _, messages = await read_messages(db, cast)
    assert len(messages) == len(LINES) and messages[30].text == live_message.text
    assert await read_exclusions(db) == {SentenceRef(messages[30].id, 0)}
