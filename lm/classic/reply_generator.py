"""Reply generation for a classic version. Uses no KV cache and generates one message per reply."""

import asyncio
import math
import random
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from lm.classic.checkpoint import ClassicCheckpoint
from lm.classic.decoding import DecodingStrategy, decode_by_sampling, find_repeating_tokens
from lm.classic.tokenizers import UNKNOWN_TOKEN
from lm.errors import CodedError
from lm.model.device import get_best_device
from lm.redaction import REDACTION_MARK, Redactor
from lm.reply.output_filter import OutputFilter
from lm.reply.postprocess import clean_text
from lm.schema import Message, ReplyRequest, SamplingParams, ScoreResult
from lm.transcript import redact_messages

MAX_FALLBACK_ATTEMPTS = 16


class ClassicReplyGenerator:
    def __init__(self, checkpoint: ClassicCheckpoint, executor: Executor) -> None:
        self._checkpoint = checkpoint
        self._transcript = checkpoint.transcript
        self._executor = executor
        self.output_filter = OutputFilter(checkpoint.copy_detector)
        tokenizer = checkpoint.transcript.tokenizer
        special_tokens = (
            *tokenizer.get_added_tokens_decoder(),
            *map(tokenizer.token_to_id, (UNKNOWN_TOKEN, REDACTION_MARK)),
        )
        self._banned_tokens = [
            token
            for token in special_tokens
            if token not in (None, self._transcript.special_tokens.end)
        ]

    @classmethod
    def load(cls, directory: Path, executor: Executor, on_cpu: bool = False) -> Self:
        device = torch.device("cpu") if on_cpu else get_best_device()
        return cls(ClassicCheckpoint.load(directory, device), executor)

    async def reply(self, request: ReplyRequest) -> list[Message]:
        redactor = Redactor(request.private_terms)
        transcript = self._transcript
        context = redact_messages(
            transcript.select_newest(request.context, transcript.context_budget), redactor
        )
        person = await self._sample_speaker(context, request.speakers)
        get_next_logprobs = partial(self._compute_text_logprobs, context, person)
        end_token = transcript.special_tokens.end
        for decode, sampling in self._generate_attempts(request.sampling):
            for tokens in await decode(get_next_logprobs, end_token, sampling):
                is_finished = tokens[-1] == end_token
                text_tokens = tokens[:-1] if is_finished else tokens
                text = clean_text(transcript.decode(text_tokens), not is_finished)
                if self.output_filter.is_allowed(text, redactor):
                    return [Message(person, text)]
        raise CodedError("wrote_nothing")

    async def score(self, before: list[Message], messages: list[Message]) -> ScoreResult:
        future = self._executor.submit(self._checkpoint.compute_bits_per_byte, messages, before)
        return ScoreResult(await asyncio.wrap_future(future), len(messages))

    def _generate_attempts(
        self, sampling: SamplingParams
    ) -> Iterator[tuple[DecodingStrategy, SamplingParams]]:
        """Yield the recipe's decoding strategy, then sampling with `max_tokens` halved each time.

        The fallbacks are needed because the recipe's strategy can copy the history on every call.
        """
        yield self._checkpoint.config.decoding, sampling
        for attempt in range(MAX_FALLBACK_ATTEMPTS):
            yield decode_by_sampling, SamplingParams(1, 0, max(1, sampling.max_tokens >> attempt))

    async def _sample_speaker(self, context: Sequence[Message], speakers: list[int]) -> int:
        if len(speakers) == 1:
            return speakers[0]
        future = self._executor.submit(self._compute_next_logprobs, context, [[]])
        (logprobs,) = await asyncio.wrap_future(future)
        speaker_logprobs = logprobs[[self._transcript.get_prefix(person)[0] for person in speakers]]
        return random.choices(speakers, speaker_logprobs.softmax(0).tolist())[0]

    async def _compute_text_logprobs(
        self, context: Sequence[Message], person: int, generated: list[list[int]]
    ) -> Tensor:
        rows = [self._transcript.get_prefix(person) + tokens for tokens in generated]
        # Submit one token per job, so that other requests can interleave on the executor thread.
        future = self._executor.submit(self._compute_next_logprobs, context, rows)
        logprobs = await asyncio.wrap_future(future)
        banned = self._banned_tokens
        if not generated[0]:  # prevent an empty message
            banned = [*banned, self._transcript.special_tokens.end]
        logprobs = logprobs.index_fill(1, torch.tensor(banned), -math.inf)
        for row, tokens in zip(logprobs, generated, strict=True):
            row[
                find_repeating_tokens(tokens, self._checkpoint.config.no_repeat_ngram_size)
            ] = -math.inf
        return logprobs

    @torch.inference_mode()
    def _compute_next_logprobs(self, context: Sequence[Message], rows: list[list[int]]) -> Tensor:
        network = self._checkpoint.network
        window = self._transcript.window
        rendered = self._transcript.render(context)
        context_tokens = rendered.tokens or [self._transcript.special_tokens.gap]
        source = context_tokens[rendered.starts[max(0, len(context) - 1)] :][-window:]
        prompt_tokens = context_tokens[-1:] if network.has_encoder else context_tokens
        tokens = torch.tensor(
            [(prompt_tokens + row)[-window:] for row in rows], device=network.device
        )
        hidden = network(tokens.new_tensor([source] * len(rows)), tokens)
        logprobs: Tensor = network.head(hidden[:, -1]).log_softmax(-1)
        return logprobs.cpu()
