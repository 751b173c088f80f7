"""Sender identification: name variants are merged, and message text creates no false senders."""

import pytest

from bot.importer.readers import read_chats
from tests.bot.importer.readers.samples import get_export_path, read_single_chat


def read_whatsapp_lines(directory, *lines):
    """Read `lines` as a WhatsApp export. An undated line gets its index as the minute."""
    timestamped_lines = [
        line if line[0].isdigit() else f"13/03/2024, 21:{minute:02} - {line}"
        for minute, line in enumerate(lines)
    ]
    return read_single_chat(directory, "\n".join(timestamped_lines))


def get_sender_text_pairs(chat):
    return [(message.sender, message.text) for message in chat]


@pytest.mark.parametrize(
    ("name", "variant"),
    [
        ("Zoë", "Zoe\u0308"),
        ("한별", "\u1112\u1161\u11ab\u1107\u1167\u11af"),
        ("Mira", "Mi\u200bra\u2060"),
        ("Mira", "Mi\u200dra"),
        ("Mira", "Ｍｉｒａ"),
        ("علی\u200cرضا", "علیرضا"),
        ("👩\u200d🔬 Bee ❤\ufe0f", "👩\u200d🔬 Bee ❤"),
    ],
)
def test_visually_identical_names_are_one_sender(name, variant, tmp_path):
    assert get_sender_text_pairs(read_whatsapp_lines(tmp_path, f"{name}: a", f"{variant}: b")) == [
        (name, "a"),
        (name, "b"),
    ]


@pytest.mark.parametrize("case", ["imessage-txt", "signal-export-markdown", "whatsapp-markdown"])
def test_me_option_renames_the_owner(case):
    (unnamed,), (named,) = (
        read_chats(get_export_path(case)),
        read_chats(get_export_path(case), me="Zoë"),
    )
    assert "--me NAME" in unnamed.notes[0]
    assert get_sender_text_pairs(named) == [
        ("Zoë" if sender in ("Me", "You") else sender, text)
        for sender, text in get_sender_text_pairs(unnamed)
    ]
    assert not named.notes


def test_renamed_owner_is_merged_with_an_existing_sender():
    (chat,) = read_chats(get_export_path("whatsapp-markdown"), me="Tobin")
    assert [sender.label for sender in chat.senders] == ["Tobin", "Mira Voss"]


@pytest.mark.parametrize(
    "pasted_lines",
    [
        ["02/01/2024, 09:12 - Landlord: rent is due"],
        ["13/03/2024, 20:12 - Landlord: rent is due", "13/03/2024, 20:13 - Mira: I know"],
        ["13/03/2024, 08:00 - Tobin: I will pay"],
    ],
)
def test_pasted_headers_remain_in_the_enclosing_message(pasted_lines, tmp_path):
    chat = read_whatsapp_lines(
        tmp_path, "13/03/2024, 08:00 - Tobin: I will pay", "Mira: look", *pasted_lines, "Tobin: oh"
    )
    assert get_sender_text_pairs(chat)[1:] == [
        ("Mira", "\n".join(["look", *pasted_lines])),
        ("Tobin", "oh"),
    ]
    assert "look pasted" in chat.notes[0]


@pytest.mark.parametrize(
    ("delayed_line", "expects_note"),
    [
        ("13/03/2024, 20:58 - Quill: hi", False),
        ("13/03/2024, 20:05 - Tobin: hi", False),
        ("01/03/2024, 20:05 - Tobin: hi", True),
    ],
)
def test_possibly_delayed_message_remains_a_separate_message(delayed_line, expects_note, tmp_path):
    chat = read_whatsapp_lines(tmp_path, "Mira: look", delayed_line, "Tobin: oh")
    assert [text for _, text in get_sender_text_pairs(chat)] == ["look", "hi", "oh"]
    assert ["cannot tell" in note for note in chat.notes] == [True] * expects_note


def test_name_with_a_colon_is_not_truncated(tmp_path):
    chat = read_whatsapp_lines(
        tmp_path,
        "Mira added Dr: Who",
        "Dr: Who: run",
        "Mira: ask Dr: Who",
        "Dr: Who: <Media omitted>",
        "Dr: Who: note: now",
        "Dr: Who left",
    )
    assert get_sender_text_pairs(chat) == [
        ("Dr: Who", "run"),
        ("Mira", "ask Dr: Who"),
        ("Dr: Who", "note: now"),
    ]
    assert '"Dr: Who" was read as one name' in chat.notes[0]


def test_addressee_prefix_is_not_part_of_the_sender_name(tmp_path):
    chat = read_whatsapp_lines(tmp_path, "Mira Voss: hi", "Tobin: Mira: hi", "Tobin: Mira: bye")
    assert (get_sender_text_pairs(chat)[1:], chat.notes) == (
        [("Tobin", "Mira: hi"), ("Tobin", "Mira: bye")],
        [],
    )


def test_ambiguous_colon_name_adds_a_note(tmp_path):
    chat = read_whatsapp_lines(tmp_path, "Dr: Who: run", "Mira: PS: a", "Mira: PS: b", "Mira: c")
    assert get_sender_text_pairs(chat)[:2] == [("Dr", "Who: run"), ("Mira", "PS: a")]
    assert len(chat.notes) == 1
    assert '"Dr: Who" may be one name' in chat.notes[0]
