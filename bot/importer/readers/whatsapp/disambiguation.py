"""Detects pasted headers and sender names that contain a colon.

WhatsApp escapes nothing, so both are ambiguous within one line, but the rest of the chat usually
resolves them. Each assumption and each unresolved case adds a note.
"""

import re
from collections import Counter, defaultdict
from itertools import pairwise

from bot.epoch import NO_TIME, to_datetime
from bot.importer.readers.chat import ExportedChat

# Timestamps also decrease after a delayed delivery and at the end of daylight saving time.
MAX_DELIVERY_DELAY_SECONDS = 5 * 60
DST_SHIFT_SECONDS = 3600
MAX_PASTED_MESSAGES = 100
MAX_NOTES = 20
NAME_SUFFIX = re.compile(r"([^\s:,]{1,20}(?: [^\s:,]{1,20}){0,2}):(?:\s|\Z)")
MAX_MISPARSED_NOTICES = 5  # For example, "Dr: Who left" parses as a message from "Dr".


def find_pasted_ranges(chat: ExportedChat, note_collector: ExportedChat) -> list[range]:
    """Return the index ranges of messages in `chat` that were pasted into another message.

    A range qualifies if it is backdated, and at least half of its messages are duplicates or from
    senders who appear nowhere else. Notes are added to `note_collector`.
    """
    backdated_ranges = _find_backdated_ranges(chat)
    if not backdated_ranges:
        return []
    times, speakers = chat.times, chat.speakers
    backdated_indices = {index for indices in backdated_ranges for index in indices}
    members = {speaker for index, speaker in enumerate(speakers) if index not in backdated_indices}
    backdated_times = {times[index] for index in backdated_indices}
    originals = {
        (time, speakers[index], chat.texts[index])
        for index, time in enumerate(times)
        if time in backdated_times and index not in backdated_indices
    }
    pasted_ranges, ambiguous_ranges = [], []
    for indices in backdated_ranges:
        evidence_count = sum(
            speakers[index] not in members
            or (times[index], speakers[index], chat.texts[index]) in originals
            for index in indices
        )
        if evidence_count * 2 >= len(indices):
            pasted_ranges.append(indices)
        elif times[indices[0] - 1] - times[indices[0]] > DST_SHIFT_SECONDS:
            ambiguous_ranges.append(indices)
    ranges_by_code = {"whatsapp_pasted": pasted_ranges, "whatsapp_perhaps_pasted": ambiguous_ranges}
    for code, ranges in ranges_by_code.items():
        if ranges:
            first_index = ranges[0][0]
            name = chat.senders[speakers[first_index]].label
            time = to_datetime(times[first_index])
            note_collector.add_note(
                code, count=sum(map(len, ranges)), name=name, time=f"{time:%Y-%m-%d %H:%M}"
            )
    return pasted_ranges


def _find_backdated_ranges(chat: ExportedChat) -> list[range]:
    """Return the index ranges of messages that are older than the message before the range."""
    times = chat.times
    ranges = []
    end = 0
    for start, (previous_time, time) in enumerate(pairwise(times), 1):
        threshold = previous_time - MAX_DELIVERY_DELAY_SECONDS
        if time < threshold and start >= end and time != NO_TIME:
            end = start
            while end < len(times) and times[end] < threshold:
                end += 1
            if end - start <= MAX_PASTED_MESSAGES:
                ranges.append(range(start, end))
    return ranges


def find_colon_names(chat: ExportedChat, note_collector: ExportedChat) -> list[str]:
    """Return the sender names in `chat` that were truncated at a colon, such as "Dr: Who".

    Every message from the truncated sender "Dr" then starts with the suffix "Who". Notes are added
    to `note_collector`.
    """
    suffix_counts: defaultdict[int, Counter[str]] = defaultdict(Counter)
    unmatched_texts: defaultdict[int, list[str]] = defaultdict(list)
    excluded_speakers: set[int] = set()
    for index, speaker in enumerate(chat.speakers):
        if speaker in excluded_speakers:
            continue
        text = chat.texts[index]
        match = NAME_SUFFIX.match(text)
        if match:
            suffix_counts[speaker][match[1]] += 1
        else:
            unmatched_texts[speaker].append(text[:40])
        if (
            len(unmatched_texts[speaker]) > MAX_MISPARSED_NOTICES
            or len(suffix_counts[speaker]) > MAX_MISPARSED_NOTICES
        ):
            excluded_speakers.add(speaker)
    labels = [sender.label.casefold() for sender in chat.senders]
    member_names = {*labels, *(label.partition(" ")[0] for label in labels)}
    names = []
    for speaker, counts in suffix_counts.items():
        if len(note_collector.notes) > MAX_NOTES:
            break
        if speaker in excluded_speakers:
            continue
        suffixes = tuple(counts)
        if not all(text.startswith(suffixes) for text in unmatched_texts[speaker]):
            continue
        if any(suffix[0].islower() or suffix.casefold() in member_names for suffix in suffixes):
            continue  # The prefix is a word such as "note:", or addresses another member.
        label = chat.senders[speaker].label
        if counts.total() >= 2 * len(suffixes):
            for suffix in suffixes:
                names.append(f"{label}: {suffix}")
                note_collector.add_note("whatsapp_long_name", name=label, rest=suffix)
        elif len(suffixes) == 1:
            note_collector.add_note("whatsapp_perhaps_long_name", name=label, rest=suffixes[0])
    return names
