import pytest

from bot.store.casts import get_or_create_cast
from bot.store.database import open_database
from tests.support.import_harness import ImportHarness


@pytest.fixture
async def harness(tmp_path):
    async with open_database(tmp_path / "data") as db:
        yield ImportHarness(db, await get_or_create_cast(db, "friends"), tmp_path)
