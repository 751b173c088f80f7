import json
import random
import time

import pytest
import torch

from lm.model import lora, weights
from lm.model.checkpoint import Checkpoint
from lm.model.versions import VersionStore
from lm.reply.reply_generator import ReplyGenerator
from lm.schema import TrainRequest
from lm.training import fit_reranker
from lm.training.budget import TrainingBudget
from lm.training.job import train
from tests.support.base_models import save_base_model
from tests.support.factories import make_history

pytestmark = pytest.mark.xdist_group("fit_reranker")


@pytest.fixture(scope="module")
def version_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    versions = VersionStore(directory / "cast")
    request = TrainRequest(start=str(save_base_model(directory / "base")))
    budget = TrainingBudget(time.time() + 600, lambda _: None)
    return versions.directory / train(make_history(100), request, versions=versions, budget=budget)


def test_fitted_reranker_is_used_for_replies(version_directory, tmp_path):
    rng = random.Random(0)
    lines = []
    for _ in range(60):
        candidates = [
            [f"{rng.choice(['tea', 'bus', 'park'])} {word}", label]
            for label, word in enumerate(["rain", "soup", "SOUP?"])
        ]
        example = {"context": [["Ann", "tea"]], "speaker": "bo", "candidates": candidates}
        lines.append(json.dumps(example))
    examples_file = tmp_path / "examples.jsonl"
    examples_file.write_text("\n".join(lines), encoding="utf-8")
    summary = fit_reranker.fit_for_version(version_directory, [examples_file])
    assert "sense 1.00, substance 1.00" in summary
    weights = ReplyGenerator.load(version_directory, None)._policy._reranker.weights
    assert weights.shape == (2, 5 + 2 * 32)


def test_cross_validation_of_random_labels_is_at_chance():
    torch.manual_seed(0)
    features, labels = torch.randn(600, 300), torch.randint(3, (600,))
    features[:, 0] = 1
    items = torch.arange(600) // 6
    scores = fit_reranker.cross_validate(features, labels, items, folds=items % 4)
    assert scores == pytest.approx([0.5, 0.5], abs=0.1)


def test_scaled_adapter_leaves_the_original_unchanged(version_directory):
    model = Checkpoint.load(version_directory, torch.device("cpu")).model
    original, halved = (lora.get_lora_layers(m) for m in (model, lora.scale_adapter(model, 0.5)))
    for name, layer in original.items():
        assert layer.lora_b.any() and torch.equal(2 * halved[name].lora_b, layer.lora_b)


@torch.inference_mode()
def test_untuned_generator_computes_the_logits_of_the_base(version_directory):
    base = weights.load_model(version_directory.parents[1] / "base", torch.device("cpu"))
    for untuned in False, True:
        model = ReplyGenerator.load(
            version_directory, None, on_cpu=True, untuned=untuned
        )._decoder.model
        logits = [one.compute_logits(one(torch.arange(20)[None])) for one in (base, model)]
        assert torch.allclose(*logits, atol=0.03) == untuned
