import random

import numpy as np
import pytest
import torch

from lm.engine.decoder import Decoder, GraphDecoder, create_decoder
from lm.engine.engine import Engine, SequenceGroup
from lm.engine.likelihood import score_continuations
from lm.engine.prefix_cache import OmittedSpan
from lm.engine.sampling import BANNED_PROB, sample_tokens
from lm.ngrams.ngram_lm import NgramLM
from lm.schema import SamplingParams
from tests.support.devices import requires_gpu

GREEDY = SamplingParams(temperature=0)
NO_NGRAMS = NgramLM.create_empty()


@pytest.fixture(
    params=[
        (Decoder, "cpu"),
        (GraphDecoder, "cpu"),
        pytest.param((GraphDecoder, "cuda"), marks=requires_gpu),
    ]
)
def decoder(request, model):
    decoder_class, device = request.param
    return decoder_class(model.to(device), max_slots=4)


@torch.inference_mode()
def compute_reference_logprobs(model, prompt, generated):
    """Return logprobs [len(generated), V], computed without caching or batching."""
    tokens = torch.tensor([prompt + generated[:-1]], device=model.device)
    return model.compute_logits(model(tokens))[0, len(prompt) - 1 :].log_softmax(-1)


def compute_reference_likelihood(model, prompt, generated):
    logprobs = compute_reference_logprobs(model, prompt, generated)
    return float(logprobs[range(len(generated)), generated].sum())


def run_sequence_groups(decoder, make_sampling):
    """Run staggered groups of varied length. Only 8 tokens are allowed, so end steps vary."""
    rng, model = random.Random(1), decoder.model
    banned = [np.arange(8, model.config.vocab_size)]
    groups = [
        SequenceGroup(
            rng.choices(range(256), k=length), 1, banned, {0}, make_sampling(rng.randint(1, 20))
        )
        for length in (1, 60, *rng.choices(range(2, 60), k=12))
    ]
    engine, finished, pending = Engine(decoder, NO_NGRAMS), [], list(groups)
    while len(finished) < len(groups):
        for _ in range(min(2, len(pending))):
            engine.submit(pending.pop())
        finished += engine.step()
    return groups


def test_batched_greedy_decoding_matches_unbatched(decoder):
    for group in run_sequence_groups(decoder, lambda limit: SamplingParams(0, max_tokens=limit)):
        (sequence,) = group.sequences
        assert (
            0 < len(sequence.tokens) <= group.sampling.max_tokens and 0 not in sequence.tokens[:-1]
        )
        logprobs = compute_reference_logprobs(decoder.model, group.prompt, sequence.tokens)
        assert logprobs[:, :8].argmax(-1).tolist() == sequence.tokens


def test_cached_batched_logprobs_match_reference_forward_pass(decoder):
    groups = run_sequence_groups(
        decoder, lambda limit: SamplingParams(3, 0, limit, candidates=1 + limit % 8)
    )
    assert any(len({len(sequence.tokens) for sequence in group.sequences}) > 2 for group in groups)
    for group in groups:
        for sequence in group.sequences:
            expected = compute_reference_likelihood(decoder.model, group.prompt, sequence.tokens)
            assert sum(sequence.logprobs) == pytest.approx(expected, abs=1e-3)


def test_boosted_token_is_favored_until_generated(decoder, monkeypatch):
    monkeypatch.setattr("lm.engine.engine.TOKEN_BOOST_NATS", 50)
    model, engine = decoder.model, Engine(decoder, NO_NGRAMS)
    banned = [np.array([0])]
    group = SequenceGroup([1, 2], 1, banned, set(), SamplingParams(0, 0, 3), frozenset([77, 99]))
    engine.submit(group)
    while not engine.step():
        pass
    (sequence,) = group.sequences
    assert set(sequence.tokens[:2]) == {77, 99}
    assert (
        sequence.tokens[2]
        == compute_reference_logprobs(model, group.prompt, sequence.tokens)[2].argmax()
    )


def test_batched_log_likelihoods_match_unbatched(decoder, monkeypatch):
    monkeypatch.setattr("lm.engine.decoder.CHUNK_TOKENS", 32)
    model, prefix_cache = decoder.model, decoder.prefix_cache
    continuations, longer = [[5], [9, 8, 7], [5, 6], [1] * 20], list(range(3, 45))
    for prompt in [3], [3, 4, 5, 6], [3, 4, 5, 6, 7, 8], [3, 4, 9, 6], [3, 4], longer:
        expected = [compute_reference_likelihood(model, prompt, tokens) for tokens in continuations]
        sequences = score_continuations(prefix_cache, prompt, continuations)
        assert [sum(s.logprobs) for s in sequences] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("decoder_class", [Decoder, GraphDecoder])
