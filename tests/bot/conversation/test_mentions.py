"""Detection of the people whom a message addresses by name.

To score a file of labelled lines: `python -m tests.bot.conversation.test_mentions FILE`. Each line
is `EXPECTED|TEXT`, where EXPECTED is the space-separated first names from NAMES, or empty.
"""

import sys
from pathlib import Path

import pytest

from bot.conversation.mentions import find_addressees

NAMES = "Sam Lee", "Priya", "Tom", "Zoë Hart", "Will", "May", "Маша 🌸", "小明", "ゆき"
PEOPLE = {person_id: [name] for person_id, name in enumerate(NAMES)} | {0: ["Sam Lee", "Sammy"]}
DATASET_PATHS = sorted(Path(__file__).with_name("mentions").glob("*.txt"))


def load_examples(path):
    """Return the [expected first names, text] pairs in `path`, skipping comments."""
    lines = path.read_text(encoding="utf-8").splitlines()
    return [line.split("|", 1) for line in lines if line and not line.startswith("#")]


def predict_first_names(text):
    return " ".join(NAMES[person_id].split()[0] for person_id in find_addressees(PEOPLE, text))


def find_errors(examples):
    return [
        (expected, text) for expected, text in examples if predict_first_names(text) != expected
    ]


def print_score(path):
    examples = load_examples(path)
    errors = find_errors(examples)
    for expected, text in errors:
        print(f"expected {expected!r}, predicted {predict_first_names(text)!r}: {text}")
    for label, is_call in ("calls", True), ("other lines", False):
        total = sum(bool(expected) == is_call for expected, _ in examples)
        error_count = sum(bool(expected) == is_call for expected, _ in errors)
        print(f"{total - error_count} of {total} {label} correct")


@pytest.mark.parametrize("path", DATASET_PATHS, ids=lambda path: path.stem)
def test_addressee_error_rate_is_at_most_five_percent(path):
    examples = load_examples(path)
    errors = find_errors(examples)
    assert len(errors) <= 0.05 * len(examples), errors


def test_shared_first_name_is_ignored_and_name_takes_precedence_over_nickname():
    people = {1: ["Sam Lee"], 2: ["Sam Roe", "Ann"], 3: ["Ann"], 4: ["🌸"]}
    assert find_addressees(people, "Sam, tea?") == find_addressees({}, "Sam, tea?") == []
    assert find_addressees(people, "sam roe, tea?") == [2] and find_addressees(
        people, "hey ann"
    ) == [3]


def test_leading_name_in_message_to_bot_is_addressee():
    assert find_addressees(PEOPLE, "sam likes tea", is_addressed_to_bot=True) == [0]
    assert find_addressees(PEOPLE, "will you come", is_addressed_to_bot=True) == []


@pytest.mark.parametrize("text", ["Jack hi", "Jack recommend a movie", "jack nice one"])
def test_opening_name_that_is_also_a_noun_is_addressee(text):
    assert find_addressees({1: ["Jack"]}, text) == [1]


if __name__ == "__main__":
    print_score(Path(sys.argv[1]))
