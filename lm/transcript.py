"""Converts messages to tokens. Training, scoring and serving all use this module.

    [gap] [annotations] prefix text end   [annotations] prefix text end ...

A gap token precedes the first message and each message after a pause. A model trained from scratch
uses reserved token ids, which no text encodes to, for prefixes and special tokens. A base model
uses a line format, which shows what a member of the chat sees:

    [Tuesday, 9 March 2027]
    Nina: dinner is at 7
    Omar (replying to Sam: "I can drive"): from where?
    Sam: Leeds

The gap is a blank line, and newlines within a text are replaced by `LINE_BREAK`. In both formats,
user text cannot forge a prefix, a special token or an annotation.
"""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cache, cached_property

from tokenizers import Tokenizer

from lm.redaction import Redactor
from lm.schema import Memory, Message, Quote

GUEST_NAME = "Friend"  # the guest's prefix in the line format
LINE_BREAK = "↵"
NEWLINE_PATTERN = re.compile(r"\r\n|[\n\r]")
# Upper bound on token length, used to truncate text before it is tokenized.
MAX_CHARACTERS_PER_TOKEN = 32
REPLY_TOKEN_BUDGET = 128  # reserved for the reply; at most a quarter of the window
MEMORY_TOKEN_BUDGET = 256  # reserved for memories; at most a third of the window
MAX_MEMORY_CHARACTERS = 200
MAX_QUESTION_CHARACTERS = 70
MAX_QUOTE_CHARACTERS = 160
MAX_NAME_CHARACTERS = 24
MAX_LINE_FORMAT_WINDOW = 768  # tokens, for training and scoring; a reply's prompt is longer


def redact_messages(messages: Sequence[Message], redactor: Redactor) -> list[Message]:
    """Return `messages` with redacted texts. Apply to history and live context before encoding."""
    texts = redactor.redact_all([message.text for message in messages])
    pairs = zip(messages, texts, strict=True)
    redacted = [old if text == old.text else old._replace(text=text) for old, text in pairs]
    if not any(message.name or message.quote for message in messages):
        return redacted
    # A secret may be recognizable only in its context, so a quote copies its original's redaction.
    changed_texts = {
        old.text: text for old, text in zip(messages, texts, strict=True) if text != old.text
    }
    redact_text = cache(redactor.redact)
    for index, message in enumerate(redacted):
        quote = message.quote
        if quote:
            text = changed_texts.get(quote.text) or redact_text(quote.text)
            quote = Quote(quote.person, text, quote.name and redact_text(quote.name))
        if quote or message.name:
            name = message.name and redact_text(message.name)
            redacted[index] = message._replace(name=name, quote=quote)
    return redacted


@dataclass(frozen=True)
class SpecialTokens:
    prefixes: dict[int, list[int]]  # by person id
    guest: list[int]
    end: int
    gap: int
    lines: bool = False  # whether the line format is used: `end` and `gap` are newlines


