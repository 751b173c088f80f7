"""Queries that read a cast's history."""

from datetime import datetime

from sqlalchemy import Integer, case, func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from bot.epoch import to_datetime
from bot.store.casts import Cast
from bot.store.database import Database
from bot.store.tables.history import imports, messages, people, replies, senders
from lm.schema import History, Message, Quote

PAGE_SIZE = 5_000  # rows per fetch, so that a large query does not block the event loop

# `messages.time` with day and month swapped, or unchanged if the result is not a valid date.
_SWAPPED = func.strftime("%s", func.strftime("%Y-%d-%m %H:%M:%S", messages.c.time, "unixepoch"))
DAY_MONTH_SWAPPED_TIME = func.coalesce(_SWAPPED.cast(Integer), messages.c.time)
# The id of the message that a row of `messages` replies to, by the newest confirmed import.
_REPLY_TARGET_ID = (
    select(replies.c.target_id)
    .join_from(replies, imports)
    .where(replies.c.message_id == messages.c.id, imports.c.complete, ~imports.c.provisional)
    .order_by(replies.c.import_id.desc())
    .limit(1)
    .correlate(messages)
    .scalar_subquery()
)


async def read_history(db: Database, cast: Cast, limit: int | None = None) -> History:
    """Return the history of `cast` without excluded people, or only its last `limit` messages.

    Imported chats are concatenated in order of their last message's time. A reply has a `quote`,
    unless the message that it answers is erased or from an excluded person.
    """
    sender_query = (
        select(senders.c.id, people.c.id, people.c.name)
        .join_from(senders, people)
        .join(imports, imports.c.id == senders.c.import_id)
        .where(people.c.cast_id == cast.id, imports.c.complete, ~imports.c.provisional)
        .where(~people.c.excluded)
    )
    chat_query = (
        select(imports.c.chat)
        .where(imports.c.cast_id == cast.id, imports.c.complete)
        .group_by(imports.c.chat)
        .order_by(func.max(imports.c.last_message_time).desc(), imports.c.chat.desc())
    )
    newest_first: list[Message] = []
    async with db.begin_read() as connection:
        await connection.exec_driver_sql("BEGIN")  # one snapshot, despite concurrent imports
        rows = (await connection.execute(sender_query)).all()
        person_by_sender = {sender_id: person_id for sender_id, person_id, _ in rows}
        for chat_id in (await connection.scalars(chat_query)).all():
            await _read_chat_reversed(
                connection,
                chat_id=chat_id,
                person_by_sender=person_by_sender,
                output=newest_first,
                max_count=limit,
            )
    author_ids = {message.person for message in newest_first}
    author_ids |= {message.quote.person for message in newest_first if message.quote}
    names = {person_id: name for _, person_id, name in rows if person_id in author_ids}
    return History(dict(sorted(names.items())), newest_first[::-1])


async def get_history_time_range(db: Database, cast: Cast) -> tuple[datetime, datetime] | None:
    """Return the times of the first and last messages of `cast`, or None if none has a time."""
    # Chats whose day and month a provisional import will swap once it is confirmed.
    chats_to_correct = select(imports.c.chat).where(imports.c.mends_dates).correlate(None)
    needs_swap = imports.c.dates_guessed & imports.c.chat.in_(chats_to_correct)
    corrected_time = case((needs_swap, DAY_MONTH_SWAPPED_TIME), else_=messages.c.time)
    query = (
        select(func.min(corrected_time), func.max(corrected_time))
        .select_from(imports.join(senders).join(messages))
        .where(imports.c.cast_id == cast.id, imports.c.complete)
    )
    async with db.begin_read() as connection:
        times = (await connection.execute(query)).one()
    first, last = (None if time is None else to_datetime(time) for time in times)
    return (first, last) if first and last else None


async def _read_chat_reversed(
    connection: AsyncConnection,
    chat_id: int,
    person_by_sender: dict[int, int],
    output: list[Message],
    max_count: int | None,
) -> None:
    """Append an imported chat's messages to `output`, newest first, until it has `max_count`."""
    target = messages.alias("target")
    query = (
        select(*messages.c["sender_id", "text", "time", "opens"], *target.c["sender_id", "text"])
        .outerjoin_from(messages, target, target.c.id == _REPLY_TARGET_ID)
        .where(messages.c.chat == chat_id)
        .order_by(messages.c.position.desc(), messages.c.id.desc())
    )
    async with connection.stream(query) as result:
        while len(output) != max_count and (page := await result.fetchmany(PAGE_SIZE)):
            for sender_id, text, seconds, starts_conversation, quoted_sender, quoted_text in page:
                if text and sender_id in person_by_sender and len(output) != max_count:
                    time = None if seconds is None else to_datetime(seconds)
                    quote = None
                    if quoted_text and quoted_sender in person_by_sender:
                        quote = Quote(person_by_sender[quoted_sender], quoted_text)
                    person_id = person_by_sender[sender_id]
                    output.append(Message(person_id, text, time, starts_conversation, quote=quote))
                elif starts_conversation:
                    _mark_conversation_start(output)
    _mark_conversation_start(output)


def _mark_conversation_start(newest_first: list[Message]) -> None:
    if newest_first:
        newest_first[-1] = newest_first[-1]._replace(opens=True)
