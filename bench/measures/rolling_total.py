"""A total over the last 90 days: its state, its refill, and the WAL of an idle minute.

The table e(id bigint primary key, k int, amount int, ts timestamptz) has 500,000 rows of 1,000
keys, in time order. They are spread over the last year, or all lie within the 90 days. REFRESH
STREAM is held against REFRESH MATERIALIZED VIEW, which gets the server's default parallelism. Sizes
include indexes. No row leaves the 90 days during the measure. The idle minute counts the WAL
records that belong to a transaction or touch a relation of the database, against one record.
"""

import time
from collections.abc import Iterator
from functools import partial

from harness import Connection, value

from ..cases import Case, attempt, scaled, state_bytes, time_statement
from ..report import Goal, Ratio
from ..run import Run
from ..workload import sync

ROWS, KEYS = 500_000, 1000
IDLE_SECONDS = 60
REFILL_GOAL = Goal(3, at_most=True)
STATE_GOAL = Goal(0.3, at_most=True)
IDLE_GOAL = Goal(0, at_most=True)
IDLE_LABEL = "idle minute, WAL records"

# The rows within a day of the window's start are moved two days back.
TABLE = """
    CREATE TABLE e (id bigint PRIMARY KEY, k int, amount int, ts timestamptz);
    INSERT INTO e SELECT i, floor(random() * {keys}), floor(random() * 1000),
        now() - (age + (age BETWEEN 89 AND 91)::int * 2) * interval '24 h'
    FROM generate_series(1, {rows}) i,
        LATERAL (SELECT ({rows} - i + random() / 2) * {days} / {rows}) a (age)"""
TOTAL = Case(
    "90-day total",
    "SELECT k, sum(amount) FROM STREAMING e WHERE ts > now() - interval '90 days' GROUP BY k",
)
SPREADS = {"rows of a year": 365, "rows of 88 days": 88}


def measure(run: Run) -> Iterator[Ratio]:
    for spread, days in SPREADS.items():
        goals = {f"{spread}, refill / view": REFILL_GOAL, f"{spread}, state / table": STATE_GOAL}
        yield from attempt(run, goals, partial(_refill, run, days, list(goals)))
    yield from attempt(run, {IDLE_LABEL: IDLE_GOAL}, partial(_idle, run))


def _create(run: Run, connection: Connection, days: int) -> None:
    connection.execute(TABLE.format(rows=scaled(run, ROWS), keys=scaled(run, KEYS), days=days))
    connection.execute("VACUUM ANALYZE e")
    TOTAL.create_stream(connection)


def _refill(run: Run, days: int, labels: list[str], connection: Connection) -> list[Ratio]:
    _create(run, connection, days)
    connection.execute(f"CREATE MATERIALIZED VIEW refreshed AS {TOTAL.plain_query}")
    statements = {"stream": "REFRESH STREAM target", "view": "REFRESH MATERIALIZED VIEW refreshed"}
    times = run.take_turns(
        list(statements), lambda kind: time_statement(connection, statements[kind])
    )
    TOTAL.check(connection)

    table = value(connection, "SELECT pg_total_relation_size('e')")
    return [
        Ratio(labels[0], times["stream"], times["view"], "ms", REFILL_GOAL),
        Ratio(labels[1], [state_bytes(connection) / 2 ** 20], [table / 2 ** 20], "MB", STATE_GOAL),
    ]


def _idle(run: Run, connection: Connection) -> list[Ratio]:
    _create(run, connection, SPREADS["rows of a year"])
    connection.execute("CREATE EXTENSION pg_walinspect")
    sync(connection)

    # This leaves autovacuum nothing to do, and the next reader no page to prune.
    connection.execute("VACUUM ANALYZE")
    connection.execute("VACUUM")
    start = value(connection, "SELECT pg_current_wal_insert_lsn()::text")
    time.sleep(IDLE_SECONDS * min(1, run.options.scale))
    end = value(connection, "SELECT pg_current_wal_insert_lsn()::text")
    TOTAL.check(connection)

    # A later commit flushes the records up to the end.
    connection.execute("CREATE TABLE flushed ()")
    records = 0 if start == end else value(connection, f"""
        SELECT count(*) FROM pg_get_wal_records_info('{start}', '{end}')
        WHERE xid <> '0' OR block_ref LIKE
            '%/' || (SELECT oid FROM pg_database WHERE datname = current_database()) || '/%'""")
    return [Ratio(IDLE_LABEL, [records], [1], "records", IDLE_GOAL)]
