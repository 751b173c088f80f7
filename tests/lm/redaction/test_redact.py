import random
import re

import pytest

from lm.redaction import REDACTION_MARK, Redactor, is_contact_detail
from tests.lm.redaction.samples import KEYWORD_CASES, NON_SECRET_TEXTS, SECRETS, make_random_string
from tests.lm.redaction.sentences import (
    HEURISTIC_CASES,
    IP_ADDRESSES,
    NEAR_MISS_TEXTS,
    STREET_ADDRESSES,
)

REDACTOR = Redactor()


@pytest.mark.parametrize("secret", SECRETS, ids=range(len(SECRETS)))
def test_redacts_exact_secret_span(secret):
    for template in ("{}", "use {} then", "Вот ({}), держи.", "给你{}，谢谢", "\u202a{}\u202c"):
        assert REDACTOR.find_secrets(template.format(secret)) == [secret]
        assert REDACTOR.redact(template.format(secret)) == template.format(REDACTION_MARK)


@pytest.mark.parametrize("case", KEYWORD_CASES + STREET_ADDRESSES + IP_ADDRESSES + HEURISTIC_CASES)
def test_redacts_only_secret_in_sentence(case):
    assert REDACTOR.redact(re.sub("[«»]", "", case)) == re.sub("«.*?»", REDACTION_MARK, case)


@pytest.mark.parametrize("text", NON_SECRET_TEXTS + NEAR_MISS_TEXTS)
def test_non_secret_text_is_unchanged(text):
    assert REDACTOR.redact(text) == text


def test_number_span_excludes_adjacent_date_and_time():
    assert REDACTOR.find_secrets("12.04.2031 202 555 0143 10:30") == ["202 555 0143"]


def test_url_span_excludes_trailing_cjk_text():
    assert REDACTOR.redact("看https://example.org/a很好") == f"看{REDACTION_MARK}很好"


def test_redacts_long_random_strings():
    assert {REDACTOR.redact(make_random_string(40, seed=seed)) for seed in range(200)} == {
        REDACTION_MARK
    }


@pytest.mark.parametrize(
    ("term", "text", "expected_secrets"),
    [
        ("Elm Road", "ELM\n road, elm roads, Helm Road", ["ELM\n road"]),
        ("Пётр", "петр и Петрович", ["петр"]),
        ("北京路", "我住北京路旁边", ["北京路"]),
        ("Acme", "在acme上班 acme_docs acme2", ["acme", "acme"]),
        ("Straße", "STRASSE", ["STRASSE"]),
        ("Zoé", "İ Zoe\u0301 Zoe", ["Zoe\u0301"]),
        ("राम", "राम रामायण", ["राम"]),
        ("c++ (x)", "c++ (x) ccc x", ["c++ (x)"]),
        (" ", "a b", []),
        (REDACTION_MARK, f"a {REDACTION_MARK}", []),
    ],
)
def test_terms_match_whole_words_case_insensitively(term, text, expected_secrets):
    assert Redactor([term]).find_secrets(text) == expected_secrets


def test_overlapping_terms_merge_into_one_span():
    redactor = Redactor(["Ann", "Ann Lee", "Lee Road"])
    assert redactor.find_secrets("Ann Lee Road, Ann Leeds") == ["Ann Lee Road", "Ann"]


def test_redacts_secret_exposed_by_previous_pass():
    assert Redactor(["ann"]).find_secrets(f"{REDACTION_MARK} ann2025550143") == [
        "ann",
        "2025550143",
    ]


def test_redaction_is_idempotent_and_preserves_other_text():
    rng, redactor = random.Random(0), Redactor(["elm road"])
    fragments = [
        *SECRETS,
        *KEYWORD_CASES,
        *NON_SECRET_TEXTS,
        REDACTION_MARK,
        "elm road",
        "password",
        "is",
        "İ",
        "\ud800",
    ]
    fragments += [
        re.sub("[«»]", "", case) for case in STREET_ADDRESSES + IP_ADDRESSES + HEURISTIC_CASES
    ]
    for _ in range(400):
        text = rng.choice(["", " ", ":", "\n"]).join(rng.choices(fragments, k=4))
        redacted = redactor.redact(text)
        assert redactor.redact(redacted) == redacted
        if REDACTION_MARK not in text:
            segments, find_secrets = (
                redacted.split(REDACTION_MARK),
                [*redactor.find_secrets(text), ""],
            )
            assert "".join(a + b for a, b in zip(segments, find_secrets, strict=True)) == text


@pytest.mark.parametrize("unit", ["a", ".", "a.", "a@", "a-", " ", "(", "密"])
def test_long_input_avoids_quadratic_backtracking(unit):
    """A regex with quadratic run time would take minutes on this input."""
    line = unit * (100_000 // len(unit))
    assert REDACTOR.redact(f"{line} ann@example.org") == f"{line} {REDACTION_MARK}"


@pytest.mark.parametrize("unit", ["a-", "A ", "1 Aa ", "a1", "a1 ", "(", "fe80:", "а-", "Aa1! "])
def test_street_patterns_avoid_quadratic_backtracking(unit):
    line = unit * (30_000 // len(unit))
    prefilter_triggers = "a1 box 1, no weg 1 am calle ул кв address 1aa"
    assert REDACTOR.redact(f"{line}; {prefilter_triggers}; 42 Elm St").endswith(
        f"; {REDACTION_MARK}"
    )


@pytest.mark.parametrize("name", ["mike1987", "xX_Sniper99_Xx", "Gr33nhouse", "Maria 2nd Floor"])
def test_nickname_is_not_redacted(name):
    assert REDACTOR.redact(name) == name


@pytest.mark.parametrize(
    "name", ["+44 7700 900123", "\u202a+1 (202) 555\u20110143\u202c", "٠٥٥٥٥٥٠١٤٣", "a@example.org"]
)
def test_is_contact_detail_accepts_phone_numbers_and_emails(name):
    assert is_contact_detail(name)


@pytest.mark.parametrize("name", ["Ann", "", "007", "@ann", "Ann +44 7700 900123", REDACTION_MARK])
def test_is_contact_detail_rejects_other_labels(name):
    assert not is_contact_detail(name)
