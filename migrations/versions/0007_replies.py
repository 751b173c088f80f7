"""Store what a message replies to, and the id that a chat has in its app.

Also reverse the Discord chats that earlier releases stored newest first.
"""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

# A chat is newest first if over two thirds of the nonzero steps between its times are negative.
REVERSE_DESCENDING_CHATS = """UPDATE messages SET position = -position WHERE chat IN (
    SELECT chat FROM (
        SELECT chat, time - lag(time) OVER (PARTITION BY chat ORDER BY position, id) AS step
        FROM messages WHERE chat IN (SELECT chat FROM imports WHERE app = 'Discord')
    )
    GROUP BY chat HAVING sum(step < 0) > 2 * sum(step > 0)
)"""


def _build_reference_column(column: str, parent: str) -> sa.Column[int]:
    reference = sa.ForeignKey(f"{parent}.id", name=f"fk_replies_{column}", ondelete="CASCADE")
    return sa.Column(column, sa.Integer, reference, nullable=False)


def upgrade() -> None:
    op.add_column("imports", sa.Column("source_id", sa.Text))
    op.create_table(
        "replies",
        _build_reference_column("message_id", "messages"),
        _build_reference_column("import_id", "imports"),
        _build_reference_column("target_id", "messages"),
        sa.PrimaryKeyConstraint("message_id", "import_id"),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_replies_import_id", "replies", ["import_id"])
    op.create_index("ix_replies_target_id", "replies", ["target_id"])
    op.execute(REVERSE_DESCENDING_CHATS)
