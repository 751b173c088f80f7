"""Handlers for /remember and /facts. Admins edit any persona's facts; others only their own."""

from contextlib import suppress

from bot.conversation.responder import Responder
from bot.store import facts
from bot.store.facts import Fact
from bot.store.people import Person
from bot.strings import memory as texts
from bot.strings.callbacks import DeleteFactCallback, ListFactsCallback, ShareFactCallback
from bot.telegram.context import UpdateContext
from lm.errors import CodedError, UserError
from lm.redaction import REDACTION_MARK, Redactor


async def handle_remember(update: UpdateContext) -> None:
    responder = await update.open_responder()
    if not responder.services.settings.memory.enabled:
        raise UserError(texts.MEMORY_DISABLED)
    editable_facts = await _list_editable_facts(update, responder)
    own_persona = _get_own_persona(update, responder)
    selected_id = update.state.persona_id if update.is_from_admin else None
    default_persona = responder.roster.get_persona(selected_id) or own_persona
    persona, text = responder.roster.parse_fact(update.argument, default_persona)
    if persona is None or not text:
        raise UserError(texts.REMEMBER_USAGE)
    if persona != own_persona and not update.is_from_admin:
        raise UserError(texts.FACT_PERMISSION_DENIED)
    # Idempotent, because the same update can be handled again after a crash.
    for fact in editable_facts:
        if fact.person_id == persona.id and fact.text.split() == text.split():
            break
    else:
        fact = await facts.add_fact(
            update.db, persona, text=text, chat=update.chat, teller_id=update.user_id
        )
    await update.reply_text(*texts.build_fact_added_screen(persona, fact))


async def handle_facts(update: UpdateContext) -> None:
    await _show_facts(update, page=0)


async def show_facts_page(update: UpdateContext, data: ListFactsCallback) -> None:
    await _show_facts(update, data.page)


async def handle_share_fact(update: UpdateContext, data: ShareFactCallback) -> None:
    await _require_editable_fact(update, data.fact_id)
    await facts.share_fact(update.db, await update.get_cast(), update.chat, data.fact_id)
    await _show_facts(update, data.page or 0, texts.FACT_SHARED)


async def handle_delete_fact(update: UpdateContext, data: DeleteFactCallback) -> None:
    await _require_editable_fact(update, data.fact_id)
    await facts.delete_fact(update.db, await update.get_cast(), update.chat, data.fact_id)
    await _show_facts(update, data.page or 0, texts.FACT_DELETED)


async def has_persona(update: UpdateContext) -> bool:
    """Return whether the sender is linked to a persona of the chat's cast."""
    with suppress(UserError):  # the cast has no trained version yet
        return _get_own_persona(update, await update.open_responder()) is not None
    return False


async def _show_facts(update: UpdateContext, page: int, notice: str = "") -> None:
    """Show `page` of the facts, redacted: all members see it, and it includes shared facts."""
    responder = await update.open_responder()
    editable_facts = await _list_editable_facts(update, responder)
    redactor = Redactor(responder.services.settings.privacy.terms)
    redacted_texts = redactor.redact_all([fact.text for fact in editable_facts])
    redacted_facts = [
        fact._replace(text=text.replace(REDACTION_MARK, "[…]"))
        for fact, text in zip(editable_facts, redacted_texts, strict=True)
    ]
    await update.show_text(
        *texts.build_facts_screen(redacted_facts, responder.roster.people, page, notice)
    )


def _get_own_persona(update: UpdateContext, responder: Responder) -> Person | None:
    return responder.roster.get_persona(
        responder.roster.get_person_id_by_telegram_id(update.user_id)
    )


async def _list_editable_facts(update: UpdateContext, responder: Responder) -> list[Fact]:
    """Return the facts that are visible in this chat and that the sender may edit."""
    person_ids = {person.id for person in responder.roster.people}
    chat_facts = await facts.list_facts(update.db, responder.cast, update.chat)
    visible_facts = [fact for fact in chat_facts if fact.person_id in person_ids]
    if update.is_from_admin:
        return visible_facts
    own_persona = _get_own_persona(update, responder)
    if own_persona is None:
        raise UserError(texts.FACT_PERMISSION_DENIED)
    return [fact for fact in visible_facts if fact.person_id == own_persona.id]


async def _require_editable_fact(update: UpdateContext, fact_id: int) -> None:
    editable_facts = await _list_editable_facts(update, await update.open_responder())
    if all(fact.id != fact_id for fact in editable_facts):
        raise CodedError("no_such_fact", number=fact_id)
