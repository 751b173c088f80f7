"""Convert chat messages to model context, with members' names, quotes and local times."""

from collections.abc import Hashable, Iterable
from datetime import tzinfo

from bot.clock import to_local_time
from bot.conversation.roster import CastRoster
from bot.importer.readers import ExportedMessage
from bot.names import normalize_name
from bot.store.recent_messages import RecentMessage
from lm.schema import Message, Quote


def extract_first_name(full_name: str) -> str:
    """Return the first word of `full_name`, or all of it if that word is an initial."""
    first_word = full_name.partition(" ")[0]
    return first_word if len(first_word.rstrip(".")) > 1 else full_name


class ContextBuilder:
    """Builds the messages of one context, in which each sender has a distinct name."""

    def __init__(self, roster: CastRoster) -> None:
        self._roster = roster
        self._senders_by_name: dict[str, list[Hashable]] = {}

    def convert_recent_messages(
        self, recent_messages: Iterable[RecentMessage], time_zone: tzinfo | None
    ) -> list[Message]:
        """Return `recent_messages` as context, with times in `time_zone`."""
        context = []
        for message in recent_messages:
            person_id, text, name = self._attribute_recent_message(message)
            quote = self._attribute_recent_message(message.quoted) if message.quoted else None
            time = to_local_time(message.time, time_zone)
            context.append(Message(person_id, text, time, name=name, quote=quote))
        return context

    def convert_row(self, row: ExportedMessage, quoted_row: ExportedMessage | None) -> Message:
        """Return `row` as a context message. A sender who is not in the cast is a guest."""
        person_id, text, name = self._attribute_row(row)
        quote = self._attribute_row(quoted_row) if quoted_row else None
        return Message(person_id, text, row.time, opens=row.opens, name=name, quote=quote)

    def _attribute_recent_message(self, message: RecentMessage) -> Quote:
        person_id = message.persona_id or self._roster.get_person_id_by_telegram_id(
            message.sender_id
        )
        name = self._assign_name(person_id, message.sender_id, message.sender_name)
        return Quote(person_id, message.text, name)

    def _attribute_row(self, row: ExportedMessage) -> Quote:
        person_id = self._roster.get_person_id_by_name(row.sender)
        first_name = extract_first_name(row.sender)
        name = self._assign_name(person_id, person_id or normalize_name(row.sender), first_name)
        return Quote(person_id, row.text, name)

    def _assign_name(
        self, person_id: int | None, sender_key: Hashable, first_name: str | None
    ) -> str | None:
        """Return `first_name`, numbered from the second sender who has it; None for a persona."""
        if not first_name or self._roster.get_persona(person_id):
            return None
        senders = self._senders_by_name.setdefault(normalize_name(first_name), [])
        if sender_key not in senders:
            senders.append(sender_key)
        number = senders.index(sender_key) + 1
        return first_name if number == 1 else f"{first_name} {number}"
