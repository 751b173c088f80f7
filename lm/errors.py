"""User-facing errors. `lm` provides a code and values; the application provides the templates."""

import json
from typing import Any, ClassVar, Self


class UserError(Exception):
    """An error that the user can fix. Its message states the cause and the fix."""


class MessageKey:
    """A template code and its values: JSON or nested `MessageKey`s, so it can be serialized."""

    templates: ClassVar[dict[str, str]] = {}  # code -> `str.format` template; set by the bot

    def __init__(self, code: str, /, **values: Any) -> None:
        self.code = code
        self.values = values

    def __str__(self) -> str:
        template = self.templates.get(self.code)
        return template.format(**self.values) if template else json.dumps(self.to_json())

    def to_json(self) -> dict[str, Any]:
        values = {
            k: v.to_json() if isinstance(v, MessageKey) else v for k, v in self.values.items()
        }
        return {"code": self.code, **values}

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> Self:
        values = {k: MessageKey.from_json(v) if isinstance(v, dict) else v for k, v in body.items()}
        return cls(str(values.pop("code")), **values)


def join_messages(first: MessageKey, *others: MessageKey) -> MessageKey:
    """Return one `MessageKey` that renders the arguments in sequence."""
    return MessageKey("in_turn", first=first, rest=join_messages(*others)) if others else first


class CodedError(MessageKey, UserError):
    """A `UserError` whose message is rendered from a `MessageKey` template."""


class DownloadError(CodedError):
    """A model's files cannot be fetched or stored. The model itself may well be usable."""


def error_to_json(error: UserError) -> dict[str, Any] | str:
    return error.to_json() if isinstance(error, MessageKey) else str(error)


def error_from_json(body: dict[str, Any] | str) -> UserError:
    return UserError(body) if isinstance(body, str) else CodedError.from_json(body)


def is_out_of_memory(error: RuntimeError) -> bool:
    """Match on the message: only CUDA has an exception class, and using it would import torch."""
    return "out of memory" in str(error)
