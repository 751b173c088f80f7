"""Applies a data directory's erasures, agreements and private terms to a restored database."""

import json
from dataclasses import dataclass, field
from typing import Any, Self

from bot.lifecycle.erasure import purge_erased_data
from bot.store import chats, erasure, live_imports
from bot.store.casts import Cast, list_casts
from bot.store.circles import repeat_revocation
from bot.store.database import Database
from bot.store.erasure_log import ErasureKind, LogEntry, list_log_entries, replace_log_entries
from bot.store.facts import erase_fact
from bot.store.logged_people import add_forgotten_person, find_logged_people
from bot.store.private_terms import add_private_terms, list_private_terms
from bot.store.profiles import repeat_exclusion
from bot.store.recent_messages import clear_recent_messages


@dataclass
class PrivacyState:
    """The part of a data directory that a restore must not roll back."""

    log_entries: list[LogEntry] = field(default_factory=list)
    consents: set[tuple[str, int, int]] = field(default_factory=set)  # as in `list_consents`
    private_terms: list[str] = field(default_factory=list)

    @classmethod
    async def read(cls, db: Database) -> Self:
        return cls(
            log_entries=await list_log_entries(db),
            consents=await live_imports.list_consents(db),
            private_terms=await list_private_terms(db),
        )


async def apply_privacy_state(db: Database, state: PrivacyState) -> tuple[int, int]:
    """Repeat the erasures of `state` that `db` lacks, and end the agreements that `state` lacks.

    Return (repeated erasure count, ended agreement count). Affected versions are not deleted
    here; their casts get a pending retrain.
    """
    restored = await PrivacyState.read(db)
    applied_times = {(kind, subject): time for kind, subject, time in restored.log_entries}
    missing_entries = {
        entry
        for entry in state.log_entries
        if entry[:2] not in applied_times or applied_times[entry[:2]] < entry.time
    }
    for entry in sorted(missing_entries, key=lambda entry: entry.time):
        await _repeat_erasure(db, entry.kind, json.loads(entry.subject))
    ended_consents = restored.consents - state.consents
    for _, chat_id, user_id in ended_consents:
        await live_imports.delete_consent(db, chat_id, user_id)
    await add_private_terms(db, state.private_terms)
    # Keep the original times, so that a later restore repeats only what its backup lacks.
    await replace_log_entries(db, restored.log_entries + state.log_entries)
    await purge_erased_data(db)
    return len(missing_entries), len(ended_consents)


async def _repeat_erasure(db: Database, kind: ErasureKind, subject: dict[str, Any]) -> None:
    casts_by_key = {cast.key: cast for cast in await list_casts(db)}
    match kind:
        case ErasureKind.CAST if subject["key"] in casts_by_key:
            await erasure.erase_cast(db, casts_by_key[subject["key"]])
        case ErasureKind.PERSON if subject["cast_key"] in casts_by_key:
            await _forget_logged_person(db, casts_by_key[subject.pop("cast_key")], subject)
        case ErasureKind.FACT if subject["cast_key"] in casts_by_key:
            await erase_fact(db, casts_by_key[subject.pop("cast_key")], **subject)
        case ErasureKind.PROFILE_LINE if subject["cast_key"] in casts_by_key:
            await repeat_exclusion(db, casts_by_key[subject.pop("cast_key")], **subject)
        case ErasureKind.REVOCATION if subject["cast_key"] in casts_by_key:
            await repeat_revocation(db, casts_by_key[subject.pop("cast_key")], **subject)
        case ErasureKind.USER:
            await erasure.erase_live_messages(db, **subject)
        case ErasureKind.WITHDRAWAL:
            await erasure.erase_consent_and_messages(db, **subject)
        case ErasureKind.DENIAL:
            await chats.deny_chat(db, **subject)
        case ErasureKind.CHAT:
            await chats.delete_chat_data(db, **subject)
        case ErasureKind.RESET:
            await clear_recent_messages(db, chats.Chat(**subject))


async def _forget_logged_person(db: Database, cast: Cast, subject: dict[str, Any]) -> None:
    if subject["telegram_id"]:
        await erasure.erase_live_messages(db, subject["telegram_id"])
    logged_people = await find_logged_people(db, cast, subject["name"], subject["senders"])
    for person in logged_people:
        await erasure.mark_forgotten(db, cast, person)
    await add_forgotten_person(db, cast, logged_people, **subject)
