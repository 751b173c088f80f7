"""Logging setup for all processes. Keeps the bot token and message text out of the log."""

import logging
import sys
import traceback

PROJECT_LOGGERS = "bot", "lm"


class _RedactingFormatter(logging.Formatter):
    """Omits exception messages and third-party log messages, which may contain private text."""

    def __init__(self, secret: str) -> None:
        super().__init__(datefmt="%Y-%m-%d %H:%M:%S")
        self._secret = secret

    def format(self, record: logging.LogRecord) -> str:
        is_project_logger = record.name.partition(".")[0] in PROJECT_LOGGERS
        text = record.getMessage() if is_project_logger else _format_record_location(record)
        if record.exc_info and record.exc_info[1]:
            text += "\n" + _format_traceback(record.exc_info[1]).rstrip()
        line = f"{self.formatTime(record, self.datefmt)} {record.levelname} {text}"
        return line.replace(self._secret, "<token>") if self._secret else line


def _format_record_location(record: logging.LogRecord) -> str:
    return f"{record.name}, at {record.filename}:{record.lineno}"


def _format_traceback(error: BaseException, max_depth: int = 5) -> str:
    cause = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__
    prefix = _format_traceback(cause, max_depth - 1) if cause and max_depth else ""
    frames = "".join(traceback.format_tb(error.__traceback__))
    # OS and SQLite error names contain no private text, and distinguish a full disk from a bug.
    code = getattr(error, "strerror", None) or getattr(error, "sqlite_errorname", "")
    return f"{prefix}Traceback (most recent call last):\n{frames}{type(error).__name__} {code}\n"


def configure_logging(token: str = "") -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_RedactingFormatter(token.rpartition(":")[2]))  # URLs escape the colon
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    for name in PROJECT_LOGGERS:
        logging.getLogger(name).setLevel(logging.INFO)
    sys.excepthook = lambda *info: logging.getLogger("lm").critical("Crashed.", exc_info=info)
