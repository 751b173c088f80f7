"""Decoding of Bot API method parameters from an HTTP request."""

import json
from typing import Any

from aiohttp import web

from tests.support.fake_telegram.errors import Json, make_bad_request_error

# Form values are all strings, and the text "42" must remain a string, so the type is determined by
# the parameter name.
PARAMETER_TYPES = {
    "chat_id": int,
    "user_id": int,
    "message_id": int,
    "message_thread_id": int,
    "offset": int,
    "limit": int,
    "timeout": int,
    "max_connections": int,
    "drop_pending_updates": bool,
    "disable_notification": bool,
    "protect_content": bool,
    "show_alert": bool,
    "allowed_updates": list,
    "commands": list,
    "entities": list,
    "reaction": list,
    "link_preview_options": dict,
    "reply_markup": dict,
    "reply_parameters": dict,
    "scope": dict,
}


async def read_fields(request: web.Request) -> Json:
    """Return the fields of the query string and the form, JSON or multipart body.

    Uploaded files are returned as bytes.
    """
    fields: Json = dict(request.query)
    if request.content_type != "application/json":
        for name, value in (await request.post()).items():
            if isinstance(value, web.FileField):
                with value.file:
                    fields[name] = value.file.read()
            else:
                fields[name] = value
        return fields
    body = await request.read()
    if body:
        try:
            fields |= json.loads(body)
        except (ValueError, TypeError):
            raise make_bad_request_error("can't parse JSON object") from None
    return fields


def decode_parameters(fields: Json) -> Json:
    params = {name: _decode_value(name, value) for name, value in fields.items()}
    try:
        json.dumps(params, ensure_ascii=False, default=len).encode()
    except UnicodeEncodeError:  # JSON can encode a lone surrogate
        raise make_bad_request_error("strings must be encoded in UTF-8") from None
    return params


def _decode_value(name: str, value: Any) -> Any:
    if name not in PARAMETER_TYPES:
        return value if isinstance(value, str | bytes) else json.dumps(value)
    try:
        decoded = json.loads(value) if isinstance(value, str) else value
    except ValueError:
        decoded = None
    if type(decoded) is PARAMETER_TYPES[name]:
        return decoded
    if name == "chat_id":  # may be a @username
        return str(value)
    raise make_bad_request_error(f"can't parse {name}")
