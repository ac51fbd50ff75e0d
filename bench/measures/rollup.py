"""Rate of readings under a rollup by host and minute, end to end, against no stream.

Each of 1,000 commits has a reading of each of 1,000 hosts, 10 s after the last, for a table with an
index on time. The rollup has count, avg, min and max, over a bare STREAMING table. TimescaleDB is
measured if the server has it, on a server of its own: a continuous aggregate over a hypertable,
which a second connection refreshes after each tenth of the commits, while the writer goes on.
"""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

from harness import Cluster, Connection

from ..cases import Case, attempt, scaled
from ..report import Goal, Ratio
from ..run import Run, bench_cluster
from ..workload import sync

GOAL = Goal(0.7, aim=0.9)
AHEAD = Goal(1)
HOSTS = COMMITS = 1000
REFRESHES = 10
BARE, STREAM, TIMESCALE = "no stream", "stream", "TimescaleDB"

TABLE = """
    CREATE TABLE readings (ts timestamptz NOT NULL, host int, cpu float8);
    CREATE INDEX ON readings (ts)"""
# Sums of sixty-fourths are exact in any order.
WRITE = """
    INSERT INTO readings SELECT timestamptz '2026-01-01' + %s * interval '10 s', host,
        floor(random() * 6400) / 64
    FROM generate_series(1, %s) host"""
ROLLUP = """
    SELECT host, {minute} AS minute, count(*), avg(cpu), min(cpu), max(cpu)
    FROM {table} GROUP BY 1, 2"""
CASE = Case("rollup", ROLLUP.format(minute="date_trunc('minute', ts)", table="STREAMING readings"))
CONTINUOUS = (
    "CREATE MATERIALIZED VIEW target "
    "WITH (timescaledb.continuous, timescaledb.materialized_only) AS"
    + ROLLUP.format(minute="time_bucket('1 min', ts)", table="readings") + " WITH NO DATA"
)


def measure(run: Run) -> Iterator[Ratio]:
    with ExitStack() as stack:
        peer = None
        if run.has_extension("timescaledb"):
            peer = stack.enter_context(bench_cluster(
                run.cluster.installation, "bench_timescaledb", "timescaledb",
                {"timescaledb.telemetry_level": "off"},
            ))
        yield from attempt(run, {f"{STREAM} / {BARE}": GOAL}, partial(_take, run, peer))


def _take(run: Run, peer: Cluster | None, connection: Connection) -> list[Ratio]:
    rates: dict[str, list[float]] = {BARE: [], STREAM: [], **({TIMESCALE: []} if peer else {})}
    rows = HOSTS * scaled(run, COMMITS)
    for contender in run.turns(list(rates)):
        if peer and contender == TIMESCALE:
            seconds = _time_timescale(run, peer)
        else:
            seconds = _time_ours(run, connection, contender == STREAM)
        rates[contender].append(rows / seconds)

    pairs = [(STREAM, BARE, GOAL), (TIMESCALE, BARE, None), (STREAM, TIMESCALE, AHEAD)]
    return [
        Ratio(f"{first} / {second}", rates[first], rates[second], "rows/s", goal)
        for first, second, goal in pairs if first in rates and second in rates
    ]


def _time_ours(run: Run, connection: Connection, has_stream: bool) -> float:
    connection.execute(TABLE)
    if has_stream:
        CASE.create_stream(connection)
    connection.execute("CHECKPOINT")
    start = time.perf_counter()
    for commit in range(scaled(run, COMMITS)):
        connection.execute(WRITE, [commit, HOSTS])
    if has_stream:
        sync(connection)
    seconds = time.perf_counter() - start
    if has_stream:
        CASE.check(connection)
    connection.execute("DROP TABLE readings CASCADE")
    return seconds


def _time_timescale(run: Run, cluster: Cluster) -> float:
    database = cluster.create_database("rollup", extension=False)
    commits = scaled(run, COMMITS)
    refresh = "CALL refresh_continuous_aggregate('target', NULL, NULL)"
    database.psql(f"""CREATE EXTENSION timescaledb; {TABLE};
        SELECT create_hypertable('readings', 'ts', create_default_indexes => false);
        {CONTINUOUS}; CHECKPOINT""")
    with database.connect() as writer, database.connect() as refresher:
        refresher.execute(f"SET statement_timeout = '{run.options.timeout} s'")
        start = time.perf_counter()
        with ThreadPoolExecutor(max_workers=1) as pool:
            refreshes = []
            for commit in range(commits):
                writer.execute(WRITE, [commit, HOSTS])
                if (commit + 1) * REFRESHES // commits > commit * REFRESHES // commits:
                    refreshes.append(pool.submit(refresher.execute, refresh, prepare=False))
            for done in refreshes:
                done.result()
        seconds = time.perf_counter() - start
        CASE.check(writer)
    cluster.drop_database("rollup")
    return seconds
