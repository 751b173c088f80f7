"""Generates replies with a loaded GPT version: samples candidates, filters them, selects one."""

import asyncio
import math
import random
import time
from concurrent.futures import Executor
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from lm.engine.batcher import RequestBatcher
from lm.engine.decoder import create_decoder
from lm.engine.engine import Engine, SequenceGroup, TokenArray
from lm.model.capacity import select_serving_device
from lm.model.checkpoint import Checkpoint, read_version_config
from lm.model.device import CPU, limit_graph_cache
from lm.model.gpt import GPT
from lm.model.lora import get_lora_layers, scale_adapter
from lm.model.quantization.fusion import fuse_model
from lm.redaction import Redactor
from lm.reply.candidate import Candidate, count_violations
from lm.reply.output_filter import OutputFilter
from lm.reply.policy import DecodingOptions, ReplyPolicy, ReplyState
from lm.reply.postprocess import clean_text
from lm.reply.pretrained_policy import PretrainedPolicy
from lm.reply.reranker import Reranker
from lm.reply.scratch_policy import ScratchPolicy
from lm.schema import Message, ReplyRequest, ScoreResult
from lm.scoring import compute_bits_per_byte
from lm.transcript import redact_messages

# The adapter that predicts the chat best makes less sense than none; docs/reranker.md has figures.
ADAPTER_SCALE = 0.5
MAX_SPEAKER_CANDIDATES = 12
MAX_GENERATION_ROUNDS = 2  # after which a candidate with violations is accepted
MAX_FALLBACK_TOKENS = 8
MIN_FOLLOW_UP_TOKENS = 16  # free context that a follow-up message needs


def prepare_reply_model(model: GPT) -> GPT:
    return fuse_model(scale_adapter(model, ADAPTER_SCALE))


