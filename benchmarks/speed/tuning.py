"""Compares LoRA tuning with transformers and peft, at the same rank and on the same windows."""

import time
from functools import partial
from itertools import islice
from types import SimpleNamespace

import numpy as np
import torch
from peft import LoraConfig, get_peft_model

from benchmarks.speed.measurement import Row, measure_median_seconds
from lm.model import lora
from lm.model.config import GPTConfig
from lm.model.device import measure_speed
from lm.schema import count_text_bytes
from lm.scoring import compute_token_probs
from lm.training.batches import BatchLoader
from lm.training.data_selection import (
    TUNING_WINDOW_LENGTH,
    attach_lora,
    estimate_bytes_per_token,
    make_recipe,
)
from lm.training.holdout import flatten_conversations, take_newest
from lm.training.lora_optimizer import LoRAOptimizer
from lm.training.loss import IGNORE_INDEX
from lm.training.optimizer import get_lr_multiplier
from lm.training.recipe import TrainingStep

SCORED_MESSAGE_COUNT = 100
TIMED_STEP_COUNT = 5
BASELINE_NAME = "transformers with peft"
BASELINE_LEARNING_RATE = 5e-4
STEP_RATIOS = 0.5, 0.75, 1, 1.5  # relative to the baseline's step count


class PeftBaseline:
    """A minimal training loop with AdamW and LoRA on every linear layer. Modifies `hf_model`.

    It has the part of the `GPT` interface that `compute_token_probs` uses.
    """

    def __init__(self, hf_model):
        config = LoraConfig(r=lora.RANK, lora_alpha=2 * lora.RANK, target_modules="all-linear")
        self._model = get_peft_model(hf_model, config).train()
        self._parameters = [weight for weight in hf_model.parameters() if weight.requires_grad]
        self._optimizer = torch.optim.AdamW(self._parameters, fused=True)
        self._backbone = hf_model.model
        self.device = hf_model.device
        self.compute_logits = hf_model.lm_head
        self.config = GPTConfig.from_hf_config(hf_model.config.to_dict())

    def __call__(self, tokens):
        return self._backbone(tokens, use_cache=False).last_hidden_state

    def train_step(self, batch, lr_multiplier):
        tokens, targets = batch.to(self.device).unbind(1)
        labels = targets.where(targets != IGNORE_INDEX, -100)
        use_bf16 = measure_speed(self.device).dtype == torch.bfloat16
        with torch.autocast(self.device.type, torch.bfloat16, enabled=use_bf16):
            loss = self._model(tokens, labels=labels, shift_labels=labels, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._parameters, 1.0)
        self._optimizer.param_groups[0]["lr"] = BASELINE_LEARNING_RATE * lr_multiplier
        self._optimizer.step()
        self._optimizer.zero_grad()
        return loss.detach()


def measure_time_to_loss(name, initial_state, dataset, test_messages, hf_model, baseline_steps):
    """Tune the baseline, then restart with increasing step counts until its loss is reached."""
    transcript = initial_state.transcript
    scored_messages = test_messages[:SCORED_MESSAGE_COUNT]
    bytes_per_token = estimate_bytes_per_token(transcript, dataset.training_conversations)
    byte_budget = baseline_steps * TUNING_WINDOW_LENGTH * bytes_per_token
    conversations = take_newest(dataset.training_conversations, byte_budget)

    def compute_loss(model):
        probs = compute_token_probs(model, transcript, scored_messages, approximate=True)
        return -np.log2(probs).sum() / count_text_bytes(scored_messages)

    yield Row(f"{name}: untuned", compute_loss(initial_state.model), "bits per byte")
    baseline = PeftBaseline(hf_model)
    messages = flatten_conversations(conversations)
    batches = BatchLoader(messages, transcript, batch_size=1, max_length=TUNING_WINDOW_LENGTH)
    start_time = time.perf_counter()
    for step, batch in enumerate(islice(batches, baseline_steps)):
        baseline.train_step(batch, get_lr_multiplier((step + 0.5) / baseline_steps))
    baseline_seconds = time.perf_counter() - start_time
    target_loss = compute_loss(baseline)
    label = f"{name}: {BASELINE_NAME} after {baseline_steps} steps, {baseline_seconds:.0f} s"
    yield Row(label, target_loss, "bits per byte")

    validator = SimpleNamespace(scored_messages=scored_messages)  # no validation is run
    for step_count in sorted({max(1, round(ratio * baseline_steps)) for ratio in STEP_RATIOS}):
        state = attach_lora(initial_state)
        recipe = make_recipe(state, conversations, None, validator)
        start_time = time.perf_counter()
        for step in range(step_count):
            recipe.train_step((step + 0.5) / step_count)
        seconds = time.perf_counter() - start_time
        loss = compute_loss(state.model)
        label = f"{name}: soundalike after {step_count} steps, {seconds:.0f} s"
        yield Row(label, loss, "bits per byte")
        if loss <= target_loss:
            label = f"{name}: tuning to the same loss"
            yield Row(label, seconds, "s", BASELINE_NAME, baseline_seconds)
            break
    baseline_step_seconds = baseline_seconds / baseline_steps
    yield Row(f"{name}: a step", seconds / step_count, "s", BASELINE_NAME, baseline_step_seconds)


def measure_throughput(name, lora_model, hf_model):
    """Yield tokens per second. This suits random weights, for which no loss can be compared."""
    step_functions = [
        TrainingStep(lora_model, LoRAOptimizer(lora_model)),
        PeftBaseline(hf_model).train_step,
    ]
    for batch_size in 1, 4:  # the range that `make_recipe` uses
        batch = torch.randint(lora_model.config.vocab_size, (batch_size, 2, TUNING_WINDOW_LENGTH))
        functions = [partial(_run_steps, function, batch) for function in step_functions]
        seconds, baseline_seconds = measure_median_seconds(functions, round_count=3)
        token_count = TIMED_STEP_COUNT * batch_size * TUNING_WINDOW_LENGTH
        yield Row(
            label=f"{name}: tuning, {batch_size} x {TUNING_WINDOW_LENGTH}",
            value=token_count / seconds,
            unit="tokens/s",
            baseline_name=BASELINE_NAME,
            baseline_value=token_count / baseline_seconds,
        )


def _run_steps(step_function, batch):
    for _ in range(TIMED_STEP_COUNT):
        loss = step_function(batch, 0.1)
    return loss.item()  # synchronizes with the device
