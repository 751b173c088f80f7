"""Senders resolve to the same people across imports, renames, merges and erasure."""

import pytest

from bot.lifecycle.erasure import purge_erased_data
from bot.store.erasure import mark_forgotten
from bot.store.imports import remove_import
from bot.store.people import count_messages, link_person, merge_people, rename_person, set_excluded
from lm.errors import UserError
from tests.support.import_harness import make_conversation, strip_times

CHAT = make_conversation(60)


async def list_names(harness):
    return sorted(person.name for person in await harness.list_people())


async def test_account_id_identifies_person_despite_renamed_or_duplicate_label(harness):
    await harness.import_export(
        harness.write_telegram_export([(0, ("Sam", 1), "a"), (1, ("Sam", 2), "b")])
    )
    await harness.import_export(
        harness.write_telegram_export([(500, ("Sam", 2), "c"), (501, ("Samira", 1), "d")])
    )

    assert await harness.list_messages() == [
        ("Sam", "a"),
        ("Sam (2)", "b"),
        ("Sam (2)", "c"),
        ("Sam", "d"),
    ]
    sam = await harness.get_person("samira")
    assert (sam.name, sam.telegram_id, sam.aliases) == ("Sam", 1, ("Sam", "Samira"))


async def test_label_reused_by_another_device_creates_new_person(harness):
    await harness.import_export(CHAT)
    relabelled = [(minute, name.replace("Mira", "Aunt"), text) for minute, name, text in CHAT]
    await harness.import_export([*relabelled, (10**5, "Mira", "hello, I am new")])
    assert (await harness.list_messages())[-1] == ("Mira (2)", "hello, I am new")


async def test_rename_persists_across_imports(harness):
    await harness.import_export(CHAT)
    await rename_person(harness.db, harness.cast, await harness.get_person("Mira"), "Mum")
    await harness.import_export([(10**5, "Mira", "elsewhere")])

    assert await list_names(harness) == ["Mum", "Quill", "Tobin"]
    with pytest.raises(UserError, match="already someone called Mum"):
        await rename_person(harness.db, harness.cast, await harness.get_person("Quill"), "MUM")


async def test_merges_are_suggested_for_the_same_group_in_another_app(harness):
    await harness.import_export(make_conversation(60, names=("Mira", "Tobin", "Dad", "Zoë")))
    accounts = (("Mira", 1), ("Tobin Ash", 2), ("Gregor", 3), ("zoe_b", 4))
    summary = await harness.import_export(
        harness.write_telegram_export(make_conversation(60, 1, accounts))
    )

    assert summary.merges == [("Gregor", "Dad"), ("Tobin Ash", "Tobin"), ("zoe_b", "Zoë")]
    assert 'soundalike people merge "Gregor" "Dad"' in summary.format_text()
    assert len(await harness.list_people()) == 7


async def test_merge_keeps_target_id_and_combines_aliases_links_and_messages(harness):
    await harness.import_export([(0, "Tobin", "a")])
    await harness.import_export(harness.write_telegram_export([(500, ("T. Ash", 2), "b")]))
    target = await harness.get_person("Tobin")
    await merge_people(harness.db, harness.cast, await harness.get_person("T. Ash"), target)
    await harness.import_export([(900, "T. Ash", "c"), (901, "Tobin", "d")])

    (person,) = await harness.list_people()
    assert (person.id, person.telegram_id, person.aliases) == (target.id, 2, ("Tobin", "T. Ash"))
    assert await count_messages(harness.db, harness.cast) == {target.id: 4}


async def test_telegram_link_is_unique_and_used_by_later_imports(harness):
    await harness.import_export(CHAT)
    await link_person(harness.db, harness.cast, await harness.get_person("Mira"), 77)
    summary = await harness.import_export(
        harness.write_telegram_export([(10**5, ("MV", 77), "hi")])
    )

    assert summary.recognised == {"MV": "Mira"}
    with pytest.raises(UserError, match="belongs to Mira"):
        await link_person(harness.db, harness.cast, await harness.get_person("Quill"), 77)


