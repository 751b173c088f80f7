import random

import pytest

from bot.importer.readers import DateOrder
from bot.importer.readers.times.locale_names import LOCALES
from lm.errors import UserError
from tests.bot.importer.readers.samples import read_single_chat, to_rows
from tests.bot.importer.readers.whatsapp_generator import generate_export


@pytest.mark.parametrize("locale", [*LOCALES.split(), "en_GB", "en_CA", "en_IN", "ar_EG", "es_419"])
def test_generated_export_round_trips_in_each_locale(locale, tmp_path):
    for seed in range(4):
        text, rows = generate_export(locale, random.Random(f"{locale} {seed}"))
        assert to_rows(read_single_chat(tmp_path, text)) == rows, text[:200]


@pytest.mark.parametrize(
    "header",
    [
        "13.03.24 21:05 - ",
        "13-03-2024 21:05 - ",
        "2024-03-13, 9:05 p.m. - ",
        "13/3/2024 9:05 p.\xa0m. - ",
        "13.3.2024 klo 21.05 - ",
        "13. 3. 2024. 21:05:00 - ",
        "۲۰۲۴/۳/۱۳، ۲۱:۰۵ - ",
        "۱۴۰۲/۱۲/۲۳، ۲۱:۰۵ - ",
        "[3/9/1445 AH, 21:05:00] ",
        "2024/03/13 午後9:05 - ",
        "2024/3/13 晚上9:05 - ",
        "113/3/13 下午9:05 - ",
        "[2024-03-13 오후 9:05:00] ",
        "24/3/13 PM 9:05 - ",
        "[3/13/24 21.05.00] ",
        "[13.03.24, 9:05:00 PM] ",
        "[21:05:00, 3/13/24] ",
        "[R6/03/13 21:05:00] ",
        "13/3/67 21:05 น. - ",
        "13/03/2024, 9:05 da noite - ",
        "13 Mar 2024, 21:05 - ",
    ],
)
def test_header_variants_are_parsed(header, tmp_path):
    chat = read_single_chat(
        tmp_path, f"{header}Mira: hi\n", DateOrder.DMY if "AH" in header else None
    )
    assert to_rows(chat) == [("Mira", "hi", "2024-03-13T21:05:00")]


def test_header_without_a_year_yields_no_time(tmp_path):
    assert to_rows(read_single_chat(tmp_path, "13 Sep 21:05 - Mira: hi\n")) == [
        ("Mira", "hi", None)
    ]


def get_iso_dates(chat):
    return [message.time.date().isoformat() for message in chat]


def make_export_text(*dates):
    return "".join(f"{date}, 10:00 - Mira: hi\n" for date in dates)


def test_one_unambiguous_date_determines_the_order_for_the_file(tmp_path):
    chat = read_single_chat(tmp_path, make_export_text(*["01/02/2024"] * 20_000, "01/13/2024"))
    assert (get_iso_dates(chat)[0], chat.notes) == ("2024-01-02", [])


def test_ambiguous_date_order_adds_a_note_and_can_be_overridden(tmp_path):
    text = make_export_text("01/02/2024", "02/02/2024")
    inferred, explicit = (
        read_single_chat(tmp_path, text),
        read_single_chat(tmp_path, text, DateOrder.MDY),
    )

    assert get_iso_dates(inferred) == ["2024-02-01", "2024-02-02"]
    assert "day/month/year was assumed" in inferred.notes[0]
    assert "--date-order mdy" in inferred.notes[0]
    assert (get_iso_dates(explicit), explicit.notes) == (["2024-01-02", "2024-02-02"], [])


def test_date_that_is_invalid_in_the_explicit_order_is_rejected(tmp_path):
    with pytest.raises(UserError, match="13/2/2024 is not month/day/year"):
        read_single_chat(tmp_path, make_export_text("13/02/2024"), DateOrder.MDY)


def test_leading_two_digit_year_is_inferred_from_the_date_sequence(tmp_path):
    chat = read_single_chat(tmp_path, make_export_text("24/03/13", "24/03/14", "24/03/20"))
    assert get_iso_dates(chat) == ["2024-03-13", "2024-03-14", "2024-03-20"]


@pytest.mark.parametrize(
    "pasted_line",
    [
        "[14/03/2024, 09:00:00] Tobin: from an iPhone",
        "2024-04-06 07:15 - platform 2",
        "14/04/2024 10:00 sharp - bring cups",
        "45/45/2024, 10:00 - Tobin: no such day",
        "14/04/2024, 77:00 - Tobin: no such hour",
    ],
)
def test_header_like_line_remains_in_the_enclosing_message(pasted_line, tmp_path):
    chat = read_single_chat(
        tmp_path,
        make_export_text("13/03/2024") + f"{pasted_line}\n" + make_export_text("15/03/2024"),
    )
    assert [message.text for message in chat] == [f"hi\n{pasted_line}", "hi"]


def test_mixed_date_formats_add_a_note(tmp_path):
    chat = read_single_chat(tmp_path, make_export_text(*["13/03/2024"] * 60, *["14.03.24"] * 30))
    assert "30 lines start with another style" in chat.notes[0]


def test_unknown_day_period_adds_a_note(tmp_path):
    chat = read_single_chat(tmp_path, "13/03/2024, 9:05 blorp - Mira: hi\n")
    assert "blorp" in chat.notes[0]


def test_truncated_header_is_excluded_from_message_text(tmp_path):
    chat = read_single_chat(tmp_path, make_export_text("13/03/2024") + "14/03/2024, 1")
    assert [message.text for message in chat] == ["hi"]
    assert "cut short" in chat.notes[0]
