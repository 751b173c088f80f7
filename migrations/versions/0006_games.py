"""Create the tables for games and for /learn."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def _build_reference_column(
    table: str, column: str, parent: str, primary_key: bool = False
) -> sa.Column[int]:
    reference = sa.ForeignKey(f"{parent}.id", name=f"fk_{table}_{column}", ondelete="CASCADE")
    return sa.Column(column, sa.Integer, reference, primary_key=primary_key, nullable=False)


def upgrade() -> None:
    op.add_column("manners", sa.Column("plays_with", sa.Integer))
    op.add_column("manners", sa.Column("learns_for", sa.Integer))
    op.create_table(
        "rounds",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("chat_id", sa.BigInteger, nullable=False),
        sa.Column("topic_id", sa.Integer, nullable=False),
        _build_reference_column("rounds", "person_id", "people"),
        sa.Column("game", sa.Integer, nullable=False),
        sa.Column("answer", sa.Integer, nullable=False),
        sa.Column("is_open", sa.Boolean, nullable=False),
        sa.UniqueConstraint("chat_id", "topic_id", name="uq_rounds_chat_id_topic_id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "guesses",
        _build_reference_column("guesses", "round_id", "rounds", primary_key=True),
        sa.Column("user_id", sa.BigInteger, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("is_right", sa.Boolean, nullable=False),
    )
    op.create_table(
        "scores",
        sa.Column("chat_id", sa.BigInteger, primary_key=True),
        _build_reference_column("scores", "cast_id", "casts", primary_key=True),
        sa.Column("user_id", sa.BigInteger, primary_key=True),
        sa.Column("game", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("points", sa.Integer, nullable=False),
        sa.Column("guesses", sa.Integer, nullable=False),
    )
    op.create_table(
        "live_imports",
        _build_reference_column("live_imports", "import_id", "imports", primary_key=True),
        sa.Column("chat_id", sa.BigInteger, nullable=False),
        sa.Column("clean_version", sa.Integer, nullable=False),
        sa.Column("read_to", sa.Float, nullable=False, server_default="0"),
        sa.Column("trained_to", sa.Float, nullable=False, server_default="0"),
        sa.Column("withdrawals", sa.Integer, nullable=False, server_default="0"),
        sa.Column("rests_until", sa.DateTime),
    )
    op.create_table(
        "agreements",
        sa.Column("chat_id", sa.BigInteger, primary_key=True),
        sa.Column("user_id", sa.BigInteger, primary_key=True),
        _build_reference_column("agreements", "sender_id", "senders"),
    )
