"""Strings and screens for /game and `soundalike game`."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bot.store.casts import Cast
from bot.store.games import GameType, PlayerScore, StoredRound
from bot.store.outbox import ButtonRows
from bot.store.people import Person
from bot.strings import callbacks
from bot.strings.escaping import escape_entities
from bot.strings.keyboards import Screen, create_button, split_into_rows

TITLES = {GameType.REAL_OR_BOT: "Real or bot?", GameType.WHO_SAID_IT: "Who said it?"}
OPTION_LETTERS = "ABCD"
MAX_LISTED_PLAYERS = 10

USAGE = "Send /game to play, or /game off to end games here."
MEMORY_REQUIRED = "The games show real messages, and my owner has turned memory off."
TOO_FEW_MESSAGES = "I have too few real messages that suit this game. Try the other one."
GENERATION_FAILED = "I could not write an answer that would pass. Try another round."
APPROVAL_REQUESTED = "The games show real messages, so an admin has to agree first. I have asked."
GAMES_DISABLED = "No more games there until an admin agrees again. The scores stay."
ROUND_OVER = "That round is over."
NEXT_ROUND_PENDING = "The next round is on its way."
ALREADY_GUESSED = "You have guessed already."
GUESS_REQUIRED = "Make your own guess first."


class GameRound(NamedTuple):
    game: GameType
    author: Person
    lines: Sequence[str]  # the context of the answer, or the quote to attribute
    options: Sequence[str]
    answer: int


def format_question(round_: GameRound, include_letters: bool = False) -> str:
    """Format the question. `include_letters` lists the names too, for output without buttons."""
    paragraphs = [TITLES[round_.game], "\n".join(round_.lines)]
    if round_.game == GameType.REAL_OR_BOT:
        paragraphs.append(f"Which did {round_.author.name} really answer? I made up the other.")
    if round_.game == GameType.REAL_OR_BOT or include_letters:
        lines = [
            f"{OPTION_LETTERS[index]}) {option}" for index, option in enumerate(round_.options)
        ]
        paragraphs.append("\n".join(lines))
    return "\n\n".join(paragraphs)


def build_option_buttons(round_id: int, round_: GameRound, is_private: bool) -> ButtonRows:
    labels = ("A is real", "B is real") if round_.game == GameType.REAL_OR_BOT else round_.options
    rows = split_into_rows(
        [
            create_button(label, callbacks.GuessCallback(round_id, index))
            for index, label in enumerate(labels)
        ]
    )
    if not is_private:
        rows.append([create_button("Show the answer", callbacks.RevealAnswerCallback(round_id))])
    return rows


def format_solution(game: int, answer: int, author: Person) -> str:
    if game == GameType.WHO_SAID_IT:
        return f"It was {author.name}."
    return f"{OPTION_LETTERS[answer]} was real, and I wrote {OPTION_LETTERS[1 - answer]}."


def format_verdict(is_correct: bool) -> str:
    return "Right!" if is_correct else "Wrong!"


def build_result_screen(
    question_text: str,
    round_: StoredRound,
    author: Person,
    guesses: Iterable[tuple[str, bool]],
    standings: Sequence[PlayerScore],
) -> Screen:
    guess_results = "  ".join(f"{'✅' if is_right else '❌'} {name}" for name, is_right in guesses)
    outcome = f"{format_solution(round_.game, round_.answer, author)}\n{guess_results[:1000]}"
    buttons = [
        create_button(
            "Next round" if game == round_.game else title,
            callbacks.StartRoundCallback(game, round_.id),
        )
        for game, title in sorted(TITLES.items(), key=lambda item: item[0] != round_.game)
    ]
    return Screen(
        escape_entities(f"{question_text}\n\n{outcome}\n\n{_format_scores(standings)}"), [buttons]
    )


def build_menu_screen(standings: Sequence[PlayerScore]) -> Screen:
    text = (
        "Real or bot? Tell someone's real answer from one that I made up.\n"
        "Who said it? Name the author of a real message."
    )
    buttons = [
        create_button(title, callbacks.StartRoundCallback(game)) for game, title in TITLES.items()
    ]
    return Screen(f"{text}\n\n{escape_entities(_format_scores(standings))}".strip(), [buttons])


def build_approval_screen(cast: Cast, chat_id: int, title: str | None) -> Screen:
    text = (
        f"May I run games in “{escape_entities(title or str(chat_id))}”? They show everyone there "
        "real messages from the history, word for word and picked at random. Numbers, links and "
        "passwords are kept out, but a confidence may come up. An admin has to agree, once."
    )
    return Screen(
        text, [[create_button("Agree to games", callbacks.EnableGamesCallback(chat_id, cast.id))]]
    )


def format_approval(chat_id: int | None) -> str:
    command = f"/game {chat_id} off" if chat_id else "/game off"
    return f"Agreed. {command} takes that back."


def format_fool_rate(wrong_count: int, guess_count: int, is_all_chats: bool) -> str:
    prefix = f"Fooled people {'in all chats' if is_all_chats else 'here'}:"
    if not guess_count:
        return f"{prefix} nobody has played Real or bot? yet (/game)"
    return (
        f"{prefix} {wrong_count / guess_count:.0%}, in {wrong_count:,} of {guess_count:,} guesses. "
        "At 50% nobody can tell me from the real person."
    )


def format_guess_prompt(round_: GameRound) -> str:
    *leading_letters, last_letter = list(OPTION_LETTERS[: len(round_.options)])
    return f"Type {', '.join(leading_letters)} or {last_letter}. Q stops."


def format_score(points: int, guess_count: int) -> str:
    return f"You have {points} of {guess_count} right."


def _format_scores(standings: Sequence[PlayerScore]) -> str:
    lines = [
        f"{rank}. {standing.name}: {standing.points:,} of {standing.guesses:,}"
        for rank, standing in enumerate(standings[:MAX_LISTED_PLAYERS], 1)
    ]
    return "\n".join(["Scores", *lines]) if lines else ""
