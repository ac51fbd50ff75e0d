"""REFRESH MATERIALIZED VIEW against the batch for a 0.1% change, on TPC-H at scale factor 0.1.

A change is one transaction that inserts, updates and deletes in equal parts in all tables but
nation and region. Both contenders are timed at the client: the refresh, and for the stream from the
change's COMMIT until sync() returns. That includes waking the worker, whose own time is given too.
The view has no index, and is refreshed with the server's default parallelism, without JIT. Neither
waits for its commit to be flushed.
"""

import time
from collections.abc import Iterator

from harness import Connection

from .. import tpch
from ..cases import time_statement
from ..report import Goal, Ratio, mean_ratio
from ..run import Run
from ..workload import Query, sync, time_batch

SCALE_FACTOR = 0.1
CHANGE = f"CALL tpch_change({0.001 / 3})"
WARM_UP_BATCHES = 3
MEAN_GOAL, QUERY_GOAL = Goal(20, aim=100), Goal(4, aim=10)
CLOCKS = "commit to sync", "worker's time"


def measure(run: Run) -> Iterator[Ratio]:
    ratios = []
    with run.cluster.create_database("tpch").connect() as connection:
        connection.execute("SET synchronous_commit = off")
        tpch.load(connection, SCALE_FACTOR * run.options.scale)
        connection.execute("VACUUM ANALYZE")
        for name, text in tpch.QUERIES.items():
            ratios.append(_measure_query(connection, run.options.rounds, Query(name, "*", text)))
    for clock, of_queries in zip(CLOCKS, zip(*ratios)):
        yield from of_queries
        yield mean_ratio(f"geometric mean, refresh / {clock}", of_queries, MEAN_GOAL)


def _measure_query(connection: Connection, rounds: int, query: Query) -> list[Ratio]:
    """One ratio for each of the clocks."""
    delays: list[float] = []
    batches, refreshes = [], []

    def change() -> None:
        with connection.transaction():
            connection.execute(CHANGE)
            start = time.perf_counter()
        sync(connection)
        delays.append((time.perf_counter() - start) * 1000)

    query.create_stream(connection)
    connection.execute(f"CREATE MATERIALIZED VIEW refreshed AS {query.plain()} WITH NO DATA")
    for round_number in range(-WARM_UP_BATCHES, rounds):
        batches.append(time_batch(connection, change))
        if round_number >= 0:
            refreshes.append(time_statement(connection, "REFRESH MATERIALIZED VIEW refreshed"))
    query.check(connection)
    connection.execute("DROP STREAM target; DROP MATERIALIZED VIEW refreshed")
    return [
        Ratio(f"{query.name}, refresh / {clock}", refreshes, times[-rounds:], "ms", QUERY_GOAL)
        for clock, times in zip(CLOCKS, (delays, batches))
    ]
