"""Time to create streams with many parts, or to refuse those that the server cannot hold.

3,000 partitions are compared with 1,000. The most that a stream may declare, 10,000, exceed a
default lock table, and GROUP BY CUBE of 12 expressions has 4,096 grouping sets. Each of those is
tried once. It must be created, or else refused within a second by an error that states a limit.
"""

import time
from collections.abc import Iterator
from functools import partial

from psycopg import errors

from harness import Connection

from ..cases import LIMITS, Case, attempt, scaled, time_statement
from ..report import Goal, Ratio
from ..run import Run
from ..workload import sync

THREEFOLD, THREEFOLD_GOAL = "3,000 partitions / 1,000", Goal(4, aim=3, at_most=True)
AT_ONCE = Goal(1, at_most=True)
TABLE = "CREATE TABLE e (id int PRIMARY KEY); INSERT INTO e VALUES (0)"
PARTITIONED = "PARTITION BY RANGE (id) (START (0) END ({}) EVERY (1))"
COPY = "SELECT id FROM STREAMING e"
KEYS = ", ".join(f"id % {modulus}" for modulus in range(2, 14))
CUBE = Case("CUBE of 12 expressions", f"SELECT count(*) FROM STREAMING e GROUP BY CUBE ({KEYS})")


def measure(run: Run) -> Iterator[Ratio]:
    yield from attempt(run, {THREEFOLD: THREEFOLD_GOAL}, partial(_take_partitions, run))
    most = Case("10,000 partitions", COPY), PARTITIONED.format(min(scaled(run, 10_000), 10_000))
    for case, clauses in most, (CUBE, ""):
        yield from attempt(run, {case.name: AT_ONCE}, partial(_create_or_refuse, case, clauses))


def _take_partitions(run: Run, connection: Connection) -> list[Ratio]:
    few, many = scaled(run, 1000), scaled(run, 3000)
    times: dict[int, list[float]] = {few: [], many: []}
    connection.execute(TABLE)
    # Dropping so many partitions takes more locks than creating them, so each stream stays.
    for turn, count in enumerate(run.turns([few, many])):
        connection.execute(f"CREATE SCHEMA turn{turn}; SET search_path = turn{turn}, public")
        create = f"CREATE STREAM target AS ({COPY}) {PARTITIONED.format(count)}"
        times[count].append(time_statement(connection, create))
        Case(THREEFOLD, COPY).check(connection)
    return [Ratio(THREEFOLD, times[many], times[few], "ms", THREEFOLD_GOAL)]


def _create_or_refuse(case: Case, clauses: str, connection: Connection) -> list[Ratio]:
    connection.execute(TABLE)
    start = time.perf_counter()
    try:
        case.create_stream(connection, clauses)
    except (*LIMITS, errors.FeatureNotSupported, errors.StatementTooComplex) as error:
        if isinstance(error, errors.QueryCanceled) or "out of shared memory" in str(error):
            raise
        seconds = time.perf_counter() - start
        return [Ratio(f"{case.name}, refused / 1 s", [1000 * seconds], [1000], "ms", AT_ONCE)]
    seconds = time.perf_counter() - start
    connection.execute("INSERT INTO e VALUES (1)")
    sync(connection)
    case.check(connection)
    return [Ratio(f"{case.name}, created / 1 s", [1000 * seconds], [1000], "ms")]
