"""The /people command: renaming, nicknames, hiding, merging and pagination."""

import time

from bot.strings import people as texts
from tests.support.telegram_actions import get_button_labels, send_and_get_text


def test_messages_do_not_mention_casts_when_only_one_exists(bot):
    screens = str(bot.single_cast_messages).lower()
    assert "ada loud" in screens and "cast" not in screens and "default" not in screens


def test_rename_takes_effect_immediately(owner):
    owner.press_buttons(owner.send_text("/people"), "Ada Loud", "Rename")
    assert "be called?" in owner.chat.wait_for_bot_message()["text"]
    assert "already someone called bo" in owner.send_text("BO")["text"]
    person_screen = owner.send_text("Ada @home.com")
    assert "is now Ada" in person_screen["text"] and "entities" not in person_screen
    assert owner.send_text("hello")["text"] == "Ada ＠home․com: scripted line"


def test_nicknames_and_former_names_address_persona_until_erasure(bot, owner):
    owner.press_buttons(owner.send_text("/people"), "bo", "Rename")
    owner.chat.wait_for_bot_message()
    owner.press_buttons(owner.send_text("Robert"), "Nicknames")
    owner.chat.wait_for_bot_message()
    assert "short names" in owner.send_text("Bobby,,")["text"]
    person_screen = owner.send_text("Bobby, Big Rob")
    for text in "morning bo", "thanks bobby!", "big rob what now":
        assert owner.send_text(text)["text"] == "Robert: scripted line"
    owner.press_buttons(person_screen, "Nicknames")
    owner.chat.wait_for_bot_message()
    person_screen = owner.send_text("-bobby")
    assert "Also answers to: Big Rob, bo" in person_screen["text"]
    owner.press_buttons(person_screen, "Forget…", "Erase for good")
    assert not bot.execute_sql("SELECT 1 FROM nicknames WHERE name = 'Big Rob'")
    assert "trained without them" in owner.chat.wait_for_bot_message()["text"]


def test_pending_prompt_is_cancelled_by_command_or_timeout(owner):
    for command in "/cancel", "/personas":
        owner.press_buttons(owner.send_text("/people"), "Ada Loud", "Rename")
        owner.chat.wait_for_bot_message()
        owner.send_text(command)
        assert owner.send_text("hello")["text"] == "Ada Loud: scripted line"
    owner.press_buttons(owner.send_text("/people"), "Ada Loud", "Rename")
    owner.chat.wait_for_bot_message()
    expired_time = int(time.time()) + 600
    assert (
        send_and_get_text(owner.chat, owner.user, "hello", date=expired_time)
        == "Ada Loud: scripted line"
    )


def test_hidden_person_is_excluded_from_personas_and_training(worker, owner):
    person_screen = owner.press_buttons(owner.send_text("/people"), "Ada Loud", "Hide")
    assert "Hidden" in person_screen["text"] and "Ada" not in owner.send_text("/personas")["text"]
    owner.run_training()
    assert sorted(worker.trainings[-1]["history"].names.values()) == ["Cy", "bo"]
    assert "Hidden" not in owner.press_buttons(person_screen, "Show again")["text"]


def test_merge_requires_confirmation(owner):
    people_screen = owner.send_text("/people")
    warning = owner.press_buttons(people_screen, "Cy", "Merge…", "bo")
    assert "cannot be undone" in warning["text"]
    merged = owner.press_buttons(warning, "Merge them")
    assert "Cy is now part of bo" in merged["text"] and "answers to: Cy" in merged["text"]
    assert len(get_button_labels(owner.press_buttons(merged, "‹ Everyone"))) == 2
    assert owner.chat.press_inline_button(owner.user, people_screen, "Cy") == texts.PERSON_NOT_FOUND


def test_people_list_is_paginated(owner):
    export = "".join(
        f"13/08/2024, 10:{index:02} - Guest {index}: hello\n" for index in range(20)
    ).encode()
    first_page = owner.press_buttons(owner.request_preview(export), "Names…")
    second_page = owner.press_buttons(first_page, "More")
    assert (
        len(
            {
                label
                for label in get_button_labels(first_page) + get_button_labels(second_page)
                if " · " in label
            }
        )
        == 23
    )
    assert get_button_labels(owner.press_buttons(second_page, "‹ Previous")) == get_button_labels(
        first_page
    )
