"""The interactive loop of the `game` command. The score is not persisted."""

import asyncio
import sys
from collections.abc import AsyncIterator

from bot.cli.stdin import read_input_lines
from bot.conversation.games import RoundGenerator
from bot.conversation.responder import Responder
from bot.store.games import GameType
from bot.strings import games as texts
from bot.strings.games import GameRound


async def play_game(responder: Responder, who_said_it: bool) -> None:
    game = GameType.WHO_SAID_IT if who_said_it else GameType.REAL_OR_BOT
    round_generator = RoundGenerator(None)
    lines = read_input_lines()
    points = 0
    guess_count = 0
    async with asyncio.TaskGroup() as tasks:
        while True:
            round_ = await round_generator.generate_round(responder, game)
            prefetch_task = tasks.create_task(round_generator.prefetch_round(responder, game))
            print(texts.format_question(round_, include_letters=True), flush=True)
            option = await _read_guess(round_, lines)
            if option is None:
                prefetch_task.cancel()
                return
            is_correct = option == round_.answer
            points += is_correct
            guess_count += 1
            solution = texts.format_solution(game, round_.answer, round_.author)
            verdict = texts.format_verdict(is_correct)
            score = texts.format_score(points, guess_count)
            print(f"{verdict} {solution} {score}\n", flush=True)


async def _read_guess(round_: GameRound, lines: AsyncIterator[str]) -> int | None:
    """Prompt until the guess is valid. Return its option index, or None on quit or EOF."""
    letters = list(texts.OPTION_LETTERS[: len(round_.options)])
    while True:
        print(texts.format_guess_prompt(round_), file=sys.stderr)
        line = await anext(lines, "Q")
        user_input = line.strip().upper()
        if user_input in ("Q", "/QUIT"):
            return None
        if user_input in letters:
            return letters.index(user_input)
