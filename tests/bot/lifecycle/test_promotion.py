import time

import pytest

from bot.lifecycle.promotion import activate_and_prune, roll_back
from bot.lifecycle.training import train_cast
from lm.errors import UserError
from lm.model.versions import MANIFEST_FILE
from tests.bot.memory.conftest import memory_env  # noqa: F401


async def test_unloadable_version_is_not_activated(memory_env):  # noqa: F811
    services, cast = memory_env.services, memory_env.cast
    new_version = await train_cast(services, cast, time.monotonic() + 600, id)
    memory_env.worker.can_load = False
    with pytest.raises(UserError, match="0002 is missing or damaged"):
        await activate_and_prune(services, cast, new_version.name)
    assert (await services.worker.get_active_version(cast.key)).name == "0001"


async def test_truncated_manifest_is_reported_as_damaged(memory_env):  # noqa: F811
    (memory_env.worker.models / memory_env.cast.key / "0001" / MANIFEST_FILE).write_bytes(
        b'{"format": 2, "par'
    )
    services, cast = memory_env.services, memory_env.cast
    for operation in (
        services.worker.list_versions(cast.key),
        memory_env.request_reply("hi"),
        roll_back(services, cast),
    ):
        with pytest.raises(UserError, match="0001 is missing or damaged"):
            await operation
    await memory_env.train_and_activate()
    assert (await memory_env.request_reply("hi")).version == "0002"
