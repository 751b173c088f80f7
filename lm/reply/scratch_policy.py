"""The reply policy of a model that was trained from scratch, and knows only its chat."""

import math
import random

from lm.engine.batcher import RequestBatcher
from lm.model.checkpoint import Checkpoint
from lm.ngrams.tokenize import split_words
from lm.reply.candidate import Candidate
from lm.reply.policy import DecodingOptions, ReplyState
from lm.reply.prompt import PromptContext
from lm.schema import Message, ReplyRequest

COMMON_TOKEN_COUNT = 700  # BPE token ids are in descending order of frequency
# So small a model's confidence says little about sense, so candidates are ranked by these terms.
# The first three are in nats and capped, because extreme values indicate copying or caricature.
CONTEXT_GAIN_WEIGHT, MAX_CONTEXT_GAIN = 0.3, 12.0
SURPRISAL_WEIGHT, MAX_SURPRISAL = 0.4, 8.0  # without context; penalizes stock phrases
STYLE_WEIGHT, MAX_STYLE_SCORE = 1.0, 3.0
OVERLAP_WEIGHT, ALLOWED_OVERLAP = -6.0, 0.5  # the fraction of words shared with the last message


class ScratchPolicy:
    def __init__(self, checkpoint: Checkpoint, batcher: RequestBatcher) -> None:
        self._transcript = checkpoint.transcript
        self._style_classifier = checkpoint.style_classifier
        self._batcher = batcher
        self.context_budget = checkpoint.transcript.context_budget

    def build_context(self, request: ReplyRequest, messages: list[Message]) -> PromptContext:
        return PromptContext(self._transcript.build_context(messages))

    def plan_reply(self, state: ReplyState) -> None:
        """The model has learned each persona's style, and cannot use notes."""

    def get_decoding_options(self, state: ReplyState) -> DecodingOptions:
        """Boost the last message's rare tokens, because the model never copies them unaided."""
        encoded = self._transcript.encode([message.text for message in state.messages[-1:]])
        rare_tokens = frozenset(
            token for tokens in encoded for token in tokens[:-1] if token >= COMMON_TOKEN_COUNT
        )
        return DecodingOptions(state.request.sampling, boosted_tokens=rare_tokens)

    def edit_text(self, text: str, state: ReplyState) -> str:
        return text

    async def select_candidate(self, candidates: list[Candidate], state: ReplyState) -> Candidate:
        unconditional_logprobs = await self._batcher.compute_log_likelihoods(
            self._transcript.build_prompt([], state.person),
            [candidate.tokens for candidate in candidates],
        )
        last_text = state.messages[-1].text if state.messages else ""
        scores = [
            compute_score(
                candidate,
                last_text,
                unconditional_logprob=logprob,
                style_score=self._style_classifier.score_text(candidate.text).get(state.person, 0),
            )
            for candidate, logprob in zip(candidates, unconditional_logprobs, strict=True)
        ]
        return candidates[scores.index(max(scores))]

    async def should_continue(self, state: ReplyState) -> bool:
        """Sample whether the model predicts the same speaker again."""
        prefix = self._transcript.get_prefix(state.person)
        (logprob,) = await self._batcher.compute_log_likelihoods(state.prompt, [prefix])
        threshold = random.random() if state.request.sampling.temperature else 0.5
        return math.exp(logprob) > threshold


def compute_score(
    candidate: Candidate, last_text: str, unconditional_logprob: float, style_score: float
) -> float:
    words = set(split_words(candidate.text))
    overlap = len(words.intersection(split_words(last_text))) / max(1, len(words))
    context_gain = sum(candidate.logprobs) - unconditional_logprob
    return (
        CONTEXT_GAIN_WEIGHT * min(context_gain, MAX_CONTEXT_GAIN)
        + SURPRISAL_WEIGHT * min(-unconditional_logprob, MAX_SURPRISAL)
        + STYLE_WEIGHT * min(style_score, MAX_STYLE_SCORE)
        + OVERLAP_WEIGHT * max(0, overlap - ALLOWED_OVERLAP)
    )
