"""In-memory state of /retrain: at most one preview and one job, shared by all admins."""

import asyncio
import secrets
from dataclasses import dataclass, field

from telegram import Document

from bot.importer.readers import DateOrder
from bot.store.casts import Cast
from bot.strings.history import ImportSummary
from lm.schema import ModelVersion, TrainingProgress


def _generate_id() -> int:
    """Return a random id, so that buttons sent before a restart match no preview or job."""
    return secrets.randbits(48)


@dataclass(frozen=True)
class UploadedExport:
    """An export file stored on Telegram's servers, with its import options."""

    document: Document
    date_order: DateOrder | None = None
    last_years: int | None = None


@dataclass
class RetrainPreview:
    """The parameters of an unconfirmed training run. Its export is imported provisionally."""

    cast: Cast
    active: ModelVersion | None
    minutes: float
    only: int | None
    export: UploadedExport | None
    summary: ImportSummary | None
    joinable_casts: list[Cast]  # non-empty if the export got a new cast as a different chat
    update: bool = False
    id: int = field(default_factory=_generate_id)


@dataclass
class RetrainJob:
    """A running import or training job."""

    progress: TrainingProgress
    notes: list[str] = field(default_factory=list)
    task: asyncio.Task[None] | None = None  # None if the job cannot be cancelled
    id: int = field(default_factory=_generate_id)

    def report_progress(self, progress: TrainingProgress) -> None:
        """Store `progress`, and append its note to `notes` unless it is a duplicate."""
        self.progress = progress
        if progress.note and str(progress.note) not in self.notes:
            self.notes.append(str(progress.note))


@dataclass
class RetrainState:
    uploads: dict[int, Document] = field(default_factory=dict)  # the latest file, by admin id
    preview: RetrainPreview | None = None
    job: RetrainJob | None = None
