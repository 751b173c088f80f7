import math
import random

import numpy as np
import pytest

from bot.memory.indexing import ENGLISH_ENCODER, MULTILINGUAL_ENCODER, choose_encoder
from lm.memory.bm25 import BM25, K1, B, extract_stems
from lm.memory.index import MemoryIndex, SearchQuery
from lm.memory.primer import choose_primer
from lm.memory.selection import build_query, deduplicate_memories
from lm.redaction import REDACTION_MARK
from lm.schema import Memory, Message
from tests.support.factories import WORDS


def test_bm25_matches_reference_formula():
    rng = random.Random(0)
    texts = [" ".join(rng.choices(WORDS, k=rng.randint(0, 6))) for _ in range(40)]
    stemmed_texts = [extract_stems(text) for text in texts]
    mean_length = sum(map(len, stemmed_texts)) / len(stemmed_texts)

    def score_term(word, text):
        idf = math.log(41 / (sum(word in other for other in stemmed_texts) + 0.5)) / math.log(82)
        count = text.count(word)
        return idf * count * (K1 + 1) / (count + K1 * (1 - B + B * len(text) / mean_length))

    expected = [score_term("tea", text) + score_term("cake", text) for text in stemmed_texts]
    assert BM25(texts).score_texts("Tea, cakes? unheard") == pytest.approx(expected, rel=1e-5)
    assert BM25([]).score_texts("tea").size == 0 and not BM25(["🍵"]).score_texts("tea").any()
    assert BM25(["привет", "моя собака", "我的狗"]).score_texts("собаки 狗").nonzero()[
        0
    ].tolist() == [
        1,
        2,
    ]


@pytest.mark.parametrize(
    ("lines", "query"),
    [
        ([], ""),
        (["lol"], ""),
        (["ha ha ha ha"], ""),
        (["???"], ""),
        (["Ada, how was the trip?"], "how was the trip?"),
        (["how was the trip, ada?"], "how was the trip?"),
        (["morning all", "how was the trip?"], "how was the trip?"),
        (["that trip", "was long"], "that trip was long"),
        ([Message(1, "I bought a boat"), "which one?"], "I bought a boat which one?"),
    ],
)
def test_build_query(lines, query):
    context = [line if isinstance(line, Message) else Message(None, line) for line in lines]
    assert build_query(context, ["Ada Loud"]) == query


def test_frequent_query_has_lower_relevance():
    def compute_relevance(repeat_count):
        vectors = np.array([[99, 0], [50, 50]] * repeat_count, np.int8)
        index = MemoryIndex(
            [Message(1, "morning"), Message(2, "slept badly")] * repeat_count, vectors
        )
        return index.compute_relevance(SearchQuery({}, np.array([99, -30], np.int8)))[1]

    assert compute_relevance(2) == compute_relevance(1) > 10 * compute_relevance(30)


def test_duplicate_memories_are_dropped():
    texts = "I love tea", "i love tea!!", "do you love tea?", "🍵", "tea is fine", "or coffee"
    memories = [Memory(Message(1, text), None, 1 - rank / 10) for rank, text in enumerate(texts)]
    assert deduplicate_memories(memories, "tea or coffee?", ["Do you love tea"]) == [
        memories[0],
        memories[4],
    ]


def test_primer_has_disjoint_typical_excerpts_that_show_each_persona():
    messages = [Message(1 + index % 2, f"message {index}") for index in range(2000)]
    messages[100:112:2] = [Message(3, f"rare {index}") for index in range(6)]
    messages[1900:] = [m._replace(text=f"see {REDACTION_MARK}") for m in messages[1900:]]
    index, full_mask = MemoryIndex(messages), np.ones(2000, bool)
    primer = choose_primer(index, full_mask, [1, 2, 3])
    texts = [message.text for message in primer]
    assert len(set(texts)) == len(texts) > 300 and REDACTION_MARK not in str(texts)
    assert [message.opens for message in primer[:13]] == [True, *[False] * 11, True]
    assert {message.person for message in primer[:24]} == {1, 2, 3}
    assert len(choose_primer(index, np.arange(2000) < 5, [1, 2])) == 5
    assert choose_primer(index, full_mask, [9]) == choose_primer(index, ~full_mask, [1]) == []


@pytest.mark.parametrize(
    ("text", "encoder"),
    [
        ("did you see the match last night", ENGLISH_ENCODER),
        ("hast du gestern das Spiel gesehen", MULTILINGUAL_ENCODER),
        ("ты видел вчера матч", MULTILINGUAL_ENCODER),
    ],
)
def test_encoder_is_selected_by_language(text, encoder):
    assert choose_encoder("auto", [Message(1, text)]) == encoder
