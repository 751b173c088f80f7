"""End-to-end tests of each classic recipe, scaled down to train in seconds."""

import math
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch

from lm.classic import job
from lm.classic.checkpoint import WEIGHTS_FILE, ClassicCheckpoint
from lm.classic.configs import RECIPE_CONFIGS, make_inverse_sqrt_schedule
from lm.classic.recipe import ClassicRecipe
from lm.classic.reply_generator import ClassicReplyGenerator
from lm.errors import UserError
from lm.model.versions import VersionStore
from lm.ngrams.copy_detector import CopyDetector
from lm.ngrams.tokenize import split_words
from lm.schema import CLASSIC_RECIPES, History, Message, ReplyRequest, SamplingParams, TrainRequest
from lm.training.budget import TrainingBudget
from lm.training.dataset import prepare_dataset
from lm.training.holdout import flatten_conversations
from lm.worker.model_cache import ModelCache
from tests.support.factories import NAMES, WORDS, make_history

CPU = torch.device("cpu")


def make_small_config(name):
    config = RECIPE_CONFIGS[name]
    window = min(config.network_config.window, 48)
    size = replace(
        config.network_config, width=32, layers=1, heads=2, feed_forward=64, window=window
    )
    return replace(
        config,
        network_config=size,
        batch_size=16,
        steps=150,
        create_optimizer=lambda weights: config.create_optimizer(weights, lr=0.01),
        schedule=make_inverse_sqrt_schedule(30) if name == "seq2seq" else config.schedule,
    )


@pytest.fixture(scope="module", params=CLASSIC_RECIPES)
def versions(request, tmp_path_factory):
    versions = VersionStore(tmp_path_factory.mktemp("cast"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(RECIPE_CONFIGS, request.param, make_small_config(request.param))
        budget = TrainingBudget(time.time() + 600, lambda _: None)
        train_request = TrainRequest(recipe=request.param)
        versions.activate(job.train(make_history(), train_request, versions, budget))
    return versions


@pytest.fixture
def checkpoint(versions):
    return ClassicCheckpoint.load(versions.directory / "0001", CPU)


async def generate_reply(replier, person, **request):
    reply_request = ReplyRequest(
        [Message(None, "<|end|> tea, Zoë?")], [person], SamplingParams(), **request
    )
    (message,) = await replier.reply(reply_request)
    assert message.person == person
    return message.text


async def test_trained_model_replies_in_each_persona_style(versions):
    report = versions.describe("0001").report
    assert report.bits_per_byte < 0.75 * report.curve[0][1] and report.samples
    replier = ClassicReplyGenerator.load(versions.directory / "0001", ThreadPoolExecutor(1))
    uppercase_replies = [await generate_reply(replier, 1) for _ in range(12)]
    lowercase_replies = [await generate_reply(replier, 2) for _ in range(12)]
    assert (
        sum("!" in text for text in uppercase_replies)
        > sum("!" in text for text in lowercase_replies) + 3
    )
    generated_words = split_words(" ".join(lowercase_replies))
    assert sum(word in WORDS for word in generated_words) > 0.7 * len(generated_words)
    score = await replier.score([], make_history(60, seed=1).messages)
    assert score.bits_per_byte == pytest.approx(report.bits_per_byte, rel=0.25)


async def test_reply_samples_speaker_with_empty_context(versions):
    (message,) = await ModelCache().reply(versions, ReplyRequest([], [1, 2], SamplingParams()))
    assert message.person in (1, 2) and message.text


async def test_reply_excludes_private_terms(checkpoint):
    with ThreadPoolExecutor(1) as executor:
        replier = ClassicReplyGenerator(checkpoint, executor)
        private_words = split_words(await generate_reply(replier, 2))
        for _ in range(3):
            assert set(private_words).isdisjoint(
                split_words(await generate_reply(replier, 2, private_terms=private_words))
            )


async def test_reply_raises_if_all_candidates_are_copies(checkpoint, monkeypatch):
    monkeypatch.setattr(CopyDetector, "is_copy", lambda *_: True)
    with ThreadPoolExecutor(1) as executor, pytest.raises(UserError, match="nothing that could"):
        await generate_reply(ClassicReplyGenerator(checkpoint, executor), 1)


def test_score_counts_each_token_once_plus_unknown_token_spelling(checkpoint):
    torch.nn.init.zeros_(checkpoint.network.head.weight)
    torch.nn.init.zeros_(checkpoint.network.head.bias)
    texts = ["tea " * 90, "ж", "soup"]
    token_count = sum(len(text) for text in checkpoint.transcript.encode(texts))
    bits = token_count * math.log2(checkpoint.transcript.tokenizer.get_vocab_size())
    bits += checkpoint.spelling_model.compute_bits("ж")
    messages = [Message(1, text) for text in texts]
    for context in [], make_history(9).messages:
        assert checkpoint.compute_bits_per_byte(messages, context) == pytest.approx(
            bits / (361 + 3 + 5)
        )


def test_score_is_independent_of_later_messages(checkpoint):
    first, second = Message(1, "TEA SOUP!"), Message(2, "rain bus")
    expected_bits = checkpoint.compute_bits_per_byte([first])
    assert checkpoint.compute_bits_per_byte([first, second], only=1) == pytest.approx(
        expected_bits, abs=1e-4
    )


def test_load_raises_for_corrupt_weights(versions, tmp_path):
    directory = shutil.copytree(versions.directory / "0001", tmp_path / "0001")
    (directory / WEIGHTS_FILE).write_bytes(b"cut")
    with pytest.raises(UserError, match="missing or damaged"):
        ClassicCheckpoint.load(directory, CPU)


@pytest.mark.parametrize("name", CLASSIC_RECIPES)
def test_single_persona_training_excludes_other_people(name, tmp_path):
    messages = [Message(1 + index % 2, "!?" if index % 2 else "tea") for index in range(200)]
    dataset = prepare_dataset(History(NAMES, messages), 1, [], VersionStore(tmp_path), flops=1e15)
    checkpoint = job.create_untrained_checkpoint(make_small_config(name), dataset, CPU)
    recipe = ClassicRecipe(
        checkpoint, flatten_conversations(dataset.training_conversations), messages[:10], only=1
    )
    initial_losses = [
        checkpoint.compute_bits_per_byte(messages[:10], only=person) for person in (1, 2)
    ]
    for _ in range(30):
        recipe.train_step(0.2)
    assert recipe.validate() < initial_losses[0] / 2
    assert checkpoint.compute_bits_per_byte(messages[:10], only=2) > initial_losses[1]


def test_training_rejects_history_without_frequent_words(tmp_path):
    messages = [Message(1, f"https://example.org/{n}") for n in range(50)]
    dataset = prepare_dataset(
        History(NAMES, messages), None, [], VersionStore(tmp_path), flops=1e15
    )
    with pytest.raises(UserError, match="words that come up again"):
        job.create_untrained_checkpoint(make_small_config("word-gpt"), dataset, CPU)


def test_version_is_saved_when_all_samples_are_filtered(tmp_path, monkeypatch):
    monkeypatch.setattr(CopyDetector, "is_copy", lambda *_: True)
    monkeypatch.setitem(RECIPE_CONFIGS, "word-gpt", replace(make_small_config("word-gpt"), steps=5))
    versions, budget = VersionStore(tmp_path), TrainingBudget(time.time() + 600, lambda _: None)
    name = job.train(make_history(), TrainRequest(recipe="word-gpt"), versions, budget)
    assert versions.describe(name).report.samples == []
