"""Builds the prompt, ordered by how often its parts change, so that most of it stays cached.

1. The static prefix: real history and profiles. All chats of a circle share it.
2. The live conversation, which grows at its end.
3. A note for this reply: memories, or the time. See `lm.reply.note`.
"""

from typing import NamedTuple

from lm.engine.prefix_cache import OmittedSpan
from lm.schema import Message, ReplyRequest
from lm.transcript import REPLY_TOKEN_BUDGET, Transcript, format_quotation

NOTE_TOKEN_BUDGET = 576
LIVE_FRACTION = 0.44  # of the prompt's token budget; the static prefix gets the rest
MIN_LIVE_TOKENS = 256
MIN_RETAINED_FRACTION = 0.8  # of the live budget, when old messages are cut off
# Fewer than a chat stores by default, so that the messages that are cut off are still known, and
# the prefix cache can shift the rest.
MAX_LIVE_MESSAGES = 160
PROFILE_FRACTION = 0.25  # of the static prefix


class PromptContext(NamedTuple):
    """The part of the prompt that is independent of the speaker."""

    tokens: list[int]
    omitted: OmittedSpan | None = None


class PromptBuilder:
    """Builds prompts for a model that derives from a base."""

    def __init__(self, transcript: Transcript, context_length: int) -> None:
        self._transcript = transcript
        reply_budget = min(REPLY_TOKEN_BUDGET, context_length // 4)
        self.note_budget = (
            min(NOTE_TOKEN_BUDGET, context_length // 2) * transcript.special_tokens.lines
        )
        token_budget = context_length - reply_budget - self.note_budget
        self.live_budget = max(
            int(LIVE_FRACTION * token_budget), min(token_budget, MIN_LIVE_TOKENS)
        )
        self._static_budget = token_budget - self.live_budget
        self._profile_budget = int(PROFILE_FRACTION * self._static_budget)

    def build_context(self, request: ReplyRequest, messages: list[Message]) -> PromptContext:
        """Return the static prefix, followed by the newest of the redacted `messages`."""
        # Profiles come last and have a fixed budget, so editing one leaves the history cached.
        history = self._transcript.render(request.primer)
        history_end = history.find_previous_boundary(self._static_budget - self._profile_budget)
        prefix = history.tokens[:history_end]
        prefix += self._encode_profiles(request.profiles)
        if not messages:
            return PromptContext([*prefix, self._transcript.special_tokens.gap])
        if all(message.time is None for message in messages):
            messages = [message._replace(time=request.now) for message in messages]
        live = self._transcript.render(messages)
        start = live.find_context_start(len(messages), self.live_budget, MIN_RETAINED_FRACTION)
        start = max(start, live.starts[max(0, len(messages) - MAX_LIVE_MESSAGES)])
        # The gap stays in place when the window advances, to separate the history from the chat.
        prefix.append(self._transcript.special_tokens.gap)
        start = max(1, start)
        tokens = prefix + live.slice_context(start, self.live_budget)
        return PromptContext(tokens, OmittedSpan(len(prefix), live.tokens[1:start]))

    def _encode_profiles(self, profiles: dict[int, list[str]]) -> list[int]:
        """Return one line per profile, with as many facts as its share of the budget allows."""
        transcript = self._transcript
        if not (transcript.special_tokens.lines and profiles):
            return []
        token_budget = (self._profile_budget - 2) / len(profiles)
        tokens = [transcript.special_tokens.gap]
        for person, facts in profiles.items():
            line: list[int] = []
            for count in range(1, len(facts) + 1):
                quotations = ", ".join(map(format_quotation, facts[:count]))
                text = f"About {transcript.get_name(person)}, in their own words: {quotations}"
                longer_line = transcript.encode_annotation(text)
                if len(longer_line) > token_budget:
                    break
                line = longer_line
            tokens += line
        return tokens if len(tokens) > 1 else []
