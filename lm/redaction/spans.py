"""Text spans as (start, end) offsets, and their replacement with REDACTION_MARK."""

from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate

REDACTION_MARK = "\ufffc"

Span = tuple[int, int]


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    """Return `spans` sorted, with overlapping spans merged."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def replace_spans(text: str, spans: list[Span]) -> str:
    """Replace each of `spans`, which must be sorted and disjoint, with one REDACTION_MARK."""
    segments, position = [], 0
    for start, end in spans:
        segments.append(text[position:start])
        position = end
    return REDACTION_MARK.join([*segments, text[position:]])


def map_to_original(spans: list[Span], replaced_spans: list[Span]) -> list[Span]:
    """Convert `spans` in `replace_spans(text, replaced_spans)` to offsets in `text`."""
    removed_lengths = [0, *accumulate(end - start - 1 for start, end in replaced_spans)]
    mark_offsets = [
        start - removed_lengths[index] for index, (start, _) in enumerate(replaced_spans)
    ]
    return [
        (
            start + removed_lengths[bisect_left(mark_offsets, start)],
            end + removed_lengths[bisect_left(mark_offsets, end)],
        )
        for start, end in spans
    ]
