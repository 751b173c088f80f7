"""Queries for each chat's current game round, its guesses, and the scores."""

from enum import IntEnum
from typing import NamedTuple

from sqlalchemy import func, select, update
from sqlalchemy.dialects.sqlite import insert

from bot.store.casts import Cast
from bot.store.chats import Chat
from bot.store.database import Database
from bot.store.tables.games import guesses, rounds, scores


class GameType(IntEnum):
    REAL_OR_BOT = 1
    WHO_SAID_IT = 2


class StoredRound(NamedTuple):
    id: int
    person_id: int
    game: int
    answer: int
    is_open: bool


class PlayerScore(NamedTuple):
    name: str
    points: int
    guesses: int


async def create_round(
    db: Database, chat: Chat, game: GameType, person_id: int, answer: int
) -> int:
    """Replace the previous round of `chat` with a new one, and return its id."""
    row = {"game": game, "person_id": person_id, "answer": answer, "is_open": True}
    statement = insert(rounds).values(row | chat._asdict()).prefix_with("OR REPLACE")
    async with db.begin_write() as connection:
        round_id: int = (await connection.execute(statement.returning(rounds.c.id))).scalar_one()
    return round_id


async def get_latest_round(db: Database, chat: Chat) -> StoredRound | None:
    rows = await db.fetch_all(
        select(*rounds.c[StoredRound._fields]).where(chat.build_filter(rounds))
    )
    return StoredRound._make(rows[0]) if rows else None


async def close_round(db: Database, round_id: int) -> None:
    await db.execute_write(update(rounds).where(rounds.c.id == round_id).values(is_open=False))


async def add_guess(
    db: Database, cast: Cast, chat: Chat, round_: StoredRound, user_id: int, name: str, option: int
) -> bool:
    """Store and score a guess. Return False if `user_id` has already guessed in `round_`."""
    is_correct = option == round_.answer
    points = int(is_correct)
    insert_guess = insert(guesses).values(
        round_id=round_.id, user_id=user_id, name=name, is_right=is_correct
    )
    key = {"chat_id": chat.chat_id, "cast_id": cast.id, "user_id": user_id, "game": round_.game}
    insert_score = insert(scores).values(**key, name=name, points=points, guesses=1)
    changes = {"points": scores.c.points + points, "guesses": scores.c.guesses + 1, "name": name}
    async with db.begin_write() as connection:
        result = await connection.execute(insert_guess.on_conflict_do_nothing())
        if result.rowcount:
            await connection.execute(insert_score.on_conflict_do_update(key, set_=changes))
    return bool(result.rowcount)


async def list_guesses(db: Database, round_id: int) -> dict[int, tuple[str, bool]]:
    """Return {user id: (name, whether the guess was correct)} for `round_id`."""
    query = select(*guesses.c["user_id", "name", "is_right"]).where(guesses.c.round_id == round_id)
    return {user_id: (name, is_correct) for user_id, name, is_correct in await db.fetch_all(query)}


async def list_player_scores(db: Database, cast: Cast, chat: Chat) -> list[PlayerScore]:
    """Return each player's totals over both games and all topics of `chat`, highest first."""
    points = func.sum(scores.c.points)
    guess_count = func.sum(scores.c.guesses)
    query = (
        select(scores.c.name, points, guess_count)
        .where(scores.c.cast_id == cast.id, scores.c.chat_id == chat.chat_id)
        .group_by(scores.c.user_id)
        .order_by(points.desc(), guess_count)
    )
    return [PlayerScore(*row) for row in await db.fetch_all(query)]


async def count_wrong_guesses(db: Database, cast: Cast, chat: Chat | None) -> tuple[int, int]:
    """Return (wrong, total) guess counts for REAL_OR_BOT in `chat`, or in all chats if None."""
    query = select(func.total(scores.c.guesses - scores.c.points), func.total(scores.c.guesses))
    query = query.where(scores.c.cast_id == cast.id, scores.c.game == GameType.REAL_OR_BOT)
    if chat:
        query = query.where(scores.c.chat_id == chat.chat_id)
    ((wrong_count, total_count),) = await db.fetch_all(query)
    return int(wrong_count), int(total_count)
