import dbapi20
import pytest

import splicepy


class TestCompliance(dbapi20.DatabaseAPI20Test):
    driver = splicepy

    @pytest.fixture(autouse=True)
    def directory(self, tmp_path):
        self.connect_args = (tmp_path,)

    # The suite leaves these two for each driver to write.

    def test_nextset(self):
        with self._connect() as connection:
            cursor = connection.execute("SELECT 1; SELECT 2 UNION ALL SELECT 3")
            assert cursor.fetchall() == [(1,)]
            assert cursor.nextset() is True
            assert cursor.fetchall() == [(2,), (3,)]
            assert cursor.nextset() is None

    def test_setoutputsize(self):
        with self._connect() as connection:
            cursor = connection.cursor()
            cursor.setoutputsize(1)
            assert cursor.execute("SELECT repeat('x', 50)").fetchone() == ("x" * 50,)

    def test_non_idempotent_close(self):
        """The suite wants a second close to raise. As in psycopg and sqlite3, it does nothing."""
        connection = self._connect()
        connection.close()
        connection.close()
        assert connection.closed