async def test_exclusion_applies_under_another_label(harness):
    await harness.import_export(CHAT[:40])
    first_sender = CHAT[0][1]
    await set_excluded(harness.db, await harness.get_person(first_sender), True)
    await harness.import_export(
        [(minute, name.replace(first_sender, "Boss"), text) for minute, name, text in CHAT]
    )

    assert await harness.list_messages() == [
        line for line in strip_times(CHAT) if line[0] != first_sender
    ]
    assert await harness.list_conversation_starts() == [0]
    await set_excluded(harness.db, await harness.get_person("Boss"), False)
    assert await harness.list_messages() == strip_times(CHAT)


async def test_exclusion_persists_after_merge_and_import_removal(harness):
    await harness.import_export(CHAT)
    await set_excluded(harness.db, await harness.get_person("Quill"), True)
    quill, tobin = await harness.get_person("Quill"), await harness.get_person("Tobin")
    await merge_people(harness.db, harness.cast, quill, tobin)
    await remove_import(harness.db, harness.cast, 1)
    await harness.import_export(CHAT)
    assert {name for name, _ in await harness.list_messages()} == {"Mira"}


@pytest.mark.parametrize("spelling", ["zoë", "Zoe\u0308", "Zo\u200bë", "ＺＯË", "Zoë\ufe0f"])
async def test_unicode_variants_of_name_resolve_to_one_person(harness, spelling):
    await harness.import_export([(0, "Zoë", "a"), (1, spelling, "b"), (2, "Zoe", "c")])
    await mark_forgotten(harness.db, harness.cast, await harness.get_person(spelling.upper()))
    await harness.import_export([(10**5, spelling.lower(), "d")])
    assert await list_names(harness) == ["Zoe", "Zoë"] and await harness.list_messages() == [
        ("Zoe", "c")
    ]


async def test_accounts_distinguish_names_that_differ_only_in_case(harness):
    await harness.import_export(
        harness.write_telegram_export([(0, ("sam", 1), "a"), (1, ("Sam", 2), "b")])
    )
    assert await list_names(harness) == ["Sam (2)", "sam"]


async def test_names_and_links_persist_after_import_removal(harness):
    await harness.import_export(CHAT)
    await rename_person(harness.db, harness.cast, await harness.get_person("Mira"), "Mum")
    await link_person(harness.db, harness.cast, await harness.get_person("Mum"), 77)
    before = await harness.list_people(), await harness.get_history()
    await remove_import(harness.db, harness.cast, 1)
    assert await harness.list_people() == before[0]
    await harness.import_export(CHAT)
    assert (await harness.list_people(), await harness.get_history()) == before


async def test_phone_or_email_label_gets_placeholder_name(harness):
    chat = make_conversation(60, names=("Mira", "+44 7700 900123", "ann@example.org"))
    await harness.import_export(chat)
    await harness.import_export([(10**5, "+44 7700 900123", "later")])
    assert await list_names(harness) == ["Mira", "Unnamed friend", "Unnamed friend (2)"]
    assert (await harness.list_messages())[-1][0] == (
        await harness.get_person("+44 7700 900123")
    ).name


async def test_import_never_stores_text_of_forgotten_person_under_any_label(harness):
    chat = [
        (minute, name, f"{text} {name[::-1]}") for minute, name, text in make_conversation(3000)
    ]
    await harness.import_export(chat[:2000])
    await mark_forgotten(harness.db, harness.cast, await harness.get_person("Mira"))
    await purge_erased_data(harness.db)
    relabelled = [(minute, name.replace("Mira", "Aunt"), text) for minute, name, text in chat]
    for export in relabelled, chat, [(10**7, "Aunt", "alone ariM")]:
        await harness.import_export(export)
        files = harness.db.file.parent.glob("soundalike.db*")
        assert not any(b"ariM" in file.read_bytes() for file in files)
    assert await harness.list_messages() == [
        line for line in strip_times(chat) if line[0] != "Mira"
    ]

    mira, tobin = await harness.get_person("Aunt"), await harness.get_person("Tobin")
    with pytest.raises(UserError, match="cannot be undone"):
        await set_excluded(harness.db, mira, False)
    with pytest.raises(UserError, match="forget both"):
        await merge_people(harness.db, harness.cast, mira, tobin)
