import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from bot.config import TelegramSettings
from bot.telegram import polling
from bot.telegram.delivery.http_request import build_bot


@pytest.fixture
def worker():
    """Override the autouse fixture that starts a bot process, which these tests do not need."""


async def test_stalled_poll_times_out_and_reconnects(monkeypatch):
    monkeypatch.setattr(polling, "POLL_TIMEOUT_SECONDS", 0)
    monkeypatch.setattr(polling, "READ_TIMEOUT_MARGIN_SECONDS", 0.5)
    client_ports = []
    received = asyncio.Queue()

    async def get_updates(request):
        client_ports.append(request.transport.get_extra_info("peername")[1])
        if len(client_ports) == 1:
            await asyncio.Event().wait()
        return web.json_response({"ok": True, "result": [{"update_id": 5}]})

    app = web.Application()
    app.router.add_post("/{token}/getUpdates", get_updates)
    async with TestServer(app) as server:
        settings = TelegramSettings(token="1:a", api_url=str(server.make_url("/")))
        bot = build_bot(settings)
        await bot.request.initialize()
        task = asyncio.create_task(polling.poll_updates(bot, received.put))
        assert await asyncio.wait_for(received.get(), 60) == [{"update_id": 5}]
        task.cancel()
        await bot.request.shutdown()
    assert client_ports[0] != client_ports[1]
