"""Time to apply a 1M-row backlog, against the plain query over just those rows.

The backlog is written in 1,000-row commits while the stream is paused, and timed from RESUME until
sync() returns. The plain query runs serially and fills an empty, indexed copy of the target.
The decoder, like the trigger, has filled the log meanwhile; P2 shows how fast it is.
"""

import time
from collections.abc import Iterator
from itertools import product

from harness import Connection, Database

from ..contenders import CAPTURES, Stream, allow_logical_capture
from ..report import Goal, Ratio
from ..run import Run
from ..workload import AGG, FILTER, JOIN_AGG, LOOKUP, Query, Tables, sync

GOAL = Goal(1.5, aim=0.5, at_most=True)
BACKLOG_ROWS = 1_000_000
ROWS_PER_COMMIT = 1000
CLIENTS = 2


def measure(run: Run) -> Iterator[Ratio]:
    allow_logical_capture(run.cluster)
    tables = Tables(run.options.scale)
    template = tables.create(run.cluster, "tables")
    for capture, query in product(CAPTURES, (FILTER, LOOKUP, AGG, JOIN_AGG)):
        contender = Stream(query, capture)
        stream: list[float] = []
        plain: list[float] = []
        for round_number in range(run.options.rounds):
            with run.copy_of(template) as database, database.connect() as connection:
                contender.prepare(connection)
                _write_backlog(database, tables)
                if round_number % 2 == 0:
                    stream.append(_time_stream(connection))
                    plain.append(_time_plain(connection, query))
                else:
                    plain.append(_time_plain(connection, query))
                    stream.append(_time_stream(connection))
                query.check(connection)
        yield Ratio(f"{contender.name} / plain query", stream, plain, "ms", GOAL)


def _write_backlog(database: Database, tables: Tables) -> None:
    """Leave the new rows both pending for the stream and in the table "backlog"."""
    commits = round(BACKLOG_ROWS * tables.scale / ROWS_PER_COMMIT / CLIENTS)
    database.psql("ALTER STREAM target PAUSE; ALTER TABLE ev SET (autovacuum_enabled = off);")
    tables.write(database, ROWS_PER_COMMIT, f"-c{CLIENTS}", f"-t{commits}")
    database.psql(f"""
        CREATE UNLOGGED TABLE backlog AS SELECT * FROM ev WHERE id > {tables.events};
        VACUUM ANALYZE backlog;
        CREATE TABLE target_copy (LIKE target INCLUDING ALL) WITH (autovacuum_enabled = off);
    """)


def _time_stream(connection: Connection) -> float:
    start = time.perf_counter()
    connection.execute("ALTER STREAM target RESUME")
    sync(connection)
    return (time.perf_counter() - start) * 1000


def _time_plain(connection: Connection, query: Query) -> float:
    # INSERT never gets a parallel plan.
    start = time.perf_counter()
    connection.execute(f"INSERT INTO target_copy {query.plain(ev='backlog')}")
    return (time.perf_counter() - start) * 1000
