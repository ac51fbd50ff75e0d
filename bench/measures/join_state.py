"""How the state of joins by time grows: with the input, and under retention with time.

A LATERAL subquery finds each trade's latest quote among 1,000 or 10,000 of each; its state should
be linear. Under a retention of 2 s, a time-bounded join and an ASOF JOIN get a row for each of 500
keys, on both sides, ten times a second. The live rows of their state should be as large after 16 s
as after 4 s. Sizes do not vary, so there is one round.
"""

import re
import time
from collections.abc import Iterator
from functools import partial

from harness import Connection, value

from ..cases import Case, attempt, scaled, state_bytes
from ..report import Goal, Ratio
from ..run import Run
from ..workload import in_schema, pause, sync

LINEAR = Goal(12, aim=10, at_most=True)
BOUNDED = Goal(1.5, aim=1.1, at_most=True)
ROWS, KEYS = 1000, 500
EARLY_SECONDS, LATE_SECONDS, WAVES_PER_SECOND = 4, 16, 10

TABLES = """
    CREATE TABLE quotes (id serial, k int, ts timestamptz);
    CREATE TABLE trades (id serial, k int, ts timestamptz);
    CREATE INDEX ON quotes (k, ts);
    CREATE INDEX ON trades (k, ts)"""
BOTH = "INSERT INTO quotes (k, ts) {rows}; INSERT INTO trades (k, ts) {rows}"
HISTORY = "SELECT i % 2, date '2026-01-01' + i * interval '1 s' FROM generate_series(1, {}) i"
WAVE = "SELECT generate_series(1, {}), now()"
COLUMNS = "SELECT t.id, t.ts, q.id AS quote"
EVENTS = f"{COLUMNS} FROM STREAMING INSERT trades t {{join}} STREAMING INSERT quotes q ON t.k = q.k"

LATERAL = Case(
    "LATERAL ... LIMIT 1, 10x / 1x the rows",
    f"{COLUMNS} FROM STREAMING trades t, LATERAL (SELECT id FROM STREAMING quotes "
    "WHERE k = t.k AND ts <= t.ts ORDER BY ts DESC LIMIT 1) q",
)
RETAINED = [
    Case(
        f"time-bounded join, after {LATE_SECONDS} s / {EARLY_SECONDS} s",
        EVENTS.format(join="JOIN") + " AND date_diff_within(200ms, t.ts, q.ts)",
        plain=f"{COLUMNS} FROM trades t JOIN quotes q ON t.k = q.k "
        "AND q.ts BETWEEN t.ts - interval '200 ms' AND t.ts + interval '200 ms'",
    ),
    Case(
        f"ASOF JOIN, after {LATE_SECONDS} s / {EARLY_SECONDS} s",
        EVENTS.format(join="ASOF JOIN") + " AND t.ts >= q.ts",
        plain=LATERAL.plain_query,
    ),
]


def measure(run: Run) -> Iterator[Ratio]:
    yield from attempt(run, {LATERAL.name: LINEAR}, partial(_take_lateral, run))
    yield from attempt(run, {case.name: BOUNDED for case in RETAINED}, partial(_take_retained, run))


def _take_lateral(run: Run, connection: Connection) -> list[Ratio]:
    sizes = []
    for rows in scaled(run, ROWS), 10 * scaled(run, ROWS):
        with in_schema(connection, f"of {rows}"):
            connection.execute(TABLES)
            LATERAL.create_stream(connection)
            connection.execute(BOTH.format(rows=HISTORY.format(rows)))
            sync(connection)
            LATERAL.check(connection)
            sizes.append(state_bytes(connection) / 1024)
    return [Ratio(LATERAL.name, sizes[1:], sizes[:1], "kB", LINEAR)]


def _take_retained(run: Run, connection: Connection) -> list[Ratio]:
    sizes: dict[Case, list[float]] = {case: [] for case in RETAINED}
    connection.execute(TABLES)
    for case in RETAINED:
        with in_schema(connection, case.name):
            case.create_stream(connection, "WITH (retention = '2 s', time_column = ts)")

    for seconds in EARLY_SECONDS, LATE_SECONDS - EARLY_SECONDS:
        start = time.monotonic()
        for wave in range(seconds * WAVES_PER_SECOND):
            time.sleep(max(0, start + wave / WAVES_PER_SECOND - time.monotonic()))
            connection.execute(BOTH.format(rows=WAVE.format(scaled(run, KEYS))))
        connection.execute("SELECT streamext.sync(NULL, '10 min')")
        for case in RETAINED:
            with in_schema(connection, case.name):
                sizes[case].append(_live_state_bytes(connection) / 1024)

    # Nothing expires from a paused stream.
    for case in RETAINED:
        with in_schema(connection, case.name):
            pause(connection)
    for case in RETAINED:
        with in_schema(connection, case.name):
            case.check(connection, "ts >= (SELECT min(ts) FROM target)")
    return [Ratio(case.name, size[1:], size[:1], "kB", BOUNDED) for case, size in sizes.items()]


def _live_state_bytes(connection: Connection) -> float:
    """The files' sizes would depend on when autovacuum runs."""
    plan = "\n".join(line for (line,) in connection.execute("EXPLAIN STREAM target"))
    return float(sum(
        value(connection, f"SELECT coalesce(sum(pg_column_size(ROW(s.*))), 0) FROM {table} s")
        for table in set(re.findall(r"streamext_internal\.state_\w+", plan))
    ))
