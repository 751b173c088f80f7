from datetime import datetime

import pytest

from lm.reply.note import build_note
from lm.schema import Memory, Message, Quote, ReplyRequest, SamplingParams

NOW = datetime(2027, 3, 9, 14, 20)


def make_memory(relevance, text="my ferret is Zorro", person=1):
    return Memory(Message(person, text), None, relevance)


def make_note(transcript, texts, *memories, quote=None):
    request = ReplyRequest([], [1], SamplingParams(), memories=list(memories), now=NOW)
    return build_note(
        transcript, request, [Message(2, text, NOW, quote=quote) for text in texts], 1
    )


def test_note_has_examples_then_relevant_memories_then_the_question(line_transcript):
    memories = make_memory(1, "mine", 3), make_memory(0.9), make_memory(0.01, "rain")
    text = line_transcript.decode(make_note(line_transcript, ["got a pet?"], *memories).tokens)
    assert text.endswith("\n\nThings Ann said earlier:\n- my ferret is Zorro\nbo: got a pet?\n")
    assert "Clarinet" in text and "forget" not in text


def test_yes_or_no_question_is_followed_by_the_memory(line_transcript):
    note = make_note(line_transcript, ["you have a dog, right?"], make_memory(0.9))
    text = line_transcript.decode(note.tokens)
    assert "No, the opposite" in text
    assert text.endswith(
        'bo: you have a dog, right?\n[Ann remembers saying "my ferret is Zorro"]\n'
    )


@pytest.mark.parametrize(
    ("texts", "relevance", "uses_memories"),
    [
        (["got a pet?"], 0.2, True),
        (["got a pet?"], 0.05, False),
        (["look", "at that", "got a pet?"], 0.2, False),
        (["nice pet"], 0.5, False),
        (["nice pet"], 0.9, True),
    ],
)
def test_note_requires_minimum_relevance(line_transcript, texts, relevance, uses_memories):
    assert bool(make_note(line_transcript, texts, make_memory(relevance)).memories) == uses_memories


def test_objective_question_gets_weakly_relevant_messages_of_members(line_transcript):
    memories = make_memory(0.2), make_memory(0.1, "I have the tent", 2)
    note = make_note(line_transcript, ["a", "b", "who has it?"], *memories)
    assert note.is_factual and note.memories == [memories[1]]
    assert '- bo told me: "I have the tent"' in line_transcript.decode(note.tokens)
    assert not make_note(line_transcript, ["a", "b", "do you have it?"], *memories).memories
    assert not make_note(line_transcript, ["who has it?"], *memories, quote=Quote(1, "a")).memories


def test_personal_question_without_memory_is_unknown_fact(line_transcript):
    note = make_note(line_transcript, ["where did you grow up?"])
    assert note.is_unknown_fact and "can't remember" in line_transcript.decode(note.tokens)
    assert not make_note(line_transcript, ["what are your plans tonight?"]).is_unknown_fact


def test_other_questions_get_the_time_and_the_asker(line_transcript):
    text = line_transcript.decode(make_note(line_transcript, ["is it late?"]).tokens)
    assert text == "[On Tuesday, 9 March 2027, 14:20, Ann answers bo]\n"
    assert not make_note(line_transcript, ["it is late"]).tokens


def test_model_without_line_format_gets_no_note(transcript):
    assert not make_note(transcript, ["got a pet?"], make_memory(1)).tokens
