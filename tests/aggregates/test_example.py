import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "video_plays.py"


def test_every_play_is_in_one_month_of_each_zone(capsys):
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    tables = [each.splitlines() for each in capsys.readouterr().out.split("\n\n")]
    months = [
        rows for title, _, *rows in filter(lambda t: len(t) > 2, tables) if "By month" in title
    ]
    plays = 45 * 24 * 6
    totals = [sum(int(row.split()[-2]) for row in rows) for rows in months]
    assert totals == [plays, plays, plays + 1, plays + 1]
