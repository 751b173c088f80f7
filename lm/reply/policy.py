"""The interface between reply generation and what differs between kinds of model."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from lm.ngrams.style_profile import MessageStyle
from lm.redaction import Redactor
from lm.reply.candidate import Candidate
from lm.reply.note import Note
from lm.reply.prompt import PromptContext
from lm.schema import Message, ReplyRequest, SamplingParams


@dataclass
class ReplyState:
    """One persona's reply in progress."""

    request: ReplyRequest
    redactor: Redactor
    person: int
    messages: list[Message]  # the redacted context, followed by the reply's messages so far
    prompt: list[int]  # for the next message, up to the speaker's prefix
    note: Note = field(default_factory=Note)
    banned_words: frozenset[str] = frozenset()
    target_styles: list[MessageStyle] = field(default_factory=list)  # by message of the reply
    texts: list[str] = field(default_factory=list)  # the reply's messages so far

    @property
    def expects_fact(self) -> bool:
        """Whether the next message is the direct answer to a factual question."""
        return self.note.is_factual and not self.texts

    @property
    def target_style(self) -> MessageStyle | None:
        """The style for the next message."""
        return next(iter(self.target_styles[len(self.texts) :]), None)


class DecodingOptions(NamedTuple):
    sampling: SamplingParams
    min_tokens: int = 1
    boosted_tokens: frozenset[int] = frozenset()


class ReplyPolicy(Protocol):
    context_budget: int  # tokens of the live conversation

    def build_context(self, request: ReplyRequest, messages: list[Message]) -> PromptContext: ...

    def plan_reply(self, state: ReplyState) -> None:
        """Add the note, banned words and target styles to a new `state`."""

    def get_decoding_options(self, state: ReplyState) -> DecodingOptions: ...

    def edit_text(self, text: str, state: ReplyState) -> str: ...

    async def select_candidate(
        self, candidates: list[Candidate], state: ReplyState
    ) -> Candidate | None:
        """Return the best of `candidates`. For a follow-up message, None ends the reply."""

    async def should_continue(self, state: ReplyState) -> bool:
        """Return whether to generate a follow-up message."""
