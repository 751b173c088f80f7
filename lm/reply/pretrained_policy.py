"""The reply policy of a model that derives from a base: a long prompt and a learned reranker."""

import math
import random
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import chain

from lm.memory.bm25 import extract_stems
from lm.model.checkpoint import Checkpoint
from lm.ngrams.style_profile import MessageStyle, StyleProfile, StyleProfiles
from lm.ngrams.tokenize import is_question, split_words
from lm.reply.candidate import Candidate
from lm.reply.note import EXAMPLE_WORDS, build_note
from lm.reply.policy import DecodingOptions, ReplyState
from lm.reply.postprocess import strip_guest_mention, strip_leading_parenthetical
from lm.reply.prompt import PromptBuilder, PromptContext
from lm.reply.reranker import Reranker
from lm.schema import Message, ReplyRequest, SamplingParams

LARGE_BASE_PARAMETER_COUNT = 1e9
LARGE_BASE_SAMPLING = SamplingParams(temperature=0.85, min_p=0.06)
SMALL_BASE_SAMPLING = SamplingParams(temperature=0.7, min_p=0.1)
RECALL_TEMPERATURE_SCALE = 0.8  # a fact has few correct wordings
# The token limits of a message, by the length of its target style.
BYTES_PER_TOKEN = 4
# Left alone, a base ends far sooner than people do, and short replies rarely have substance.
MIN_TOKENS_RATIO, MAX_MIN_TOKENS = 0.8, 16
MAX_TOKENS_RATIO, MAX_TOKENS_MARGIN = 1.5, 24
MIN_FOLLOW_UP_SENSE = 0.3  # logit

# A candidate's score is the reranker's sense logit plus these terms.
SUBSTANCE_WEIGHT = 0.6
SUPPORT_WEIGHT, MAX_SUPPORT = 6.0, 1.5  # dominates, because the reranker favors "I don't know"
COMMON_STEM_COUNT, COMMON_STEM_WEIGHT = 3, 0.1  # for a stem in that many messages of the primer
HEDGE_WEIGHT = 4.0
CONSENSUS_WEIGHT = 3.0  # for a factual answer without memories
VOICE_WEIGHT, MAX_VOICE_SCORE = 0.1, 5.0
LENGTH_WEIGHT = 0.6  # per unit of log length ratio to the target
MISMATCH_WEIGHT = 0.5  # for each of STYLE_FLAGS that differs from the target
STYLE_FLAGS = "has_question", "has_exclamation", "has_emoji"
OPENING_WEIGHT, OPENING_SMOOTHING = 0.6, 0.1

# Used only for questions that `note.PERSONAL_QUESTION_PATTERN` matches, which are English.
HEDGES = "remember", "forget", "forgot", "sure", "idea", "idk", "dunno", "clue", "know"
MIN_CONTENT_WORD_BYTES = 4


