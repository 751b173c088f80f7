"""Tables for memory retrieval: embedding vectors, circles, facts and deleted profile lines.

Triggers from migration 0003 keep them consistent with the history: a text change deletes the
message's vector, forgetting a person deletes their facts, and a merge reassigns the facts.
"""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    ForeignKey,
    Integer,
    LargeBinary,
    Table,
    Text,
)

from bot.store.tables.base import metadata

# In `circles`: the terminal's row. It also applies to an admin's private chat that has no row.
OWNER_CHAT_ID = 0

memory_indexes = Table(
    "memory_indexes",
    metadata,
    Column("cast_id", ForeignKey("casts.id", ondelete="CASCADE"), primary_key=True),
    Column("encoder", Text),
    Column("revision", Integer, nullable=False),  # incremented when a text or vector changes
)

vectors = Table(
    "vectors",
    metadata,
    Column("message_id", ForeignKey("messages.id", ondelete="CASCADE"), primary_key=True),
    Column("checksum", BigInteger, nullable=False),  # of the encoder's name and the redacted text
    Column("vector", LargeBinary, nullable=False),  # int8
)

# `circles` and `facts` are keyed by chat, not by topic, since members can read all topics.
circles = Table(
    "circles",
    metadata,
    Column("cast_id", ForeignKey("casts.id", ondelete="CASCADE"), primary_key=True),
    Column("chat_id", BigInteger, primary_key=True),
    Column("imported_chats", JSON, nullable=False),  # values of `imports.chat`
    Column("personas", JSON, nullable=False, server_default="[]"),  # extra person ids
    Column("awaits_import", Boolean, nullable=False, server_default="0"),
)

# The imported chats that each version may have been trained on.
version_sources = Table(
    "version_sources",
    metadata,
    Column("cast_id", ForeignKey("casts.id", ondelete="CASCADE"), primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("imported_chats", JSON, nullable=False),
)

facts = Table(
    "facts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("person_id", ForeignKey("people.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("chat_id", BigInteger),  # visibility: 0 is the terminal, null is every chat
    Column("teller_id", BigInteger),  # Telegram user id
    Column("text", Text, nullable=False),
    sqlite_autoincrement=True,  # ids are never reused: sent buttons contain them
)

# Sentences of the history that were deleted from their author's profile.
profile_exclusions = Table(
    "profile_exclusions",
    metadata,
    Column("message_id", ForeignKey("messages.id", ondelete="CASCADE"), primary_key=True),
    Column("sentence_index", Integer, primary_key=True),
)