class ReplyGenerator:
    """All work on the device runs on `executor`, which must have a single thread."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        executor: Executor,
        max_slots: int | None = None,
        models_directory: Path | None = None,
    ) -> None:
        model = prepare_reply_model(checkpoint.model)
        # Scoring needs the adapter at full strength.
        has_adapter = bool(get_lora_layers(checkpoint.model))
        self._checkpoint = checkpoint if has_adapter else replace(checkpoint, model=model)
        self._transcript = checkpoint.transcript
        self._decoder = create_decoder(model, max_slots)
        self._batcher = RequestBatcher(Engine(self._decoder, checkpoint.ngrams), executor)
        self._slot_semaphore = asyncio.Semaphore(self._decoder.cache.slot_count)
        self._clear_lock = asyncio.Lock()
        self._policy: ReplyPolicy
        if checkpoint.is_pretrained:
            self._policy = PretrainedPolicy(checkpoint, Reranker.load(model, models_directory))
        else:
            self._policy = ScratchPolicy(checkpoint, self._batcher)
        tokenizer, end_tokens = self._transcript.tokenizer, self._transcript.end_tokens
        added_tokens = tokenizer.get_added_tokens_decoder()
        special_ids = {token_id for token_id, token in added_tokens.items() if token.special}
        padding_ids = range(tokenizer.get_vocab_size(), model.config.vocab_size)
        self._banned_tokens = np.array([*(special_ids - end_tokens), *padding_ids], np.int64)
        self._banned_with_end_tokens = np.array([*self._banned_tokens, *end_tokens])
        self.output_filter = OutputFilter(checkpoint.copy_detector)

    @classmethod
    def load(
        cls, directory: Path, executor: Executor, on_cpu: bool = False, untuned: bool = False
    ) -> Self:
        device = CPU if on_cpu else select_serving_device(read_version_config(directory))
        checkpoint = Checkpoint.load(directory, device)
        if untuned:
            if not (checkpoint.base and checkpoint.frozen_model):
                raise ValueError(f"Version {directory.name} has no base model to use untuned.")
            checkpoint = replace(checkpoint, model=checkpoint.frozen_model)
        return cls(checkpoint, executor, models_directory=directory.parents[1])

    async def prefill(self, request: ReplyRequest) -> None:
        """Add the prompt to the prefix cache. With several speakers, it has no note."""
        async with self._slot_semaphore:
            state = await self._prefill_context(request)
            if len(request.speakers) == 1:
                self._policy.plan_reply(state)
                await self._batcher.prefill(state.prompt)

    async def reply(self, request: ReplyRequest) -> list[Message]:
        async with self._slot_semaphore:
            await self._batcher.run_in_executor(limit_graph_cache, self._checkpoint.model.device)
            state = await self._prefill_context(request)
            deadline = time.monotonic() + request.sampling.seconds
            state.person = await self._sample_speaker(state)
            context_tokens = list(state.prompt)
            self._policy.plan_reply(state)
            await self._generate_messages(state, deadline)
            if state.note.tokens:  # no later prompt has it, so it must not displace other chats
                discard_suffix = self._decoder.prefix_cache.discard_suffix
                await self._batcher.run_in_executor(discard_suffix, context_tokens)
        return [Message(state.person, text) for text in state.texts]

    async def score(self, context: list[Message], messages: list[Message]) -> ScoreResult:
        return await self._batcher.run_in_executor(
            compute_bits_per_byte, self._checkpoint, messages, context
        )

    async def clear_cache(self) -> None:
        """Erase all cached prompts, once the requests in progress have finished."""
        async with self._clear_lock, AsyncExitStack() as stack:
            for _ in range(self._decoder.cache.slot_count):
                await stack.enter_async_context(self._slot_semaphore)
            await self._batcher.run_in_executor(self._decoder.clear_caches)

    async def _prefill_context(self, request: ReplyRequest) -> ReplyState:
        """Prefill the redacted context, and return the state of a reply by the first speaker."""
        redactor = Redactor(request.private_terms)
        newest = self._transcript.select_newest(request.context, self._policy.context_budget)
        messages = redact_messages(newest, redactor)
        context = self._policy.build_context(request, messages)
        await self._batcher.prefill(context.tokens, context.omitted)
        return ReplyState(
            request=request,
            redactor=redactor,
            person=request.speakers[0],
            messages=messages,
            prompt=context.tokens,
        )

    async def _sample_speaker(self, state: ReplyState) -> int:
        """Sample among the requested speakers, considering first those who wrote most recently."""
        speakers = state.request.speakers
        if len(speakers) == 1:
            return speakers[0]
        recent = [m.person for m in reversed(state.messages) if m.person in speakers]
        people = [person for person in dict.fromkeys([*recent, *speakers]) if person is not None]
        prefixes = [self._transcript.get_prefix(p) for p in people[:MAX_SPEAKER_CANDIDATES]]
        return people[await self._sample_choice(state, state.prompt, prefixes)]

    async def _sample_choice(
        self, state: ReplyState, prompt: list[int], choices: list[list[int]]
    ) -> int:
        """Return the index of one of `choices`, sampled by its probability after `prompt`."""
        logprobs = await self._batcher.compute_log_likelihoods(prompt, choices)
        if not state.request.sampling.temperature:
            return logprobs.index(max(logprobs))
        weights = [math.exp(logprob - max(logprobs)) for logprob in logprobs]
        return random.choices(range(len(choices)), weights)[0]

    async def _sample_forced_prefix(self, state: ReplyState) -> list[int]:
        if state.texts or not state.request.forced_prefixes:
            return []
        choices = [tokens[:-1] for tokens in self._transcript.encode(state.request.forced_prefixes)]
        prompt = state.prompt + self._transcript.get_prefix(state.person)
        return choices[await self._sample_choice(state, prompt, choices)]

    async def _generate_messages(self, state: ReplyState, deadline: float) -> None:
        """Fill `state.texts` with at least one message. None is started after `deadline`."""
        transcript = self._transcript
        while True:
            candidate = await self._generate_message(state)
            if candidate is None:
                state.texts = state.texts or [await self._generate_fallback(state)]
                return
            state.texts.append(candidate.text)
            if len(state.texts) >= state.request.max_messages or time.monotonic() >= deadline:
                return
            last_time = state.messages[-1].time if state.messages else None
            state.messages.append(Message(state.person, candidate.text, last_time))
            # The edited text, which is also how the next turn's context will have it.
            (tokens,) = transcript.encode([candidate.text])
            state.prompt = state.prompt + transcript.get_prefix(state.person) + tokens
            if len(state.prompt) + MIN_FOLLOW_UP_TOKENS > self._decoder.model.context_length:
                state.prompt = self._policy.build_context(state.request, state.messages).tokens
            if not await self._policy.should_continue(state):
                return

    async def _generate_message(self, state: ReplyState) -> Candidate | None:
        """Return the best candidate that passes the output filter, or None.

        Only the first message of a reply may have violations.
        """
        options = self._policy.get_decoding_options(state)
        forced_prefix = await self._sample_forced_prefix(state)
        banned_first = self._banned_tokens if forced_prefix else self._banned_with_end_tokens
        can_retry = not state.texts and options.sampling.temperature
        by_violation_count: dict[int, list[Candidate]] = {}
        for _ in range(MAX_GENERATION_ROUNDS if can_retry else 1):
            candidates = await self._generate_candidates(
                state, options, banned_first, forced_prefix
            )
            for candidate in candidates:
                # A model with one dominant reply would repeat it in the next round.
                banned_first = np.append(banned_first, candidate.tokens[len(forced_prefix)])
                if self.output_filter.is_allowed(candidate.text, state.redactor):
                    count = count_violations(
                        candidate,
                        # A correct answer may repeat what was said before the question.
                        state.messages[-1:] if state.expects_fact else state.messages,
                        banned_words=state.banned_words,
                        banned_patterns=state.request.banned_patterns,
                    )
                    by_violation_count.setdefault(count, []).append(candidate)
            if 0 in by_violation_count:
                break
        if not by_violation_count or (state.texts and 0 not in by_violation_count):
            return None
        best_candidates = by_violation_count[min(by_violation_count)]
        return await self._policy.select_candidate(best_candidates, state)

    async def _generate_candidates(
        self,
        state: ReplyState,
        options: DecodingOptions,
        banned_first_tokens: TokenArray,
        forced_prefix: list[int],
    ) -> list[Candidate]:
        transcript = self._transcript
        before_end = [self._banned_with_end_tokens] * (options.min_tokens - 1 - len(forced_prefix))
        group = SequenceGroup(
            prompt=[*state.prompt, *transcript.get_prefix(state.person), *forced_prefix],
            speaker=state.person,
            banned_tokens=[banned_first_tokens, *before_end, self._banned_tokens],
            end_tokens=transcript.end_tokens,
            sampling=options.sampling,
            boosted_tokens=options.boosted_tokens,
        )
        candidates = []
        for sequence in await self._batcher.generate(group):
            tokens = [*forced_prefix, *sequence.tokens]
            is_finished = tokens[-1] in transcript.end_tokens
            text = clean_text(transcript.decode_message(tokens), is_truncated=not is_finished)
            candidate = Candidate(
                text=clean_text(self._policy.edit_text(text, state)),
                is_finished=is_finished,
                logprobs=sequence.logprobs,
                tokens=tokens,
                features=sequence.features,
            )
            candidates.append(candidate)
        return candidates

    async def _generate_fallback(self, state: ReplyState) -> str:
        """Generate ever shorter candidates with a visible first token, until one is allowed."""
        banned_first = await self._batcher.run_in_executor(lambda: self._invisible_tokens)
        sampling = self._policy.get_decoding_options(state).sampling
        max_tokens = min(sampling.max_tokens, MAX_FALLBACK_TOKENS)
        while True:
            options = DecodingOptions(replace(sampling, max_tokens=max_tokens))
            for candidate in await self._generate_candidates(state, options, banned_first, []):
                if self.output_filter.is_allowed(candidate.text, state.redactor):
                    return candidate.text
                if max_tokens == 1:
                    banned_first = np.append(banned_first, candidate.tokens[0])
            max_tokens = max(1, max_tokens // 2)

    @cached_property
    def _invisible_tokens(self) -> TokenArray:
        """The tokens that are banned, or that decode to no visible character by themselves."""
        tokens = range(self._transcript.tokenizer.get_vocab_size())
        blank = [t for t in tokens if not clean_text(self._transcript.decode_message([t]))]
        return np.array([*self._banned_with_end_tokens, *blank])
