import pytest


@pytest.fixture
def worker():
    """Override the autouse fixture that starts a bot process, which these tests do not need."""
