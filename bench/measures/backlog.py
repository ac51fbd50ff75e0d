"""Time to apply a 1M-row backlog, against the plain query over just those rows.

The backlog is written in 1,000-row commits, with a paused stream for each round, and timed from
RESUME until sync() returns. The plain query runs serially and fills an empty, indexed copy of the
target. The decoder, like the trigger, has filled the log meanwhile; bulk_commits times that.
"""

import time
from collections.abc import Iterator
from itertools import product

from harness import Connection, Database, value

from ..contenders import Stream
from ..report import Goal, Ratio
from ..run import Run
from ..workload import (
    AGG, FILTER, JOIN_AGG, LOOKUP, Query, Tables, digest, in_schema, pause, resume,
)

GOAL = Goal(1.5, aim=0.5, at_most=True)
BACKLOG_ROWS = 1_000_000
ROWS_PER_COMMIT = 1000
CLIENTS = 2

# Queries that read about the same columns share a backlog.
PAIRS = [(FILTER, LOOKUP), (AGG, JOIN_AGG)]

DECODER_IS_BEHIND = """
    SELECT EXISTS (SELECT FROM pg_replication_slots WHERE database = current_database()
        AND pg_current_wal_lsn() - confirmed_flush_lsn > 1024 * 1024)"""


def measure(run: Run) -> Iterator[Ratio]:
    # Vacuum of one round's target would run during the next.
    run.cluster.restart(settings={"autovacuum": "off"})
    run.allow_captures()
    tables = Tables(run.options.scale)
    template = tables.create(run.cluster, "tables")
    for capture, queries in product(run.options.captures, PAIRS):
        streams = [Stream(query, capture) for query in queries]
        with run.copy_of(template) as database, database.connect() as connection:
            for stream, round_number in product(streams, range(run.options.rounds)):
                with in_schema(connection, f"{stream.query.name} {round_number}"):
                    stream.prepare(connection)
                    pause(connection)
            _write_backlog(database, tables)
            for stream in streams:
                yield _measure_stream(connection, stream, run.options.rounds)


def _write_backlog(database: Database, tables: Tables) -> None:
    """Leave the new rows both pending for the streams and in the table "backlog"."""
    commits = round(BACKLOG_ROWS * tables.scale / ROWS_PER_COMMIT / CLIENTS)
    tables.write(database, ROWS_PER_COMMIT, f"-c{CLIENTS}", f"-t{commits}")
    database.psql(f"""
        CREATE UNLOGGED TABLE backlog AS SELECT * FROM ev WHERE id > {tables.events};
        VACUUM ANALYZE backlog;
    """)


def _measure_stream(connection: Connection, stream: Stream, rounds: int) -> Ratio:
    expected = digest(connection, stream.query.plain())
    applied, plain = [], []
    for round_number in range(rounds):
        with in_schema(connection, f"{stream.query.name} {round_number}"):
            if round_number % 2 == 0:
                applied.append(_time_stream(connection))
                plain.append(_time_plain(connection, stream.query))
            else:
                plain.append(_time_plain(connection, stream.query))
                applied.append(_time_stream(connection))
            stream.query.check(connection, expected)
            connection.execute("DROP STREAM target")
    return Ratio(f"{stream.name} / plain query", applied, plain, "ms", GOAL)


def _wait_for_decoder(connection: Connection) -> None:
    """It reads all WAL, so it would still be busy with what the last contender wrote."""
    while value(connection, DECODER_IS_BEHIND):
        time.sleep(0.02)


def _time_stream(connection: Connection) -> float:
    _wait_for_decoder(connection)
    start = time.perf_counter()
    resume(connection)
    return (time.perf_counter() - start) * 1000


def _time_plain(connection: Connection, query: Query) -> float:
    connection.execute("CREATE TABLE target_copy (LIKE target INCLUDING ALL)")
    _wait_for_decoder(connection)
    # INSERT never gets a parallel plan.
    start = time.perf_counter()
    connection.execute(f"INSERT INTO target_copy {query.plain(ev='backlog')}")
    elapsed = (time.perf_counter() - start) * 1000
    connection.execute("DROP TABLE target_copy")
    return elapsed
