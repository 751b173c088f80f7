"""The bot prefills the static prefix that its chats use, and clears it after an erasure."""

import pytest

from bot.clock import utc_now
from bot.conversation.responder import Responder
from bot.lifecycle.erasure import withdraw_consent
from bot.store.chats import Chat, delete_chat_data, deny_chat, migrate_chat_id
from bot.store.circles import allow_chat
from bot.store.facts import add_fact, delete_fact
from bot.store.recent_messages import RecentMessage, RecentMessageStore
from bot.telegram.jobs.prompt_cache import PromptCacheJob
from lm.schema import Message
from tests.bot.memory.conftest import memory_env  # noqa: F401

GROUP, IDLE_GROUP = Chat(-5), Chat(-6)
MEMBER_ID = 7


@pytest.fixture
async def env(memory_env):  # noqa: F811
    for chat in IDLE_GROUP, GROUP:
        await allow_chat(memory_env.db, chat, memory_env.cast)
    memory_env.store = RecentMessageStore(memory_env.db, memory_env.services.settings.recent)
    message = RecentMessage(2, MEMBER_ID, None, "hello", utc_now(), continues=1)
    async with memory_env.db.begin_write() as connection:
        await memory_env.store.add_message(connection, memory_env.cast.id, GROUP, message)
    return memory_env


def get_static_prefix(request):
    return request.version, request.untuned, request.primer, list(request.profiles.items())


async def request_group_reply(env):
    responder = await Responder.load(env.services, env.cast, GROUP)
    persona = await env.get_person_by_name("bo")
    await responder.generate_replies([Message(None, "where do you work?")], persona, GROUP)
    return env.worker.requests[-1]


async def test_allowed_group_and_terminal_share_one_static_prefix(env):
    await (await Responder.load(env.services, env.cast)).warm_up()
    request = await request_group_reply(env)
    assert request.primer and request.profiles
    assert get_static_prefix(request) == get_static_prefix(env.worker.prefills[-1])


async def test_each_version_is_warmed_up_once_for_most_recently_active_chat(env):
    await add_fact(env.db, await env.get_person_by_name("bo"), "I keep a tapir", GROUP)
    job = PromptCacheJob(env.services)
    await job.warm_up_casts()
    await job.warm_up_casts()
    await env.train_and_activate()
    await job.warm_up_casts()
    assert [request.version for request in env.worker.prefills] == ["0001", "0002"]
    expected_prefix = get_static_prefix(await request_group_reply(env))
    assert get_static_prefix(env.worker.prefills[-1]) == expected_prefix


async def test_cache_is_warmed_up_once_after_retriever_clears_it(env):
    fact = await add_fact(env.db, await env.get_person_by_name("bo"), "I keep a tapir", GROUP)
    job = PromptCacheJob(env.services)
    await job.warm_up_casts()
    assert "tapir" in str(env.worker.prefills[0].profiles)
    await delete_fact(env.db, env.cast, GROUP, fact.id)
    for _ in range(2):
        await env.services.retriever._clear_revoked_prefixes()
        await job.warm_up_casts()
    (request,) = env.worker.prefills
    assert "tapir" not in str(request.profiles)
    assert env.services.worker.cache_clear_counts[env.cast.key] == 1


async def test_only_erasure_of_prompted_messages_clears_cache(env):
    job = PromptCacheJob(env.services)
    history = await env.store.list_messages(env.cast, GROUP)
    for erase_data, prompted_id, other_id in (
        (withdraw_consent, MEMBER_ID, MEMBER_ID + 1),
        (delete_chat_data, GROUP.chat_id, IDLE_GROUP.chat_id),
        (deny_chat, GROUP.chat_id, IDLE_GROUP.chat_id),
    ):
        await job.warm_up_casts()
        job.record_context(env.cast, GROUP, history)
        await erase_data(env.db, other_id)
        await job.clear_erased_contexts()
        assert len(env.worker.prefills) == 1
        await erase_data(env.db, prompted_id)
        await job.clear_erased_contexts()
        assert not env.worker.prefills


async def test_supergroup_upgrade_clears_every_message_id(env):
    await migrate_chat_id(env.db, GROUP.chat_id, -9)
    (message,) = await env.store.list_messages(env.cast, Chat(-9))
    assert (message.message_id, message.continues) == (None, None)
