"""Compares the engine with transformers' `generate` and llama.cpp, on the same weights and device.

Each generates 6 candidates of 24 tokens. With a base model, the engine also applies an adapter and
the reranker, as it does for a version; the baselines do neither.
"""

import copy
import json
import random
import statistics
import subprocess
import time
from functools import partial

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.speed.measurement import Row, measure_median_seconds
from lm.engine.decoder import create_decoder
from lm.engine.engine import Engine, SequenceGroup
from lm.model.device import measure_speed
from lm.model.quantization.fusion import fuse_model
from lm.ngrams.ngram_lm import NgramLM
from lm.reply.reranker import SCALAR_FEATURE_COUNT, Reranker
from lm.schema import SamplingParams

SAMPLING = SamplingParams(max_tokens=24, candidates=6)
PROMPT_TOKENS = 200
UNCACHED_TOKENS = 20  # at the end of a prompt whose prefix is cached
LONG_PREFIX_FRACTION = 0.75  # of the model's context length
ROUND_COUNT = 3
BASELINE_PROMPT_TOKENS = 384  # the limit in `time_transformers_replies`
FIDELITY_TOKENS = 384


class EngineRunner:
    """Generates candidates for prompts of random tokens. Without `ngrams`, it reranks them."""

    def __init__(self, model, ngrams=None):
        self._vocab_size = model.config.vocab_size
        self._engine = Engine(create_decoder(fuse_model(model)), ngrams or NgramLM.create_empty())
        feature_count = SCALAR_FEATURE_COUNT + 2 * model.config.hidden_size
        self._reranker = None if ngrams else Reranker(torch.randn(2, feature_count))

    def sample_tokens(self, count):
        return random.choices(range(self._vocab_size), k=count)

    def generate_replies(self, prefix, suffix_length, chat_count=1):
        """Generate concurrently for `chat_count` prompts: `prefix` plus a random suffix each."""
        for _ in range(chat_count):
            group = SequenceGroup(
                prompt=prefix + self.sample_tokens(suffix_length),
                speaker=1,
                banned_tokens=[np.array([0])],
                end_tokens=frozenset(),
                sampling=SAMPLING,
            )
            self._engine.submit(group)
        finished_groups = []
        while len(finished_groups) < chat_count:
            finished_groups += self._engine.step()
        if self._reranker:
            for group in finished_groups:
                for sequence in group.sequences:
                    self._reranker.predict_quality(sequence.logprobs, sequence.features)


def measure_short_prompts(name, runner, baselines, chat_count, gguf_path=None):
    """Yield the rows for PROMPT_TOKENS. The fastest of the transformers `baselines` is reported."""
    prefix = runner.sample_tokens(PROMPT_TOKENS - UNCACHED_TOKENS)
    llama_cpp_seconds = []  # measured by llama.cpp itself, to exclude loading

    def run_llama_cpp():
        if gguf_path:
            llama_cpp_seconds.append(_time_llama_cpp(gguf_path))

    def run_baseline(baseline):
        _generate_with_transformers(baseline, runner.sample_tokens(PROMPT_TOKENS))

    functions = [
        partial(runner.generate_replies, [], PROMPT_TOKENS),
        run_llama_cpp,
        partial(runner.generate_replies, prefix, UNCACHED_TOKENS),
        *(partial(run_baseline, baseline) for baseline in baselines),
    ]
    medians = [1000 * seconds for seconds in measure_median_seconds(functions, ROUND_COUNT)]
    cold_ms, _, cached_ms, *baseline_medians = medians
    baseline_ms = min(baseline_medians)
    yield Row(f"{name}: a reply, cold", cold_ms, "ms", "transformers", baseline_ms)
    if gguf_path:
        llama_cpp_ms = 1000 * statistics.median(llama_cpp_seconds[1:])
        yield Row(f"{name}: a reply, cold", cold_ms, "ms", "llama.cpp", llama_cpp_ms)
    yield Row(f"{name}: a reply, cached", cached_ms, "ms", "transformers", baseline_ms)
    if chat_count > 1:
        generate_batch = partial(runner.generate_replies, [], PROMPT_TOKENS, chat_count)
        (seconds,) = measure_median_seconds([generate_batch], ROUND_COUNT)
        label = f"{name}: {chat_count} new chats"
        yield Row(label, chat_count / seconds, "replies/s", "sequentially", 1000 / cold_ms)


