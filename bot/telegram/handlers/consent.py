"""Handlers for identity links and data erasure: /privacy, /iam, /forgetme and /forget."""

import asyncio

from bot.lifecycle import erasure
from bot.names import find_person
from bot.store import people
from bot.store.casts import DEMO_CAST_NAME, Cast, list_casts
from bot.store.live_imports import is_live_only, link_member
from bot.store.outbox import OutboxMessage
from bot.store.people import Person
from bot.strings import consent as texts
from bot.strings.callbacks import (
    ApproveLinkCallback,
    ErasePersonCallback,
    EraseSelfCallback,
    ErasurePromptCallback,
    RejectLinkCallback,
)
from bot.strings.escaping import escape_entities
from bot.strings.keyboards import Screen
from bot.telegram.context import AdminRequest, UpdateContext
from bot.telegram.handlers.people import require_people
from lm.errors import UserError
from lm.worker.client import WorkerError

REQUEST_TTL_SECONDS = 3600
MAX_FORWARD_COUNT = 3


async def handle_privacy(update: UpdateContext) -> None:
    await update.reply_text(texts.format_privacy_notice(update.context.services.settings.recent))


async def handle_iam(update: UpdateContext) -> None:
    user_id = _require_user_id(update)
    cast = await update.get_cast()
    if not update.argument:
        raise UserError(texts.IAM_USAGE)
    ungranted_ids = await update.get_ungranted_person_ids(cast)
    unerased_people = await _list_unerased_people(update, cast)
    candidates = [person for person in unerased_people if person.id not in ungranted_ids]
    try:
        person = find_person(candidates, update.argument, candidates)
    except UserError:  # its message lists names, which must not be disclosed to a member
        raise UserError(texts.NO_SUCH_NAME) from None
    if update.is_from_admin:
        await link_member(update.db, cast, person, user_id)
        await update.reply_text(texts.format_link_confirmation(person))
        return
    assert update.message.from_user
    user_name = update.message.from_user.full_name
    cast_label = await update.context.get_cast_label(cast)
    await forward_to_admins(
        update,
        request_type="iam",
        subject_id=person.id,
        screen=texts.build_claim_screen(cast, cast_label, person, user_id, user_name),
        acknowledgement=texts.CLAIM_FORWARDED,
    )


async def approve_link(update: UpdateContext, data: ApproveLinkCallback) -> None:
    cast, (person,) = await require_people(update, data.cast_id, data.person_id)
    _require_latest_claim(update, data.user_id, data.person_id)
    await link_member(update.db, cast, person, data.user_id)
    await _send_claim_decision(update, data.user_id, texts.format_link_confirmation(person))


async def reject_link(update: UpdateContext, data: RejectLinkCallback) -> None:
    _require_latest_claim(update, data.user_id, data.person_id)
    await _send_claim_decision(update, data.user_id, texts.CLAIM_REJECTED)


async def handle_forgetme(update: UpdateContext) -> None:
    """Erase the sender's data in every cast. It is also called for a chat that is not allowed."""
    user_id = _require_user_id(update)
    for _, person in await _list_linked_people(update, user_id):
        if not person.forgotten and not await is_live_only(update.db, person):
            await update.reply_text(*texts.build_self_erasure_screen(user_id))
            return
    await erasure.withdraw_consent(update.db, user_id)
    unlinked_casts = await _list_unlinked_casts(update, user_id)
    if unlinked_casts:
        await _forward_erasure_request(update, unlinked_casts, texts.LIVE_MESSAGES_ERASED)
    elif await _list_linked_people(update, user_id):
        await update.reply_text(texts.ALREADY_FORGOTTEN)
    else:
        await update.reply_text(texts.NOTHING_STORED)


async def confirm_self_erasure(update: UpdateContext, data: EraseSelfCallback) -> None:
    if data.user_id != update.user_id:
        raise UserError(texts.BUTTON_OWNER_MISMATCH)
    linked_people = await _list_linked_people(update, data.user_id)
    targets = [(cast, person) for cast, person in linked_people if not person.forgotten]
    if not targets:
        raise UserError(texts.NO_LINKED_PERSON)
    await _erase_and_report(update, targets, name=None)
    unlinked_casts = await _list_unlinked_casts(update, data.user_id)
    if unlinked_casts:
        await _forward_erasure_request(update, unlinked_casts, texts.OTHER_EXPORTS_FORWARDED)


async def _forward_erasure_request(
    update: UpdateContext, casts: list[Cast], acknowledgement: str
) -> None:
    """Ask the admins to pick the sender among the people of each of `casts`."""
    user = update.callback_query.from_user if update.callback_query else update.message.from_user
    assert user
    labels = {cast: await update.context.get_cast_label(cast) for cast in casts}
    await forward_to_admins(
        update,
        request_type=f"forgetme {[cast.id for cast in casts]}",
        subject_id=user.id,
        screen=texts.build_unlinked_erasure_screen(labels, user.id, user.full_name),
        acknowledgement=acknowledgement,
    )


