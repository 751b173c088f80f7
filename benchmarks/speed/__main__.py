"""Measures the CPU speed rows, each with its baseline. docs/benchmarks.md describes the method.

python -m benchmarks.speed CHAT.jsonl [--rows NAME ...] [--base HUB_ID] [--gguf FILE]
"""

import argparse
import json
import os
import tempfile
from functools import cache
from pathlib import Path

from lm.processes import HUGE_PAGES_ENV, OPENMP_SPIN_ENV
from lm.schema import DEFAULT_BASE_MODELS, SCRATCH
from tests.support.cli_runner import ProgramRunner

ROW_NAMES = "replies", "tuning", SCRATCH, "bot", "starting", "race"
TRAINING_MINUTES = 1  # for versions whose quality is not measured


def measure_rows(options, temp_directory):
    # Imported here, so that the libraries load with the environment variables that `main` sets.
    from transformers import AutoModelForCausalLM

    from benchmarks.speed import base_models, bot, datasets, replies, startup, time_to_loss
    from lm.model.checkpoint import Checkpoint
    from lm.model.device import get_best_device

    history, test_messages = datasets.split_chat(options.chat)

    @cache
    def get_version_directory(name):
        """Train a version from scratch if `name` is SCRATCH, or else from `options.base`."""
        program = ProgramRunner(temp_directory / name, timeout=None, offline=False)
        program.working_directory.mkdir()
        (program.working_directory / "chat.jsonl").write_bytes(history.to_snapshot())
        origin = SCRATCH if name == SCRATCH else options.base
        arguments = "chat.jsonl", "--from", origin, "--minutes", TRAINING_MINUTES, "--json"
        return Path(json.loads(program.run("train", *arguments).stdout)["path"])

    if {"replies", "tuning"}.intersection(options.rows):
        models_directory = temp_directory / "models"
        yield from base_models.measure_rows(options, history, test_messages, models_directory)
    if SCRATCH in options.rows:
        checkpoint = Checkpoint.load(get_version_directory(SCRATCH), get_best_device())
        hf_model = AutoModelForCausalLM.from_pretrained(get_version_directory(SCRATCH))
        runner = replies.EngineRunner(checkpoint.model, checkpoint.ngrams)
        yield from replies.measure_short_prompts(SCRATCH, runner, [hf_model], options.chats)
    if "bot" in options.rows:
        yield from bot.measure_rows()
    if "starting" in options.rows:
        yield from startup.measure_rows(
            {name: get_version_directory(name).parents[2] for name in (SCRATCH, "base")}
        )
    if "race" in options.rows:
        yield from time_to_loss.measure_rows(history, test_messages, temp_directory)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("chat", type=Path, help='lines of {"sender", "text", "time"}')
    parser.add_argument("--rows", nargs="+", choices=ROW_NAMES, default=ROW_NAMES)
    parser.add_argument("--base", default=DEFAULT_BASE_MODELS[0], metavar="HUB_ID")
    parser.add_argument("--gguf", type=Path, help="the base, for llama-batched-bench on the PATH")
    parser.add_argument("--chats", type=int, default=16, help="concurrent chats; 1 skips that row")
    parser.add_argument("--steps", type=int, default=24, help="tuning steps of the peft baseline")
    options = parser.parse_args()
    os.environ.update(OPENMP_SPIN_ENV | HUGE_PAGES_ENV)  # the same as in the worker
    os.environ.update(SOUNDALIKE_DEVICE="cpu", HF_HUB_DISABLE_PROGRESS_BARS="1")
    with tempfile.TemporaryDirectory() as directory:
        for row in measure_rows(options, Path(directory)):
            print(row, flush=True)


if __name__ == "__main__":
    main()
