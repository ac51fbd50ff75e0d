"""Rate of events under a join and an aggregate whose other table changes too, end to end.

For each 100 events, one row of the dimension table moves to another region, and takes its events
along. Four clients commit one row at a time, or two clients 1,000 events and 10 moves.
"""

from collections.abc import Iterator
from functools import partial

from harness import Database

from ..contenders import Stream
from ..pgbench import pgbench
from ..report import Ratio
from ..run import Run
from ..throughput import NO_STREAM, Race, available_peers
from ..workload import JOIN_AGG, Tables

EVENTS_PER_MOVE = 100
CLIENTS = {1: 4, 1000: 2}  # by the events of a commit

MOVE = "UPDATE dim SET region = (region + 1) % :regions WHERE id BETWEEN :k AND :k + {more}"
SINGLE = rf"""
\set k random(1, :keys)
\if random(0, {EVENTS_PER_MOVE}) = 0
    {{move}};
\else
    {{insert}};
\endif
"""
BULK = r"""
\set k random(1, :keys)
BEGIN;
{move};
{insert};
COMMIT;
"""


def measure(run: Run) -> Iterator[Ratio]:
    stream = Stream(JOIN_AGG)
    peers = [peer for peer in available_peers(run) if peer.query is JOIN_AGG]
    for rows in CLIENTS:
        race = Race(run, [NO_STREAM, stream, *peers], partial(_write, run, rows))
        case = f"{rows:,}-row commits"
        yield race.ratio(f"{case}, stream / no stream", stream, NO_STREAM)
        for peer in peers:
            yield race.ratio(f"{case}, pg_ivm / no stream", peer, NO_STREAM)
            yield race.ratio(f"{case}, stream / pg_ivm", stream, peer)
        run.cluster.drop_database("tables")


def _write(run: Run, rows: int, database: Database) -> int:
    tables = Tables(run.options.scale)
    script = (SINGLE if rows == 1 else BULK).format(
        move=MOVE.format(more=max(rows // EVENTS_PER_MOVE - 1, 0)), insert=tables.insert(rows)
    )
    load = [f"-c{CLIENTS[rows]}", f"-T{run.options.seconds}"]
    variables = [f"-Dkeys={tables.keys}", f"-Dregions={tables.regions}"]
    return rows * pgbench(database, "-Mprepared", *load, *variables, script=script).transactions
