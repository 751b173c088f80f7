import random

import pytest

from lm.ngrams.style_profile import StyleProfiles
from lm.schema import Message


def make_profile(*exchanges):
    """Return the profile of person 1, who answers as in `exchanges`: (prompt, reply, ...)."""
    messages = []
    for prompt, *replies in exchanges * 100:
        messages += [Message(2, prompt), *(Message(1, reply) for reply in replies)]
    return StyleProfiles.from_messages(messages, [1]).get_profile(1)


@pytest.mark.parametrize(
    ("real_text", "text", "expected"),
    [
        ("THAT'S GREAT!", "Oh, I don’t know.", "OH, I DON'T KNOW!"),
        ("cant today tbh", "I don't know, Gus. 🙂", "i dont know, gus"),
        ("It’s raining.", "i don't know", "I don’t know."),
        ("It’s raining.", "WHAT A DAY CHAMP", "What a day champ."),
        ("it's Tom 🌿", "NYC is far...", "NYC is far..."),
        ("Всё хорошо)", "ну да.", "Ну да"),
        ("好的。", "明天见", "明天见。"),
        ("Fine.", "Really?", "Really?"),
        ("Fine.", "🙂", "🙂"),
    ],
)
def test_habits_are_applied_without_changing_words(real_text, text, expected):
    profile = make_profile(("hi", real_text))
    (target,) = profile.sample_burst("hi", random.Random(0))
    assert profile.apply_habits(text, target) == expected


def test_burst_is_drawn_from_replies_to_similar_messages():
    profile = make_profile(("how was it?", "long story", "very long"), ("ok", "k"))
    rng = random.Random(0)
    assert {len(profile.sample_burst("where to now?", rng)) for _ in range(20)} == {2}
    assert {len(profile.sample_burst("yes", rng)) for _ in range(20)} == {1}


def test_person_with_few_messages_has_no_profile():
    assert StyleProfiles.from_messages([Message(1, "hi")] * 9, [1]).get_profile(1) is None
    assert StyleProfiles.create_empty().get_profile(1) is None
