"""Message eligibility in game rounds, and scoring in the terminal game."""

import pytest

from bot.cli.terminal_game import play_game
from bot.conversation.games import RoundGenerator
from bot.conversation.responder import Responder
from bot.store.chats import Chat
from bot.store.circles import set_circle
from bot.store.games import GameType
from bot.store.people import set_excluded
from lm.errors import UserError
from lm.schema import Message
from tests.bot.memory.conftest import memory_env  # noqa: F401

CHAT = Chat(-5)
INELIGIBLE_MESSAGES = [
    ("Ada Loud", "ring me tonight on 07700 900123"),
    ("bo", "my grandma is in hospital again"),
    ("Ada Loud", "did you hear what Cy did on friday"),
    ("Cy", "that was a long story, believe me"),
]


async def test_rounds_use_only_eligible_messages_from_circle(memory_env):  # noqa: F811
    await memory_env.import_chat("club", INELIGIBLE_MESSAGES, seed=5)
    responder = await Responder.load(memory_env.services, memory_env.cast)
    generator = RoundGenerator(CHAT)
    await set_circle(memory_env.db, memory_env.cast, CHAT, [])
    with pytest.raises(UserError, match="/recall"):
        await generator.generate_round(responder, GameType.WHO_SAID_IT)
    await set_circle(memory_env.db, memory_env.cast, CHAT, [1])
    await generator.prefetch_round(responder, GameType.REAL_OR_BOT)  # made stale by the next line
    await set_circle(memory_env.db, memory_env.cast, CHAT, [2])
    await set_excluded(memory_env.db, await memory_env.get_person_by_name("Cy"), True)
    club_texts = {
        message.text
        for message in await memory_env.services.retriever.list_accessible_messages(
            responder.get_recall_scope(CHAT)
        )
    }

    real_or_bot_rounds = [
        await generator.generate_round(responder, GameType.REAL_OR_BOT) for _ in range(15)
    ]
    assert all(round_.options[round_.answer] in club_texts for round_ in real_or_bot_rounds)
    assert len({tuple(round_.lines) for round_ in real_or_bot_rounds}) == len(real_or_bot_rounds)
    # 30 rounds exhaust the eligible quotes.
    quote_rounds = [
        await generator.generate_round(responder, GameType.WHO_SAID_IT) for _ in range(30)
    ]
    assert all(round_.lines[0].strip("“”") in club_texts for round_ in quote_rounds)
    assert not any(
        word in str(real_or_bot_rounds + quote_rounds)
        for word in ("ring me", "grandma", "Cy", "story")
    )

    memory_env.worker.reply_texts = ["ask Cy about it"]
    with pytest.raises(UserError, match="could not write"):
        await generator.generate_round(responder, GameType.REAL_OR_BOT)


async def test_terminal_game_tracks_score(memory_env, monkeypatch, capsys):  # noqa: F811
    outputs = []

    async def generate_input():
        yield "x"
        for is_correct in True, False, True:
            outputs.append(capsys.readouterr().out)
            is_a_generated = "A) scripted line" in outputs[-1]
            yield "b" if is_a_generated == is_correct else "a"

    monkeypatch.setattr("bot.cli.terminal_game.read_input_lines", generate_input)
    await play_game(await Responder.load(memory_env.services, memory_env.cast), who_said_it=False)
    assert outputs[2].startswith("Wrong!") and "You have 2 of 3 right" in capsys.readouterr().out


async def test_game_prompt_omits_real_answer_and_keeps_static_prefix(memory_env):  # noqa: F811
    expected = await memory_env.request_reply("hello")
    responder = await Responder.load(memory_env.services, memory_env.cast)
    history = await memory_env.services.retriever.list_accessible_messages(
        responder.get_recall_scope(None)
    )
    real_answer = next(message for message in history if "Biscuit" in message.text)
    context = [Message(None, "what is your puppy called?")]
    assert "Biscuit" in str(expected.profiles)
    await responder.generate_alternative(context, real_answer, None)
    request = memory_env.worker.requests[-1]
    assert "Biscuit" not in str(request) and "Rex" in str(request.profiles)
    assert (request.speakers, request.now) == ([real_answer.person], real_answer.time)

    primer_answer = expected.primer[5]
    await responder.generate_alternative(context, primer_answer, None)
    assert memory_env.worker.requests[-1].primer == expected.primer[:5]

    await responder.generate_alternative(context, real_answer._replace(text="an okapi"), None)
    request = memory_env.worker.requests[-1]
    assert (request.primer, request.profiles) == (expected.primer, expected.profiles)
