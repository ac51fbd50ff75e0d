"""Write rate and latency in the fifth minute of an open snapshot, against the first.

Another connection holds the snapshot. Both agg and join-agg follow the table. A round is the load
of single_row_commits on a database with no stream, the same with the streams, and the load of
latency: 12 s by default, so five rounds are a minute. Other options make the "minute" that much
longer or shorter. The three in between have 1,000 commits/s.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from harness import Connection, Database, value

from ..latency import COMMITS_PER_SECOND, median_and_p99
from ..report import Goal, Ratio
from ..run import Run
from ..workload import AGG, JOIN_AGG, Tables, in_schema

RATE_GOAL = Goal(0.7, aim=0.95)
DELAY_GOAL = Goal(3, aim=1.2, at_most=True)
EVENTS = "SELECT count(*) FROM ev"


@dataclass
class Minute:
    shares: list[float] = field(default_factory=list)  # of the rate with no stream
    medians: list[float] = field(default_factory=list)
    tails: list[float] = field(default_factory=list)


def measure(run: Run) -> Iterator[Ratio]:
    tables = Tables(run.options.scale)
    database, bare = (tables.create(run.cluster, name) for name in ("streams", "bare"))
    length = 4 * run.options.seconds * run.options.rounds
    with database.connect() as connection, database.connect() as holder:
        AGG.create_stream(connection)
        with in_schema(connection, "joined"):
            JOIN_AGG.create_stream(connection)
        connection.execute("CHECKPOINT")

        holder.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        held = value(holder, EVENTS)
        first = _measure_minute(run, tables, database, bare, connection)
        tables.write(database, 1, "-c4", f"-R{COMMITS_PER_SECOND}", f"-T{3 * length}")
        fifth = _measure_minute(run, tables, database, bare, connection)
        if value(holder, EVENTS) != held:
            raise RuntimeError("the snapshot was not held")
        AGG.check(holder)

        AGG.check(connection)
        with in_schema(connection, "joined"):
            JOIN_AGG.check(connection)

    periods = f"fifth / first {length} s"
    yield Ratio(f"write rate, {periods}", fifth.shares, first.shares, "of no stream", RATE_GOAL)
    yield Ratio(f"median latency, {periods}", fifth.medians, first.medians, "ms", DELAY_GOAL)
    yield Ratio(f"p99 latency, {periods}", fifth.tails, first.tails, "ms", DELAY_GOAL)


def _measure_minute(
    run: Run, tables: Tables, database: Database, bare: Database, connection: Connection
) -> Minute:
    minute = Minute()
    load = ["-c4", f"-T{run.options.seconds}"]
    for _ in range(run.options.rounds):
        start = time.perf_counter()
        rate = tables.write(bare, 1, *load).transactions / (time.perf_counter() - start)

        start = time.perf_counter()
        rows = tables.write(database, 1, *load).transactions
        connection.execute("SELECT streamext.sync(NULL, '10 min')")
        minute.shares.append(rows / (time.perf_counter() - start) / rate)

        median, tail = median_and_p99(database, connection, tables, 2 * run.options.seconds)
        minute.medians.append(median)
        minute.tails.append(tail)
    connection.execute("SELECT streamext.sync(NULL, '10 min')")
    return minute
