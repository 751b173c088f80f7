"""A private chat between one user and the bot."""

from tests.support.fake_telegram.chat import Chat
from tests.support.fake_telegram.errors import make_forbidden_error
from tests.support.fake_telegram.state import ServerState
from tests.support.fake_telegram.users import User


class PrivateChat(Chat):
    def __init__(self, state: ServerState, user: User) -> None:
        fields = user.to_dict() | {"type": "private"}
        del fields["is_bot"]
        super().__init__(state, fields)
        self.user = user
        self.started = False
        self.statuses[user.id] = "member"

    def block_bot(self) -> None:
        """Block the bot until the user sends another message."""
        with self._state.lock:
            self._set_bot_status(self.user, "kicked")

    def check_access(self) -> None:
        if self._is_blocked():
            raise make_forbidden_error("bot was blocked by the user")
        if not self.started:
            raise make_forbidden_error("bot can't initiate conversation with a user")

    def _prepare_sender(self, user: User) -> None:
        if user.id != self.id:
            raise ValueError(f"{user.first_name} is not in {self.user.first_name}'s private chat")
        if self._is_blocked():
            self._set_bot_status(user, "member")
        self.started = True

    def _is_blocked(self) -> bool:
        return self.statuses[self._state.bot.id] == "kicked"
