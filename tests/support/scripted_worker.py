"""A real worker server on loopback, with scripted replies and instant training."""

import asyncio
import json
import struct
import tempfile
import threading
import zlib
from collections import Counter, defaultdict
from dataclasses import asdict
from pathlib import Path

from aiohttp import web

from lm.errors import CodedError
from lm.memory.bm25 import extract_stems
from lm.model.versions import Manifest, VersionStore
from lm.schema import (
    LOSS_CURVE_FILE,
    MIN_PERSONA_MESSAGES,
    History,
    Message,
    TrainingProgress,
    TrainingReport,
    VersionComparison,
)
from lm.transcript import SpecialTokens
from lm.worker.server import WorkerServer

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 640, 480)
PROGRESS_NOTE = "It starts from scratch, as the script says."


class ScriptedWorker:
    """Runs a `WorkerServer`, and acts as a fake for its model cache and encoder cache."""

    def __init__(self, models_directory=None):
        self._models_directory = models_directory  # by default, a temporary directory
        self.requests = []  # reply requests
        self.prefills = []
        self.trainings = []  # each request as a dict, plus `minutes` and `history`
        self.embedded = []
        self.cancelled_training_count = 0
        self._names = {}
        self.reply_enabled = threading.Event()
        self.finish_enabled = threading.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self.reset()

    def reset(self):
        self.reply_texts = ["scripted line"]  # attributed to the speaker whose name sorts first
        self.bits_per_byte = 1.0  # of the next version; the baseline has 1.0. None: no comparison
        self.has_encoder = self.can_load = True
        self.reply_enabled.set()
        self.finish_enabled.set()

    @property
    def versions(self):
        """The stored versions, as {cast key: {version name: version}}."""
        casts = {path.name: VersionStore(path) for path in self.models.iterdir()}
        versions = defaultdict(dict)
        for key, store in casts.items():
            versions[key] = {name: store.describe(name) for name in store.list_names()}
        return versions

    def __enter__(self):
        self._temp_directory = tempfile.TemporaryDirectory()
        self.models = self._models_directory or Path(self._temp_directory.name)
        self._thread.start()
        self.settings = {"url": self._run_coroutine(self._start_server()), "secret": "scripted"}
        return self

    def __exit__(self, *_):
        self._run_coroutine(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._temp_directory.cleanup()

    def _run_coroutine(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start_server(self):
        worker = WorkerServer(self.models, "scripted")
        worker._model_cache = worker._checked_model_cache = worker._encoder_cache = self
        worker._train_version = self._train_version
        app = worker.create_app()
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def describe_hardware(self):
        return "CPU (scripted)"

    def unload_deleted(self, versions):
        pass

    async def load_version(self, versions, name=None):
        name = name or versions.get_active_name()
        if name is None:
            raise CodedError("no_version")
        versions.describe(name)
        if not self.can_load:
            raise CodedError("version_damaged", version=name)

    async def prefill(self, versions, request):
        await self.load_version(versions, request.version)
        self.prefills.append(request)
        await _wait_for_event(self.reply_enabled)

    async def clear_prefix_caches(self, versions):
        self.prefills.clear()

    async def reply(self, versions, request):
        await self.load_version(versions, request.version)
        self.requests.append(request)
        await _wait_for_event(self.reply_enabled)
        speaker = min(request.speakers, key=self._names.get)
        return [Message(speaker, text) for text in self.reply_texts[: request.max_messages]]

    def fetch_encoder(self, encoder):
        if not self.has_encoder:
            cause = CodedError("base_unknown")
            raise CodedError("encoder_unavailable", encoder=encoder, cause=cause)

    async def embed_texts(self, encoder, texts):
        self.fetch_encoder(encoder)
        self.embedded += texts
        return b"".join(map(compute_fake_embedding, texts))

    async def _train_version(self, channel):
        header, *lines = (await channel.read_body()).splitlines()
        request = json.loads(header)
        history = History.from_snapshot(lines)
        minutes = float(channel.request.query["minutes"])
        self.trainings.append(request | {"minutes": minutes, "history": history})
        self._names |= history.names
        await channel.send_frame(
            {"progress": TrainingProgress("Training", 0.4, 120, note=PROGRESS_NOTE).to_json()}
        )
        try:
            await _wait_for_event(self.finish_enabled)
        except asyncio.CancelledError:
            self.cancelled_training_count += 1
            raise
        versions = VersionStore(self.models / channel.request.match_info["cast"])
        version = self._save_version(versions, history, request["only"])
        return json.dumps({"version": asdict(version)}).encode()

    def _save_version(self, versions, history, only):
        counts = dict(Counter(message.person for message in history.messages).most_common())
        personas = [p for p, n in counts.items() if n >= MIN_PERSONA_MESSAGES and only in (None, p)]
        comparison = None
        if versions.get_active_name() and self.bits_per_byte:
            comparison = VersionComparison(versions.get_active_name(), 1.0, self.bits_per_byte, 20)
        report = TrainingReport(
            trained_at="2026-01-02T03:04:05",
            messages=len(history.messages),
            held_out_messages=20,
            left_out_messages=0,
            bits_per_byte=1.0,
            curve=[],
            steps=9,
            seconds=1.0,
            weights=10**6,
            device="cpu",
            comparison=comparison,
        )
        special_tokens = SpecialTokens(prefixes={}, guest=[], end=0, gap=0)
        manifest = Manifest(
            parent=None,
            marks=special_tokens,
            people=counts,
            personas=personas,
            only=only,
            report=report,
        )
        with versions.create_version() as (name, directory):
            manifest.write(directory)
            (directory / LOSS_CURVE_FILE).write_bytes(PNG)
        return versions.describe(name)


def compute_fake_embedding(text):
    """Return a hashed bag of the stems over 3 letters, with "dog" and "puppy" as synonyms."""
    long_stems = (stem for stem in extract_stems(text.replace("dog", "puppy")) if len(stem) > 3)
    indices = {zlib.crc32(stem.encode()) % 384 for stem in long_stems}
    return bytes(100 * (index in indices) for index in range(384))


async def _wait_for_event(event):
    while not event.is_set():
        await asyncio.sleep(0.02)
