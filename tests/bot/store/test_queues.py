"""The inbox, turn and outbox queues, and the recent message store."""

import json
from datetime import timedelta

import pytest
from sqlalchemy import text

from bot.clock import utc_now
from bot.config import RecentSettings
from bot.store import inbox, outbox, turns
from bot.store.casts import get_or_create_cast
from bot.store.chats import Chat
from bot.store.database import open_database
from bot.store.outbox import OutboxMessage
from bot.store.recent_messages import RecentMessage, RecentMessageStore
from bot.store.turns import ReplyTrigger, Turn


@pytest.fixture
async def db(tmp_path):
    async with open_database(tmp_path) as db:
        yield db


async def run_write(db, operation, *arguments):
    async with db.begin_write() as connection:
        return await operation(connection, *arguments)


async def test_redelivered_update_is_not_handled_twice(db):
    update = inbox.InboxUpdate(7, 1, "{}")
    await inbox.add_updates(db, [update], [7], max_per_chat=9)
    assert await inbox.get_next_update(db, 1) == update
    await run_write(db, outbox.enqueue_messages, [OutboxMessage(1, 0, "hello")], 7)
    await inbox.add_updates(db, [update], [7], max_per_chat=9)
    assert await inbox.list_pending_chat_ids(db) == []

    await inbox.add_updates(db, [], [], max_per_chat=9)  # confirmed, so Telegram may reuse the id
    await inbox.add_updates(db, [update], [7], max_per_chat=9)
    assert await inbox.list_pending_chat_ids(db) == [1]


async def test_updates_keep_arrival_order_when_ids_decrease(db):
    for update_id in 900, 5:
        await inbox.add_updates(
            db, [inbox.InboxUpdate(update_id, 1, "{}")], [update_id], max_per_chat=9
        )
    assert (await inbox.get_next_update(db, 1)).update_id == 900


async def test_recovery_keeps_only_unclaimed_messages(db):
    await run_write(
        db,
        outbox.enqueue_messages,
        [OutboxMessage(1, 0, "in flight"), OutboxMessage(1, 0, "waiting")],
        None,
    )
    await run_write(db, outbox.claim_next_message, 1)
    assert await outbox.recover_pending_messages(db) == [1]
    assert (await run_write(db, outbox.claim_next_message, 1))[1].text == "waiting"
    assert await run_write(db, outbox.claim_next_message, 1) is None


async def test_recent_messages_are_filtered_by_chat_cast_and_age(db):
    family, work = [await get_or_create_cast(db, name) for name in ("family", "work")]
    recent, now = RecentMessageStore(db, RecentSettings()), utc_now()
    await run_write(
        db,
        recent.add_message,
        family.id,
        Chat(1),
        RecentMessage(1, 9, None, "old", now - timedelta(days=31)),
    )
    await run_write(
        db, recent.add_message, work.id, Chat(1), RecentMessage(2, 9, None, "other cast", now)
    )
    await run_write(
        db, recent.add_message, family.id, Chat(1, 5), RecentMessage(3, 9, None, "other topic", now)
    )
    await run_write(
        db, recent.add_message, family.id, Chat(2), RecentMessage(4, 9, None, "other chat", now)
    )
    for _ in range(2):
        await run_write(
            db, recent.add_message, family.id, Chat(1), RecentMessage(5, 9, None, "kept", now)
        )
    assert [line.text for line in await recent.list_messages(family, Chat(1))] == ["kept"]

    await recent.delete_expired()
    long_retention = RecentMessageStore(db, RecentSettings(days=99))
    assert [line.text for line in await long_retention.list_messages(family, Chat(1))] == ["kept"]


async def test_burst_postpones_turn_up_to_max_delay(db):
    minute = timedelta(minutes=1)
    await run_write(
        db, turns.add_turns, [Turn(1, 0, ReplyTrigger.ASKED, 7, asker_id=9, person_ids=[3])], minute
    )
    _, due = await turns.get_next_turn(db, 1)
    assert not await run_write(db, turns.postpone_turn, Chat(1), 8, 2 * minute)
    assert await run_write(db, turns.postpone_turn, Chat(1), 9, 2 * minute)
    assert (await turns.get_next_turn(db, 1))[1] >= due + minute
    await run_write(
        db, turns.add_or_merge_turn, Turn(1, 0, ReplyTrigger.NAMED, 8, asker_id=9), 99 * minute
    )
    turn, last_due = await turns.get_next_turn(db, 1)
    assert (turn.cue, turn.person_ids) == (ReplyTrigger.ASKED, [3])
    assert last_due < due + turns.MAX_DELAY_FACTOR * minute


