"""Tables for /learn. A group's live messages form a single import that is appended to."""

from sqlalchemy import BigInteger, Column, DateTime, Float, ForeignKey, Integer, Table

from bot.store.tables.base import metadata

LIVE_APP = "/learn"  # in `imports.app`

live_imports = Table(
    "live_imports",
    metadata,
    Column("import_id", ForeignKey("imports.id", ondelete="CASCADE"), primary_key=True),
    Column("chat_id", BigInteger, nullable=False),
    Column("clean_version", Integer, nullable=False),  # the newest version that predates the import
    # The highest `messages.position` read by a started and by a completed training job.
    Column("read_to", Float, nullable=False, server_default="0"),
    Column("trained_to", Float, nullable=False, server_default="0"),
    Column("rests_until", DateTime),  # end of the cooldown for scheduled training
)

# Senders whose live messages a training job has read. A row outlives the removal of its import.
trained_senders = Table(
    "trained_senders",
    metadata,
    Column("sender_id", ForeignKey("senders.id", ondelete="CASCADE"), primary_key=True),
    Column("clean_version", Integer, nullable=False),  # as in `live_imports`
)

# Members' consent to /learn.
agreements = Table(
    "agreements",
    metadata,
    Column("chat_id", BigInteger, primary_key=True),
    Column("user_id", BigInteger, primary_key=True),
    Column("sender_id", ForeignKey("senders.id", ondelete="CASCADE"), nullable=False),
)
