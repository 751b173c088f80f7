"""The /learn command: consent, storage of live messages and scheduled training."""

from bot import strings
from bot.strings import learning
from tests.bot.telegram.conftest import is_on_disk, wait_for_message
from tests.support.cli_runner import wait_until
from tests.support.telegram_actions import press_buttons, send_and_get_reply, send_and_get_text


def get_learned_messages(bot, group):
    query = """SELECT name, text FROM live_imports JOIN senders USING (import_id)
    JOIN people ON people.id = person_id JOIN messages ON sender_id = senders.id
    WHERE chat_id = ? ORDER BY position"""
    return bot.execute_sql(query, group.id)


def test_learning_requires_consent_persists_across_restart_and_ends_on_withdrawal(
    api, bot, worker, owner, group, ann, cast_key
):
    assert send_and_get_text(group, ann, "/learn") == learning.LEARNING_DISABLED
    assert send_and_get_text(group, ann, "/learn on") == strings.ADMINS_ONLY
    invitation = send_and_get_reply(group, owner.user, "/learn on")
    early_message = group.send_user_text(ann, "too early")
    assert "as Ann. If you are in my history" in group.press_inline_button(ann, invitation, "Agree")
    group.edit_user_message(early_message, "still too early")
    group.send_user_text(owner.user, "never agreed")
    group.edit_user_message(group.send_user_text(ann, "my pangolin slepps"), "my pangolin sleeps")
    send_and_get_text(group, ann, f"@{api.username} said to the bot")
    group.send_sticker(ann, "🙂")
    group.send_media(ann, "photo", "my pangolin eats")
    assert "from 1 member who agreed (/learn). 2 new messages" in send_and_get_text(
        group, ann, "/status"
    )
    assert get_learned_messages(bot, group) == [
        ("Ann", "my pangolin sleeps"),
        ("Ann", "my pangolin eats"),
    ]
    send_and_get_text(group, ann, "/iam bo")
    owner.press_buttons(owner.chat.wait_for_bot_message(), "Confirm")
    group.wait_for_bot_message()

    # The same restart also verifies that a game round, a guess and a fact are persisted.
    send_and_get_text(group, owner.user, "/remember ada: I row")
    press_buttons(group, owner.user, send_and_get_reply(group, owner.user, "/game"), "Agree")
    group.press_inline_button(ann, group.wait_for_bot_message(), "Who said it")
    question = group.wait_for_bot_message()
    group.press_inline_button(ann, question, "bo")
    bot.wait_until_idle(api)
    bot.stop(kill=True)
    worker.bits_per_byte = 2.0
    group.send_user_text(ann, "my pangolin digs")
    bot.start()
    assert "1. Ann:" in press_buttons(group, ann, question, "Show")["text"]
    assert "I row" in send_and_get_text(group, owner.user, "/facts")

    notification = wait_for_message(owner.chat, "I trained by myself")
    assert (
        "3 new messages" in notification["text"]
        and "version 0001 goes on answering" in notification["text"]
    )
    assert notification["text"].count("worse than") == 1
    training = worker.trainings[-1]
    training_messages = [
        (training["history"].names[message.person], message.text)
        for message in training["history"].messages
    ]
    assert (
        training["update"]
        and training_messages[400:] == get_learned_messages(bot, group)
        and training_messages[-1][0] == "bo"
    )
    send_and_get_text(group, ann, "ada, when does my pangolin sleep?")
    owner.send_text("bo, when does your pangolin sleep?")
    assert worker.requests[-1].primer and "pangolin sleeps" not in str(worker.requests[-1])
    send_and_get_text(group, owner.user, "/reset")
    send_and_get_text(group, owner.user, f"@{api.username} bo, when does your pangolin sleep?")
    assert "pangolin sleeps" in str(worker.requests[-1].memories)

    send_and_get_text(group, owner.user, "/reset")
    owner.send_text("/reset")
    assert (
        group.press_inline_button(ann, invitation, "Take it back")
        == learning.CONSENT_WITHDRAWN_RETRAINING
    )
    group.send_user_text(ann, "not this either")
    wait_until(
        lambda: list(worker.versions[cast_key]) == ["0001"]
    )  # it is active, and predates /learn
    bot.wait_until_idle(api)
    assert not get_learned_messages(bot, group) and not is_on_disk(bot, b"pangolin")


def test_new_member_gets_separate_person_and_forgetme_erases_it(api, bot, owner, group, ann):
    same_name_user = api.create_telegram_user("Bo")
    invitation = send_and_get_reply(group, owner.user, "/learn on")
    assert "as Bo (2)" in group.press_inline_button(same_name_user, invitation, "Agree")
    group.press_inline_button(ann, invitation, "Agree")
    group.send_user_text(same_name_user, "my axolotl")
    bot.wait_until_idle(api)
    supergroup = group.upgrade_to_supergroup()
    supergroup.send_user_text(ann, "my tarsier")
    bot.wait_until_idle(api)
    assert sorted(get_learned_messages(bot, supergroup)) == [
        ("Ann", "my tarsier"),
        ("Bo (2)", "my axolotl"),
    ]
    assert "an admin has to have me forget them" in send_and_get_text(
        supergroup, same_name_user, "/forgetme"
    )
    assert not is_on_disk(bot, b"axolotl")
    assert not bot.execute_sql("SELECT 1 FROM people WHERE telegram_id = ?", same_name_user.id)

    assert send_and_get_text(supergroup, ann, "/learn off") == strings.GROUP_ADMINS_ONLY
    send_and_get_text(supergroup, owner.user, "/learn off")
    send_and_get_text(supergroup, owner.user, "/learn on")
    supergroup.send_user_text(ann, "she has not agreed again")
    assert "from 0 members" in send_and_get_text(supergroup, ann, "/status")
    assert get_learned_messages(bot, supergroup) == [("Ann", "my tarsier")]
