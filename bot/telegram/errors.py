"""Converts exceptions to text that is safe to send to a chat."""

import logging
from collections.abc import Awaitable

from bot import strings
from bot.strings.error_catalog import format_safe_error
from lm.errors import UserError

logger = logging.getLogger(__name__)


def format_exception(error: Exception, chat_id: int | None = None) -> str:
    """Return the message of a UserError. Log any other `error` and return a generic message."""
    if isinstance(error, UserError):
        return format_safe_error(error)
    location = f" in chat {chat_id}" if chat_id else ""
    logger.error("Something failed%s.", location, exc_info=error)
    return strings.FAILED


async def run_with_error_logging(awaitable: Awaitable[object]) -> None:
    """Await `awaitable` and suppress its exception, logging it unless it is a UserError.

    An unhandled exception in a background task, such as a full disk, would cancel the task group.
    """
    try:
        await awaitable
    except Exception as error:
        format_exception(error)
