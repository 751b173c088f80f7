"""Resolves an export's senders to people: by account, then by shared messages, then by label."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from bot.importer.readers.chat import Sender
from bot.names import normalize_name
from bot.sender_labels import TELEGRAM_ACCOUNT_PREFIX
from lm.redaction import is_contact_detail

_MAX_SAME_LABEL_CANDIDATES = 10
_PLACEHOLDER_NAME = "Unnamed friend"


@dataclass(eq=False)
class PersonIdentity:
    """The labels and accounts of a person who is stored or will be created by this import."""

    name: str
    forgotten: bool = False
    labels: set[str] = field(default_factory=set)
    accounts: set[str] = field(default_factory=set)

    def has_label(self, label: str) -> bool:
        return normalize_name(label) in map(normalize_name, self.labels)

    def is_compatible(self, sender: Sender) -> bool:
        """Return False if this person already has an account in the app of `sender.account`."""
        if sender.account is None:
            return True
        app = sender.account.partition(":")[0]
        return all(account.partition(":")[0] != app for account in self.accounts)


class IdentityResolver:
    """Maps senders to identities. Names and labels are indexed by `normalize_name`."""

    def __init__(self) -> None:
        self.created: list[PersonIdentity] = []
        self._by_name: dict[str, PersonIdentity] = {}
        self._by_account: dict[str, PersonIdentity] = {}
        self._by_label: defaultdict[str, list[PersonIdentity]] = defaultdict(list)
        self._suffix_counts: Counter[str] = Counter()

    def add_person(
        self, name: str, telegram_id: int | None = None, forgotten: bool = False
    ) -> PersonIdentity:
        identity = PersonIdentity(name, forgotten)
        self._by_name[normalize_name(name)] = identity
        if telegram_id:
            self.register_sender(identity, Sender(name, f"{TELEGRAM_ACCOUNT_PREFIX}{telegram_id}"))
        return identity

    def register_sender(self, identity: PersonIdentity, sender: Sender) -> None:
        if not identity.has_label(sender.label):
            self._by_label[normalize_name(sender.label)].append(identity)
        identity.labels.add(sender.label)
        if sender.account:
            identity.accounts.add(sender.account)
            self._by_account.setdefault(sender.account, identity)

    def is_registered(self, sender: Sender) -> bool:
        has_known_account = sender.account is None or sender.account in self._by_account
        return has_known_account and bool(self._by_label[normalize_name(sender.label)])

    def resolve_senders(
        self, senders: list[Sender], authors: dict[int, PersonIdentity]
    ) -> list[PersonIdentity]:
        """Return an identity for each of `senders`, creating new ones as needed.

        `authors` maps an index in `senders` to the author of the same messages in a stored chat.
        """
        resolved: dict[int, PersonIdentity] = {}
        relabeled: set[PersonIdentity] = set()
        for index, sender in enumerate(senders):
            identity = self._by_account.get(sender.account or "")
            if not identity and index in authors and authors[index].is_compatible(sender):
                identity = authors[index]
            if identity:
                if not identity.has_label(sender.label):
                    relabeled.add(identity)
                resolved[index] = identity
                self.register_sender(identity, sender)
        for index, sender in enumerate(senders):
            if index not in resolved:
                # If this export gives a person a new label, their old label is another person.
                resolved[index] = self._resolve_by_label(sender, excluded=relabeled)
                self.register_sender(resolved[index], sender)
        return [resolved[index] for index in range(len(senders))]

    def _resolve_by_label(self, sender: Sender, excluded: set[PersonIdentity]) -> PersonIdentity:
        if sender.account in self._by_account:
            return self._by_account[sender.account]
        key = normalize_name(sender.label)
        # A label shared by more people is generic, such as a large group's deleted accounts.
        candidates = self._by_label[key][:_MAX_SAME_LABEL_CANDIDATES]
        candidates.sort(key=lambda identity: sender.label not in identity.labels)  # exact first
        for identity in (*candidates, self._by_name.get(key)):
            if identity and identity not in excluded and identity.is_compatible(sender):
                return identity
        # Names are visible in every chat, and exports label unsaved contacts by phone number.
        base_name = _PLACEHOLDER_NAME if is_contact_detail(sender.label) else sender.label
        name = base_name
        while normalize_name(name) in self._by_name:
            self._suffix_counts[base_name] += 1
            name = f"{base_name} ({self._suffix_counts[base_name] + 1})"
        self.created.append(self.add_person(name))
        return self.created[-1]
