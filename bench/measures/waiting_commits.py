"""Rate of 1-row commits that wait for the stream, from 1, 4 and 16 clients, against no stream."""

from collections.abc import Iterator
from dataclasses import dataclass

from harness import Connection, Database

from ..contenders import Stream
from ..report import Goal, Ratio
from ..run import Run
from ..throughput import NO_STREAM, Race, available_peers
from ..workload import AGG, Tables

CLIENTS = [1, 4, 16]


@dataclass(frozen=True)
class AwaitedStream(Stream):
    """A stream that each commit waits for, so it is checked without any catching up."""

    def prepare(self, connection: Connection) -> None:
        super().prepare(connection)
        database = connection.info.dbname
        connection.execute(f"ALTER DATABASE {database} SET streamext.synchronous_commit = on")

    def catch_up(self, connection: Connection) -> None:
        pass


def measure(run: Run) -> Iterator[Ratio]:
    run.allow_captures()
    for clients in CLIENTS:
        yield from compare(run, clients)
        run.cluster.drop_database("tables")


def compare(run: Run, clients: int) -> Iterator[Ratio]:
    streams = [AwaitedStream(AGG, capture) for capture in run.options.captures]
    peers = [peer for peer in available_peers(run) if peer.query == AGG]

    def write(database: Database) -> int:
        load = [f"-c{clients}", f"-T{run.options.seconds}"]
        return Tables(run.options.scale).write(database, 1, *load).transactions

    race = Race(run, [NO_STREAM, *streams, *peers], write)
    who = "1 client" if clients == 1 else f"{clients} clients"
    for stream in streams:
        goal = Goal(0.5, aim=0.8) if stream.capture == "trigger" else None
        yield race.ratio(f"{who}, {stream.name} / no stream", stream, NO_STREAM, goal)
    for peer in peers:
        yield race.ratio(f"{who}, pg_ivm / no stream", peer, NO_STREAM)
