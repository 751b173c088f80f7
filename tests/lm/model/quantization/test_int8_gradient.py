from functools import partial

import pytest
import torch

from lm.model.quantization import int8_gradient, torch_ops

BACKWARD_INT8 = pytest.param(
    int8_gradient.backward_int8,
    marks=pytest.mark.skipif(not torch_ops.has_fbgemm(), reason="needs x86"),
)
BACKWARD_FLOAT = partial(int8_gradient.backward_float, dtype=torch.float32)
OUT_FEATURES = 5000  # two full chunks and a partial one


@pytest.fixture
def weight():
    torch.manual_seed(0)
    return (32 * torch.randn(OUT_FEATURES, 64)).clamp(-127, 127).to(torch.int8)


@pytest.mark.parametrize("backward", [BACKWARD_INT8, BACKWARD_FLOAT])
def test_each_row_is_accurate_at_any_magnitude(backward, weight):
    grad_output = torch.randn(7, OUT_FEATURES) * torch.logspace(-8, 3, 7)[:, None]
    expected = grad_output @ weight.float()
    assert (
        (backward(grad_output, weight) - expected).norm(dim=1) < 0.02 * expected.norm(dim=1)
    ).all()


@pytest.mark.parametrize("backward", [BACKWARD_INT8, BACKWARD_FLOAT])
def test_zero_gradient_row_stays_zero(backward, weight):
    grad_output = torch.randn(2, OUT_FEATURES) * torch.tensor([[0], [1]])
    assert backward(grad_output, weight)[0].abs().max() < 1e-20


@pytest.mark.parametrize("backward", [BACKWARD_INT8, BACKWARD_FLOAT])
def test_small_gradients_are_preserved_next_to_target_outliers(backward, weight):
    weight = weight // 2 + 60  # as in a real output layer, the rows have a nonzero mean
    grad_output = torch.randn(30, OUT_FEATURES).softmax(-1) - torch.eye(30, OUT_FEATURES)
    expected = grad_output @ weight.float()
    assert (backward(grad_output, weight) - expected).norm() < 0.02 * expected.norm()
