"""Message templates for the error and status codes of lower layers, one module per subject."""

import pkgutil
from functools import cache
from importlib import import_module

from bot import strings
from bot.strings.error_catalog import exports, memory, model, store, worker
from bot.strings.escaping import escape_entities
from lm.errors import MessageKey, UserError


def register_templates() -> None:
    """Register all templates, so that `str()` of a `MessageKey` is its user-facing text."""
    for module in exports, memory, model, store, worker:
        MessageKey.templates |= module.TEMPLATES


def format_safe_error(error: UserError | MessageKey) -> str:
    """Format `error` for Telegram, escaping mentions, commands and links in quoted user input.

    Commands in a template or a constant string stay clickable. Any other text is escaped in full,
    because its user input cannot be identified.
    """
    if not isinstance(error, MessageKey):
        text = str(error)
        return text if text in _collect_constant_strings() else escape_entities(text)
    if error.code not in error.templates:
        return escape_entities(str(error))
    escaped_values = {name: _escape_value(value) for name, value in error.values.items()}
    return str(MessageKey(error.code, **escaped_values))


def _escape_value(value: object) -> object:
    if isinstance(value, MessageKey):
        return format_safe_error(value)
    return value if isinstance(value, int | float) else escape_entities(str(value))


@cache
def _collect_constant_strings() -> set[str]:
    """Return all templates and the module-level strings of `bot.strings` and its submodules."""
    submodules = pkgutil.iter_modules(strings.__path__, f"{strings.__name__}.")
    modules = [strings, *(import_module(submodule.name) for submodule in submodules)]
    constants = set(MessageKey.templates.values())
    for module in modules:
        constants.update(value for value in vars(module).values() if isinstance(value, str))
    return constants
