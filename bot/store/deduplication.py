"""Deletes live (/learn) messages that also occur in an export, which has their full context.

The importer's alignment cannot detect these duplicates: it needs several speakers and a common
clock to match two chats, and a live import may contain only a few messages from one member.
"""

from collections import defaultdict
from itertools import batched

from sqlalchemy import delete, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from bot.store.history import PAGE_SIZE
from bot.store.profiles import move_exclusions
from bot.store.tables.history import imports, messages, senders
from bot.store.tables.live import LIVE_APP

# Live messages are in UTC; an export is in the time zone of the device that created it.
_ZONE_STEP_SECONDS = 15 * 60
_MAX_ZONE_OFFSET_SECONDS = 14 * 3600
_SELECT_MESSAGES = (
    select(imports.c.cast_id, messages.c.digest, messages.c.id, messages.c.time)
    .add_columns(senders.c.person_id)
    .select_from(imports.join(senders).join(messages))
    .where(imports.c.complete, ~imports.c.provisional)
)


async def delete_duplicate_live_messages(connection: AsyncConnection) -> None:
    """Delete each live message whose digest and time match an exported message of its cast."""
    # (cast id, digest) -> [(message id, time, person id)]
    live_messages: defaultdict[tuple[int, int], list[tuple[int, int, int]]] = defaultdict(list)
    live_rows = await connection.execute(_SELECT_MESSAGES.where(imports.c.app == LIVE_APP))
    for cast_id, digest, message_id, time, person_id in live_rows:
        live_messages[cast_id, digest].append((message_id, time, person_id))
    if not live_messages:
        return
    earliest_time = min(time for group in live_messages.values() for _, time, _ in group)
    min_time = earliest_time - _MAX_ZONE_OFFSET_SECONDS - 60
    query = _SELECT_MESSAGES.where(imports.c.app != LIVE_APP, messages.c.time >= min_time)
    exported_ids_by_live_id = {
        message_id: exported_id
        for cast_id, digest, exported_id, exported_time, author_id in await connection.execute(
            query
        )
        for message_id, time, person_id in live_messages.get((cast_id, digest), ())
        if _is_same_instant(time, exported_time, compare_seconds=person_id != author_id)
    }
    await move_exclusions(connection, exported_ids_by_live_id)
    for batch in batched(exported_ids_by_live_id, PAGE_SIZE, strict=False):
        in_batch = messages.c.id.in_(batch)
        # The update fires the `text_changed` trigger, which invalidates the memory index.
        await connection.execute(update(messages).where(in_batch).values(text=""))
        await connection.execute(delete(messages).where(in_batch))


def _is_same_instant(live_time: int, exported_time: int, compare_seconds: bool) -> bool:
    """Return whether the two times differ by a valid time zone offset.

    An export may omit seconds, so they are compared only if `compare_seconds` is true. That is
    used when the authors differ, as they do for a member whose name is not linked yet.
    """
    if compare_seconds:
        offset = live_time - exported_time
    else:
        offset = 60 * (live_time // 60 - exported_time // 60)
    return offset % _ZONE_STEP_SECONDS == 0 and abs(offset) <= _MAX_ZONE_OFFSET_SECONDS
