import pytest
from telegram import (
    BotCommandScopeChat,
    BotCommandScopeChatAdministrators,
    InlineKeyboardButton,
    InlineKeyboardMarkup,
    ReplyParameters,
)
from telegram.error import BadRequest, Forbidden

from tests.support.fake_telegram.client import drain_updates


def expect_bad_request(reason):
    # python-telegram-bot capitalises the description.
    return pytest.raises(BadRequest, match=f"(?i){reason}")


def make_keyboard(data):
    return InlineKeyboardMarkup.from_button(InlineKeyboardButton("Go", callback_data=data))


async def test_bot_text_length_is_limited(bot, dm):
    for text in ("x" * 4096, "😀" * 2048):
        await bot.send_message(dm.id, text)
        with expect_bad_request("message is too long"):
            await bot.send_message(dm.id, text + "x")
    for text in ("", " \n"):
        with expect_bad_request("message text is empty"):
            await bot.send_message(dm.id, text)


def test_user_text_and_caption_lengths_are_limited(dm, ann):
    dm.send_user_text(ann, "😀" * 4096)
    dm.send_document(ann, "a.txt", b"x", caption="x" * 1024)
    with pytest.raises(ValueError, match="4096"):
        dm.send_user_text(ann, "x" * 4097)
    with pytest.raises(ValueError, match="1024"):
        dm.send_document(ann, "a.txt", b"x", caption="x" * 1025)


async def test_html_is_parsed_before_length_check(bot, dm):
    await bot.send_message(dm.id, f"<b>{'x' * 4096}</b>", parse_mode="HTML")
    sent = await bot.send_message(dm.id, " 😀 <i>a &lt; b</i>", parse_mode="HTML")
    assert list(sent.parse_entities().values()) == ["a < b"]
    for text in ("a < b", "/as <name>", "<b>open", "<b><i>crossed</b></i>"):
        with expect_bad_request("can't parse entities"):
            await bot.send_message(dm.id, text, parse_mode="HTML")


async def test_edit_message_text_validates_target_and_content(bot, dm, ann):
    sent = await bot.send_message(dm.id, "10%", reply_markup=make_keyboard("stop"))
    with expect_bad_request("message is not modified"):
        await sent.edit_text("10% ", reply_markup=make_keyboard("stop"))
    assert (await sent.edit_text("10%")).reply_markup is None
    await sent.edit_text("20%")
    assert [message["text"] for message in dm.bot_messages] == ["20%"]
    with expect_bad_request("message_too_long"):
        await sent.edit_text("x" * 4097)
    with expect_bad_request("message can't be edited"):
        await bot.edit_message_text("mine", dm.id, dm.send_user_text(ann, "hers")["message_id"])
    dm.delete_chat_message(dm.wait_for_bot_message())
    with expect_bad_request("message to edit not found"):
        await sent.edit_text("30%")


async def test_reply_to_deleted_message_is_rejected_by_default(bot, dm, ann):
    message = dm.send_user_text(ann, "oops")
    reply = ReplyParameters(message["message_id"])
    assert (await bot.send_message(dm.id, "a", reply_parameters=reply)).reply_to_message
    dm.delete_chat_message(message)
    with expect_bad_request("message to be replied not found"):
        await bot.send_message(dm.id, "b", reply_parameters=reply)
    reply = ReplyParameters(message["message_id"], allow_sending_without_reply=True)
    assert not (await bot.send_message(dm.id, "c", reply_parameters=reply)).reply_to_message


async def test_send_requires_started_unblocked_chat(api, bot, ann):
    for chat_id in (12345, "@nobody"):
        with expect_bad_request("chat not found"):
            await bot.send_message(chat_id, "hi")
    dm = api.get_private_chat(ann)
    with pytest.raises(Forbidden, match="can't initiate conversation"):
        await bot.send_message(dm.id, "hi")
    dm.send_user_text(ann, "/start")
    await bot.send_message(dm.id, "hi")
    dm.block_bot()
    with pytest.raises(Forbidden, match="bot was blocked by the user"):
        await bot.send_message(dm.id, "hi")
    _, blocked = await drain_updates(bot)  # the bot's own message produces no update
    assert blocked.my_chat_member.new_chat_member.status == "kicked"
    dm.send_user_text(ann, "/start")
    await bot.send_message(dm.id, "welcome back")


async def test_unknown_chat_action_is_rejected(bot, dm):
    await bot.send_chat_action(dm.id, "typing")
    with expect_bad_request("wrong parameter action"):
        await bot.send_chat_action(dm.id, "thinking")
    assert dm.actions == ["typing"]


async def test_download_size_is_limited(bot, dm, ann):
    data = b"\xff" * 20_971_520
    max_size_document = dm.send_document(ann, "chat.zip", data)["document"]
    file = await bot.get_file(max_size_document["file_id"])
    assert await file.download_as_bytearray() == data
    oversized_document = dm.send_document(ann, "chat.zip", data + b"!")["document"]
    with expect_bad_request("file is too big"):
        await bot.get_file(oversized_document["file_id"])
    with expect_bad_request("invalid file_id"):
        await bot.get_file("unknown")


async def test_callback_data_limit_is_in_bytes(bot, dm):
    await bot.send_message(dm.id, "Who?", reply_markup=make_keyboard("я" * 32))
    for data in ("я" * 32 + "x", ""):
        with expect_bad_request("button_data_invalid"):
            await bot.send_message(dm.id, "Who?", reply_markup=make_keyboard(data))


async def test_set_my_commands_validates_commands(bot):
    commands = [(f"c{number}", "Does it") for number in range(99)] + [("x" * 32, "y" * 256)]
    await bot.set_my_commands(commands)
    with expect_bad_request("bot_commands_too_much"):
        await bot.set_my_commands([*commands, ("more", "Does it")])
    for name in ("", "Help", "a-b", "x" * 33):
        with expect_bad_request("bot_command_invalid"):
            await bot.set_my_commands([(name, "Does it")])
    for description in ("", "y" * 257):
        with expect_bad_request("description_invalid"):
            await bot.set_my_commands([("help", description)])


async def test_command_scope_requires_existing_chat(api, bot, ann):
    menu = [("help", "Helps")]
    with expect_bad_request("chat not found"):
        await bot.set_my_commands(menu, BotCommandScopeChat(ann.id))
    api.get_private_chat(ann).send_user_text(ann, "/start")
    await bot.set_my_commands(menu, BotCommandScopeChat(ann.id))
    with expect_bad_request("scope in private chats"):
        await bot.set_my_commands(menu, BotCommandScopeChatAdministrators(ann.id))
