"""Tests of the routing table, including compatibility with buttons that 0.3.0 sent."""

import pytest

from bot.strings.callbacks import CallbackData
from bot.telegram.routes import BUTTONS, COMMANDS, find_button

# Callback data in every format that 0.3.0 accepted, with the expected handler and fields. These
# buttons remain in users' chats: add entries, but never change an existing key.
RELEASED_BUTTONS = {
    "as 7": ("select_persona", {"person_id": 7}),
    "as 0": ("select_persona", {"person_id": 0}),
    "scene": ("continue_scene", {"topic_message_id": None}),
    "scene 41": ("continue_scene", {"topic_message_id": 41}),
    "forgetme 900": ("confirm_self_erasure", {"user_id": 900}),
    "facts 2": ("show_facts_page", {"page": 2}),
    "fact-share 5": ("handle_share_fact", {"fact_id": 5, "page": None}),
    "fact-share 5 0": ("handle_share_fact", {"fact_id": 5, "page": 0}),
    "fact-delete 5": ("handle_delete_fact", {"fact_id": 5, "page": None}),
    "fact-delete 5 2": ("handle_delete_fact", {"fact_id": 5, "page": 2}),
    "unprofile -50 3 7 41 0": (
        "handle_delete_line",
        {"chat_id": -50, "cast_id": 3, "person_id": 7, "source_id": 41, "sentence_index": 0},
    ),
    "play 1": ("handle_start_round", {"game": 1, "previous_round_id": None}),
    "play 2 8": ("handle_start_round", {"game": 2, "previous_round_id": 8}),
    "guess 8 3": ("handle_guess", {"round_id": 8, "option_index": 3}),
    "reveal 8": ("handle_reveal", {"round_id": 8}),
    "learn-yes 4": ("handle_opt_in", {"import_id": 4}),
    "learn-no": ("handle_opt_out", {}),
    "chime": ("show_chime_menu", {}),
    "chime 10": ("select_chime_level", {"percent": 10}),
    "unmute": ("handle_unmute_button", {}),
    "games-on -1001234567890 3": ("enable_games", {"chat_id": -1001234567890, "cast_id": 3}),
    "allow 6 3": ("approve_access", {"request_id": 6, "cast_id": 3}),
    "deny 6": ("deny_access", {"request_id": 6}),
    "recall 900 3": ("show_circle_menu", {"chat_id": 900, "cast_id": 3}),
    "circle -50 3 2": ("show_circle_page", {"chat_id": -50, "cast_id": 3, "page": 2}),
    "circle -50 3 2 4 1": (
        "toggle_grant",
        {"chat_id": -50, "cast_id": 3, "page": 2, "imported_chat_id": 4, "is_granted": True},
    ),
    "circle-personas -50 3 2": ("show_persona_page", {"chat_id": -50, "cast_id": 3, "page": 2}),
    "circle-persona -50 3 2 7 1": (
        "toggle_persona_grant",
        {"chat_id": -50, "cast_id": 3, "page": 2, "person_id": 7, "is_granted": True},
    ),
    "draft 281474976710655": ("show_preview", {"preview_id": 2**48 - 1}),
    "draft-cast 99": ("select_cast", {"preview_id": 99, "cast_id": None}),
    "draft-cast 99 3": ("select_cast", {"preview_id": 99, "cast_id": 3}),
    "draft-new-cast 99": ("prompt_for_cast_name", {"preview_id": 99}),
    "draft-minutes 99": ("select_minutes", {"preview_id": 99, "minutes": None}),
    "draft-minutes 99 30": ("select_minutes", {"preview_id": 99, "minutes": 30}),
    "draft-only 99": ("select_personas", {"preview_id": 99, "person_id": None}),
    "draft-only 99 0": ("select_personas", {"preview_id": 99, "person_id": 0}),
    "draft-dates 99": ("show_date_options", {"preview_id": 99}),
    "draft-order 99 2": ("select_date_order", {"preview_id": 99, "order_index": 2}),
    "draft-years 99 5": ("select_years", {"preview_id": 99, "last_years": 5}),
    "draft-update 99 1": ("set_incremental", {"preview_id": 99, "is_incremental": True}),
    "draft-no-file 99": ("remove_file", {"preview_id": 99}),
    "drop 99": ("handle_discard", {"preview_id": 99}),
    "train 99": ("start_training", {"preview_id": 99}),
    "cancel 98": ("handle_cancel_button", {"job_id": 98}),
    "activate 3 12": ("handle_activate", {"cast_id": 3, "version_number": 12}),
    "people 3 2": ("show_people_page", {"cast_id": 3, "page": 2}),
    "person 3 7": ("show_person", {"cast_id": 3, "person_id": 7}),
    "rename 3 7": ("prompt_for_name", {"cast_id": 3, "person_id": 7}),
    "nicknames 3 7": ("prompt_for_nicknames", {"cast_id": 3, "person_id": 7}),
    "hide 3 7 0": ("set_hidden", {"cast_id": 3, "person_id": 7, "is_hidden": False}),
    "merge-whom 3 7 2": ("show_merge_targets", {"cast_id": 3, "person_id": 7, "page": 2}),
    "merge-ask 3 7 9": ("prompt_for_merge", {"cast_id": 3, "source_id": 7, "target_id": 9}),
    "merge 3 7 9": ("confirm_merge", {"cast_id": 3, "source_id": 7, "target_id": 9}),
    "link 3 7 900": ("approve_link", {"cast_id": 3, "person_id": 7, "user_id": 900}),
    "no-link 900": ("reject_link", {"user_id": 900, "person_id": None}),
    "no-link 900 7": ("reject_link", {"user_id": 900, "person_id": 7}),
    "forget-ask 3 7": ("prompt_for_erasure", {"cast_id": 3, "person_id": 7}),
    "forget 3 7": ("confirm_erasure", {"cast_id": 3, "person_id": 7}),
}
INVALID_CALLBACK_DATA = [
    "",
    "unknown",
    "as",
    "as one",
    "as -1",
    "as  1",
    "as 1 2",
    "as 1\n",
    "as ١",
    "as " + "9" * 19,
    "play 3",
    "guess 8 4",
    "draft-order 99 3",
    "draft-years 99 10",
    "circle -50 3 2 4",
    "circle -50 3 2 4 2",
]


@pytest.fixture
def worker():
    """Override the autouse fixture that starts a bot process, which these tests do not need."""


def test_released_callback_data_resolves_to_expected_handler_and_fields():
    for callback_data, expected in RELEASED_BUTTONS.items():
        route, data = find_button(callback_data)
        assert (route.handler.__name__, vars(data)) == expected
        assert data.encode() == callback_data


@pytest.mark.parametrize("callback_data", INVALID_CALLBACK_DATA)
def test_invalid_callback_data_matches_no_route(callback_data):
    assert find_button(callback_data) is None


def test_each_callback_type_has_one_route_and_a_compatibility_entry():
    routed_types = [route.data_type for route in BUTTONS]
    covered_types = {type(find_button(callback_data)[1]) for callback_data in RELEASED_BUTTONS}
    assert len(routed_types) == len(set(routed_types))
    assert set(routed_types) == set(CallbackData.__subclasses__()) == covered_types


def test_only_erasure_and_mute_routes_are_urgent():
    urgent_commands = {route.name for route in COMMANDS if route.is_urgent}
    urgent_actions = {route.data_type.action for route in BUTTONS if route.is_urgent}
    assert urgent_commands == {"forgetme", "forget", "reset", "deny", "mute", "unmute"}
    assert urgent_actions == {"forgetme", "forget", "deny", "unmute", "learn-no"}
