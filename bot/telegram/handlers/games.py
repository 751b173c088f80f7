"""Handlers for /game: admin approval, rounds, guesses and scores."""

from contextlib import suppress

from bot.conversation.games import RoundGenerator
from bot.store import games
from bot.store.casts import Cast
from bot.store.chats import Chat, ChatState, read_chat_state, update_chat_settings
from bot.store.games import GameType, StoredRound
from bot.store.outbox import OutboxMessage
from bot.store.people import Person, list_people
from bot.strings import ADMINS_ONLY, GROUP_ADMINS_ONLY, STALE_BUTTON
from bot.strings import games as texts
from bot.strings.callbacks import (
    EnableGamesCallback,
    GuessCallback,
    RevealAnswerCallback,
    StartRoundCallback,
)
from bot.strings.conversation import STILL_MUTED
from bot.telegram.context import UpdateContext
from bot.telegram.delivery.chat_actions import show_typing
from bot.telegram.handlers.access import parse_chat_argument
from bot.telegram.handlers.consent import forward_to_admins
from lm.errors import UserError


async def handle_game(update: UpdateContext) -> None:
    chat_id, subcommand = parse_chat_argument(update)
    if subcommand.lower() == "off":
        await _disable_games(update, chat_id)
        return
    if update.argument:
        raise UserError(texts.USAGE)
    cast = (await update.open_responder()).cast
    approval_screen = texts.build_approval_screen(cast, chat_id, update.message.chat.effective_name)
    if _are_games_enabled(update, cast, update.state):
        await update.reply_text(
            *texts.build_menu_screen(await games.list_player_scores(update.db, cast, update.chat))
        )
    elif update.is_from_admin:
        await update.reply_text(*approval_screen)
    else:
        await forward_to_admins(
            update,
            request_type=f"game {chat_id}",
            subject_id=cast.id,
            screen=approval_screen,
            acknowledgement=texts.APPROVAL_REQUESTED,
        )


async def enable_games(update: UpdateContext, data: EnableGamesCallback) -> None:
    """Enable games in `data.chat_id`, and send the menu to the topic that requested them."""
    chat_id = data.chat_id
    cast = await update.require_bound_cast(chat_id, data.cast_id)
    is_current_chat = chat_id == update.chat.chat_id
    await update_chat_settings(update.db, chat_id, plays_with=cast.id)
    confirmation = texts.format_approval(None if is_current_chat else chat_id)
    await update.show_text(f"{update.message.text}\n\n{confirmation}")
    admin_requests = update.context.admin_requests
    request_keys = [key for key in admin_requests if key[0] == f"game {chat_id}"]
    topic_ids = [admin_requests.pop(key).reply_template.topic_id for key in request_keys]
    chat = update.chat
    if not is_current_chat:
        chat = Chat(chat_id, topic_ids[0] if topic_ids else 0)
    text, buttons = texts.build_menu_screen(await games.list_player_scores(update.db, cast, chat))
    await update.context.sender.send_messages([OutboxMessage(*chat, text, buttons=buttons)])


async def handle_start_round(update: UpdateContext, data: StartRoundCallback) -> None:
    """Start a round. `data.previous_round_id` deduplicates clicks by several members."""
    context = update.context
    cast = await update.get_cast()
    _require_games_available(update, cast, update.state)
    latest = await games.get_latest_round(update.db, update.chat)
    is_duplicate = data.previous_round_id and latest and latest.id != data.previous_round_id
    if is_duplicate or update.chat in context.chats_generating_round:
        raise UserError(texts.NEXT_ROUND_PENDING)
    context.chats_generating_round.add(update.chat)
    # Generation takes seconds, and must not block the chat's other updates.
    context.run_in_background(update.run_with_error_reply(_send_round(update, GameType(data.game))))


async def handle_guess(update: UpdateContext, data: GuessCallback) -> str:
    """Record a guess. In a group the result is an alert, so that other members can still guess."""
    assert update.callback_query
    cast, game_round, author = await _require_open_round(update, data.round_id)
    user = update.callback_query.from_user
    is_first_guess = await games.add_guess(
        update.db,
        cast=cast,
        chat=update.chat,
        round_=game_round,
        user_id=user.id,
        name=user.first_name,
        option=data.option_index,
    )
    if update.is_private:
        await _reveal_answer(update, cast=cast, game_round=game_round, author=author)
        return ""
    if not is_first_guess:
        return texts.ALREADY_GUESSED
    return texts.format_verdict(data.option_index == game_round.answer)


