import subprocess
import sys

SCRIPT = """
import logging, sys
from lm.logs import configure_logging
token, text = sys.argv[1:]
configure_logging(token)
logging.getLogger("httpx").setLevel(logging.DEBUG)
logging.getLogger("httpx").debug("GET /bot%s with %s", token, text)
logging.getLogger("asyncio").error(f"Task failed: {text}")
logging.getLogger("bot.polling").warning("Cannot reach /bot%s", token)
try:
    try:
        {}[text]
    except KeyError as error:
        raise ExceptionGroup(text, [ValueError(text)]) from error
except Exception:
    logging.getLogger("bot").exception("Something failed.")
raise OSError(28, "No space left on device", text)
"""


def test_log_excludes_token_and_message_text():
    command = [sys.executable, "-c", SCRIPT, "12:hush", "my diary"]
    log = subprocess.run(command, capture_output=True, text=True).stderr
    assert "hush" not in log and "diary" not in log
    assert all(
        expected in log for expected in ("Cannot reach", "line 14", "ValueError", "No space left")
    )
