"""Commit to visible at 1,000 commits/s, agg, in units of a 1-row commit's round trip.

A tenth of the commits are probes, sent at random moments into a group of their own, whose count a
reader polls. The unit is the mean round trip of a single pgbench client with no stream.
"""

import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import quantiles

from harness import Connection, Database, value

from ..contenders import CAPTURES, Stream, allow_logical_capture
from ..report import Goal, Ratio
from ..run import Run
from ..workload import AGG, Tables, sync

COMMITS_PER_SECOND = 1000
PROBES_PER_SECOND = 100
POLL_SECONDS = 0.0002
PATIENCE_SECONDS = 60
MEDIAN_GOAL = Goal(20, aim=5, at_most=True)
TAIL_GOAL = Goal(100, aim=20, at_most=True)

PROBE = "INSERT INTO ev (k, amount, ts) VALUES (0, 1, now())"
PROBES_VISIBLE = "SELECT coalesce((SELECT n FROM target WHERE k = 0), 0)"


def measure(run: Run) -> Iterator[Ratio]:
    allow_logical_capture(run.cluster)
    tables = Tables(run.options.scale)
    template = tables.create(run.cluster, "tables")
    for capture in CAPTURES:
        yield from _measure_delays(run, tables, template, capture)


def _measure_delays(run: Run, tables: Tables, template: Database, capture: str) -> Iterator[Ratio]:
    # Twice the usual length, since a 99th percentile needs many probes.
    seconds = 2 * run.options.seconds
    load = ["-c4", f"-R{COMMITS_PER_SECOND - PROBES_PER_SECOND}", f"-T{seconds}"]
    round_trips, medians, tails = [], [], []
    for _ in range(run.options.rounds):
        with run.copy_of(template) as database, database.connect() as connection:
            round_trips.append(1000 / tables.write(database, 1, "-c1", "-T1").tps)
            Stream(AGG, capture).prepare(connection)
            with ThreadPoolExecutor() as pool:
                writers = pool.submit(tables.write, database, 1, *load)
                percentiles = quantiles(_probe(connection, seconds), n=100, method="inclusive")
                writers.result()
            medians.append(percentiles[49])
            tails.append(percentiles[98])
            sync(connection)
            AGG.check(connection)
    yield Ratio(f"median, {capture} / round trip", medians, round_trips, "ms", MEDIAN_GOAL)
    yield Ratio(f"p99, {capture} / round trip", tails, round_trips, "ms", TAIL_GOAL)


def _probe(connection: Connection, seconds: int) -> list[float]:
    """Milliseconds from each probe's commit to its first sighting. No probe waits for another."""
    committed: list[float] = []
    delays: list[float] = []
    due = time.perf_counter()
    end = due + seconds
    while due < end or len(delays) < len(committed):
        if due < min(end, time.perf_counter()):
            connection.execute(PROBE)
            committed.append(time.perf_counter())
            due += random.expovariate(PROBES_PER_SECOND)
        if len(delays) < len(committed):
            visible = value(connection, PROBES_VISIBLE)
            now = time.perf_counter()
            delays += [(now - commit) * 1000 for commit in committed[len(delays):visible]]
            if now > end + PATIENCE_SECONDS:
                raise RuntimeError(f"only {visible} of {len(committed)} probes became visible")
        time.sleep(POLL_SECONDS)
    return delays
