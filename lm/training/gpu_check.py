"""Runs small models on a GPU before use, to verify its results and measure its training speed.

Most GPU models cannot be tested in advance, and torch exposes some for which it has no kernels.
"""

import copy
import logging
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import torch
from tokenizers import Tokenizer, models
from torch import Tensor

from lm.engine.decoder import DecodeInput, create_decoder
from lm.engine.likelihood import score_continuations
from lm.model import lora, weights
from lm.model.config import GPTConfig
from lm.model.device import (
    describe_device,
    disable_gpu,
    get_best_device,
    get_serving_dtype,
    measure_min_seconds,
    measure_speed,
)
from lm.model.gpt import GPT
from lm.training.lora_optimizer import LoRAOptimizer
from lm.training.model_sizing import CONTEXT_LENGTH, TrainingPlan
from lm.training.optimizer import MuonAdamW
from lm.training.recipe import TrainingStep
from lm.transcript import SpecialTokens, Transcript

CPU = torch.device("cpu")
TINY_CONFIG = GPTConfig(
    vocab_size=256,
    hidden_size=128,
    num_hidden_layers=2,
    num_attention_heads=2,
    num_key_value_heads=1,
    intermediate_size=256,
    max_position_embeddings=64,
)
# Relative to a result's norm. bf16 rounding error is far below it, and a broken kernel far above.
RELATIVE_TOLERANCE = 0.15
SCRATCH_BENCHMARK_PLAN = TrainingPlan(
    vocab_size=4096, hidden_size=256, layer_count=6, batch_size=16, bpe_dropout=0
)
TUNING_BENCHMARK_CONFIG = GPTConfig(  # three layers of a 1.7B base
    vocab_size=4096,
    hidden_size=2048,
    num_hidden_layers=3,
    num_attention_heads=16,
    num_key_value_heads=8,
    intermediate_size=6144,
    max_position_embeddings=384,
    head_dim=128,
)
log = logging.getLogger(__name__)


@cache
def get_verified_device() -> torch.device:
    """Return the best device. A GPU that fails its check is disabled for the whole process."""
    device = get_best_device()
    error = find_device_error(device) if device != CPU else None
    if error:
        disable_gpu(error)
        log.warning("Working on the %s.", describe_device())
    return get_best_device()


def find_device_error(device: torch.device) -> str | None:
    """Describe the first operation that raises or is incorrect on `device`, or return None."""
    try:
        operation = next(_iter_mismatched_operations(device), None)
    except Exception as error:  # drivers and torch raise many exception types
        return str(error).partition("\n")[0].rstrip(".") or type(error).__name__
    return f"{operation} differs from the CPU's" if operation else None


def _iter_mismatched_operations(device: torch.device) -> Iterator[str]:
    model = create_random_model(TINY_CONFIG, CPU, torch.float32)
    device_results = _run_operations(
        model,
        device,
        inference_dtype=get_serving_dtype(device),
        training_dtype=measure_speed(device).dtype,
    )
    cpu_results = _run_operations(
        model, CPU, inference_dtype=torch.float32, training_dtype=torch.float32
    )
    for (operation, actual), (_, expected) in zip(device_results, cpu_results, strict=True):
        error = (actual.cpu().float() - expected).norm()
        if not error <= RELATIVE_TOLERANCE * expected.norm():  # negated, so that NaN fails too
            yield operation


