"""Groups, supergroups and forums, including message filtering by privacy mode."""

from tests.support.fake_telegram.chat import Chat
from tests.support.fake_telegram.errors import Json, make_bad_request_error, make_forbidden_error
from tests.support.fake_telegram.state import ServerState
from tests.support.fake_telegram.text import get_leading_command
from tests.support.fake_telegram.users import ANONYMOUS_ADMIN, User

SERVICE_FIELDS = {
    "new_chat_members",
    "left_chat_member",
    "forum_topic_created",
    "migrate_to_chat_id",
    "migrate_from_chat_id",
}


class GroupChat(Chat):
    def __init__(
        self, state: ServerState, title: str, supergroup: bool, forum: bool = False
    ) -> None:
        fields = {"id": -state.allocate_id(), "type": "group", "title": title}
        if supergroup or forum:
            fields |= {"id": fields["id"] - 10**12, "type": "supergroup"}
        if forum:
            fields["is_forum"] = True
        super().__init__(state, fields)
        self.statuses[state.bot.id] = "left"
        self._successor: GroupChat | None = None
        self._last_bot_id: int | None = None

    def add_bot(self, user: User, admin: bool = False) -> None:
        with self._state.lock:
            self._set_bot_status(user, "administrator" if admin else "member")
            self._post_user_message(user, {"new_chat_members": [self._state.bot.to_dict()]})

    def kick_bot(self, user: User) -> None:
        with self._state.lock:
            self._set_bot_status(user, "kicked")
            # This is the last update that the bot receives from this chat.
            service_message = self.store_message(
                user, {"left_chat_member": self._state.bot.to_dict()}
            )
            self._state.emit_update("message", service_message)

    def create_topic(self, user: User, name: str) -> int:
        if not self.fields.get("is_forum"):
            raise ValueError("only a forum has topics")
        with self._state.lock:
            self._prepare_sender(user)
            message = self.store_message(
                user, {"forum_topic_created": {"name": name, "icon_color": 7322096}}
            )
            topic = message["message_id"]
            message |= {"message_thread_id": topic, "is_topic_message": True}
            self.topics[topic] = message
            self._deliver_if_visible("message", message)
            return topic

    def upgrade_to_supergroup(self) -> "GroupChat":
        """Migrate to a supergroup and return it. It has a new chat id and restarts message ids."""
        with self._state.lock:
            if self.fields["type"] != "group" or self._successor:
                raise ValueError("only a basic group can be upgraded, and only once")
            supergroup = GroupChat(self._state, self.fields["title"], supergroup=True)
            supergroup.statuses = dict(self.statuses)
            user_ids = self.statuses.keys() & self._state.users.keys()
            self._post_user_message(
                self._state.users[min(user_ids)], {"migrate_to_chat_id": supergroup.id}
            )
            self._successor = supergroup
            content = {"migrate_from_chat_id": self.id, "sender_chat": supergroup.fields}
            supergroup._deliver_if_visible(
                "message", supergroup.store_message(ANONYMOUS_ADMIN, content)
            )
            return supergroup

    def check_access(self) -> None:
        if self._successor:
            raise make_bad_request_error(
                "group chat was upgraded to a supergroup chat",
                {"migrate_to_chat_id": self._successor.id},
            )
        if self.statuses[self._state.bot.id] == "kicked":
            raise make_forbidden_error(f"bot was kicked from the {self.fields['type']} chat")

    def store_message(self, sender: User, content: Json, *args, **kwargs) -> Json:
        if sender.is_bot and sender != ANONYMOUS_ADMIN:
            self._last_bot_id = sender.id
        return super().store_message(sender, content, *args, **kwargs)

    def _prepare_sender(self, user: User) -> None:
        if self._successor:
            raise ValueError(
                "this group was upgraded: use the chat that upgrade_to_supergroup() returned"
            )
        self.statuses.setdefault(user.id, "member")

    def _is_visible_to_bot(self, message: Json) -> bool:
        if message.keys() & SERVICE_FIELDS:
            return True
        bot = self._state.bot
        command = get_leading_command(message) or ""
        replied_to = message.get("reply_to_message", {}).get("from", {}).get("id")
        if command.lower().endswith(f"@{bot.username}") or replied_to == bot.id:
            return True
        # Messages from other bots are delivered only in the cases above, which assumes that
        # bot-to-bot messaging is enabled.
        if message["from"]["is_bot"] and "sender_chat" not in message:
            return False
        if not self._state.privacy_mode or self.statuses[bot.id] == "administrator":
            return True
        return bool(command) and "@" not in command and self._last_bot_id == bot.id
