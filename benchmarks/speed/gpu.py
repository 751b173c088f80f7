"""Runs the GPU tests and speed rows, with no download. docs/benchmarks.md describes the method.

python -m benchmarks.speed.gpu CHAT.jsonl [--rows NAME ...]

It needs the dependencies of `lm`, transformers, peft and pytest, but none of the bot's.
"""

import argparse
import gc
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from benchmarks.speed import replies, tuning
from benchmarks.speed.datasets import CONTEXT_MESSAGE_COUNT, split_chat
from benchmarks.speed.measurement import Row, time_call
from benchmarks.speed.nano_gpt import NanoGptRecipe
from lm.engine.decoder import GPU_SLOTS
from lm.model import lora, weights
from lm.model.checkpoint import Checkpoint
from lm.model.config import MAX_CONTEXT_LENGTH, GPTConfig
from lm.model.device import describe_device, get_free_bytes, get_serving_dtype
from lm.model.versions import VersionStore
from lm.ngrams.copy_detector import CopyDetector
from lm.ngrams.ngram_lm import NgramLM
from lm.schema import SCRATCH, TrainRequest
from lm.scoring import LossValidator, compute_bits_per_byte
from lm.training.budget import SHUTDOWN_SECONDS, TrainingBudget
from lm.training.data_selection import make_recipe
from lm.training.dataset import prepare_dataset
from lm.training.gpu_check import create_random_model, get_verified_device
from lm.training.holdout import flatten_conversations
from lm.training.initialization import create_initial_state
from lm.training.loop import run_training_loop

_SMALLEST_CONFIG = GPTConfig(
    vocab_size=151_936,
    hidden_size=1024,
    num_hidden_layers=28,
    num_attention_heads=16,
    num_key_value_heads=8,
    intermediate_size=3072,
    max_position_embeddings=MAX_CONTEXT_LENGTH,
    head_dim=128,
)
QWEN3_CONFIGS = {
    "0.6B": _SMALLEST_CONFIG,
    "1.7B": replace(_SMALLEST_CONFIG, hidden_size=2048, intermediate_size=6144),
    "8B": replace(
        _SMALLEST_CONFIG,
        hidden_size=4096,
        num_hidden_layers=36,
        num_attention_heads=32,
        intermediate_size=12_288,
        tie_word_embeddings=False,
    ),
}
ROW_NAMES = "tests", *QWEN3_CONFIGS, "chats", "race"
TEST_FILES = "engine/test_engine.py", "training/test_recipe.py", "training/test_gpu_check.py"
LOGIT_STD = 3  # so that min-p keeps tens of tokens, as with a real base, instead of all
MEMORY_MARGIN_BYTES = 12e9  # for KV caches and activations
BASE_CHAT_COUNT = 16
SCRATCH_TRAINING_SECONDS = 10
# The first attempt gets 1/INITIAL_SPEEDUP of the baseline's time; each retry gets more.
INITIAL_SPEEDUP = 20
TIME_GROWTH_FACTOR = 1.4
MAX_ATTEMPTS = 7


def run_tests():
    """Run TEST_FILES without the root conftest.py or pytest plugins, and return the exit code."""
    directory = Path(__file__).parents[2] / "tests/lm"
    options = "-q", f"--confcutdir={directory}", "--override-ini=addopts="
    paths = [directory / name for name in TEST_FILES]
    return subprocess.run([sys.executable, "-m", "pytest", *options, *paths]).returncode


def measure_rows(row_names, history, test_messages, versions):
    budget = _create_budget(3600)
    for name, config in QWEN3_CONFIGS.items():
        if name in row_names:
            yield from _measure_base_model(name, config, budget)
            gc.collect()
            torch.cuda.empty_cache()
    if {"chats", "race"}.isdisjoint(row_names):
        return
    dataset = prepare_dataset(history, None, [], versions, budget.flops_left)
    if "chats" in row_names:
        checkpoint, _ = _train_from_scratch(dataset, versions, SCRATCH_TRAINING_SECONDS)
        model = checkpoint.model.float()  # the dtype in which a small model is served
        runner = replies.EngineRunner(model, checkpoint.ngrams)
        yield from replies.measure_short_prompts(
            SCRATCH, runner, [_create_hf_model(model)], GPU_SLOTS
        )
    if "race" in row_names:
        context = history.messages[-CONTEXT_MESSAGE_COUNT:]
        yield from _measure_time_to_loss(dataset, versions, context, test_messages)


