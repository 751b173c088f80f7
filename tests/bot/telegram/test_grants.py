"""A group sees only the personas that it has been granted."""

from bot.strings import grants
from tests.support.factories import make_history, to_whatsapp_export
from tests.support.telegram_actions import get_button_labels, send_and_get_reply, send_and_get_text

PRIVATE_EXPORT = to_whatsapp_export(
    make_history(90, seed=7, names={1: "Ines", 2: "Bo Two", 3: "Ty"})
)


def test_group_sees_and_calls_only_its_own_personas(api, bot, worker, owner, group, ann):
    owner.run_training(owner.request_preview(PRIVATE_EXPORT))
    assert "Ines" in owner.send_text("/personas")["text"]
    allowed = send_and_get_reply(group, owner.user, f"/allow {owner.cast}")
    assert grants.PARTLY_GRANTED in allowed["text"] and "Ada Loud" in allowed["text"]
    commands = "/status", "/personas", "/as", "/as nobody", "/as Ine"
    replies = [send_and_get_reply(group, ann, command) for command in commands]
    assert grants.USES_OLDER_VERSION in replies[0]["text"]
    assert "Ines" not in str([allowed, replies])
    group.send_user_text(ann, "Ines, how are you?")
    bot.wait_until_idle(api)
    assert not group.mark_read()
    assert send_and_get_text(group, ann, "bo, hello") == "bo: scripted line"

    menu = owner.press_buttons(owner.send_text(f"/recall {group.id}"), "Personas with no recall")
    assert set(get_button_labels(menu)) == {"Ines", "Bo Two", "‹ Imported chats"}
    menu = owner.press_buttons(menu, "Ines")
    assert "✓ Ines" in get_button_labels(menu) and grants.USES_OLDER_VERSION in menu["text"]
    menu = owner.press_buttons(menu, "‹ Imported chats")
    owner.press_buttons(menu, get_button_labels(menu)[1])
    assert send_and_get_text(group, ann, "Ines, how are you?") == "Ines: scripted line"
