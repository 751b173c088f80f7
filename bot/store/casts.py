"""Queries that find and create casts."""

import secrets
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.dialects.sqlite import insert

from bot.names import normalize_name
from bot.store.database import Database
from bot.store.tables.base import casts
from lm.errors import CodedError

DEFAULT_CAST_NAME = "default"
DEMO_CAST_NAME = "demo"
_SELECT_CASTS = select(casts).order_by(casts.c.id)


@dataclass(frozen=True)
class Cast:
    id: int
    name: str
    key: str


async def list_casts(db: Database) -> list[Cast]:
    return [Cast(*row) for row in await db.fetch_all(_SELECT_CASTS)]


async def find_cast(db: Database, name: str | None) -> Cast:
    """Return the cast called `name`, or the only cast if `name` is None.

    The demo cast is the default only if no other cast exists.
    """
    all_casts = await list_casts(db)
    cast = _match_cast(all_casts, name)
    if cast:
        return cast
    if not all_casts:
        raise CodedError("no_version")
    if name is None:
        return all_casts[0]
    raise CodedError("no_such_cast", name=name, known=_join_names(all_casts))


async def get_or_create_cast(db: Database, name: str | None) -> Cast:
    """Like `find_cast`, but create a missing cast, and never default to the demo cast."""
    cast = _match_cast(await list_casts(db), name)
    if cast:
        return cast
    statement = insert(casts).values(name=name or DEFAULT_CAST_NAME, key=secrets.token_hex(6))
    await db.execute_write(statement.on_conflict_do_nothing())
    return await find_cast(db, name or DEFAULT_CAST_NAME)


async def get_cast_by_id(db: Database, cast_id: int) -> Cast | None:
    return next((cast for cast in await list_casts(db) if cast.id == cast_id), None)


def _match_cast(all_casts: list[Cast], name: str | None) -> Cast | None:
    if name is not None:
        return next(
            (cast for cast in all_casts if normalize_name(cast.name) == normalize_name(name)), None
        )
    user_casts = [cast for cast in all_casts if cast.name != DEMO_CAST_NAME]
    if len(user_casts) > 1:
        raise CodedError("several_casts", known=_join_names(user_casts))
    return user_casts[0] if user_casts else None


def _join_names(listed_casts: list[Cast]) -> str:
    return ", ".join(cast.name for cast in listed_casts)
