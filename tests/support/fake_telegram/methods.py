"""Handlers for the non-blocking Bot API methods. Each runs under the state lock.

getUpdates is in polling.py.
"""

import re
import struct
from collections.abc import Callable
from typing import Any

from tests.support.fake_telegram.chat import Chat
from tests.support.fake_telegram.content import CONTENT_FIELDS, build_bot_content
from tests.support.fake_telegram.errors import Json, make_bad_request_error
from tests.support.fake_telegram.private_chat import PrivateChat
from tests.support.fake_telegram.state import ServerState
from tests.support.fake_telegram.text import MAX_CAPTION_LENGTH, get_utf16_length
from tests.support.fake_telegram.users import build_chat_member

GENERAL_TOPIC = 1
MAX_COMMANDS = 100
MAX_DESCRIPTION_LENGTH = 256
MAX_ALERT_LENGTH = 200
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
ACTIONS = {"typing", "choose_sticker", "find_location"}
ACTIONS |= {f"record_{kind}" for kind in ("video", "voice", "video_note")}
ACTIONS |= {f"upload_{kind}" for kind in ("photo", "video", "voice", "document", "video_note")}
GLOBAL_SCOPES = {"default", "all_private_chats", "all_group_chats", "all_chat_administrators"}
REACTIONS = set(
    "❤👍👎🔥🥰👏😁🤔🤯😱🤬😢🎉🤩🤮💩🙏👌🕊🤡🥱🥴😍🐳🌚🌭💯🤣⚡🍌🏆💔🤨😐🍓"
    "🍾💋🖕😈😴😭🤓👻👀🎃🙈😇😨🤝✍🤗🫡🎅🎄☃💅🤪🗿🆒💘🙉🦄😘💊🙊😎👾🤷😡"
) | {"\u200d".join(pair) for pair in ("❤🔥", "👨💻", "🤷♂", "🤷♀")}
CHAT_SCOPES = {"chat", "chat_administrators", "chat_member"}


def get_me(state: ServerState, params: Json) -> Json:
    return state.bot.to_dict() | {
        "can_join_groups": True,
        "can_read_all_group_messages": not state.privacy_mode,
        "supports_inline_queries": False,
    }


def set_webhook(state: ServerState, params: Json) -> bool:
    """Record the webhook URL, which disables polling. The URL is never contacted."""
    url = params.get("url", "")
    if url and not url.startswith("https://"):
        raise make_bad_request_error("bad webhook: An HTTPS URL must be provided for webhook")
    state.webhook = url
    state.updates.allowed = params.get("allowed_updates", state.updates.allowed)
    if params.get("drop_pending_updates"):
        state.updates.pending.clear()
    state.wake_poll()
    return True


def delete_webhook(state: ServerState, params: Json) -> bool:
    return set_webhook(state, {"drop_pending_updates": params.get("drop_pending_updates")})


def send_message(state: ServerState, params: Json) -> Json:
    chat = _get_accessible_chat(state, params)
    topic = _get_topic_id(chat, params)
    target = None
    reply = params.get("reply_parameters")
    if reply:
        if str(reply.get("chat_id", chat.id)) != str(chat.id):
            raise NotImplementedError("this server has no replies across chats")
        target = chat.messages.get(reply.get("message_id"))
        if target is None and not reply.get("allow_sending_without_reply"):
            raise make_bad_request_error("message to be replied not found")
    content = build_bot_content(params, too_long_description="message is too long")
    state.apply_rate_limit(chat.id)
    return chat.store_message(state.bot, content, reply_to=target, topic=topic)


def send_photo(state: ServerState, params: Json) -> Json:
    chat = _get_accessible_chat(state, params)
    photo, caption = params.get("photo"), params.get("caption", "")
    if not (isinstance(photo, bytes) and photo.startswith(PNG_SIGNATURE)):
        raise make_bad_request_error("IMAGE_PROCESS_FAILED")
    if get_utf16_length(caption) > MAX_CAPTION_LENGTH:
        raise make_bad_request_error("message caption is too long")
    width, height = struct.unpack(">II", photo[16:24])
    size = {"file_id": "AgACAgIAAxkD", "file_unique_id": "AQAD", "width": width, "height": height}
    state.apply_rate_limit(chat.id)
    content = {"photo": [size]} | ({"caption": caption} if caption else {})
    return chat.store_message(state.bot, content, topic=_get_topic_id(chat, params))


def answer_callback_query(state: ServerState, params: Json) -> bool:
    query_id, text = params.get("callback_query_id"), params.get("text", "")
    if state.callback_answers.get(query_id, "") is not None:
        raise make_bad_request_error(
            "query is too old and response timeout expired or query ID is invalid"
        )
    if len(text) > MAX_ALERT_LENGTH:
        raise make_bad_request_error("MESSAGE_TOO_LONG")
    state.callback_answers[query_id] = text
    return True


def edit_message_text(state: ServerState, params: Json) -> Json:
    chat = _get_accessible_chat(state, params)
    message = chat.messages.get(params.get("message_id"))
    if message is None:
        raise make_bad_request_error("message to edit not found")
    if message["from"]["id"] != state.bot.id:
        raise make_bad_request_error("message can't be edited")
    content = build_bot_content(params, too_long_description="MESSAGE_TOO_LONG")
    if all(message.get(field) == content.get(field) for field in CONTENT_FIELDS):
        raise make_bad_request_error(
            "message is not modified: specified new message content and reply markup are exactly "
            "the same as a current content and reply markup of the message"
        )
    # It is undocumented whether edits count toward the rate limit, so assume that they do.
    state.apply_rate_limit(chat.id)
    for field in CONTENT_FIELDS:
        message.pop(field, None)
    message |= content | {"edit_date": state.get_time()}
    return message


