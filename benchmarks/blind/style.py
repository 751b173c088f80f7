"""Compares the surface form of generated and real replies. It shares no code with the product."""

import unicodedata
from collections import defaultdict
from statistics import fmean

from benchmarks.blind.records import PromptKind

MAX_SHORT_LENGTH = 20  # characters
MIN_LONG_LENGTH = 80
STYLE_FEATURES = {
    "starts_lowercase": lambda text: text[:1].islower(),
    "is_uppercase": str.isupper,
    "ends_with_period": lambda text: text.endswith((".", "。")),
    "has_comma": lambda text: "," in text or "，" in text,
    "has_question_mark": lambda text: "?" in text or "？" in text,
    "has_exclamation_mark": lambda text: "!" in text or "！" in text,
    "has_emoji": lambda text: any(unicodedata.category(char) == "So" for char in text),
    "is_short": lambda text: len(text) <= MAX_SHORT_LENGTH,
    "is_long": lambda text: len(text) >= MIN_LONG_LENGTH,
}


def compute_style_gap(answers):
    """Return the mean absolute difference between generated and real rates of STYLE_FEATURES.

    Rates are per message and per persona, over the TURN `answers`. Personas are weighted by their
    number of turns. Returns None if there are no turns.
    """
    turns_by_persona = defaultdict(list)
    for answer in answers:
        if answer.kind == PromptKind.TURN:
            turns_by_persona[answer.persona].append(answer)
    gaps = [_compute_persona_gap(turns) for turns in turns_by_persona.values()]
    weights = [len(turns) for turns in turns_by_persona.values()]
    return fmean(gaps, weights) if gaps else None


def _compute_persona_gap(turns):
    generated_texts = [text for turn in turns for text in turn.texts]
    real_texts = [text for turn in turns for text in turn.real_texts]
    return fmean(
        abs(fmean(map(has_feature, generated_texts)) - fmean(map(has_feature, real_texts)))
        for has_feature in STYLE_FEATURES.values()
    )
