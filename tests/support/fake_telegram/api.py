"""The test-facing API: simulates users, records the calls of the bot and injects faults."""

import copy
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Self, TypeVar

from tests.support.fake_telegram.errors import ApiError, Json
from tests.support.fake_telegram.flood_control import FloodControl
from tests.support.fake_telegram.group import GroupChat
from tests.support.fake_telegram.private_chat import PrivateChat
from tests.support.fake_telegram.request_validation import SPEC_PATH, load_spec
from tests.support.fake_telegram.response_validation import get_type_adapter
from tests.support.fake_telegram.server import HttpServer
from tests.support.fake_telegram.state import ServerState
from tests.support.fake_telegram.users import User

T = TypeVar("T")


class FakeBotApi:
    """A synchronous, thread-safe fake Telegram server, used as a context manager.

    Exiting the `with` block raises AssertionError if `violations` is not empty.
    """

    url: str

    def __init__(
        self,
        privacy_mode: bool = True,
        rate_limits: bool = True,
        *,
        rate_clock: Callable[[], float] = time.monotonic,
        spec_path: Path = SPEC_PATH,
    ) -> None:
        self._state = ServerState(privacy_mode, FloodControl(rate_clock) if rate_limits else None)
        self._spec = load_spec(spec_path)
        self.token = self._state.token
        self.username = self._state.bot.username
        self.bot_id = self._state.bot.id
        self.violations = self._state.violations
        self.rate_limits = rate_limits

    def __enter__(self) -> Self:
        # Import aiogram now, so that the import does not delay the bot's first request.
        get_type_adapter("Update")
        self._server = HttpServer(self._state, self._spec)
        self.url = self._server.start()
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        self._server.stop()
        # Raise even if the block failed, because a violation is often the cause.
        if self.violations and exception_type is not KeyboardInterrupt:
            raise AssertionError(
                "\n".join(["Bot API violations:", *dict.fromkeys(self.violations)])
            )

    def create_telegram_user(
        self,
        first_name: str,
        id: int | None = None,
        last_name: str | None = None,
        is_bot: bool = False,
        username: str | None = None,
    ) -> User:
        with self._state.lock:
            user = User(
                id=id or self._state.allocate_id(),
                first_name=first_name,
                last_name=last_name,
                username=username,
                is_bot=is_bot,
            )
            if user.id in self._state.users:
                raise ValueError(f"user id {user.id} already exists")
            self._state.users[user.id] = user
            PrivateChat(self._state, user)
            return user

    def get_private_chat(self, user: User) -> PrivateChat:
        return self._state.chats[user.id]

    def create_group_chat(
        self,
        title: str,
        members: Iterable[User] = (),
        forum: bool = False,
        bot_is_admin: bool = False,
        admins: Iterable[User] = (),
        supergroup: bool = False,
    ) -> GroupChat:
        """Create a group and add the bot to it.

        `admins[0]` is the creator and adds the bot. If `admins` is empty, `members[0]` adds it.
        """
        members, admins = list(members), list(admins)
        if not members and not admins:
            raise ValueError("members and admins are both empty, so no user can add the bot")
        with self._state.lock:
            group = GroupChat(self._state, title, supergroup=supergroup, forum=forum)
            group.statuses |= {user.id: "member" for user in members}
            group.statuses |= {user.id: "administrator" for user in admins}
            group.statuses |= {user.id: "creator" for user in admins[:1]}
            group.add_bot((admins + members)[0], bot_is_admin)
            return group

    def get_api_calls(self, method: str) -> list[Json]:
        """Return the parameters of every authenticated call to `method`, even if rejected."""
        with self._state.lock:
            return copy.deepcopy(self._state.calls[method.lower()])

    def wait_until(self, predicate: Callable[[], T], timeout: float = 20) -> T:
        return self._state.wait_until(predicate, timeout, lambda: f"{predicate} is still false")

    def wait_for_update_confirmation(self, timeout: float = 20) -> None:
        with self._state.lock:
            awaited_ids = set(self._get_pending_ids())
            self._state.wait_until(
                lambda: awaited_ids.isdisjoint(self._get_pending_ids()),
                timeout,
                lambda: f"these updates are unconfirmed: {self._get_pending_ids()}",
            )

    def push_update(self, raw_update: Json) -> int:
        """Enqueue `raw_update` without validation and return its update id.

        If it has an `update_id`, subsequent ids continue from that value.
        """
        with self._state.lock:
            update = self._state.updates.add_update(copy.deepcopy(raw_update))
            self._state.wake_poll()
            return update["update_id"]

    def redeliver_updates(self) -> None:
        """Deliver all previously delivered updates again, regardless of the bot's offset."""
        with self._state.lock:
            self._state.updates.requeue_delivered()
            self._state.wake_poll()

    def inject_api_error(
        self,
        method: str,
        status: int,
        description: str,
        parameters: Json | None = None,
        times: int = 1,
    ) -> None:
        """Reject the next `times` calls to `method` without executing them.

        `description` is sent verbatim.
        """
        with self._state.lock:
            errors = (ApiError(status, description, parameters) for _ in range(times))
            self._state.injected_errors[method.lower()].extend(errors)
            self._state.wake_poll()

    def clear_api_errors(self, method: str) -> None:
        with self._state.lock:
            self._state.injected_errors[method.lower()].clear()

    def drop_response(self, method: str, times: int = 1) -> None:
        """Execute the next `times` successful calls to `method`, then abort their connections."""
        with self._state.lock:
            self._state.pending_drops[method.lower()] += times

    def set_local_file_directory(self, directory: Path | None) -> None:
        """Emulate a self-hosted server: serve files of any size as paths in `directory`.

        None restores download URLs.
        """
        with self._state.lock:
            self._state.files.local_directory = directory

    def set_server_clock_offset(self, seconds_ahead: int) -> None:
        self._state.clock_offset = seconds_ahead

    def revoke_token(self) -> None:
        with self._state.lock:
            self._state.revoked = True
            self._state.wake_poll()

    def _get_pending_ids(self) -> list[int]:
        return [update["update_id"] for update in self._state.updates.pending]