class PretrainedPolicy:
    def __init__(self, checkpoint: Checkpoint, reranker: Reranker) -> None:
        self._transcript = checkpoint.transcript
        self._style_classifier = checkpoint.style_classifier
        self._get_stored_profile = cache(checkpoint.style_profiles.get_profile)
        self._reranker = reranker
        self._prompt_builder = PromptBuilder(checkpoint.transcript, checkpoint.model.context_length)
        self.context_budget = self._prompt_builder.live_budget
        is_large = checkpoint.model.config.parameter_count >= LARGE_BASE_PARAMETER_COUNT
        self._default_sampling = LARGE_BASE_SAMPLING if is_large else SMALL_BASE_SAMPLING
        hedges = self._transcript.encode(HEDGES)
        self._hedge_tokens = frozenset(tokens[0] for tokens in hedges if len(tokens) == 2)

    def build_context(self, request: ReplyRequest, messages: list[Message]) -> PromptContext:
        return self._prompt_builder.build_context(request, messages)

    def plan_reply(self, state: ReplyState) -> None:
        state.note = build_note(self._transcript, state.request, state.messages, state.person)
        # If the note is too long, its examples are dropped first.
        excess = max(0, len(state.note.tokens) - self._prompt_builder.note_budget)
        state.prompt += state.note.tokens[excess:]
        state.banned_words = self._get_banned_words(state)
        profile = self._get_profile(state)
        if profile:
            last_text = state.messages[-1].text if state.messages else ""
            seed = None if state.request.sampling.temperature else last_text
            state.target_styles = profile.sample_burst(last_text, random.Random(seed))

    def get_decoding_options(self, state: ReplyState) -> DecodingOptions:
        sampling = state.request.sampling
        defaults = self._default_sampling
        if state.expects_fact:
            defaults = replace(
                defaults, temperature=RECALL_TEMPERATURE_SCALE * defaults.temperature
            )
        sampling = replace(
            sampling, **{name: getattr(defaults, name) for name in sampling.auto_fields}
        )
        if state.expects_fact or not state.target_style:
            boosted_tokens = self._hedge_tokens if state.note.is_unknown_fact else frozenset()
            return DecodingOptions(sampling, boosted_tokens=boosted_tokens)
        target_tokens = state.target_style.length / BYTES_PER_TOKEN
        max_tokens = min(
            sampling.max_tokens, int(MAX_TOKENS_RATIO * target_tokens) + MAX_TOKENS_MARGIN
        )
        min_tokens = max(1, min(MAX_MIN_TOKENS, round(MIN_TOKENS_RATIO * target_tokens)))
        return DecodingOptions(replace(sampling, max_tokens=max_tokens), min_tokens)

    def edit_text(self, text: str, state: ReplyState) -> str:
        text = strip_guest_mention(self._transcript.get_name(None), text).strip()
        if state.note.memories:
            text = strip_leading_parenthetical(text)
        profile = self._get_profile(state)
        if text and profile and state.target_style:
            return profile.apply_habits(text, state.target_style)
        return text

    async def select_candidate(
        self, candidates: list[Candidate], state: ReplyState
    ) -> Candidate | None:
        styles = [MessageStyle.from_text(candidate.text) for candidate in candidates]
        primer = state.request.primer if state.note.memories else []
        stem_counts = Counter(chain.from_iterable(set(extract_stems(m.text)) for m in primer))
        best_score, best_candidate = -math.inf, None
        for candidate, style in zip(candidates, styles, strict=True):
            quality = self._reranker.predict_quality(candidate.logprobs, candidate.features)
            if state.texts and quality.sense < MIN_FOLLOW_UP_SENSE:
                continue
            voice_score = self._style_classifier.score_text(candidate.text).get(state.person, 0)
            score = quality.sense + VOICE_WEIGHT * min(voice_score, MAX_VOICE_SCORE)
            score += self._score_grounding(candidate.text, state, stem_counts)
            if state.expects_fact and not state.note.memories:
                score += CONSENSUS_WEIGHT * _compute_consensus(candidate, candidates, state)
            elif not state.expects_fact:
                score += SUBSTANCE_WEIGHT * quality.substance + self._score_style(
                    style, styles, state
                )
            if best_candidate is None or score > best_score:
                best_score, best_candidate = score, candidate
        return best_candidate

    async def should_continue(self, state: ReplyState) -> bool:
        # After a memory the model would invent more, and after a question it would answer itself.
        is_recall = state.note.is_unknown_fact or state.note.memories
        if is_recall or is_question(state.texts[-1]):
            return False
        return state.target_style is not None

    def _get_profile(self, state: ReplyState) -> StyleProfile | None:
        """Return the version's style profile, or else one measured on the primer."""
        profile = self._get_stored_profile(state.person)
        if profile:
            return profile
        profiles = StyleProfiles.from_messages(state.request.primer, [state.person])
        return profiles.get_profile(state.person)

    def _get_banned_words(self, state: ReplyState) -> frozenset[str]:
        """Return the few-shot examples' words and, in a reply to a guest, absent people's names.

        The model would otherwise address the guest by a name from the history.
        """
        banned_words = set(EXAMPLE_WORDS)
        get_name = self._transcript.get_name
        if state.messages and state.messages[-1].person is None:
            for person in self._transcript.special_tokens.prefixes.keys() - {state.person}:
                banned_words.update(split_words(get_name(person))[:1])
        for message in [*state.messages, *(memory.message for memory in state.note.memories)]:
            author = self._transcript.get_author_name(message)
            banned_words.difference_update(split_words(f"{author} {message.text}"))
        return frozenset(banned_words)

    def _score_grounding(self, text: str, state: ReplyState, stem_counts: Counter[str]) -> float:
        """Reward admitting an unknown fact, and new words that a single memory supports.

        Only the best memory counts, because a mix of two is a false statement. `stem_counts`
        has the number of primer messages that contain each stem.
        """
        note = state.note
        score = HEDGE_WEIGHT * (
            note.is_unknown_fact and not set(HEDGES).isdisjoint(split_words(text))
        )
        if not note.memories:
            return score
        new_stems = set(extract_stems(text)) - set(extract_stems(state.messages[-1].text))
        supports: list[float] = []
        for memory in note.memories:
            stems = _extract_content_stems(memory.message.text)
            if memory.message.person != state.person:
                stems.update(extract_stems(self._transcript.get_author_name(memory.message)))
            overlap = sum(
                COMMON_STEM_WEIGHT if stem_counts[stem] >= COMMON_STEM_COUNT else 1
                for stem in new_stems & stems
            )
            relative_relevance = memory.relevance / note.memories[0].relevance
            supports.append(min(overlap**0.5, MAX_SUPPORT) * relative_relevance**0.5)
        return score + SUPPORT_WEIGHT * max(supports)

    def _score_style(
        self, style: MessageStyle, all_styles: list[MessageStyle], state: ReplyState
    ) -> float:
        """Penalize differences from the target style, and a first word that the model overuses."""
        profile, target = self._get_profile(state), state.target_style
        if not (profile and target):
            return 0
        mismatch_count = sum(getattr(style, flag) != getattr(target, flag) for flag in STYLE_FLAGS)
        same_openings = [other.first_word_hash == style.first_word_hash for other in all_styles]
        model_rate = sum(same_openings) / len(same_openings)
        real_rate = profile.compute_rate("first_word_hash", style.first_word_hash)
        overuse = max(0, math.log(model_rate / (real_rate + OPENING_SMOOTHING)))
        return -(
            LENGTH_WEIGHT * abs(math.log(style.length / target.length))
            + MISMATCH_WEIGHT * mismatch_count
            + OPENING_WEIGHT * overuse
        )


def _compute_consensus(
    candidate: Candidate, candidates: list[Candidate], state: ReplyState
) -> float:
    """Return the largest fraction of the other `candidates` that share one new content word."""
    new_stems = _extract_content_stems(candidate.text) - set(extract_stems(state.messages[-1].text))
    others = [set(extract_stems(other.text)) for other in candidates if other is not candidate]
    counts = [sum(stem in stems for stems in others) for stem in new_stems]
    return max(counts, default=0) / max(1, len(others))


def _extract_content_stems(text: str) -> set[str]:
    words = [
        word
        for word in split_words(text)
        if len(word.encode()) >= MIN_CONTENT_WORD_BYTES or not word.isascii() or word.isdigit()
    ]
    return set(extract_stems(" ".join(words)))
