"""Trains on the first nine tenths of a chat, and generates a reply to each prompt of the test."""

import json
import sys
from collections import Counter
from functools import partial
from itertools import groupby
from pathlib import Path

from benchmarks.blind.records import Answer, PromptKind, read_json_lines, write_json_lines
from bot.importer.readers import read_messages
from lm.schema import MIN_PERSONA_MESSAGES
from tests.support.cli_runner import ProgramRunner

MAX_TURNS = 50
MAX_PERSONAS = 4
TALK_COUNT = 2  # each with a different persona
CONTEXT_MESSAGE_COUNT = 20
MAX_BURST_LENGTH = 3
GUEST_NAME = "A guest"
PREMISE_KEYS = "as", "question", "fact"


def generate_answers(chat_path, output_directory, premises_path, train_options):
    """Train in `output_directory`, which is created, and return the `Answer`s of that version."""
    rows = [
        _make_row(message.sender, message.text, message.time)
        for message in read_messages(chat_path)
    ]
    training_count = len(rows) * 9 // 10
    message_counts = Counter(row["sender"] for row in rows[:training_count])
    senders = [
        name for name, count in message_counts.most_common() if count >= MIN_PERSONA_MESSAGES
    ]
    premises = read_premises(premises_path, senders) if premises_path else []

    output_directory.mkdir(parents=True)
    write_json_lines(output_directory / "train.jsonl", rows[:training_count])
    program = ProgramRunner(output_directory, timeout=None, offline=False)
    program.run("train", "train.jsonl", *train_options)
    personas = senders[:MAX_PERSONAS]
    with program.start_piped("reply") as process:
        ask = partial(_request_answer, process)
        answers = [
            ask(PromptKind.TURN, persona, context, real_texts=real_texts)
            for persona, context, real_texts in _select_turns(rows, training_count, personas)
        ]
        answers += _ask_guest_questions(ask, personas, premises)
        for persona in personas[:TALK_COUNT]:
            answers += _run_conversation(ask, persona)
    return answers


def read_premises(path, personas):
    """Return the rows of `path`. Exits unless each has PREMISE_KEYS and names one of `personas`."""
    premises = read_json_lines(path)
    for premise in premises:
        if not all(isinstance(premise.get(key), str) for key in PREMISE_KEYS):
            sys.exit(f"{path}: expected the string keys {', '.join(PREMISE_KEYS)} in {premise}")
        if premise["as"] not in personas:
            sys.exit(f"{path}: {premise['as']!r} is not one of the personas {', '.join(personas)}")
    return premises


def _select_turns(rows, training_count, personas):
    """Return (persona, context, real texts) for up to MAX_TURNS evenly spaced held-out turns."""
    turns = []
    index = 0
    for sender, burst in groupby(rows, lambda row: row["sender"]):
        texts = [row["text"] for row in burst]
        if index >= training_count and sender in personas:
            context = rows[max(0, index - CONTEXT_MESSAGE_COUNT) : index]
            turns.append((sender, context, texts[:MAX_BURST_LENGTH]))
        index += len(texts)
    count = min(MAX_TURNS, len(turns))
    return [turns[position * len(turns) // count] for position in range(count)]


def _ask_guest_questions(ask, personas, premises):
    for kind, name in (PromptKind.OPENER, "openers"), (PromptKind.UNANSWERABLE, "unanswerable"):
        for index, text in enumerate(_read_prompt_lines(name)):
            yield ask(kind, personas[index % len(personas)], [_make_row(GUEST_NAME, text)])
    for premise in premises:
        context = [_make_row(GUEST_NAME, premise["question"])]
        yield ask(PromptKind.PREMISE, premise["as"], context, fact=premise["fact"])


def _run_conversation(ask, persona):
    context = []
    for text in _read_prompt_lines("talk"):
        context.append(_make_row(GUEST_NAME, text))
        answer = ask(PromptKind.TALK, persona, list(context))
        yield answer
        context += [_make_row(persona, reply_text) for reply_text in answer.texts]


def _request_answer(process, kind, persona, context, **fields):
    print(json.dumps({"context": context, "as": persona}), file=process.stdin, flush=True)
    line = process.stdout.readline()
    if not line:
        sys.exit(f"`soundalike reply` exited with code {process.wait()}")
    texts = [message["text"] for message in json.loads(line)["messages"]]
    return Answer(kind, persona, context, texts, **fields)


def _read_prompt_lines(name):
    return Path(__file__).with_name(f"{name}.txt").read_text(encoding="utf-8").splitlines()


def _make_row(sender, text, time=None):
    return {"sender": sender, "text": text, "time": time and time.isoformat()}
