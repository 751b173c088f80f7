"""Validates requests against api.json of PaulSonOfLars/telegram-bot-api-spec (not in the
repository).

Telegram silently ignores a misspelled field, so only this check detects one.
"""

import contextlib
import functools
import json
import re
from pathlib import Path
from typing import Any

from tests.support.fake_telegram.errors import Json

SPEC_PATH = Path(__file__).resolve().parents[3].parent / "shared" / "telegram" / "api.json"

SCALARS = {
    "String": (str,),
    "Integer": (int,),
    "Float": (int, float),
    "Boolean": (bool,),
    "InputFile": (bytes,),
}
# The value of a subtype's discriminator field is given only in its description.
FIXED_VALUE = re.compile(r", must be (\w+)$")


class RequestValidator:
    def __init__(self, document: Json) -> None:
        self._methods = {name.lower(): method for name, method in document["methods"].items()}
        self._types = document["types"]

    def find_errors(self, method: str, raw_fields: Json) -> list[str]:
        """Return the spec violations of a call to `method` with the undecoded `raw_fields`."""
        definition = self._methods.get(method.lower())
        if definition is None:
            return [f"{method}: unknown method"]
        attached = set(
            re.findall(r"attach://([\w.-]+)", " ".join(map(_convert_to_text, raw_fields.values())))
        )
        params = {name: value for name, value in raw_fields.items() if name not in attached}
        for field in definition.get("fields", ()):
            value = params.get(field["name"])
            if isinstance(value, str) and "String" not in field["types"]:
                with contextlib.suppress(ValueError):
                    params[field["name"]] = json.loads(value)
        return self._validate_fields(definition, params, definition["name"])

    def _validate_fields(self, definition: Json, value: Json, path: str) -> list[str]:
        fields = {field["name"]: field for field in definition.get("fields", ())}
        errors = [f"{path}.{name}: unknown field" for name in value if name not in fields]
        for name, field in fields.items():
            fixed_value = FIXED_VALUE.search(field.get("description", ""))
            if name not in value:
                if field["required"]:
                    errors.append(f"{path}.{name}: required field is missing")
            elif fixed_value and value[name] != fixed_value[1]:
                errors.append(f"{path}.{name}: expected {fixed_value[1]!r}, got {value[name]!r}")
            else:
                errors += self._validate_union(field["types"], value[name], f"{path}.{name}")
        return errors

    def _validate_union(self, type_names: list[str], value: Any, path: str) -> list[str]:
        # The type with the fewest errors is most likely the intended one.
        return min((self._validate_value(name, value, path) for name in type_names), key=len)

    def _validate_value(self, type_name: str, value: Any, path: str) -> list[str]:
        if type_name in SCALARS:
            if type(value) in SCALARS[type_name]:
                return []
        elif type_name.startswith("Array of "):
            if isinstance(value, list):
                item_type = type_name.removeprefix("Array of ")
                return [
                    error
                    for index, item in enumerate(value)
                    for error in self._validate_value(item_type, item, f"{path}[{index}]")
                ]
        elif self._types[type_name].get("subtypes"):
            return self._validate_union(self._types[type_name]["subtypes"], value, path)
        elif isinstance(value, dict):
            return self._validate_fields(self._types[type_name], value, path)
        return [f"{path}: expected {type_name}, got {value!r:.80}"]


def _convert_to_text(value: Any) -> str:
    return "" if isinstance(value, bytes) else str(value)


@functools.cache
def load_spec(path: Path) -> RequestValidator | None:
    return RequestValidator(json.loads(path.read_bytes())) if path.is_file() else None
