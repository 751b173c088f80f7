"""A fake Bot API server on loopback that enforces Telegram's limits."""

from tests.support.fake_telegram.api import FakeBotApi
from tests.support.fake_telegram.chat import Chat
from tests.support.fake_telegram.group import GroupChat
from tests.support.fake_telegram.private_chat import PrivateChat
from tests.support.fake_telegram.users import User

__all__ = ["Chat", "FakeBotApi", "GroupChat", "PrivateChat", "User"]
