"""Generate game rounds from the real messages in a chat's circle."""

import asyncio
import random
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Self

from bot.conversation.content_filter import SENSITIVE_PATTERN
from bot.conversation.responder import Responder
from bot.names import fold_text, tokenize_name
from bot.store.chats import Chat
from bot.store.games import GameType
from bot.store.nicknames import list_nicknames
from bot.store.people import Person, list_people
from bot.strings import games as texts
from bot.strings.formatting import collapse_whitespace
from bot.strings.games import GameRound
from bot.strings.memory import CIRCLE_EMPTY
from lm.errors import UserError
from lm.redaction import REDACTION_MARK
from lm.schema import Message

# In characters. A short text such as "ok" identifies neither a person nor the model.
MIN_ANSWER_LENGTH = 8
MIN_QUOTE_LENGTH = 20
MAX_MESSAGE_LENGTH = 200
CONTEXT_MESSAGE_COUNT = 10
DISPLAYED_MESSAGE_COUNT = 3
MAX_AUTHOR_OPTIONS = 4
MIN_AUTHOR_MESSAGES = 10
MAX_ATTEMPTS = 4
PREFETCH_TTL_SECONDS = 600


class GeneratedAnswer(NamedTuple):
    """A model-written answer. Stores no real text, which may be erased before the round starts."""

    version_name: str
    message_index: int  # index of the real answer in `MessagePool.messages`
    exchange_hash: int  # hash of the real answer and its context
    text: str


@dataclass(frozen=True)
class MessagePool:
    """The real messages available to one chat's games."""

    responder: Responder
    messages: list[Message]
    people: dict[int | None, Person]
    hidden_name_pattern: re.Pattern[str]  # matches the names of hidden and forgotten people

    @classmethod
    async def load(cls, responder: Responder, chat: Chat | None) -> Self:
        """Load the current messages, people and active version for `chat`."""
        responder = await responder.reload()
        services = responder.services
        if not services.settings.memory.enabled:
            raise UserError(texts.MEMORY_REQUIRED)
        messages = await services.retriever.list_accessible_messages(
            responder.get_recall_scope(chat)
        )
        if not messages:
            raise UserError(CIRCLE_EMPTY if chat else texts.TOO_FEW_MESSAGES)
        visible_people: dict[int | None, Person] = {}
        hidden_names = []
        for person in await list_people(services.db, responder.cast):
            if person.excluded:
                hidden_names += [person.name, *person.aliases]
                hidden_names += await list_nicknames(services.db, person.id)
            else:
                visible_people[person.id] = person
        words = "|".join({word for word in tokenize_name(" ".join(hidden_names)) if len(word) > 1})
        return cls(
            responder=responder,
            messages=messages,
            people=visible_people,
            hidden_name_pattern=re.compile(f"(?<![a-z])(?:{words or '(?!)'})s?(?![a-z])"),
        )

    def is_eligible(self, message: Message, min_length: int = 1) -> bool:
        """Return whether `message` may be shown in a round.

        Also applied to generated text, which players could otherwise identify by its violations.
        """
        if message.person not in self.people:
            return False
        if not min_length <= len(message.text) <= MAX_MESSAGE_LENGTH:
            return False
        text = fold_text(message.text)
        return not (
            REDACTION_MARK in text
            or SENSITIVE_PATTERN.search(text)
            or self.hidden_name_pattern.search(text)
        )

    def get_exchange(self, index: int) -> list[Message]:
        """Return the message at `index`, preceded by its context since the last gap.

        Return an empty list unless it is an eligible answer by a persona to another person.
        """
        window = self.messages[max(index - CONTEXT_MESSAGE_COUNT, 0) : index + 1]
        gap_indices = [i for i in range(1, len(window)) if window[i].follows_gap(window[i - 1])]
        exchange = window[max(gap_indices, default=0) :]
        is_eligible = (
            len(exchange) > 1
            and exchange[-1].person != exchange[-2].person
            and self.responder.roster.get_persona(exchange[-1].person)
            and self.is_eligible(exchange[-1], MIN_ANSWER_LENGTH)
            and all(map(self.is_eligible, exchange[-DISPLAYED_MESSAGE_COUNT - 1 :]))
            and not any(SENSITIVE_PATTERN.search(fold_text(message.text)) for message in exchange)
        )
        return exchange if is_eligible else []


