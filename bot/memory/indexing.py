"""Embeds the messages that have no valid vector, newest first, until a deadline."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import batched

from bot.config import Settings
from bot.memory.history_cache import HistoryCache, compute_checksum
from bot.store.casts import Cast
from bot.store.database import Database
from bot.store.memories import add_vectors, publish_vectors, read_history_state
from lm.errors import MessageKey, UserError
from lm.ngrams.tokenize import split_words
from lm.schema import AUTO, Message, TrainingProgress
from lm.worker.client import WorkerClient, WorkerConnectionError

NO_ENCODER = "none"
ENGLISH_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# Frequent only in English, where they make up at least 10% of the words in a chat.
ENGLISH_WORDS = frozenset(
    {"the", "and", "you", "that", "it", "with", "this", "have", "what", "but"}
)
MIN_ENGLISH_WORD_FRACTION = 0.05
BATCH_SIZE = 512


@dataclass(frozen=True)
class IndexingResult:
    unindexed_count: int  # Messages that only keyword search can retrieve.
    download_seconds: float = 0
    error_message: str | None = None


def choose_encoder(setting: str, messages: Sequence[Message]) -> str:
    if setting != AUTO:
        return setting
    stride = 1 + len(messages) // 5000
    sample = [word for message in messages[::stride] for word in split_words(message.text)]
    is_english = sum(word in ENGLISH_WORDS for word in sample) >= MIN_ENGLISH_WORD_FRACTION * len(
        sample
    )
    return ENGLISH_ENCODER if is_english else MULTILINGUAL_ENCODER


async def get_index_encoder(settings: Settings, db: Database, cast: Cast) -> str | None:
    """Return the encoder that retrieval needs for the stored vectors of `cast`, if any."""
    if not settings.memory.enabled or settings.memory.encoder == NO_ENCODER:
        return None
    state, _ = await read_history_state(db, cast)
    return state.encoder


async def index_cast(
    settings: Settings,
    db: Database,
    worker: WorkerClient,
    cast: Cast,
    deadline: float,
    on_progress: Callable[[TrainingProgress], None],
) -> IndexingResult:
    """Embed the unindexed messages of `cast` until `deadline` (in `time.monotonic`).

    Time spent downloading the encoder extends the deadline.
    """
    if not settings.memory.enabled or settings.memory.encoder == NO_ENCODER:
        return IndexingResult(0)
    stage = str(MessageKey("indexing"))
    on_progress(TrainingProgress(stage))
    history_cache = await HistoryCache.load_from_database(db, cast, settings.privacy.terms)
    messages = history_cache.messages
    encoder = choose_encoder(settings.memory.encoder, messages)
    missing_indices = [
        index
        for index, vector in enumerate(history_cache.get_valid_vectors(encoder))
        if vector is None
    ]
    missing_indices.sort(key=lambda index: (str(messages[index].time or ""), index), reverse=True)
    embedded_count = 0
    download_seconds = 0.0
    download_started_at = time.monotonic()
    try:
        await worker.fetch_encoder(encoder)
        embedding_started_at = time.monotonic()
        download_seconds = embedding_started_at - download_started_at
        for batch in batched(missing_indices, BATCH_SIZE, strict=False):
            seconds_left = deadline + download_seconds - time.monotonic()
            if seconds_left <= 0:
                break
            if embedded_count:
                estimated_seconds = (time.monotonic() - embedding_started_at) * (
                    len(missing_indices) / embedded_count - 1
                )
                on_progress(
                    TrainingProgress(
                        stage,
                        embedded_count / len(missing_indices),
                        min(estimated_seconds, seconds_left),
                    )
                )
            texts = [messages[index].text for index in batch]
            message_ids = [history_cache.message_ids[index] for index in batch]
            checksums = [compute_checksum(encoder, text) for text in texts]
            vectors = await worker.embed_texts(encoder, texts)
            await add_vectors(db, list(zip(message_ids, checksums, vectors, strict=True)))
            embedded_count += len(batch)
    except WorkerConnectionError:
        raise
    except UserError as error:
        return IndexingResult(len(missing_indices) - embedded_count, download_seconds, str(error))
    finally:
        # A killed process can leave vectors that were stored but never published.
        is_unpublished = (
            len(missing_indices) < len(messages) and history_cache.state.encoder != encoder
        )
        if embedded_count or is_unpublished:
            await publish_vectors(db, cast, encoder)
    return IndexingResult(len(missing_indices) - embedded_count, download_seconds)
