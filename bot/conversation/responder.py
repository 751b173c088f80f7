"""Generate persona replies to a context. Shared by Telegram, `chat` and `reply`."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import takewhile
from typing import Self

from bot.clock import to_local_time, utc_now
from bot.conversation.granted_version import find_granted_version
from bot.conversation.roster import CastRoster
from bot.memory.retriever import RecallScope
from bot.names import tokenize_name
from bot.services import Services
from bot.store.casts import Cast
from bot.store.chats import Chat
from bot.store.circles import NO_GRANT, Grant, read_grant, read_granted_person_ids
from bot.store.memories import get_visible_person_ids
from bot.store.people import Person, list_people
from bot.store.retrains import get_pending_retrain
from bot.strings.consent import format_retrain_pending
from bot.strings.grants import NO_PERSONA_GRANTED, VERSION_NOT_GRANTED
from bot.strings.training import NO_PERSONAS, TOO_FEW_PERSONAS
from lm.errors import CodedError, UserError
from lm.schema import SCRATCH, Message, ModelVersion, ReplyRequest

SCENE_MESSAGE_COUNT = 6


@dataclass(frozen=True)
class PersonaReply:
    persona: Person
    text: str


@dataclass(frozen=True)
class Responder:
    services: Services
    cast: Cast
    version: ModelVersion
    roster: CastRoster
    selected_chat_ids: frozenset[int] | None = None  # imported chats to recall (terminal only)
    prefill_only: bool = False  # fill the KV cache with the prompt and generate nothing
    restricted_chat: Chat | None = None  # the chat whose grant limits `version` and `roster`
    grant: Grant = NO_GRANT  # that of `restricted_chat` at the time of loading
    is_untuned: bool = False  # only the base model of `version` may be used
    fixed_time: datetime | None = None  # replaces the clock, for a conversation in the past

    @classmethod
    async def load(
        cls, services: Services, cast: Cast, restricted_chat: Chat | None = None
    ) -> Self:
        """Load the people and the version of `cast` that `restricted_chat` has been granted.

        None selects all people and the active version, for the terminal and for admins.
        """
        if await get_pending_retrain(services.db, cast):
            raise UserError(format_retrain_pending(services.settings.training.minutes))
        version = await services.worker.get_active_version(cast.key)
        if version is None:
            raise CodedError("no_version")
        roster = CastRoster.from_people(await list_people(services.db, cast), version)
        if not roster.personas:
            raise UserError(NO_PERSONAS)
        responder = cls(services=services, cast=cast, version=version, roster=roster)
        return await responder._restrict_to_grant(restricted_chat) if restricted_chat else responder

    async def reload(self) -> Self:
        """Return a copy with the current people and active version, for long-lived callers."""
        responder = await self.load(self.services, self.cast, self.restricted_chat)
        return replace(responder, selected_chat_ids=self.selected_chat_ids)

    async def generate_replies(
        self,
        context: list[Message],
        persona: Person | None,
        chat: Chat | None = None,
        forced_prefixes: Sequence[str] = (),
        banned_patterns: Sequence[str] = (),
    ) -> list[PersonaReply]:
        """Generate consecutive messages by `persona`, or by the predicted next speaker if None.

        With `forced_prefixes`, generate one message that starts with one of them.
        """
        message_limit = 1 if forced_prefixes else self.services.settings.replies.most_messages
        request = await self._build_request(
            context, persona=persona, chat=chat, last_speaker_id=_get_last_speaker_id(context)
        )
        return await self._send_request(
            replace(
                request,
                max_messages=message_limit,
                forced_prefixes=[*forced_prefixes],
                banned_patterns=[*banned_patterns],
            )
        )

    async def continue_scene(
        self, context: list[Message], chat: Chat | None = None, topic_index: int | None = None
    ) -> list[PersonaReply]:
        """Generate one scene message, by any persona except the last speaker.

        `topic_index` is the index in `context` of the message that states the scene's topic.
        """
        last_speaker_id = _get_last_speaker_id(context)
        if topic_index is not None:
            context = self._build_topic_context(*context[topic_index:])
        request = await self._build_request(
            context, persona=None, chat=chat, last_speaker_id=last_speaker_id
        )
        return await self._send_request(request)

    async def generate_alternative(
        self, context: list[Message], real_answer: Message, chat: Chat | None
    ) -> list[PersonaReply]:
        """Generate one message in place of `real_answer`, a persona's message from the history.

        The prompt omits `real_answer`, and otherwise keeps the cached static prefix of `chat`.
        """
        persona = self.roster.get_persona(real_answer.person)
        # An empty context retrieves no memories, which would include `real_answer`.
        request = await self._build_request([], persona=persona, chat=chat, last_speaker_id=None)
        words = tokenize_name(real_answer.text)
        primer = takewhile(lambda message: tokenize_name(message.text) != words, request.primer)
        profiles = {
            person_id: [line for line in lines if not set(tokenize_name(line)).issubset(words)]
            for person_id, lines in request.profiles.items()
        }
        now = real_answer.time or request.now
        return await self._send_request(
            replace(request, context=context, primer=list(primer), profiles=profiles, now=now)
        )

    async def warm_up(self) -> None:
        """Load the model and the memory index, and prefill the prompt's static prefix.

        The prefill can take a minute, so callers run this in a background task.
        """
        worker, retriever = self.services.worker, self.services.retriever
        chat = self.restricted_chat
        await asyncio.gather(
            worker.load_active_version(self.cast.key),
            retriever.warm_up(self.get_recall_scope(chat)),
        )
        request = await self._build_request([], persona=None, chat=chat, last_speaker_id=None)
        await worker.prefill(self.cast.key, request)

    def get_local_time(self) -> datetime:
        time_zone = self.services.settings.replies.time_zone
        return self.fixed_time or to_local_time(utc_now(), time_zone)

    def get_recall_scope(self, chat: Chat | None) -> RecallScope:
        return RecallScope(self.cast, chat, self.selected_chat_ids)

    def require_multiple_personas(self) -> None:
        if len(self.roster.personas) < 2:
            raise UserError(TOO_FEW_PERSONAS)

    async def _restrict_to_grant(self, chat: Chat) -> Self:
        """Return a copy with the people and version granted to `chat`, or raise UserError."""
        grant = await read_grant(self.services.db, self.cast, chat)
        person_ids = await read_granted_person_ids(self.services.db, self.cast, grant)
        granted = await find_granted_version(self.services, self.cast, self.version, grant)
        if granted is None:
            raise UserError(VERSION_NOT_GRANTED if person_ids else NO_PERSONA_GRANTED)
        if not granted.is_untuned:  # its personas are all from granted, possibly removed, chats
            person_ids = person_ids.union(granted.version.personas)
        people = [person for person in self.roster.people if person.id in person_ids]
        roster = CastRoster.from_people(people, granted.version)
        if not roster.personas:
            raise UserError(NO_PERSONA_GRANTED)
        return replace(
            self,
            version=granted.version,
            roster=roster,
            restricted_chat=chat,
            grant=grant,
            is_untuned=granted.is_untuned,
        )

    def _build_topic_context(self, topic: Message, *messages: Message) -> list[Message]:
        """Return `messages` with a topic heading at the start and after each complete scene.

        A base model ignores a topic that is not marked as one, and messages that precede the
        topic pull it off topic, so they are omitted.
        """
        text = topic.text if self.version.report.start == SCRATCH else f"[topic: {topic.text}]"
        heading = Message(None, text, topic.time)
        context = [heading]
        for count, message in enumerate(messages, 1):
            context.append(message)
            if count % SCENE_MESSAGE_COUNT == 0:
                context.append(heading._replace(time=message.time))
        return context

    async def _build_request(
        self,
        context: list[Message],
        persona: Person | None,
        chat: Chat | None,
        last_speaker_id: int | None,
    ) -> ReplyRequest:
        settings = self.services.settings
        if persona and not self.roster.get_persona(persona.id):
            raise CodedError("persona_gone", name=persona.name)
        requested_personas = [persona] if persona else self.roster.personas
        speakers = {speaker.id: speaker for speaker in requested_personas}
        if len(speakers) > 1 and last_speaker_id in speakers:
            del speakers[last_speaker_id]  # a person's own persona does not reply to them
        context = context[-settings.recent.messages :]
        memories, primer = await self.services.retriever.retrieve_memories(
            self.get_recall_scope(chat), context, speakers.values(), self.roster.personas
        )
        profiles = await self.services.profiles.get_prompt_profiles(
            self.get_recall_scope(chat), self.roster.personas
        )
        return ReplyRequest(
            context,
            list(speakers),
            settings.replies.sampling_params,
            private_terms=list(settings.privacy.terms),
            version=self.version.name,
            untuned=self.is_untuned,
            memories=memories,
            primer=primer,
            profiles=profiles,
            now=self.get_local_time(),
        )

    async def _send_request(self, request: ReplyRequest) -> list[PersonaReply]:
        if self.prefill_only:
            await self.services.worker.prefill(self.cast.key, request)
            return []
        messages = await self.services.worker.reply(self.cast.key, request)
        if await get_pending_retrain(self.services.db, self.cast):  # erased during generation
            return []
        if self.restricted_chat:
            grant = await read_grant(self.services.db, self.cast, self.restricted_chat)
            if not grant.includes(self.grant):  # revoked during generation
                return []
        # A person may have been hidden during generation.
        visible_ids = await get_visible_person_ids(self.services.db, self.cast)
        allowed_ids = visible_ids.intersection(request.speakers)
        speakers: dict[int | None, Person] = {
            persona.id: persona for persona in self.roster.personas if persona.id in allowed_ids
        }
        return [
            PersonaReply(speakers[message.person], message.text)
            for message in messages
            if message.person in speakers
        ]


def _get_last_speaker_id(context: list[Message]) -> int | None:
    return context[-1].person if context else None
