"""The in-memory representation of one exported chat."""

import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from datetime import datetime
from enum import StrEnum
from itertools import pairwise, repeat
from typing import Any, NamedTuple

from bot.epoch import NO_TIME, to_datetime
from bot.importer.readers import limits
from bot.importer.readers.text_buffer import TextBuffer, select_items
from bot.importer.readers.times.direction import is_descending
from bot.sender_labels import clean_name
from lm.errors import CodedError, MessageKey

JOINERS_AND_VARIATION_SELECTORS = re.compile(r"[\u200c\u200d\ufe00-\ufe0f]")
# The exceptions that parsing a row with an unexpected structure can raise.
MALFORMED_ROW_ERRORS = (LookupError, TypeError, ValueError, AttributeError, OverflowError)


class ExportedMessage(NamedTuple):
    sender: str
    text: str
    time: datetime | None = None  # Naive wall-clock time.
    opens: bool = False  # True if this message starts a new dialogue.


class Sender(NamedTuple):
    """A message author. Stored import fingerprints hash its `repr`, so no name here may change."""

    label: str
    account: str | None  # "app:id", or None if the export has no user ids.


class QuotedText(NamedTuple):
    """A reply's excerpt of the message that it answers, in a format without message ids."""

    text: str
    sender: str = ""


class SkipReason(StrEnum):
    """The reason why a row is not a text message. Each value is a message catalog code."""

    NOTICE = "skipped_notice"
    MEDIA = "skipped_media"
    DELETED = "skipped_deleted"
    POLL = "skipped_poll"
    CALL = "skipped_call"
    LOCATION = "skipped_location"
    FORWARD = "skipped_forward"
    BOT = "skipped_bot"
    EMPTY = "skipped_empty"
    UNREADABLE = "skipped_unreadable"


