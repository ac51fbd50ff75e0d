"""Batch time and state of windows that close, under a steady feed: after 100 windows, against 10.

Each batch brings one window's worth of events: 2,000, of 50 keys, over 10 seconds. The keys change
from one window to the next, so every session closes too. Each stream has a DISTINCT aggregate and a
percentile, and sessions have the default max_length, for which a key's last end is remembered. The
time is the worker's own. The state is the size of its live rows.
"""

from collections.abc import Iterator
from functools import partial
from statistics import median

from harness import Connection, value

from ..cases import Case, attempt, scaled
from ..report import Goal, Ratio
from ..run import Run
from ..workload import time_batch

GOAL = Goal(1.5, aim=1.1, at_most=True)
WINDOWS, EVENTS, KEYS = 100, 2000, 50
SAMPLED_WINDOWS = 10

FEED = """
    INSERT INTO e SELECT {window} * {keys} + i % {keys}, floor(random() * 100),
        timestamptz '2020-01-01' + ({window} + i::float8 / {events}) * interval '10 s'
    FROM generate_series(0, {events} - 1) i"""
AGGREGATES = "count(DISTINCT v), percentile_cont(0.9) WITHIN GROUP (ORDER BY v)"
SOURCES = {
    "tumble": "tumble(STREAMING INSERT e, ts, 10s)",
    "hop": "hop(STREAMING INSERT e, ts, 10s, 30s)",
    "session": "session(STREAMING INSERT e, ts, 10s) PARTITION BY k",
}
STATE_TABLES = r"SELECT oid::regclass::text FROM pg_class WHERE relname ~ '^state_\d+_\d+$'"


def measure(run: Run) -> Iterator[Ratio]:
    for name in SOURCES:
        goals = {f"{name}, {what}, late / early": GOAL for what in ("batch", "state")}
        yield from attempt(run, goals, partial(_take, run, name, list(goals)))


def _take(run: Run, name: str, labels: list[str], connection: Connection) -> list[Ratio]:
    # All events of a key lie in one period of 10 seconds, and so in each of its windows.
    case = Case(
        name,
        f"SELECT k, {AGGREGATES} FROM {SOURCES[name]} GROUP BY k, window_start "
        "EMIT AFTER WINDOW CLOSE",
        plain=f"SELECT k, {AGGREGATES} FROM e, generate_series(1, {3 if name == 'hop' else 1}) n "
        "GROUP BY k, n",
    )
    connection.execute("CREATE TABLE e (k int, v int, ts timestamptz)")
    case.create_stream(connection)

    times, sizes = [], []
    for window in range(WINDOWS + SAMPLED_WINDOWS):
        feed = FEED.format(window=window, keys=KEYS, events=scaled(run, EVENTS))
        times.append(time_batch(connection, partial(connection.execute, feed)))
        sizes.append(_live_state(connection) / 1024)
    case.check(connection, f"k < {WINDOWS * KEYS}")

    early, late = slice(SAMPLED_WINDOWS, 2 * SAMPLED_WINDOWS), slice(WINDOWS, None)
    return [
        Ratio(label, [median(figures[late])], [median(figures[early])], unit, GOAL)
        for label, figures, unit in zip(labels, (times, sizes), ("ms", "kB"))
    ]


def _live_state(connection: Connection) -> float:
    return sum(
        float(value(connection, f"SELECT coalesce(sum(pg_column_size(t)), 0) FROM {table} t"))
        for (table,) in connection.execute(STATE_TABLES).fetchall()
    )
