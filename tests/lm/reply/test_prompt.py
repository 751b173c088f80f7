from datetime import datetime

import pytest

from lm.reply.prompt import PromptBuilder
from lm.schema import Message, ReplyRequest, SamplingParams

CONTEXT_LENGTH = 4096
NOW = datetime(2027, 3, 9, 14, 20)
PRIMER = [Message(1 + index % 2, "tea soup rain") for index in range(600)]


@pytest.fixture(scope="module")
def builder(line_transcript):
    return PromptBuilder(line_transcript, CONTEXT_LENGTH)


def make_request(**fields):
    return ReplyRequest([], [1], SamplingParams(), **fields)


def test_context_is_history_then_profiles_then_dated_conversation(builder, line_transcript):
    request = make_request(primer=PRIMER[:2], profiles={1: ["I bake", 'a "cat"']}, now=NOW)
    context = builder.build_context(request, [Message(None, "hi", name="Nina")])
    assert line_transcript.decode(context.tokens) == (
        "\nAnn: tea soup rain\nbo: tea soup rain\n"
        """\n[About Ann, in their own words: "I bake", "a 'cat'"]\n"""
        "\n[Tuesday, 9 March 2027]\nNina: hi\n"
    )


def test_static_prefix_is_shared_and_conversation_stays_within_budget(builder, line_transcript):
    request = make_request(primer=PRIMER, profiles={1: ["I bake bread"] * 200})
    prefix = builder.build_context(request, []).tokens
    messages = [Message(1 + index % 3, f"message {index} " * 3) for index in range(200)]
    for count in 1, 100, 101, 200:
        context = builder.build_context(request, messages[:count])
        live = context.tokens[len(prefix) :]
        assert context.tokens[: context.omitted.offset] == prefix
        assert context.omitted.tokens + live == line_transcript.render(messages[:count]).tokens[1:]
        assert count == 1 or 1000 <= len(live) <= builder.live_budget
        assert len(context.tokens) + builder.note_budget < CONTEXT_LENGTH


def test_oversized_message_is_truncated(builder, line_transcript):
    context = builder.build_context(make_request(), [Message(2, "rain " * 9999 + "home")])
    live = context.tokens[context.omitted.offset :]
    text = line_transcript.decode(live)
    assert len(live) == builder.live_budget
    assert text.lstrip().startswith("bo:") and text.endswith("home\n")
