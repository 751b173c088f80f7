"""Rejects candidates that are empty, copy the history, or contain private data."""

from dataclasses import dataclass

from lm.ngrams.copy_detector import CopyDetector
from lm.redaction import REDACTION_MARK, Redactor


@dataclass
class OutputFilter:
    copy_detector: CopyDetector
    candidate_count: int = 0
    copied_count: int = 0

    def is_allowed(self, text: str, redactor: Redactor) -> bool:
        is_copy = self.copy_detector.is_copy(text)
        self.candidate_count += 1
        self.copied_count += is_copy
        return bool(text) and not is_copy and REDACTION_MARK not in redactor.redact(text)
