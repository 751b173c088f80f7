import platform
from types import SimpleNamespace

import pytest
import torch

from lm.model.quantization import int8, torch_ops


@pytest.fixture(autouse=True)
def clear_probe_cache():
    torch_ops.has_fbgemm.cache_clear()
    yield
    torch_ops.has_fbgemm.cache_clear()


def test_probe_finds_fbgemm_on_x86():
    assert torch_ops.has_fbgemm() == (platform.machine().lower() in ("x86_64", "amd64"))


@pytest.mark.parametrize(
    "remove_api",
    [
        lambda patch: patch.delattr(torch, "_make_per_tensor_quantized_tensor"),
        lambda patch: patch.setattr(torch_ops, "_fbgemm", SimpleNamespace()),
    ],
    ids=["quantized tensors", "operators"],
)
def test_int8_linear_uses_portable_kernel_if_torch_removes_api(monkeypatch, remove_api):
    remove_api(monkeypatch)
    assert not torch_ops.has_fbgemm()
    torch.manual_seed(0)
    weight, x = torch.randn(64, 64), torch.randn(2, 64)
    linear = int8.Int8Linear(int8.quantize_weight(weight, None).copy, None, for_tuning=False)
    expected = x @ weight.T
    assert (linear(x) - expected).norm() < 0.03 * expected.norm()
