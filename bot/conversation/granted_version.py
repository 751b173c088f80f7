"""Select the version that may answer in a chat.

A model repeats its training text, so it serves only chats that were granted all of its sources.
"""

from typing import NamedTuple

from bot.services import Services
from bot.store.casts import Cast
from bot.store.circles import Grant, list_imported_chats
from bot.store.version_sources import read_version_sources
from lm.schema import ModelVersion


class GrantedVersion(NamedTuple):
    version: ModelVersion
    is_untuned: bool = False  # only the version's base model may be used


async def find_granted_version(
    services: Services, cast: Cast, active: ModelVersion, grant: Grant
) -> GrantedVersion | None:
    """Return the best version that `grant` permits, or None.

    That is `active`, else the newest older version, else the untuned base of `active`. An older
    version that was trained on a removed imported chat is skipped, so that retraining retires it.
    """
    sources = await read_version_sources(services.db, cast)
    if sources.get_chat_ids(active.name) <= grant.imported_chat_ids:
        return GrantedVersion(active)
    imported_chats = await list_imported_chats(services.db, cast)
    circle = grant.imported_chat_ids.intersection(chat.id for chat in imported_chats)
    candidates = [
        GrantedVersion(version)
        for version in reversed(await services.worker.list_versions(cast.key))
        if int(version.name) < int(active.name) and sources.get_chat_ids(version.name) <= circle
    ]
    if active.has_public_base:
        candidates.append(GrantedVersion(active, is_untuned=True))

    def count_extra_personas(candidate: GrantedVersion) -> int:
        return len(grant.persona_ids.intersection(candidate.version.personas))

    return max(candidates, key=count_extra_personas, default=None)
