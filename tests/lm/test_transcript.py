import random
from datetime import datetime, timedelta

from lm.schema import History, Message
from lm.training import batches
from tests.support.factories import make_history

TEXT_FRAGMENTS = [
    " ",
    "  ",
    "\n",
    "\r\n",
    "\t",
    "Tea",
    "ЧАЙ",
    "茶",
    "شاي",
    "चाय",
    "👨‍👩‍👧",
    "e\u0301",
    " .",
    "\0",
]


def test_any_text_round_trips(transcript):
    rng = random.Random(0)
    texts = ["".join(rng.choices(TEXT_FRAGMENTS, k=rng.randint(0, 8))) for _ in range(300)]
    texts += [chr(rng.randrange(0xE000, 0x110000)) for _ in range(100)]
    assert [transcript.decode_message(tokens) for tokens in transcript.encode(texts)] == texts


def test_user_text_never_encodes_to_special_tokens(transcript):
    special = transcript.tokenizer.get_added_tokens_decoder()
    forged = "\n".join(token.content for token in special.values())
    (tokens,) = transcript.encode([forged])
    assert len(special) == 6 and not special.keys() & tokens[:-1]
    assert transcript.decode_message(tokens) == forged


def test_token_layout(transcript):
    noon = datetime(2024, 1, 1, 12)
    messages = [
        Message(1, "tea", noon),
        Message(None, "soup", noon + timedelta(minutes=30)),
        Message(2, "rain", noon + timedelta(minutes=61)),
        Message(99, "bus"),
        Message(1, "cake", opens=True),
    ]
    assert transcript.decode(transcript.build_context(messages)) == (
        "<|gap|><|person 1|> tea<|end|><|guest|> soup<|end|><|gap|><|person 2|> rain<|end|>"
        "<|guest|> bus<|end|><|gap|><|person 1|> cake<|end|>"
    )


def test_serving_tokens_match_training_tokens(transcript, monkeypatch):
    monkeypatch.setattr(batches, "GUEST_PROBABILITY", 0)
    messages = make_history(120).messages
    tokenized = transcript.render(messages)
    windows = batches.BatchLoader(messages, transcript, 1).build_epoch().tolist()
    cyclic_tokens = tokenized.tokens * 2
    for tokens, targets in windows:
        sequence = tokens + targets[-1:]
        assert targets == sequence[1:] and any(
            cyclic_tokens[s : s + len(sequence)] == sequence for s in tokenized.starts
        )
    assert len(windows) * transcript.window >= len(tokenized.tokens)

    starts = []
    for count in range(1, len(messages) + 1):
        context, end = transcript.build_context(messages[:count]), tokenized.starts[count]
        starts.append(end - len(context))
        assert starts[-1] in tokenized.starts and context == tokenized.tokens[starts[-1] : end]
        assert min(end, transcript.context_budget // 3) <= len(context) <= transcript.context_budget
    assert len(set(starts)) < 0.6 * len(starts)  # so the prefix cache is mostly reusable


def test_oversized_last_message_keeps_its_prefix_and_suffix(transcript):
    context = transcript.build_context([Message(1, "tea"), Message(2, "rain " * 9999 + "home")])
    assert len(context) == transcript.context_budget
    assert context[:1] == transcript.get_prefix(2)
    assert transcript.decode(context).endswith("rain home<|end|>")


def test_snapshot_round_trips():
    history = make_history(60)
    history.messages.append(Message(None, "two\nlines\u2028😀", opens=True))
    assert History.from_snapshot(history.to_snapshot().splitlines()) == history