def delete_message(state: ServerState, params: Json) -> bool:
    chat = _get_accessible_chat(state, params)
    message = chat.messages.get(params.get("message_id"))
    if message is None:
        raise make_bad_request_error("message to delete not found")
    if message["from"]["id"] != state.bot.id or state.get_time() - message["date"] > 48 * 3600:
        raise make_bad_request_error("message can't be deleted")
    chat.delete_chat_message(message)
    return True


def set_message_reaction(state: ServerState, params: Json) -> bool:
    chat = _get_accessible_chat(state, params)
    if params.get("message_id") not in chat.messages:
        raise make_bad_request_error("message to react not found")
    (reaction,) = params["reaction"]
    if not chat.allows_reactions or reaction.get("emoji") not in REACTIONS:
        raise make_bad_request_error("REACTION_INVALID")
    chat.reactions[params["message_id"]] = reaction["emoji"]
    return True


def send_chat_action(state: ServerState, params: Json) -> bool:
    chat = _get_accessible_chat(state, params)
    if not (chat.fields.get("is_forum") and params.get("message_thread_id") == GENERAL_TOPIC):
        _get_topic_id(chat, params)
    if params.get("action") not in ACTIONS:
        raise make_bad_request_error("wrong parameter action in request")
    chat.actions.append(params["action"])
    return True


def get_file(state: ServerState, params: Json) -> Json:
    return state.files.get_file(params.get("file_id", ""))


def set_my_commands(state: ServerState, params: Json) -> bool:
    _check_scope(state, params.get("scope", {"type": "default"}))
    commands = params.get("commands", [])
    if len(commands) > MAX_COMMANDS:
        raise make_bad_request_error("BOT_COMMANDS_TOO_MUCH")
    for command in commands:
        if not re.fullmatch(r"[a-z0-9_]{1,32}", command.get("command", "")):
            raise make_bad_request_error("BOT_COMMAND_INVALID")
        if not 1 <= len(command.get("description", "").strip()) <= MAX_DESCRIPTION_LENGTH:
            raise make_bad_request_error("BOT_COMMAND_DESCRIPTION_INVALID")
    return True


def get_chat(state: ServerState, params: Json) -> Json:
    gift_types = "unlimited_gifts", "limited_gifts", "unique_gifts", "premium_subscription"
    return _get_accessible_chat(state, params).fields | {
        "accent_color_id": 0,
        "max_reaction_count": 11,
        "accepted_gift_types": dict.fromkeys((*gift_types, "gifts_from_channels"), False),
    }


def get_chat_member(state: ServerState, params: Json) -> Json:
    chat = _get_accessible_chat(state, params)
    user_id = params.get("user_id")
    user = state.bot if user_id == state.bot.id else state.users.get(user_id)
    if user is None:
        raise make_bad_request_error("user not found")
    return build_chat_member(user, chat.statuses.get(user.id, "left"))


def _find_chat(state: ServerState, params: Json) -> Chat:
    chat_id = str(params.get("chat_id", ""))
    if not chat_id:
        raise make_bad_request_error("chat_id is empty")
    if not re.fullmatch(r"-?\d+", chat_id) or int(chat_id) not in state.chats:
        raise make_bad_request_error("chat not found")
    return state.chats[int(chat_id)]


def _get_accessible_chat(state: ServerState, params: Json) -> Chat:
    chat = _find_chat(state, params)
    chat.check_access()
    return chat


def _get_topic_id(chat: Chat, params: Json) -> int | None:
    topic = params.get("message_thread_id") or None
    if topic is not None and topic not in chat.topics:
        raise make_bad_request_error("message thread not found")
    return topic


def _check_scope(state: ServerState, scope: Json) -> None:
    if scope.get("type") in GLOBAL_SCOPES:
        return
    if scope.get("type") not in CHAT_SCOPES:
        raise make_bad_request_error("can't parse BotCommandScope: Unsupported type specified")
    chat = _find_chat(state, scope)
    if not isinstance(chat, PrivateChat):
        chat.check_access()
    elif not chat.started:  # e.g. a configured admin who has not messaged the bot yet
        raise make_bad_request_error("chat not found")
    elif scope["type"] != "chat":
        raise make_bad_request_error("can't use specified scope in private chats")


# Lowercase method name -> (handler, name of the aiogram result type).
METHODS: dict[str, tuple[Callable[[ServerState, Json], Any], str]] = {
    "getme": (get_me, "User"),
    "setwebhook": (set_webhook, "bool"),
    "deletewebhook": (delete_webhook, "bool"),
    "sendmessage": (send_message, "Message"),
    "sendphoto": (send_photo, "Message"),
    "answercallbackquery": (answer_callback_query, "bool"),
    "editmessagetext": (edit_message_text, "Message"),
    "deletemessage": (delete_message, "bool"),
    "setmessagereaction": (set_message_reaction, "bool"),
    "sendchataction": (send_chat_action, "bool"),
    "getfile": (get_file, "File"),
    "setmycommands": (set_my_commands, "bool"),
    "getchat": (get_chat, "ChatFullInfo"),
    "getchatmember": (get_chat_member, "ResultChatMemberUnion"),
}
