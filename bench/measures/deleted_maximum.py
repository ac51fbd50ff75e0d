"""Time of the batch that deletes a group's maximum: a group of 1M rows against one of 10.

Both groups are in one table, under one stream. The time is the worker's own.
"""

from collections.abc import Iterator
from statistics import median

from harness import Connection

from ..report import Goal, Ratio
from ..run import Run
from ..workload import Query, sync, time_batch

QUERY = Query("max", "*", "SELECT k, max(amount) FROM {ev} GROUP BY k")
BATCHES_PER_TURN = 50


def measure(run: Run) -> Iterator[Ratio]:
    small, large = sizes = 10, round(1_000_000 * run.options.scale)
    with run.cluster.create_database("extreme").connect() as connection:
        connection.execute("CREATE TABLE ev (k int, amount int, PRIMARY KEY (k, amount))")
        for size in sizes:
            connection.execute(f"INSERT INTO ev SELECT {size}, generate_series(1, {size})")
        QUERY.create_stream(connection)
        times = run.take_turns(
            sizes,
            lambda size: median(_time_deletion(connection, size) for _ in range(BATCHES_PER_TURN)),
        )
        QUERY.check(connection)
    yield Ratio("large / small group", times[large], times[small], "ms", Goal(1.5, 1.1, True))


def _time_deletion(connection: Connection, size: int) -> float:
    delete = f"DELETE FROM ev WHERE k = {size} AND amount = {size}"
    elapsed = time_batch(connection, lambda: connection.execute(delete))
    connection.execute(f"INSERT INTO ev VALUES ({size}, {size})")
    sync(connection)
    return elapsed
