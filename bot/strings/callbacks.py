"""Typed callback data: one class for each kind of inline button.

The wire format is the class's `action`, then its fields as integers, separated by spaces.
Trailing fields that are None are omitted. Telegram keeps sent buttons indefinitely, so an
existing class's `action` and field order must never change; a new field needs a default.
"""

import re
from dataclasses import MISSING, astuple, dataclass, fields
from typing import Annotated, ClassVar, Self, get_args, get_origin

INTEGER_PATTERN = re.compile(r"-?[0-9]{1,18}")  # 18 digits fit in a SQLite integer
NON_NEGATIVE_RANGE = range(10**18)
ChatId = Annotated[int, range(-(10**18), 10**18)]  # negative for a group


@dataclass(frozen=True)
class CallbackData:
    """Base class. An integer field is non-negative unless it is `Annotated` with a range."""

    action: ClassVar[str]

    def encode(self) -> str:
        """Return the `callback_data` string of a button."""
        values = [str(int(value)) for value in astuple(self) if value is not None]
        return " ".join([self.action, *values])

    @classmethod
    def decode(cls, text: str) -> Self | None:
        """Parse `text`, or return None if it is invalid for this class.

        `text` is untrusted: a Telegram client can send arbitrary callback data.
        """
        action, *tokens = text.split(" ")
        if action != cls.action:
            return None
        data_fields = fields(cls)
        required_count = sum(field.default is MISSING for field in data_fields)
        if not required_count <= len(tokens) <= len(data_fields):
            return None
        values = [
            _parse_field(token, field.type)
            for token, field in zip(tokens, data_fields, strict=False)
        ]
        if None in values:
            return None
        return cls(*values)


def _parse_field(token: str, annotation: object) -> int | None:
    """Convert `token` to the type `annotation`. Return None if it is malformed or out of range."""
    if annotation is bool:
        return {"0": False, "1": True}.get(token)
    if not INTEGER_PATTERN.fullmatch(token):
        return None
    valid_range = NON_NEGATIVE_RANGE
    if get_origin(annotation) is Annotated:
        valid_range = get_args(annotation)[1]
    value = int(token)
    return value if value in valid_range else None


# Conversation and chat settings


@dataclass(frozen=True)
class SelectPersonaCallback(CallbackData):
    action = "as"
    person_id: int  # 0 lets the model choose


@dataclass(frozen=True)
class PlaySceneCallback(CallbackData):
    action = "scene"
    topic_message_id: int | None = None


@dataclass(frozen=True)
class ChimeMenuCallback(CallbackData):
    action = "chime"


@dataclass(frozen=True)
class SetChimeCallback(CallbackData):
    action = "chime"
    percent: int


@dataclass(frozen=True)
class UnmuteCallback(CallbackData):
    action = "unmute"


# Facts and circles


@dataclass(frozen=True)
class ListFactsCallback(CallbackData):
    action = "facts"
    page: int


@dataclass(frozen=True)
class ShareFactCallback(CallbackData):
    action = "fact-share"
    fact_id: int
    page: int | None = None


@dataclass(frozen=True)
class DeleteFactCallback(CallbackData):
    action = "fact-delete"
    fact_id: int
    page: int | None = None


@dataclass(frozen=True)
class DeleteProfileLineCallback(CallbackData):
    action = "unprofile"
    chat_id: ChatId
    cast_id: int
    person_id: int
    source_id: int  # a message id, or a fact id if `sentence_index` is None
    sentence_index: int | None = None


@dataclass(frozen=True)
class CircleMenuCallback(CallbackData):
    action = "recall"
    chat_id: ChatId
    cast_id: int


@dataclass(frozen=True)
class CirclePageCallback(CallbackData):
    action = "circle"
    chat_id: ChatId
    cast_id: int
    page: int


@dataclass(frozen=True)
class CircleToggleCallback(CallbackData):
    action = "circle"
    chat_id: ChatId
    cast_id: int
    page: int
    imported_chat_id: int
    is_granted: bool


@dataclass(frozen=True)
class PersonaGrantsCallback(CallbackData):
    action = "circle-personas"
    chat_id: ChatId
    cast_id: int
    page: int


@dataclass(frozen=True)
class PersonaGrantToggleCallback(CallbackData):
    action = "circle-persona"
    chat_id: ChatId
    cast_id: int
    page: int
    person_id: int
    is_granted: bool


# Games


@dataclass(frozen=True)
class EnableGamesCallback(CallbackData):
    action = "games-on"
    chat_id: ChatId
    cast_id: int


@dataclass(frozen=True)
class StartRoundCallback(CallbackData):
    action = "play"
    game: Annotated[int, range(1, 3)]  # a value of `Game`
    previous_round_id: int | None = None


