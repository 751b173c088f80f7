"""Extraction and ranking of profile statements. All sentences are model-written."""

from datetime import datetime

import pytest

from lm.memory.profile import extract_statements, find_statements, select_statements
from lm.redaction import REDACTION_MARK
from lm.schema import Message

STATEMENTS = {
    "Long day. I’m a high school teacher so I never sit down": "I'm a high school teacher",
    "yeah i work at a bakery lol": "i work at a bakery",
    "I work as a roofer, what about you?": "I work as a roofer",
    "We live in St. Ives, Cornwall.": "We live in St. Ives, Cornwall",
    "I have two cats and a dog!": "I have two cats and a dog",
    "I work in IT": "I work in IT",
    "I work for a firm that sells tiles": "I work for a firm that sells tiles",
    "My sister is a vet": "My sister is a vet",
    "I'M ALLERGIC TO PEANUTS!": "I'M ALLERGIC TO PEANUTS",
    "Я живу в Казани": "Я живу в Казани",
}
NON_STATEMENTS = [
    "I'm at work lol",
    "I work at 5",
    "I work in the morning",
    "I work at the pub tomorrow",
    "I'm a mess",
    "I'm a terrible teacher",
    "I'm not a doctor",
    "I am a doctor jk",
    "so I'm a nurse?",
    "Imagine, I live in Paris",
    'She said "hello, I am a lawyer"',
    "Tom: I work at a bank",
    "He works at a bank",
    "I live in constant fear",
    "I have a dog allergy",
    "I love that",
    "I hate sites that demand a login",
    "we moved to Slack",
    "I work at that place",
    "My favorite part is the end",
    f"I live in Leeds near {REDACTION_MARK}",
]


def select_lines(messages):
    indices = [index for index, message in enumerate(messages) if message.person == 1]
    return [statement.text for statement in select_statements(find_statements(messages, indices))]


@pytest.mark.parametrize(("text", "expected"), STATEMENTS.items())
def test_statement_is_trimmed_to_a_self_contained_clause(text, expected):
    assert [statement for _, _, statement in extract_statements(text)] == [expected]


@pytest.mark.parametrize("text", NON_STATEMENTS)
def test_transient_hypothetical_or_reported_text_is_not_a_statement(text):
    assert list(extract_statements(text)) == []


def test_work_is_first_and_a_later_job_replaces_an_earlier_one():
    messages = [
        Message(1, "I am a barista", datetime(2020, 1, 1)),
        Message(1, "I have a parrot", datetime(2020, 1, 2)),
        Message(1, "I have a parrot", datetime(2020, 1, 3)),
        Message(1, "I love Mondays", datetime(2020, 1, 4)),
        Message(2, "I live in Oslo", datetime(2021, 1, 1)),
        Message(1, "I work at a bank", datetime(2022, 1, 1)),
    ]
    assert select_lines(messages) == ["I work at a bank", "I have a parrot"]


def test_unknown_occupation_is_accepted_only_as_an_answer_about_work():
    answer = Message(1, "I'm a farrier")
    assert select_lines([Message(2, "what do you do for work?"), answer]) == [answer.text]
    assert select_lines([Message(2, "how are you?"), answer]) == []


def test_like_needs_other_mentions_and_must_not_be_a_reaction():
    mentions = [Message(1, "off skiing"), Message(1, "skiing was fun")]
    like = Message(1, "I love skiing")
    assert select_lines([like]) == []
    assert select_lines([*mentions, Message(2, "do you like skiing?"), like]) == [like.text]
    assert select_lines([*mentions, Message(2, "we went skiing"), like]) == []
