"""Prepares a history for training: redacts it, and splits it into training and held-out sets."""

from collections import Counter
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from lm.errors import CodedError
from lm.model.versions import VersionStore
from lm.model.weights import READ_ERRORS
from lm.redaction import REDACTION_MARK, Redactor, is_contact_detail
from lm.schema import MIN_PERSONA_MESSAGES, History, Message
from lm.training.holdout import (
    Conversation,
    DatasetSplit,
    SplitIndex,
    compute_message_keys,
    flatten_conversations,
    split_dataset,
    take_newest,
)
from lm.training.model_sizing import truncate_history
from lm.transcript import redact_messages

FALLBACK_NAME = "friend"
MAX_CONTACTS = 1_000
MIN_VALIDATION_BYTES = 2_000
MAX_VALIDATION_MESSAGE_LENGTH = 500  # characters; scoring a pasted article would take minutes


@dataclass(frozen=True)
class TrainingDataset:
    split: DatasetSplit
    split_index: SplitIndex
    message_counts: Counter[int]  # message count by person id
    names: dict[int, str]  # redacted, by person id
    only_person: int | None  # the person id, if training is for a single persona
    active_trained_keys: set[int]  # the keys of the messages that the active version was trained on
    truncated_count: int  # the oldest messages, dropped because they exceed the compute budget

    @property
    def eligible_people(self) -> list[int]:
        """The ids of people with enough messages to be a persona, by descending message count."""
        return [
            person
            for person, count in self.message_counts.most_common()
            if count >= MIN_PERSONA_MESSAGES
        ]

    @property
    def training_conversations(self) -> list[Conversation]:
        """The conversations of the training set that contain target text."""
        return self.filter_by_persona(self.split.training)

    @property
    def contacts(self) -> list[int]:
        """The ids that get a prefix. Beyond MAX_CONTACTS, the least active people are guests."""
        most_active = [person for person, _ in self.message_counts.most_common(MAX_CONTACTS)]
        if self.only_person is None or self.only_person in most_active:
            return most_active
        return [*most_active, self.only_person]

    @property
    def texts(self) -> Iterator[str]:
        """The text of every message in both sets."""
        conversations = *self.split.training, *self.split.held_out
        return (message.text for conversation in conversations for message in conversation.messages)

    def list_personas(self, contacts: Container[int]) -> list[int]:
        """Return the persona ids of a model that has prefixes for `contacts`."""
        return [
            person
            for person in self.eligible_people
            if person in contacts and self.only_person in (None, person)
        ]

    def select_validation_messages(self, byte_budget: float) -> list[Message]:
        """Return the newest held-out messages that fit in `byte_budget`, each length-limited."""
        held_out = self.filter_by_persona(self.split.held_out)
        messages = flatten_conversations(
            take_newest(held_out, max(MIN_VALIDATION_BYTES, byte_budget))
        )
        return [
            message._replace(text=message.text[:MAX_VALIDATION_MESSAGE_LENGTH])
            for message in messages
        ]

    def filter_by_persona(self, conversations: list[Conversation]) -> list[Conversation]:
        """Return the `conversations` that include `only_person`, or all if none does."""
        if self.only_person is None:
            return conversations
        matching = [
            conversation
            for conversation in conversations
            if any(message.person == self.only_person for message in conversation.messages)
        ]
        return matching or conversations


def prepare_dataset(
    history: History,
    only_person: int | None,
    private_terms: list[str],
    versions: VersionStore,
    flops: float,
) -> TrainingDataset:
    """Truncate `history` to the `flops` budget, redact it, and split it like earlier versions.

    Raises CodedError if no person (or `only_person`, if set) has enough messages for a persona.
    """
    messages = truncate_history(history.messages, flops)
    counts = Counter(message.person for message in messages if message.person is not None)
    max_count = max(counts.values(), default=0) if only_person is None else counts[only_person]
    if max_count < MIN_PERSONA_MESSAGES:
        code = "too_few_messages" if only_person is None else "too_few_of_theirs"
        raise CodedError(code, needed=MIN_PERSONA_MESSAGES, most=max_count)
    redactor = Redactor(private_terms)
    names = {person: _redact_name(name, redactor) for person, name in history.names.items()}
    keys = compute_message_keys(messages)
    messages = redact_messages(messages, redactor)

    def read_first_index(*version_names: str | None) -> SplitIndex:
        for name in filter(None, version_names):
            with suppress(*READ_ERRORS):  # a damaged version must not prevent retraining
                return SplitIndex.read(versions.directory / name, messages, keys)
        return SplitIndex()

    split_index = replace(read_first_index(*reversed(versions.list_names())), trained=set())
    return TrainingDataset(
        split=split_dataset(messages, keys, split_index),
        split_index=split_index,
        message_counts=counts,
        names=names,
        only_person=only_person,
        active_trained_keys=read_first_index(versions.get_active_name()).trained,
        truncated_count=len(history.messages) - len(messages),
    )


def _redact_name(name: str, redactor: Redactor) -> str:
    return (
        FALLBACK_NAME
        if is_contact_detail(name)
        else redactor.redact(name).replace(REDACTION_MARK, "")
    )
