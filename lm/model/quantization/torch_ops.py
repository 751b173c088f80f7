"""Wrappers for every private or deprecated torch API in the project.

A torch upgrade that moves or removes one of them affects only this module.
"""

import platform
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

# The trailing arguments of `qlinear_pointwise`: no bias, unscaled fp32 output, no activation.
_ONEDNN_FLOAT_OUTPUT = None, 1.0, 0, torch.float32, "none", (), ""

_fbgemm = torch.ops.quantized
warnings.filterwarnings("ignore", ".*quantized tensor creation functions.*", UserWarning)


@cache
def has_fbgemm() -> bool:
    """Return whether the FBGEMM kernels, torch's fastest for inputs with few rows, can be run.

    They are x86-only, and torch is removing them in stages, so this runs every operator that
    callers use when the result is true.
    """
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    if not is_x86 or torch.backends.quantized.engine not in ("x86", "fbgemm"):
        return False
    x = torch.ones(1, 64, dtype=torch.float32)
    weight = torch.ones(64, 64, dtype=torch.int8)
    try:
        run_fbgemm_int8_linear(x, 1.0, 0, pack_int8_weight(weight))
        make_fp16_linear(weight.float(), None)(x)
        run_onednn_int8_matmul(x.to(torch.uint8), 0, weight)
    except (AttributeError, RuntimeError, TypeError):
        return False
    return True


def pack_int8_weight(weight: Tensor) -> Any:
    """Pack the int8 `weight` [out_features, in_features] for `run_fbgemm_int8_linear`."""
    return _fbgemm.linear_prepack(torch._make_per_tensor_quantized_tensor(weight, 1, 0), None)


def run_fbgemm_int8_linear(x: Tensor, scale: float, zero_point: int, packed_weight: Any) -> Tensor:
    """Quantize `x` with `scale` and `zero_point`, and return its fp32 product with the weight."""
    operator = _fbgemm.linear_with_input_q_dq_qweight_dq_output_fp32.default
    output: Tensor = operator(x, scale, zero_point, packed_weight)
    return output


def make_fp16_linear(weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
    """Return an FBGEMM linear function with fp32 activations and `weight` packed as fp16."""
    packed_weight = _fbgemm.linear_prepack_fp16(weight.contiguous(), bias)
    operator: Callable[..., Tensor] = _fbgemm.linear_dynamic_fp16.default
    return lambda x: operator(x, packed_weight)


def run_portable_int8_linear(x: Tensor, weight: Tensor, scales: Tensor) -> Tensor:
    """Return `x @ weight.T * scales` for an int8 `weight`, computed in bf16 on any CPU."""
    return torch._weight_int8pack_mm(x.bfloat16(), weight, scales.bfloat16()).float()


def run_onednn_int8_matmul(x: Tensor, zero_point: int, weight: Tensor) -> Tensor:
    """Return `(x - zero_point) @ weight` in fp32 for a uint8 `x` and an int8 `weight`, on x86."""
    weight_scale = torch.ones(1)
    weight_zero_point = torch.zeros(1, dtype=torch.long)
    output: Tensor = torch.ops.onednn.qlinear_pointwise(
        x,
        1.0,
        zero_point,
        weight.to_mkldnn(),
        weight_scale,
        weight_zero_point,
        *_ONEDNN_FLOAT_OUTPUT,
    )
    return output


def copy_tensors(targets: list[Tensor], sources: Sequence[Tensor]) -> None:
    """Copy each of `sources` into the corresponding element of `targets`, in one fused call."""
    torch._foreach_copy_(targets, tuple(sources))
