import asyncio
import time

import pytest
from sqlalchemy import func, select, update

from bot.cli.chat import _select_recalled_chats
from bot.cli.terminal_chat import TerminalChat
from bot.clock import utc_now
from bot.config import RecentSettings
from bot.conversation.responder import Responder
from bot.lifecycle.erasure import erase_cast, forget_person
from bot.memory import indexing, retriever
from bot.memory.retriever import RecallScope
from bot.store import facts
from bot.store.chats import Chat
from bot.store.circles import list_imported_chats, set_circle
from bot.store.imports import list_imports, remove_import
from bot.store.memories import add_vectors
from bot.store.people import link_person, merge_people, set_excluded
from bot.store.recent_messages import RecentMessage, RecentMessageStore
from bot.store.tables.history import messages
from bot.store.tables.memory import facts as facts_table
from bot.store.tables.memory import vectors
from lm.errors import UserError
from lm.schema import Message
from tests.bot.memory.conftest import BIOGRAPHY_LINES

CURRENT_CHAT, OTHER_CHAT = Chat(-1), Chat(-2)
DOG_QUESTION, WORK_QUESTION = "how is the dog", "where do you work these days?"


async def count_rows(memory_env, table):
    async with memory_env.db.begin_read() as connection:
        return await connection.scalar(select(func.count()).select_from(table))


async def test_persona_retrieves_own_redacted_messages(memory_env):
    assert (await memory_env.request_reply(DOG_QUESTION)).memories[
        0
    ].message.text == "my puppy is called Biscuit"
    assert "Rex" not in str((await memory_env.request_reply(DOG_QUESTION)).memories)
    assert {"Rex", "Biscuit"} == {
        memory.message.text.split()[-1]
        for memory in (await memory_env.request_reply(DOG_QUESTION, None)).memories[:2]
    }
    top_memory = (await memory_env.request_reply(WORK_QUESTION)).memories[0]
    assert (top_memory.replied_to.text, top_memory.message.text) == (
        WORK_QUESTION,
        BIOGRAPHY_LINES[1][1],
    ) and top_memory.relevance > 0.3
    request = await memory_env.get_recalled_text("how do I mail the bakery?")
    assert "mail the bakery" in request and "example.org" not in request + str(
        memory_env.worker.embedded
    )
    assert not (await memory_env.request_reply("lol")).memories
    visible_context = [
        Message((await memory_env.get_person_by_name("bo")).id, "my puppy is called Biscuit")
    ]
    assert "Biscuit" not in str(
        (await memory_env.request_reply(DOG_QUESTION, before=visible_context)).memories
    )

    primer = (await memory_env.request_reply("hi")).primer
    long_request = await memory_env.request_reply(DOG_QUESTION, before=visible_context * 30)
    assert len(primer) > 48 and primer == long_request.primer
    async with memory_env.open_second_services(memory={"enabled": False}) as disabled_services:
        assert (
            await memory_env.get_recalled_text(DOG_QUESTION, services=disabled_services)
            == "([], [])"
        )
        assert (
            await disabled_services.retriever.list_accessible_messages(RecallScope(memory_env.cast))
            == []
        )


