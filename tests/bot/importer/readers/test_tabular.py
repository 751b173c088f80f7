"""CSV, JSON Lines and dialogue text, in the variants that editors and spreadsheets produce."""

from datetime import datetime

import pytest

from bot.importer.readers import read_chats
from bot.importer.readers.json_lines import parse_row
from lm.errors import UserError
from tests.bot.importer.readers.samples import (
    ALL_CASES,
    get_export_path,
    load_expected_rows,
    read_case,
    read_single_chat,
    to_rows,
)

EXPECTED_ROWS = [
    ("Jördis", "ja, bitte", "2024-03-09T09:05:00"),
    ("Malte", "a\nb", "2024-03-13T21:05:00"),
]
COMMA_TABLE = (
    'time,sender,text\n2024-03-09 09:05,Jördis,"ja, bitte"\n2024-03-13 21:05,Malte,"a\nb"\n'
)
SEMICOLON_TABLE = (
    'Author;Message;Date;Time\nJördis;ja, bitte;09.03.24;09:05\nMalte;"a\nb";13.03.24;21:05\n'
)
TABLE_VARIANTS = {
    "clean": COMMA_TABLE,
    "BOM and CRLF": "\ufeff" + COMMA_TABLE.replace("\n", "\r\n"),
    "title and empty rows": f"Our chat,,\n\n{COMMA_TABLE},,\n",
    "mixed-case header": COMMA_TABLE.replace("time,sender,text", "TIME,Sender ,Text"),
    "unquoted commas in the text": COMMA_TABLE.replace('"ja, bitte"', "ja, bitte"),
    "semicolons": "sep=;\n" + SEMICOLON_TABLE,
    "tabs": SEMICOLON_TABLE.replace(";", "\t"),
    "US dates": COMMA_TABLE.replace("2024-03-09 09:05", "3/9/2024 9:05 AM").replace(
        "2024-03-13 21:05", "3/13/2024 9:05 PM"
    ),
    "epochs": COMMA_TABLE.replace("2024-03-09 09:05", "1709975100").replace(
        "2024-03-13 21:05", "1710363900000"
    ),
    "newest first": 'text,time,from\n"a\nb",2024-03-13 21:05,Malte\n'
    '"ja, bitte",2024-03-09 09:05,Jördis',
    "JSON Lines": '\n{"Sender": "Jördis", "text": "ja, bitte", "time": "2024-03-09T09:05+02"}\n\n'
    '{"sender": "Malte", "text": "a\\nb", "time": "2024-03-13T21:05:00.5Z"}',
    "a JSON array": '[{"sender": "Jördis", "text": "ja, bitte", "time": 1709975100},\n'
    '{"sender": "Malte", "text": "a\\nb", "time": "2024-03-13 21:05"}]',
}


@pytest.mark.parametrize("variant", TABLE_VARIANTS)
def test_table_variants_yield_the_same_rows(variant, tmp_path):
    assert to_rows(read_single_chat(tmp_path, TABLE_VARIANTS[variant])) == EXPECTED_ROWS


@pytest.mark.parametrize("line_end", [b"\r\n", b"\r"])
@pytest.mark.parametrize(
    "case", [case for case in ALL_CASES if get_export_path(case).suffix not in ("", ".zip")]
)
def test_result_is_independent_of_bom_and_line_endings(case, line_end, tmp_path):
    lines = get_export_path(case).read_bytes().decode("utf-8-sig").encode().splitlines()
    (tmp_path / "export").write_bytes("\ufeff".encode() + line_end.join([*lines, b"", b""]))
    assert to_rows(*read_case(case, tmp_path / "export")) == load_expected_rows(case)


@pytest.mark.parametrize(
    "case",
    ["imessage-txt", "line-english", "kakaotalk-windows", "discord-txt", "whatsapp-markdown"],
)
def test_trailing_spaces_do_not_change_the_parsed_words(case, tmp_path):
    def split_texts(rows):
        return [(sender, text.split(), time) for sender, text, time in rows]

    padded = get_export_path(case).read_text(encoding="utf-8").replace("\n", " \n")
    assert split_texts(to_rows(read_single_chat(tmp_path, padded))) == split_texts(
        load_expected_rows(case)
    )


def test_invalid_time_error_includes_the_line_number(tmp_path):
    with pytest.raises(UserError, match='line 5: The time "soon"'):
        read_single_chat(tmp_path, COMMA_TABLE + "soon,Malte,c\n")


def test_chat_column_splits_rows_into_chats(tmp_path):
    (tmp_path / "all.csv").write_bytes(b"chat,sender,text\nhome,A,1\nwork,A,2\nhome,B,3\n")
    chats = read_chats(tmp_path / "all.csv")
    assert {chat.title: [message.text for message in chat] for chat in chats} == {
        "home": ["1", "3"],
        "work": ["2"],
    }


def test_text_is_preserved_except_for_lone_surrogates(tmp_path):
    chat = read_single_chat(tmp_path, '{"sender": "a", "text": " b\\r\\n\u2028\\ud83d "}')
    assert to_rows(chat) == [("a", " b\r\n\u2028? ", None)]


@pytest.mark.parametrize(
    ("case", "expected_indices"), [("chitchat-lf", [3, 5]), ("cornell-movie-dialogs", [3])]
)
def test_dialogue_boundaries_are_preserved(case, expected_indices):
    (chat,) = read_case(case)
    assert [index for index, message in enumerate(chat) if message.opens] == expected_indices


def test_dialogue_speaker_prefixes_are_parsed(tmp_path):
    chat = read_single_chat(tmp_path, "Mira: hi\nTobin: at 7: ok?\n\nTobin: again\nMira: yes\n")
    assert [(message.sender, message.text, message.opens) for message in chat] == [
        ("Mira", "hi", False),
        ("Tobin", "at 7: ok?", False),
        ("Tobin", "again", True),
        ("Mira", "yes", False),
    ]


def test_parse_row_accepts_blank_text_and_an_optional_time():
    assert parse_row({"sender": "Mira", "text": ""}) == ("Mira", "", None, False)
    zoned = parse_row({"sender": "Mira", "text": "hi", "time": "2024-03-13T21:05:00+02:00"})
    assert zoned.time == datetime(2024, 3, 13, 21, 5)


@pytest.mark.parametrize(
    ("row", "expected_error"),
    [
        ("hi", "needs a sender and a text"),
        ({"sender": "Mira"}, "needs a sender and a text"),
        ({"sender": "Mira", "text": ["hi"]}, "must be strings"),
        ({"sender": "Mira", "text": "hi", "time": "noon"}, '"noon" cannot be read'),
    ],
)
def test_invalid_row_raises_a_specific_error(row, expected_error):
    with pytest.raises(UserError, match=expected_error):
        parse_row(row)
