"""Tables for game rounds, guesses and scores. The text of a round is not stored."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ForeignKey,
    Integer,
    Table,
    Text,
    UniqueConstraint,
)

from bot.store.tables.base import metadata

# Only the latest round of each chat.
rounds = Table(
    "rounds",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("chat_id", BigInteger, nullable=False),
    Column("topic_id", Integer, nullable=False),
    Column("person_id", ForeignKey("people.id", ondelete="CASCADE"), nullable=False),  # the author
    Column("game", Integer, nullable=False),
    Column("answer", Integer, nullable=False),  # index of the correct option
    Column("is_open", Boolean, nullable=False),
    UniqueConstraint("chat_id", "topic_id"),
    sqlite_autoincrement=True,  # ids are never reused: sent buttons contain them
)

guesses = Table(
    "guesses",
    metadata,
    Column("round_id", ForeignKey("rounds.id", ondelete="CASCADE"), primary_key=True),
    Column("user_id", BigInteger, primary_key=True),
    Column("name", Text, nullable=False),
    Column("is_right", Boolean, nullable=False),
)

scores = Table(
    "scores",
    metadata,
    Column("chat_id", BigInteger, primary_key=True),
    Column("cast_id", ForeignKey("casts.id", ondelete="CASCADE"), primary_key=True),
    Column("user_id", BigInteger, primary_key=True),
    Column("game", Integer, primary_key=True),
    Column("name", Text, nullable=False),  # the player's Telegram first name
    Column("points", Integer, nullable=False),
    Column("guesses", Integer, nullable=False),
)
