"""Summaries of imports and erasures, shared by the terminal and Telegram."""

import re
from collections import Counter
from dataclasses import dataclass, field

from bot.importer.readers.chat import SkipReason
from bot.importer.readers.summary import describe_skipped
from bot.strings.formatting import pluralize

MAX_LISTED_ITEMS = 10
FORGOTTEN_MESSAGES_SKIPPED = "What forgotten people wrote was left out."
DATES_CORRECTED = "An earlier import had day and month swapped; this one mends it."
# Pattern for a CLI option in an import note -> the equivalent button of a /retrain preview.
BUTTON_HINTS = {r"with --me NAME.*": "under Names…", r"use --date-order \S+": "press Dates…"}


@dataclass
class ImportSummary:
    chats: list[str] = field(default_factory=list)  # one description per chat
    read_count: int = 0
    added: int = 0
    edited_count: int = 0
    skipped: Counter[SkipReason] = field(default_factory=Counter)
    new_people: list[str] = field(default_factory=list)
    recognised: dict[str, str] = field(default_factory=dict)  # new sender label -> person name
    merges: list[tuple[str, str]] = field(default_factory=list)  # suggested (new, existing) names
    notes: list[str] = field(default_factory=list)

    def format_text(self, in_terminal: bool = True) -> str:
        duplicate_count = self.read_count - self.added
        lines = [
            *_truncate_list(self.chats),
            f"Added {pluralize(self.added, 'new message')}"
            + (f"; {duplicate_count:,} already in the history." if duplicate_count else "."),
        ]
        for heading, items in (
            ("New people", self.new_people),
            ("Recognised", [f"{label} is {name}" for label, name in self.recognised.items()]),
            ("Perhaps one person", [f"{new} and {old}" for new, old in self.merges]),
        ):
            if items:
                listed_items = _truncate_list([item[:80] for item in items])
                lines.append(f"{heading}: {', '.join(listed_items)}.")
        if self.merges and in_terminal:
            lines.append(
                'To join two, run: soundalike people merge "{}" "{}"'.format(*self.merges[0])
            )
        if self.edited_count:
            edited = pluralize(self.edited_count, "message")
            lines.append(f"Edited or cut short: {edited}. The newer wording is kept.")
        if self.skipped.total():
            lines.append(f"Skipped: {describe_skipped(self.skipped)}.")
        notes = self.notes
        if not in_terminal:
            for option_pattern, hint in BUTTON_HINTS.items():
                notes = [re.sub(option_pattern, hint, note) for note in notes]
        return "\n".join([*lines, *dict.fromkeys(notes)])


def format_removal_result(removed_count: int, retained_count: int) -> str:
    text = f"Removed {pluralize(removed_count, 'message')}"
    text += "; train again for a model without them." if removed_count else "."
    return (
        f"{text} Kept {retained_count:,} that other imports hold too." if retained_count else text
    )


def format_unknown_files_notice(paths: list[str]) -> str:
    return (
        "Left alone beside the versions, as soundalike did not put it there: "
        f"{', '.join(_truncate_list(paths))}. "
        "If that is a copy of a version, delete it yourself."
    )


def _truncate_list(items: list[str]) -> list[str]:
    if len(items) <= MAX_LISTED_ITEMS:
        return items
    return [*items[:MAX_LISTED_ITEMS], f"and {len(items) - MAX_LISTED_ITEMS:,} more"]
