import asyncio
import socket

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from telegram.error import NetworkError, TimedOut
from yarl import URL

from bot.config import TelegramSettings
from bot.telegram.delivery import http_request
from bot.telegram.delivery.http_request import AiohttpRequest, RequestNotSentError, fetch_bot_user

LOOPBACK_URL = URL("http://127.0.0.1")


def configure_proxy(monkeypatch, proxy):
    monkeypatch.setattr(http_request, "getproxies", lambda: {"all": proxy} if proxy else {})
    monkeypatch.setattr(http_request, "proxy_bypass", lambda host: False)


@pytest.mark.parametrize("proxy", [None, "http", "socks5"])
async def test_refused_connection_raises_request_not_sent_error(monkeypatch, proxy):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unlistening_socket.getsockname()[1]}"
        configure_proxy(monkeypatch, proxy and f"{proxy}://{address}")
        async with AiohttpRequest(LOOPBACK_URL) as request:
            with pytest.raises(RequestNotSentError) as exc_info:
                await request.post(f"http://{address}/botSECRET/send")
    assert "SECRET" not in str(exc_info.value)


@pytest.mark.parametrize("fault", ["disconnect", "timeout", "malformed_response", "redirect"])
async def test_possibly_delivered_request_is_not_retried(fault):
    received_methods = []

    async def handle_request(request):
        received_methods.append(request.match_info["method"])
        if received_methods[-1] == "first":  # so that the fault occurs on a reused connection
            return web.json_response({"ok": True, "result": True})
        if fault == "redirect":
            raise web.HTTPTemporaryRedirect(request.url)
        if fault == "malformed_response":
            request.transport.write(b"not HTTP\r\n\r\n")
        if fault != "timeout":
            request.transport.close()
        return await asyncio.Event().wait()

    app = web.Application()
    app.router.add_post("/botSECRET/{method}", handle_request)
    async with TestServer(app) as server, AiohttpRequest(LOOPBACK_URL) as request:
        await request.post(str(server.make_url("/botSECRET/first")))
        with pytest.raises(TimedOut if fault == "timeout" else NetworkError) as exc_info:
            await request.post(str(server.make_url("/botSECRET/second")), read_timeout=1)
    assert received_methods == ["first", "second"]
    assert not isinstance(exc_info.value, RequestNotSentError) and "SECRET" not in str(
        exc_info.value
    )


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
async def test_requests_use_configured_socks_proxy(monkeypatch, scheme):
    async def handle_socks_client(reader, writer):
        """Complete the SOCKS5 handshake, then respond to getMe without forwarding it."""
        await reader.read(99)
        writer.write(b"\5\0")
        await reader.read(99)
        writer.write(b"\5\0\0\1" + bytes(6))
        await reader.readuntil(b"getMe")
        body = b'{"ok": true, "result": {"id": 1, "is_bot": true, "first_name": "Proxied"}}'
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        await reader.read()
        writer.close()

    async with await asyncio.start_server(handle_socks_client, "127.0.0.1", 0) as server:
        address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        configure_proxy(monkeypatch, f"{scheme}://{address}")
        settings = TelegramSettings(token="1:a", api_url=f"http://{address}")
        assert (await fetch_bot_user(settings)).first_name == "Proxied"
