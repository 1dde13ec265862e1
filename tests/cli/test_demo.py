import pytest

from tests.support.shell import shell, splicepy


@pytest.mark.slow
def test_the_demo_loads_indexes_queries_and_retries(tmp_path):
    done = splicepy("demo", tmp_path)
    assert (done.stderr, done.returncode) == ("", 0)
    steps = ["Imported 100,000", "Cached Scan on orders", "Index Scan using", "revenue", "40001"]
    places = [done.stdout.index(step) for step in steps]
    assert places == sorted(places)
    query = "SELECT (SELECT count(*) FROM orders), stock FROM products WHERE name = 'kettle'"
    assert shell(tmp_path, "--csv", "-c", query).stdout == "count,stock\n100000,5\n"


def test_the_demo_leaves_a_used_directory_alone(tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    done = splicepy("demo", tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert "is not empty" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]
