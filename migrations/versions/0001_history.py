"""Create the tables for casts, people and imported history."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "casts",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("key", sa.Text, nullable=False),
        sa.UniqueConstraint("name", name="uq_casts_name"),
        sa.UniqueConstraint("key", name="uq_casts_key"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "people",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("cast_id", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("telegram_id", sa.BigInteger),
        sa.Column("excluded", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("forgotten", sa.Boolean, nullable=False, server_default=sa.false()),
        _build_foreign_key("casts", "people", "cast_id"),
        sa.UniqueConstraint("cast_id", "name", name="uq_people_cast_id_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "relearnings",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("cast_id", sa.Integer, nullable=False),
        sa.Column("start", sa.Text),
        sa.Column("only", sa.Integer),
        _build_foreign_key("casts", "relearnings", "cast_id"),
        sa.UniqueConstraint("cast_id", name="uq_relearnings_cast_id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "imports",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("cast_id", sa.Integer, nullable=False),
        sa.Column("chat", sa.Integer, nullable=False),
        sa.Column("complete", sa.Boolean, nullable=False),
        sa.Column("app", sa.Text, nullable=False),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("time", sa.DateTime, nullable=False),
        sa.Column("added", sa.Integer, nullable=False),
        sa.Column("last_message_time", sa.DateTime),
        sa.Column("dates_guessed", sa.Boolean, nullable=False),
        sa.Column("provisional", sa.Boolean, nullable=False, server_default=sa.false()),
        _build_foreign_key("casts", "imports", "cast_id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "senders",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("import_id", sa.Integer, index=True),
        sa.Column("person_id", sa.Integer, index=True),
        sa.Column("label", sa.Text, nullable=False),
        sa.Column("account", sa.Text),
        _build_foreign_key("imports", "senders", "import_id"),
        _build_foreign_key("people", "senders", "person_id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "messages",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("sender_id", sa.Integer, nullable=False, index=True),
        sa.Column("chat", sa.Integer, nullable=False),
        sa.Column("position", sa.Float, nullable=False),
        sa.Column("time", sa.BigInteger),
        sa.Column("opens", sa.Boolean, nullable=False),
        sa.Column("digest", sa.BigInteger, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        _build_foreign_key("senders", "messages", "sender_id"),
    )
    op.create_index("ix_messages_chat_position", "messages", ["chat", "position"])
    op.create_table(
        "own_bots",
        sa.Column("telegram_id", sa.BigInteger, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
    )


def _build_foreign_key(parent: str, table: str, column: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(
        [column], [f"{parent}.id"], name=f"fk_{table}_{column}", ondelete="CASCADE"
    )
