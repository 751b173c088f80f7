import random
import zipfile

import pytest

from bot.importer.readers import limits, read_chats, read_messages
from lm.errors import UserError
from tests.bot.importer.readers.samples import AUTODETECTED_CASES, get_export_path, read_single_chat

WHATSAPP_LINE = "13/03/2024, 21:05 - Mira: hi\n"
TELEGRAM_JSON = get_export_path("telegram-json-entities").read_text(encoding="utf-8")
TELEGRAM_HTML = get_export_path("telegram-html-joined").read_text(encoding="utf-8")
INVALID_INPUTS = {
    "empty": ("", "is empty"),
    "blank": (" \n\n", "is empty"),
    "binary": (random.Random(0).randbytes(5000), "not UTF-8"),
    "utf-16": (WHATSAPP_LINE.encode("utf-16"), "save it as UTF-8"),
    "latin-1": ((WHATSAPP_LINE * 9 + "café\n").encode("latin-1"), "save it as UTF-8"),
    "prose": ("\nDear diary, it rained.\n", 'line 2 reads "Dear diary, it rained."'),
    "wrapped prose": ((("It rained. " * 7 + "\n") * 5 + "\n") * 3, "no known chat format"),
    "notes": ("# Plan\n- soup\n- bread\n\n# Later\n- sleep\n", "no known chat format"),
    "another log": ("2024-03-13 21:05:07 Mira: hi\n2024-03-13 21:06:07 Tobin: a: b\n", "line 1"),
    "only notices": ("13/03/2024, 21:05 - Mira left\n", r"notices 1\).*Mira left.*Export chat"),
    "a table without text": ("time,sender\n2024-03-13,Mira\n", "columns headed sender and text"),
    "only headings": ("sender,text\n", "no text messages"),
    "truncated JSON": (TELEGRAM_JSON[:1500], r"cut short or damaged at line \d\d"),
    "JSON twice": (TELEGRAM_JSON * 2, "damaged"),
    "malformed rows": (
        TELEGRAM_JSON.replace('"date":', '"date": 5, "was":'),
        "first unreadable line is",
    ),
    "truncated character": ((WHATSAPP_LINE * 9 + "é").encode()[:-1], "cut short"),
    "truncated HTML": (TELEGRAM_HTML[:1500], "cut short"),
    "truncated CSV": ('sender,text\nMira,hi\nTobin,"and then', "line 3"),
    "truncated JSON Lines": ('{"sender": "a", "text": "b"}\n{"sender": "a", "te', "at line 2"),
    "truncated zip": (get_export_path("slack-zip").read_bytes()[:600], "zip is damaged"),
    "deep JSON": (TELEGRAM_JSON.replace('"able"', "[" * 100_000), "nested too deeply"),
    "deep HTML": (TELEGRAM_HTML.replace("I do", "<div>" * 100_000), "nested too deeply"),
    "oversized line": (WHATSAPP_LINE + "a" * 2 * limits.MAX_LINE_CHARS, "a line of over"),
    "oversized message": (WHATSAPP_LINE + "a\n" * limits.MAX_LINE_CHARS, "a message of over"),
    "oversized string": (
        '{"sender": "a", "text": "' + "a" * 2 * limits.MAX_JSON_VALUE_CHARS,
        "over",
    ),
    "half of Cornell": ("L1 +++$+++ u0 +++$+++ m0 +++$+++ ORLA +++$+++ Hi.\n", "both"),
}


@pytest.mark.parametrize("input_name", INVALID_INPUTS)
def test_invalid_file_raises_a_specific_error_without_its_path(input_name, tmp_path):
    content, expected_error = INVALID_INPUTS[input_name]
    with pytest.raises(UserError, match=expected_error) as exc_info:
        read_single_chat(tmp_path, content)
    assert str(tmp_path) not in str(exc_info.value)


def write_zip(directory, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(directory / "export.zip", "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return directory / "export.zip"


def test_zip_bomb_is_rejected(tmp_path):
    with pytest.raises(UserError, match="200 times its size"):
        read_chats(write_zip(tmp_path, {"chat.txt": WHATSAPP_LINE * 1_000_000}))


def test_zip_with_unbounded_compression_method_is_rejected(tmp_path):
    with pytest.raises(UserError, match="unpack it"):
        read_chats(write_zip(tmp_path, {"chat.txt": WHATSAPP_LINE}, zipfile.ZIP_BZIP2))


def test_encrypted_zip_is_rejected(tmp_path):
    zip_bytes = bytearray(write_zip(tmp_path, {"chat.txt": WHATSAPP_LINE}).read_bytes())
    zip_bytes[zip_bytes.index(b"PK\x01\x02") + 8] |= 1
    with pytest.raises(UserError, match="has a password"):
        read_single_chat(tmp_path, bytes(zip_bytes))


def test_media_in_a_zip_is_not_extracted(tmp_path):
    video = random.Random(0).randbytes(500_000)
    path = write_zip(tmp_path, {"chat.txt": WHATSAPP_LINE, "clip.mp4": video}, zipfile.ZIP_STORED)
    # Corrupt the video's last bytes, so that reading it to the end fails the CRC check.
    path.write_bytes(path.read_bytes().replace(video[-16:], bytes(16)))

    assert [message.text for message in read_messages(path)] == ["hi"]
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("limit", "noun"), [("MAX_MESSAGES", "messages"), ("MAX_SENDERS", "senders")]
)
def test_chat_over_a_size_limit_is_rejected(limit, noun, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(UserError, match=f"over 2 {noun}"):
        read_single_chat(tmp_path, "".join(WHATSAPP_LINE.replace("Mira", name) for name in "ABC"))


def test_missing_file_error_includes_its_name(tmp_path):
    with pytest.raises(UserError, match="no file or folder named gone"):
        read_chats(tmp_path / "gone")


def mutate_bytes(content: bytes, rng: random.Random) -> bytes:
    fragments = [b"\n", b": ", b"\xe2\x80\x8e", b"<", b'"', b"9999", b"null", b"[]", b"\\", b","]
    for _ in range(rng.randint(1, 4)):
        start, source_offset = rng.randrange(len(content)), rng.randrange(len(content))
        replacement = rng.choice(
            [b"", content[source_offset : source_offset + 30], rng.choice(fragments)]
        )
        content = content[:start] + replacement + content[start + rng.randint(0, 6) :]
    return content


@pytest.mark.parametrize(
    "case", [case for case in AUTODETECTED_CASES if get_export_path(case).is_file()]
)
def test_mutated_file_is_parsed_or_raises_user_error(case, tmp_path):
    rng = random.Random(case)
    for _ in range(25):
        (tmp_path / "export").write_bytes(mutate_bytes(get_export_path(case).read_bytes(), rng))
        try:
            messages = read_messages(tmp_path / "export")
        except UserError:
            continue
        assert all(message.text.strip() and message.sender.encode() for message in messages)
