"""Commit to visible at 1,000 commits/s, agg, in units of a 1-row commit's round trip.

bench/latency.py takes the delays. The unit is the mean round trip of a single pgbench client with
no stream.
"""

from collections.abc import Iterator

from harness import Database

from ..contenders import Stream
from ..latency import median_and_p99
from ..report import Goal, Ratio
from ..run import Run
from ..workload import AGG, Tables

MEDIAN_GOAL = Goal(20, aim=5, at_most=True)
TAIL_GOAL = Goal(100, aim=20, at_most=True)


def measure(run: Run) -> Iterator[Ratio]:
    run.allow_captures()
    tables = Tables(run.options.scale)
    template = tables.create(run.cluster, "tables")
    for capture in run.options.captures:
        yield from _measure_delays(run, tables, template, capture)


def _measure_delays(run: Run, tables: Tables, template: Database, capture: str) -> Iterator[Ratio]:
    round_trips, delays = [], []
    for _ in range(run.options.rounds):
        with run.copy_of(template) as database, database.connect() as connection:
            round_trips.append(1000 / tables.write(database, 1, "-c1", "-T1").tps)
            Stream(AGG, capture).prepare(connection)
            # Twice the usual length, since a 99th percentile needs many probes.
            delays.append(median_and_p99(database, connection, tables, 2 * run.options.seconds))
            AGG.check(connection)
    medians, tails = zip(*delays)
    yield Ratio(f"median, {capture} / round trip", medians, round_trips, "ms", MEDIAN_GOAL)
    yield Ratio(f"p99, {capture} / round trip", tails, round_trips, "ms", TAIL_GOAL)
