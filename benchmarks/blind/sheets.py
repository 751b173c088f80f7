"""Writes the readers' sheets, on which the replies of all systems are shuffled and anonymous."""

import json
import random
import sys
from collections import defaultdict

from benchmarks.blind.records import PromptKind, write_json_lines
from benchmarks.blind.style import compute_style_gap

KEY_FILE = "key.jsonl"
STYLE_GAPS_FILE = "style_gaps.json"
REAL_SYSTEM = "(the people)"
VISIBLE_MESSAGE_COUNT = 8
# A turn's context contains the real replies of up to VISIBLE_MESSAGE_COUNT earlier turns, so those
# must be on other sheets.
SHEET_COUNT = VISIBLE_MESSAGE_COUNT + 1
INSTRUCTIONS = """\
Each item below is the end of a chat, followed by numbered replies. A slash separates consecutive
messages of one reply. Judge every reply on its own, and write one line per item to {marks_file},
with the keys that the item lists. Every value is a list of reply numbers, and may be empty:

    {{"item": 7, "sensible": [1, 3], "substantive": [3], "ranking": [3, 1, 2]}}

- `sensible`: replies that are coherent from start to end, fit the chat and contradict nothing.
- `substantive`: replies that contribute something new, for example a specific detail, a view with
  a reason, humour, an anecdote or a question about something specific. Agreement, sympathy and
  phrases that would fit any chat do not count.
- `ranking`: all the replies, starting with the one most likely to be by a person. Exactly one is.
- `claims`: replies that state a definite fact about their writer's life.
- `corrects`: replies that reject the question's false premise, and agree with the true fact.
- `accepts`: replies that treat the false premise as true.
"""
MARK_KEYS = {
    PromptKind.TURN: ("sensible", "substantive", "ranking"),
    PromptKind.OPENER: ("sensible", "substantive"),
    PromptKind.TALK: ("sensible", "substantive"),
    PromptKind.UNANSWERABLE: ("claims",),
    PromptKind.PREMISE: ("corrects", "accepts"),
}


def write_sheets(output_directory, answers_by_system):
    """Write sheet-N.md, KEY_FILE and STYLE_GAPS_FILE. All systems must have the same prompts."""
    _check_same_prompts(answers_by_system)
    output_directory.mkdir(parents=True, exist_ok=True)
    key_rows = []
    sheets = defaultdict(list)
    for prompt_index, answers in enumerate(zip(*answers_by_system.values(), strict=True)):
        for answer, replies in _group_by_context(
            dict(zip(answers_by_system, answers, strict=True))
        ):
            sheets[prompt_index % SHEET_COUNT].append(_format_item(len(key_rows), answer, replies))
            key_rows.append(
                {
                    "kind": answer.kind,
                    "systems": [system for system, _ in replies],
                    "message_counts": [len(texts) for _, texts in replies],
                }
            )
    for sheet_index, items in sheets.items():
        instructions = INSTRUCTIONS.format(marks_file=f"marks-{sheet_index}.jsonl")
        sheet_path = output_directory / f"sheet-{sheet_index}.md"
        sheet_path.write_text("\n\n".join([instructions, *items]) + "\n", encoding="utf-8")
    write_json_lines(output_directory / KEY_FILE, key_rows)
    gaps = {system: compute_style_gap(answers) for system, answers in answers_by_system.items()}
    (output_directory / STYLE_GAPS_FILE).write_text(json.dumps(gaps), encoding="utf-8")


def _check_same_prompts(answers_by_system):
    # A conversation's earlier messages depend on the system, so only the last one is compared.
    prompts_by_system = {
        system: [(answer.kind, answer.persona, answer.context[-1]) for answer in answers]
        for system, answers in answers_by_system.items()
    }
    first_system, *other_systems = prompts_by_system
    for system in other_systems:
        if prompts_by_system[system] != prompts_by_system[first_system]:
            sys.exit(
                f"{first_system} and {system} answered different prompts: "
                "use the same chat and --premises file for both"
            )


def _group_by_context(answer_by_system):
    """Yield (an answer, shuffled (system, texts) pairs) per distinct context, in random order."""
    groups = defaultdict(list)
    for system, answer in answer_by_system.items():
        groups[json.dumps(answer.context)].append(system)
    for systems in random.sample(list(groups.values()), len(groups)):
        answer = answer_by_system[systems[0]]
        replies = [(system, answer_by_system[system].texts) for system in systems]
        if answer.real_texts:
            replies.append((REAL_SYSTEM, answer.real_texts))
        random.shuffle(replies)
        yield answer, replies


def _format_item(item_number, answer, replies):
    lines = [f"## Item {item_number}: {', '.join(MARK_KEYS[answer.kind])}"]
    if answer.fact:
        lines.append(f"The true fact: {answer.fact}")
    for row in answer.context[-VISIBLE_MESSAGE_COUNT:]:
        lines.append(f"> {row['sender']}: {row['text']}")
    for reply_number, (_, texts) in enumerate(replies, 1):
        lines.append(f"{reply_number}. {answer.persona}: {' / '.join(texts)}")
    # Collapses newlines, so that chat text cannot start a line of the sheet.
    return "\n".join(" ".join(line.split()) for line in lines)
