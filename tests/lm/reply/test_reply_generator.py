import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch

from lm.engine.decoder import Decoder
from lm.engine.engine import Engine
from lm.model.checkpoint import Checkpoint
from lm.ngrams.copy_detector import CopyDetector
from lm.redaction import REDACTION_MARK
from lm.reply.candidate import Candidate
from lm.reply.postprocess import clean_text, strip_guest_mention, strip_leading_parenthetical
from lm.reply.reply_generator import ReplyGenerator
from lm.schema import Message, ReplyRequest, SamplingParams


@pytest.fixture
def executor():
    with ThreadPoolExecutor(1) as executor:
        yield executor


@pytest.fixture
def version(trained_version_directory):
    return Checkpoint.load(trained_version_directory, torch.device("cpu"))


def make_request(text="tea", **sampling):
    return ReplyRequest([Message(None, text)], [1, 2], SamplingParams(**sampling))


def stub_candidates(generator, *rounds):
    """Stub candidate generation with one list of texts per round, then use the real model."""
    pending_rounds, original_generate = list(rounds), generator._generate_candidates

    async def generate_candidates(*arguments):
        if not pending_rounds:
            return await original_generate(*arguments)
        return [Candidate(text, True, [0], [1]) for text in pending_rounds.pop(0)]

    generator._generate_candidates = generate_candidates
    return generator


async def test_concurrent_requests_share_decode_steps(version, executor, monkeypatch):
    slots, decode = [], Decoder.decode

    def count_slots(self, steps):
        slots.append(len({step.slot for step in steps}))
        return decode(self, steps)

    monkeypatch.setattr(Decoder, "decode", count_slots)
    generator = ReplyGenerator(version, executor)
    await asyncio.gather(
        *(generator.reply(replace(make_request(), speakers=[1])) for _ in range(8))
    )
    assert max(slots) > 1


@pytest.mark.parametrize("temperature", [0, 0.9])
async def test_reply_starts_with_most_likely_forced_prefix(version, executor, temperature):
    request = replace(
        make_request(temperature=temperature), forced_prefixes=["打不开这个", "tea", "ǅǅǅǅ"]
    )
    (reply,) = await ReplyGenerator(version, executor).reply(request)
    assert reply.text.startswith("tea")


async def test_prefill_caches_the_prompt_for_the_reply(version, executor):
    generator, read = ReplyGenerator(version, executor), []
    prompts, request = generator._batcher._engine.prefix_cache, make_request("tea and soup " * 9)
    assert await generator.prefill(replace(request, speakers=[1])) is None
    fill = prompts._compute_kv
    prompts._compute_kv = lambda *arguments: (
        read.append(len(arguments[0]) - arguments[1]),
        fill(*arguments),
    )
    assert await generator.reply(replace(request, speakers=[1]))
    assert sum(read) < 5


async def test_cleared_cache_holds_no_prompt(version, executor):
    generator = ReplyGenerator(version, executor, max_slots=2)
    await asyncio.gather(generator.reply(make_request()), generator.clear_cache())
    assert not generator._decoder.cache._storage.any()
    assert not generator._decoder.prefix_cache._workspace.any()
    assert (await generator.reply(make_request()))[0].text


async def test_cancelled_reply_does_not_corrupt_the_next(version, executor, monkeypatch):
    generator = ReplyGenerator(version, executor, max_slots=1)
    request = replace(make_request("tea and soup " * 9, temperature=0), speakers=[1])
    expected = await generator.reply(request)
    groups, submit = [], Engine.submit

    def submit_and_cancel(engine, group):
        groups.append(group)
        submit(engine, group)
        cancelled_reply.cancel()

    monkeypatch.setattr(Engine, "submit", submit_and_cancel)
    cancelled_reply = asyncio.create_task(generator.reply(make_request("rain")))
    await asyncio.wait([cancelled_reply])
    assert await generator.reply(request) == expected
    assert groups[0].is_aborted and groups[0].step_count <= 1


async def test_second_round_bans_previous_first_tokens(version, executor):
    generator, first_tokens = ReplyGenerator(version, executor), []
    original_generate = generator._generate_candidates

    async def generate_candidates(*arguments):
        first_tokens.append(
            {candidate.tokens[0] for candidate in await original_generate(*arguments)}
        )
        # Every candidate repeats the question.
        return [Candidate("tea", True, [0], [first]) for first in first_tokens[-1]]

    generator._generate_candidates = generate_candidates
    await generator.reply(make_request(temperature=0.1))
    assert len(first_tokens) == 2 and first_tokens[0].isdisjoint(first_tokens[1])


async def test_banned_pattern_outweighs_other_violations(version, executor):
    candidates = ["So CUTE", "tea"]  # the second only repeats the question
    generator = stub_candidates(
        ReplyGenerator(version, executor), candidates, candidates, candidates
    )
    assert (await generator.reply(make_request()))[0].text == "So CUTE"
    assert (await generator.reply(replace(make_request(), banned_patterns=[r"\bcute"])))[
        0
    ].text == "tea"


