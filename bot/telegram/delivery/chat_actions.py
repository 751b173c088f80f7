"""Refreshes a typing indicator or a progress message while an operation runs."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress

from telegram import Bot
from telegram.constants import ChatAction
from telegram.error import TelegramError

from bot.store.chats import Chat

TYPING_INTERVAL_SECONDS = 4  # Telegram shows a chat action for 5 seconds
TYPING_INITIAL_DELAY_SECONDS = 0.2  # sendChatAction would only delay a reply that is faster


@asynccontextmanager
async def run_periodically(
    callback: Callable[[], Awaitable[None]], interval_seconds: float, initial_delay: float = 0
) -> AsyncIterator[None]:
    """Call `callback` after `initial_delay` seconds, then every `interval_seconds` until exit."""
    finished = asyncio.Event()

    async def wait_for_finish(timeout: float) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(finished.wait(), timeout)
        return finished.is_set()

    async def repeat_callback() -> None:
        delay = initial_delay
        while not (delay and await wait_for_finish(delay)):
            await callback()
            delay = interval_seconds

    task = asyncio.create_task(repeat_callback())
    try:
        yield
        finished.set()
        await task  # an indicator that arrived after the result would remain visible
    finally:
        task.cancel()


def show_typing(bot: Bot, chat: Chat) -> AbstractAsyncContextManager[None]:
    """Return a context manager that keeps the typing indicator visible in `chat`."""

    async def send_typing_action() -> None:
        with suppress(TelegramError):
            await bot.send_chat_action(
                chat_id=chat.chat_id,
                action=ChatAction.TYPING,
                message_thread_id=chat.topic_id or None,
                read_timeout=TYPING_INTERVAL_SECONDS,
            )

    return run_periodically(
        send_typing_action, TYPING_INTERVAL_SECONDS, TYPING_INITIAL_DELAY_SECONDS
    )
