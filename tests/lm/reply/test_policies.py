"""Violations, and candidate selection by both reply policies."""

from dataclasses import replace

import pytest
import torch

from lm.model.checkpoint import Checkpoint
from lm.ngrams.style_classifier import StyleClassifier
from lm.ngrams.style_profile import StyleProfiles
from lm.redaction import Redactor
from lm.reply.candidate import Candidate, count_violations
from lm.reply.policy import ReplyState
from lm.reply.pretrained_policy import PretrainedPolicy
from lm.reply.reranker import (
    BUNDLED_DIRECTORY,
    SCALAR_FEATURE_COUNT,
    USER_DIRECTORY_NAME,
    Reranker,
    compute_model_fingerprint,
    get_reranker_path,
)
from lm.reply.scratch_policy import compute_score
from lm.schema import Memory, Message, ReplyRequest, SamplingParams

CONTEXT = [Message(1, "I love the pond"), Message(2, "Shall we walk to the park today?")]


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("the park is shut", 0),
        ("ha ha ha ha ha", 0),
        ("I love a walk", 0),
        ("yes, walk to the park", 1),
        ("it is so it is so it is", 1),
        ("oh, the pond I love", 1),
        ("sure, Ann", 1),
    ],
)
def test_violations_count_loops_repeats_echoes_and_banned_words(text, count):
    assert count_violations(Candidate(text, True, [], []), CONTEXT, {"ann"}) == count
    assert count_violations(Candidate(text, False, [], []), CONTEXT, {"ann"}) == count + 1


def score_from_scratch(text, logprobs=(-4, -4, -4), unconditional_logprob=-15, style_score=0):
    candidate = Candidate(text, True, list(logprobs), [])
    return compute_score(candidate, CONTEXT[-1].text, unconditional_logprob, style_score)


def test_scratch_score_rewards_topic_and_style_and_penalizes_overlap_and_stock_phrases():
    baseline = score_from_scratch("too wet")
    assert score_from_scratch("too wet", style_score=1) > baseline
    assert baseline > score_from_scratch("too wet", unconditional_logprob=-12)
    assert baseline > score_from_scratch("the park")
    assert baseline > score_from_scratch("ok", [-1], unconditional_logprob=-4)


def make_candidate(text, quality=0.0, token_count=4):
    """Return a candidate whose first hidden channel has the sign of `quality`."""
    features = [torch.tensor([quality, 1.0])] * token_count
    return Candidate(text, True, [-2.0] * token_count, [], features)


@pytest.fixture
def create_policy(model, line_transcript):
    def create_pretrained_policy(history=()):
        weights = torch.zeros(2, SCALAR_FEATURE_COUNT + 4)
        weights[:, SCALAR_FEATURE_COUNT] = 3
        checkpoint = Checkpoint(
            model=model,
            transcript=line_transcript,
            ngrams=None,
            copy_detector=None,
            style_classifier=StyleClassifier.from_messages(CONTEXT[:1], [1]),
            style_profiles=StyleProfiles.from_messages(history, [1]),
        )
        return PretrainedPolicy(checkpoint, Reranker(weights))

    return create_pretrained_policy


def plan_reply(policy, text, **fields):
    request = ReplyRequest([], [1], SamplingParams(), **fields)
    state = ReplyState(request, Redactor(), 1, [Message(None, text, name="Nina")], [])
    policy.plan_reply(state)
    return state


async def select_text(policy, state, *texts):
    candidate = await policy.select_candidate([make_candidate(text) for text in texts], state)
    return candidate.text


async def test_reranker_selects_by_hidden_states_and_rejects_poor_follow_ups(create_policy):
    policy = create_policy()
    state = plan_reply(policy, "nice day")
    good, bad = make_candidate("good", 1), make_candidate("bad", -1)
    assert await policy.select_candidate([bad, good], state) is good
    assert await policy.select_candidate([bad], state) is bad
    assert await policy.select_candidate([bad], replace(state, texts=["first"])) is None


