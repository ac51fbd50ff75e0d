"""Rate of readings under a rollup from an input stream that stores nothing, against storing them.

The readings and the rollup are those of the measure "rollup", and the rate is end to end. Here they
go into an input stream with retention = '0'. Its contender is the table with an index on time, and
no stream. The result is checked against a table of the same readings.
"""

import time
from collections.abc import Iterator
from functools import partial

from harness import Connection

from ..cases import attempt, scaled
from ..report import Goal, Ratio
from ..run import Run
from ..workload import sync
from .rollup import CASE, COMMITS, HOSTS, TABLE, WRITE

GOAL = Goal(1.2, aim=3)
INPUT, STORED = "input stream", "stored rows"
LABEL = f"{INPUT} / {STORED}"

INPUT_STREAM = """
    CREATE STREAM readings (ts timestamptz NOT NULL, host int, cpu float8) WITH (retention = '0')"""


def measure(run: Run) -> Iterator[Ratio]:
    yield from attempt(run, {LABEL: GOAL}, partial(_take, run))


def _take(run: Run, connection: Connection) -> list[Ratio]:
    rates: dict[str, list[float]] = {INPUT: [], STORED: []}
    rows = HOSTS * scaled(run, COMMITS)
    for contender in run.turns(list(rates)):
        timer = _time_input if contender == INPUT else _time_stored
        rates[contender].append(rows / timer(run, connection))
        connection.execute("DROP TABLE IF EXISTS readings, unstored CASCADE")
    return [Ratio(LABEL, rates[INPUT], rates[STORED], "rows/s", GOAL)]


def _time_stored(run: Run, connection: Connection) -> float:
    connection.execute(TABLE)
    connection.execute("CHECKPOINT")
    start = time.perf_counter()
    _write(run, connection)
    return time.perf_counter() - start


def _time_input(run: Run, connection: Connection) -> float:
    connection.execute(INPUT_STREAM)
    CASE.create_stream(connection)
    connection.execute("CHECKPOINT")
    start = time.perf_counter()
    _write(run, connection)
    sync(connection)
    seconds = time.perf_counter() - start

    connection.execute("ALTER STREAM readings RENAME TO unstored")
    connection.execute(TABLE)
    _write(run, connection)
    CASE.check(connection)
    return seconds


def _write(run: Run, connection: Connection) -> None:
    """Commit the readings, which are the same in each call."""
    connection.execute("SELECT setseed(0)")
    for commit in range(scaled(run, COMMITS)):
        connection.execute(WRITE, [commit, HOSTS])