def _run_operations(
    original: GPT, device: torch.device, inference_dtype: torch.dtype, training_dtype: torch.dtype
) -> Iterator[tuple[str, Tensor]]:
    """Yield (description, result) for each operation, run on copies of `original`."""
    generator = torch.Generator().manual_seed(0)
    batch = torch.randint(TINY_CONFIG.vocab_size, (2, 2, 40), generator=generator)
    model = copy.deepcopy(original).to(device, inference_dtype)
    yield "a forward pass", model.compute_logits(model(batch[:, 0].to(device))).detach()
    decode_logits, likelihoods = _run_cached_inference(model, batch[0, 0])
    yield "a cached decode", decode_logits
    yield "a likelihood", likelihoods

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        lora_model = lora.add_lora(model)
        model = copy.deepcopy(original).to(device, training_dtype)
        lora_step = TrainingStep(lora_model, LoRAOptimizer(lora_model))
        full_step = TrainingStep(model, MuonAdamW(model))
    for step in lora_step, full_step:
        losses = torch.stack([step(batch, 0.5).clone() for _ in range(3)])
        yield "a training step", losses[0] - losses[1:]

    with tempfile.TemporaryDirectory() as directory:
        tokenizer = Tokenizer(models.WordLevel({"end": 0}, "end"))
        special_tokens = SpecialTokens(prefixes={}, guest=[0], end=0, gap=0)
        transcript = Transcript(tokenizer, special_tokens, TINY_CONFIG.max_position_embeddings)
        model = copy.deepcopy(original).to(device, training_dtype)
        weights.save_model(model, transcript, Path(directory))
        reloaded = weights.load_model(Path(directory), CPU)
    yield "a saved model", reloaded(batch[:, 0]).detach()


@torch.inference_mode()
def _run_cached_inference(model: GPT, tokens: Tensor) -> tuple[Tensor, Tensor]:
    """Return (decode logits, log-likelihoods), both computed with the KV cache."""
    decoder = create_decoder(model, max_slots=1)
    prompt = tokens.tolist()
    decoder.cache.fill_slot(0, decoder.prefix_cache.prefill(prompt[:20]))
    logits = []
    for position in range(3):
        steps = [
            DecodeInput(
                token=prompt[-position - index],
                slot=0,
                sequence_index=index,
                prompt_length=20,
                generated_count=position,
            )
            for index in range(2)
        ]
        logits.append(decoder.decode(steps).logits)
    sequences = score_continuations(decoder.prefix_cache, prompt[:30], [prompt[30:], prompt[:2]])
    return torch.cat(logits), torch.tensor([sum(sequence.logprobs) for sequence in sequences])


def create_random_model(config: GPTConfig, device: torch.device, dtype: torch.dtype) -> GPT:
    """Return a model in which every matrix is random, so that no zero weight hides an error."""
    model = GPT.create_uninitialized(config)
    generator = torch.Generator(device).manual_seed(0)
    state = {}
    for name, weight in model.state_dict().items():
        state[name] = torch.ones(weight.shape, device=device, dtype=dtype)
        if weight.dim() == 2:
            state[name].normal_(std=weight.shape[1] ** -0.5, generator=generator)
    model.load_state_dict(state, assign=True)
    return model.to(device, dtype)


@cache
def measure_scratch_flops(device: torch.device) -> float:
    """Return the FLOPS of full training, at 6 operations per parameter and token."""
    plan = SCRATCH_BENCHMARK_PLAN
    config = plan.make_config(plan.vocab_size)
    model = create_random_model(config, device, measure_speed(device).dtype)
    step = TrainingStep(model, MuonAdamW(model))
    tokens_per_second = _measure_tokens_per_second(step, plan.batch_size, CONTEXT_LENGTH)
    return 6 * config.parameter_count * tokens_per_second


@cache
def measure_tuning_flops(device: torch.device) -> float:
    """Return the FLOPS of LoRA tuning, at 4 operations per frozen parameter and token."""
    config = TUNING_BENCHMARK_CONFIG
    model = lora.add_lora(create_random_model(config, device, get_serving_dtype(device)))
    step = TrainingStep(model, LoRAOptimizer(model))
    tokens_per_second = _measure_tokens_per_second(step, 1, config.max_position_embeddings)
    return 4 * config.parameter_count * tokens_per_second


def _measure_tokens_per_second(step: TrainingStep, batch_size: int, length: int) -> float:
    batch = torch.randint(TINY_CONFIG.vocab_size, (batch_size, 2, length))
    return batch_size * length / measure_min_seconds(lambda: step(batch, 0).item())