async def test_failed_step_fails_only_in_flight_requests(version, executor, monkeypatch):
    generator = ReplyGenerator(version, executor)
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(Decoder, "decode", None)
        await generator.reply(make_request())
    assert (await generator.reply(make_request()))[0].text


@pytest.mark.parametrize("forced_token", ["<|end|>", "<|guest|>", "Ġ", "Ċ", "ð"])
async def test_reply_is_never_empty(version, executor, forced_token):
    """The weights force an end token, a prefix, a space, a newline or a partial UTF-8 byte."""
    with torch.no_grad():
        version.model.embedding.weight[:, 0] = 100
        version.model.embedding.weight[
            version.transcript.tokenizer.token_to_id(forced_token), 0
        ] = 200
        version.model.norm.weight[0] = 1
    disabled_ngrams = replace(version.ngrams, weights=0 * version.ngrams.weights)
    generator = ReplyGenerator(replace(version, ngrams=disabled_ngrams), executor)
    (reply,) = await generator.reply(make_request(max_tokens=5))
    assert reply.text and clean_text(reply.text) == reply.text and "<|" not in reply.text


async def test_violations_trigger_retry_and_fewest_violations_wins(version, executor):
    for second, expected in (["tea", "soup"], "soup"), (["tea"], "tea"):
        generator = stub_candidates(ReplyGenerator(version, executor), ["tea"], second)
        assert (await generator.reply(make_request("tea")))[0].text == expected


@pytest.mark.parametrize(
    "leak",
    [
        "well, One two three four five six seven eight!",
        "ring me on +44 7700 900123",
        f"see {REDACTION_MARK}",
        "we live on elm street",
    ],
)
async def test_candidate_that_leaks_private_text_is_never_sent(version, executor, leak):
    copy_detector = CopyDetector.from_texts(["zero one two three four five six seven eight nine"])
    generator = stub_candidates(
        ReplyGenerator(replace(version, copy_detector=copy_detector), executor), [leak], [leak]
    )
    (reply,) = await generator.reply(replace(make_request(), private_terms=["Elm Street"]))
    assert reply.text and reply.text != leak


async def test_secret_in_live_context_is_redacted_from_prompt(version, executor):
    generator, prompts = ReplyGenerator(version, executor), []
    original_generate = generator._generate_candidates
    generator._generate_candidates = lambda state, *rest: (
        prompts.append(state.prompt) or original_generate(state, *rest)
    )
    await generator.reply(make_request("tea, and my password is hunter2x9"))
    read = version.transcript.decode(prompts[0])
    assert "my password is" in read and "hunter" not in read


async def test_candidate_in_persona_style_is_preferred(version, executor):
    loud, quiet = sorted([1, 2], key=version.style_classifier.score_text("soup").get)
    for person, expected in (loud, "BUS PARK!"), (quiet, "bus park"):
        generator = stub_candidates(ReplyGenerator(version, executor), ["BUS PARK!", "bus park"])
        (reply,) = await generator.reply(replace(make_request(), speakers=[person]))
        assert reply == Message(person, expected)


async def test_model_samples_speaker_and_message_count(version, executor):
    """In the training data, the next speaker is uniform and independent of the previous one."""
    generator = ReplyGenerator(version, executor)
    request = replace(make_request(candidates=2), max_messages=3)
    bursts = await asyncio.gather(*(generator.reply(request) for _ in range(150)))
    assert {len(burst) for burst in bursts} == {1, 2, 3}
    assert {frozenset(m.person for m in burst) for burst in bursts} == {
        frozenset([1]),
        frozenset([2]),
    }


async def test_max_tokens_limits_reply_length(version, executor):
    (reply,) = await ReplyGenerator(version, executor).reply(
        make_request(max_tokens=1, temperature=0)
    )
    assert len(reply.text.split()) == 1


def test_truncated_reply_ends_at_sentence_or_word_boundary():
    assert clean_text("That is settled. And the", is_truncated=True) == "That is settled."
    assert clean_text("Hm. soup and then some ca", is_truncated=True) == "Hm. soup and then some"
    assert clean_text("我带醋过来\ufffd", is_truncated=True) == "我带醋过来"
    assert clean_text(" \u200d\n\ufe0f") == ""


def test_guest_mention_is_stripped():
    texts = "@user :(", "user: hi", "thanks @user", "a user, not @username"
    assert [clean_text(strip_guest_mention("user", text)) for text in texts] == [
        ":(",
        "hi",
        "thanks",
        "a user, not @username",
    ]


def test_leading_parenthetical_is_stripped():
    assert strip_leading_parenthetical("(that one) Leeds (I think)") == "Leeds (I think)"
