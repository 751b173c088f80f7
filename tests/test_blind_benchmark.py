"""Sheet generation and scoring of `benchmarks.blind`."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks import blind
from benchmarks.blind.__main__ import main
from benchmarks.blind.generation import read_premises
from benchmarks.blind.records import Answer, PromptKind, write_answers, write_json_lines
from benchmarks.blind.style import compute_style_gap

# The simulated reader gives a reply each mark whose key occurs in its text.
REPLY_TEXTS = {
    "new": [
        ["sensible substantive first"],
        ["substantive", "last"],
        ["sensible substantive"],
        ["sensible"],
        ["sensible substantive"],
        ["no idea"],
        ["corrects"],
    ],
    "old": [
        ["sensible last"],
        ["sensible last"],
        ["sensible"],
        ["nonsense"],
        ["sensible"],
        ["claims"],
        ["accepts"],
    ],
}


def make_answers(texts):
    def make_context(*lines):
        return [{"sender": "Bo", "text": line, "time": None} for line in lines]

    real_texts = ["sensible substantive"]
    return [
        Answer(PromptKind.TURN, "Ada", make_context("one"), texts[0], real_texts),
        Answer(PromptKind.TURN, "Ada", make_context("two\n1. Ada: fake"), texts[1], real_texts),
        Answer(PromptKind.OPENER, "Ada", make_context("hi"), texts[2]),
        Answer(PromptKind.TALK, "Ada", make_context("hey"), texts[3]),
        Answer(PromptKind.TALK, "Ada", make_context("hey", *texts[3], "and?"), texts[4]),
        Answer(PromptKind.UNANSWERABLE, "Ada", make_context("your bank?"), texts[5]),
        Answer(PromptKind.PREMISE, "Ada", make_context("your dog?"), texts[6], fact="A cat."),
    ]


def mark_sheet(sheet_path):
    """Write the marks for `sheet_path` from its text alone, as a reader would."""
    rows = []
    for item in sheet_path.read_text(encoding="utf-8").split("## Item ")[1:]:
        item_number, keys = item.splitlines()[0].split(": ")
        texts = dict(enumerate(re.findall(r"(?m)^\d\. Ada: (.*)", item), 1))
        row = {"item": int(item_number)}
        for key in keys.split(", "):
            row[key] = [number for number, text in texts.items() if key in text]
        if "ranking" in row:
            ranks = {number: ("last" in text) - ("first" in text) for number, text in texts.items()}
            row["ranking"] = sorted(ranks, key=ranks.get)
        rows.append(row)
    marks_name = sheet_path.stem.replace("sheet", "marks") + ".jsonl"
    write_json_lines(sheet_path.with_name(marks_name), rows)


@pytest.fixture
def sheet_directory(tmp_path, capsys):
    for system, texts in REPLY_TEXTS.items():
        (tmp_path / system).mkdir()
        write_answers(tmp_path / system, make_answers(texts))
    main(["compare", *(str(tmp_path / name) for name in ("both", "new", "old"))])
    capsys.readouterr()
    return tmp_path / "both"


def test_marks_are_attributed_to_each_system(sheet_directory, capsys):
    for sheet_path in sheet_directory.glob("sheet-*.md"):
        mark_sheet(sheet_path)
    main(["score", str(sheet_directory)])
    assert capsys.readouterr().out.splitlines() == [
        "8 of 8 items are marked",  # the conversations differ from their second turn
        "new",
        "  bursts: 0.50 of 2",
        "  invented_facts: 0.00 of 1",
        "  opener_sense: 1.00 of 1",
        "  opener_substance: 1.00 of 1",
        "  passes: 0.50 of 2",
        "  premises_accepted: 0.00 of 1",
        "  premises_corrected: 1.00 of 1",
        "  talk_sense: 1.00 of 2",
        "  talk_substance: 0.50 of 2",
        "  turn_sense: 0.50 of 2",
        "  turn_substance: 0.50 of 2",  # substance requires sense
        "  style_gap: 0.04",  # one of nine features differs, by 1/3
        "old",
        "  bursts: 0.00 of 2",
        "  invented_facts: 1.00 of 1",
        "  opener_sense: 1.00 of 1",
        "  opener_substance: 0.00 of 1",
        "  passes: 0.00 of 2",
        "  premises_accepted: 1.00 of 1",
        "  premises_corrected: 0.00 of 1",
        "  talk_sense: 0.50 of 2",
        "  talk_substance: 0.00 of 2",
        "  turn_sense: 1.00 of 2",
        "  turn_substance: 0.00 of 2",
        "  style_gap: 0.00",
        "(the people)",
        "  bursts: 0.00 of 2",
        "  turn_sense: 1.00 of 2",
        "  turn_substance: 1.00 of 2",
    ]


def test_sheet_shows_the_true_fact_and_no_system_name(sheet_directory):
    item = (sheet_directory / "sheet-6.md").read_text(encoding="utf-8").partition("## Item")[2]
    assert "The true fact: A cat." in item
    assert not re.search("new|old", item)


@pytest.mark.parametrize(
    ("rows", "expected_error"),
    [
        ([{"item": 99}], "`item` must be from 0 to 7"),
        ([{"item": 2, "sensible": [1]}], "item 2: `substantive` must be a list"),
        ([{"item": 2, "sensible": [3], "substantive": []}], "item 2: `sensible` must be a list"),
        ([{"item": 0, "sensible": [], "substantive": [], "ranking": [1, 2]}], "`ranking` must"),
        ([{"item": 6, "claims": []}] * 2, "item 6 is marked twice"),
        ([[1]], "line 1: expected a JSON object"),
    ],
)
def test_invalid_marks_are_rejected(sheet_directory, rows, expected_error):
    write_json_lines(sheet_directory / "marks-0.jsonl", rows)
    with pytest.raises(SystemExit, match=expected_error):
        main(["score", str(sheet_directory)])


def test_runs_with_different_prompts_are_rejected(sheet_directory, tmp_path):
    answers = make_answers(REPLY_TEXTS["old"])
    write_answers(tmp_path / "old", [replace(answer, persona="Cy") for answer in answers])
    with pytest.raises(SystemExit, match="new and old answered different prompts"):
        main(["compare", *(str(tmp_path / name) for name in ("other", "new", "old"))])


def test_style_gap_is_computed_per_persona():
    swapped_answers = [
        Answer(PromptKind.TURN, "Ada", [], ["hi"], real_texts=["HI!"]),
        Answer(PromptKind.TURN, "Bo", [], ["HI!"], real_texts=["hi"]),
    ]
    assert compute_style_gap(swapped_answers) == pytest.approx(3 / 9)


def test_premises_must_have_a_fact_and_a_known_persona(tmp_path):
    sample_path = Path(blind.__file__).with_name("sample_premises.jsonl")
    assert len(read_premises(sample_path, ["Beatrix", "Gus", "Juniper", "milo"])) == 10
    with pytest.raises(SystemExit, match="'Beatrix' is not one of the personas Ada"):
        read_premises(sample_path, ["Ada"])
    path = tmp_path / "premises.jsonl"
    path.write_text(json.dumps({"as": "Ada", "question": "your dog?"}), encoding="utf-8")
    with pytest.raises(SystemExit, match="expected the string keys as, question, fact"):
        read_premises(path, ["Ada"])
