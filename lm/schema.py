"""Data types shared by the bot and the model: messages, requests and reports.

The field names of `TrainingReport`, its nested types and `ModelVersion` are stored or documented
JSON keys, so they must not change.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple, Self

from lm.errors import CodedError, MessageKey

CONVERSATION_GAP = timedelta(minutes=30)
MIN_PERSONA_MESSAGES = 30
DEFAULT_PORT = 8737
SECRET_VARIABLE = "SOUNDALIKE_WORKER_SECRET"
LOSS_CURVE_FILE = "loss.png"  # file name in a version directory
AUTO, SCRATCH = "auto", "scratch"
GPT_RECIPE, CLASSIC_RECIPES = "gpt", ("word-gpt", "char-gpt", "seq2seq")
CASELESS_RECIPES = "word-gpt", "seq2seq"
DEFAULT_BASE_MODELS = (
    *(f"HuggingFaceTB/SmolLM2-{size}" for size in ("135M", "360M", "1.7B")),
    *(f"Qwen/Qwen3-{size}-Base" for size in ("0.6B", "1.7B", "4B", "8B")),
)
REPLY_SECONDS = 10.0
REGRESSION_TOLERANCE = 0.02  # maximum relative increase in bits per byte for automatic activation


class Quote(NamedTuple):
    """The earlier message that a message replies to. The fields are those of `Message`."""

    person: int | None
    text: str
    name: str | None = None


class Message(NamedTuple):
    person: int | None  # None is a guest
    text: str
    time: datetime | None = None  # naive; only differences matter
    opens: bool = False  # starts a new chat or dialogue, regardless of `time`
    name: str | None = None  # a guest's first name, as untrusted text
    quote: Quote | None = None

    def follows_gap(self, previous: "Message") -> bool:
        if self.opens or self.time is None or previous.time is None:
            return self.opens
        return self.time - previous.time > CONVERSATION_GAP

    def to_json(self) -> dict[str, Any]:
        time = self.time and self.time.isoformat()
        row: dict[str, Any] = {
            "person": self.person,
            "text": self.text,
            "time": time,
            "opens": self.opens,
        }
        if self.name:
            row["name"] = self.name
        if self.quote:
            row["quote"] = self.quote._asdict()
        return row

    @classmethod
    def from_json(cls, row: dict[str, Any]) -> Self:
        time = datetime.fromisoformat(row["time"]) if row.get("time") else None
        return cls(
            person=row["person"],
            text=row["text"],
            time=time,
            opens=row.get("opens", False),
            name=row.get("name"),
            quote=Quote(**row["quote"]) if row.get("quote") else None,
        )


def count_text_bytes(messages: Iterable[Message]) -> int:
    """Return the UTF-8 size of `messages`, plus one byte per message for its end token."""
    return sum(len(message.text.encode()) + 1 for message in messages)


@dataclass(frozen=True)
class History:
    """Training data. A snapshot is the JSON Lines import format plus `person` and `opens` keys."""

    names: dict[int, str]  # by person id
    messages: list[Message]  # grouped by chat, oldest first within each chat

    def to_snapshot(self) -> bytes:
        rows = (
            {"sender": "" if m.person is None else self.names[m.person], **m.to_json()}
            for m in self.messages
        )
        return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()

    @classmethod
    def from_snapshot(cls, lines: Iterable[bytes]) -> Self:
        ids: dict[str, int] = {}
        history = cls({}, [])
        for number, line in enumerate(lines, 1):
            try:
                row = json.loads(line)
                row.setdefault("person", ids.setdefault(row["sender"], len(ids) + 1))
                history.messages.append(Message.from_json(row))
            except (ValueError, TypeError, KeyError, AttributeError):
                raise CodedError("snapshot_line", number=number) from None
            if row["person"] is not None:
                history.names[row["person"]] = row["sender"]
        return history


@dataclass(frozen=True)
class SamplingParams:
    temperature: float = 0.9  # 0 is greedy
    min_p: float = 0.05
    max_tokens: int = 96
    candidates: int = 8  # generated per message, for reranking
    seconds: float = REPLY_SECONDS  # time budget, after which no follow-up message is generated
    auto_fields: Sequence[str] = ()  # names of fields to set from the model size


class Memory(NamedTuple):
    """A retrieved history message, or a fact told to a persona, that may be relevant to a reply."""

    message: Message
    replied_to: Message | None  # the previous message, if another person wrote it
    relevance: float  # probability that it has the same topic as the query
    is_fact: bool = False  # a fact told to the persona `message.person`, by any author

    def to_json(self) -> dict[str, Any]:
        return {
            "message": self.message.to_json(),
            "replied_to": self.replied_to and self.replied_to.to_json(),
            "relevance": self.relevance,
            "is_fact": self.is_fact,
        }

    @classmethod
    def from_json(cls, row: dict[str, Any]) -> Self:
        replied_to = row["replied_to"] and Message.from_json(row["replied_to"])
        return cls(Message.from_json(row["message"]), replied_to, row["relevance"], row["is_fact"])


@dataclass(frozen=True)
class ReplyRequest:
    context: list[Message]
    speakers: list[int]  # person ids, from which the model samples the speaker
    sampling: SamplingParams
    max_messages: int = 1  # the model decides how many messages to send, up to this limit
    private_terms: list[str] = field(default_factory=list)
    version: str | None = None  # the version that `speakers` refers to; None is the active one
    memories: list[Memory] = field(default_factory=list)  # the most relevant first
    primer: list[Message] = field(default_factory=list)  # real history, to show the personas' style
    profiles: dict[int, list[str]] = field(default_factory=dict)  # redacted facts by person id
    now: datetime | None = None  # naive local time
    untuned: bool = False  # use only the version's base model: no adapter and no n-grams
    forced_prefixes: list[str] = field(default_factory=list)  # the reply starts with one of them
    banned_patterns: list[str] = field(default_factory=list)  # regexes that no reply should match

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {
            "context": [message.to_json() for message in self.context],
            "sampling": asdict(self.sampling),
            "memories": [memory.to_json() for memory in self.memories],
            "primer": [message.to_json() for message in self.primer],
            "now": self.now and self.now.isoformat(),
        }

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> Self:
        nested = {
            "context": [Message.from_json(row) for row in body["context"]],
            "sampling": SamplingParams(**body["sampling"]),
            "memories": [Memory.from_json(row) for row in body["memories"]],
            "primer": [Message.from_json(row) for row in body["primer"]],
            "profiles": {int(person): facts for person, facts in body["profiles"].items()},
            "now": body["now"] and datetime.fromisoformat(body["now"]),
        }
        return cls(**{**body, **nested})


@dataclass(frozen=True)
class TrainRequest:
    start: str = AUTO  # or SCRATCH, a Hub model id, or a directory on the worker's machine
    bases: list[str] = field(default_factory=lambda: list(DEFAULT_BASE_MODELS))  # for AUTO
    update: bool = False  # resume from the active version instead of `start`
    only: int | None = None  # id of the single persona to train
    private_terms: list[str] = field(default_factory=list)
    recipe: str = GPT_RECIPE  # classic recipes support neither `start` nor `update`
    reply_seconds: float = REPLY_SECONDS  # maximum reply latency of a base model chosen by AUTO

    def __post_init__(self) -> None:
        recipes = GPT_RECIPE, *CLASSIC_RECIPES
        if self.recipe not in recipes:
            raise CodedError("no_such_recipe", recipe=self.recipe, known=", ".join(recipes))
        if self.recipe != GPT_RECIPE and (self.update or self.start not in (AUTO, SCRATCH)):
            raise CodedError("recipe_starts_afresh", recipe=self.recipe)


@dataclass(frozen=True)
class TrainingProgress:
    stage: MessageKey | str
    done: float = 0  # completed fraction of the whole training, 0 to 1
    seconds_left: float | None = None
    loss: float | None = None  # bits per byte on held-out text, as last measured
    note: MessageKey | str | None = None  # persistent status text, such as the choice of base model

    def to_json(self) -> dict[str, Any]:
        return {k: v.to_json() if isinstance(v, MessageKey) else v for k, v in vars(self).items()}

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> Self:
        """Deserialize `body`, rendering each `MessageKey` to a string."""
        rendered: dict[str, Any] = {
            k: str(MessageKey.from_json(v)) for k, v in body.items() if isinstance(v, dict)
        }
        return cls(**body | rendered)


@dataclass(frozen=True)
class ScoreResult:
    bits_per_byte: float
    messages: int


@dataclass(frozen=True)
class VersionComparison:
    """Bits per byte of the baseline (`theirs`) and new version (`ours`) on held-out messages."""

    other: str  # the baseline: the version that was active during training
    theirs: float
    ours: float
    messages: int


@dataclass(frozen=True)
class StyleAccuracy:
    person: int
    # Accuracy of the style classifier on this person's held-out messages; 0.5 is chance.
    recognised: float | None  # None if there are too few held-out messages


@dataclass(frozen=True)
class SampleReply:
    asked: str
    person: int
    text: str
    other: str | None = None  # the baseline version's reply


@dataclass(frozen=True)
class TrainingReport:
    """Metrics and settings of the training run that produced a version."""

    trained_at: str
    messages: int
    held_out_messages: int
    left_out_messages: int  # oldest messages, excluded to fit the time budget
    bits_per_byte: float  # on the held-out messages
    curve: list[tuple[int, float]]  # step and bits per byte
    steps: int
    seconds: float
    weights: int  # parameter count
    device: str
    start: str = SCRATCH  # or the base model of this version or of its first ancestor
    reason: dict[str, Any] | str = ""  # why `start` was chosen: a serialized `MessageKey` or text
    comparison: VersionComparison | None = None
    voices: list[StyleAccuracy] = field(default_factory=list)
    samples: list[SampleReply] = field(default_factory=list)
    drafts: int = 0  # candidates generated for `samples`
    copied_drafts: int = 0  # candidates rejected as copies of the history
    recipe: str = GPT_RECIPE
    seconds_wanted: float | None = None  # a sufficient time limit, if this one was far too short
    is_fallback: bool = False  # started from scratch because no base could be fetched or run

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> Self:
        nested = {
            "comparison": body["comparison"] and VersionComparison(**body["comparison"]),
            "voices": [StyleAccuracy(**voice) for voice in body["voices"]],
            "samples": [SampleReply(**sample) for sample in body["samples"]],
        }
        return cls(**{**body, **nested})


@dataclass(frozen=True)
class ModelVersion:
    name: str
    path: str  # on the worker's machine; for display only
    personas: dict[int, int]  # person id -> training message count, in descending order
    report: TrainingReport
    parent: str | None = None  # the version that training resumed from
    only: int | None = None  # id of the single persona that it was trained for
    has_public_base: bool = False  # it is an adapter on a Hub model, which has no private text
    reusable_base: str | None = None  # its base, unless that was itself trained on a chat

    @property
    def retraining_start(self) -> str:
        """The `TrainRequest.start` that repeats this version's choice of initial weights."""
        if self.report.start == SCRATCH and not self.report.is_fallback:
            return SCRATCH
        return self.reusable_base or AUTO

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> Self:
        personas = {int(person): count for person, count in body["personas"].items()}
        return cls(
            **{**body, "personas": personas, "report": TrainingReport.from_json(body["report"])}
        )
