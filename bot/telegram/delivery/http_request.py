"""An aiohttp request backend for python-telegram-bot.

The worker client already depends on aiohttp. The library's default, httpx, uses several times the
CPU per request, and its pool's overhead is quadratic in the number of open connections, so a burst
of replies would slow down all later requests.
"""

import logging
import re
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
import certifi
from telegram import Bot, User
from telegram.error import InvalidToken, NetworkError, TelegramError, TimedOut
from telegram.request import BaseRequest, RequestData
from yarl import URL
lazy import aiohttp_socks

from bot.config import TelegramSettings
from bot.strings import access as texts
from lm.errors import UserError

CONNECT_TIMEOUT_SECONDS = 5
WRITE_TIMEOUT_SECONDS = 20
READ_TIMEOUT_SECONDS = 30  # a send that times out is not retried
KEEPALIVE_TIMEOUT_SECONDS = 5  # well below a server's idle timeout, which could interrupt a send
CLOCK_TOLERANCE = timedelta(minutes=2)
logger = logging.getLogger(__name__)


class RequestNotSentError(NetworkError):
    """The request failed before it reached the server, so it is safe to retry."""


def build_bot(settings: TelegramSettings) -> Bot:
    api_url = str(settings.api_url).rstrip("/")
    request = AiohttpRequest(URL(api_url))
    return Bot(
        token=settings.require_token(),
        base_url=f"{api_url}/bot",
        base_file_url=f"{api_url}/file/bot",
        request=request,
        get_updates_request=request,
    )


async def fetch_bot_user(settings: TelegramSettings) -> User:
    """Return the bot account of the token. Calls getMe once, which a running bot tolerates."""
    try:
        async with build_bot(settings) as bot:
            return bot.bot
    except InvalidToken:  # its message contains the token
        raise UserError(texts.TOKEN_REJECTED) from None
    except TelegramError:
        raise UserError(texts.format_unreachable_error(settings.api_url.host)) from None


class AiohttpRequest(BaseRequest):
    """Sends Bot API requests, through the environment's proxy for `server_url` if there is one."""

    def __init__(self, server_url: URL) -> None:
        proxies = {} if proxy_bypass(server_url.host or "") else getproxies()
        proxy_url = proxies.get(server_url.scheme) or proxies.get("all") or ""
        if proxy_url and "://" not in proxy_url:
            proxy_url = f"http://{proxy_url}"
        self._proxy_url = proxy_url
        self._session: aiohttp.ClientSession | None = None
        self._connect_errors: tuple[type[Exception], ...] = (
            aiohttp.ClientConnectorError,
            aiohttp.ClientHttpProxyError,
            aiohttp.ConnectionTimeoutError,
        )
        self.clock_offset = timedelta()  # local time minus Telegram's time

    @property
    def read_timeout(self) -> float:
        return READ_TIMEOUT_SECONDS

    async def initialize(self) -> None:
        if self._session:
            return
        ssl_context = ssl.create_default_context()
        ssl_context.load_verify_locations(certifi.where())  # Python on macOS may have no CA bundle
        connector_options: dict[str, Any] = {
            "ssl": ssl_context,
            "limit": 0,
            "keepalive_timeout": KEEPALIVE_TIMEOUT_SECONDS,
        }
        http_proxy_url = None
        if self._proxy_url.startswith("socks"):
            connector = self._create_socks_connector(connector_options)
        else:
            connector = aiohttp.TCPConnector(**connector_options)
            http_proxy_url = self._proxy_url or None
        self._session = aiohttp.ClientSession(
            connector=connector, headers={"User-Agent": self.USER_AGENT}, proxy=http_proxy_url
        )

    async def shutdown(self) -> None:
        session = self._session
        self._session = None
        if session:
            await session.close()

    async def do_request(
        self,
        url: str,
        method: str,
        request_data: RequestData | None = None,
        read_timeout: object = BaseRequest.DEFAULT_NONE,
        write_timeout: object = None,
        connect_timeout: object = None,
        pool_timeout: object = None,
    ) -> tuple[int, bytes]:
        if self._session is None:
            raise RuntimeError("The HTTP session is closed; call initialize() before do_request().")
        if not isinstance(read_timeout, float | int | None):
            read_timeout = READ_TIMEOUT_SECONDS
        # aiohttp has no write timeout, so a total timeout bounds requests with a body. A download
        # has no total timeout: it may continue as long as data arrives.
        total_timeout = None
        if read_timeout and request_data:
            total_timeout = CONNECT_TIMEOUT_SECONDS + WRITE_TIMEOUT_SECONDS + read_timeout
        timeout = aiohttp.ClientTimeout(
            total=total_timeout, connect=CONNECT_TIMEOUT_SECONDS, sock_read=read_timeout
        )
        try:
            async with self._session.request(
                method,
                url,
                data=request_data and _build_form_data(request_data),
                timeout=timeout,
                allow_redirects=False,
            ) as response:
                self._update_clock_offset(response.headers.get("Date"))
                return response.status, await response.read()
        except self._connect_errors as error:
            # Other errors' messages may contain the URL, and therefore the token.
            cause = error if isinstance(error, aiohttp.ClientConnectorError) else None
            raise RequestNotSentError(str(cause or type(error).__name__)) from error
        except TimeoutError as error:
            raise TimedOut from error
        except aiohttp.ClientError as error:
            raise NetworkError(type(error).__name__) from error

    def _create_socks_connector(self, options: dict[str, Any]) -> aiohttp.TCPConnector:
        """Return a connector that resolves host names on the proxy: local DNS may be blocked."""
        proxy_url = re.sub(
            r"^socks(?:(4)a?|5?h?)", lambda match: f"socks{match[1] or 5}", self._proxy_url
        )
        try:
            connector = aiohttp_socks.ProxyConnector.from_url(proxy_url, rdns=True, **options)
        except ValueError:
            raise UserError(texts.INVALID_PROXY) from None
        self._connect_errors += (
            aiohttp_socks.ProxyError,
            aiohttp_socks.ProxyConnectionError,
            aiohttp_socks.ProxyTimeoutError,
        )
        return connector

    def _update_clock_offset(self, date_header: str | None) -> None:
        with suppress(TypeError, ValueError):  # a self-hosted server may omit the Date header
            offset = datetime.now(UTC) - parsedate_to_datetime(date_header or "")
            if abs(offset - self.clock_offset) > CLOCK_TOLERANCE:
                self.clock_offset = offset
                minutes = offset / timedelta(minutes=1)
                logger.warning("This computer's clock is %+.0f min from Telegram's.", minutes)


def _build_form_data(request_data: RequestData) -> aiohttp.FormData:
    form = aiohttp.FormData(request_data.json_parameters)
    for field, (file_name, content, content_type) in request_data.multipart_data.items():
        form.add_field(field, content, filename=file_name, content_type=content_type)
    return form
