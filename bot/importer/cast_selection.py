"""Finds the cast that already has an export's chat, or a name for a new cast."""

import asyncio
import re
from collections.abc import Callable
from itertools import count

from bot.importer.chat_identity import compare_metadata
from bot.importer.fingerprint import ChatFingerprint
from bot.importer.plan import StoredChat, plan_import
from bot.importer.readers import ExportedChat
from bot.importer.readers.replies import find_reply_targets
from bot.importer.stage import load_missing_chats
from bot.names import normalize_name
from bot.store import staging
from bot.store.casts import DEMO_CAST_NAME, Cast, list_casts
from bot.store.circles import list_imported_chats
from bot.store.database import Database
from bot.store.imports import discard_provisional_locked, lock_history

_MAX_NAME_STEM_LENGTH = 24
_EXPORT_TITLE_PREFIX = re.compile(r"whatsapp chat (with|-) ")

# Receives an unused cast name and the casts that were tried, and returns the target cast's name.
type CastSelector = Callable[[str, list[Cast]], str]


async def resolve_target_cast(
    db: Database, preferred_name: str | None, chats: list[ExportedChat], select_cast: CastSelector
) -> str | None:
    """Return the name of the first cast that has one of `chats`, trying `preferred_name` first.

    If none has, return the result of `select_cast`. Return `preferred_name` if that cast, or the
    only one, has no history that `chats` could mix with.
    """
    async with lock_history(db):
        await discard_provisional_locked(db)
        all_casts = await list_casts(db)
        casts = [cast for cast in all_casts if cast.name != DEMO_CAST_NAME]
        if preferred_name is not None:
            name_key = normalize_name(preferred_name)
            casts.sort(key=lambda cast: normalize_name(cast.name) != name_key)
            if casts and normalize_name(casts[0].name) != name_key:
                return preferred_name
        if not casts:
            return preferred_name
        has_default = preferred_name is not None or len(casts) == 1
        if has_default and not await list_imported_chats(db, casts[0]):
            return preferred_name
        fingerprints = [
            await asyncio.to_thread(ChatFingerprint.from_export, chat) for chat in chats
        ]
        for cast in casts:
            if await _has_any_chat(db, cast, chats, fingerprints):
                return cast.name
    return select_cast(_suggest_cast_name(chats[0].title, all_casts), casts)


async def _has_any_chat(
    db: Database, cast: Cast, chats: list[ExportedChat], fingerprints: list[ChatFingerprint]
) -> bool:
    stored_chats: dict[int, StoredChat] = {}
    await load_missing_chats(db, cast, stored_chats)
    for chat, fingerprint in zip(chats, fingerprints, strict=True):
        candidates = [
            (stored, compare_metadata(chat, stored.names, holds_sibling=False))
            for stored in stored_chats.values()
        ]
        plan = await asyncio.to_thread(plan_import, fingerprint, candidates)
        if plan.overlaps:
            return True
        # A very short chat may not align even with itself.
        reply_targets = await asyncio.to_thread(find_reply_targets, chat)
        if await staging.has_export_hash(db, cast, fingerprint.compute_hash(chat, reply_targets)):
            return True
    return False


def _suggest_cast_name(title: str, casts: list[Cast]) -> str:
    """Return a name derived from `title` that starts with a letter, and that no cast has."""
    words = re.findall(r"[^\W\d_]\w*", _EXPORT_TITLE_PREFIX.sub("", title.lower()))
    stem = "-".join(words)[:_MAX_NAME_STEM_LENGTH].rstrip("-") or "chat"
    used_names = {DEMO_CAST_NAME, *(normalize_name(cast.name) for cast in casts)}
    names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    return next(name for name in names if normalize_name(name) not in used_names)
