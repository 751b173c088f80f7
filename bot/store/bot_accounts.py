"""Queries for this installation's Telegram bot accounts, whose messages imports skip."""

import re

from sqlalchemy import select
from sqlalchemy.dialects.sqlite import insert

from bot.sender_labels import clean_name
from bot.store.database import Database
from bot.store.tables.history import own_bots


async def add_bot_account(db: Database, telegram_id: int, name: str) -> None:
    """Store a bot account. `name` is its display name, the only identifier in an HTML export."""
    statement = insert(own_bots).values(telegram_id=telegram_id, name=clean_name(name))
    await db.execute_write(statement.on_conflict_do_nothing())


async def add_bot_account_from_token(db: Database, token: str) -> None:
    """Store the bot id that prefixes `token`, for a bot that has not yet run on this database."""
    match = re.match(r"(\d{1,18}):", token)
    if match:
        await add_bot_account(db, int(match[1]), "")


async def list_bot_accounts(db: Database) -> list[tuple[int, str]]:
    return [(telegram_id, name) for telegram_id, name in await db.fetch_all(select(own_bots))]
