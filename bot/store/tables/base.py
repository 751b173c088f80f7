"""The schema's metadata and the `casts` table."""

from sqlalchemy import Column, Integer, MetaData, Table, Text

# Constraints are named, because a SQLite migration can only drop a constraint by name.
metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
    }
)

casts = Table(
    "casts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    # The worker's directory name for the cast's versions. It is random, so that a new database
    # never loads old versions whose person ids refer to other people.
    Column("key", Text, nullable=False, unique=True),
    sqlite_autoincrement=True,  # ids are never reused: sent Allow buttons contain them
)