def test_single_slot_decoding_matches_scoring(model, decoder_class):
    decoder = decoder_class(model, max_slots=1)
    for group in run_sequence_groups(decoder, lambda limit: SamplingParams(3, 0, limit)):
        sequence = group.sequences[-1]
        (scored,) = score_continuations(decoder.prefix_cache, group.prompt, [sequence.tokens])
        expected = compute_reference_likelihood(model, group.prompt, sequence.tokens)
        assert sum(sequence.logprobs) == pytest.approx(expected, abs=1e-3)
        torch.testing.assert_close(sequence.features, scored.features, atol=1e-3, rtol=1e-3)


def test_swapped_prefixes_equal_recomputed_ones(decoder):
    rng = random.Random(0)
    for _ in range(60):
        prompt = [token for length in (20, 17, 18) for token in [rng.randrange(2)] * length]
        prompt = prompt[: rng.randint(1, len(prompt))]
        expected = Decoder(decoder.model, 1).prefix_cache.prefill(prompt)
        torch.testing.assert_close(
            decoder.prefix_cache.prefill(prompt), expected, atol=1e-3, rtol=0
        )


def test_discarded_suffix_is_not_swapped_out(decoder):
    cache, prompt = decoder.prefix_cache, list(range(50))
    cache.prefill(prompt)
    cache.discard_suffix([7])
    assert cache.load_cached_prefix(prompt) == 50
    cache.discard_suffix(prompt[:10])
    assert cache.load_cached_prefix(prompt) == 10


def test_context_is_shifted_only_for_a_request_that_has_the_omitted_tokens(decoder):
    cache, old_prompt = decoder.prefix_cache, list(range(50))
    prompt = [*range(10), *range(25, 50), 99]
    cache.prefill(old_prompt)
    assert cache.load_cached_prefix(prompt, OmittedSpan(10, [7] * 15)) == 10
    assert cache.load_cached_prefix(prompt, OmittedSpan(10, list(range(5, 25)))) == 35
    # The first layer's keys and values depend only on each token and its position.
    expected = Decoder(decoder.model, 1).prefix_cache.prefill(prompt)[0]
    torch.testing.assert_close(cache.prefill(prompt)[0], expected, atol=1e-3, rtol=0)


@requires_gpu
def test_kv_cache_size_scales_with_free_gpu_memory(model, monkeypatch):
    model, slots = model.cuda(), []
    for free in 0, 2**23, 2**24, 2**40:
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda free=free: (free, 2**40))
        slots.append(create_decoder(model).cache.slot_count)
    assert 1 == slots[0] < slots[1] < slots[2] < slots[3] == 64


@torch.inference_mode()
def test_prefix_cache_prefills_only_new_tokens(model):
    prefix_cache, prefill_lengths = Decoder(model, 1).prefix_cache, []
    model.embedding.register_forward_pre_hook(
        lambda _, inputs: prefill_lengths.append(inputs[0].numel())
    )
    for prompt in range(30), range(50, 60), range(34), range(20), [*range(10), 99]:
        prefix_cache.prefill(list(prompt))
    assert prefill_lengths == [30, 10, 4, 1]


@pytest.mark.parametrize(
    ("settings", "frequencies"),
    [
        (SamplingParams(1, 0), [0, 0.6, 0.3, 0.1]),
        (SamplingParams(1, 0.2), [0, 2 / 3, 1 / 3, 0]),
        (SamplingParams(0.5, 0), [0, 36 / 46, 9 / 46, 1 / 46]),
        (GREEDY, [0, 1, 0, 0]),
    ],
)
def test_sampling_matches_expected_distribution(settings, frequencies):
    torch.manual_seed(0)
    sampled = sample_tokens(torch.tensor([BANNED_PROB, 6, 3, 1]).expand(5000, 4), [settings] * 5000)
    assert [sampled.count(token) / 5000 for token in range(4)] == pytest.approx(
        frequencies, abs=0.02
    )


def test_row_without_eligible_token_raises():
    with pytest.raises(ValueError, match="no token"):
        sample_tokens(torch.tensor([[0.5, 0.5], [torch.nan, torch.nan]]), [SamplingParams()] * 2)
