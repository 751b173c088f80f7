"""Version promotion: the quality gate, activation, rollback and pruning."""

from collections.abc import Sequence

from bot.conversation.granted_version import find_granted_version
from bot.lifecycle.erasure import complete_pending_erasure
from bot.services import Services
from bot.store.casts import Cast
from bot.store.circles import list_grants
from bot.strings.training import format_rollback_error
from lm.errors import UserError
from lm.schema import REGRESSION_TOLERANCE, ModelVersion, VersionComparison

RETAINED_VERSION_COUNT = 4


def get_comparison(candidate: ModelVersion, active: ModelVersion) -> VersionComparison | None:
    comparison = candidate.report.comparison
    return comparison if comparison and comparison.other == active.name else None


def passes_quality_gate(candidate: ModelVersion, active: ModelVersion | None) -> bool:
    """Return whether `candidate` was measured as no worse than `active`, within tolerance."""
    if active is None:
        return True
    comparison = get_comparison(candidate, active)
    return (
        comparison is not None and comparison.ours <= (1 + REGRESSION_TOLERANCE) * comparison.theirs
    )


async def activate_and_prune(services: Services, cast: Cast, name: str) -> None:
    previous_active = await services.worker.get_active_if_valid(cast.key)
    await services.worker.activate_version(cast.key, name)
    await complete_pending_erasure(services, cast)
    await prune_versions(services, cast, protected=previous_active)


async def prune_versions(
    services: Services, cast: Cast, protected: ModelVersion | None = None
) -> None:
    """Delete all versions except the newest, those in use, the rollback target and `protected`."""
    worker = services.worker
    versions = await worker.list_versions(cast.key)
    active = await worker.get_active_if_valid(cast.key)
    retained = (
        *versions[-RETAINED_VERSION_COUNT:],
        protected,
        active,
        find_rollback_target(versions, active),
    )
    retained_names = {version.name for version in retained if version}
    if active:
        for grant in set((await list_grants(services.db, cast)).values()):
            granted = await find_granted_version(services, cast, active, grant)
            if granted:
                retained_names.add(granted.version.name)
    for version in versions:
        if version.name not in retained_names:
            await worker.delete_version(cast.key, version.name)


async def roll_back(
    services: Services, cast: Cast, version_number: str | None = None
) -> ModelVersion:
    """Activate and return version `version_number`, or the rollback target if it is None."""
    await complete_pending_erasure(services, cast)
    worker = services.worker
    versions = await worker.list_versions(cast.key)
    if version_number is None:
        version = find_rollback_target(versions, await worker.get_active_if_valid(cast.key))
    else:
        unpadded_number = version_number.lstrip("0")
        matches = (stored for stored in versions if stored.name.lstrip("0") == unpadded_number)
        version = next(matches, None)
    if version is None:
        raise UserError(format_rollback_error(version_number, versions))
    await worker.activate_version(cast.key, version.name)
    await complete_pending_erasure(services, cast)
    return version


def find_rollback_target(
    versions: Sequence[ModelVersion], active: ModelVersion | None
) -> ModelVersion | None:
    """Return the version that `active` replaced, else the next older version, else None.

    Versions between the replaced one and `active` were never activated.
    """
    older = [
        version for version in versions if active is None or int(version.name) < int(active.name)
    ]
    replaced = [version for version in older if active and get_comparison(active, version)]
    return (replaced or older)[-1] if older else None