async def test_calls_to_different_personas_are_not_merged(db):
    for message_id, person_id in (1, 3), (2, 4), (3, 4):
        turn = Turn(1, 0, ReplyTrigger.NAMED, message_id, 9, message_id, [person_id])
        await run_write(db, turns.add_or_merge_turn, turn, timedelta(minutes=1))
    assert await turns.list_pending_reply_targets(db, Chat(1), ReplyTrigger.NAMED) == [1, 3]


async def test_trigger_during_generation_gets_its_own_turn(db):
    await run_write(db, turns.add_turns, [Turn(1, 0, ReplyTrigger.ASKED, 7, asker_id=9)])
    in_progress, _ = await turns.get_next_turn(db, 1)
    await run_write(
        db, turns.add_or_merge_turn, Turn(1, 0, ReplyTrigger.ASKED, 8, asker_id=9), timedelta()
    )
    await run_write(db, outbox.enqueue_messages, [OutboxMessage(1, 0, "first")], in_progress)
    await run_write(
        db,
        outbox.enqueue_messages,
        [OutboxMessage(1, 0, "second")],
        (await turns.get_next_turn(db, 1))[0],
    )
    assert await turns.get_next_turn(db, 1) is None
    assert [(await run_write(db, outbox.claim_next_message, 1))[1].text for _ in range(2)] == [
        "first",
        "second",
    ]


async def test_queue_overflow_drops_oldest_entries_of_that_chat_only(db):
    updates = [inbox.InboxUpdate(update_id, 1 if update_id else 2, "{}") for update_id in range(30)]
    await inbox.add_updates(db, updates, range(30), max_per_chat=9)
    assert [(await inbox.get_next_update(db, chat_id)).update_id for chat_id in (1, 2)] == [21, 0]

    for asker in range(turns.MAX_PENDING_TURNS + 6):
        await run_write(
            db,
            turns.add_turns,
            [turns.Turn(1 if asker else 2, 0, turns.ReplyTrigger.ASKED, asker, asker)],
        )
    assert [(await turns.get_next_turn(db, chat_id))[0].asker_id for chat_id in (1, 2)] == [6, 0]


async def test_urgent_update_has_priority_and_is_never_dropped(db):
    kinds = [inbox.UpdateKind.MESSAGE, inbox.UpdateKind.URGENT, *[inbox.UpdateKind.COMMAND] * 30]
    await inbox.add_updates(
        db,
        [inbox.InboxUpdate(index, 1, "{}", kind) for index, kind in enumerate(kinds)],
        [],
        max_per_chat=9,
    )
    assert (await inbox.get_next_update(db, 1)).update_id == 1


async def test_erasure_drops_only_earlier_updates_in_scope(db):
    def make_update(update_id, user_id, **fields):
        return inbox.InboxUpdate(
            update_id, 1, json.dumps({"message": {"from": {"id": user_id}} | fields})
        )

    async def list_pending_ids():
        rows = await db.fetch_all(text("SELECT update_id FROM inbox WHERE payload IS NOT NULL"))
        return sorted(update_id for (update_id,) in rows)

    in_topic = make_update(3, 8, is_topic_message=True, message_thread_id=5)
    erasure = inbox.InboxUpdate(4, 1, "{}", inbox.UpdateKind.URGENT)
    await inbox.add_updates(
        db,
        [make_update(1, 7), make_update(2, 8), in_topic, erasure, make_update(5, 7)],
        [],
        max_per_chat=9,
    )
    await inbox.drop_earlier_in_topic(db, 4, 1, 0)
    assert await list_pending_ids() == [3, 4, 5]
    await inbox.drop_earlier_updates(db, 4, 1)
    assert await list_pending_ids() == [4, 5]
