"""Queries for pending retrains, which replace the versions that were trained on erased text."""

from typing import NamedTuple

from sqlalchemy import bindparam, delete, func, select, update
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.ext.asyncio import AsyncConnection

from bot.store.casts import Cast
from bot.store.database import Database
from bot.store.tables.base import casts
from bot.store.tables.erasure import erasure_counts, relearnings


class PendingRetrain(NamedTuple):
    """A row of `relearnings`. While a cast has one, none of its versions may generate replies."""

    id: int
    start: str | None  # as in `TrainRequest`; None until a version is known to have been active
    only: int | None
    recipe: str | None
    clean_version: int | None  # if set, all later versions are still to be deleted


_SELECT_PENDING_RETRAIN = select(*relearnings.c[PendingRetrain._fields]).where(
    relearnings.c.cast_id == bindparam("cast")
)


async def schedule_retrain(
    connection: AsyncConnection, cast_id: int, clean_version: int | None = None
) -> None:
    """Record that training data of `cast_id` was erased, which also stops a running training job.

    The row gets a new id, so that completing an earlier retrain does not delete it.
    """
    result = await connection.execute(_SELECT_PENDING_RETRAIN, {"cast": cast_id})
    previous = result.mappings().first()
    values = {**(previous or {}), "id": None, "cast_id": cast_id}
    limits = [limit for limit in (clean_version, values.get("clean_version")) if limit is not None]
    values["clean_version"] = min(limits, default=None)
    await connection.execute(insert(relearnings).prefix_with("OR REPLACE"), values)
    insert_count = insert(erasure_counts).values(cast_id=cast_id, count=1)
    await connection.execute(
        insert_count.on_conflict_do_update(
            ["cast_id"], set_={"count": erasure_counts.c["count"] + 1}
        )
    )


async def count_erasures(db: Database, cast: Cast) -> int | None:
    """Return how often training data of `cast` was erased, or None if the cast was erased."""
    query = select(func.coalesce(erasure_counts.c["count"], 0)).outerjoin_from(
        casts, erasure_counts
    )
    rows = await db.fetch_all(query.where(casts.c.id == cast.id))
    return int(rows[0][0]) if rows else None


async def get_pending_retrain(db: Database, cast: Cast) -> PendingRetrain | None:
    rows = await db.fetch_all(_SELECT_PENDING_RETRAIN, cast=cast.id)
    return PendingRetrain._make(rows[0]) if rows else None


async def list_casts_pending_retrain(db: Database) -> list[Cast]:
    return [Cast(*row) for row in await db.fetch_all(select(casts).join(relearnings))]


async def update_pending_retrain(
    db: Database, cast: Cast, *, start: str, only: int | None, recipe: str
) -> None:
    statement = update(relearnings).where(relearnings.c.cast_id == cast.id)
    await db.execute_write(statement.values(start=start, only=only, recipe=recipe))


async def mark_versions_deleted(db: Database, retrain: PendingRetrain) -> None:
    """Record that the versions after `retrain.clean_version` are gone, so new ones are kept."""
    statement = update(relearnings).where(relearnings.c.id == retrain.id)
    await db.execute_write(statement.values(clean_version=None))


async def delete_pending_retrain(db: Database, retrain: PendingRetrain) -> None:
    await db.execute_write(delete(relearnings).where(relearnings.c.id == retrain.id))
