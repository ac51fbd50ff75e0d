"""Transaction IDs and WAL for each commit of a writer, whose table has 100 streams or subscribers.

The writer commits one row 100 times a second. The figures are the whole server's, the writer's
own included, until all streams and subscribers have the rows. The subscribers follow one stream.
"""

import select
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from time import monotonic

from psycopg import errors, pq

from harness import Connection, value

from ..cases import Case, attempt, scaled
from ..pgbench import pgbench
from ..report import Goal, Ratio
from ..run import Run
from ..workload import in_schema

ID_GOAL = Goal(3, aim=2, at_most=True)
WAL_GOAL = Goal(0.8, at_most=True)
OF_STREAMS = "IDs for a commit, 100 streams"
OF_SUBSCRIBERS = "IDs for a commit, 100 subscribers"
OF_UNMATCHED = "kB of WAL for a commit that 100 streams filter out"
FOLLOWERS = 100

TABLE = "CREATE TABLE t (id serial PRIMARY KEY, k int, v int); INSERT INTO t (k, v) VALUES (2, 1)"
WRITE = "INSERT INTO t (k, v) VALUES (1, 1)"
COUNTERS = """
    SELECT pg_snapshot_xmax(pg_current_snapshot())::text::float8,
        (pg_current_wal_insert_lsn() - '0/0')::float8 / 1000"""


@dataclass
class Usage:
    """One figure of each kind for a round."""

    commits: list[float] = field(default_factory=list)
    ids: list[float] = field(default_factory=list)
    wal: list[float] = field(default_factory=list)


class Subscribers:
    """Clients of a stream of ids. Each adds up the ids that it has been sent."""

    def __init__(self, connections: list[Connection]) -> None:
        self.sums = {connection.pgconn: 0 for connection in connections}
        for client in self.sums:
            client.send_query(b"SUBSCRIBE target")
            result = client.get_result()
            if result is None or result.status != pq.ExecStatus.COPY_OUT:
                raise RuntimeError(f"SUBSCRIBE failed: {client.error_message!r}")

    def read(self) -> None:
        """Take what has come, waiting briefly for something to."""
        ready = select.select([client.socket for client in self.sums], [], [], 0.05)[0]
        for client in self.sums:
            if client.socket in ready:
                client.consume_input()
            while (line := client.get_copy_data(1))[0] > 0:
                _, delta, row = map(int, bytes(line[1]).split())
                self.sums[client] += delta * row

    def read_until(self, total: int, seconds: int) -> None:
        deadline = monotonic() + seconds
        while any(held != total for held in self.sums.values()):
            if max(self.sums.values()) > total:
                raise RuntimeError("a subscriber was sent rows that the table lacks")
            if monotonic() > deadline:
                raise errors.QueryCanceled("the subscribers did not catch up")
            self.read()


def measure(run: Run) -> Iterator[Ratio]:
    run.cluster.restart(settings={"max_connections": 100 + scaled(run, FOLLOWERS)})
    yield from attempt(run, {OF_STREAMS: ID_GOAL}, partial(_take_streams, run))
    yield from attempt(run, {OF_SUBSCRIBERS: ID_GOAL}, partial(_take_subscribers, run))
    yield from attempt(run, {OF_UNMATCHED: WAL_GOAL}, partial(_take_unmatched, run))


def _take_streams(run: Run, connection: Connection) -> list[Ratio]:
    usage = _write_under_streams(run, connection, "true")
    return [Ratio(OF_STREAMS, usage.ids, usage.commits, "IDs / commits", ID_GOAL)]


def _take_unmatched(run: Run, connection: Connection) -> list[Ratio]:
    usage = _write_under_streams(run, connection, "k = 2")
    return [Ratio(OF_UNMATCHED, usage.wal, usage.commits, "kB / commits", WAL_GOAL)]


def _take_subscribers(run: Run, connection: Connection) -> list[Ratio]:
    database = run.cluster.database(connection.info.dbname)
    connection.execute(f"{TABLE}; CREATE STREAM target AS SELECT id FROM STREAMING t")
    with ExitStack() as stack:
        subscribers = Subscribers([
            stack.enter_context(closing(database.connect())) for _ in range(scaled(run, FOLLOWERS))
        ])

        def catch_up() -> None:
            subscribers.read_until(value(connection, "SELECT sum(id) FROM t"), run.options.timeout)

        catch_up()
        usage = _write(run, connection, catch_up, subscribers.read)
    return [Ratio(OF_SUBSCRIBERS, usage.ids, usage.commits, "IDs / commits", ID_GOAL)]


def _write_under_streams(run: Run, connection: Connection, condition: str) -> Usage:
    cases = [
        Case(f"stream {n}", f"SELECT k, sum(v + {n}) FROM STREAMING t WHERE {condition} GROUP BY k")
        for n in range(scaled(run, FOLLOWERS))
    ]
    connection.execute(TABLE)
    for case in cases:
        with in_schema(connection, case.name):
            case.create_stream(connection)
    usage = _write(run, connection, lambda: connection.execute("SELECT streamext.sync()"), None)
    for case in cases:
        with in_schema(connection, case.name):
            case.check(connection)
    return usage


def _write(
    run: Run, connection: Connection, catch_up: Callable[[], object],
    meanwhile: Callable[[], None] | None,
) -> Usage:
    database = run.cluster.database(connection.info.dbname)
    usage = Usage()
    for _ in range(run.options.rounds):
        ((first_id, first_wal),) = connection.execute(COUNTERS)
        with ThreadPoolExecutor() as pool:
            load = pool.submit(pgbench, database, "-R100", f"-T{run.options.seconds}", script=WRITE)
            while meanwhile and not load.done():
                meanwhile()
        catch_up()
        ((last_id, last_wal),) = connection.execute(COUNTERS)
        usage.commits.append(load.result().transactions)
        usage.ids.append(last_id - first_id)
        usage.wal.append(last_wal - first_wal)
    return usage
