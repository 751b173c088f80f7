"""The answer record that all steps of the blind test share, and JSON Lines helpers."""

import json
import sys
from dataclasses import asdict, dataclass
from enum import StrEnum

ANSWERS_FILE = "answers.jsonl"


class PromptKind(StrEnum):
    TURN = "turn"  # a held-out turn of the real chat
    OPENER = "opener"
    TALK = "talk"  # a turn of a scripted conversation with a guest
    UNANSWERABLE = "unanswerable"
    PREMISE = "premise"  # a question whose premise contradicts the history


@dataclass(frozen=True)
class Answer:
    """One system's reply to one prompt."""

    kind: PromptKind
    persona: str
    context: list[dict]  # in the input format of `soundalike reply`
    texts: list[str]
    real_texts: list[str] | None = None  # for TURN: the person's own reply
    fact: str | None = None  # for PREMISE: the true fact, which only the reader sees


def read_answers(directory):
    return [Answer(**row) for row in read_json_lines(directory / ANSWERS_FILE)]


def write_answers(directory, answers):
    write_json_lines(directory / ANSWERS_FILE, map(asdict, answers))


def read_json_lines(path):
    """Return the objects in `path`. Exits with the line number if a line is not a JSON object."""
    rows = []
    for line_number, line in enumerate(path.read_bytes().splitlines(), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
        except ValueError:
            row = None
        if not isinstance(row, dict):
            sys.exit(f"{path}, line {line_number}: expected a JSON object")
        rows.append(row)
    return rows


def write_json_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
