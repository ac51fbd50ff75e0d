"""Cost of a batch of 5,000 scattered updates of a stream, at 1M rows against 100,000.

The stream copies a table. In mars3 it is sorted by a hash of the key, so the updated rows lie in
all of its groups. The time is the worker's, for its batch.
"""

from collections.abc import Iterator

from harness import Connection, value

from ..cases import Case, scaled
from ..report import Goal, Ratio
from ..run import Run
from ..workload import sync

GOAL = Goal(3, at_most=True)
SMALL, LARGE = 100_000, 1_000_000
UPDATES = 5000
STORAGE = {"mars3": "USING mars3 ORDER BY k", "heap": ""}
CASE = Case("scattered updates", "SELECT * FROM STREAMING t")


def measure(run: Run) -> Iterator[Ratio]:
    for method, clauses in STORAGE.items():
        times: dict[int, list[float]] = {SMALL: [], LARGE: []}
        for rows in run.turns(list(times)):
            with run.cluster.create_database("turn").connect() as connection:
                times[rows].append(
                    _time_batch(connection, clauses, scaled(run, rows), scaled(run, UPDATES))
                )
            run.cluster.drop_database("turn")
        yield Ratio(
            f"{method}, 1M rows / 100,000", times[LARGE], times[SMALL], "ms",
            GOAL if method == "mars3" else None,
        )


def _time_batch(connection: Connection, clauses: str, rows: int, updates: int) -> float:
    connection.execute(f"""
        CREATE TABLE t (id int PRIMARY KEY, k int, v int, n text);
        INSERT INTO t SELECT i, hashint4(i), i, md5(i::text) FROM generate_series(1, {rows}) i""")
    CASE.create_stream(connection, clauses)
    connection.execute(f"UPDATE t SET v = v + 1 WHERE id <= {updates}")
    sync(connection)
    taken = value(connection, "SELECT last_batch_time FROM streamext.stat_streams")
    CASE.check(connection)
    return float(taken.total_seconds() * 1000)
