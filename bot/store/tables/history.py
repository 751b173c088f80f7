"""Tables for a cast's imported history and its people.

A message references a sender (a label in one import), and a sender references a person. A merge or
rename therefore updates no message row, and one short transaction makes a whole import visible.
`holdings` lists the other imports that contain a message; one inherits it if its import is removed.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Float,
    ForeignKey,
    Index,
    Integer,
    Table,
    Text,
    UniqueConstraint,
    false,
)

from bot.store.tables.base import metadata

people = Table(
    "people",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("cast_id", ForeignKey("casts.id", ondelete="CASCADE"), nullable=False),
    Column("name", Text, nullable=False),
    Column("telegram_id", BigInteger),
    Column("excluded", Boolean, nullable=False, server_default=false()),
    Column("forgotten", Boolean, nullable=False, server_default=false()),  # implies `excluded`
    UniqueConstraint("cast_id", "name"),
    sqlite_autoincrement=True,  # ids are never reused: versions refer to people by id
)

# One row per chat in an export.
imports = Table(
    "imports",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("cast_id", ForeignKey("casts.id", ondelete="CASCADE"), nullable=False),
    Column("chat", Integer, nullable=False),  # the id of the first import of the same chat
    Column("complete", Boolean, nullable=False),  # false while being written or removed
    Column("app", Text, nullable=False),
    Column("title", Text, nullable=False),
    Column("time", DateTime, nullable=False),  # UTC
    Column("added", Integer, nullable=False),
    Column("last_message_time", DateTime),
    Column("dates_guessed", Boolean, nullable=False),
    # Unconfirmed, as in a /retrain preview. Excluded from training until consent is confirmed.
    Column("provisional", Boolean, nullable=False, server_default=false()),
    # If true, confirming this import swaps day and month in the chat's earlier imports.
    Column("mends_dates", Boolean, nullable=False, server_default=false()),
    Column("fingerprint", Text),  # content hash, to detect an identical export
    # An export that overlaps several stored chats has one row for each. This is the first row's id.
    Column("part_of", Integer),
    Column("source_id", Text),  # the chat's id in its app; see `ExportedChat.source_id`
    sqlite_autoincrement=True,
)

senders = Table(
    "senders",
    metadata,
    Column("id", Integer, primary_key=True),
    # Null after the import is removed; the row remains so that the label maps to the same person.
    Column("import_id", ForeignKey("imports.id", ondelete="CASCADE"), index=True),
    Column("person_id", ForeignKey("people.id", ondelete="CASCADE"), index=True),  # null if staged
    Column("label", Text, nullable=False),
    Column("account", Text),  # "app:id"
    sqlite_autoincrement=True,
)

messages = Table(
    "messages",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("sender_id", ForeignKey("senders.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("chat", Integer, nullable=False),
    Column("position", Float, nullable=False),  # sort key; fractional, to allow insertion
    Column("time", BigInteger),  # the chat's local time, in seconds since 1970
    Column("opens", Boolean, nullable=False),
    Column("digest", BigInteger, nullable=False),  # text hash, for matching in later exports
    Column("text", Text, nullable=False),
    Index(None, "chat", "position"),
)

# Additional imports that contain a message. `digest` and `text` are null unless the text differs
# from the row in `messages`. `text` is also set if this import has a different author for it.
holdings = Table(
    "holdings",
    metadata,
    Column("message_id", ForeignKey("messages.id", ondelete="CASCADE"), primary_key=True),
    Column("sender_id", ForeignKey("senders.id", ondelete="CASCADE"), primary_key=True, index=True),
    Column("digest", BigInteger),
    Column("text", Text),
    sqlite_with_rowid=False,
)

# The message that a message replies to, according to one import. Both are in the same chat. It is
# a reference and not a copy, so erasing the target's text also erases the quote.
replies = Table(
    "replies",
    metadata,
    Column("message_id", ForeignKey("messages.id", ondelete="CASCADE"), primary_key=True),
    Column("import_id", ForeignKey("imports.id", ondelete="CASCADE"), primary_key=True, index=True),
    Column("target_id", ForeignKey("messages.id", ondelete="CASCADE"), nullable=False, index=True),
    sqlite_with_rowid=False,
)

# The Telegram bot accounts that this installation has used. Their messages are never imported.
own_bots = Table(
    "own_bots",
    metadata,
    Column("telegram_id", BigInteger, primary_key=True),
    Column("name", Text, primary_key=True),
)
