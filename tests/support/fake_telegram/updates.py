"""The update queue that getUpdates reads."""

from tests.support.fake_telegram.errors import Json

OPT_IN_KINDS = {"chat_member", "message_reaction", "message_reaction_count"}


class UpdateQueue:
    def __init__(self) -> None:
        self.pending: list[Json] = []
        self.allowed: list[str] = []
        self._delivered: dict[int, Json] = {}
        self._redelivery_ids: set[int] = set()
        self._next_id = 700_000_001

    def is_allowed(self, kind: str) -> bool:
        return kind in self.allowed if self.allowed else kind not in OPT_IN_KINDS

    def add_update(self, fields: Json) -> Json:
        update = {"update_id": self._next_id} | fields
        self._next_id = update["update_id"] + 1
        self.pending.append(update)
        return update

    def confirm_offset(self, offset: int) -> None:
        if offset < 0:
            del self.pending[:offset]
        # Ignore an offset far above the last id: it predates a random reset of the update ids.
        elif offset <= self._next_id + 10:
            self.pending = [
                update
                for update in self.pending
                if update["update_id"] >= offset or update["update_id"] in self._redelivery_ids
            ]

    def deliver_batch(self, limit: int) -> list[Json]:
        batch = self.pending[:limit]
        for update in batch:
            self._delivered[update["update_id"]] = update
            self._redelivery_ids.discard(update["update_id"])
        return batch

    def requeue_delivered(self) -> None:
        undelivered = [
            update for update in self.pending if update["update_id"] not in self._delivered
        ]
        self.pending = [*self._delivered.values(), *undelivered]
        # Protect these ids from confirmation until they are redelivered. Otherwise a running bot's
        # next offset could discard them, and a deduplication test would pass without any
        # duplicates.
        self._redelivery_ids = set(self._delivered)
