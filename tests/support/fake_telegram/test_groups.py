import pytest
from telegram.error import BadRequest, ChatMigrated, Forbidden

from tests.support.fake_telegram import FakeBotApi
from tests.support.fake_telegram.client import create_client, drain_updates


async def receive_texts(bot):
    return [
        update.message.text
        for update in await drain_updates(bot)
        if update.message and update.message.text
    ]


async def test_adding_bot_emits_status_and_service_updates(api, bot, ann):
    api.create_group_chat("Garden", [ann])
    status, service = await drain_updates(bot)
    assert status.my_chat_member.from_user.id == ann.id
    assert status.my_chat_member.difference() == {"status": ("left", "member")}
    assert service.message.new_chat_members[0].id == api.bot_id


async def test_privacy_mode_filters_unaddressed_messages(api, bot, ann):
    group = api.create_group_chat("Garden", [ann])
    addressed = f"/help@{api.username.upper()}"
    for text in ("chatter", f"@{api.username} hi", "/help", "/help@other_bot", f"see {addressed}"):
        message = group.send_user_text(ann, text)
    group.send_user_text(ann, "to a human", reply_to=message)
    group.edit_user_message(message, "edited")
    group.send_user_text(ann, addressed)
    assert [update.effective_message.text for update in (await drain_updates(bot))[2:]] == [
        addressed
    ]

    await bot.send_message(group.id, "here")
    group.send_user_text(ann, "to the bot", reply_to=group.wait_for_bot_message())
    group.send_user_text(ann, "/help")
    group.send_user_text(ann, "/help@other_bot")
    assert await receive_texts(bot) == ["to the bot", "/help"]

    group.send_user_text(api.create_telegram_user("Other", is_bot=True), "now I posted last")
    group.send_user_text(ann, "/help")
    assert await receive_texts(bot) == []


@pytest.mark.parametrize("admin", [True, False])
async def test_admin_or_non_private_bot_receives_all_user_messages(admin):
    with FakeBotApi(privacy_mode=admin) as api:
        ann, other = api.create_telegram_user("Ann"), api.create_telegram_user("Other", is_bot=True)
        group = api.create_group_chat("Garden", [ann, other], bot_is_admin=admin)
        group.send_user_text(ann, "chatter")
        group.send_user_text(other, "beep")
        group.send_user_text(other, f"/help@{api.username}")
        async with create_client(api) as bot:
            assert bot.bot.can_read_all_group_messages is not admin
            assert await receive_texts(bot) == ["chatter", f"/help@{api.username}"]


async def test_forum_topic_messages_have_thread_ids(api, bot, ann):
    forum = api.create_group_chat("Garden", [ann], forum=True, bot_is_admin=True)
    topic = forum.create_topic(ann, "Seeds")
    forum.send_user_text(ann, "in a topic", topic=topic)
    forum.send_user_text(ann, "in General")
    topic_message, general = (update.message for update in (await drain_updates(bot))[-2:])
    assert (topic_message.message_thread_id, topic_message.is_topic_message) == (topic, True)
    assert topic_message.reply_to_message.forum_topic_created.name == "Seeds"
    assert not general.is_topic_message and general.message_thread_id is None

    answer = await topic_message.reply_text("answer")
    assert answer.message_thread_id == topic
    assert answer.reply_to_message.reply_to_message is None
    assert (
        forum.send_user_text(ann, "thanks", reply_to=forum.wait_for_bot_message())[
            "message_thread_id"
        ]
        == topic
    )
    for thread in (1, 999):
        with pytest.raises(BadRequest, match="thread not found"):
            await bot.send_message(forum.id, "lost", message_thread_id=thread)


async def test_reply_chain_has_thread_id_but_is_not_topic(api, bot, ann):
    group = api.create_group_chat("Garden", [ann], supergroup=True)
    root = group.send_user_text(ann, "one")
    reply = group.send_user_text(
        ann, "three", reply_to=group.send_user_text(ann, "two", reply_to=root)
    )
    assert reply["message_thread_id"] == root["message_id"]
    assert "is_topic_message" not in reply
    with pytest.raises(BadRequest, match="thread not found"):
        await bot.send_message(group.id, "lost", message_thread_id=root["message_id"])


async def test_anonymous_admin_message_has_sender_chat(api, bot, ann):
    group = api.create_group_chat("Garden", admins=[ann], supergroup=True, bot_is_admin=True)
    group.send_user_text(ann, "guess who", anonymous=True)
    message = (await drain_updates(bot))[-1].message
    assert (message.from_user.id, message.sender_chat.id) == (1087968824, group.id)


async def test_get_chat_member_returns_status(api, bot, ann):
    ben, cat, dan = (api.create_telegram_user(name) for name in ("Ben", "Cat", "Dan"))
    group = api.create_group_chat("Garden", [ann], admins=[ben, cat], bot_is_admin=True)
    ids = (ann.id, ben.id, cat.id, dan.id, api.bot_id)
    statuses = [(await bot.get_chat_member(group.id, user_id)).status for user_id in ids]
    assert statuses == ["member", "creator", "administrator", "left", "administrator"]
    with pytest.raises(BadRequest, match="not found"):
        await bot.get_chat_member(group.id, 12345)


async def test_supergroup_migration_changes_chat_id(api, bot, ann):
    old = api.create_group_chat("Garden", [ann])
    new = old.upgrade_to_supergroup()
    old_message, new_message = (update.message for update in (await drain_updates(bot))[-2:])
    assert (old_message.chat_id, old_message.migrate_to_chat_id) == (old.id, new.id)
    assert (new_message.chat_id, new_message.migrate_from_chat_id) == (new.id, old.id)
    with pytest.raises(ChatMigrated) as error:
        await bot.send_message(old.id, "hi")
    assert error.value.new_chat_id == new.id < -(10**12)
    assert (await bot.send_message(new.id, "hi")).chat.type == "supergroup"


@pytest.mark.parametrize("kind", ["group", "supergroup"])
async def test_kicked_bot_cannot_send_messages(api, bot, ann, kind):
    group = api.create_group_chat(
        "Garden", [ann], bot_is_admin=True, supergroup=kind == "supergroup"
    )
    group.kick_bot(ann)
    group.send_user_text(ann, "peace at last")
    status, service = (await drain_updates(bot))[-2:]
    assert status.my_chat_member.new_chat_member.status == "kicked"
    assert service.message.left_chat_member.id == api.bot_id
    with pytest.raises(Forbidden, match=f"kicked from the {kind} chat"):
        await bot.send_message(group.id, "hi")
