"""Create the memory tables (vectors, circles and facts) and their triggers."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

# Rebuilding a table drops its triggers, so a later revision that does must recreate them.
TRIGGERS = (
    """CREATE TRIGGER text_changed AFTER UPDATE OF text ON messages WHEN new.text != old.text BEGIN
        DELETE FROM vectors WHERE message_id = old.id;
        INSERT INTO memory_indexes (cast_id, revision)
            SELECT cast_id, 1 FROM imports JOIN senders ON senders.import_id = imports.id
            WHERE senders.id = old.sender_id
            ON CONFLICT (cast_id) DO UPDATE SET revision = revision + 1;
    END""",
    """CREATE TRIGGER person_forgotten AFTER UPDATE OF forgotten ON people WHEN new.forgotten BEGIN
        DELETE FROM facts WHERE person_id = old.id OR teller_id = old.telegram_id;
    END""",
    """CREATE TRIGGER person_merged AFTER UPDATE OF person_id ON senders
    WHEN new.person_id NOT NULL
        AND NOT EXISTS (SELECT 1 FROM senders WHERE person_id = old.person_id) BEGIN
        UPDATE facts SET person_id = new.person_id WHERE person_id = old.person_id;
    END""",
)


def _build_reference_column(
    parent: str, table: str, column: str, primary_key: bool = True
) -> sa.Column[int]:
    key = sa.ForeignKey(f"{parent}.id", name=f"fk_{table}_{column}", ondelete="CASCADE")
    return sa.Column(column, sa.Integer, key, primary_key=primary_key, nullable=False)


def upgrade() -> None:
    op.create_table(
        "memory_indexes",
        _build_reference_column("casts", "memory_indexes", "cast_id"),
        sa.Column("encoder", sa.Text),
        sa.Column("revision", sa.Integer, nullable=False),
    )
    op.create_table(
        "vectors",
        _build_reference_column("messages", "vectors", "message_id"),
        sa.Column("checksum", sa.BigInteger, nullable=False),
        sa.Column("vector", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "circles",
        _build_reference_column("casts", "circles", "cast_id"),
        sa.Column("chat_id", sa.BigInteger, primary_key=True),
        sa.Column("imported_chats", sa.JSON, nullable=False),
    )
    op.create_table(
        "facts",
        sa.Column("id", sa.Integer, primary_key=True),
        _build_reference_column("people", "facts", "person_id", primary_key=False),
        sa.Column("chat_id", sa.BigInteger),
        sa.Column("teller_id", sa.BigInteger),
        sa.Column("text", sa.Text, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_facts_person_id", "facts", ["person_id"])
    for trigger in TRIGGERS:
        op.execute(trigger)