@dataclass(frozen=True)
class TokenizedTranscript:
    """Message i is `tokens[starts[i]:starts[i + 1]]`; its text begins at `text_starts[i]`."""

    tokens: list[int]
    starts: list[int]
    text_starts: list[int]
    # The offsets of dates, notes and extended prefixes, which a model reads but never predicts.
    annotation_spans: list[range] = field(default_factory=list)

    def find_next_boundary(self, earliest: int) -> int:
        """Return the first message boundary at or after `earliest`."""
        return self.starts[bisect_left(self.starts, earliest)]

    def find_previous_boundary(self, latest: int) -> int:
        """Return the last message boundary at or before `latest`."""
        return self.starts[bisect_right(self.starts, latest) - 1]

    def find_context_start(self, index: int, budget: int, min_fraction: float = 0.5) -> int:
        """Return the token offset at which the context of message `index` starts.

        If no earlier message fits in `budget`, this is the offset of message `index` itself.
        A long context is cut at the message with the lowest hash, among those that keep at least
        `min_fraction` of `budget`. That boundary is stable as the chat grows, so the prefix cache
        stays valid.
        """
        end = self.starts[index]
        if end <= budget:
            return 0
        oldest = bisect_left(self.starts, end - budget)
        newest = bisect_right(self.starts, end - int(min_fraction * budget))
        return self.starts[min(range(oldest, newest), key=self._hash_message, default=oldest)]

    def slice_context(self, start: int, budget: int) -> list[int]:
        """Return the tokens from `start`. If there are none, truncate the last message instead."""
        if start < len(self.tokens):
            return self.tokens[start:]
        header = self.tokens[self.starts[-2] : self.text_starts[-1]][-(budget // 2) :]
        return header + self.tokens[len(header) - budget :]

    def _hash_message(self, index: int) -> int:
        return hash(tuple(self.tokens[self.text_starts[index] : self.starts[index + 1]]))


class Transcript:
    def __init__(self, tokenizer: Tokenizer, special_tokens: SpecialTokens, window: int) -> None:
        tokenizer.encode_special_tokens = True  # "<|end|>" in a message is encoded as plain text
        self.tokenizer = tokenizer
        self.special_tokens = special_tokens
        if special_tokens.lines:
            window = min(window, MAX_LINE_FORMAT_WINDOW)
        self.window = window  # the maximum sequence length in training and scoring
        self.memory_budget = min(MEMORY_TOKEN_BUDGET, window // 3) * special_tokens.lines
        self.context_budget = window - min(REPLY_TOKEN_BUDGET, window // 4) - self.memory_budget

    @cached_property
    def end_tokens(self) -> frozenset[int]:
        """Ids of tokens that end a text. Some tokenizers merge punctuation with the newline."""
        if not self.special_tokens.lines:
            return frozenset([self.special_tokens.end])
        ids = [[token] for token in range(self.tokenizer.get_vocab_size())]
        texts = self.tokenizer.decode_batch(ids)
        return frozenset(token for token, text in enumerate(texts) if "\n" in text)

    def get_prefix(self, person: int | None) -> list[int]:
        if person is None:
            return self.special_tokens.guest
        return self.special_tokens.prefixes.get(person, self.special_tokens.guest)

    def build_prompt(self, messages: Sequence[Message], person: int | None) -> list[int]:
        """Return the context of `messages`, followed by the prefix of `person`."""
        return self.build_context(messages) + self.get_prefix(person)

    def build_memory_note(self, person: int, memories: Sequence[Memory]) -> list[int]:
        """Return a list of the `memories` that fit in `memory_budget`, preferring earlier ones.

        The list is in reverse order, so that the first memory is nearest to the reply.
        """
        texts = [f"Things {self.get_name(person)} said earlier:\n"]
        for memory in memories:
            single_line = " ".join(self._format_memory(memory, person).split())
            texts.append(f"- {single_line}\n")
        header, *lines = self.tokenize_texts(texts)
        body: list[int] = []
        for line in lines:
            if len(header + line + body) <= self.memory_budget:
                body = line + body
        return header + body if body else []

    def _format_memory(self, memory: Memory, person: int) -> str:
        text = memory.message.text[:MAX_MEMORY_CHARACTERS]
        if memory.message.person != person:  # attribute it, or the persona would claim it
            return f"{self.get_author_name(memory.message)} told me: {format_quotation(text)}"
        question = memory.replied_to
        if question and "?" in question.text:
            return f"({question.text[-MAX_QUESTION_CHARACTERS:]}) {text}"
        return text

    def encode_annotation(self, text: str) -> list[int]:
        """Return a bracketed line, which no message can produce. Requires the line format."""
        return self.tokenize_texts([f"[{' '.join(text.split())}]\n"])[0]

    def get_author_name(self, message: Message | Quote) -> str:
        """Return the name under which the author of `message` appears in the line format."""
        if message.person in self.special_tokens.prefixes or not message.name:
            return self.get_name(message.person)
        return _sanitize_guest_name(message.name, self._reserved_names)

    @cached_property
    def _reserved_names(self) -> frozenset[str]:
        names = (self.get_name(person).casefold() for person in self.special_tokens.prefixes)
        return frozenset(part for name in names for part in (name, *name.split()[:1]))

    def _encode_header(self, message: Message, previous: Message | None) -> list[int]:
        """Return the prefix of `message`, with its author's name and the message that it quotes."""
        quote = message.quote
        if quote and previous and (quote.person, quote.text) == (previous.person, previous.text):
            quote = None
        if not (quote or message.name):
            return self.get_prefix(message.person)
        header = self.get_author_name(message)
        if quote:
            quotation = format_quotation(quote.text[:MAX_QUOTE_CHARACTERS])
            header += f" (replying to {self.get_author_name(quote)}: {quotation})"
        return self.tokenize_texts([f"{header}:"])[0]

    def get_name(self, person: int | None) -> str:
        return self.decode(self.get_prefix(person)).removesuffix(":")

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Return the tokens of each of `texts`, including the end token."""
        # The leading space gives a message's first word the same token as in mid-sentence.
        if self.special_tokens.lines:
            return self.tokenize_texts(
                [f" {NEWLINE_PATTERN.sub(LINE_BREAK, text)}\n" for text in texts]
            )
        return [
            [*text, self.special_tokens.end]
            for text in self.tokenize_texts([f" {text}" for text in texts])
        ]

    def tokenize_texts(self, texts: list[str]) -> list[list[int]]:
        encodings = self.tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        return [encoding.ids for encoding in encodings]

    def decode(self, tokens: Sequence[int]) -> str:
        text: str = self.tokenizer.decode(tokens, skip_special_tokens=False)
        return text.removeprefix(" ")

    def decode_message(self, tokens: Sequence[int]) -> str:
        """Return the text of one message, whose `tokens` may include the end token."""
        if self.special_tokens.lines:
            return self.decode(tokens).partition("\n")[0].replace(LINE_BREAK, "\n")
        return self.decode([token for token in tokens if token != self.special_tokens.end])

    def render(
        self,
        messages: Sequence[Message],
        encoded: Sequence[list[int]] | None = None,
        memory_notes: Mapping[int, list[int]] | None = None,
    ) -> TokenizedTranscript:
        """Tokenize `messages` as one transcript.

        `encoded` is the precomputed result of `encode` for their texts. `memory_notes` maps a
        message index to the tokens to insert before that message.
        """
        if encoded is None:
            encoded = self.encode([message.text for message in messages])
        tokens: list[int] = []
        starts: list[int] = []
        text_starts: list[int] = []
        annotation_spans: list[range] = []
        previous = None
        current_date = None
        for index, (message, text) in enumerate(zip(messages, encoded, strict=True)):
            starts.append(len(tokens))
            if previous is None or message.follows_gap(previous):
                tokens.append(self.special_tokens.gap)
            prefix = self.get_prefix(message.person)
            if self.special_tokens.lines:
                annotation_start = len(tokens)
                if message.time and message.time.date() != current_date:
                    current_date = message.time.date()
                    tokens += self.encode_annotation(format_date(current_date))
                if memory_notes:
                    tokens += memory_notes.get(index, ())
                header = self._encode_header(message, previous)
                if header != prefix:
                    tokens += header
                    prefix = []
                annotation_spans.append(range(annotation_start, len(tokens)))
            tokens += prefix
            text_starts.append(len(tokens))
            tokens += text
            previous = message
        return TokenizedTranscript(tokens, [*starts, len(tokens)], text_starts, annotation_spans)

    def build_context(self, messages: Sequence[Message]) -> list[int]:
        """Return the tokens of the newest complete messages that fit in `context_budget`."""
        if not messages:
            return [self.special_tokens.gap]
        rendered = self.render(self.select_newest(messages, self.context_budget))
        start = rendered.find_context_start(len(rendered.text_starts), self.context_budget)
        return rendered.slice_context(start, self.context_budget)

    def select_newest(self, messages: Sequence[Message], token_count: int) -> list[Message]:
        """Return a suffix of `messages` that is sure to exceed `token_count`, if there is one."""
        selected = []
        min_token_count = 0
        for message in reversed(messages):
            text = message.text[-token_count * MAX_CHARACTERS_PER_TOKEN :]
            selected.append(message._replace(text=text))
            min_token_count += 3 + len(text) // MAX_CHARACTERS_PER_TOKEN  # prefix, text, end
            # Detecting a gap requires two messages.
            if min_token_count > token_count and len(selected) > 1:
                break
        return selected[::-1]


def format_date(day: date) -> str:
    return f"{day:%A}, {day.day} {day:%B %Y}"


def format_quotation(text: str) -> str:
    """Return `text` on one line in double quotes, which it cannot close."""
    return '"' + " ".join(text.replace('"', "'").split()) + '"'


def _sanitize_guest_name(name: str, reserved_names: frozenset[str]) -> str:
    """Return `name` without markup, and labelled if it could pass for one of `reserved_names`."""
    characters = [
        character if character in "'-" or unicodedata.category(character)[0] in "LMN" else " "
        for character in unicodedata.normalize("NFKC", name[: 4 * MAX_NAME_CHARACTERS])
    ]
    name = " ".join("".join(characters).split())[:MAX_NAME_CHARACTERS].strip(" '-")
    if not any(map(str.isalpha, name)):
        return GUEST_NAME
    scripts = {unicodedata.name(letter, "?").split()[0] for letter in name if letter.isalpha()}
    may_have_homoglyphs = "LATIN" in scripts and len(scripts) > 1
    if may_have_homoglyphs or not reserved_names.isdisjoint(name.casefold().split()):
        return f"{name} (guest)"
    return name
