"""Tables that track erasures and the retraining that they require."""

from sqlalchemy import Column, DateTime, ForeignKey, Integer, Table, Text

from bot.store.tables.base import metadata

# Non-empty while a VACUUM is pending: unused space in the file may still contain erased text.
erasures = Table(
    "erasures", metadata, Column("id", Integer, primary_key=True), sqlite_autoincrement=True
)

# Pending retrains: casts with erased training data, until a version trained without it is active.
relearnings = Table(
    "relearnings",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("cast_id", ForeignKey("casts.id", ondelete="CASCADE"), nullable=False, unique=True),
    Column("start", Text),
    Column("only", Integer),
    Column("recipe", Text),
    Column("clean_version", Integer),  # if set, all later versions are still to be deleted
    sqlite_autoincrement=True,
)

# How often training data of a cast was erased. A training job stops when the count changes.
erasure_counts = Table(
    "erasure_counts",
    metadata,
    Column("cast_id", ForeignKey("casts.id", ondelete="CASCADE"), primary_key=True),
    Column("count", Integer, nullable=False),
)

erasure_log = Table(
    "erasure_log",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("subject", Text, primary_key=True),
    Column("time", DateTime, nullable=False),
)

# The admin's terms, which are redacted in every cast.
private_terms = Table("private_terms", metadata, Column("term", Text, primary_key=True))