async def handle_reveal(update: UpdateContext, data: RevealAnswerCallback) -> None:
    cast, game_round, author = await _require_open_round(update, data.round_id)
    if update.user_id not in await games.list_guesses(update.db, data.round_id):
        raise UserError(texts.GUESS_REQUIRED)
    await _reveal_answer(update, cast=cast, game_round=game_round, author=author)


async def get_game_status(update: UpdateContext) -> str:
    with suppress(UserError):  # an earlier section of /status reports the error
        chat = None if update.is_from_admin and update.is_private else update.chat
        fooled_count, guess_count = await games.count_wrong_guesses(
            update.db, await update.get_cast(), chat
        )
        return texts.format_fool_rate(fooled_count, guess_count, is_all_chats=chat is None)
    return ""


async def _send_round(update: UpdateContext, game: GameType) -> None:
    context = update.context
    chat = update.chat
    try:
        responder = await update.open_responder()
        generator = context.round_generators.setdefault(chat, RoundGenerator(chat))
        async with show_typing(context.sender.bot, chat):
            game_round = await generator.generate_round(responder, game)
        state = await read_chat_state(update.db, chat)  # it may have changed during generation
        if await context.access.get_cast(chat, state) != responder.cast:
            return
        _require_games_available(update, responder.cast, state)
        round_id = await games.create_round(
            update.db,
            chat=chat,
            game=game,
            person_id=game_round.author.id,
            answer=game_round.answer,
        )
    finally:
        context.chats_generating_round.discard(chat)
    context.run_in_background(generator.prefetch_round(responder, game))
    # With `persona_id` set, the text is escaped, and is dropped if the author is hidden before it
    # is delivered.
    question = OutboxMessage(
        *chat,
        texts.format_question(game_round),
        persona_id=game_round.author.id,
        buttons=texts.build_option_buttons(round_id, game_round, update.is_private),
    )
    await context.sender.send_messages([question])


async def _reveal_answer(
    update: UpdateContext, cast: Cast, game_round: StoredRound, author: Person
) -> None:
    guesses = (await games.list_guesses(update.db, game_round.id)).values()
    standings = await games.list_player_scores(update.db, cast, update.chat)
    await games.close_round(update.db, game_round.id)
    question = update.message.text or ""
    await update.show_text(
        *texts.build_result_screen(question, game_round, author, guesses, standings)
    )


async def _require_open_round(
    update: UpdateContext, round_id: int
) -> tuple[Cast, StoredRound, Person]:
    """Return (cast, round, author) for `round_id`.

    Raises UserError unless it is the chat's latest round, is open, and its author is not hidden.
    """
    cast = await update.get_cast()
    game_round = await games.get_latest_round(update.db, update.chat)
    if game_round and game_round.id == round_id and game_round.is_open:
        for person in await list_people(update.db, cast):
            if person.id == game_round.person_id and not person.excluded:
                return cast, game_round, person
    raise UserError(texts.ROUND_OVER)


async def _disable_games(update: UpdateContext, chat_id: int) -> None:
    if chat_id != update.chat.chat_id and not update.is_from_admin:
        raise UserError(ADMINS_ONLY)
    if not await update.is_chat_admin():
        raise UserError(GROUP_ADMINS_ONLY)
    await update_chat_settings(update.db, chat_id, plays_with=None)
    await update.reply_text(texts.GAMES_DISABLED)


def _are_games_enabled(update: UpdateContext, cast: Cast, state: ChatState) -> bool:
    return state.plays_with == cast.id or update.chat.chat_id in update.context.access.admin_ids


def _require_games_available(update: UpdateContext, cast: Cast, state: ChatState) -> None:
    if not _are_games_enabled(update, cast, state):
        raise UserError(STALE_BUTTON)
    if state.mute_remaining:
        raise UserError(STILL_MUTED)