@dataclass(frozen=True)
class GuessCallback(CallbackData):
    action = "guess"
    round_id: int
    option_index: Annotated[int, range(4)]


@dataclass(frozen=True)
class RevealAnswerCallback(CallbackData):
    action = "reveal"
    round_id: int


# Consent


@dataclass(frozen=True)
class LearningOptInCallback(CallbackData):
    action = "learn-yes"
    import_id: int


@dataclass(frozen=True)
class LearningOptOutCallback(CallbackData):
    action = "learn-no"


@dataclass(frozen=True)
class ApproveLinkCallback(CallbackData):
    action = "link"
    cast_id: int
    person_id: int
    user_id: int


@dataclass(frozen=True)
class RejectLinkCallback(CallbackData):
    action = "no-link"
    user_id: int
    person_id: int | None = None


@dataclass(frozen=True)
class EraseSelfCallback(CallbackData):
    action = "forgetme"
    user_id: int


@dataclass(frozen=True)
class ErasurePromptCallback(CallbackData):
    action = "forget-ask"
    cast_id: int
    person_id: int


@dataclass(frozen=True)
class ErasePersonCallback(CallbackData):
    action = "forget"
    cast_id: int
    person_id: int


# Access requests


@dataclass(frozen=True)
class ApproveAccessCallback(CallbackData):
    action = "allow"
    request_id: int
    cast_id: int  # 0 selects the default cast


@dataclass(frozen=True)
class DenyAccessCallback(CallbackData):
    action = "deny"
    request_id: int


# /retrain and versions


@dataclass(frozen=True)
class ShowPreviewCallback(CallbackData):
    action = "draft"
    preview_id: int


@dataclass(frozen=True)
class PreviewCastCallback(CallbackData):
    action = "draft-cast"
    preview_id: int
    cast_id: int | None = None  # None shows the options


@dataclass(frozen=True)
class PreviewNewCastCallback(CallbackData):
    action = "draft-new-cast"
    preview_id: int


@dataclass(frozen=True)
class PreviewMinutesCallback(CallbackData):
    action = "draft-minutes"
    preview_id: int
    minutes: int | None = None  # None shows the options


@dataclass(frozen=True)
class PreviewPersonaCallback(CallbackData):
    action = "draft-only"
    preview_id: int
    person_id: int | None = None  # None shows the options; 0 selects all personas


@dataclass(frozen=True)
class PreviewDatesCallback(CallbackData):
    action = "draft-dates"
    preview_id: int


@dataclass(frozen=True)
class PreviewDateOrderCallback(CallbackData):
    action = "draft-order"
    preview_id: int
    order_index: Annotated[int, range(3)]  # an index into `DateOrder`


@dataclass(frozen=True)
class PreviewYearsCallback(CallbackData):
    action = "draft-years"
    preview_id: int
    last_years: Annotated[int, range(10)]  # 0 selects the entire history


@dataclass(frozen=True)
class PreviewIncrementalCallback(CallbackData):
    action = "draft-update"
    preview_id: int
    is_incremental: bool


@dataclass(frozen=True)
class PreviewRemoveFileCallback(CallbackData):
    action = "draft-no-file"
    preview_id: int


@dataclass(frozen=True)
class DiscardPreviewCallback(CallbackData):
    action = "drop"
    preview_id: int


@dataclass(frozen=True)
class StartTrainingCallback(CallbackData):
    action = "train"
    preview_id: int


@dataclass(frozen=True)
class CancelJobCallback(CallbackData):
    action = "cancel"
    job_id: int


@dataclass(frozen=True)
class ActivateVersionCallback(CallbackData):
    action = "activate"
    cast_id: int
    version_number: int


# /people


@dataclass(frozen=True)
class ListPeopleCallback(CallbackData):
    action = "people"
    cast_id: int
    page: int


@dataclass(frozen=True)
class ShowPersonCallback(CallbackData):
    action = "person"
    cast_id: int
    person_id: int


@dataclass(frozen=True)
class RenamePersonCallback(CallbackData):
    action = "rename"
    cast_id: int
    person_id: int


@dataclass(frozen=True)
class EditNicknamesCallback(CallbackData):
    action = "nicknames"
    cast_id: int
    person_id: int


@dataclass(frozen=True)
class HidePersonCallback(CallbackData):
    action = "hide"
    cast_id: int
    person_id: int
    is_hidden: bool


@dataclass(frozen=True)
class MergeTargetsCallback(CallbackData):
    action = "merge-whom"
    cast_id: int
    person_id: int
    page: int


@dataclass(frozen=True)
class MergePromptCallback(CallbackData):
    action = "merge-ask"
    cast_id: int
    source_id: int
    target_id: int


@dataclass(frozen=True)
class MergePeopleCallback(CallbackData):
    action = "merge"
    cast_id: int
    source_id: int  # the person who is merged into `target_id`
    target_id: int
