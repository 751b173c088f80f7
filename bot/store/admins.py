"""Queries for the admin claimed through the one-time link, and for chat access requests."""

from sqlalchemy import delete, select, update
from sqlalchemy.dialects.sqlite import insert

from bot.config import Settings
from bot.store.database import Database
from bot.store.tables.chats import claimed_admins, requests


async def list_admins(db: Database, settings: Settings) -> set[int]:
    """Return the admins' user ids. `settings.admins`, if set, overrides the claimed admin."""
    if settings.admins:
        return set(settings.admins)
    return {user_id for (user_id,) in await db.fetch_all(select(claimed_admins))}


async def claim_admin(db: Database, user_id: int) -> None:
    await db.execute_write(insert(claimed_admins).values(user_id=user_id))


async def create_access_request(db: Database, chat_id: int) -> int | None:
    """Create an access request and return its id, or None if `chat_id` already has one."""
    statement = insert(requests).values(chat_id=chat_id, denied=False).on_conflict_do_nothing()
    async with db.begin_write() as connection:
        request_id: int | None = await connection.scalar(statement.returning(requests.c.id))
    return request_id


async def get_requesting_chat_id(db: Database, request_id: int) -> int | None:
    """Return the chat id of a pending request, or None if it was already allowed or denied."""
    query = select(requests.c.chat_id).where(requests.c.id == request_id, ~requests.c.denied)
    return next((chat_id for (chat_id,) in await db.fetch_all(query)), None)


async def deny_request(db: Database, request_id: int) -> None:
    await db.execute_write(update(requests).where(requests.c.id == request_id).values(denied=True))


async def delete_request(db: Database, request_id: int) -> None:
    await db.execute_write(delete(requests).where(requests.c.id == request_id))
