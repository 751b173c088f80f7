"""Selects which import supplies the text of a message that several imports contain."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import bindparam, delete, insert, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from bot.store.tables.history import holdings, imports, messages, senders

_CONTENT_COLUMNS = "sender_id", "digest", "text"


class MessageRevision(NamedTuple):
    """A message as it appears in one import."""

    sender_id: int
    digest: int
    text: str
    import_id: int
    import_end_time: datetime | None  # time of the import's last message


async def apply_newest_revisions(
    connection: AsyncConnection, message_ids: Sequence[int], excluded_import_id: int | None = None
) -> None:
    """Assign each message to the newest import that contains it, except `excluded_import_id`."""
    changes = []
    holding_rows = []
    for message_id, revisions in (await _read_revisions(connection, message_ids)).items():
        current = revisions[0]
        eligible = [revision for revision in revisions if revision.import_id != excluded_import_id]
        newest = _select_newest_revision(eligible)
        if newest.digest == current.digest and current.import_id != excluded_import_id:
            continue
        changes.append({"row": message_id, **dict(zip(_CONTENT_COLUMNS, newest, strict=False))})
        for revision in revisions:
            if revision is not newest:
                holding_rows.append(_build_holding_row(message_id, revision, newest))
    if changes:
        changed_ids = [change["row"] for change in changes]
        await connection.execute(update(messages).where(messages.c.id == bindparam("row")), changes)
        await connection.execute(delete(holdings).where(holdings.c.message_id.in_(changed_ids)))
        await connection.execute(insert(holdings), holding_rows)


async def _read_revisions(
    connection: AsyncConnection, message_ids: Sequence[int]
) -> dict[int, list[MessageRevision]]:
    """Return the revisions by message id. The current revision, from `messages`, is first."""
    revisions: defaultdict[int, list[MessageRevision]] = defaultdict(list)
    for key in messages.c.id, holdings.c.message_id:
        table = key.table
        query = (
            select(key, *table.c[_CONTENT_COLUMNS], *imports.c["id", "last_message_time"])
            .select_from(table.join(senders).join(imports))
            .where(key.in_(message_ids))
        )
        for message_id, sender_id, digest, text, *import_fields in await connection.execute(query):
            if table is holdings:
                current = revisions[message_id][0]
                digest = digest or current.digest
                if text is None:
                    text = current.text
            revisions[message_id].append(MessageRevision(sender_id, digest, text, *import_fields))
    return revisions


def _select_newest_revision(revisions: list[MessageRevision]) -> MessageRevision:
    """Return the revision whose import ends latest. On a tie, prefer text that is not truncated."""

    def get_sort_key(revision: MessageRevision) -> tuple[datetime, bool, int]:
        prefix = revision.text.rstrip("\ufffd")
        is_truncated = any(
            other.text != revision.text and other.text.startswith(prefix) for other in revisions
        )
        return revision.import_end_time or datetime.min, not is_truncated, revision.import_id

    return max(revisions, key=get_sort_key)


def _build_holding_row(
    message_id: int, revision: MessageRevision, current: MessageRevision
) -> dict[str, object]:
    return {
        "message_id": message_id,
        "sender_id": revision.sender_id,
        "digest": None if revision.digest == current.digest else revision.digest,
        "text": None if revision.text == current.text else revision.text,
    }