async def test_indexing_resumes_and_falls_back_to_keyword_search(memory_env, monkeypatch):
    memory_env.worker.embedded.clear()
    assert "Memory" not in await memory_env.train_and_activate() and not memory_env.worker.embedded
    async with memory_env.db.begin_write() as connection:
        await connection.execute(vectors.delete())
    memory_env.worker.has_encoder = False
    assert "97 messages by their words alone" in await memory_env.train_and_activate()
    assert (
        "Biscuit"
        in (await memory_env.request_reply("what is your puppy called?")).memories[0].message.text
    )

    memory_env.worker.has_encoder = True
    monkeypatch.setattr(indexing, "BATCH_SIZE", 60)
    services, embed = memory_env.services, memory_env.services.worker.embed_texts

    async def embed_and_expire_deadline(*arguments):
        monkeypatch.setattr(indexing, "time", type("ExpiredClock", (), {"monotonic": lambda: 1e12}))
        return await embed(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(services.worker, "embed_texts", embed_and_expire_deadline)
        assert "oldest 37 messages" in await memory_env.train_and_activate()
    monkeypatch.setattr(indexing, "time", time)
    assert WORK_QUESTION not in memory_env.worker.embedded
    await memory_env.train_and_activate()
    assert len(memory_env.worker.embedded) == 97 == await count_rows(memory_env, vectors)


async def test_changed_text_or_private_term_invalidates_vector(memory_env):
    assert "Biscuit" in await memory_env.get_recalled_text(DOG_QUESTION)
    edit_statement = (
        update(messages)
        .where(messages.c.text == BIOGRAPHY_LINES[2][1])
        .values(text="my puppy is Waffle")
    )
    async with memory_env.open_second_services(privacy={"terms": ["Waffle"]}) as other_services:
        async with other_services.db.begin_write() as connection:
            await connection.execute(edit_statement)
        assert await count_rows(memory_env, vectors) == 96
        request = await memory_env.get_recalled_text("how is your puppy?")
        assert "Waffle" in request and "Biscuit" not in request
        await memory_env.train_and_activate()
        memory_env.worker.embedded.clear()
        await indexing.index_cast(
            other_services.settings,
            other_services.db,
            other_services.worker,
            memory_env.cast,
            1e12,
            id,
        )
        assert len(memory_env.worker.embedded) == 1
        request = await memory_env.get_recalled_text(DOG_QUESTION, services=other_services) + str(
            memory_env.worker.embedded
        )
        assert "my puppy is" in request and "Waffle" not in request


async def test_exclusion_and_erasure_by_other_process_invalidate_cache(memory_env, monkeypatch):
    monkeypatch.setattr(retriever, "EVICTION_INTERVAL_SECONDS", 0.01)
    question, cy = "was it some glue last winter?", await memory_env.get_person_by_name("Cy")
    await link_person(memory_env.db, memory_env.cast, cy, 77)
    await facts.add_fact(memory_env.db, cy, "I sail", None)
    await facts.add_fact(
        memory_env.db,
        await memory_env.get_person_by_name("bo"),
        "I knit",
        CURRENT_CHAT,
        teller_id=77,
    )
    assert "accordion" in await memory_env.get_recalled_text(question)
    async with memory_env.open_second_services() as other_services:
        await set_excluded(other_services.db, cy, True)
        request = await memory_env.request_reply(question)
        assert "glue" in request.memories[0].message.text and request.memories[0].replied_to is None
        accessible_messages = await memory_env.services.retriever.list_accessible_messages(
            RecallScope(memory_env.cast)
        )
        assert cy.id not in {message.person for message in request.primer + accessible_messages}
        await set_excluded(other_services.db, cy, False)
        assert "accordion" in await memory_env.get_recalled_text(question)

        await forget_person(
            other_services, memory_env.cast, await memory_env.get_person_by_name("Cy")
        )
        assert "accordion" not in str(
            await memory_env.services.retriever.list_accessible_messages(
                RecallScope(memory_env.cast)
            )
        )
        await add_vectors(memory_env.db, [(id_, 0, b"late") for id_ in range(1, 200)])
        assert (
            await count_rows(memory_env, vectors),
            await count_rows(memory_env, facts_table),
        ) == (95, 0)
        await erase_cast(other_services, memory_env.cast)
    assert await count_rows(memory_env, vectors) == 0
    async with asyncio.timeout(60):
        while memory_env.services.retriever._history_caches:
            await asyncio.sleep(0.01)


async def test_worker_cache_is_cleared_only_when_text_becomes_inaccessible(memory_env):
    retriever, worker = memory_env.services.retriever, memory_env.worker

    async def is_cache_cleared():
        worker.prefills.append("cached prompt")
        await retriever._clear_revoked_prefixes()
        return not worker.prefills

    await memory_env.request_reply("hi")
    assert not await is_cache_cleared()
    await set_excluded(memory_env.db, await memory_env.get_person_by_name("Cy"), True)
    assert await is_cache_cleared()
    (chat,) = await list_imported_chats(memory_env.db, memory_env.cast)
    await set_circle(memory_env.db, memory_env.cast, CURRENT_CHAT, [chat.id])
    await memory_env.request_reply("hi", chat=CURRENT_CHAT)
    assert not await is_cache_cleared()
    await set_circle(memory_env.db, memory_env.cast, CURRENT_CHAT, [])
    assert await is_cache_cleared()


async def test_retrieval_is_limited_to_circle(memory_env):
    await set_circle(memory_env.db, memory_env.cast, OTHER_CHAT, [])
    assert await memory_env.get_recalled_text(DOG_QUESTION, chat=OTHER_CHAT) == "([], [])"
    await memory_env.import_chat("friends", [*BIOGRAPHY_LINES, ("bo", "a later export")])
    assert "Biscuit" in await memory_env.get_recalled_text(DOG_QUESTION, chat=CURRENT_CHAT)
    await memory_env.import_chat("family", [("bo", "my puppy is really called Crumb")], seed=1)
    await memory_env.train_and_activate()
    recalled_text = await memory_env.get_recalled_text(DOG_QUESTION)
    assert "Biscuit" in recalled_text and "Crumb" not in recalled_text

    friends, family = await list_imported_chats(memory_env.db, memory_env.cast)
    await set_circle(memory_env.db, memory_env.cast, CURRENT_CHAT, [family.id])
    request = await memory_env.request_reply(DOG_QUESTION, chat=CURRENT_CHAT)
    assert "Crumb" in str(request.memories) and "Biscuit" not in str(request)
    scope = RecallScope(memory_env.cast, CURRENT_CHAT)
    family_messages = await memory_env.services.retriever.list_accessible_messages(scope)
    assert request.primer and {m.text for m in request.primer} <= {m.text for m in family_messages}

    responder = await Responder.load(memory_env.services, memory_env.cast)
    for names, picked in (["Family"], {family.id}), (["all"], {friends.id, family.id}):
        assert (
            await (await _select_recalled_chats(responder, names)).reload()
        ).selected_chat_ids == picked
    with pytest.raises(UserError, match=r"1 \(friends\)"):
        await _select_recalled_chats(responder, ["work"])

    await remove_import(
        memory_env.db, memory_env.cast, (await list_imports(memory_env.db, memory_env.cast))[-1].id
    )
    # The circle does not fall back to the remaining imported chat.
    assert await memory_env.get_recalled_text(DOG_QUESTION, chat=CURRENT_CHAT) == "([], [])"


async def test_fact_is_scoped_to_its_chat_until_shared(memory_env):
    db, cast = memory_env.db, memory_env.cast
    bo = await memory_env.get_person_by_name("bo")
    question = "do you play tennis?"
    fact = await facts.add_fact(db, bo, "I play tennis, mail bo@example.org", CURRENT_CHAT)
    top_memory = (await memory_env.request_reply(question, chat=CURRENT_CHAT)).memories[0]
    assert (
        top_memory.is_fact
        and top_memory.message.person == bo.id
        and "example" not in top_memory.message.text
    )
    assert "tennis" not in await memory_env.get_recalled_text(question, "Ada Loud", CURRENT_CHAT)
    for other_chat in OTHER_CHAT, None:
        assert "tennis" not in await memory_env.get_recalled_text(question, chat=other_chat)
        with pytest.raises(UserError, match="no fact"):
            await facts.share_fact(db, cast, other_chat, fact.id)
    await facts.share_fact(db, cast, CURRENT_CHAT, fact.id)
    assert "tennis" in await memory_env.get_recalled_text(question, chat=OTHER_CHAT)
    with pytest.raises(UserError, match="1 to 300"):
        await facts.add_fact(db, bo, "x" * 301, CURRENT_CHAT)

    ada = await memory_env.get_person_by_name("Ada Loud")
    await merge_people(db, cast, bo, ada)
    assert [stored_fact.person_id for stored_fact in await facts.list_facts(db, cast, None)] == [
        ada.id
    ]
    await facts.delete_fact(db, cast, None, fact.id)
    assert not any(b"tennis" in file.read_bytes() for file in db.file.parent.glob("*.db*"))


async def test_live_retrieval_includes_member_messages_and_excludes_bot_messages(memory_env):
    bo, recent = (
        await memory_env.get_person_by_name("bo"),
        RecentMessageStore(memory_env.db, RecentSettings()),
    )
    before = [Message(None, "my sister lives in Oslo"), Message(bo.id, "my sister lives on Mars")]
    for message in before:
        line = RecentMessage(
            None, None if message.person else 5, message.person, message.text, utc_now()
        )
        async with memory_env.db.begin_write() as connection:
            await recent.add_message(connection, memory_env.cast.id, CURRENT_CHAT, line)
    before += [Message(None, "ok")] * 50
    for chat in CURRENT_CHAT, None:
        request = await memory_env.request_reply(
            "where is it that my sister lives?", chat=chat, before=before
        )
        assert request.memories[0].message[:2] == before[0][:2] and "Mars" not in str(
            request.memories
        )
    await recent.clear_chat(CURRENT_CHAT)
    assert "Oslo" not in await memory_env.get_recalled_text(
        "where is it that my sister lives?", chat=CURRENT_CHAT
    )


async def test_terminal_chat_manages_facts_and_drops_hidden_persona(
    memory_env, monkeypatch, capsys
):
    async def fake_input_lines():
        lines = "/remember ada: I row", "/remember motto: play tennis", "/share 2", "/unremember 1"
        for line in *lines, "/unremember x", "/facts", "do you play tennis?":
            yield line
        await set_excluded(memory_env.db, await memory_env.get_person_by_name("bo"), True)
        for line in "still there?", "/as auto", "anyone?":
            yield line

    monkeypatch.setattr("bot.cli.terminal_chat.read_input_lines", fake_input_lines)
    await TerminalChat(await Responder.load(memory_env.services, memory_env.cast), "bo", None).run()
    stdout, stderr = capsys.readouterr()
    assert stdout == "bo: scripted line\nAda Loud: scripted line\n"
    assert "2. bo: motto: play tennis (shared)" in stderr and "I row" not in stderr
    assert "bo has been hidden" in stderr
    first, last = memory_env.worker.requests
    assert first.memories[0].is_fact and "scripted line" not in str(last.context)
