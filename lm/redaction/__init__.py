"""Redaction of secrets in chat text before it reaches a model. Uses only the standard library."""

from lm.redaction.redactor import CachingRedactor, Redactor, is_contact_detail
from lm.redaction.spans import REDACTION_MARK

__all__ = ["REDACTION_MARK", "CachingRedactor", "Redactor", "is_contact_detail"]
