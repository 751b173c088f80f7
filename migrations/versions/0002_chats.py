"""Create the tables for admins, allowed chats, chat state, the inbox, turns and the outbox."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def _build_foreign_key(parent: str, table: str, column: str) -> sa.ForeignKeyConstraint:
    name = f"fk_{table}_{column}"
    return sa.ForeignKeyConstraint([column], [f"{parent}.id"], name=name, ondelete="CASCADE")


def upgrade() -> None:
    op.create_table("claimed_admins", sa.Column("user_id", sa.BigInteger, primary_key=True))
    op.create_table(
        "requests",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("chat_id", sa.BigInteger, nullable=False),
        sa.Column("denied", sa.Boolean, nullable=False),
        sa.UniqueConstraint("chat_id", name="uq_requests_chat_id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "manners",
        sa.Column("chat_id", sa.BigInteger, primary_key=True),
        sa.Column("chime_percent", sa.Integer),
        sa.Column("chimed_at", sa.DateTime),
        sa.Column("muted_until", sa.DateTime),
    )
    op.create_table(
        "allowed_chats",
        sa.Column("chat_id", sa.BigInteger, primary_key=True),
        sa.Column("topic_id", sa.Integer, primary_key=True),
        sa.Column("cast_id", sa.Integer, nullable=False),
        _build_foreign_key("casts", "allowed_chats", "cast_id"),
    )
    op.create_table(
        "chosen_personas",
        sa.Column("chat_id", sa.BigInteger, primary_key=True),
        sa.Column("topic_id", sa.Integer, primary_key=True),
        sa.Column("person_id", sa.Integer, nullable=False),
        _build_foreign_key("people", "chosen_personas", "person_id"),
    )
    op.create_table(
        "recent_messages",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("cast_id", sa.Integer, nullable=False),
        sa.Column("chat_id", sa.BigInteger, nullable=False),
        sa.Column("topic_id", sa.Integer, nullable=False),
        sa.Column("message_id", sa.Integer),
        sa.Column("sender_id", sa.BigInteger),
        sa.Column("persona_id", sa.Integer),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("time", sa.DateTime, nullable=False, index=True),
        _build_foreign_key("casts", "recent_messages", "cast_id"),
        _build_foreign_key("people", "recent_messages", "persona_id"),
        sa.UniqueConstraint("chat_id", "message_id", name="uq_recent_messages_chat_id_message_id"),
        sa.Index("ix_recent_messages_chat_id_topic_id", "chat_id", "topic_id"),
    )
    op.create_table(
        "inbox",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("update_id", sa.BigInteger, nullable=False),
        sa.Column("chat_id", sa.BigInteger, nullable=False, index=True),
        sa.Column("payload", sa.Text),
        sa.UniqueConstraint("update_id", name="uq_inbox_update_id"),
    )
    op.create_table(
        "turns",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("chat_id", sa.BigInteger, nullable=False),
        sa.Column("topic_id", sa.Integer, nullable=False),
        sa.Column("cue", sa.Integer, nullable=False),
        sa.Column("update_id", sa.BigInteger, nullable=False),
        sa.Column("asker_id", sa.BigInteger),
        sa.Column("reply_to", sa.Integer),
        sa.Column("person_id", sa.Integer),
        sa.Column("due", sa.DateTime, nullable=False),
        sa.Column("latest", sa.DateTime, nullable=False),
        sa.UniqueConstraint(
            "chat_id", "topic_id", "asker_id", name="uq_turns_chat_id_topic_id_asker_id"
        ),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "outbox",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("chat_id", sa.BigInteger, nullable=False, index=True),
        sa.Column("topic_id", sa.Integer, nullable=False),
        sa.Column("reply_to", sa.Integer),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("label", sa.Text),
        sa.Column("cast_id", sa.Integer),
        sa.Column("persona_id", sa.Integer),
        sa.Column("buttons", sa.JSON, nullable=False),
        sa.Column("pause", sa.Float, nullable=False),
        sa.Column("time", sa.DateTime, nullable=False),
        sa.Column("sending", sa.Boolean, nullable=False),
        _build_foreign_key("casts", "outbox", "cast_id"),
        _build_foreign_key("people", "outbox", "persona_id"),
        sqlite_autoincrement=True,
    )
