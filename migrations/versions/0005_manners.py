"""Add queue priorities, multi-persona turns, the `answers` columns and the `nicknames` table."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("inbox", sa.Column("kind", sa.Integer, nullable=False, server_default="1"))
    op.add_column("outbox", sa.Column("urgent", sa.Boolean, nullable=False, server_default="0"))
    op.add_column("outbox", sa.Column("answers", sa.Integer))
    op.add_column("recent_messages", sa.Column("answers", sa.Integer))
    op.add_column("turns", sa.Column("person_ids", sa.JSON))
    op.execute("UPDATE turns SET person_ids = json_array(person_id) WHERE person_id IS NOT NULL")
    op.execute("ALTER TABLE turns DROP COLUMN person_id")
    op.create_table(
        "nicknames",
        sa.Column("person_id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.ForeignKeyConstraint(
            ["person_id"], ["people.id"], name="fk_nicknames_person_id", ondelete="CASCADE"
        ),
    )
    # Backfill former names: a person's first label was their name before any rename.
    op.execute(
        "INSERT INTO nicknames SELECT people.id, label FROM people JOIN senders ON senders.id = "
        "(SELECT min(id) FROM senders WHERE person_id = people.id) "
        "WHERE NOT forgotten AND label != name"
    )
    op.execute(
        "CREATE TRIGGER keep_former_name AFTER UPDATE OF name ON people "
        "WHEN NOT new.forgotten AND new.name != old.name BEGIN "
        "DELETE FROM nicknames WHERE person_id = new.id AND name IN (old.name, new.name); "
        "INSERT INTO nicknames VALUES (new.id, old.name); END"
    )
    op.execute(
        "CREATE TRIGGER forget_nicknames AFTER UPDATE OF forgotten ON people WHEN new.forgotten "
        "BEGIN DELETE FROM nicknames WHERE person_id = new.id; END"
    )
