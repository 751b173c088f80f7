"""Assigns the senders of staged chats to people and makes them visible, in one transaction."""

import asyncio
from dataclasses import dataclass, field

from sqlalchemy.ext.asyncio import AsyncConnection

from bot.importer.identities import IdentityResolver, PersonIdentity
from bot.importer.merge_suggestions import ImportParticipants, suggest_merges
from bot.importer.readers.chat import ExportedChat, Sender
from bot.store import staging
from bot.store.casts import Cast
from bot.store.database import Database
from bot.store.imports import confirm_in_transaction
from bot.store.people import select_people
from bot.strings.history import ImportSummary


@dataclass
class StagedChat:
    chat: ExportedChat
    authors: dict[int, int]  # index in `chat.senders` -> stored speaker of the same messages
    import_ids: list[int]  # one per stored chat that `chat` overlaps
    sender_ids: list[list[int]]  # per import, the row ids of `chat.senders`


@dataclass
class PersonRegistry:
    """The people of a cast during an import, including those that the import creates."""

    resolver: IdentityResolver
    speakers: dict[int, PersonIdentity]  # by person id, or by the negated id of a staged sender
    stored_groups: list[ImportParticipants]
    new_aliases: dict[str, str] = field(default_factory=dict)  # label -> existing person's name

    def resolve_chat(self, staged: StagedChat) -> list[PersonIdentity]:
        """Return an identity for each sender of `staged`. Updates `speakers` and `new_aliases`."""
        senders = staged.chat.senders
        authors = {
            index: self.speakers[speaker]
            for index, speaker in staged.authors.items()
            if speaker in self.speakers
        }
        unregistered = {sender for sender in senders if not self.resolver.is_registered(sender)}
        previous_count = len(self.resolver.created)
        identities = self.resolver.resolve_senders(senders, authors)
        created = set(self.resolver.created[previous_count:])
        for sender, identity, *row_ids in zip(senders, identities, *staged.sender_ids, strict=True):
            self.speakers |= {-sender_id: identity for sender_id in row_ids}
            if sender in unregistered and identity not in created and identity.name != sender.label:
                self.new_aliases[sender.label] = identity.name
        return identities


async def load_person_registry(connection: AsyncConnection, cast: Cast) -> PersonRegistry:
    resolver = IdentityResolver()
    speakers = {
        person.id: resolver.add_person(person.name, person.telegram_id, person.forgotten)
        for person in await select_people(connection, cast)
    }
    groups: dict[int | None, ImportParticipants] = {}
    for sender in await staging.list_senders(connection, cast):
        identity = speakers.get(sender.person_id)
        if identity:
            resolver.register_sender(identity, Sender(sender.label, sender.account))
            group = ImportParticipants(sender.app or "", sender.title or "", set())
            groups.setdefault(sender.import_id, group).members.add(identity)
    return PersonRegistry(resolver, speakers, list(groups.values()))


async def commit_chats(
    db: Database,
    cast: Cast,
    staged_chats: list[StagedChat],
    summary: ImportSummary,
    provisional: bool,
) -> None:
    """Complete `staged_chats` and confirm them unless `provisional`. Updates `summary`."""
    # People are reloaded inside the transaction: the bot may have renamed or merged some.
    async with db.begin_write() as connection:
        registry = await load_person_registry(connection, cast)
        new_groups = []
        for staged in staged_chats:
            members = set(registry.resolve_chat(staged))
            new_groups.append(ImportParticipants(staged.chat.app, staged.chat.title, members))
        created = registry.resolver.created
        summary.new_people = [identity.name for identity in created]
        await staging.add_people(connection, cast, summary.new_people)
        id_by_name = {person.name: person.id for person in await select_people(connection, cast)}
        import_ids = [import_id for staged in staged_chats for import_id in staged.import_ids]
        person_by_sender = {
            -speaker: id_by_name[identity.name]
            for speaker, identity in registry.speakers.items()
            if speaker < 0
        }
        await staging.complete_imports(connection, import_ids, person_by_sender)
        if not provisional:
            await confirm_in_transaction(connection)
    summary.recognised = registry.new_aliases
    summary.merges = await asyncio.to_thread(
        suggest_merges, registry.stored_groups, new_groups, created
    )
