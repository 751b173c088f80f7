"""A chat's grant selects its personas and its version, and no import or removal changes it."""

from dataclasses import replace

import pytest

from bot.conversation.responder import Responder
from bot.lifecycle.promotion import RETAINED_VERSION_COUNT
from bot.store.chats import Chat
from bot.store.circles import (
    Grant,
    allow_chat,
    read_circle,
    read_grant,
    set_circle,
    set_granted_personas,
)
from bot.store.imports import remove_import
from bot.strings.grants import NO_PERSONA_GRANTED, VERSION_NOT_GRANTED
from lm.errors import UserError
from lm.model.versions import BaseModelRef, Manifest
from lm.schema import Message
from tests.bot.importer.conftest import harness  # noqa: F401
from tests.bot.memory.conftest import memory_env  # noqa: F401
from tests.support.import_harness import make_conversation

CLUB, STRANGERS = Chat(-1), Chat(-2)
PRIVATE_LINES = [("Ines", f"my puppy ate okapi {index}") for index in range(40)]


@pytest.fixture
async def env(memory_env):  # noqa: F811
    """Version 1 has only the chat of `CLUB`. The active version 2 also has a private chat."""
    await allow_chat(memory_env.db, CLUB, memory_env.cast)
    await memory_env.import_chat("private", PRIVATE_LINES, seed=1)
    await allow_chat(memory_env.db, STRANGERS, memory_env.cast)
    assert "all of it: -2, -1" in await memory_env.train_and_activate()
    return memory_env


async def request_reply(env, chat):
    responder = await Responder.load(env.services, env.cast, chat)
    await responder.generate_replies([Message(None, "what did your puppy eat?")], None, chat)
    return responder, env.worker.requests[-1]


async def test_chat_keeps_last_granted_version_until_new_chat_is_granted(env):
    for _ in range(RETAINED_VERSION_COUNT):
        await env.train_and_activate()
    responder, request = await request_reply(env, CLUB)
    assert request.version == "0001" and "okapi" not in str(request)
    assert "Ines" not in str(responder.roster)
    await set_circle(env.db, env.cast, CLUB, [1, 2])
    responder, request = await request_reply(env, CLUB)
    assert request.version == "0006" and responder.roster.find_persona("Ines")


async def test_removing_import_grants_nothing(env):
    await remove_import(env.db, env.cast, 1)
    for chat in CLUB, STRANGERS:
        await allow_chat(env.db, chat, env.cast)  # repeating /allow keeps the grant
        assert not await read_circle(env.db, env.cast, chat)
        with pytest.raises(UserError, match=NO_PERSONA_GRANTED):
            await request_reply(env, chat)
    await set_circle(env.db, env.cast, STRANGERS, [2])
    with pytest.raises(UserError, match=VERSION_NOT_GRANTED):  # it still has the removed chat
        await request_reply(env, STRANGERS)
    await env.train_and_activate()
    assert (await request_reply(env, STRANGERS))[1].version == "0003"


@pytest.mark.parametrize("is_local", [False, True])
async def test_persona_with_no_recall_uses_only_untuned_public_base(env, is_local):
    directory = env.worker.models / env.cast.key / "0002"
    base = BaseModelRef("example/base", "0" * 40, is_local)
    replace(Manifest.read(directory), base=base).write(directory)
    ines = await env.get_person_by_name("Ines")
    await set_granted_personas(env.db, env.cast, STRANGERS, [ines.id])
    if is_local:
        with pytest.raises(UserError, match=VERSION_NOT_GRANTED):
            await request_reply(env, STRANGERS)
        return
    responder, request = await request_reply(env, STRANGERS)
    assert responder.roster.people == [ines] and request.speakers == [ines.id]
    assert request.untuned and not request.memories and not request.primer


async def test_reply_is_dropped_if_grant_is_revoked_during_generation(env):
    responder = await Responder.load(env.services, env.cast, CLUB)
    await set_circle(env.db, env.cast, CLUB, [])
    assert await responder.generate_replies([Message(None, "hello")], None, CLUB) == []


async def test_chat_allowed_before_first_import_is_granted_only_that_import(harness):  # noqa: F811
    db, cast = harness.db, harness.cast
    await allow_chat(db, CLUB, cast)
    await harness.import_export(make_conversation(20, seed=1), provisional=True)
    assert await read_grant(db, cast, CLUB) == Grant(awaits_import=True)
    await harness.import_export(make_conversation(20, seed=2))
    assert await read_circle(db, cast, CLUB) == {2}
    await remove_import(db, cast, 2)
    await allow_chat(db, STRANGERS, cast)
    await harness.import_export(make_conversation(20, seed=3))
    assert [await read_circle(db, cast, chat) for chat in (CLUB, STRANGERS, None)] == [
        set(),
        set(),
        {3},
    ]
