"""Downloads and runs sentence encoders, stored in `<models>/.encoders/`. They hold no chat data."""

import asyncio
import hashlib
import shutil
from concurrent.futures import Executor
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from lm.errors import CodedError
from lm.model import download

if TYPE_CHECKING:
    from lm.memory.encoder import SentenceEncoder

ENCODER_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
BATCH_SIZE = 32  # texts per task on the compute thread, which is shared with replies
# A request with at least MIN_BULK_TEXTS texts is history indexing. Interleaving it with a reply
# would delay each decode step by one batch, so each batch first waits for replies to finish.
MIN_BULK_TEXTS = 256
IDLE_TIMEOUT_SECONDS = 1  # maximum wait per batch


class EncoderCache:
    def __init__(
        self, models_directory: Path, executor: Executor, idle_event: asyncio.Event
    ) -> None:
        self._directory = models_directory / ".encoders"
        self._executor = executor
        self._idle_event = idle_event
        self._encoders: dict[str, SentenceEncoder] = {}

    def fetch_encoder(self, name: str) -> None:
        """Copy `name` from a directory, the Hugging Face cache or the Hub, unless it is intact."""
        directory = self._get_encoder_directory(name)
        try:
            if Path(name).is_dir():
                download.copy_model(Path(name), ENCODER_FILES, directory)
            else:
                download.download_model(name, ENCODER_FILES, directory)
        except CodedError as cause:
            raise CodedError("encoder_unavailable", encoder=name, cause=cause) from None

    async def embed_texts(self, name: str, texts: list[str]) -> bytes:
        """Return the concatenated int8 embeddings of `texts`.

        Never downloads the encoder, because a reply may be waiting for the result.
        """
        order = sorted(range(len(texts)), key=lambda index: len(texts[index]))  # reduces padding
        vectors: dict[int, bytes] = {}
        for start in range(0, len(order), BATCH_SIZE):
            if len(texts) >= MIN_BULK_TEXTS:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._idle_event.wait(), IDLE_TIMEOUT_SECONDS)
            indices = order[start : start + BATCH_SIZE]
            batch = [texts[index] for index in indices]
            future = self._executor.submit(self._embed_batch, name, batch)
            vectors.update(zip(indices, await asyncio.wrap_future(future), strict=True))
        return b"".join(vectors[index] for index in range(len(texts)))

    def _embed_batch(self, name: str, texts: list[str]) -> list[bytes]:
        if name not in self._encoders:
            self._encoders[name] = self._load_encoder(name)
        # JSON can contain a lone surrogate, which the tokenizer rejects.
        texts = [text.encode(errors="replace").decode() for text in texts]
        return [vector.tobytes() for vector in self._encoders[name].embed_texts(texts)]

    def _load_encoder(self, name: str) -> "SentenceEncoder":
        directory = self._get_encoder_directory(name)
        if not directory.exists():
            raise CodedError("encoder_missing", encoder=name)
        from lm.memory.encoder import SentenceEncoder  # transformers takes seconds to import

        try:
            return SentenceEncoder(directory)
        except Exception:  # transformers' errors for a corrupt file have no common base class
            shutil.rmtree(directory)  # so that `fetch_encoder` replaces it
            raise CodedError("encoder_unreadable", encoder=name) from None

    def _get_encoder_directory(self, name: str) -> Path:
        digest = hashlib.sha256(name.encode()).hexdigest()[:8]
        return self._directory / f"{Path(name).name}-{digest}"
