"""The /game command: approval, rounds and scores."""

import re

from bot import strings
from bot.strings import games
from tests.support.cli_runner import wait_until
from tests.support.telegram_actions import (
    get_button_labels,
    press_buttons,
    send_and_get_reply,
    send_and_get_text,
)


def start_round(chat, user, message, label):
    assert chat.press_inline_button(user, message, label) == ""
    return chat.wait_for_bot_message()


def get_option_labels(question, generated_text):
    """Return the button label prefixes of (the generated option, the real option)."""
    generated_letter = re.search(rf"^([AB])\) {generated_text}$", question["text"], re.MULTILINE)[1]
    real_letter = "B" if generated_letter == "A" else "A"
    return f"{generated_letter} is", f"{real_letter} is"


def test_group_game_requires_admin_approval_and_tracks_scores(api, bot, worker, owner, group, ann):
    assert send_and_get_text(group, ann, "/game") == games.APPROVAL_REQUESTED
    assert group.send_callback_query(ann, group.bot_messages[-1], "play 2") == strings.STALE_BUTTON
    owner.press_buttons(owner.chat.wait_for_bot_message(), "Agree to games")
    menu, request_count = group.wait_for_bot_message(), len(worker.requests)
    first_round = start_round(group, ann, menu, "Real or bot")
    wait_until(lambda: len(worker.requests) == request_count + 2)  # includes the prefetch
    assert not any(request.memories for request in worker.requests[request_count:])
    generated_label, real_label = get_option_labels(first_round, "scripted line")
    primer_options = {
        f"{real_label[0]}) {message.text}" for message in worker.requests[request_count].primer
    }
    assert primer_options.isdisjoint(first_round["text"].splitlines())
    assert group.press_inline_button(ann, first_round, "Show") == games.GUESS_REQUIRED
    assert group.press_inline_button(ann, first_round, generated_label) == "Wrong!"
    assert group.press_inline_button(ann, first_round, real_label) == games.ALREADY_GUESSED
    assert group.press_inline_button(owner.user, first_round, real_label) == "Right!"
    result = press_buttons(group, ann, first_round, "Show")
    assert "1. Owner: 1 of 1\n2. Ann: 0 of 1" in result["text"] and "❌ Ann" in result["text"]
    assert (
        group.press_inline_button(api.create_telegram_user("Late"), first_round, real_label)
        == games.ROUND_OVER
    )

    worker.reply_enabled.clear()
    second_round = start_round(group, ann, result, "Next round")  # uses the prefetched answer
    assert group.press_inline_button(owner.user, result, "Next round") == games.NEXT_ROUND_PENDING
    assert second_round["text"] != first_round["text"]
    worker.reply_enabled.set()
    assert "here: 50%, in 1 of 2 guesses" in send_and_get_text(group, ann, "/status")
    assert "all chats: 50%" in owner.send_text("/status")["text"]
    assert not any("scripted" in line for line in bot.get_recent_texts(group))

    send_and_get_text(group, ann, "/forgetme")
    scores = send_and_get_text(group, ann, "/game")
    assert "Ann" not in scores and "Owner: 1 of 1" in scores
    assert send_and_get_text(group, ann, "/game off") == strings.GROUP_ADMINS_ONLY
    send_and_get_text(group, owner.user, "/game off")
    assert group.press_inline_button(ann, menu, "Who said it") == strings.STALE_BUTTON
    send_and_get_text(group, owner.user, "/deny")
    assert not bot.execute_sql("SELECT 1 FROM scores WHERE chat_id = ?", group.id)


def test_guess_in_private_chat_edits_question_to_show_result(admin, admin_chat):
    question = start_round(
        admin_chat, admin, send_and_get_reply(admin_chat, admin, "/game"), "Who said it"
    )
    assert get_button_labels(question) == ["Ada Loud", "bo"]
    author = "Ada Loud" if "!" in question["text"] else "bo"
    result = press_buttons(admin_chat, admin, question, author)
    assert f"It was {author}.\n✅ Admin" in result["text"]
    assert get_button_labels(result) == ["Next round", "Real or bot?"]
