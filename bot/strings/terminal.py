"""Output of the CLI commands `chat`, `reply`, `run` and `worker`."""

from pathlib import Path

from bot.store.people import Person

HELP = (
    "Type a message, or just Enter to let them go on. Tab completes names.\n"
    "/as NAME or /as auto: who answers · /me NAME: who you are\n"
    "/guest NAME: be a guest with that name · /quote [WORDS]: reply to the last message with them\n"
    "/remember [NAME:] FACT · /facts · /share NUMBER · /unremember NUMBER\n"
    "/profile NAME · /profile NAME: LINE · /unprofile NAME NUMBER\n"
    "/scene [TOPIC]: they talk among themselves · /personas · /reset · /quit"
)
EXPECTED_REQUEST_FORMAT = 'expected {"context": [message, ...], "as": name or null}.'
INVALID_JSON = f"not JSON; {EXPECTED_REQUEST_FORMAT}"
EXPECTED_QUOTE_FORMAT = 'expected "quote": {"sender": name, "text": text}.'
NO_MESSAGE_TO_QUOTE = "There is no such message in this conversation."
WORKER_HUNG = "The worker hung, and is replaced."


def format_prompt(user_name: str | None) -> str:
    return f"{user_name or 'You'}> "


def format_identity(user_person: Person | None, guest_name: str | None) -> str:
    if user_person:
        return f"You are {user_person.name}."
    return f"You are {guest_name}, a guest." if guest_name else "You are a guest."


def format_quote(text: str) -> str:
    return f"Your next message replies to: {text}"


def format_line_error(line_number: int, error: Exception) -> str:
    return f"Line {line_number}: {error}"


def format_already_running(data_dir: Path) -> str:
    return f"A bot is already running on {data_dir}; stop it first."


def format_listening_notice(address: str) -> str:
    return f"The worker is listening on {address}"
