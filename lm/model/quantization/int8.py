"""Int8 quantization for CPUs, where decoding is memory-bound and prefill is compute-bound.

A large base model's weight matrices are int8, both for serving and under LoRA. A few outlier
channels would make all others round to zero, so weights and inputs get the same orthogonal
rotation, which spreads the outliers across channels and preserves the product.
"""

import math
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial, reduce
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from lm.model import weights
from lm.model.device import CPU, measure_cpu_seconds, measure_speed, use_single_thread
from lm.model.files import is_valid_model
from lm.model.gpt import GPT
from lm.model.quantization import torch_ops
from lm.model.quantization.int8_gradient import backward_float, backward_int8

ROTATION_BLOCK_SIZE = 64
MIN_PARAMETER_COUNT = 200e6  # in a smaller model, the rotation costs more time than int8 saves
# Inputs use 3/4 of the uint8 range. Without VNNI instructions the sum of two products saturates at
# 16 bits, and with the full range that error exceeds the gain in resolution.
INPUT_ZERO_POINT = 96
MAX_WEIGHT_LEVEL = 127
INPUT_RANGE = 3.25  # in standard deviations
MAX_PORTABLE_KERNEL_ROWS = 16  # for more input rows, the portable path dequantizes the weights
QUANTIZE_CHUNK_ROWS = 128  # small enough to stay in the CPU cache
DEQUANTIZE_CHUNK_ROWS = 2048
SMOOTHING_EXPONENT = 0.75

TensorLoader = Callable[[], dict[str, Tensor]]  # returns a result of `quantize_weight`


class Int8Linear(nn.Module):
    """A frozen int8 `nn.Linear`. Inputs are scaled per row, so rows do not affect each other."""

    def __init__(self, load_tensors: TensorLoader, bias: Tensor | None, for_tuning: bool) -> None:
        """If `for_tuning` is true, each backward pass calls `load_tensors` again.

        That retains no memory if `load_tensors` memory-maps a file.
        """
        super().__init__()
        tensors = load_tensors()
        weight = tensors["integers"]
        self._load_tensors = load_tensors if for_tuning else dict
        self._bias = bias
        self.out_features, self.in_features = weight.shape
        self._scales = tensors["scales"].clone()
        self._smoothing = tensors["smoothing"].clone()
        self._is_smoothed = bool((self._smoothing != 1).any())
        if torch_ops.has_fbgemm():
            self._weight = torch_ops.pack_int8_weight(weight)
        else:
            self._weight = weight.clone()  # memory-mapped data is not aligned for SIMD loads

    def forward(self, x: Tensor) -> Tensor:
        rotated = rotate_channels(x * self._smoothing if self._is_smoothed else x)
        matmul = _Int8Matmul.apply if rotated.requires_grad else _Int8Matmul.compute_output
        output: Tensor = matmul(rotated, self).view(*x.shape[:-1], -1)
        return output if self._bias is None else output + self._bias

    def multiply_unit_rows(self, x: Tensor) -> Tensor:
        """Apply the weight, without bias, to rotated rows `x` of L2 norm 1. Requires FBGEMM."""
        scale = INPUT_RANGE / self.in_features**0.5 / INPUT_ZERO_POINT
        output = torch_ops.run_fbgemm_int8_linear(x, scale, INPUT_ZERO_POINT, self._weight)
        return output.mul_(self._scales)


class _Int8Matmul(torch.autograd.Function):
    @staticmethod
    def compute_output(x: Tensor, linear: Int8Linear) -> Tensor:
        weight, scales = linear._weight, linear._scales
        if isinstance(weight, Tensor):  # not packed for FBGEMM
            if len(x) <= MAX_PORTABLE_KERNEL_ROWS:
                return torch_ops.run_portable_int8_linear(x, weight, scales)
            dtype = measure_speed(CPU).dtype
            x = x.to(dtype)
            outputs = [x @ chunk.to(dtype).T for chunk in weight.split(DEQUANTIZE_CHUNK_ROWS)]
            return torch.cat(outputs, 1) * scales
        norms = torch.linalg.vector_norm(x, dim=-1, keepdim=True).add_(1e-20)
        return linear.multiply_unit_rows(x / norms).mul_(norms)

    @staticmethod
    def forward(context: Any, x: Tensor, linear: Int8Linear) -> Tensor:
        context.linear = linear
        return _Int8Matmul.compute_output(x, linear)

    @staticmethod
    def backward(context: Any, grad_output: Tensor) -> tuple[Tensor, None]:
        linear = context.linear
        dtype = measure_speed(CPU).dtype
        scaled_grad = grad_output * linear._scales
        weight = linear._load_tensors()["integers"]
        if dtype == torch.float32 and torch_ops.has_fbgemm():
            return backward_int8(scaled_grad, weight), None
        return backward_float(scaled_grad, weight, dtype), None


