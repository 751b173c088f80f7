"""The state of the fake server, shared by the test threads and the server thread under one lock."""

import copy
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from tests.support.fake_telegram.errors import ApiError, Json
from tests.support.fake_telegram.files import FileStore
from tests.support.fake_telegram.flood_control import FloodControl
from tests.support.fake_telegram.response_validation import find_schema_errors
from tests.support.fake_telegram.updates import UpdateQueue
from tests.support.fake_telegram.users import User

if TYPE_CHECKING:
    from tests.support.fake_telegram.chat import Chat

T = TypeVar("T")


class ServerState:
    def __init__(self, privacy_mode: bool, rates: FloodControl | None) -> None:
        self.lock = threading.Condition()
        self.bot = User(7_000_000_001, "Soundalike", username="soundalike_test_bot", is_bot=True)
        self.token = f"{self.bot.id}:loopback-only-not-a-real-token-0000"
        self.revoked = False
        self.privacy_mode = privacy_mode
        self.rates = rates
        self.users: dict[int, User] = {}
        self.chats: dict[int, Chat] = {}
        self.files = FileStore()
        self.updates = UpdateQueue()
        # Callback query id -> the bot's answer text, or None while unanswered.
        self.callback_answers: dict[str, str | None] = {}
        self.webhook = ""
        self.clock_offset = 0  # server clock minus local clock, in seconds
        self.violations: list[str] = []
        # The next three are keyed by lowercase method name.
        self.calls: dict[str, list[Json]] = defaultdict(list)
        self.injected_errors: dict[str, deque[ApiError]] = defaultdict(deque)
        self.pending_drops: dict[str, int] = defaultdict(int)
        self.wake_poll: Callable[[], Any] = lambda: None
        self._last_id = 5_000_000_000  # real ids no longer fit in 32 bits

    def get_time(self) -> int:
        return int(time.time()) + self.clock_offset

    def allocate_id(self) -> int:
        self._last_id += 1
        return self._last_id

    def emit_update(self, kind: str, payload: Json) -> None:
        # allowed_updates filters updates as they arise, not as they are fetched.
        if self.updates.is_allowed(kind):
            self.validate_schema("Update", self.updates.add_update({kind: copy.deepcopy(payload)}))
            self.wake_poll()

    def validate_schema(self, type_name: str, value: Any) -> None:
        self.violations += [f"emitted {error}" for error in find_schema_errors(type_name, value)]

    def apply_rate_limit(self, chat_id: int) -> None:
        if self.rates:
            self.rates.consume_send_quota(chat_id)

    def wait_until(
        self, predicate: Callable[[], T], timeout: float, format_error: Callable[[], str]
    ) -> T:
        deadline = time.monotonic() + timeout
        while True:
            value = predicate()
            if value:
                return value
            with self.lock:
                if time.monotonic() >= deadline:
                    raise AssertionError(f"after {timeout} s, {format_error()}")
                # Poll, because `predicate` can depend on state that does not notify the lock.
                self.lock.wait(0.05)
