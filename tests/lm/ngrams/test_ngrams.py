"""The count-based models: copy detector, n-gram model and style classifier."""

import pytest
import torch

from lm.ngrams.copy_detector import CopyDetector
from lm.ngrams.ngram_lm import NgramLM
from lm.ngrams.style_classifier import StyleClassifier
from lm.schema import Message
from tests.support.factories import make_history

HISTORY = [
    "I never told anyone about the letter in the blue drawer",
    "my aunt has moved",
    "我把那封信放在蓝色的抽屉里了",
    "see you",
    *["onwards and upwards, folks"] * 3,
]


@pytest.mark.parametrize(
    ("text", "is_copy"),
    [
        ("Well... NEVER told anyone, about the letter in the!", True),
        ("never told anyone about the letter in", False),
        ("My aunt has moved.", True),
        ("her aunt has moved", False),
        ("in the blue drawer my aunt has moved", False),
        ("对，那封信放在蓝色的", True),
        ("see you", False),
        ("onwards and upwards, folks", False),
        ("", False),
    ],
)
def test_long_ngrams_and_rare_messages_are_copies_but_catchphrases_are_not(text, is_copy):
    assert CopyDetector.from_texts(HISTORY).is_copy(text) == is_copy
    assert (
        CopyDetector.from_texts([], previous=CopyDetector.from_texts(HISTORY)).is_copy(text)
        == is_copy
    )


def test_generation_and_scoring_use_the_same_ngram_probabilities(transcript):
    ngrams = NgramLM.from_messages(transcript, make_history().messages)
    vocab_size = transcript.tokenizer.get_vocab_size()
    for message in Message(1, "TEA SOUP RAIN!"), Message(2, "bus чай"), Message(None, "cake"):
        (tokens,) = transcript.encode([message.text])
        probs = torch.rand(len(tokens), vocab_size).softmax(-1)
        model_probs = probs[range(len(tokens)), tokens].numpy()
        scored = ngrams.predict_tokens(transcript, [message]).interpolate_probs(
            model_probs, ngrams.weights
        )
        prefixes = [tokens[:count] for count in range(len(tokens))]
        rows = ngrams.add_ngram_probs(probs, [message.person or -1] * len(tokens), prefixes)
        sampled = rows[range(len(tokens)), tokens] / rows.sum(1)
        assert sampled.tolist() == pytest.approx(scored.tolist(), rel=1e-4)
        assert scored[0] > model_probs[0]


def test_singleton_ngrams_are_not_stored(transcript):
    ngrams = NgramLM.from_messages(
        transcript, [Message(1, "tea"), Message(1, "tea"), Message(1, "soup")]
    )
    tea, soup = (ngrams.predict_tokens(transcript, [Message(1, text)]) for text in ("tea", "soup"))
    assert tea.probs[0].all() and not soup.probs[0].any()


def test_style_classifier_distinguishes_personas():
    classifier = StyleClassifier.from_messages(make_history().messages, [1, 2])
    upper_scores, lower_scores = (
        classifier.score_text("FILM LATE!"),
        classifier.score_text("film late"),
    )
    assert upper_scores[1] > 0 > upper_scores[2] and lower_scores[2] > 0 > lower_scores[1]
