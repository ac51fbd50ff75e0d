"""The worker's peak memory while it applies a 10M-row backlog, against a 1M-row one.

Memory is the process's private resident pages (RssAnon, so Linux only), sampled every 5 ms; shared
buffers do not count. Each round has a paused stream of its own and a new worker. Rounds hardly
differ, so there are at most three.
"""

import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

from harness import Connection, Database

from ..report import Goal, Ratio
from ..run import Run
from ..workload import AGG, FILTER, JOIN_AGG, Query, Tables, digest, in_schema, pause, resume

GOAL = Goal(1.2, at_most=True)
QUERIES = [FILTER, AGG, JOIN_AGG]
BACKLOG_ROWS = 1_000_000
ROWS_PER_COMMIT = 1000
MOST_ROUNDS = 3
SAMPLE_SECONDS = 0.005
WORKERS = "FROM pg_stat_activity WHERE backend_type = 'streamext worker'"


def measure(run: Run) -> Iterator[Ratio]:
    tables = Tables(run.options.scale)
    template = tables.create(run.cluster, "tables")
    rounds = range(min(run.options.rounds, MOST_ROUNDS))
    peaks: dict[tuple[Query, int], list[float]] = {}
    for factor in 1, 10:
        with run.copy_of(template) as database, database.connect() as connection:
            # Only changes to dim would use this index, and writing it takes longer than all else.
            connection.execute("DROP INDEX ev_k_idx; SET streamext.join_skip_index_check = on")
            for query, round_number in product(QUERIES, rounds):
                with in_schema(connection, f"{query.name} {round_number}"):
                    query.create_stream(connection)
                    pause(connection)
            commits = round(factor * BACKLOG_ROWS * tables.scale / ROWS_PER_COMMIT / 2)
            tables.write(database, ROWS_PER_COMMIT, "-c2", f"-t{commits}")
            for query in QUERIES:
                peaks[query, factor] = list(_measure_query(database, connection, query, rounds))
    for query in QUERIES:
        yield Ratio(f"{query.name}, 10x / 1x", peaks[query, 10], peaks[query, 1], "MB", GOAL)


def _measure_query(
    database: Database, connection: Connection, query: Query, rounds: range
) -> Iterator[float]:
    expected = digest(connection, query.plain())
    for round_number in rounds:
        with in_schema(connection, f"{query.name} {round_number}"):
            connection.execute(f"SELECT pg_terminate_backend(pid, 10000) {WORKERS}")
            yield _peak_megabytes(database, connection)
            query.check(connection, expected)
            connection.execute("DROP STREAM target")


def _peak_megabytes(database: Database, connection: Connection) -> float:
    """Resumes the stream, and watches the workers until it has caught up."""
    peak = 0
    with database.connect() as watcher, ThreadPoolExecutor() as pool:
        applying = pool.submit(resume, connection)
        is_done = False
        while not is_done:
            time.sleep(SAMPLE_SECONDS)
            is_done = applying.done()
            for (pid,) in watcher.execute(f"SELECT pid {WORKERS}"):
                peak = max(peak, private_kilobytes(pid))
        applying.result()
    if peak == 0:
        raise RuntimeError("no worker's memory could be read from /proc")
    return peak * 1024 / 1e6


def private_kilobytes(pid: int) -> int:
    """0 for a process that has ended."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return sum(map(int, re.findall(r"^RssAnon:\s*(\d+) kB", status, re.MULTILINE)))
