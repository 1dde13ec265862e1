import time

import pytest

from splicepy.cache import segments


@pytest.fixture
def small_segments(monkeypatch):
    """So that a few hundred rows make many."""
    monkeypatch.setattr(segments, "SEGMENT_ROWS", 40)


@pytest.fixture
def sales(db):
    """Enough rows for the planner to choose the columnar engine, at a lower bar."""
    db.execute("""
        SET columnar_cost = 5000;
        CREATE TABLE sale (id int PRIMARY KEY, shop int, amount numeric(10, 2), note text);
        INSERT INTO sale SELECT n, n % 7, n / 100.0, md5(n::text) FROM generate_series(1, 20000) n
    """)
    return db


@pytest.fixture
def eventually():
    """Wait for the cache's own thread to have done something."""

    def wait(is_done):
        deadline = time.monotonic() + 60
        while not is_done():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    return wait
