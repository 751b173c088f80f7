"""Writes the new and shared messages of exported chats as incomplete, invisible imports."""

import asyncio
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import batched, chain
from typing import Any

import numpy as np

from bot.epoch import NO_TIME
from bot.importer.chat_identity import StoredNames, compare_metadata
from bot.importer.commit import StagedChat, load_person_registry
from bot.importer.fingerprint import ChatFingerprint, IntArray
from bot.importer.plan import ChatOverlap, ImportPlan, StoredChat, plan_import
from bot.importer.readers import ExportedChat
from bot.importer.readers.replies import find_reply_targets
from bot.importer.readers.summary import describe_chat
from bot.names import normalize_name
from bot.store import staging
from bot.store.casts import Cast
from bot.store.database import Database
from bot.store.imports import BATCH_SIZE, WriteThrottle
from bot.store.tables.live import LIVE_APP
from bot.strings.history import DATES_CORRECTED, FORGOTTEN_MESSAGES_SKIPPED, ImportSummary

_FINGERPRINT_ROW_DTYPE = np.dtype(
    [("digest", "i8"), ("time", "i8"), ("speaker", "i8"), ("position", "f8"), ("id", "u4")]
)


@dataclass
class RowBuilder:
    """Converts an exported chat to table rows. Text by forgotten people is never written."""

    chat: ExportedChat
    digests: IntArray
    plan: ImportPlan
    forgotten_senders: set[int]  # indices into `chat.senders`

    def iter_message_batches(
        self, sender_ids: list[int], chat_id: int
    ) -> Iterator[list[staging.MessageRow]]:
        """Yield batches of `messages` rows for the new messages in `plan`."""
        chat, plan = self.chat, self.plan
        for start in range(0, len(plan.indices), BATCH_SIZE):
            batch = slice(start, start + BATCH_SIZE)
            indices = plan.indices[batch]
            columns = indices, plan.positions[batch], plan.times[batch], self.digests[indices]
            yield [
                (
                    sender_ids[chat.speakers[index]],
                    chat_id,
                    position,
                    None if time == NO_TIME else time,
                    index in chat.dialogue_start_indices,
                    digest,
                    self._get_text(index),
                )
                for index, position, time, digest in _zip_columns(*columns)
            ]

    def iter_source_batches(
        self, sender_ids: list[int], overlap: ChatOverlap
    ) -> Iterator[list[staging.MessageSourceRow]]:
        """Yield non-empty batches of `holdings` rows for the shared messages in `overlap`."""
        columns = overlap.message_ids, self.digests, overlap.text_differs, overlap.author_differs
        for start in range(0, len(overlap.message_ids), BATCH_SIZE):
            indices = start + np.flatnonzero(overlap.message_ids[start : start + BATCH_SIZE])
            if not len(indices):
                continue
            rows = _zip_columns(indices, *(column[indices] for column in columns))
            yield [
                (
                    message_id,
                    sender_ids[self.chat.speakers[index]],
                    digest if text_differs else None,
                    self._get_text(index) if text_differs or author_differs else None,
                )
                for index, message_id, digest, text_differs, author_differs in rows
            ]

    def iter_reply_rows(
        self, reply_targets: dict[int, int], import_ids: list[int], new_ids: list[range]
    ) -> Iterator[staging.ReplyRow]:
        """Yield a `replies` row for each of `reply_targets` with both ends in one stored chat.

        `import_ids` has one entry per overlap in `plan`. `new_ids` are the inserted messages' ids.
        """
        if not reply_targets:
            return
        id_columns = [overlap.message_ids for overlap in self.plan.overlaps]
        extended_ids = id_columns[0].copy() if id_columns else np.zeros(len(self.chat), np.int64)
        extended_ids[self.plan.indices] = np.fromiter(chain.from_iterable(new_ids), np.int64)
        pairs = np.array(list(reply_targets.items()))
        for import_id, message_ids in zip(import_ids, [extended_ids, *id_columns[1:]], strict=True):
            id_pairs = message_ids[pairs]
            for message_id, target_id in id_pairs[id_pairs.all(axis=1)].tolist():
                yield message_id, import_id, target_id

    def _get_text(self, index: int) -> str:
        return "" if self.chat.speakers[index] in self.forgotten_senders else self.chat.texts[index]


def _zip_columns(*columns: np.ndarray) -> Iterator[tuple[Any, ...]]:
    return zip(*(column.tolist() for column in columns), strict=True)


