import asyncio

import pytest
from telegram.error import Conflict, InvalidToken, NetworkError
from telegram.ext import Application, CommandHandler

from tests.support.fake_telegram import FakeBotApi
from tests.support.fake_telegram.client import create_client, drain_updates


async def start_long_poll(api, bot, **params):
    initial_call_count = len(api.get_api_calls("getUpdates"))
    poll = asyncio.create_task(bot.get_updates(timeout=30, **params))
    await asyncio.to_thread(
        api.wait_until, lambda: len(api.get_api_calls("getUpdates")) > initial_call_count
    )
    return poll


async def test_updates_remain_pending_until_confirmed_by_offset(api, bot, dm, ann):
    for number in range(101):
        dm.send_user_text(ann, str(number))
    first, second = await bot.get_updates(limit=2)
    assert len(await bot.get_updates(limit=500)) == 100
    assert await bot.get_updates(offset=first.update_id + 1, limit=1) == (second,)
    (last,) = await bot.get_updates(offset=-1)
    assert last.message.text == "100"
    assert await bot.get_updates(offset=last.update_id + 1) == ()
    api.wait_for_update_confirmation(timeout=0)


async def test_long_poll_returns_next_update(api, bot, ann):
    poll = await start_long_poll(api, bot)
    api.get_private_chat(ann).send_user_text(ann, "hello", date=1_700_000_000)
    (update,) = await poll
    assert (update.message.text, update.message.date.timestamp()) == ("hello", 1_700_000_000)


async def test_long_poll_times_out(bot):
    assert await bot.get_updates(timeout=1) == ()


async def test_new_poll_terminates_older_poll_with_conflict(api, bot):
    older = await start_long_poll(api, bot)
    assert await bot.get_updates() == ()
    with pytest.raises(Conflict, match="terminated by other getUpdates"):
        await older


async def test_webhook_disables_polling(api, bot, dm):
    await bot.set_webhook("https://hook.invalid/")
    with pytest.raises(Conflict, match="webhook is active"):
        await bot.get_updates()
    await bot.delete_webhook(drop_pending_updates=True)
    assert await bot.get_updates() == ()


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (FakeBotApi.revoke_token, InvalidToken),
        (lambda api: api.inject_api_error("getUpdates", 502, "Bad Gateway"), NetworkError),
    ],
)
async def test_injected_fault_interrupts_active_poll(api, bot, fault, error):
    poll = await start_long_poll(api, bot)
    fault(api)
    with pytest.raises(error, match=r"Unauthorized|Bad Gateway"):
        await poll


async def test_allowed_updates_persist(bot, dm, ann):
    await bot.get_updates(allowed_updates=["edited_message"])
    assert len(await drain_updates(bot)) == 1  # it was queued before the filter
    message = dm.send_user_text(ann, "/one")
    dm.edit_user_message(message, "two")
    (update,) = await drain_updates(bot)
    assert (update.edited_message.text, update.edited_message.entities) == ("two", ())
    await bot.get_updates(allowed_updates=[])
    dm.send_user_text(ann, "three")
    assert len(await drain_updates(bot)) == 1


async def test_redelivery_ignores_offset_once(api, bot, dm):
    (update,) = await drain_updates(bot)
    api.redeliver_updates()
    assert await bot.get_updates(offset=update.update_id + 1) == (update,)
    assert await bot.get_updates(offset=update.update_id + 1) == ()


async def test_pushed_update_is_not_validated(api, bot):
    update_id = api.push_update({"message": {"text": "no id, date or chat"}})
    with pytest.raises((TypeError, KeyError)):
        await bot.get_updates()
    assert await bot.get_updates(offset=update_id + 1) == ()


async def test_update_ids_can_reset_to_lower_value(api, bot, dm):
    (old,) = await drain_updates(bot)
    api.push_update({"update_id": 5})
    (new,) = await bot.get_updates(offset=old.update_id + 1)
    assert new.update_id == 5


async def test_entities_count_utf16_units(bot, dm, ann):
    await drain_updates(bot)
    dm.send_user_text(ann, "😀 /as@some_bot @someone ann@example.org and/or /usr/bin")
    dm.send_document(ann, "chat.txt", b"x", caption="/retrain")
    text, document = (update.message for update in await drain_updates(bot))
    assert [(entity.type, entity.offset, entity.length) for entity in text.entities] == [
        ("bot_command", 3, 12),
        ("mention", 16, 8),
    ]
    assert list(document.parse_caption_entities().values()) == ["/retrain"]


async def test_application_handles_command_via_polling(api, dm):
    async def handle_start(update, context):
        await update.message.reply_text("welcome")

    app = Application.builder().bot(create_client(api)).job_queue(None).build()
    app.add_handler(CommandHandler("start", handle_start))
    async with app:
        await app.updater.start_polling()
        await app.start()
        answer = await asyncio.to_thread(dm.wait_for_bot_message)
        await asyncio.to_thread(api.wait_for_update_confirmation)
        await app.updater.stop()
        await app.stop()
    assert answer["text"] == "welcome"


async def test_context_exit_terminates_active_poll():
    with FakeBotApi() as api:
        bot = create_client(api)
        await bot.initialize()
        poll = await start_long_poll(api, bot)
    with pytest.raises(NetworkError):
        await poll
    await bot.shutdown()
