"""Strings for Telegram connection errors, access refusals, access requests and the welcome."""

from collections.abc import Sequence

from bot.names import format_name_list
from bot.store.casts import DEMO_CAST_NAME, Cast
from bot.store.chats import Chat
from bot.store.people import Person
from bot.strings import callbacks, format_usage_hint
from bot.strings.escaping import escape_entities
from bot.strings.keyboards import Screen, create_button

MAX_WELCOME_NAMES = 40

TOKEN_REJECTED = (
    "Telegram refused the token; copy it again from @BotFather, and give it to `soundalike init`."
)
INVALID_PROXY = "The proxy in the environment is malformed; write it as socks5://HOST:PORT."
ALLOW_USAGE = "Send /allow in the group that I should serve, or /allow CHAT_ID here."
DENY_USAGE = (
    "Send /deny in the group that I should leave alone, or /deny CHAT_ID here. "
    "An admin's own chat is always open."
)
REQUEST_ANSWERED = "That request has been answered already."
REQUEST_DENIED = "My admin said no, so I will stay quiet here."
REJOINED_GROUP = "I am back, and I can read along."
ADMIN_GRANTED = (
    "You are my admin now. To teach me, send me an exported chat with the caption /retrain. To "
    "use me in a group, add me to it and I will ask you here. /help lists the rest."
)


def format_unreachable_error(host: str | None) -> str:
    return (
        f"Telegram cannot be reached at {host}; check the connection, and telegram.api_url if you "
        "set it."
    )


def format_privacy_mode_notice(bot_name: str) -> str:
    return (
        "I cannot read this group: Telegram's privacy mode shows me only commands and replies to "
        f"my messages, as in /help@{bot_name}. To let me follow the talk, open the group's info, "
        "then Edit, Administrators, Add, and pick me; I need no rights. Or my owner can send "
        "/setprivacy to @BotFather, choose Disable, then remove me and add me again."
    )


def format_refusal(chat_id: int, is_private: bool, bot_name: str, admin_notified: bool) -> str:
    if admin_notified:
        return "This is a private bot. I have asked its admin, and will write when they answer."
    if is_private:
        return f"This is a private bot. Its admin can let you in with your id, {chat_id}."
    return (
        f"This is a private bot. Its admin can open it here with /allow@{bot_name}, sent under "
        "their own name."
    )


def build_request_screen(
    request_id: int, chat_id: int, name: str | None, casts: Sequence[Cast]
) -> Screen:
    name = escape_entities(name or "")
    requester = f"I am in the group “{name}”" if chat_id < 0 else f"{name} wants to talk to me"
    text = (
        f"{requester} (id {chat_id}). A model can repeat what it read, so allow only people who "
        "may read the chat that it learnt from."
    )
    preferred_casts = [cast for cast in casts if cast.name != DEMO_CAST_NAME] or casts
    if len(preferred_casts) < 2:
        cast_id = preferred_casts[0].id if preferred_casts else 0
        rows = [[create_button("Allow", callbacks.ApproveAccessCallback(request_id, cast_id))]]
    else:
        rows = [
            [
                create_button(
                    f"Allow: {cast.name}", callbacks.ApproveAccessCallback(request_id, cast.id)
                )
            ]
            for cast in casts
        ]
    return Screen(text, [*rows, [create_button("Deny", callbacks.DenyAccessCallback(request_id))]])


def format_allowed(
    chat: Chat, cast: Cast, cast_name: str | None, is_current_chat: bool = False
) -> str:
    if chat.topic_id:
        subject = "This topic"
    elif is_current_chat:
        subject = "This chat"
    else:
        subject = f"Chat {chat.chat_id}"
    target = f"the cast “{escape_entities(cast_name)}”" if cast_name else "me"
    text = f"{subject} can now talk to {target}."
    if cast.name == DEMO_CAST_NAME:
        text += " That is the sample; once you have trained your own, send /allow again."
    return text


def format_request_denied(chat_id: int) -> str:
    return f"Denied, and I will not ask about it again. /allow {chat_id} would let it in."


def build_welcome_screen(personas: Sequence[Person], is_private: bool) -> Screen:
    if not personas:
        return Screen("Hello! I imitate people, but my admin has yet to set me up here.")
    names = escape_entities(format_name_list(personas, MAX_WELCOME_NAMES))
    text = (
        f"Hello! I am a bot that imitates {names}. A model makes up my lines; they never said "
        f"them. {format_usage_hint(is_private)}\n\n"
        "If you would rather not be imitated, send /forgetme. /privacy says what I keep."
    )
    buttons = []
    if len(personas) > 1:
        buttons.append(create_button("Play a scene", callbacks.PlaySceneCallback()))
    if not is_private:
        buttons.append(create_button("Let it join in…", callbacks.ChimeMenuCallback()))
    return Screen(text, [buttons] if buttons else [])


def format_denied(chat_id: int) -> str:
    return f"Chat {chat_id} is shut out, and its recent messages are erased."


def format_not_allowed(chat_id: int) -> str:
    return f"Chat {chat_id} was not allowed, so nothing has changed."
