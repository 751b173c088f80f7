"""Suggests which new people are existing people under another name. The user confirms a merge."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from bot.importer.identities import PersonIdentity
from bot.importer.readers.chat import Sender
from bot.names import normalize_name, tokenize_name

_PREFIX_LENGTH = 3
_MAX_PEOPLE_PER_PREFIX = 50  # a name prefix this common gives no suggestion


class ImportParticipants(NamedTuple):
    """The people who have messages in one import."""

    app: str
    title: str
    members: set[PersonIdentity]


def suggest_merges(
    stored_groups: list[ImportParticipants],
    new_groups: list[ImportParticipants],
    created: list[PersonIdentity],
) -> list[tuple[str, str]]:
    """Return name pairs of a person in `created` and a likely duplicate from another chat."""
    by_prefix: defaultdict[str, set[PersonIdentity]] = defaultdict(set)
    for person in {person for group in stored_groups + new_groups for person in group.members}:
        for words in _tokenize_labels(person):
            by_prefix[words[0][:_PREFIX_LENGTH]].add(person)
    new_people = set(created)
    pairs: dict[frozenset[PersonIdentity], tuple[str, str]] = {}
    for group in reversed(new_groups):
        name_matches = dict(_match_by_name(group, new_people, by_prefix))
        other_matches = dict(
            _match_by_elimination(
                group, new_people, name_matches=name_matches, stored_groups=stored_groups
            )
        )
        for new_person, other in (name_matches | other_matches).items():
            pairs.setdefault(frozenset((new_person, other)), (new_person.name, other.name))
    return sorted(pairs.values())


def _match_by_name(
    group: ImportParticipants,
    new_people: set[PersonIdentity],
    by_prefix: dict[str, set[PersonIdentity]],
) -> Iterator[tuple[PersonIdentity, PersonIdentity]]:
    """Yield (new person, other) where exactly one person outside `group` has a similar name."""
    for new_person in group.members & new_people:
        tokenized_labels = _tokenize_labels(new_person)
        if not tokenized_labels:
            continue
        words = tokenized_labels[0]
        candidates = by_prefix[words[0][:_PREFIX_LENGTH]]
        if len(candidates) >= _MAX_PEOPLE_PER_PREFIX:
            continue
        matches = [
            other
            for other in candidates - group.members
            if _has_compatible_accounts(new_person, other) and _has_similar_label(other, words)
        ]
        if len(matches) == 1:
            yield new_person, matches[0]


def _match_by_elimination(
    group: ImportParticipants,
    new_people: set[PersonIdentity],
    name_matches: dict[PersonIdentity, PersonIdentity],
    stored_groups: list[ImportParticipants],
) -> Iterator[tuple[PersonIdentity, PersonIdentity]]:
    """Yield a pair if `group` and the same group in another app each have one unmatched person."""
    unmatched = (group.members & new_people) - name_matches.keys()
    if len(unmatched) != 1:
        return
    (new_person,) = unmatched
    matched = group.members | set(name_matches.values())
    for stored in stored_groups:
        shares_members = len(stored.members & matched) > 1
        is_same_group = shares_members or normalize_name(stored.title) == normalize_name(
            group.title
        )
        if not is_same_group or stored.app == group.app:
            continue
        stored_unmatched = stored.members - matched
        if len(stored_unmatched) == 1:
            (other,) = stored_unmatched
            if _has_compatible_accounts(new_person, other):
                yield new_person, other


def _has_similar_label(person: PersonIdentity, words: list[str]) -> bool:
    """Return whether `words` and a label of `person` are prefixes of each other, word by word.

    For example, "Tobin" matches "Tobin Ash", and "mira_v" matches "Mira Voss".
    """
    return any(
        all(a.startswith(b) or b.startswith(a) for a, b in zip(words, label_words, strict=False))
        for label_words in _tokenize_labels(person)
    )


def _has_compatible_accounts(new_person: PersonIdentity, other: PersonIdentity) -> bool:
    return all(other.is_compatible(Sender("", account)) for account in new_person.accounts)


def _tokenize_labels(person: PersonIdentity) -> list[list[str]]:
    """Return the normalized runs of letters in each label of `person` that has any."""
    labels = (" ".join(tokenize_name(label)) for label in sorted(person.labels))
    word_lists = (re.findall(r"[^\W\d_]+", label) for label in labels)
    return [words for words in word_lists if words]
