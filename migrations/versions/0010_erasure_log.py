"""Add the erasure log, the senders that were trained on, and the private terms."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

# The second query finds members whose live import was removed: only their agreement remains.
INSERT_TRAINED_SENDERS = """INSERT OR IGNORE INTO trained_senders (sender_id, clean_version)
    SELECT sender_id, clean_version FROM live_imports JOIN messages ON chat = import_id
    WHERE position <= read_to
    UNION SELECT sender_id, 0 FROM agreements JOIN senders ON senders.id = sender_id
    WHERE import_id IS NULL"""
# Unhandled withdrawals become pending retrains.
INSERT_RETRAINS = """INSERT INTO relearnings (cast_id, clean_version)
    SELECT cast_id, min(clean_version) FROM live_imports JOIN imports ON imports.id = import_id
    WHERE withdrawals > 0 GROUP BY cast_id
    ON CONFLICT (cast_id) DO UPDATE SET clean_version = excluded.clean_version"""
LOG_FORGOTTEN_PEOPLE = """INSERT INTO erasure_log (kind, subject, time)
    SELECT 'person', json_object(
        'cast_key', casts.key, 'name', people.name, 'telegram_id', telegram_id, 'senders', json((
            SELECT json_group_array(json_array(senders.id, label, account)) FROM senders
            WHERE person_id = people.id
        ))
    ), datetime('now') FROM people JOIN casts ON casts.id = cast_id WHERE forgotten"""


def _build_key_column(table: str, column: str, parent: str) -> sa.Column[int]:
    reference = sa.ForeignKey(f"{parent}.id", name=f"fk_{table}_{column}", ondelete="CASCADE")
    return sa.Column(column, sa.Integer, reference, primary_key=True, nullable=False)


def upgrade() -> None:
    op.add_column("relearnings", sa.Column("recipe", sa.Text))
    op.add_column("relearnings", sa.Column("clean_version", sa.Integer))
    op.create_table(
        "erasure_counts",
        _build_key_column("erasure_counts", "cast_id", "casts"),
        sa.Column("count", sa.Integer, nullable=False),
    )
    op.create_table(
        "erasure_log",
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("subject", sa.Text, primary_key=True),
        sa.Column("time", sa.DateTime, nullable=False),
    )
    op.create_table(
        "trained_senders",
        _build_key_column("trained_senders", "sender_id", "senders"),
        sa.Column("clean_version", sa.Integer, nullable=False),
    )
    op.create_table("private_terms", sa.Column("term", sa.Text, primary_key=True))
    for statement in INSERT_TRAINED_SENDERS, INSERT_RETRAINS, LOG_FORGOTTEN_PEOPLE:
        op.execute(statement)
    op.drop_column("live_imports", "withdrawals")