def quantize_weight(weight: Tensor, norm_gains: Tensor | None) -> dict[str, Tensor]:
    """Return the rotated int8 `weight`, its per-row scales and the input smoothing factors.

    `norm_gains` is the preceding norm's weight. Smoothing moves its large values from the inputs
    to the weights. The keys of the result are stored in cache files.
    """
    smoothing = torch.ones(weight.shape[1])
    if norm_gains is not None:
        smoothing = norm_gains.float().abs().clamp(min=1e-3) ** -SMOOTHING_EXPONENT
    chunks, scales = [], []
    for rows in weight.split(QUANTIZE_CHUNK_ROWS):
        rotated = rotate_channels(rows / smoothing)
        scales.append(rotated.abs().amax(1).clamp(min=1e-30) / MAX_WEIGHT_LEVEL)
        chunks.append(rotated.div_(scales[-1][:, None]).round_().to(torch.int8))
    return {"integers": torch.cat(chunks), "scales": torch.cat(scales), "smoothing": smoothing}


def can_quantize(directory: Path) -> bool:
    config = weights.read_config(directory)
    input_sizes = (
        config.hidden_size,
        config.num_attention_heads * config.head_dim,
        config.intermediate_size,
    )
    is_aligned = all(size % ROTATION_BLOCK_SIZE == 0 for size in input_sizes)
    return config.parameter_count > MIN_PARAMETER_COUNT and is_aligned


def load_int8(directory: Path, use_disk_cache: bool, for_tuning: bool = False) -> GPT:
    """Load a frozen model with int8 weights and fp32 activations.

    If `use_disk_cache` is true, the quantized weights are cached in `directory`.
    """
    config = weights.read_config(directory)
    reader = weights.WeightReader(directory)
    model = GPT.create_uninitialized(config).requires_grad_(False)
    shapes = {name: weight.shape for name, weight in model.state_dict().items()}
    vectors = {
        name: reader.read_tensor(name, shape).float().clone()
        for name, shape in shapes.items()
        if len(shape) == 1
    }
    # If the embedding is memory-mapped, only the rows that are accessed become resident. But
    # Windows charges the whole mapped file to the commit limit, and refuses to delete it.
    backend = "pread" if sys.platform == "win32" else "mmap"
    embedding = reader.read_tensor("embedding.weight", shapes["embedding.weight"], backend)
    model.load_state_dict(vectors | {"embedding.weight": embedding}, strict=False, assign=True)

    def load_linear(name: str) -> Int8Linear:
        weight_name = (
            "embedding.weight"
            if name == "head" and config.tie_word_embeddings
            else f"{name}.weight"
        )
        norm_name = name.replace("qkv", "attention_norm").replace("gate_up", "feed_forward_norm")
        norm_gains = vectors.get("norm.weight" if name == "head" else f"{norm_name}.weight")
        bias = vectors.get(f"{name}.bias")
        cache_file = directory / f"{name}.int8.safetensors"
        if not (use_disk_cache and is_valid_model(directory, [cache_file.name])):
            weight = reader.read_tensor(weight_name, shapes[weight_name])
            tensors = quantize_weight(weight, norm_gains)
            if not use_disk_cache:
                return Int8Linear(tensors.copy, bias, for_tuning)
            temp_file = cache_file.with_name(f".{os.getpid()}-{cache_file.name}")
            save_file(tensors, temp_file)
            temp_file.replace(cache_file)
        return Int8Linear(partial(load_file, cache_file), bias, for_tuning=True)

    names = [*model.get_block_linears(), "head"]
    with use_single_thread(model.device) as thread_count, ThreadPoolExecutor(thread_count) as pool:
        linears = dict(zip(names, pool.map(load_linear, names), strict=True))
        return model.copy_with_modules(linears)


@cache
def measure_int8_flops(row_count: int) -> float:
    """Return the FLOPS, on all threads, of the kernel that runs for inputs of `row_count` rows."""
    width = 2048
    ones = torch.ones(width)
    weight = torch.ones(width, width, dtype=torch.int8)
    tensors = {"integers": weight, "scales": ones, "smoothing": ones}
    linear = Int8Linear(tensors.copy, None, for_tuning=False)
    inputs = torch.ones(row_count, width)
    with use_single_thread(inputs.device) as thread_count:
        seconds = measure_cpu_seconds(lambda: _Int8Matmul.compute_output(inputs, linear))
    return thread_count * 2 * row_count * width**2 / seconds


def rotate_channels(x: Tensor) -> Tensor:
    """Apply an orthogonal rotation to the last axis of `x`, and return [rows, channels].

    The rotation is factored, within blocks and then across blocks, because a dense one is too slow.
    """
    within_block, across_blocks = _build_rotation_matrices(x.shape[-1] // ROTATION_BLOCK_SIZE)
    blocks = x.reshape(-1, ROTATION_BLOCK_SIZE) @ within_block
    blocks = blocks.view(-1, len(across_blocks), ROTATION_BLOCK_SIZE)
    return torch.bmm(blocks.mT, across_blocks.expand(len(blocks), -1, -1)).flatten(1)


@cache
@torch.inference_mode(False)
def _build_rotation_matrices(block_count: int) -> tuple[Tensor, Tensor]:
    hadamard = reduce(torch.kron, [torch.tensor([[1.0, 1], [1, -1]])] * 6)
    # The discrete Hartley transform exists for every size, and none of its entries is large.
    indices = torch.arange(block_count)
    angles = torch.outer(indices, indices) % block_count * math.tau / block_count
    hartley = angles.cos() + angles.sin()
    return hadamard / ROTATION_BLOCK_SIZE**0.5, hartley / block_count**0.5
