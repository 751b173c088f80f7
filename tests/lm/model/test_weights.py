from pathlib import Path

import pytest
import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

from lm.model import weights
from lm.model.base_models import MODEL_PATTERNS
from lm.model.checkpoint import Checkpoint
from lm.schema import DEFAULT_BASE_MODELS
from tests.support.base_models import save_base_model

CPU = torch.device("cpu")
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}


@torch.no_grad()
def assert_same_logits(directory, model, tolerance=1e-4):
    torch.manual_seed(0)
    tokens = torch.randint(256, (2, min(200, model.config.max_position_embeddings)))
    hf_model = AutoModelForCausalLM.from_pretrained(directory, dtype=torch.float32)
    logits = model.compute_logits(model(tokens))
    torch.testing.assert_close(hf_model(tokens).logits, logits, atol=tolerance, rtol=tolerance)


def test_transformers_loads_trained_version(trained_version_directory):
    checkpoint = Checkpoint.load(trained_version_directory, CPU)
    assert_same_logits(trained_version_directory, checkpoint.model)
    text = "Tea at 1030? 茶\nSOUP!"
    hf_tokenizer = AutoTokenizer.from_pretrained(trained_version_directory)
    hf_tokens = [*hf_tokenizer.encode(f" {text}"), hf_tokenizer.eos_token_id]
    assert [hf_tokens] == checkpoint.transcript.encode([text])


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("llama", {"tie_word_embeddings": True}),
        ("llama", {"rope_parameters": LLAMA3_ROPE, "shard": "20KB"}),
        ("qwen2", {"rope_theta": 1e6}),
        ("qwen3", {"head_dim": 16, "tie_word_embeddings": True}),
    ],
)
def test_logits_match_transformers_after_load_and_save(tmp_path, transcript, family, options):
    model = weights.load_model(save_base_model(tmp_path / "base", family, **options), CPU)
    assert_same_logits(tmp_path / "base", model)
    weights.save_model(model, transcript, tmp_path)
    assert_same_logits(tmp_path, model)
    torch.testing.assert_close(weights.load_model(tmp_path, CPU).state_dict(), model.state_dict())


@pytest.mark.slow
def test_default_base_logits_match_transformers():
    directory = Path(snapshot_download(DEFAULT_BASE_MODELS[0], allow_patterns=MODEL_PATTERNS))
    assert_same_logits(directory, weights.load_model(directory, CPU), tolerance=2e-3)
