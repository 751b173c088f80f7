"""Look up the people of a cast, and the personas of its active version."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Self

from bot.importer.readers import ExportedMessage
from bot.names import find_person, fold_text, normalize_name
from bot.store.people import Person
from bot.strings.conversation import format_not_a_persona
from lm.errors import UserError
from lm.schema import Message, ModelVersion

AUTO = "auto"
MIN_NAME_SIMILARITY = 0.75


@dataclass(frozen=True)
class CastRoster:
    people: list[Person]
    personas: list[Person]  # by descending message count

    @classmethod
    def from_people(cls, all_people: list[Person], version: ModelVersion) -> Self:
        people = {person.id: person for person in all_people if not person.excluded}
        personas = [people[person_id] for person_id in version.personas if person_id in people]
        return cls(list(people.values()), personas)

    def get_person_id_by_name(self, label: str) -> int | None:
        """Return the id of the person whose full name or alias is `label`, or None for a guest."""
        return self._ids_by_label.get(label) or self._ids_by_name_key.get(normalize_name(label))

    def get_person_id_by_telegram_id(self, user_id: int | None) -> int | None:
        return self._ids_by_telegram_id.get(user_id)

    def get_persona(self, person_id: int | None) -> Person | None:
        return next((persona for persona in self.personas if persona.id == person_id), None)

    def build_context_from_export(self, rows: Iterable[ExportedMessage]) -> list[Message]:
        """Convert exported `rows` to model context. A sender who is not in the cast is a guest."""
        return [
            Message(self.get_person_id_by_name(row.sender), row.text, row.time, opens=row.opens)
            for row in rows
        ]

    def find_persona(self, name: str) -> Person:
        person = find_person(self.people, name, self.personas)
        if person not in self.personas:
            raise UserError(format_not_a_persona(person, self.personas))
        return person

    def resolve_persona_choice(self, name: str) -> Person | None:
        """Resolve the argument of `/as NAME`. Return None for "auto": the model selects."""
        is_auto = normalize_name(name) == AUTO and name not in self._ids_by_label
        return None if is_auto else self.find_persona(self._correct_spelling(name))

    def find_person(self, name: str) -> Person:
        return find_person(self.people, name, self.people)

    def parse_fact(self, text: str, selected_persona: Person | None) -> tuple[Person | None, str]:
        """Parse the argument of `/remember [NAME:] FACT` into (persona, fact)."""
        default_persona = selected_persona
        if default_persona is None and len(self.personas) == 1:
            default_persona = self.personas[0]
        name, separator, fact = text.partition(": ")
        if not separator:
            return default_persona, text
        try:
            return self.find_persona(name), fact
        except UserError:
            if default_persona is None:
                raise
            return default_persona, text  # the colon is part of the fact

    def _correct_spelling(self, name: str) -> str:
        """Return the closest persona name if `name` is not a substring of any name or alias."""
        if any(normalize_name(name) in key for key in self._ids_by_name_key):
            return name
        names_by_spelling = {}
        for persona in reversed(self.personas):
            normalized_name = fold_text(persona.name)
            for spelling in (normalized_name, *normalized_name.split()):
                names_by_spelling[spelling] = persona.name
        matches = get_close_matches(
            fold_text(name), names_by_spelling, n=1, cutoff=MIN_NAME_SIMILARITY
        )
        return names_by_spelling[matches[0]] if matches else name

    @cached_property
    def _ids_by_label(self) -> dict[str, int]:
        aliases = {alias: person.id for person in self.people for alias in person.aliases}
        return aliases | {person.name: person.id for person in self.people}

    @cached_property
    def _ids_by_name_key(self) -> dict[str, int]:
        return {normalize_name(label): person_id for label, person_id in self._ids_by_label.items()}

    @cached_property
    def _ids_by_telegram_id(self) -> dict[int | None, int]:
        return {person.telegram_id: person.id for person in self.people if person.telegram_id}
