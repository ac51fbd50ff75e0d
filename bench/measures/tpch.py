"""REFRESH MATERIALIZED VIEW against the batch for a 0.1% change, for each TPC-H query.

The scale factor is 0.1. A change is one transaction that inserts, updates and deletes in equal
parts in all tables but nation and region. The batch's time is the worker's own. The view has no
index, and is refreshed with the server's default parallelism, without JIT. Like the batch, the
refresh does not wait for its commit to be flushed.
"""

import time
from collections.abc import Iterator
from statistics import geometric_mean

from harness import Connection

from .. import tpch
from ..report import Goal, Ratio
from ..run import Run
from ..workload import Query, time_batch

SCALE_FACTOR = 0.1
CHANGE = f"CALL tpch_change({0.001 / 3})"
WARM_UP_BATCHES = 3


def measure(run: Run) -> Iterator[Ratio]:
    ratios = []
    with run.cluster.create_database("tpch").connect() as connection:
        connection.execute("SET synchronous_commit = off")
        tpch.load(connection, SCALE_FACTOR * run.options.scale)
        connection.execute("VACUUM ANALYZE")
        for name, text in tpch.QUERIES.items():
            ratios.append(_measure_query(connection, run.options.rounds, Query(name, "*", text)))
            yield ratios[-1]
    yield Ratio(
        "geometric mean",
        [geometric_mean(times) for times in zip(*(ratio.figures for ratio in ratios))],
        [geometric_mean(times) for times in zip(*(ratio.baselines for ratio in ratios))],
        "ms", Goal(20, aim=100),
    )


def _measure_query(connection: Connection, rounds: int, query: Query) -> Ratio:
    query.create_stream(connection)
    connection.execute(f"CREATE MATERIALIZED VIEW refreshed AS {query.plain()} WITH NO DATA")
    batches, refreshes = [], []
    for round_number in range(-WARM_UP_BATCHES, rounds):
        batch = time_batch(connection, lambda: connection.execute(CHANGE))
        if round_number >= 0:
            batches.append(batch)
            start = time.perf_counter()
            connection.execute("REFRESH MATERIALIZED VIEW refreshed")
            refreshes.append((time.perf_counter() - start) * 1000)
    query.check(connection)
    connection.execute("DROP STREAM target; DROP MATERIALIZED VIEW refreshed")
    return Ratio(f"{query.name}, refresh / batch", refreshes, batches, "ms", Goal(4, aim=10))