class RoundGenerator:
    """Generates the rounds of one chat. No message repeats until all have been used."""

    def __init__(self, chat: Chat | None) -> None:
        self._chat = chat
        self._used_hashes: set[int] = set()
        self._prefetched_answer: GeneratedAnswer | None = None
        self._generation_lock = asyncio.Lock()

    async def generate_round(self, responder: Responder, game: GameType) -> GameRound:
        if game == GameType.WHO_SAID_IT:
            pool = await MessagePool.load(responder, self._chat)
            return await asyncio.to_thread(self._build_who_said_it_round, pool)
        async with self._generation_lock:
            for _ in range(MAX_ATTEMPTS):
                generated = self._prefetched_answer or await self._generate_answer(responder)
                self._prefetched_answer = None
                # Reload, because a person may have been hidden since generation started.
                pool = await MessagePool.load(responder, self._chat)
                round_ = _build_real_or_bot_round(pool, generated)
                if round_:
                    return round_
        raise UserError(texts.GENERATION_FAILED)

    async def prefetch_round(self, responder: Responder, game: GameType) -> None:
        """Generate and cache the next round's answer while the current round is in progress."""
        async with self._generation_lock:
            if game == GameType.REAL_OR_BOT and not self._prefetched_answer:
                with suppress(UserError):  # `generate_round` raises the same error later
                    self._prefetched_answer = await self._generate_answer(responder)
                    asyncio.get_running_loop().call_later(
                        PREFETCH_TTL_SECONDS, self._expire_answer, self._prefetched_answer
                    )

    def _expire_answer(self, generated: GeneratedAnswer) -> None:
        if self._prefetched_answer is generated:
            self._prefetched_answer = None

    async def _generate_answer(self, responder: Responder) -> GeneratedAnswer:
        pool = await MessagePool.load(responder, self._chat)
        for _ in range(MAX_ATTEMPTS):
            eligible_indices = filter(pool.get_exchange, _shuffle_indices(pool))
            index = await asyncio.to_thread(self._select_unused_index, pool, eligible_indices)
            exchange = pool.get_exchange(index)
            *context, real_answer = exchange
            context = [message for message in context if REDACTION_MARK not in message.text]
            replies = await pool.responder.generate_alternative(context, real_answer, self._chat)
            for reply in replies:
                is_different = tokenize_name(reply.text) != tokenize_name(real_answer.text)
                candidate = real_answer._replace(text=reply.text)
                if is_different and pool.is_eligible(candidate, MIN_ANSWER_LENGTH):
                    return GeneratedAnswer(
                        version_name=pool.responder.version.name,
                        message_index=index,
                        exchange_hash=hash(tuple(exchange)),
                        text=reply.text,
                    )
        raise UserError(texts.GENERATION_FAILED)

    def _build_who_said_it_round(self, pool: MessagePool) -> GameRound:
        message_counts = Counter(message.person for message in pool.messages)
        authors = [
            person
            for person in pool.people.values()
            if message_counts[person.id] >= MIN_AUTHOR_MESSAGES
        ]
        if len(authors) < 2:
            raise UserError(texts.TOO_FEW_MESSAGES)
        # Sample the author before the message, so that guessing the most active has no advantage.
        random.shuffle(authors)
        quote = pool.messages[self._select_unused_index(pool, _iter_quote_indices(pool, authors))]
        author = pool.people[quote.person]
        other_names = [person.name for person in authors if person != author]
        names = sorted([author.name, *other_names[: MAX_AUTHOR_OPTIONS - 1]])
        return GameRound(
            game=GameType.WHO_SAID_IT,
            author=author,
            lines=[f"“{collapse_whitespace(quote.text)}”"],
            options=names,
            answer=names.index(author.name),
        )

    def _select_unused_index(self, pool: MessagePool, indices: Iterator[int]) -> int:
        """Return the first of `indices` whose message is unused, and mark it as used.

        If all are used, clear the marks and return the first.
        """
        first_index = None
        for index in indices:
            if first_index is None:
                first_index = index
            if hash(pool.messages[index]) not in self._used_hashes:
                break
        else:
            if first_index is None:
                raise UserError(texts.TOO_FEW_MESSAGES)
            index = first_index
            self._used_hashes.clear()
        self._used_hashes.add(hash(pool.messages[index]))
        return index


def _build_real_or_bot_round(pool: MessagePool, generated: GeneratedAnswer) -> GameRound | None:
    """Return the round, or None if `generated` is stale or no longer eligible."""
    exchange = pool.get_exchange(generated.message_index)
    if pool.responder.version.name != generated.version_name:
        return None
    if hash(tuple(exchange)) != generated.exchange_hash:
        return None
    *context, real_answer = exchange[-DISPLAYED_MESSAGE_COUNT - 1 :]
    if not pool.is_eligible(real_answer._replace(text=generated.text)):
        return None
    lines = [
        f"{pool.people[message.person].name}: {collapse_whitespace(message.text)}"
        for message in context
    ]
    real_index = random.randrange(2)
    options = [collapse_whitespace(generated.text)]
    options.insert(real_index, collapse_whitespace(real_answer.text))
    return GameRound(
        game=GameType.REAL_OR_BOT,
        author=pool.people[real_answer.person],
        lines=lines,
        options=options,
        answer=real_index,
    )


def _iter_quote_indices(pool: MessagePool, authors: list[Person]) -> Iterator[int]:
    """Yield, for each of `authors`, the indices of eligible texts that no other person wrote."""
    indices = _shuffle_indices(pool)
    for author in authors:
        for index in indices:
            message = pool.messages[index]
            if message.person != author.id or not pool.is_eligible(message, MIN_QUOTE_LENGTH):
                continue
            is_ambiguous = any(
                other.text == message.text and other.person != author.id for other in pool.messages
            )
            if not is_ambiguous:
                yield index


def _shuffle_indices(pool: MessagePool) -> list[int]:
    return random.sample(range(len(pool.messages)), len(pool.messages))
