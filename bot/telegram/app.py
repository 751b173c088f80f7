"""Application life cycle: connect, resume the previous run's pending work, and poll for updates."""

import asyncio
import gc
import logging
from contextlib import suppress
from functools import partial
from typing import NoReturn

from sqlalchemy.exc import OperationalError
from telegram import Bot

from bot.data_directory import maintain_disk_reserve
from bot.lifecycle.erasure import clean_up_at_startup
from bot.services import Services
from bot.store import inbox, outbox, turns
from bot.store.admins import list_admins
from bot.store.bot_accounts import add_bot_account
from bot.store.recent_messages import RecentMessageStore
from bot.telegram.access import AccessControl
from bot.telegram.context import BotContext
from bot.telegram.delivery.chat_tasks import ChatTasks
from bot.telegram.delivery.http_request import build_bot
from bot.telegram.delivery.rate_limiter import MAX_WINDOW_SECONDS, RateLimiter
from bot.telegram.delivery.sender import OutboxSender
from bot.telegram.dispatcher import UpdateDispatcher
from bot.telegram.handlers.help import set_command_menus
from bot.telegram.jobs.post_erasure_training import run_post_erasure_training
from bot.telegram.jobs.prompt_cache import PromptCacheJob
from bot.telegram.jobs.scheduled_training import run_scheduled_training
from bot.telegram.polling import enqueue_updates, poll_updates, retry_with_backoff
from bot.telegram.reply_scheduler import ReplyScheduler
from bot.telegram.routes import get_help_lines

EXPIRY_INTERVAL_SECONDS = 3600
logger = logging.getLogger(__name__)


async def run_bot(services: Services, cast_name: str | None) -> None:
    """Run until cancelled or until Telegram rejects the token. `cast_name` is the default cast."""
    bot = build_bot(services.settings.telegram)
    await clean_up_at_startup(services.db)
    maintain_disk_reserve(services.settings.data_dir)
    try:
        async with asyncio.TaskGroup() as task_group:
            prompt_cache = PromptCacheJob(services)
            task_group.create_task(prompt_cache.run_forever())
            await retry_with_backoff(bot.initialize)
            await retry_with_backoff(bot.delete_webhook)
            context = await _create_context(
                bot, services, cast_name=cast_name, task_group=task_group, prompt_cache=prompt_cache
            )
            await _serve_updates(context)
    finally:
        await bot.request.shutdown()


async def _create_context(
    bot: Bot,
    services: Services,
    cast_name: str | None,
    task_group: asyncio.TaskGroup,
    prompt_cache: PromptCacheJob,
) -> BotContext:
    db = services.db
    settings = services.settings
    access = AccessControl(db, await list_admins(db, settings), cast_name)
    recent_messages = RecentMessageStore(db, settings.recent)
    rate_limiter = RateLimiter(settings.telegram.rate_limits)
    rate_limiter.restore_history(await recent_messages.list_bot_message_ages(MAX_WINDOW_SECONDS))
    sender = OutboxSender(
        bot=bot, db=db, recent_messages=recent_messages, rate_limiter=rate_limiter
    )
    scheduler = ReplyScheduler(
        services=services,
        access=access,
        recent_messages=recent_messages,
        sender=sender,
        prompt_cache=prompt_cache,
    )
    return BotContext(
        services=services,
        access=access,
        recent_messages=recent_messages,
        sender=sender,
        reply_scheduler=scheduler,
        reply_tasks=ChatTasks(task_group, scheduler.process_turns),
        task_group=task_group,
        get_help_lines=get_help_lines,
    )


async def _serve_updates(context: BotContext) -> NoReturn:
    db = context.services.db
    bot = context.sender.bot
    dispatcher = UpdateDispatcher(context)

    await add_bot_account(db, bot.id, bot.first_name)
    for chat_id in await outbox.recover_pending_messages(db):
        context.run_in_background(context.sender.flush_outbox(chat_id))
    for chat_id in await inbox.list_pending_chat_ids(db):
        dispatcher.notify_chat(chat_id, is_urgent=True)
    context.reply_tasks.notify_chats(await turns.list_pending_chat_ids(db))

    context.task_group.create_task(_expire_recent_messages(context.recent_messages))
    context.task_group.create_task(run_post_erasure_training(context))
    context.task_group.create_task(run_scheduled_training(context))
    context.task_group.create_task(set_command_menus(context, sorted(context.access.admin_ids)))
    logger.info("Running as @%s: %s. Ctrl+C stops it.", bot.username, bot.link)
    if not context.access.admin_ids:
        link = f"{bot.link}?start={context.access.claim_code}"
        logger.info("To become its admin, open this link and press Start. It works once: %s", link)

    gc.freeze()  # otherwise each full collection traverses all imported modules and blocks the loop
    await poll_updates(bot, partial(enqueue_updates, context, dispatcher))


async def _expire_recent_messages(recent_messages: RecentMessageStore) -> NoReturn:
    while True:
        with suppress(OperationalError):  # a full disk must not stop the bot
            await recent_messages.delete_expired()
        await asyncio.sleep(EXPIRY_INTERVAL_SECONDS)
