from types import SimpleNamespace

import pytest
from telegram.error import RetryAfter

from tests.support.fake_telegram import FakeBotApi
from tests.support.fake_telegram.client import create_client
from tests.support.fake_telegram.flood_control import BURST_SIZE

pytestmark = pytest.mark.filterwarnings("ignore::telegram.warnings.PTBDeprecationWarning")


@pytest.fixture
def clock():
    return SimpleNamespace(now=0.0)


@pytest.fixture
def api(clock):
    with FakeBotApi(rate_clock=lambda: clock.now) as api:
        yield api


async def test_chat_limit_allows_burst_then_one_message_per_second(bot, dm, clock):
    for _ in range(BURST_SIZE):
        sent = await bot.send_message(dm.id, "burst")
    await bot.send_chat_action(dm.id, "typing")
    with pytest.raises(RetryAfter):
        await sent.edit_text("edits count")
    for _ in range(25):
        with pytest.raises(RetryAfter, match="in 1 seconds"):
            await bot.send_message(dm.id, "early")
        clock.now += 1
        await bot.send_message(dm.id, "in time")


async def test_group_limit_is_twenty_messages_per_minute(api, bot, ann, clock):
    group = api.create_group_chat("Garden", [ann])
    for _ in range(20):
        await bot.send_message(group.id, "hi")
        clock.now += 1
    with pytest.raises(RetryAfter, match="in 40 seconds"):
        await bot.send_message(group.id, "hi")
    clock.now += 40
    await bot.send_message(group.id, "hi")


async def test_global_limit_is_thirty_messages_per_second(api, bot, ann, clock):
    last, *others = [api.create_group_chat("Garden", [ann]) for _ in range(31)]
    for group in others:
        await bot.send_message(group.id, "hi")
    with pytest.raises(RetryAfter):
        await bot.send_message(last.id, "hi")
    clock.now += 1
    await bot.send_message(last.id, "hi")


async def test_rate_limits_can_be_disabled():
    with FakeBotApi(rate_limits=False, rate_clock=lambda: 0) as api:
        group = api.create_group_chat("Garden", [api.create_telegram_user("Ann")])
        async with create_client(api) as bot:
            for _ in range(31):
                await bot.send_message(group.id, "hi")
