"""Profiles in reply requests: circles, redaction, erasure and editing in the terminal."""

from unittest.mock import AsyncMock

import pytest

from bot.cli import terminal_chat
from bot.cli.terminal_profiles import run_profile_command
from bot.conversation.responder import Responder
from bot.memory.retriever import RecallScope
from bot.store.chats import Chat
from bot.store.circles import list_imported_chats, set_circle
from bot.store.erasure import mark_forgotten
from bot.store.facts import add_fact, list_facts, share_fact
from bot.store.people import set_excluded
from bot.strings import profiles as texts
from lm.errors import UserError
from lm.redaction import REDACTION_MARK

GROUP = Chat(-5)
PET_LINE = "my puppy is called Biscuit"


async def get_lines(memory_env, name="bo", **options):
    person = await memory_env.get_person_by_name(name)
    request = await memory_env.request_reply("lol", "Ada Loud", **options)
    return request.profiles.get(person.id, [])


async def run_command(memory_env, line):
    responder = await Responder.load(memory_env.services, memory_env.cast)
    command, _, argument = line.partition(" ")
    return await run_profile_command(responder, command, argument, None)


async def test_profiles_do_not_depend_on_the_speaker_and_omit_hidden_people(memory_env):
    bo, ada = [await memory_env.get_person_by_name(name) for name in ("bo", "Ada Loud")]
    expected = {bo.id: [PET_LINE], ada.id: ["my puppy is called Rex"]}
    for name in "bo", "Ada Loud", None:
        assert (await memory_env.request_reply("how are you?", name)).profiles == expected
    await set_excluded(memory_env.db, bo, True)
    assert list((await memory_env.request_reply("hi", "Ada Loud")).profiles) == [ada.id]


async def test_profile_follows_the_circle_and_deletion_covers_repetitions(memory_env):
    await memory_env.import_chat("work", [("bo", "I am a nurse"), ("bo", f"yes {PET_LINE}")], 1)
    friends, work = await list_imported_chats(memory_env.db, memory_env.cast)
    await set_circle(memory_env.db, memory_env.cast, GROUP, [])
    assert await get_lines(memory_env, chat=GROUP) == []
    await set_circle(memory_env.db, memory_env.cast, GROUP, [work.id])
    assert await get_lines(memory_env, chat=GROUP) == ["I am a nurse", PET_LINE]
    await set_circle(memory_env.db, memory_env.cast, Chat(0), [friends.id])
    assert await get_lines(memory_env) == [PET_LINE]
    assert texts.HISTORY_LINE_DELETED in await run_command(memory_env, "/unprofile bo 1")
    assert await get_lines(memory_env) == []
    async with memory_env.open_second_services() as services:
        assert await get_lines(memory_env, chat=GROUP, services=services) == ["I am a nurse"]


async def test_private_terms_and_disabled_memory_apply_to_profiles(memory_env):
    await run_command(memory_env, "/profile bo: I bake a Biscuit daily")
    async with memory_env.open_second_services(privacy={"terms": ["Biscuit"]}) as services:
        expected = [f"I bake a {REDACTION_MARK} daily"]
        assert await get_lines(memory_env, services=services) == expected
    async with memory_env.open_second_services(memory={"enabled": False}) as services:
        assert await get_lines(memory_env, services=services) == []


async def test_told_facts_join_the_profile_only_where_they_are_visible(memory_env):
    bo = await memory_env.get_person_by_name("bo")
    await set_circle(memory_env.db, memory_env.cast, GROUP, [])
    await add_fact(memory_env.db, bo, "I keep a tapir", GROUP)
    for line in "I work at a zoo", "I like  jazz", "I like jazz":
        output = await run_command(memory_env, f"/profile bo: {line}")
    assert f"1. I work at a zoo (told)\n2. I like jazz (told)\n3. {PET_LINE}\n" in output
    await run_command(memory_env, "/unprofile bo 2")
    assert await get_lines(memory_env) == ["I work at a zoo", PET_LINE]
    assert await get_lines(memory_env, chat=GROUP) == ["I keep a tapir"]
    (fact,) = await list_facts(memory_env.db, memory_env.cast, None)
    await share_fact(memory_env.db, memory_env.cast, None, fact.id)
    assert await get_lines(memory_env, chat=GROUP) == ["I work at a zoo", "I keep a tapir"]


async def test_invalid_terminal_commands_change_nothing(memory_env):
    assert await run_command(memory_env, "/profile") == texts.USAGE
    for argument in "", "bo", "bo 0", "bo 2", "bo x":
        assert await run_command(memory_env, f"/unprofile {argument}") == texts.DELETE_USAGE
    with pytest.raises(UserError, match="1 to 100 characters"):
        await run_command(memory_env, f"/profile bo: {'x' * 101}")
    assert await get_lines(memory_env) == [PET_LINE]


async def test_forgotten_person_has_no_profile(memory_env):
    await run_command(memory_env, "/profile bo: I like jazz")
    bo = await memory_env.get_person_by_name("bo")
    scope = RecallScope(memory_env.cast)
    assert len(await memory_env.services.profiles.get_profile(scope, bo)) == 2
    await mark_forgotten(memory_env.db, memory_env.cast, bo)
    assert await memory_env.services.profiles.get_profile(scope, bo) == []


async def test_deleting_a_told_line_clears_the_cached_prompts(memory_env, monkeypatch):
    clear_prefix_caches = AsyncMock()
    monkeypatch.setattr(memory_env.services.worker, "clear_prefix_caches", clear_prefix_caches)
    await run_command(memory_env, "/profile bo: I like jazz")
    await memory_env.services.retriever._clear_revoked_prefixes()
    clear_prefix_caches.assert_not_awaited()
    await run_command(memory_env, "/unprofile bo 1")
    await memory_env.services.retriever._clear_revoked_prefixes()
    clear_prefix_caches.assert_awaited_once_with(memory_env.cast.key)


async def test_terminal_chat_routes_profile_commands(memory_env, monkeypatch, capsys):
    async def read_input_lines():
        for line in "/as bo", "/profile", "/unprofile 1":
            yield line

    monkeypatch.setattr(terminal_chat, "read_input_lines", read_input_lines)
    responder = await Responder.load(memory_env.services, memory_env.cast)
    await terminal_chat.TerminalChat(responder, None, None).run()
    output = capsys.readouterr().err
    assert f"1. {PET_LINE}" in output and "bo's profile is empty" in output