async def stage_chats(
    db: Database, cast: Cast, chats: list[ExportedChat], summary: ImportSummary
) -> list[StagedChat]:
    """Write `chats` as incomplete imports, skipping exact repeats. Updates `summary`."""
    stored_chats: dict[int, StoredChat] = {}
    staged_chats: list[StagedChat] = []
    chat_ids_by_container: defaultdict[Hashable, set[int]] = defaultdict(set)
    throttle = WriteThrottle()
    async with db.begin_read() as connection:
        # Only used to detect forgotten senders; `commit_chats` resolves the senders again.
        registry = await load_person_registry(connection, cast)
    for chat in chats:
        summary.chats.append(await asyncio.to_thread(describe_chat, chat))
        summary.read_count += len(chat)
        summary.skipped += chat.skipped
        summary.notes += chat.notes
        fingerprint = await asyncio.to_thread(ChatFingerprint.from_export, chat)
        reply_targets = await asyncio.to_thread(find_reply_targets, chat)
        export_hash = fingerprint.compute_hash(chat, reply_targets)
        if await staging.has_export_hash(db, cast, export_hash):
            continue
        await load_missing_chats(db, cast, stored_chats)  # includes those staged by this loop
        sibling_ids = set() if chat.container is None else chat_ids_by_container[chat.container]
        candidates = [
            (stored, compare_metadata(chat, stored.names, holds_sibling=stored.id in sibling_ids))
            for stored in stored_chats.values()
        ]
        plan = await asyncio.to_thread(plan_import, fingerprint, candidates)
        staged = await _create_imports(db, cast, chat=chat, plan=plan, export_hash=export_hash)
        staged_chats.append(staged)
        chat_id = plan.overlaps[0].chat_id if plan.overlaps else staged.import_ids[0]
        for changed_id in {chat_id, *(overlap.chat_id for overlap in plan.overlaps)}:
            stored_chats.pop(changed_id, None)  # about to change, so it must be reloaded
            sibling_ids.add(changed_id)
        identities = registry.resolve_chat(staged)
        forgotten = {index for index, identity in enumerate(identities) if identity.forgotten}
        builder = RowBuilder(
            chat=chat, digests=fingerprint.digests, plan=plan, forgotten_senders=forgotten
        )
        new_ids: list[range] = []
        for message_rows in builder.iter_message_batches(staged.sender_ids[0], chat_id):
            new_ids.append(await staging.add_messages(db, message_rows))
            await throttle.sleep_if_due()
        reply_rows = builder.iter_reply_rows(reply_targets, staged.import_ids, new_ids)
        for batch in batched(reply_rows, BATCH_SIZE, strict=False):
            await staging.add_replies(db, list(batch))
            await throttle.sleep_if_due()
        for sender_ids, overlap in zip(staged.sender_ids, plan.overlaps, strict=False):
            for source_rows in builder.iter_source_batches(sender_ids, overlap):
                await staging.add_message_sources(db, source_rows)
                await throttle.sleep_if_due()
            summary.edited_count += int(overlap.text_differs.sum())
            if overlap.stored_dates_swapped:
                summary.notes.append(DATES_CORRECTED)
        summary.added += len(plan.indices)
        if forgotten:
            summary.notes.append(FORGOTTEN_MESSAGES_SKIPPED)
    return staged_chats


async def _create_imports(
    db: Database, cast: Cast, chat: ExportedChat, plan: ImportPlan, export_hash: str
) -> StagedChat:
    """Insert one `imports` row per overlap in `plan`, or a single row if it has none."""
    staged = StagedChat(chat=chat, authors=plan.speakers, import_ids=[], sender_ids=[])
    overlaps: list[ChatOverlap | None] = [*plan.overlaps] or [None]
    for overlap in overlaps:
        parent_id = staged.import_ids[0] if staged.import_ids else None
        import_id, sender_ids = await staging.begin_import(
            db,
            cast,
            sender_rows=[sender._asdict() for sender in chat.senders],
            stored_chat_id=overlap.chat_id if overlap else None,
            app=chat.app,
            title=chat.title,
            source_id=chat.source_id,
            dates_guessed=chat.dates_guessed,
            added=0 if parent_id else len(plan.indices),
            last_message_time=overlap.last_time if overlap else chat.get_last_time(),
            mends_dates=bool(overlap and overlap.stored_dates_swapped),
            fingerprint=export_hash,
            part_of=parent_id,
        )
        staged.import_ids.append(import_id)
        staged.sender_ids.append(sender_ids)
    return staged


async def load_missing_chats(db: Database, cast: Cast, cache: dict[int, StoredChat]) -> None:
    """Load each imported chat of `cast` that is not yet in `cache`, except live imports."""
    senders_by_chat = defaultdict(list)
    async with db.begin_read() as connection:
        for sender in await staging.list_senders(connection, cast):
            if sender.app not in (None, LIVE_APP) and sender.chat not in cache:
                senders_by_chat[sender.chat].append(sender)
    for chat_id, senders in senders_by_chat.items():
        buffer = bytearray()
        async for page in staging.stream_fingerprint_rows(db, chat_id):
            buffer += np.fromiter(map(tuple, page), _FINGERPRINT_ROW_DTYPE).tobytes()
        if not buffer:
            continue
        rows = np.frombuffer(buffer, _FINGERPRINT_ROW_DTYPE)
        fingerprint = ChatFingerprint(
            digests=rows["digest"],
            times=rows["time"],
            speakers=rows["speaker"],
            labels={
                normalize_name(sender.label): sender.person_id or -sender.id for sender in senders
            },
            dates_guessed=all(sender.dates_guessed for sender in senders),
        )
        names = StoredNames(
            titles={(sender.app, sender.title) for sender in senders},
            source_ids={sender.source_id for sender in senders if sender.source_id},
        )
        cache[chat_id] = StoredChat(
            id=chat_id,
            fingerprint=fingerprint,
            positions=rows["position"],
            message_ids=rows["id"],
            names=names,
        )
