"""Load the group test's scenarios, and score the bot's answers."""

import json
import re
from dataclasses import dataclass, field

FILLER_MARKER = "..."


@dataclass(frozen=True)
class Scenario:
    """One line of a scenario file. `quotes` and `answers` are indices in `lines`."""

    kind: str
    lines: list
    accept: list
    reject: list = field(default_factory=list)
    quotes: int | None = None  # the line that the last line replies to
    answers: int = -1  # the line whose answer is scored

    def is_correct(self, answer):
        """Return whether a word of `answer` starts with one of `accept`, and none with `reject`."""

        def contains_any(words):
            return any(re.search(rf"(?<!\w){re.escape(word)}", answer, re.I) for word in words)

        return contains_any(self.accept) and not contains_any(self.reject)


def load_scenarios(path, placeholders):
    """Return the scenarios in `path`, with each `{key}` of `placeholders` replaced by its value."""
    text = path.read_text(encoding="utf-8")
    for key, value in placeholders.items():
        text = text.replace(f"{{{key}}}", json.dumps(value)[1:-1])
    return [Scenario(**json.loads(line)) for line in text.splitlines() if line.strip()]


def extract_answer(bot_messages, question_id):
    """Return the texts of the burst that quotes `question_id`, without their name labels."""
    texts = []
    quoted_id = None
    for message in bot_messages:
        if "reply_to_message" in message:  # only the first message of a burst has a quote
            quoted_id = message["reply_to_message"]["message_id"]
        if quoted_id == question_id:
            texts.append(message["text"].split(": ", 1)[-1])
    return " / ".join(texts)
