import os
import sys
from types import SimpleNamespace

import psutil
import pytest
import torch

from lm.model import lora, weights
from lm.model.config import GPTConfig
from lm.model.gpt import GPT
from lm.model.quantization import int8, torch_ops
from lm.model.quantization.fusion import fuse_model

CPU = torch.device("cpu")
TOKENS = torch.arange(60)[None]


@pytest.fixture(params=["fastest", "portable"], autouse=True)
def kernel_backend(request, monkeypatch):
    if "portable" in request.param:
        monkeypatch.setattr(torch_ops, "has_fbgemm", lambda: False)


def save_random_model(directory, transcript, family="llama", tied=True):
    torch.manual_seed(0)
    config = GPTConfig(
        vocab_size=300,
        hidden_size=192,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        intermediate_size=128,
        max_position_embeddings=64,
        head_dim=16,
        model_type=family,
        tie_word_embeddings=tied,
    )
    model = GPT(config)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            weight.normal_(mean="norm" in name, std=0.1)
        model.embedding.weight[:, 5] *= 8  # an outlier channel, as in a real base model
    weights.save_model(model, transcript, directory)
    return model


def compute_logprobs(model, tokens=TOKENS):
    return model.compute_logits(model(tokens)).log_softmax(-1)


@pytest.mark.parametrize(("family", "tied"), [("llama", True), ("qwen2", False), ("qwen3", True)])
@torch.inference_mode()
def test_int8_kl_divergence_is_below_one_hundredth_nat(tmp_path, transcript, family, tied):
    reference = save_random_model(tmp_path, transcript, family, tied)
    quantized = int8.load_int8(tmp_path, use_disk_cache=False, for_tuning=True)
    for tokens in TOKENS, TOKENS[:, :10]:
        expected, actual = compute_logprobs(reference, tokens), compute_logprobs(quantized, tokens)
        assert 0 < (expected.exp() * (expected - actual)).sum(-1).mean() < 0.01
    batched = compute_logprobs(quantized, torch.cat([TOKENS, TOKENS.flip(1)]))[:1]
    assert (compute_logprobs(quantized) - batched).abs().median() < 0.02


@torch.inference_mode()
def test_quantized_weights_are_cached_on_disk(tmp_path, transcript, monkeypatch):
    save_random_model(tmp_path, transcript)
    first = compute_logprobs(int8.load_int8(tmp_path, use_disk_cache=True, for_tuning=True))
    monkeypatch.setattr(int8, "quantize_weight", None)
    reloaded = int8.load_int8(tmp_path, use_disk_cache=True)
    assert (
        compute_logprobs(reloaded).equal(first)
        and compute_logprobs(reloaded, TOKENS[:, :2]).isfinite().all()
    )


@torch.inference_mode()
def test_truncated_cache_file_is_rebuilt(tmp_path, transcript):
    save_random_model(tmp_path, transcript)
    expected = compute_logprobs(int8.load_int8(tmp_path, use_disk_cache=True))
    os.truncate(tmp_path / "head.int8.safetensors", 1000)
    assert compute_logprobs(int8.load_int8(tmp_path, use_disk_cache=True)).equal(expected)


@pytest.mark.skipif(sys.platform != "linux", reason="lists the process's mappings")
@pytest.mark.parametrize(("platform", "expected_count"), [("linux", 1), ("win32", 0)])
def test_weights_file_is_mapped_at_most_once(
    tmp_path, transcript, monkeypatch, platform, expected_count
):
    def count_mappings():
        mappings = psutil.Process().memory_maps(grouped=False)
        return sum(mapping.path == str(tmp_path / "model.safetensors") for mapping in mappings)

    save_random_model(tmp_path, transcript)
    monkeypatch.setattr(int8, "sys", SimpleNamespace(platform=platform))
    model = int8.load_int8(tmp_path, use_disk_cache=True)
    tensor = weights.WeightReader(tmp_path).read_tensor("norm.weight", model.norm.weight.shape)
    assert count_mappings() == expected_count and tensor.equal(model.norm.weight)


def test_int8_input_gradient_matches_fp32(tmp_path, transcript):
    reference = save_random_model(tmp_path, transcript).blocks[0].down
    quantized = int8.load_int8(tmp_path, use_disk_cache=False, for_tuning=True).blocks[0].down
    x, grad_output = torch.randn(2, 30, 128, requires_grad=True), torch.randn(2, 30, 192)
    (expected,), (actual,) = (
        torch.autograd.grad(layer(x), x, grad_output) for layer in (reference, quantized)
    )
    assert (expected - actual).norm() < 0.02 * expected.norm()


@torch.inference_mode()
def test_fp16_fusion_preserves_logprobs(model):
    before = compute_logprobs(model, TOKENS[:, :40])
    fused = fuse_model(model)
    torch.testing.assert_close(compute_logprobs(fused, TOKENS[:, :40]), before, atol=0.02, rtol=0)
    assert compute_logprobs(model, TOKENS[:, :40]).equal(before)


@pytest.mark.parametrize(("family", "tied"), [("llama", True), ("qwen2", False), ("qwen3", True)])
@torch.inference_mode()
def test_small_base_model_is_fused_to_int8(tmp_path, transcript, monkeypatch, family, tied):
    monkeypatch.setattr(GPTConfig, "is_large", True)
    reference = save_random_model(tmp_path, transcript, family, tied)
    expected, actual = compute_logprobs(reference), compute_logprobs(fuse_model(reference))
    assert (expected.exp() * (expected - actual)).sum(-1).mean() < 0.01
    assert expected.equal(actual) != torch_ops.has_fbgemm()


@torch.no_grad()
def test_fusion_preserves_lora_update(model):
    tuned = lora.add_lora(model)
    for layer in lora.get_lora_layers(tuned).values():
        layer.lora_b.normal_(std=0.1)
    expected, actual = compute_logprobs(tuned), compute_logprobs(fuse_model(tuned))
    assert (actual - expected).abs().max() < 0.05 < (compute_logprobs(model) - expected).abs().max()
