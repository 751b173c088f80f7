"""The CPU rows for a real base model. The adapter is untrained, which does not affect its cost."""

import time

import torch
from transformers import AutoModelForCausalLM

from benchmarks.speed import replies, tuning
from lm.model.device import measure_speed
from lm.model.quantization.fusion import fuse_model
from lm.model.versions import VersionStore
from lm.schema import TrainRequest
from lm.training.budget import TrainingBudget
from lm.training.data_selection import attach_lora
from lm.training.dataset import prepare_dataset
from lm.training.initialization import create_initial_state


def measure_rows(options, history, test_messages, models_directory):
    budget = TrainingBudget(time.time() + 3600, lambda _: None)
    versions = VersionStore(models_directory / "cast")
    dataset = prepare_dataset(history, None, [], versions, budget.flops_left)
    state = create_initial_state(TrainRequest(options.base), dataset, versions, budget)
    name = options.base.rpartition("/")[2]
    base_directory = state.base.get_directory(models_directory)
    fastest_dtype = measure_speed(budget.device).dtype

    def load_hf_model(dtype):
        return AutoModelForCausalLM.from_pretrained(base_directory, dtype=dtype)

    if "replies" in options.rows:
        model = attach_lora(state).model
        baselines = [load_hf_model(torch.float32)]
        tokens = state.transcript.render(test_messages).tokens
        yield from replies.measure_fidelity(name, fuse_model(model), baselines[0], tokens)
        if fastest_dtype != torch.float32:
            baselines.append(load_hf_model(fastest_dtype))
        runner = replies.EngineRunner(model)
        yield from replies.measure_short_prompts(
            name, runner, baselines, options.chats, options.gguf
        )
        # No baseline here: transformers would need gigabytes for its copies of the prefix.
        del baselines
        yield from replies.measure_long_prefix(name, runner, model.context_length, options.chats)
        del runner
    if "tuning" in options.rows:
        yield from tuning.measure_time_to_loss(
            name, state, dataset, test_messages, load_hf_model(fastest_dtype), options.steps
        )
