"""The time from a commit until the agg stream shows it, under a steady load.

A tenth of the commits are probes, sent at random moments into a group of their own, whose count a
reader polls.
"""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import quantiles

from harness import Connection, Database, value

from .workload import Tables, sync

COMMITS_PER_SECOND = 1000
PROBES_PER_SECOND = 100
POLL_SECONDS = 0.0002
PATIENCE_SECONDS = 60

PROBE = "INSERT INTO ev (k, amount, ts) VALUES (0, 1, now())"
PROBES_VISIBLE = "SELECT coalesce((SELECT n FROM target WHERE k = 0), 0)"


def median_and_p99(
    database: Database, connection: Connection, tables: Tables, seconds: int
) -> tuple[float, float]:
    """In milliseconds. The stream must have caught up before, and has afterwards."""
    load = ["-c4", f"-R{COMMITS_PER_SECOND - PROBES_PER_SECOND}", f"-T{seconds}"]
    with ThreadPoolExecutor() as pool:
        writers = pool.submit(tables.write, database, 1, *load)
        percentiles = quantiles(_probe(connection, seconds), n=100, method="inclusive")
        writers.result()
    sync(connection)
    return percentiles[49], percentiles[98]


def _probe(connection: Connection, seconds: int) -> list[float]:
    """Milliseconds from each probe's commit to its first sighting. No probe waits for another."""
    committed: list[float] = []
    delays: list[float] = []
    earlier = value(connection, PROBES_VISIBLE)
    due = time.perf_counter()
    end = due + seconds
    while due < end or len(delays) < len(committed):
        if due < min(end, time.perf_counter()):
            connection.execute(PROBE)
            committed.append(time.perf_counter())
            due += random.expovariate(PROBES_PER_SECOND)
        if len(delays) < len(committed):
            visible = value(connection, PROBES_VISIBLE) - earlier
            now = time.perf_counter()
            delays += [(now - commit) * 1000 for commit in committed[len(delays):visible]]
            if now > end + PATIENCE_SECONDS:
                raise RuntimeError(f"only {visible} of {len(committed)} probes became visible")
        time.sleep(POLL_SECONDS)
    return delays
