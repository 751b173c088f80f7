import re

import pytest

from lm.redaction import REDACTION_MARK, CachingRedactor, Redactor

# «» delimits the spans that must be redacted.
CHATS = [
    [],
    ["try «hunter2x9» there", "the password is «hunter2x9»", "«HUNTER2X9»? not hunter2x99"],
    ["密码是«hunter2x9»", "我输了«hunter2x9»不行"],
    ["the door code is «4821»", "I typed «4821» twice, in room 48210"],
    ["password: «hunter2x9!»", "so «hunter2x9» it is"],
    ["my password is «sunshine»", "lovely sunshine"],
    ["my pin is «1987», cvv «123»", "born in 1987, 123 days early"],
    ["what's the wifi password?", "«hunter2x9»", "ok", "sure", "«hunter2x9» works"],
    ["what's the wifi password?", "one sec", "it's «hunter2x9» :)"],
    ["what's the wifi password?", "one sec", "looking", "r2d2c3po"],
    ["what's the wifi password?", "dunno", "10:30"],
    ["скинь код из смс", "«482 193»"],
    ["密码多少", "«abc12345»"],
    ["use «hunter2x9» for netflix", "ok", "thanks", "no luck, «hunter2x9» must be old"],
    ["what's the Netflix login?", "one sec", "«bluewhale55»"],
    ["who won?", "bluewhale55"],
    ["try «mike1987»", *["thanks mike1987"] * 30],
    ["the password is «mike1987»", *["thanks «mike1987»"] * 30],
    ["which flight?", "BA2490"],
    ["what's the error code?", "5003"],
    ["ask «ann@example.org» on «Elm Road»"],
]


@pytest.mark.parametrize("chat", CHATS)
def test_redact_all_propagates_secrets_across_messages(chat):
    redactor = Redactor(["elm road"])
    redacted = redactor.redact_all([re.sub("[«»]", "", text) for text in chat])
    assert redacted == [re.sub("«.*?»", REDACTION_MARK, text) for text in chat]
    assert redactor.redact_all(redacted) == redacted


def test_caching_redactor_matches_uncached_and_stores_no_text():
    uncached, caching = Redactor(["elm road"]), CachingRedactor(["elm road"])
    for chat in CHATS:
        texts = [re.sub("[«»]", "", text) for text in chat]
        for window in texts, texts[1:], texts[:-1]:
            assert caching.redact_all(window) == uncached.redact_all(window)
    assert caching._span_cache and not re.search(r"[^\W\d]", repr(caching._span_cache))


def test_redact_all_keeps_no_state_between_calls():
    redactor = Redactor()
    redactor.redact_all(["the password is hunter2x9"])
    assert redactor.redact_all(["hunter2x9"]) == ["hunter2x9"]
