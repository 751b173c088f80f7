"""Bot API error responses."""

from typing import Any

Json = dict[str, Any]


class ApiError(Exception):
    def __init__(self, status: int, description: str, parameters: Json | None = None) -> None:
        super().__init__(description)
        self.status = status
        self.description = description
        self.parameters = parameters

    def to_json(self) -> Json:
        body = {"ok": False, "error_code": self.status, "description": self.description}
        return body | ({"parameters": self.parameters} if self.parameters else {})


def make_bad_request_error(reason: str, parameters: Json | None = None) -> ApiError:
    return ApiError(400, f"Bad Request: {reason}", parameters)


def make_forbidden_error(reason: str) -> ApiError:
    return ApiError(403, f"Forbidden: {reason}")


def make_conflict_error(reason: str) -> ApiError:
    return ApiError(409, f"Conflict: {reason}")
