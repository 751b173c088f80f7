"""Output of the CLI commands for history, people, casts, versions, backups and setup."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC
from pathlib import Path

lazy from bot.importer.readers import ExportedChat
lazy from bot.importer.readers.summary import describe_chat, describe_skipped
lazy from bot.store.imports import ImportRecord
lazy from bot.store.people import Person
lazy from bot.strings.formatting import pluralize
lazy from bot.strings.report import format_origin
lazy from lm.schema import ModelVersion

MAX_LISTED_PEOPLE = 20

CONFIRMATION_REQUIRED = "Add --yes to go ahead."
CONFIRMATION_PROMPT = "Go ahead?"
IMPORTING = "Importing…"
CHAT_SELECTION_REQUIRED = "There are {} chats. Pick with `soundalike import PATH --chat NUMBER`."

RENAMED = "{0.name} is now {1}."
MERGED = "{0.name} is now part of {1.name}; train again to learn from both."
LINKED = "{0.name} is Telegram user {1}."
UNLINKED = "{0.name} has no Telegram id now."
EXCLUDED = "{0.name} is excluded; train again for a model that has not seen their messages."
INCLUDED = "{0.name} is included from the next training on."
FORGOTTEN = "{0.name} is forgotten."
RETRAIN_HINT = "A running bot trains a new version by itself; else run `soundalike train`."

CAST_SUMMARY = "{0.name}: {1:,} people, {2:,} messages"
CAST_NAME_REQUIRED = "Name one cast to erase, or give --all."
ERASED = "{0.name} is erased."
VERSION_ACTIVATED = "Version {0.name} is active."

TOKEN_INSTRUCTIONS = "In Telegram, send /newbot to @BotFather. It answers with a token."
TOKEN_PROMPT = "Paste it here (it stays hidden)"
TOKEN_SAVED = "That is @{}, and its token is now in {}. Next: soundalike run"
CONFIG_HEADER = "# config.example.yaml lists the other keys.\n"


def format_chat_report(chat: ExportedChat) -> Iterator[str]:
    yield describe_chat(chat)
    for speaker, count in Counter(chat.speakers).most_common(MAX_LISTED_PEOPLE):
        yield f"{count:>10,}  {chat.senders[speaker].label}"
    if len(chat.senders) > MAX_LISTED_PEOPLE:
        yield f"{'':10}  and {len(chat.senders) - MAX_LISTED_PEOPLE:,} more people"
    if chat.skipped.total():
        yield f"Skipped: {describe_skipped(chat.skipped)}."


def format_import_line(record: ImportRecord) -> str:
    local_time = record.time.replace(tzinfo=UTC).astimezone()
    continuation = f", continues {record.chat}" if record.chat != record.id else ""
    added = pluralize(record.added, "message")
    source = f"{record.title} ({record.app})"
    return f"{record.id:>4}  {local_time:%Y-%m-%d %H:%M}  {source}: added {added}{continuation}"


def format_person_line(person: Person, message_count: int) -> str:
    aliases = ", ".join(alias for alias in person.aliases if alias != person.name)
    details = [person.name]
    if aliases:
        details.append(f"also {aliases}")
    if person.telegram_id:
        details.append(f"Telegram id {person.telegram_id}")
    if person.forgotten:
        details.append("forgotten")
    elif person.excluded:
        details.append("excluded")
    return f"{message_count:>10,}  " + "; ".join(filter(None, details))


def format_version_line(version: ModelVersion, is_active: bool) -> str:
    report = version.report
    return (
        f"{'*' if is_active else ' '} {version.name}  {report.trained_at[:10]}  "
        f"{report.messages:,} messages, from {format_origin(version)}"
    )


def format_erase_warning(name: str | None) -> str:
    return f"This erases {name or 'every cast'}, models included. It cannot be undone."


def format_backup_contents(cast_count: int, version_count: int) -> str:
    return f"{pluralize(cast_count, 'cast')} and {pluralize(version_count, 'version')}"


def format_backup_result(file: Path, contents_text: str) -> str:
    return (
        f"{file} holds {contents_text}, in {file.stat().st_size / 1e6:,.1f} MB. It has "
        "everyone's messages unencrypted, and forgetting cannot reach it. It has no token: keep "
        "your config too."
    )


FILE_EXISTS = "This replaces {}."
CORRUPT_VERSION_SKIPPED = "Left out, as it is damaged: {}"
REMOTE_VERSIONS_NOTICE = (
    "Your versions are on the worker at {}, and this command does not reach them. Copy its models "
    "folder yourself, or train again."
)
RESTORE_WARNING = (
    "This replaces the history and the versions in {}. What was erased there stays erased."
)
ERASURES_REPEATED = "Erasures made since the backup, and repeated now: {:,}."
CONSENTS_ENDED = "Agreements to /learn that were not restored: {:,}. Members can press Agree again."
RETRAIN_REQUIRED = "Cast {0.name} has no usable version, because its text was erased in part."
RESTORED = "Restored {} into {}. Next: soundalike doctor"
