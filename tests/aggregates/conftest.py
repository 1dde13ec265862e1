import pytest

from splicepy.session import background


@pytest.fixture
def no_background(monkeypatch):
    """Aggregates fall behind until they are refreshed by name."""
    monkeypatch.setattr(background, "CHORES", {})
