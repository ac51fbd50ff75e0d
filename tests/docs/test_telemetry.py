"""The example of docs/telemetry.md, run from the page's own text."""

import re
from pathlib import Path

from harness import value
from support.waiting import wait_for

PAGE = Path(__file__).parents[2] / "docs" / "telemetry.md"
STEP = re.compile(r"```sql\n(.*?)```\n(?:```text\n(.*?)```\n)?", re.DOTALL)


def lines(text):
    return [line.rstrip() for line in text.strip("\n").splitlines()]


def test_example(db, conn):
    steps = STEP.findall(PAGE.read_text())
    assert sum(bool(shown) for _, shown in steps) == 6
    for statements, shown in steps:
        if shown:
            wait_for(conn, "SELECT count(*) = 0 FROM readings WHERE vehicle = 'van'")
        printed = db.psql(statements, "-q", "-Pfooter=off")
        if shown:
            assert lines(printed) == lines(shown)

    # The consumer, called again, repeats nothing.
    conn.execute("CALL send_alerts()")
    assert value(conn, "SELECT count(*) FROM alerts") == 1

    # As if the months passed, only the hours, the positions and the list of sessions stay.
    db.psql("DELETE FROM readings; SELECT streamext.sync()")
    kept = "TABLE per_hour ORDER BY 1, 2; TABLE speeding; SELECT count(*) FROM last_position"
    before = db.psql(kept)
    db.psql("ALTER STREAM per_minute SET (retention = '1 hour'); SELECT streamext.sync()")
    assert db.psql(kept) == before
    assert db.psql("SELECT sum(readings) FROM per_minute") == "1\n"
