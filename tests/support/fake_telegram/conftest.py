import pytest

from tests.support.fake_telegram import FakeBotApi
from tests.support.fake_telegram.client import create_client


@pytest.fixture
def api():
    with FakeBotApi(rate_limits=False) as api:
        yield api


@pytest.fixture
async def bot(api):
    async with create_client(api) as bot:
        yield bot


@pytest.fixture
def ann(api):
    return api.create_telegram_user("Ann")


@pytest.fixture
def dm(api, ann):
    chat = api.get_private_chat(ann)
    chat.send_user_text(ann, "/start")
    return chat