async def handle_forget(update: UpdateContext) -> None:
    cast = await update.get_cast()
    candidates = await _list_unerased_people(update, cast)
    if not update.argument or not candidates:
        raise UserError(texts.FORGET_USAGE)
    person = find_person(candidates, update.argument, candidates)
    await prompt_for_erasure(update, ErasurePromptCallback(cast.id, person.id))


async def prompt_for_erasure(update: UpdateContext, data: ErasurePromptCallback) -> None:
    cast, (person,) = await require_people(update, data.cast_id, data.person_id)
    await update.show_text(
        *texts.build_erasure_confirmation_screen(person, ErasePersonCallback(cast.id, person.id))
    )


async def confirm_erasure(update: UpdateContext, data: ErasePersonCallback) -> None:
    cast, (person,) = await require_people(update, data.cast_id, data.person_id)
    await _erase_and_report(update, [(cast, person)], person.name)


async def _erase_and_report(
    update: UpdateContext, targets: list[tuple[Cast, Person]], name: str | None
) -> None:
    """Forget each person in `targets`. The report uses `name`, or "you" if it is None."""
    context = update.context

    def notify_admins(text: str) -> None:
        context.run_in_background(context.notify_admins(escape_entities(text)))

    is_retraining = False
    is_partial = False
    for cast, person in targets:
        try:
            is_retraining |= await erasure.forget_person(
                context.services, cast, person, notify_admins
            )
        except WorkerError:
            is_partial = True
    if is_partial:
        await update.show_text(texts.format_partial_erasure_result(name))
    else:
        await update.show_text(texts.format_erasure_result(name, is_retraining))


async def forward_to_admins(
    update: UpdateContext,
    *,
    request_type: str,
    subject_id: int,
    screen: Screen,
    acknowledgement: str,
) -> None:
    """Send `screen` to the admins, and reply to the user with `acknowledgement`.

    To prevent flooding, a repeat with the same `subject_id` is not forwarded, and each user gets at
    most MAX_FORWARD_COUNT requests of one `request_type` within REQUEST_TTL_SECONDS.
    """
    admin_requests = update.context.admin_requests
    key = request_type, _require_user_id(update)
    reply_template = OutboxMessage(*update.chat, "", reply_to=update.quoted_message_id)
    previous = admin_requests.get(key, AdminRequest(reply_template))
    if previous.subject_id != subject_id:
        if previous.forward_count >= MAX_FORWARD_COUNT:
            raise UserError(texts.TOO_MANY_CLAIMS)
        if await update.context.notify_admins(*screen):
            if key not in admin_requests:
                loop = asyncio.get_running_loop()
                loop.call_later(REQUEST_TTL_SECONDS, admin_requests.pop, key, None)
            admin_requests[key] = AdminRequest(
                reply_template, subject_id, previous.forward_count + 1
            )
        else:
            acknowledgement += f" {texts.NO_ADMIN_REACHED}"
    await update.reply_text(acknowledgement)


def _require_latest_claim(update: UpdateContext, user_id: int, person_id: int | None) -> None:
    latest_claim = update.context.admin_requests.get(("iam", user_id))
    if latest_claim and latest_claim.subject_id != person_id:
        raise UserError(texts.CLAIM_SUPERSEDED)


async def _send_claim_decision(update: UpdateContext, user_id: int, decision: str) -> None:
    await update.show_text(f"{update.message.text}\n\n{decision}")
    claim = update.context.admin_requests.pop(("iam", user_id), None)
    if claim:
        await update.context.sender.send_messages([claim.reply_template._replace(text=decision)])


async def _list_unerased_people(update: UpdateContext, cast: Cast) -> list[Person]:
    return [person for person in await people.list_people(update.db, cast) if not person.forgotten]


async def _list_linked_people(update: UpdateContext, user_id: int) -> list[tuple[Cast, Person]]:
    """Return the people of all casts who are linked to `user_id`, including forgotten ones."""
    return [
        (cast, person)
        for cast in await list_casts(update.db)
        for person in await people.list_people(update.db, cast)
        if person.telegram_id == user_id
    ]


async def _list_unlinked_casts(update: UpdateContext, user_id: int) -> list[Cast]:
    """Return the casts where `user_id` is not forgotten. An allowed group checks only its own."""
    casts = [cast for cast in await list_casts(update.db) if cast.name != DEMO_CAST_NAME]
    if update.state.cast in casts and not update.is_private:
        casts = [cast for cast in casts if cast == update.state.cast]
    linked_people = await _list_linked_people(update, user_id)
    forgotten_casts = {cast for cast, person in linked_people if person.forgotten}
    return [cast for cast in casts if cast not in forgotten_casts]


def _require_user_id(update: UpdateContext) -> int:
    """Return the sender's user id. Raises UserError for an anonymous admin or a channel."""
    if not update.user_id or update.user_id < 0:
        raise UserError(texts.ANONYMOUS_SENDER_REJECTED)
    return update.user_id
