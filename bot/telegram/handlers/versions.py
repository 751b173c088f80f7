"""Handlers for /rollback and version activation, and the admin section of /status."""

from bot.conversation.responder import Responder
from bot.lifecycle.erasure import complete_pending_erasure
from bot.lifecycle.promotion import find_rollback_target, roll_back
from bot.store.casts import DEMO_CAST_NAME, Cast, get_cast_by_id, list_casts
from bot.store.chats import Chat, bind_chat_to_cast, get_bound_cast
from bot.strings import STALE_BUTTON
from bot.strings import versions as texts
from bot.strings.callbacks import ActivateVersionCallback
from bot.telegram.context import UpdateContext
from bot.telegram.errors import format_exception
from lm.errors import UserError


async def get_admin_status(update: UpdateContext) -> str:
    """Return the models, device, latency and current job, or "" outside an admin's private chat."""
    context = update.context
    if not (update.is_from_admin and update.is_private):
        return ""
    all_casts = await list_casts(update.db)
    imported_casts = [cast for cast in all_casts if cast.name != DEMO_CAST_NAME]
    descriptions = [await _describe_model(update, cast) for cast in imported_casts or all_casts]
    try:
        device = await context.services.worker.describe_hardware()
    except UserError as error:
        device = format_exception(error)
    latencies = context.reply_scheduler.generation_seconds
    job = context.retrain_state.job
    progress = job.progress if job else None
    return texts.format_status(list(filter(None, descriptions)), device, latencies, progress)


async def handle_rollback(update: UpdateContext) -> None:
    cast = await update.get_cast()
    services = update.context.services
    await complete_pending_erasure(services, cast)
    versions = await services.worker.list_versions(cast.key)
    active_version = await services.worker.get_active_if_valid(cast.key)
    requested_name = update.argument
    exists = requested_name.lstrip("0") in {version.name.lstrip("0") for version in versions}
    if exists or (not requested_name and find_rollback_target(versions, active_version)):
        await _switch_version(update, cast, requested_name or None)
    else:
        screen = texts.build_rollback_error_screen(
            cast, bool(requested_name), active_version, versions
        )
        await update.reply_text(*screen)


async def handle_activate(update: UpdateContext, data: ActivateVersionCallback) -> None:
    cast = await get_cast_by_id(update.db, data.cast_id)
    if cast is None:
        raise UserError(STALE_BUTTON)
    await _switch_version(update, cast, str(data.version_number))


async def rebind_admin_chat(update: UpdateContext, cast: Cast) -> None:
    """Bind the admin's private chat to `cast`, after they activated one of its versions."""
    chat = Chat(update.chat.chat_id)
    if len(await list_casts(update.db)) > 1 or await get_bound_cast(update.db, chat):
        await bind_chat_to_cast(update.db, chat, cast)


async def _switch_version(update: UpdateContext, cast: Cast, version_name: str | None) -> None:
    services = update.context.services
    version = await roll_back(services, cast, version_name)
    await rebind_admin_chat(update, cast)
    versions = await services.worker.list_versions(cast.key)
    await update.reply_text(*texts.build_activation_screen(cast, version, versions))


async def _describe_model(update: UpdateContext, cast: Cast) -> str:
    """Describe the active version of `cast`.

    With a single cast, personas and errors are omitted: an earlier section of /status has them.
    """
    cast_label = await update.context.get_cast_label(cast)
    try:
        responder = await Responder.load(update.context.services, cast)
    except UserError as error:
        return texts.format_cast_status(cast_label, format_exception(error)) if cast_label else ""
    if cast_label is None:
        return texts.format_version_summary(responder.version)
    return texts.format_cast_status(
        cast_label, texts.format_version_summary(responder.version, responder.roster.personas)
    )
