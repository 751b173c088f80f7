import random
from collections import Counter
from dataclasses import replace

import pytest
import torch

from lm.classic import examples
from lm.classic.decoding import decode_beam_search, decode_greedy, find_repeating_tokens
from lm.classic.networks import DecoderOnlyTransformer, NetworkConfig
from lm.classic.tokenizers import (
    SpellingModel,
    create_character_tokenizer,
    create_word_tokenizer,
    set_vocabulary,
    split_into_pieces,
)
from lm.schema import SamplingParams
from lm.training.tokenization import create_token_transcript
from lm.transcript import TokenizedTranscript


@pytest.mark.parametrize(
    ("create_tokenizer", "text", "expected_text"),
    [
        (create_word_tokenizer, "Don't  WAIT, (it's 42) Привет!", "don't wait, (it's 42) привет!"),
        (create_word_tokenizer, "ok👍🏽❤️ 🇫🇮", "ok 👍🏽 ❤️ 🇫🇮"),
        (create_word_tokenizer, "你好吗", "你好吗"),
        (create_character_tokenizer, " Two\nlines 😀 <|end|>", " Two\nlines 😀 <|end|>"),
    ],
)
def test_tokenizer_round_trip(create_tokenizer, text, expected_text):
    tokenizer = create_tokenizer()
    set_vocabulary(tokenizer, Counter(split_into_pieces(tokenizer, text)), min_count=1)
    transcript = create_token_transcript(tokenizer, [1], 32)
    (tokens,) = transcript.encode([text])
    assert transcript.decode_message(tokens).strip() == expected_text.strip()
    assert transcript.special_tokens.end not in tokens[:-1]


def test_word_tokenizer_splits_digits_and_punctuation():
    assert split_into_pieces(create_word_tokenizer(), "Bus 42...?") == [
        "bus",
        "4",
        "2",
        ".",
        ".",
        ".",
        "?",
    ]


def test_spelling_model_ranks_words_and_probabilities_sum_below_one():
    spelling_model = SpellingModel.from_words(["walking", "talking", "baking"])
    assert (
        spelling_model.compute_bits("making")
        < spelling_model.compute_bits("gnikam")
        < spelling_model.compute_bits("шшшшшш")
    )
    words = ["", *"abgiklntw", *(a + b for a in "abtw" for b in "alk"), "walking", "talking"]
    assert 0.1 < sum(2 ** -spelling_model.compute_bits(word) for word in words) < 1


def test_split_dialogues_splits_long_dialogues_at_random_message_boundaries():
    random.seed(0)
    gap_token = 0
    tokens = [gap_token, 1, 1, 9, 2, 9, gap_token, 9, *[1, 9] * 12, *[2] * 12]
    starts = [0, 4, *range(6, 34, 2), len(tokens)]
    rendered = TokenizedTranscript(tokens, starts, [])
    epochs = [
        [example.input_slice for example in examples.split_dialogues(rendered, 8, gap_token)]
        for _ in range(9)
    ]
    for short_dialogue, *split_dialogue, long_message in epochs:
        assert (short_dialogue, long_message) == (slice(0, 5), slice(32, 40))
        assert all(
            input_slice.start in starts and input_slice.stop - input_slice.start <= 8
            for input_slice in split_dialogue
        )
        covered = [
            index
            for input_slice in split_dialogue
            for index in range(input_slice.start, input_slice.stop + 1)
        ]
        assert covered == list(range(6, 32))
    assert len({tuple(input_slices) for input_slices in epochs}) > 5


def test_alibi_is_causal_and_identical_in_training_and_inference():
    torch.manual_seed(0)
    size = NetworkConfig(width=16, layers=2, heads=4, feed_forward=16, window=8, dropout=0)
    without_alibi, with_alibi = (
        DecoderOnlyTransformer(9, replace(size, alibi=alibi), norm_first=False)
        for alibi in (False, True)
    )
    without_alibi.load_state_dict(with_alibi.state_dict())
    tokens = torch.randint(9, (2, 8))
    training_output = with_alibi(tokens, tokens)
    assert not torch.allclose(training_output, without_alibi(tokens, tokens), atol=1e-3)
    with torch.inference_mode():
        torch.testing.assert_close(with_alibi.eval()(tokens, tokens[:, :5]), training_output[:, :5])


def test_find_repeating_tokens_returns_only_ngram_repeats():
    assert find_repeating_tokens([1, 2, 3, 1, 2, 4, 1, 2], ngram_size=3) == [3, 4]
    assert (
        find_repeating_tokens([1, 2, 3, 2], ngram_size=3)
        == find_repeating_tokens([], ngram_size=3)
        == find_repeating_tokens([5, 5], ngram_size=3)
        == []
    )


async def test_greedy_decoding_stops_at_end_probability_threshold():
    async def get_next_logprobs(rows):
        end_probability = 0.1 if len(rows[0]) == 3 else 0.01
        return torch.tensor([[end_probability, 1 - end_probability]]).log()

    assert await decode_greedy(get_next_logprobs, 0, SamplingParams()) == [[1, 1, 1, 0]]


async def test_beam_search_finds_more_probable_sequence_than_greedy():
    probs = {(): [0, 0.6, 0.4], (1,): [0.4, 0.3, 0.3], (2,): [1, 0, 0]}

    async def get_next_logprobs(rows):
        return torch.tensor([probs.get(tuple(row), [0.5, 0.5, 0]) for row in rows]).log()

    assert await decode_greedy(get_next_logprobs, 0, SamplingParams()) == [[1, 0]]
    assert await decode_beam_search(get_next_logprobs, 0, SamplingParams(candidates=1)) == [[1, 0]]
    assert await decode_beam_search(get_next_logprobs, 0, SamplingParams(candidates=2)) == [
        [2, 0],
        [1, 0],
    ]
    candidates = await decode_beam_search(get_next_logprobs, 0, SamplingParams(max_tokens=3))
    assert max(map(len, candidates)) == 3
