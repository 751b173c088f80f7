import random

from bot.strings.escaping import escape_entities, split_message


def test_mentions_and_commands_are_escaped():
    assert (
        escape_entities("@ann try /deny, (/reset) привет@bob")
        == "＠ann try ∕deny, (∕reset) привет＠bob"
    )
    text_without_entities = "and/or 1/2 a@b </3 @ noon... well. 3.50 e.g."
    assert escape_entities(text_without_entities) == text_without_entities


def test_links_are_escaped():
    for link in "http://x", "see t.me/joinchat", "почта.рф", "a@b.example", "10.0.0.1", "tg://a":
        escaped = escape_entities(link)
        assert "://" not in escaped and len(escaped) == len(link) and escaped != link


def test_split_respects_length_limit_and_preserves_text():
    rng = random.Random(0)
    for _ in range(200):
        text = "".join(rng.choices("a😀я \n", k=rng.randint(0, 60)))
        chunks = split_message(text, 9)
        assert all(chunk.strip() and len(chunk.encode("utf-16-le")) <= 18 for chunk in chunks)
        assert "".join("".join(chunks).split()) == "".join(text.split())
