"""`TrainingStep`: CUDA graph replay, and micro-batching after an out-of-memory error."""

import copy

import pytest
import torch

from lm.model import lora
from lm.model.config import GPTConfig
from lm.training.gpu_check import create_random_model
from lm.training.lora_optimizer import LoRAOptimizer
from lm.training.loss import IGNORE_INDEX
from lm.training.optimizer import MuonAdamW
from lm.training.recipe import TrainingStep
from tests.support.devices import DEVICES, requires_gpu

LR_MULTIPLIERS = 0.2, 1, 0, 0.5


@pytest.fixture
def batches():
    tokens = torch.randint(
        256, (len(LR_MULTIPLIERS), 4, 2, 32), generator=torch.Generator().manual_seed(0)
    )
    tokens[:, 0, 1, 5:] = IGNORE_INDEX
    return tokens


def make_model_and_optimizer(model, device, tuning):
    torch.manual_seed(0)
    model = copy.deepcopy(model).to(device)
    model = lora.add_lora(model) if tuning else model
    return model, LoRAOptimizer(model) if tuning else MuonAdamW(model, weight_decay_steps=30)


def make_out_of_memory_hook(max_windows):
    def check_batch_size(_, inputs):
        if len(inputs[0]) > max_windows:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    return check_batch_size


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("tuning", [False, True])
@pytest.mark.parametrize("max_windows", [4, 1])
def test_micro_batched_step_matches_reference(model, batches, device, tuning, max_windows):
    reference, reference_optimizer = make_model_and_optimizer(model, device, tuning)
    trained, optimizer = make_model_and_optimizer(model, device, tuning)
    trained.register_forward_pre_hook(make_out_of_memory_hook(max_windows))
    step = TrainingStep(trained, optimizer)
    for batch, lr_multiplier in zip(batches, LR_MULTIPLIERS, strict=True):
        tokens, targets = batch.to(device).unbind(1)
        loss = reference_optimizer.compute_loss(reference(tokens), targets)
        loss.backward()
        reference_optimizer.step(lr_multiplier)
        assert step(batch, lr_multiplier).item() == pytest.approx(loss.item(), rel=1e-4)
    torch.testing.assert_close(trained.state_dict(), reference.state_dict(), atol=1e-3, rtol=0)
    assert step.micro_batch_count == 4 // max_windows


def test_bf16_saved_activations_approximate_fp32_gradients(model, batches, monkeypatch):
    def compute_gradients():
        tuned, optimizer = make_model_and_optimizer(model, "cpu", tuning=True)
        optimizer.step = lambda _: None
        TrainingStep(tuned, optimizer)(batches[0], 1)
        return torch.cat(
            [layer.lora_b.grad.flatten() for layer in lora.get_lora_layers(tuned).values()]
        )

    expected = compute_gradients()
    monkeypatch.setattr(GPTConfig, "is_large", True)
    assert 0 < (compute_gradients() - expected).norm() < 0.02 * expected.norm()


def test_out_of_memory_is_raised_if_one_window_does_not_fit(model, batches):
    model.register_forward_pre_hook(make_out_of_memory_hook(0))
    with pytest.raises(RuntimeError, match="out of memory"):
        TrainingStep(model, MuonAdamW(model))(batches[0], 1)


@requires_gpu
def test_step_recovers_from_real_cuda_out_of_memory():
    config = GPTConfig(
        vocab_size=32_768,
        hidden_size=512,
        num_hidden_layers=8,
        num_attention_heads=8,
        num_key_value_heads=4,
        intermediate_size=2048,
        max_position_embeddings=384,
    )
    model = lora.add_lora(create_random_model(config, torch.device("cuda"), torch.float16))
    step, batch = TrainingStep(model, LoRAOptimizer(model)), torch.randint(256, (16, 2, 384))
    torch.cuda.empty_cache()
    memory_limit = torch.cuda.memory_reserved() + 2**30
    torch.cuda.set_per_process_memory_fraction(memory_limit / torch.cuda.mem_get_info()[1])
    try:
        losses = [step(batch, 1).item() for _ in range(5)]
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert (
        step.micro_batch_count > 1
        and losses == sorted(losses, reverse=True)
        and losses[-1] < losses[0]
    )
