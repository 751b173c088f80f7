"""Add the sentences that were deleted from profiles."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    message_key = sa.ForeignKey(
        "messages.id", name="fk_profile_exclusions_message_id", ondelete="CASCADE"
    )
    op.create_table(
        "profile_exclusions",
        sa.Column("message_id", sa.Integer, message_key, nullable=False),
        sa.Column("sentence_index", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("message_id", "sentence_index"),
    )
