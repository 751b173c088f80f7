"""The user-side view of a chat. Returned messages are copies, so tests cannot mutate its state."""

import copy
import time

from tests.support.fake_telegram.errors import Json
from tests.support.fake_telegram.state import ServerState
from tests.support.fake_telegram.text import build_user_content
from tests.support.fake_telegram.users import ANONYMOUS_ADMIN, User, build_chat_member


class Chat:
    def __init__(self, state: ServerState, fields: Json) -> None:
        self.id: int = fields["id"]
        self.fields = fields
        self.messages: dict[int, Json] = {}
        self.topics: dict[int, Json] = {}  # thread id -> the message that created it
        self.reactions: dict[int, str] = {}  # message id -> the bot's reaction
        self.allows_reactions = True
        self.actions: list[str] = []
        self.bot_message_times: list[float] = []  # `time.perf_counter()` of each bot message
        self.statuses: dict[int, str] = {state.bot.id: "member"}
        self._state = state
        self._last_message_id = 1  # in a forum, id 1 is the General topic
        self._bot_messages: list[Json] = []
        self._read_count = 0
        self._delivered_ids: set[int] = set()
        state.chats[self.id] = self

    def send_user_text(
        self,
        user: User,
        text: str,
        reply_to: Json | None = None,
        topic: int | None = None,
        date: int | None = None,
        anonymous: bool = False,
    ) -> Json:
        return self._post_user_message(
            user,
            build_user_content("text", text),
            reply_to=reply_to,
            topic=topic,
            date=date,
            anonymous=anonymous,
        )

    def send_document(
        self,
        user: User,
        name: str,
        data: bytes,
        caption: str | None = None,
        reply_to: Json | None = None,
        topic: int | None = None,
    ) -> Json:
        with self._state.lock:
            content = build_user_content("caption", caption) if caption else {}
            content["document"] = self._state.files.add_document(name, data)
            return self._post_user_message(user, content, reply_to=reply_to, topic=topic)

    def send_sticker(self, user: User, emoji: str) -> Json:
        file = {"file_id": "CAACAgIAAxkB", "file_unique_id": "AgAD", "width": 512, "height": 512}
        kind = {"type": "regular", "is_animated": False, "is_video": False}
        return self._post_user_message(user, {"sticker": file | kind | {"emoji": emoji}})

    def send_media(self, user: User, kind: str, caption: str = "", **options) -> Json:
        file = {"file_id": "AgACAgIAAxkB", "file_unique_id": "AQAD"}
        media = {"photo": [file | {"width": 90, "height": 90}], "voice": file | {"duration": 3}}
        content = {kind: media[kind]} | (build_user_content("caption", caption) if caption else {})
        return self._post_user_message(user, content, **options)

    def send_user_reaction(self, user: User, message: Json, emoji: str) -> None:
        """Send a reaction. The bot receives the update only if it is a chat administrator."""
        with self._state.lock:
            self._prepare_sender(user)
            if self.statuses[self._state.bot.id] == "administrator":
                change = {"chat": self.fields, "message_id": message["message_id"]}
                change |= {
                    "user": user.to_dict(),
                    "date": self._state.get_time(),
                    "old_reaction": [],
                }
                new_reaction = [{"type": "emoji", "emoji": emoji}]
                self._state.emit_update("message_reaction", change | {"new_reaction": new_reaction})

    def press_inline_button(
        self, user: User, message: Json, label: str, timeout: float = 60
    ) -> str:
        """Press the button of `message` whose text starts with `label`. Return the alert text."""
        rows = message["reply_markup"]["inline_keyboard"]
        matching_buttons = [
            button
            for row in rows
            for button in row
            if button["text"].removeprefix("✓ ").startswith(label)
        ]
        if not matching_buttons:
            raise ValueError(f"no button {label!r} among {rows}")
        return self.send_callback_query(
            user, message, matching_buttons[0]["callback_data"], timeout
        )

    def send_callback_query(self, user: User, message: Json, data: str, timeout: float = 60) -> str:
        """Send a callback query with arbitrary `data`, wait for the answer and return its text."""
        state = self._state
        with state.lock:
            self._prepare_sender(user)
            inaccessible_message = {
                "chat": self.fields,
                "message_id": message["message_id"],
                "date": 0,
            }
            query = {"id": str(state.allocate_id()), "from": user.to_dict(), "data": data}
            query |= {"message": self.messages.get(message["message_id"], inaccessible_message)}
            state.callback_answers[query["id"]] = None
            state.emit_update("callback_query", query | {"chat_instance": str(self.id)})
            state.wait_until(
                lambda: state.callback_answers[query["id"]] is not None,
                timeout,
                self._format_timeout_message,
            )
            return state.callback_answers[query["id"]]

    def get_current_message(self, message: Json) -> Json:
        """Return the current state of `message`, including edits."""
        with self._state.lock:
            return copy.deepcopy(self.messages[message["message_id"]])

    def wait_for_edited_text(self, message: Json, substring: str, timeout: float = 60) -> Json:
        """Wait until the text of `message` contains `substring`, and return the edited message."""
        with self._state.lock:
            self._state.wait_until(
                lambda: substring in self.get_current_message(message)["text"],
                timeout,
                self._format_timeout_message,
            )
            return self.get_current_message(message)

    def edit_user_message(self, message: Json, text: str) -> Json:
        """Replace the text or caption of a user's `message` with `text`."""
        with self._state.lock:
            stored = self.messages[message["message_id"]]
            if stored["from"]["id"] == self._state.bot.id:
                raise ValueError("only the bot can edit its messages")
            content = build_user_content("text" if "text" in stored else "caption", text)
            stored.pop("entities", None)
            stored.pop("caption_entities", None)
            stored |= content | {"edit_date": self._state.get_time()}
            self._deliver_if_visible("edited_message", stored)
            return copy.deepcopy(stored)

    def delete_chat_message(self, message: Json) -> None:
        """Delete `message` without notifying the bot. Bot messages remain in `bot_messages`."""
        with self._state.lock:
            del self.messages[message["message_id"]]
            self.topics.pop(message["message_id"], None)

    @property
    def bot_messages(self) -> list[Json]:
        with self._state.lock:
            return copy.deepcopy(self._bot_messages)

    def wait_for_bot_message(self, timeout: float = 60) -> Json:
        with self._state.lock:
            self._state.wait_until(
                lambda: len(self._bot_messages) > self._read_count,
                timeout,
                self._format_timeout_message,
            )
            self._read_count += 1
            return copy.deepcopy(self._bot_messages[self._read_count - 1])

    def mark_read(self) -> list[Json]:
        """Return and consume the bot messages that `wait_for_bot_message` has not yet returned."""
        with self._state.lock:
            unread = self._bot_messages[self._read_count :]
            self._read_count = len(self._bot_messages)
            return copy.deepcopy(unread)

    # The remaining methods are server-side. The caller must hold the lock.

    def check_access(self) -> None:
        """Raise Telegram's ApiError if the bot cannot send to this chat."""
        raise NotImplementedError

    def store_message(
        self,
        sender: User,
        content: Json,
        reply_to: Json | None = None,
        topic: int | None = None,
        date: int | None = None,
    ) -> Json:
        self._last_message_id += 1
        message = {
            "message_id": self._last_message_id,
            "from": sender.to_dict(),
            "chat": self.fields,
            "date": self._state.get_time() if date is None else date,
        }
        if topic is None and reply_to and reply_to.get("is_topic_message"):
            topic = reply_to["message_thread_id"]
        if topic is not None:
            message |= {"message_thread_id": topic, "is_topic_message": True}
            reply_to = reply_to or self.topics[topic]
        elif reply_to and self.fields["type"] == "supergroup":
            # A reply chain outside a forum topic also has a thread id.
            message["message_thread_id"] = reply_to.get("message_thread_id", reply_to["message_id"])
        if reply_to:
            message["reply_to_message"] = copy.deepcopy(reply_to)
            message["reply_to_message"].pop("reply_to_message", None)
        message |= content
        self.messages[message["message_id"]] = message
        if sender == self._state.bot:
            self._bot_messages.append(message)
            self.bot_message_times.append(time.perf_counter())
        return message

    def _prepare_sender(self, user: User) -> None:
        """Check that `user` can send to this chat, and update the membership state."""
        raise NotImplementedError

    def _is_visible_to_bot(self, message: Json) -> bool:
        return True

    def _post_user_message(
        self,
        user: User,
        content: Json,
        reply_to: Json | None = None,
        topic: int | None = None,
        date: int | None = None,
        anonymous: bool = False,
    ) -> Json:
        with self._state.lock:
            if topic is not None and topic not in self.topics:
                raise ValueError(f"chat {self.id} has no topic {topic}")
            if reply_to:
                if reply_to["chat"]["id"] != self.id or reply_to["message_id"] not in self.messages:
                    raise ValueError(f"the message replied to is not in chat {self.id}")
                reply_to = self.messages[reply_to["message_id"]]
            if anonymous and self.fields["type"] == "private":
                raise ValueError("only a group has anonymous admins")
            self._prepare_sender(user)
            if anonymous:
                user, content = ANONYMOUS_ADMIN, content | {"sender_chat": self.fields}
            message = self.store_message(user, content, reply_to=reply_to, topic=topic, date=date)
            self._deliver_if_visible("message", message)
            return copy.deepcopy(message)

    def _deliver_if_visible(self, kind: str, message: Json) -> None:
        was_delivered = message["message_id"] in self._delivered_ids
        if self.statuses[self._state.bot.id] != "kicked" and (
            was_delivered or self._is_visible_to_bot(message)
        ):
            self._delivered_ids.add(message["message_id"])
            self._state.emit_update(kind, message)

    def _set_bot_status(self, user: User, status: str) -> None:
        bot = self._state.bot
        change = {
            "chat": self.fields,
            "from": user.to_dict(),
            "date": self._state.get_time(),
            "old_chat_member": build_chat_member(bot, self.statuses[bot.id]),
            "new_chat_member": build_chat_member(bot, status),
        }
        self.statuses[bot.id] = status
        self._state.emit_update("my_chat_member", change)

    def _format_timeout_message(self) -> str:
        lines = [f"no new message from the bot in chat {self.id}, which contains:"]
        for message_id, message in list(self.messages.items())[-30:]:
            text = message.get("text") or message.get("caption") or "(no text)"
            is_known_to_bot = (
                message_id in self._delivered_ids or message["from"]["id"] == self._state.bot.id
            )
            note = "" if is_known_to_bot else " (not delivered to the bot)"
            lines.append(f"  {message_id} {message['from']['first_name']}: {text!r:.200}{note}")
        return "\n".join(lines)