async def test_candidate_that_a_memory_supports_is_preferred(create_policy):
    policy = create_policy()
    memories = [
        Memory(Message(1, "my knee hurts"), None, 0.8),
        Memory(Message(1, "bought some boots"), None, 0.1),
    ]
    state = plan_reply(policy, "coming?", memories=memories)
    assert await select_text(policy, state, "too wet", "no boots", "bad knee") == "bad knee"
    assert await select_text(policy, state, "too wet", "no boots") == "no boots"
    told = [Memory(Message(None, "I have the tent", name="Omar"), None, 0.9)]
    state = plan_reply(policy, "who has the tent?", memories=told)
    assert await select_text(policy, state, "me", "Omar") == "Omar"


async def test_common_words_give_little_support(create_policy):
    policy = create_policy()
    memories = [Memory(Message(1, "really think skating"), None, 0.9)]
    primer = [Message(1, "I really think so")] * 3
    state = plan_reply(policy, "hobby?", memories=memories, primer=primer)
    assert await select_text(policy, state, "really think", "skating") == "skating"


async def test_objective_question_gets_the_majority_answer_at_any_length(create_policy):
    policy = create_policy([Message(2, "well?"), Message(1, "a very long story " * 5)] * 10)
    state = plan_reply(policy, "which city has the Colosseum?")
    assert policy.get_decoding_options(state).min_tokens == 1
    assert "Rome" in await select_text(policy, state, "Milan", "it's Rome", "Rome", "Paris")
    assert policy.get_decoding_options(plan_reply(policy, "how are you?")).min_tokens == 16


async def test_hedge_is_preferred_only_for_unknown_facts(create_policy):
    policy = create_policy()
    texts = "a Volvo", "no idea"
    assert await select_text(policy, plan_reply(policy, "what is your car?"), *texts) == "no idea"
    candidates = [make_candidate("a Volvo", quality=0.2), make_candidate("no idea")]
    selected = await policy.select_candidate(candidates, plan_reply(policy, "guess my car"))
    assert selected.text == "a Volvo"


async def test_reply_follows_length_questions_and_burst_size_of_history(create_policy):
    burst = [Message(2, "hello"), Message(1, "well then"), Message(1, "and how is the garden?")]
    policy = create_policy(burst * 10)
    state = plan_reply(policy, "hello")
    texts = "yes indeed", "so what about the dog?", "so that was our dog ok", "a very " * 12
    assert await select_text(policy, state, *texts) == "yes indeed"
    state.texts.append("yes indeed")
    assert await policy.should_continue(state)
    candidates = [make_candidate(text, quality=1) for text in texts]
    assert (await policy.select_candidate(candidates, state)).text == "so what about the dog?"
    state.texts.append("fine")
    assert not await policy.should_continue(state)


def test_version_without_style_profile_takes_habits_from_primer(create_policy):
    policy = create_policy()
    state = plan_reply(policy, "hi", primer=[Message(1, "GO TEAM!"), Message(2, "ok")] * 10)
    assert policy.edit_text("Well done.", state) == "WELL DONE!"


def test_names_of_absent_people_are_banned_in_reply_to_guest(create_policy):
    banned_words = plan_reply(create_policy(), "seen Cy?").banned_words
    assert "bo" in banned_words and banned_words.isdisjoint({"cy", "ann", "nina"})


def test_default_reranker_does_not_favor_short_replies(model):
    reranker = Reranker.load(model)
    short, long = (make_candidate("", token_count=count) for count in (3, 14))
    scores = [sum(reranker.predict_quality(c.logprobs, c.features)) for c in (short, long)]
    assert scores[1] > scores[0]


def test_fitted_reranker_is_found_by_model_fingerprint(model, tmp_path):
    name = compute_model_fingerprint(model)
    assert not get_reranker_path(BUNDLED_DIRECTORY, name).exists()
    Reranker(torch.ones(2, 69)).save(get_reranker_path(tmp_path / USER_DIRECTORY_NAME, name))
    assert Reranker.load(model.bfloat16(), tmp_path).weights.shape == (2, 69)
    model.embedding.weight.data.neg_()
    assert Reranker.load(model, tmp_path).weights.shape == (2, SCALAR_FEATURE_COUNT)