def _measure_base_model(name, config, budget):
    device = budget.device
    required_bytes = 4 * config.parameter_count + MEMORY_MARGIN_BYTES
    if get_free_bytes(device) < required_bytes:
        print(f"{name}: skipped; needs {required_bytes / 1e9:.0f} GB free", file=sys.stderr)
        return
    model = create_random_model(config, device, get_serving_dtype(device))
    torch.nn.init.constant_(model.norm.weight, LOGIT_STD)
    hf_model = _create_hf_model(model)
    lora_model = lora.add_lora(model)
    runner = replies.EngineRunner(lora_model)
    yield from replies.measure_short_prompts(name, runner, [hf_model], BASE_CHAT_COUNT)
    yield from replies.measure_long_prefix(
        name, runner, model.context_length, BASE_CHAT_COUNT, hf_model
    )
    del runner  # frees the KV cache
    yield from tuning.measure_throughput(name, lora_model, hf_model)
    estimate = budget.estimate_tokens_per_second(config) / 2
    yield Row(f"{name}: tuning, as estimated for base selection", estimate, "tokens/s")


def _create_hf_model(model):
    """Return a transformers model that shares the tensors of `model`."""
    with model.device:
        config = AutoConfig.for_model(**model.config.to_hf_config())
        hf_model = AutoModelForCausalLM.from_config(config, dtype=model.dtype)
    local_state = {"head.weight": model.output_weight.detach()} | model.state_dict()
    hf_state = {}
    for name, tensor in local_state.items():
        hf_state.update(weights.split_fused_tensor(name, tensor, model.config))
    hf_model.load_state_dict(hf_state, assign=True)
    return hf_model.eval()


def _create_budget(seconds):
    return TrainingBudget(time.time() + seconds + SHUTDOWN_SECONDS, lambda _: None)


def _train_from_scratch(dataset, versions, seconds):
    """Return (a checkpoint sized and trained for `seconds`, the training loop's duration)."""
    state = create_initial_state(TrainRequest(SCRATCH), dataset, versions, _create_budget(seconds))
    messages = flatten_conversations(dataset.training_conversations)
    ngrams = NgramLM.from_messages(state.transcript, messages)
    validation_messages = dataset.select_validation_messages(20_000)
    validator = LossValidator(state.transcript, ngrams, validation_messages, None)
    recipe = make_recipe(state, dataset.training_conversations, None, validator)
    _, loop_seconds = time_call(run_training_loop, recipe, seconds, lambda _: None)
    validator.measure_loss(state.model)  # refits the n-gram weights to the best model
    checkpoint = Checkpoint(
        model=state.model,
        transcript=state.transcript,
        ngrams=validator.ngrams,
        copy_detector=CopyDetector.from_texts([]),
        style_classifier=None,
    )
    return checkpoint, loop_seconds


def _measure_time_to_loss(dataset, versions, context, test_messages):
    """Train nanoGPT, then train from scratch for increasing times until its loss is reached."""
    budget = _create_budget(3600)
    baseline, setup_seconds = time_call(NanoGptRecipe, dataset, budget.device, budget.dtype)
    result, baseline_seconds = time_call(
        run_training_loop, baseline, budget.seconds_left, lambda _: None
    )
    baseline_seconds *= result.steps / result.curve[-1][0]  # counts only up to its best step
    target_loss = baseline.checkpoint.compute_bits_per_byte(test_messages, context)
    baseline_name = "a nanoGPT-style baseline"
    yield Row(f"The baseline's best, at step {result.steps:,}", target_loss, "bits per byte")
    for attempt in range(MAX_ATTEMPTS):
        time_limit = baseline_seconds / INITIAL_SPEEDUP * TIME_GROWTH_FACTOR**attempt
        (checkpoint, loop_seconds), total_seconds = time_call(
            _train_from_scratch, dataset, versions, time_limit
        )
        loss = compute_bits_per_byte(checkpoint, test_messages, context).bits_per_byte
        yield Row(f"soundalike after {loop_seconds:.1f} s", loss, "bits per byte")
        if loss <= target_loss:
            label = "From scratch to the baseline's best, the training loop"
            yield Row(label, loop_seconds, "s", baseline_name, baseline_seconds)
            label = "With tokenization and compilation"
            yield Row(label, total_seconds, "s", baseline_name, baseline_seconds + setup_seconds)
            return
    print(f"The baseline's loss was not reached in {MAX_ATTEMPTS} attempts.", file=sys.stderr)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed.gpu", description=__doc__)
    parser.add_argument("chat", type=Path, help='lines of {"sender", "text", "time"}')
    parser.add_argument("--rows", nargs="+", choices=ROW_NAMES, default=ROW_NAMES)
    options = parser.parse_args()
    exit_code = run_tests() if "tests" in options.rows else 0
    if get_verified_device().type != "cuda":
        parser.error(f"a CUDA GPU is required, but the device is the {describe_device()}")
    print(f"{describe_device()}, torch {torch.__version__}", flush=True)
    if set(options.rows) != {"tests"}:
        history, test_messages = split_chat(options.chat)
        with tempfile.TemporaryDirectory() as directory:
            versions = VersionStore(Path(directory))
            for row in measure_rows(options.rows, history, test_messages, versions):
                print(row, flush=True)
    sys.exit(exit_code)


if __name__ == "__main__":
    main()
