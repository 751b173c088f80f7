"""Optimized losses, gradients and scoring match their reference implementations."""

import copy
import math

import pytest
import torch
from torch.nn import functional

from lm.model import attention, lora
from lm.schema import Message
from lm.scoring import compute_token_probs
from lm.training import loss
from lm.training.lora_optimizer import LOSS_SCALE, LR_DECAY_STEPS, LoRAOptimizer
from lm.training.optimizer import get_lr_multiplier, orthogonalize_matrices
from tests.support.factories import make_history


def compute_reference_attention(_, queries, keys, values):
    return functional.scaled_dot_product_attention(
        queries, keys, values, is_causal=True, enable_gqa=True
    )


def compute_reference_loss(model, inputs, targets):
    logits = model.compute_logits(model(inputs, attend=compute_reference_attention))
    return functional.cross_entropy(logits.mT, targets, ignore_index=loss.IGNORE_INDEX)


@pytest.fixture
def batch(monkeypatch):
    monkeypatch.setattr(loss, "CPU_LOGITS_PER_CHUNK", 1)
    monkeypatch.setattr(attention, "QUERIES_PER_BLOCK", 24)
    inputs, targets = torch.randint(256, (2, 5, 64), generator=torch.Generator().manual_seed(0))
    targets[:, 10:20] = loss.IGNORE_INDEX
    return inputs, targets


def test_chunked_loss_and_gradients_match_reference(model, batch):
    expected, weights = compute_reference_loss(model, *batch), list(model.parameters())
    actual = loss.compute_next_token_loss(model(batch[0]), batch[1], model.output_weight)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(value, weights) for value in (actual, expected))
    )


def test_sampled_softmax_over_full_vocabulary_matches_reference(model, batch, monkeypatch):
    monkeypatch.setattr(loss, "NEGATIVE_SAMPLE_FRACTION", 1)
    sampled_softmax = loss.SampledSoftmax(torch.ones(model.config.vocab_size), batch[1].numel())
    expected, weights = compute_reference_loss(model, *batch), list(model.parameters())
    actual = sampled_softmax.compute_loss(model(batch[0]), batch[1], model.output_weight)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(value, weights) for value in (actual, expected))
    )
    assert not sampled_softmax.is_efficient


def test_sampled_softmax_converges_to_true_distribution():
    torch.manual_seed(0)
    true_probs = functional.normalize(1 / torch.arange(1.0, 2049), p=1, dim=0)
    sampled_softmax = loss.SampledSoftmax(1e6 * true_probs, 256)
    output_weight = torch.zeros(2048, 1, requires_grad=True)
    assert sampled_softmax.is_efficient
    adam = torch.optim.Adam([output_weight])
    for step in range(600):
        adam.param_groups[0]["lr"] = 0.1 * (1 - step / 600)
        sampled_softmax.compute_loss(
            torch.ones(1, 256, 1), true_probs.multinomial(256, True)[None], output_weight
        ).backward()
        adam.step()
        adam.zero_grad()
    fitted_probs = output_weight.detach()[:, 0].softmax(0)
    for token_range in slice(10), slice(10, 200), slice(200, None):
        assert float(fitted_probs[token_range].sum()) == pytest.approx(
            float(true_probs[token_range].sum()), rel=0.1
        )


def test_lora_gradients_match_merged_model(model, batch):
    inputs, targets = batch
    base = copy.deepcopy(model)
    tuned = lora.add_lora(base)
    optimizer = LoRAOptimizer(tuned)
    for _ in range(2):  # `lora_a` has no gradient until `lora_b` is nonzero
        optimizer.compute_loss(tuned(inputs), targets).backward()
        optimizer.step(1)
    torch.testing.assert_close(base.state_dict(), model.state_dict(), atol=0, rtol=0)

    (optimizer.compute_loss(tuned(inputs), targets) / LOSS_SCALE).backward()
    compute_reference_loss(lora.merge_adapter(tuned, model), inputs, targets).backward()
    assert len(lora.get_lora_layers(tuned)) == 4 * model.config.num_hidden_layers
    for name, layer in lora.get_lora_layers(tuned).items():
        merged_grad = model.get_submodule(name).weight.grad
        assert layer.lora_b.any()
        torch.testing.assert_close(layer.lora_b.grad, merged_grad @ layer.lora_a.T)
        torch.testing.assert_close(layer.lora_a.grad, layer.lora_b.T @ merged_grad)


@pytest.mark.parametrize("shape", [(2, 48, 16), (2, 16, 48)])
def test_orthogonalization_moves_singular_values_near_one(shape):
    torch.manual_seed(0)
    values = torch.linalg.svdvals(orthogonalize_matrices(50 * torch.randn(shape)))
    assert values.min() > 0.6 and values.max() < 1.3


def test_learning_rate_warms_up_and_decays():
    multipliers = [get_lr_multiplier(progress) for progress in (0, 0.015, 0.2, 0.65, 1)]
    assert multipliers == pytest.approx([0, 0.5, 1, 0.5, 0])


@torch.no_grad()
def test_message_is_scored_with_reply_context(model, transcript):
    messages = [*make_history(40).messages, Message(None, "чай")]
    nats = []
    for index, message in enumerate(messages[5:], 5):
        # A reply prompt never ends in a gap, but a scored message keeps its gap token.
        last_two = transcript.render(messages[index - 1 : index + 1])
        prompt = transcript.build_context(messages[:index])
        prompt += last_two.tokens[last_two.starts[1] : last_two.text_starts[1]]
        (targets,) = transcript.encode([message.text])
        logits = model.compute_logits(model(torch.tensor([prompt + targets[:-1]])))[
            0, len(prompt) - 1 :
        ]
        nats += functional.cross_entropy(logits, torch.tensor(targets), reduction="none").tolist()
    probs = compute_token_probs(model, transcript, messages[5:], context=messages[:5])
    assert [-math.log(prob) for prob in probs] == pytest.approx(nats, abs=1e-3)


@pytest.mark.parametrize("approximate", [False, True])
def test_every_token_of_long_message_is_scored_once(model, transcript, approximate):
    texts = ["tea", "rain " * 300, "soup", "bus " * 40, "x" * 70, "home"]
    probs = compute_token_probs(
        model, transcript, [Message(1, text) for text in texts], approximate=approximate
    )
    assert len(probs) == sum(len(text) for text in transcript.encode(texts))


def test_lora_update_is_uniform_across_channels_and_decays(model):
    torch.manual_seed(0)
    tuned = lora.add_lora(model)
    optimizer, layers = LoRAOptimizer(tuned), list(lora.get_lora_layers(tuned).values())
    gradients = {
        weight: torch.randn_like(weight)
        for layer in layers
        for weight in (layer.lora_a, layer.lora_b)
    }
    factor = layers[0].lora_b
    gradients[factor][:20] *= 1000
    update_norms = []
    for _ in range(3 * LR_DECAY_STEPS + 1):
        for weight, gradient in gradients.items():
            weight.grad = gradient
        before = factor.detach().clone()
        optimizer.step(1)
        update_norms.append((factor.detach() - before).norm(dim=1))
    assert update_norms[0].min() > update_norms[0].max() / 2
    torch.testing.assert_close(update_norms[-1], update_norms[0] / 2, rtol=1e-3, atol=0)
