"""Rate of 70% inserts, 20% updates and 10% deletes on skewed keys, end to end.

Four clients commit one row at a time. Keys follow Zipf's law with exponent 1.1, so about a seventh
of all changes go to one key. An update or a delete takes a row of the drawn key that no other
client has locked.
"""

from collections.abc import Iterator

from harness import Database

from ..contenders import Stream
from ..pgbench import pgbench
from ..report import Ratio
from ..run import Run
from ..throughput import NO_STREAM, QUERIES, Race, available_peers
from ..workload import Tables

ROW_OF_KEY = "id = (SELECT id FROM ev WHERE k = :k LIMIT 1 FOR UPDATE SKIP LOCKED)"
SCRIPT = rf"""
\set k random_zipfian(1, :keys, 1.1)
\set kind random(1, 10)
\if :kind <= 7
    INSERT INTO ev (k, amount, ts) VALUES (:k, floor(random() * 1000), now());
\elif :kind <= 9
    UPDATE ev SET amount = (amount + 1) % 1000, ts = now() WHERE {ROW_OF_KEY};
\else
    DELETE FROM ev WHERE {ROW_OF_KEY};
\endif
"""


def measure(run: Run) -> Iterator[Ratio]:
    streams, peers = [Stream(query) for query in QUERIES], available_peers(run)
    load = ["-c4", f"-T{run.options.seconds}", f"-Dkeys={Tables(run.options.scale).keys}"]

    def write(database: Database) -> int:
        return pgbench(database, "-Mprepared", *load, script=SCRIPT).transactions

    race = Race(run, [NO_STREAM, *streams, *peers], write)
    for stream in streams:
        yield race.ratio(f"{stream.name} / no stream", stream, NO_STREAM)
    yield from race.against_peers(streams, peers)
