"""The GPU check. Most tests simulate a GPU with the CPU in 16-bit dtypes."""

import pytest
import torch

from lm.engine.kv_cache import KVCache
from lm.model import device, weights
from lm.model.gpt import GPT
from lm.training import gpu_check
from lm.training.lora_optimizer import LoRAOptimizer
from lm.training.optimizer import MuonAdamW
from tests.support.devices import requires_gpu

NO_KERNEL_ERROR = "CUDA error: no kernel image is available for execution on the device"


@pytest.fixture
def fake_gpu(monkeypatch):
    monkeypatch.setattr(gpu_check, "get_serving_dtype", lambda _: torch.float16)
    monkeypatch.setattr(gpu_check, "measure_speed", lambda _: device.MatmulSpeed(torch.bfloat16, 1))
    return gpu_check.CPU


def test_rounding_error_passes_check(fake_gpu):
    assert gpu_check.find_device_error(fake_gpu) is None


@requires_gpu
@pytest.mark.parametrize("has_bf16", [True, False])
def test_real_gpu_passes_with_and_without_bf16(has_bf16, monkeypatch):
    if not has_bf16:
        monkeypatch.setattr(device, "_supports_bf16", lambda _: False)
        monkeypatch.setattr(gpu_check, "measure_speed", device.measure_speed.__wrapped__)
    assert gpu_check.find_device_error(torch.device("cuda")) is None


def corrupt_16_bit_embedding(original):
    def wrapper(model, *args):
        if model.dtype != torch.float32:
            model.embedding.weight.data.zero_()
        return original(model, *args)

    return wrapper


def disable_16_bit_step(step):
    return lambda optimizer, lr_multiplier: step(
        optimizer, lr_multiplier * (optimizer._model.dtype == torch.float32)
    )


def zero_16_bit_cache(fill):
    return lambda cache, slot, kv: fill(cache, slot, kv * (kv.dtype == torch.float32))


@pytest.mark.parametrize(
    ("owner", "name", "inject_fault", "operation"),
    [
        (GPT, "compute_logits", corrupt_16_bit_embedding, "a forward pass"),
        (KVCache, "fill_slot", zero_16_bit_cache, "a cached decode"),
        (LoRAOptimizer, "step", disable_16_bit_step, "a training step"),
        (MuonAdamW, "step", disable_16_bit_step, "a training step"),
        (weights, "save_model", corrupt_16_bit_embedding, "a saved model"),
    ],
)
def test_incorrect_operation_is_reported_by_name(
    fake_gpu, monkeypatch, owner, name, inject_fault, operation
):
    monkeypatch.setattr(owner, name, inject_fault(getattr(owner, name)))
    assert gpu_check.find_device_error(fake_gpu) == f"{operation} differs from the CPU's"


def test_gpu_without_kernels_is_disabled_with_cause(monkeypatch):
    def raise_kernel_error(_):
        raise RuntimeError(
            f"{NO_KERNEL_ERROR}\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1"
        )

    monkeypatch.delenv("SOUNDALIKE_DEVICE", raising=False)
    monkeypatch.setattr(device, "_gpu_failures", [])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "GTX 1080")
    monkeypatch.setattr(gpu_check, "get_serving_dtype", raise_kernel_error)
    assert gpu_check.get_verified_device.__wrapped__() == device.get_best_device() == gpu_check.CPU
    description = device.describe_device()
    assert description.startswith("CPU (")
    assert description.endswith(f", since the GPU (GTX 1080) failed its check: {NO_KERNEL_ERROR}")
