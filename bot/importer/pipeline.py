"""Imports exports into a cast's history atomically, adding only the messages that are new."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from sqlalchemy.exc import OperationalError

from bot.importer.cast_selection import CastSelector, resolve_target_cast
from bot.importer.commit import commit_chats
from bot.importer.readers import DateOrder, ExportedChat, read_chats
from bot.importer.readers.chat_selection import select_chats
from bot.importer.readers.summary import make_no_messages_error
from bot.importer.readers.telegram_json import drop_bots
from bot.importer.stage import stage_chats
from bot.store.bot_accounts import list_bot_accounts
from bot.store.casts import Cast, get_or_create_cast, list_casts
from bot.store.database import Database
from bot.store.erasure import erase_forgotten_text, vacuum_if_needed
from bot.store.forgotten_people import copy_forgotten_people
from bot.store.imports import discard_provisional_locked, lock_history, remove_cast_if_empty
from bot.strings.history import ImportSummary
from lm.errors import CodedError

_SECONDS_PER_YEAR = 365 * 24 * 3600


async def import_into_cast(
    db: Database,
    cast_name: str | None,
    paths: Sequence[Path],
    *,
    chats: Sequence[str] = (),
    all_chats: bool = False,
    date_order: DateOrder | None = None,
    format: str | None = None,
    me: str | None = None,
    last_years: int | None = None,
    provisional: bool = False,
    select_cast: CastSelector | None = None,
) -> tuple[Cast, ImportSummary]:
    """Import all `paths` atomically. A missing cast is created, unless the import fails.

    `chats` selects chats by name or number if an export has several. `format` and `me` are as in
    `read_chats`. A `provisional` import is discarded by the next history change unless confirmed.
    With `select_cast`, `cast_name` is only a preference: see `resolve_target_cast`.
    """
    bot_accounts = await list_bot_accounts(db)

    def read_exports(spool: IO[bytes]) -> list[ExportedChat]:
        exports = [read_chats(path, date_order, format=format, me=me) for path in paths]
        selected_chats = select_chats(exports, chats, all_chats)
        for chat in selected_chats:
            drop_bots(chat, bot_accounts)
        nonempty_chats = [chat for chat in selected_chats if len(chat)]
        if not nonempty_chats:
            raise make_no_messages_error(selected_chats)
        for chat in nonempty_chats:
            if last_years:
                _drop_old_messages(chat, last_years)
            chat.texts.move_to_file(spool)  # frees RAM for the alignment
        return nonempty_chats

    try:
        with TemporaryFile(dir=db.file.parent) as spool:  # the data directory is owner-only
            exported_chats = await asyncio.to_thread(read_exports, spool)
            if select_cast:
                cast_name = await resolve_target_cast(db, cast_name, exported_chats, select_cast)
            return await _store_chats(
                db,
                cast_name,
                exported_chats,
                provisional=provisional,
                inherits_erasures=select_cast is not None,
            )
    except (OperationalError, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else error.orig
        raise CodedError("import_failed", cause=str(cause)) from None


def _drop_old_messages(chat: ExportedChat, max_age_years: int) -> None:
    """Drop messages over `max_age_years` older than the last one. An undated chat is unchanged."""
    cutoff = max(chat.times) - max_age_years * _SECONDS_PER_YEAR
    chat.keep_messages(index for index, time in enumerate(chat.times) if time >= cutoff)


async def _store_chats(
    db: Database,
    cast_name: str | None,
    chats: list[ExportedChat],
    provisional: bool,
    inherits_erasures: bool,
) -> tuple[Cast, ImportSummary]:
    """Store `chats`. With `inherits_erasures`, a new cast omits people forgotten in other casts."""
    summary = ImportSummary()
    created_cast = None
    try:
        async with lock_history(db):
            await discard_provisional_locked(db)  # otherwise its messages would count as duplicates
            existing_casts = await list_casts(db)
            cast = await get_or_create_cast(db, cast_name)
            if cast not in existing_casts:
                created_cast = cast
            if created_cast and inherits_erasures:
                senders = [sender for chat in chats for sender in chat.senders]
                labels = {sender.label for sender in senders}
                accounts = {sender.account for sender in senders}
                await copy_forgotten_people(db, cast, labels, accounts)
            staged_chats = await stage_chats(db, cast, chats=chats, summary=summary)
            await commit_chats(
                db, cast, staged_chats=staged_chats, summary=summary, provisional=provisional
            )
            if await erase_forgotten_text(db):  # a person was forgotten during the import
                await vacuum_if_needed(db)
    except BaseException:
        if created_cast:
            await remove_cast_if_empty(db, created_cast)
        raise
    return cast, summary
