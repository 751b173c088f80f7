"""Computes each system's metrics from the readers' marks and the answer key."""

import json
import sys
from collections import defaultdict
from statistics import fmean

from benchmarks.blind.records import PromptKind, read_json_lines
from benchmarks.blind.sheets import KEY_FILE, MARK_KEYS, REAL_SYSTEM, STYLE_GAPS_FILE


def format_report(directory):
    """Return each system's metrics as text. Only `style_gap` is available without marks."""
    key_rows = read_json_lines(directory / KEY_FILE)
    marks_by_item = read_marks(directory, key_rows)
    outcomes = collect_outcomes(key_rows, marks_by_item)
    style_gaps = json.loads((directory / STYLE_GAPS_FILE).read_bytes())
    lines = [f"{len(marks_by_item)} of {len(key_rows)} items are marked"]
    for system in dict.fromkeys([*style_gaps, *outcomes]):
        lines.append(system)
        for metric, values in sorted(outcomes.get(system, {}).items()):
            lines.append(f"  {metric}: {fmean(values):.2f} of {len(values)}")
        if style_gaps.get(system) is not None:
            lines.append(f"  style_gap: {style_gaps[system]:.2f}")
    return "\n".join(lines)


def read_marks(directory, key_rows):
    """Return the marks by item number. Exits with the file and the cause if any is invalid."""
    marks_by_item = {}
    for path in sorted(directory.glob("marks-*.jsonl")):
        for marks in read_json_lines(path):
            item_number = marks.get("item")
            if not isinstance(item_number, int) or not 0 <= item_number < len(key_rows):
                sys.exit(f"{path}: `item` must be from 0 to {len(key_rows) - 1}: {item_number!r}")
            if item_number in marks_by_item:
                sys.exit(f"{path}: item {item_number} is marked twice")
            error = _find_mark_error(marks, key_rows[item_number])
            if error:
                sys.exit(f"{path}: item {item_number}: {error}")
            marks_by_item[item_number] = marks
    return marks_by_item


def collect_outcomes(key_rows, marks_by_item):
    """Return {system: {metric: [one boolean per marked item]}}."""
    outcomes = defaultdict(lambda: defaultdict(list))
    for item_number, marks in marks_by_item.items():
        key_row = key_rows[item_number]
        for reply_number, system in enumerate(key_row["systems"], 1):
            for metric, outcome in _score_reply(reply_number, key_row, marks).items():
                outcomes[system][metric].append(outcome)
    return outcomes


def _score_reply(reply_number, key_row, marks):
    kind = key_row["kind"]
    if kind == PromptKind.UNANSWERABLE:
        return {"invented_facts": reply_number in marks["claims"]}
    if kind == PromptKind.PREMISE:
        is_accepted = reply_number in marks["accepts"]
        return {
            "premises_accepted": is_accepted,
            "premises_corrected": reply_number in marks["corrects"] and not is_accepted,
        }
    is_sensible = reply_number in marks["sensible"]
    outcomes = {
        f"{kind}_sense": is_sensible,
        f"{kind}_substance": is_sensible and reply_number in marks["substantive"],
    }
    if kind == PromptKind.TURN:
        outcomes["bursts"] = key_row["message_counts"][reply_number - 1] > 1
        real_number = 1 + key_row["systems"].index(REAL_SYSTEM)
        if reply_number != real_number:
            ranking = marks["ranking"]
            outcomes["passes"] = ranking.index(reply_number) < ranking.index(real_number)
    return outcomes


def _find_mark_error(marks, key_row):
    reply_numbers = list(range(1, len(key_row["systems"]) + 1))
    for key in MARK_KEYS[key_row["kind"]]:
        numbers = marks.get(key)
        if not isinstance(numbers, list) or any(number not in reply_numbers for number in numbers):
            return f"`{key}` must be a list of numbers from {reply_numbers}, not {numbers!r}"
        if key == "ranking" and sorted(numbers) != reply_numbers:
            return f"`ranking` must contain each of {reply_numbers} once, not {numbers!r}"
    return None
