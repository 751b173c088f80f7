"""Memory commands: /remember, /facts and /recall."""

from bot.strings import ADMINS_ONLY, STALE_BUTTON, grants, memory
from tests.bot.telegram.conftest import is_on_disk
from tests.support.factories import make_history, to_whatsapp_export
from tests.support.telegram_actions import (
    get_button_labels,
    press_buttons,
    send_and_get_reply,
    send_and_get_text,
)


def get_retrieved_facts(worker, chat, user, question="bo, do you play tennis?"):
    send_and_get_text(chat, user, question)
    return [
        retrieved.message.text for retrieved in worker.requests[-1].memories if retrieved.is_fact
    ]


def test_fact_is_scoped_to_its_chat_and_editable_only_by_its_person_or_admin(
    api, bot, worker, owner, group, ann
):
    bo_id = bot.execute_sql("SELECT max(id) FROM people WHERE name = 'bo'")[0][0]
    bot.execute_sql(
        "INSERT INTO facts (person_id, chat_id, text) VALUES (?, 0, 'I play tennis alone')", bo_id
    )
    assert (
        send_and_get_text(group, ann, "/remember bo: I play tennis")
        == memory.FACT_PERMISSION_DENIED
    )
    send_and_get_text(group, ann, "/iam ada")
    owner.press_buttons(owner.chat.wait_for_bot_message(), "Confirm")
    group.wait_for_bot_message()
    assert (
        send_and_get_text(group, ann, "/remember bo: I play tennis")
        == memory.FACT_PERMISSION_DENIED
    )
    assert "Ada Loud will remember" in send_and_get_text(group, ann, "/remember I keep a tapir")
    fact_message = send_and_get_reply(group, owner.user, "/remember bo: I play tennis")
    assert group.press_inline_button(ann, fact_message, "Delete")
    ann_facts = send_and_get_text(group, ann, "/facts")
    assert "tapir" in ann_facts and "tennis" not in ann_facts

    assert get_retrieved_facts(worker, group, ann) == ["I play tennis"]  # excludes chat_id 0
    assert get_retrieved_facts(worker, owner.chat, owner.user) == []
    press_buttons(group, owner.user, fact_message, "Let every chat")
    assert get_retrieved_facts(worker, owner.chat, owner.user) == ["I play tennis"]
    assert memory.NO_FACTS in owner.press_buttons(owner.send_text("/facts"), "Delete")["text"]
    assert get_retrieved_facts(worker, group, ann) == []
    owner.send_text(f"/deny {group.id}")
    assert not is_on_disk(bot, b"tapir")


def test_admin_selects_circle_in_private_chat(api, bot, worker, owner, group, ann):
    def get_recalled_markers(chat):
        send_and_get_text(chat, ann, "bo, hello")
        return {word for message in worker.requests[-1].primer for word in message.text.split()} & {
            "okapi"
        }

    other_history = make_history(80, seed=3)
    other_history.messages[:] = [
        message._replace(text=f"{message.text} okapi") for message in other_history.messages
    ]
    owner.run_training(owner.request_preview(to_whatsapp_export(other_history)))
    assert "history: 1 of its 2 chats; an admin can change that with /recall" in send_and_get_text(
        group, ann, "/status"
    )
    assert (
        not get_recalled_markers(group) and send_and_get_text(group, ann, "/recall") == ADMINS_ONLY
    )

    basic_group = api.create_group_chat(
        "Small", members=[owner.user, ann], bot_is_admin=True, supergroup=False
    )
    basic_group.wait_for_bot_message()
    allowed = owner.press_buttons(owner.chat.wait_for_bot_message(), f"Allow: {owner.cast}")
    assert grants.NOTHING_GRANTED in allowed["text"]
    basic_group.wait_for_bot_message()
    assert send_and_get_text(basic_group, owner.user, "/recall") == grants.SELECTION_SENT_PRIVATELY
    circle_menu = owner.chat.wait_for_bot_message()
    first_label, second_label, _ = get_button_labels(circle_menu)
    edited_menu = owner.press_buttons(circle_menu, second_label)
    assert get_button_labels(edited_menu)[1].startswith("✓")
    assert grants.VERSION_NOT_GRANTED in edited_menu["text"]
    assert send_and_get_text(basic_group, owner.user, "/personas") == grants.VERSION_NOT_GRANTED
    assert "now told" not in owner.press_buttons(circle_menu, first_label)["text"]
    send_and_get_text(basic_group, owner.user, "/remember bo: I play tennis")
    supergroup = basic_group.upgrade_to_supergroup()
    bot.wait_until_idle(api)
    assert "history: yes" in send_and_get_text(supergroup, ann, "/status")
    assert get_retrieved_facts(worker, supergroup, ann)
    assert worker.requests[-1].version == "0002"
    assert not get_recalled_markers(group) and worker.requests[-1].version == "0001"
    assert (
        owner.chat.press_inline_button(owner.user, circle_menu, get_button_labels(circle_menu)[0])
        == STALE_BUTTON
    )
    owner.send_text(f"/deny {supergroup.id}")
    assert not bot.execute_sql("SELECT 1 FROM circles WHERE chat_id = ?", supergroup.id)
