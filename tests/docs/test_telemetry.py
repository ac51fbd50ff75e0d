"""The example of docs/telemetry.md, run from the page's own text."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "telemetry.md"
STEP = re.compile(r"```sql\n(.*?)```\n(?:```text\n(.*?)```\n)?", re.DOTALL)


def lines(text):
    return [line.rstrip() for line in text.strip("\n").splitlines()]


def test_example(db):
    steps = STEP.findall(PAGE.read_text())
    assert sum(bool(shown) for _, shown in steps) == 5
    for statements, shown in steps:
        printed = db.psql(statements, "-q", "-Pfooter=off")
        if shown:
            assert lines(printed) == lines(shown)

    # As if the months passed, only the hours, the positions and the list of sessions stay.
    kept = "TABLE per_hour ORDER BY 1, 2; TABLE speeding; SELECT count(*) FROM last_position"
    before = db.psql(kept)
    db.psql("""
        ALTER STREAM per_minute SET (retention = '1 hour');
        ALTER STREAM recent_speeding SET (retention = '1 hour');
        DELETE FROM readings; SELECT streamext.sync()""")
    assert db.psql(kept) == before
    state_tables = db.psql("""
        SELECT 'TABLE ' || c.oid::regclass || ';' FROM pg_class c, streamext_internal.stream s
        WHERE s.target::text IN ('per_minute', 'recent_speeding') AND c.relkind = 'r'
            AND c.relname ^@ ('state_' || s.id || '_')""")
    assert state_tables
    assert db.psql(f"TABLE per_minute; TABLE recent_speeding; {state_tables}") == ""
