"""Store each chat's circle, which was inferred from the number of imported chats if it had none."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

REMOVED_CHAT_ID = 0  # stands for imported chats that were removed before this revision
_SELECT_CHATS = sa.text(
    "SELECT chat, max(app = '/learn'), coalesce(max(read_to), 1) > 0 FROM imports "
    "LEFT JOIN live_imports ON import_id = id "
    "WHERE cast_id = :cast AND complete AND NOT provisional GROUP BY chat"
)
_SELECT_REMOVED_SENDER = sa.text(
    "SELECT 1 FROM senders JOIN people ON people.id = person_id "
    "WHERE cast_id = :cast AND import_id IS NULL"
)
_INSERT_BOUND_CHATS = sa.text(
    "INSERT OR IGNORE INTO circles (cast_id, chat_id, imported_chats, awaits_import) "
    "SELECT cast_id, chat_id, :chats, :awaits FROM allowed_chats WHERE cast_id = :cast"
)
_INSERT_OWNER = sa.text(
    "INSERT INTO circles (cast_id, chat_id, imported_chats) VALUES (:cast, 0, :chats)"
)
_INSERT_SOURCES = sa.text("INSERT INTO version_sources VALUES (:cast, 0, :chats)")


def upgrade() -> None:
    op.add_column("circles", sa.Column("personas", sa.JSON, nullable=False, server_default="[]"))
    op.add_column(
        "circles", sa.Column("awaits_import", sa.Boolean, nullable=False, server_default="0")
    )
    cast_key = sa.ForeignKey("casts.id", name="fk_version_sources_cast_id", ondelete="CASCADE")
    op.create_table(
        "version_sources",
        sa.Column("cast_id", sa.Integer, cast_key, primary_key=True, nullable=False),
        sa.Column("version", sa.Integer, primary_key=True, nullable=False),
        sa.Column("imported_chats", sa.JSON, nullable=False),
    )
    connection = op.get_bind()
    for cast_id in connection.scalars(sa.text("SELECT id FROM casts")).all():
        _store_grants(connection, cast_id)


def _store_grants(connection: sa.Connection, cast_id: int) -> None:
    chats = connection.execute(_SELECT_CHATS, {"cast": cast_id}).all()
    chat_ids = [chat_id for chat_id, _, _ in chats]
    exported_ids = [chat_id for chat_id, is_live, _ in chats if not is_live]
    trained_ids = [chat_id for chat_id, _, was_read in chats if was_read]
    if not chats and connection.scalar(_SELECT_REMOVED_SENDER, {"cast": cast_id}):
        chat_ids = trained_ids = [REMOVED_CHAT_ID]
    default_ids = chat_ids if len(chat_ids) == 1 else []
    # In the terminal, live imports did not end the default of a single exported chat.
    owner_ids = exported_ids if len(exported_ids) == 1 else default_ids
    for statement, ids in (
        (_INSERT_BOUND_CHATS, default_ids),
        (_INSERT_OWNER, owner_ids),
        (_INSERT_SOURCES, trained_ids),
    ):
        values = {"cast": cast_id, "chats": json.dumps(ids), "awaits": not chat_ids}
        connection.execute(statement, values)
