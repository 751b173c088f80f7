"""In-memory copy of a cast's history for retrieval: redacted, and without hidden people."""

import asyncio
import zlib
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Self

import numpy as np

from bot.epoch import to_datetime
from bot.store.casts import Cast
from bot.store.database import Database
from bot.store.memories import HistoryState, StoredMessage, read_messages
from lm.memory.index import BoolArray, MemoryIndex, unpack_embeddings
from lm.memory.primer import choose_primer
from lm.redaction import Redactor
from lm.schema import Message


def compute_checksum(encoder: str | None, text: str) -> int:
    """Return the CRC-32 that identifies the embedding of the redacted `text` by `encoder`.

    A change of encoder, private terms or redaction rules invalidates the stored vector.
    """
    return zlib.crc32(f"{encoder}\n{text}".encode())


class HistoryCache:
    @classmethod
    async def load_from_database(
        cls, db: Database, cast: Cast, private_terms: Sequence[str]
    ) -> Self:
        state, rows = await read_messages(db, cast)
        return await asyncio.to_thread(cls, state, rows, private_terms)

    def __init__(
        self, state: HistoryState, rows: list[StoredMessage], private_terms: Sequence[str]
    ):
        self.state = state
        self.messages: list[Message] = []
        person_by_sender = {
            sender: person for sender, _, person, hidden in state.senders if not hidden
        }
        texts = Redactor(private_terms).redact_all([row.text for row in rows])
        included_rows = []
        previous_chat = None
        for row, text in zip(rows, texts, strict=True):
            if row.sender_id not in person_by_sender or not text:
                # Start a new conversation, so a reply is not paired with the wrong message.
                previous_chat = None
                continue
            time = None if row.time is None else to_datetime(row.time)
            opens = row.opens or row.chat != previous_chat
            self.messages.append(Message(person_by_sender[row.sender_id], text, time, opens))
            included_rows.append(row)
            previous_chat = row.chat
        self.message_ids = [row.id for row in included_rows]
        self._chat_ids = np.array([row.chat for row in included_rows], dtype=np.int64)
        self._stored_vectors = [(row.checksum, row.vector) for row in included_rows]
        self._primers: dict[tuple[frozenset[int], tuple[int, ...]], list[Message]] = {}

    def get_valid_vectors(self, encoder: str | None) -> list[bytes | None]:
        return [
            vector if stored_checksum == compute_checksum(encoder, message.text) else None
            for message, (stored_checksum, vector) in zip(
                self.messages, self._stored_vectors, strict=True
            )
        ]

    @cached_property
    def index(self) -> MemoryIndex:
        vectors = self.get_valid_vectors(self.state.encoder)
        vector_size = max(map(len, filter(None, vectors)), default=0)
        if not vector_size:
            return MemoryIndex(self.messages)
        zero_vector = bytes(vector_size)
        return MemoryIndex(
            self.messages, unpack_embeddings([vector or zero_vector for vector in vectors])
        )

    def get_circle_mask(self, circle: Collection[int]) -> BoolArray:
        return np.isin(self._chat_ids, list(circle))

    def get_primer(self, circle: frozenset[int], personas: tuple[int, ...]) -> list[Message]:
        key = (circle, personas)
        if key not in self._primers:
            self._primers[key] = choose_primer(self.index, self.get_circle_mask(circle), personas)
        return self._primers[key]
