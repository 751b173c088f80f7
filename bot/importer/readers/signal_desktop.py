"""Reader for Signal Desktop's built-in export, main.jsonl, which contains all chats."""

from collections.abc import Iterator
from typing import Any

from bot.epoch import parse_epoch_time
from bot.importer.readers import limits
from bot.importer.readers.chat import ExportedChat, Sender, SkipReason
from bot.importer.readers.files import ExportFile
from bot.importer.readers.json_stream import JsonStream, find_json_keys
from bot.importer.readers.signal_export import APP_NAME
from bot.importer.readers.tabular import ChatRegistry
from bot.importer.readers.times.date_order import DateOrder
from lm.errors import CodedError

DEFAULT_OWNER_LABEL = "Me"
MENTION_PLACEHOLDER = "\ufffc"  # Replaces each mention in the message body.
SKIP_REASONS = {
    "updateMessage": SkipReason.NOTICE,
    "remoteDeletedMessage": SkipReason.DELETED,
    "poll": SkipReason.POLL,
}


def can_read(head: str) -> bool:
    keys = find_json_keys(head)
    return "backupTimeMs" in keys and bool(keys & {"account", "recipient"})


def read_chats(files: list[ExportFile], date_order: DateOrder | None) -> Iterator[ExportedChat]:
    for file in files:
        parser = BackupParser(file)
        error_collector = ExportedChat(APP_NAME, "")  # Only counts the unreadable frames.
        error_collector.add_rows(
            (frame for _, frame in JsonStream(file).iter_rows()), parser.add_frame
        )
        chats = list(parser.chats.values()) or [ExportedChat(APP_NAME, "")]
        chats[0].extend(error_collector)
        for chat in chats:
            chat.sort_by_time()
            yield chat


class BackupParser:
    """Builds chats from backup frames in one pass. A frame references only earlier frames."""

    def __init__(self, file: ExportFile) -> None:
        self.chats: dict[str, ExportedChat] = {}
        self._registry = ChatRegistry(APP_NAME, container=file)
        self._owner_label = DEFAULT_OWNER_LABEL
        self._recipients: dict[str, Sender] = {}
        self._names_by_aci: dict[str, str] = {}
        self._message_ids_by_revision: dict[str, str] = {}

    def add_frame(self, _: ExportedChat, frame: dict[str, Any]) -> None:
        if frame.get("chatItem"):
            item = frame["chatItem"]
            chat = self.chats[str(item["chatId"])]
            reason = self._add_item(chat, item)
            if reason:
                chat.record_skip(reason)
        elif frame.get("account"):
            name = _join_name_fields(frame["account"], "givenName", "familyName")
            self._owner_label = name or DEFAULT_OWNER_LABEL
        elif frame.get("recipient"):
            self._add_recipient(frame["recipient"])
        elif frame.get("chat"):
            recipient = self._recipients.get(str(frame["chat"].get("recipientId")))
            title = recipient.label if recipient else APP_NAME
            chat_id = str(frame["chat"]["id"])
            self.chats[chat_id] = self._registry.get_or_create(title, scope=chat_id)

    def _add_recipient(self, recipient: dict[str, Any]) -> None:
        if len(self._recipients) >= limits.MAX_SENDERS:
            raise CodedError("chat_too_many_senders", limit=limits.MAX_SENDERS)
        account = None
        if "self" in recipient:
            name = self._owner_label
        elif "group" in recipient:
            name = recipient["group"].get("snapshot", {}).get("title", {}).get("title") or APP_NAME
        elif recipient.get("contact") is not None:
            contact = recipient["contact"]
            name = (
                _join_name_fields(contact.get("nickname") or {}, "given", "family")
                or _join_name_fields(contact, "systemGivenName", "systemFamilyName")
                or _join_name_fields(contact, "profileGivenName", "profileFamilyName")
                or str(contact.get("e164") or contact.get("username") or "")
            )
            aci = contact.get("aci")  # Signal's account identifier.
            if aci:
                account = f"signal:{aci}"
                self._names_by_aci[aci] = name
        else:
            return
        self._recipients[str(recipient["id"])] = Sender(str(name), account)

    def _add_item(self, chat: ExportedChat, item: dict[str, Any]) -> SkipReason | None:
        story_reply = item.get("directStoryReplyMessage", {})
        message = item.get("standardMessage") or story_reply.get("textReply") or {}
        body = message.get("text", {}).get("body")
        if not body:
            return next(
                (reason for key, reason in SKIP_REASONS.items() if key in item), SkipReason.MEDIA
            )
        sender = self._recipients.get(str(item["authorId"]))
        if not sender:
            return SkipReason.NOTICE  # Signal's release notes have no sender.
        if MENTION_PLACEHOLDER in body:
            body = self._expand_mentions(body, message["text"].get("bodyRanges", ()))
        revisions: list[dict[str, Any]] = [*(item.get("revisions") or []), item]
        first_revision, *later_revisions = revisions
        message_id = f"{item['authorId']}:{first_revision['dateSent']}"
        for revision in later_revisions:  # A quote can name any revision.
            revision_id = f"{item['authorId']}:{revision.get('dateSent')}"
            self._message_ids_by_revision[revision_id] = message_id
        chat.add_message(
            sender.label,
            body,
            time=parse_epoch_time(int(first_revision["dateSent"]) // 1000),
            account=sender.account,
            message_id=message_id,
            reply_to=self._get_quoted_id(message["quote"]) if message.get("quote") else None,
        )
        return None

    def _get_quoted_id(self, quote: dict[str, Any]) -> str:
        revision_id = f"{quote.get('authorId')}:{quote.get('targetSentTimestamp')}"
        return self._message_ids_by_revision.get(revision_id, revision_id)

    def _expand_mentions(self, body: str, body_ranges: list[dict[str, Any]]) -> str:
        """Replace each mention placeholder in `body` with "@" and the name from `body_ranges`."""
        mentions = sorted(
            (body_range.get("start", 0), body_range["mentionAci"])
            for body_range in body_ranges
            if "mentionAci" in body_range
        )
        names = (self._names_by_aci.get(aci, self._owner_label) for _, aci in mentions)
        prefix, *segments = body.split(MENTION_PLACEHOLDER)
        return prefix + "".join(f"@{next(names, '')}{segment}" for segment in segments)


def _join_name_fields(fields: dict[str, Any], given_key: str, family_key: str) -> str:
    return f"{fields.get(given_key) or ''} {fields.get(family_key) or ''}".strip()
