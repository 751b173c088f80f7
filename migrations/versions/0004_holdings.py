"""Create `holdings` (every import that contains a message) and `erasures` (pending VACUUM)."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

# Earlier schemas did not record overlaps, so each import is assumed to contain every message that
# it could have. An import that extends a chat may also cover an earlier chat inside a gap of it.
INSERT_IMPORT_PARTS = """
WITH periods AS (SELECT chat, min(time) AS first, max(time) AS last FROM messages GROUP BY chat)
INSERT INTO imports (cast_id, chat, complete, app, title, time, added, last_message_time,
    dates_guessed, provisional, part_of)
SELECT later.cast_id, periods.chat, 1, later.app, later.title, later.time, 0,
    later.last_message_time, later.dates_guessed, later.provisional, later.id
FROM imports AS later JOIN periods ON periods.chat != later.chat
WHERE later.complete AND later.id != later.chat
    AND EXISTS (
        SELECT 1 FROM imports AS earlier
        JOIN senders AS old_sender ON old_sender.import_id = earlier.id
        JOIN senders AS new_sender ON new_sender.import_id = later.id
            AND new_sender.person_id = old_sender.person_id
        WHERE earlier.chat = periods.chat AND earlier.id < later.id
        GROUP BY earlier.chat HAVING count(DISTINCT new_sender.person_id) > 1)
    AND NOT EXISTS (
        SELECT 1 FROM messages
        WHERE chat = later.chat AND time BETWEEN first + 86400 AND last - 86400)
"""
FROM_EARLIER_SENDERS = """
FROM imports AS later
JOIN imports AS earlier ON earlier.chat = later.chat
    AND earlier.id < coalesce(later.part_of, later.id) AND earlier.complete AND later.complete
JOIN senders AS old_sender ON old_sender.import_id = earlier.id
"""
SELECT_LATER_SENDER = (
    "SELECT min(id) FROM senders WHERE import_id = later.id AND person_id = old_sender.person_id"
)
INSERT_MISSING_SENDERS = f"""
INSERT INTO senders (import_id, person_id, label, account)
SELECT later.id, old_sender.person_id, old_sender.label, old_sender.account
{FROM_EARLIER_SENDERS}
WHERE ({SELECT_LATER_SENDER}) IS NULL GROUP BY later.id, old_sender.person_id
"""
INSERT_HOLDINGS = f"""
WITH sender_pairs AS MATERIALIZED (
    SELECT old_sender.id AS earlier_id, ({SELECT_LATER_SENDER}) AS later_id
    {FROM_EARLIER_SENDERS})
INSERT INTO holdings (message_id, sender_id)
SELECT messages.id, later_id FROM sender_pairs JOIN messages ON messages.sender_id = earlier_id
"""


def upgrade() -> None:
    for column in (
        sa.Column("mends_dates", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("fingerprint", sa.Text),
        sa.Column("part_of", sa.Integer),
    ):
        op.add_column("imports", column)
    op.create_table(
        "holdings",
        sa.Column("message_id", sa.Integer, primary_key=True),
        sa.Column("sender_id", sa.Integer, primary_key=True, index=True),
        sa.Column("digest", sa.BigInteger),
        sa.Column("text", sa.Text),
        *(
            sa.ForeignKeyConstraint(
                [f"{entity}_id"],
                [f"{entity}s.id"],
                name=f"fk_holdings_{entity}_id",
                ondelete="CASCADE",
            )
            for entity in ("message", "sender")
        ),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "erasures", sa.Column("id", sa.Integer, primary_key=True), sqlite_autoincrement=True
    )
    for statement in INSERT_IMPORT_PARTS, INSERT_MISSING_SENDERS, INSERT_HOLDINGS:
        op.execute(statement)
    op.execute("INSERT INTO erasures SELECT min(id) FROM people WHERE forgotten HAVING count(*)")
