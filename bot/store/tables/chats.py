"""Tables for the Telegram chats that the bot serves, and for its message queues."""

from sqlalchemy import (
    JSON,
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
)

from bot.store.tables.base import metadata

# `topic_id` is 0 outside forum topics. Times are UTC.

# The user who opened the one-time link. Ignored if the config sets `admins`.
claimed_admins = Table("claimed_admins", metadata, Column("user_id", BigInteger, primary_key=True))

# Access requests sent to the admins: at most one per chat.
requests = Table(
    "requests",
    metadata,
    Column("id", Integer, primary_key=True),  # used in callback data, as a chat id can change
    Column("chat_id", BigInteger, nullable=False, unique=True),
    Column("denied", Boolean, nullable=False),
    sqlite_autoincrement=True,
)

allowed_chats = Table(
    "allowed_chats",
    metadata,
    Column("chat_id", BigInteger, primary_key=True),
    Column("topic_id", Integer, primary_key=True),  # 0 is the fallback for topics without a row
    Column("cast_id", ForeignKey("casts.id", ondelete="CASCADE"), nullable=False),
)

chosen_personas = Table(
    "chosen_personas",
    metadata,
    Column("chat_id", BigInteger, primary_key=True),
    Column("topic_id", Integer, primary_key=True),
    Column("person_id", ForeignKey("people.id", ondelete="CASCADE"), nullable=False),
)

nicknames = Table(
    "nicknames",
    metadata,
    Column("person_id", ForeignKey("people.id", ondelete="CASCADE"), primary_key=True),
    Column("name", Text, primary_key=True),
)

# Chat settings from /chime, /mute, /game and /learn. They apply to all topics of a group.
manners = Table(
    "manners",
    metadata,
    Column("chat_id", BigInteger, primary_key=True),
    Column("chime_percent", Integer),
    Column("chimed_at", DateTime),
    Column("muted_until", DateTime),
    # The cast id for which an admin enabled games or /learn. Rebinding the chat invalidates it.
    Column("plays_with", Integer),
    Column("learns_for", Integer),
)

recent_messages = Table(
    "recent_messages",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("cast_id", ForeignKey("casts.id", ondelete="CASCADE"), nullable=False),
    Column("chat_id", BigInteger, nullable=False),
    Column("topic_id", Integer, nullable=False),
    Column("message_id", Integer),  # null after an upgrade to a supergroup
    Column("sender_id", BigInteger),  # null on the bot's messages
    Column("persona_id", ForeignKey("people.id", ondelete="CASCADE")),  # only on the bot's
    Column("text", Text, nullable=False),
    Column("time", DateTime, nullable=False, index=True),
    Column("answers", Integer),  # on the bot's messages: id of the message being answered
    Column("sender_name", Text),  # the sender's first name in Telegram
    Column("reply_to", Integer),  # on members' messages: id of the quoted message
    Column("continues", Integer),  # id of the trigger during whose debounce its sender wrote this
    Column("is_quote_only", Boolean, nullable=False, server_default="0"),  # not in the context
    UniqueConstraint("chat_id", "message_id"),
    Index(None, "chat_id", "topic_id"),
)

inbox = Table(
    "inbox",
    metadata,
    Column("id", Integer, primary_key=True),  # arrival order; update ids are not monotonic
    Column("update_id", BigInteger, nullable=False, unique=True),
    Column("chat_id", BigInteger, nullable=False, index=True),
    Column("payload", Text),  # null once handled; kept while Telegram may redeliver it
    Column("kind", Integer, nullable=False, server_default="1"),
)

turns = Table(
    "turns",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("chat_id", BigInteger, nullable=False),
    Column("topic_id", Integer, nullable=False),
    Column("cue", Integer, nullable=False),
    Column("update_id", BigInteger, nullable=False),  # the last update that triggered the turn
    Column("asker_id", BigInteger),  # null in a scene
    Column("reply_to", Integer),
    Column("person_ids", JSON(none_as_null=True)),  # the requested speakers
    Column("due", DateTime, nullable=False),
    Column("latest", DateTime, nullable=False),  # upper bound for `due`
    Index(None, "chat_id", "topic_id"),
    sqlite_autoincrement=True,
)

outbox = Table(
    "outbox",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("chat_id", BigInteger, nullable=False, index=True),
    Column("topic_id", Integer, nullable=False),
    Column("reply_to", Integer),
    Column("text", Text, nullable=False),
    Column("label", Text),  # displayed before the text; not included in the context
    Column("cast_id", ForeignKey("casts.id", ondelete="CASCADE")),
    Column("persona_id", ForeignKey("people.id", ondelete="CASCADE")),
    Column("buttons", JSON, nullable=False),
    Column("pause", Float, nullable=False),  # typing delay in seconds
    Column("time", DateTime, nullable=False),
    Column("sending", Boolean, nullable=False),
    Column("urgent", Boolean, nullable=False, server_default="0"),
    Column("answers", Integer),  # as in `recent_messages`
    sqlite_autoincrement=True,
)
