"""Add names and quotes to recent messages, and allow several pending turns per member."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("recent_messages", sa.Column("sender_name", sa.Text))
    op.add_column("recent_messages", sa.Column("reply_to", sa.Integer))
    op.add_column("recent_messages", sa.Column("continues", sa.Integer))
    op.add_column(
        "recent_messages",
        sa.Column("is_quote_only", sa.Boolean, nullable=False, server_default="0"),
    )
    with op.batch_alter_table("turns", table_kwargs={"sqlite_autoincrement": True}) as turns:
        turns.drop_constraint("uq_turns_chat_id_topic_id_asker_id")
    op.create_index("ix_turns_chat_id_topic_id", "turns", ["chat_id", "topic_id"])
