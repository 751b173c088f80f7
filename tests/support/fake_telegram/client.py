"""Helpers that connect the python-telegram-bot client to the fake server."""

from telegram import Bot, Update
from telegram.request import HTTPXRequest

from tests.support.fake_telegram.api import FakeBotApi


def create_client(api: FakeBotApi, token: str | None = None) -> Bot:
    def create_request() -> HTTPXRequest:
        # Ignore proxy environment variables, and skip loading certificates for plain HTTP.
        return HTTPXRequest(httpx_kwargs={"trust_env": False, "verify": False})

    return Bot(
        token or api.token,
        base_url=f"{api.url}/bot",
        base_file_url=f"{api.url}/file/bot",
        request=create_request(),
        get_updates_request=create_request(),
    )


async def drain_updates(bot: Bot) -> tuple[Update, ...]:
    """Fetch and confirm the pending updates, and return them."""
    updates = await bot.get_updates()
    if updates:
        await bot.get_updates(offset=updates[-1].update_id + 1)
    return updates
