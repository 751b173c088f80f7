"""Addressing by name, follow-ups, regenerated replies, reactions and media."""

import time

import pytest

from bot.conversation.content_filter import PERCEPTION_CLAIM, UNREADABLE_MEDIA_PREFIXES
from bot.strings import conversation
from tests.support.cli_runner import wait_until
from tests.support.telegram_actions import send_and_get_reply, send_and_get_text

ADA_REPLY, BO_REPLY = "Ada Loud: scripted line", "bo: scripted line"


@pytest.fixture
def group(create_allowed_group):
    return create_allowed_group(supergroup=True)


@pytest.fixture
def send_and_collect(api, bot, group):
    def send_and_collect_replies(user, text, **options):
        group.send_user_text(user, text, **options)
        bot.wait_until_idle(api)
        return [message["text"] for message in group.mark_read()]

    return send_and_collect_replies


def test_each_addressed_persona_replies(worker, ann, send_and_collect):
    assert send_and_collect(ann, "I saw Ada at the shop") == []
    assert send_and_collect(ann, "so what do you think bo?") == [BO_REPLY]
    assert send_and_collect(ann, "morning bo and ada") == [BO_REPLY, ADA_REPLY]
    assert (
        worker.requests[-1].context[-1].text == "scripted line"
    )  # Ada's context includes bo's reply


def test_follow_up_gets_reply_until_another_sender_or_timeout(admin, ann, send_and_collect):
    send_and_collect(ann, "bo are you coming")
    assert (
        send_and_collect(ann, "how come?")
        == send_and_collect(ann, "you always say that")
        == [BO_REPLY]
    )
    assert send_and_collect(admin, "why?") == send_and_collect(ann, "why?") == []
    send_and_collect(ann, "bo are you coming")
    assert send_and_collect(ann, "why?", date=int(time.time()) + 600) == []


def test_again_replaces_all_messages_of_reply(api, bot, worker, ann, group, send_and_collect):
    assert send_and_collect(ann, "/again") == [conversation.NO_REPLY_TO_REPLACE]
    worker.reply_texts = ["one", "two"]
    send_and_collect(ann, "bo, tea?")
    first, second = group.bot_messages[-2:]
    assert send_and_collect(ann, "/again") == [conversation.NO_ALTERNATIVE_REPLY]
    worker.reply_texts = ["three @ann"]
    assert send_and_collect(ann, "/again") == []
    wait_until(lambda: second["message_id"] not in group.messages)
    assert group.get_current_message(first)["text"] == "bo: three ＠ann"
    assert bot.get_recent_texts(group) == ["bo, tea?", "three @ann"]
    assert [message.text for message in worker.requests[-1].context] == ["bo, tea?"]


def test_thumbs_down_regenerates_reply_in_forum_topic(api, bot, worker, ann, create_allowed_group):
    group = create_allowed_group(forum=True)
    question = group.send_user_text(ann, "bo, tea?", topic=group.create_topic(ann, "Tea"))
    answer, worker.reply_texts = group.wait_for_bot_message(), ["another"]
    bot.wait_until_idle(api)
    request_count = len(worker.requests)
    for message, emoji in (answer, "👍"), (question, "👎"), (answer, "👎"):
        group.send_user_reaction(ann, message, emoji)
    assert group.wait_for_edited_text(answer, "another", 10)["text"] == "bo: another"
    assert len(worker.requests) == request_count + 1


def test_laughter_or_emoji_reply_is_sent_as_reaction(
    api, bot, worker, ann, group, send_and_collect
):
    for worker.reply_texts, emoji in (["hahaha"], "🤣"), (["❤️"], "❤"):
        joke = group.send_user_text(ann, "bo you won't believe it")
        wait_until(lambda: worker.reply_texts[0] in bot.get_recent_texts(group))
        assert group.reactions[joke["message_id"]] == emoji and not group.mark_read()
    assert send_and_collect(ann, "bo, tea?") == ["bo: ❤️"]
    group.allows_reactions = False
    assert send_and_get_text(group, ann, "thanks bo") == "bo: ❤️"


def test_laughter_is_filtered_after_sensitive_message(worker, ann, send_and_collect):
    worker.reply_texts = ["lol nice"]
    assert send_and_collect(ann, "bo, my grandad died") == []


def test_reply_to_media_makes_no_perception_claim(api, bot, worker, ann, private_chat):
    def send_media_and_collect(kind, scripted_replies, caption=""):
        worker.reply_texts = scripted_replies
        private_chat.send_media(ann, kind, caption)
        bot.wait_until_idle(api)
        return [message["text"] for message in private_chat.mark_read()]

    send_and_get_text(private_chat, ann, "/as bo")
    assert send_media_and_collect("photo", ["won't load, what is it", "a second"]) == [
        "won't load, what is it"
    ]
    request = worker.requests[-1]
    assert [message.text for message in request.context] == ["[photo]"]
    assert (request.forced_prefixes, request.banned_patterns) == (
        UNREADABLE_MEDIA_PREFIXES,
        [PERCEPTION_CLAIM],
    )
    assert send_media_and_collect("voice", ["you sound tired"]) == [conversation.TEXT_ONLY]
    assert send_media_and_collect("photo", ["is that your dog?"]) == [conversation.TEXT_ONLY]
    assert send_media_and_collect("photo", ["looks great"], "new flat") == [conversation.TEXT_ONLY]
    assert send_media_and_collect("photo", ["Nice flat!"], "new flat") == [conversation.TEXT_ONLY]
    assert send_media_and_collect("photo", ["when did you move", "aww cute"], "new flat") == [
        "when did you move"
    ]
    assert not worker.requests[-1].forced_prefixes
    assert {"[voice note]", "[photo] new flat"} < set(bot.get_recent_texts(private_chat))


def test_group_media_gets_reply_only_when_addressed_to_bot(api, bot, worker, ann, group):
    worker.reply_texts = ["can't see it"]
    group.send_media(ann, "voice", reply_to=group.bot_messages[-1])
    assert group.wait_for_bot_message()["text"].endswith(": can't see it")
    group.send_media(ann, "photo")
    bot.wait_until_idle(api)
    assert not group.mark_read()
    reply = send_and_get_reply(group, ann, "bo, tea?")
    group.send_media(ann, "photo", reply_to=reply)
    assert group.wait_for_bot_message()["text"] == "bo: can't see it"
