"""Queries for the private terms. They are stored so that they apply with any config file."""

from collections.abc import Iterable

from sqlalchemy import delete, insert, select

from bot.config import PrivacySettings, Settings
from bot.store.database import Database
from bot.store.tables.erasure import private_terms


async def list_private_terms(db: Database) -> list[str]:
    query = select(private_terms).order_by(private_terms.c.term)
    return [term for (term,) in await db.fetch_all(query)]


async def add_private_terms(db: Database, terms: Iterable[str]) -> None:
    """Store `terms`. Nothing is written if all are already stored."""
    new_terms = set(terms).difference(await list_private_terms(db))
    if new_terms:
        statement = insert(private_terms).prefix_with("OR IGNORE")
        await db.execute_write(*(statement.values(term=term) for term in new_terms))


async def sync_private_terms(db: Database, settings: Settings) -> Settings:
    """Store the terms of `settings`, and return a copy of it that has all stored terms."""
    await add_private_terms(db, settings.privacy.terms)
    privacy = PrivacySettings(terms=tuple(await list_private_terms(db)))
    return settings.model_copy(update={"privacy": privacy})


async def remove_private_terms(db: Database, terms: Iterable[str]) -> None:
    await db.execute_write(delete(private_terms).where(private_terms.c.term.in_(terms)))