def measure_long_prefix(name, runner, context_length, chat_count, baseline=None):
    """Yield the rows for a long cached prefix that all chats share, as a base's prompt has.

    The transformers `baseline` gets the prefix cached too, and copies it for each candidate.
    """
    prefix = runner.sample_tokens(int(LONG_PREFIX_FRACTION * context_length))
    functions = [partial(runner.generate_replies, prefix, UNCACHED_TOKENS)]
    if baseline:
        with torch.no_grad():
            prefix_tensor = torch.tensor([prefix], device=baseline.device)
            prefix_cache = baseline.model(prefix_tensor, use_cache=True).past_key_values

        def run_baseline():
            cache = copy.deepcopy(prefix_cache)
            cache.batch_repeat_interleave(SAMPLING.candidates)
            prompt = prefix + runner.sample_tokens(UNCACHED_TOKENS)
            # The newest transformers renames this argument, but GPU hosts have older releases.
            _generate_with_transformers(baseline, prompt, past_key_values=cache)

        functions.append(run_baseline)
    medians = [1000 * seconds for seconds in measure_median_seconds(functions, ROUND_COUNT)]
    cached_ms, *baseline_ms = medians
    suffix = f"after {len(prefix):,} cached tokens"
    yield Row(f"{name}: a reply {suffix}", cached_ms, "ms", "transformers", *baseline_ms)
    if chat_count > 1:
        generate_batch = partial(runner.generate_replies, prefix, UNCACHED_TOKENS, chat_count)
        (seconds,) = measure_median_seconds([generate_batch], ROUND_COUNT)
        label = f"{name}: {chat_count} chats {suffix}"
        yield Row(label, chat_count / seconds, "replies/s", "sequentially", 1000 / cached_ms)


@torch.inference_mode()
def measure_fidelity(name, model, reference_model, tokens):
    """Yield how far `model` diverges on `tokens` from the fp32 transformers `reference_model`."""
    batch = torch.tensor([tokens[:FIDELITY_TOKENS]], device=model.device)
    reference_logprobs = reference_model(batch).logits[0].log_softmax(-1)
    logprobs = model.compute_logits(model(batch))[0].float().log_softmax(-1)
    divergence = (reference_logprobs.exp() * (reference_logprobs - logprobs)).sum(-1).mean()
    yield Row(f"{name}: mean KL divergence from fp32", float(divergence), "nats")
    targets = batch.T[1:]
    loss = -float(logprobs[:-1].gather(1, targets).mean())
    reference_loss = -float(reference_logprobs[:-1].gather(1, targets).mean())
    yield Row(f"{name}: loss", loss, "nats per token", "fp32", reference_loss)


def time_transformers_replies(base_name, contexts):
    """Return the seconds that transformers needs for one message's candidates per context."""
    dtype = measure_speed(torch.device("cpu")).dtype
    baseline = AutoModelForCausalLM.from_pretrained(base_name, dtype=dtype)
    tokenizer = AutoTokenizer.from_pretrained(base_name)
    (end_token,) = tokenizer.encode("\n", add_special_tokens=False)
    sampling = SamplingParams(temperature=0.7, min_p=0.1)
    start_time = time.perf_counter()
    for context in contexts:
        lines = "".join(f"{row['sender']}: {row['text']}\n" for row in context)
        prompt = tokenizer.encode(f"{lines}{context[0]['sender']}:")[-BASELINE_PROMPT_TOKENS:]
        _generate_with_transformers(
            baseline, prompt, sampling, min_new_tokens=1, eos_token_id=end_token
        )
    return time.perf_counter() - start_time


def _generate_with_transformers(
    model, prompt, sampling=SAMPLING, min_new_tokens=SAMPLING.max_tokens, **options
):
    batch = torch.tensor([prompt] * sampling.candidates, device=model.device)
    return model.generate(
        batch,
        attention_mask=torch.ones_like(batch),
        do_sample=True,
        temperature=sampling.temperature,
        min_p=sampling.min_p,
        top_k=0,
        min_new_tokens=min_new_tokens,
        max_new_tokens=sampling.max_tokens,
        pad_token_id=0,
        **options,
    ).tolist()


def _time_llama_cpp(gguf_path):
    """Return the seconds that llama-batched-bench reports, with a shared prompt and no sampling."""
    command = [
        *("llama-batched-bench", "-m", gguf_path, "-c", 2048, "-pps", "-kvu"),
        *("-npp", PROMPT_TOKENS, "-ntg", SAMPLING.max_tokens, "-npl", SAMPLING.candidates),
        *("-t", torch.get_num_threads(), "--output-format", "jsonl"),
    ]
    output = subprocess.run(list(map(str, command)), capture_output=True, check=True).stdout
    (result,) = (json.loads(line) for line in output.splitlines() if line.startswith(b"{"))
    return result["t"]
