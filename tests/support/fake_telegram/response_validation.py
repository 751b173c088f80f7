"""Validates server output against aiogram's types, an independent model of the Bot API."""

import functools
import json
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError


@functools.cache
def get_type_adapter(type_name: str) -> TypeAdapter:
    # Imported lazily: it takes seconds, and tests that start no server do not need it.
    from aiogram import types

    return TypeAdapter(bool if type_name == "bool" else getattr(types, type_name))


def find_schema_errors(type_name: str, value: Any) -> list[str]:
    try:
        parsed = get_type_adapter(type_name).validate_python(value)
    except ValidationError as error:
        return [
            f"{'.'.join(map(str, (type_name, *detail['loc'])))}: {detail['msg']}"
            for detail in error.errors()
        ]
    unknown_fields = list(_find_unknown_fields(parsed, type_name))
    if unknown_fields:
        return unknown_fields
    # aiogram accepts "1" for 1, nulls and dates in milliseconds. A round trip detects these.
    round_tripped = get_type_adapter(type_name).dump_python(
        parsed, mode="json", by_alias=True, exclude_unset=True, exclude_none=True
    )
    sent, read = (json.dumps(item, sort_keys=True) for item in (value, round_tripped))
    return [] if sent == read else [f"{type_name}: {sent} was read as {read}"]


def _find_unknown_fields(value: Any, path: str) -> Iterator[str]:
    if isinstance(value, BaseModel):
        extra = value.model_extra or {}
        yield from (f"{path}.{name}: unknown field" for name in extra)
        for name in value.model_fields_set - extra.keys():
            yield from _find_unknown_fields(getattr(value, name), f"{path}.{name}")
    elif isinstance(value, list):
        for item in value:
            yield from _find_unknown_fields(item, path)
