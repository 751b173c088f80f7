from bot.store.tables import chats, erasure, games, history, live, memory
from bot.store.tables.base import metadata

__all__ = ["chats", "erasure", "games", "history", "live", "memory", "metadata"]