class ExportedChat:
    """The text messages of one chat, oldest first.

    Storage is columnar, because one object per message would use four times the memory.
    """

    def __init__(self, app: str, title: str) -> None:
        self.app = app
        self.title = title
        # The app's id of the chat, if it is the same in every member's export. The id of a
        # private chat is its members' accounts, separated by spaces; a silent one may be missing.
        self.source_id: str | None = None
        # Chats with an equal, non-null container are listed as different chats by one export.
        self.container: Hashable = None
        self.container_titles: Collection[str] = ()
        self.senders: list[Sender] = []
        self.speakers = array("I")  # One index into `senders` per message.
        self.times = array("q")  # Wall-clock seconds since 1970, or NO_TIME.
        self.texts = TextBuffer()
        self.dialogue_start_indices: set[int] = set()
        self.id_hashes = array("q")  # One per message, up to the last one with an id; else 0.
        self.reply_references: dict[int, int | QuotedText] = {}  # An id hash or a quote, by index.
        self.skipped: Counter[SkipReason] = Counter()
        self.notes: list[str] = []  # User-facing warnings about the reader's assumptions.
        self.dates_guessed = False
        self.first_unreadable_line = ""
        self._speaker_by_raw_key: dict[tuple[str, str | None], int] = {}
        self._speaker_by_normalized_key: dict[tuple[str, str | None], int] = {}

    def add_message(
        self,
        label: str,
        text: str,
        time: int = NO_TIME,
        account: str | None = None,
        message_id: object = None,
        reply_to: object = None,
    ) -> None:
        """Append a message from the sender `label`. Blank `text` is counted as skipped.

        `reply_to` is the `message_id` or a `QuotedText` of the message that this one answers.
        """
        text = text.replace("\0", "")
        if not text.strip():
            self.record_skip(SkipReason.EMPTY)
            return
        if len(text) > limits.MAX_LINE_CHARS or len(self.times) >= limits.MAX_MESSAGES:
            raise CodedError(
                "chat_too_long", messages=limits.MAX_MESSAGES, chars=limits.MAX_LINE_CHARS
            )
        speaker = self._speaker_by_raw_key.get((label, account))
        if speaker is None:
            speaker = self._add_sender(label, account)
            self._speaker_by_raw_key[label, account] = speaker
        if message_id is not None:
            self._pad_id_hashes()
            self.id_hashes.append(hash(str(message_id)))
        if reply_to is not None:
            reference = reply_to if isinstance(reply_to, QuotedText) else hash(str(reply_to))
            self.reply_references[len(self.times)] = reference
        self.times.append(time)
        self.speakers.append(speaker)
        self.texts.append(text)

    def _pad_id_hashes(self) -> None:
        missing_count = len(self.times) - len(self.id_hashes)
        if missing_count:
            self.id_hashes.extend(repeat(0, missing_count))

    def _add_sender(self, label: str, account: str | None) -> int:
        """Return the sender's index, adding it unless one with the same normalized key exists."""
        if len(self.senders) >= limits.MAX_SENDERS:
            raise CodedError("chat_too_many_senders", limit=limits.MAX_SENDERS)
        sender = Sender(clean_name(label) or "Unknown", account and clean_name(account))
        stripped_label = JOINERS_AND_VARIATION_SELECTORS.sub("", sender.label)
        key = unicodedata.normalize("NFKC", stripped_label), sender.account
        if key not in self._speaker_by_normalized_key:
            self._speaker_by_normalized_key[key] = len(self.senders)
            self.senders.append(sender)
        return self._speaker_by_normalized_key[key]

    def add_or_skip(
        self,
        label: str,
        content: str | SkipReason,
        time: int,
        message_id: object = None,
        reply_to: object = None,
    ) -> None:
        """Append `content` as a message if it is text, or count it if it is a skip reason."""
        if isinstance(content, SkipReason):
            self.record_skip(content)
        else:
            self.add_message(label, content, time, message_id=message_id, reply_to=reply_to)

    def rename_sender(self, old_label: str, new_label: str) -> None:
        """Rename `old_label` to `new_label`, merging it with any sender that has that label."""
        senders = [
            Sender(new_label, sender.account) if sender.label == old_label else sender
            for sender in self.senders
        ]
        self._reindex_senders(senders)

    def _reindex_senders(self, senders: list[Sender]) -> None:
        """Rebuild the sender indices from `senders`, dropping those without messages."""
        self.senders = []
        self._speaker_by_raw_key = {}
        self._speaker_by_normalized_key = {}
        new_indices = {}
        for speaker in dict.fromkeys(self.speakers):
            new_indices[speaker] = self._add_sender(*senders[speaker])
        self.speakers = array("I", map(new_indices.__getitem__, self.speakers))

    def add_note(self, code: str, /, **values: Any) -> None:
        self.notes.append(str(MessageKey(code, **values)))

    def record_skip(self, reason: SkipReason) -> None:
        self.skipped[reason] += 1

    def record_unreadable(self, line: object) -> None:
        self.record_skip(SkipReason.UNREADABLE)
        self.first_unreadable_line = self.first_unreadable_line or str(line)[:200]

    def record_unreadable_lines(self, text: str) -> None:
        """Count each non-blank line of `text`, which belongs to no message, as unreadable."""
        for line in filter(str.strip, text.split("\n")):
            self.record_unreadable(line)

    def start_dialogue(self) -> None:
        """Mark the next message as the start of a dialogue, independent of earlier messages."""
        if self.times:
            self.dialogue_start_indices.add(len(self.times))

    def add_rows(
        self,
        rows: Iterable[Any],
        add_row: Callable[[ExportedChat, Any], SkipReason | None],
        format_row: Callable[[Any], str] = str,
    ) -> None:
        """Call `add_row` for each of `rows`. It must add a message or return a skip reason.

        A malformed row is counted as unreadable and does not abort the remaining rows.
        `format_row` converts it to the text that an error message quotes.
        """
        for row in rows:
            try:
                reason = add_row(self, row)
                if reason:
                    self.record_skip(reason)
            except MALFORMED_ROW_ERRORS:
                self.record_unreadable(format_row(row))

    def extend(self, other: ExportedChat) -> None:
        """Append the messages of `other` and add its skip counts."""
        if other.id_hashes:
            self._pad_id_hashes()
            self.id_hashes += other.id_hashes
        for index, reference in other.reply_references.items():
            self.reply_references[len(self) + index] = reference
        for speaker, text, time in zip(other.speakers, other.texts, other.times, strict=True):
            label, account = other.senders[speaker]
            self.add_message(label, text, time=time, account=account)
        self.skipped += other.skipped
        self.first_unreadable_line = self.first_unreadable_line or other.first_unreadable_line

    def keep_messages(self, indices: Iterable[int]) -> None:
        """Keep only the messages at `indices`, in that order."""
        old_indices = array("I", indices)
        if self.id_hashes:
            self._pad_id_hashes()
            self.id_hashes = select_items(self.id_hashes, old_indices)
        self.reply_references = {
            new_index: self.reply_references[old_index]
            for new_index, old_index in enumerate(old_indices)
            if old_index in self.reply_references
        }
        self.texts.keep_texts(old_indices)
        self.times = select_items(self.times, old_indices)
        self.speakers = select_items(self.speakers, old_indices)
        self.dialogue_start_indices = {
            new_index
            for new_index, old_index in enumerate(old_indices)
            if old_index in self.dialogue_start_indices and new_index > 0
        }
        self._reindex_senders(self.senders)

    def sort_by_time(self) -> None:
        if any(previous > current for previous, current in pairwise(self.times)):
            self.keep_messages(sorted(range(len(self)), key=self.times.__getitem__))

    def drop_bots(self, bots: set[Sender]) -> None:
        """Remove the messages sent by `bots` and count them as skipped."""
        if not bots:
            return
        original_count = len(self)
        self.keep_messages(
            index
            for index, speaker in enumerate(self.speakers)
            if self.senders[speaker] not in bots
        )
        self.skipped[SkipReason.BOT] += original_count - len(self)

    def is_newest_first(self) -> bool:
        times = (time for time in self.times if time != NO_TIME)
        return is_descending(current - previous for previous, current in pairwise(times))

    def get_first_time(self) -> datetime | None:
        return to_datetime(min((time for time in self.times if time != NO_TIME), default=NO_TIME))

    def get_last_time(self) -> datetime | None:
        return to_datetime(max(self.times, default=NO_TIME))

    def __len__(self) -> int:
        return len(self.times)

    def __iter__(self) -> Iterator[ExportedMessage]:
        for index, (speaker, time) in enumerate(zip(self.speakers, self.times, strict=True)):
            yield ExportedMessage(
                sender=self.senders[speaker].label,
                text=self.texts[index],
                time=to_datetime(time),
                opens=index in self.dialogue_start_indices,
            )
