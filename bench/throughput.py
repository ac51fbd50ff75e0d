"""The writers' rate, end to end: from the first write until the target holds the last."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from harness import Database

from .contenders import Contender, PgIvm, StoppedDecoder, Stream, UpsertTrigger
from .report import Goal, Ratio
from .run import Run
from .workload import AGG, JOIN_AGG, Tables

QUERIES = [AGG, JOIN_AGG]
NO_STREAM = Contender()


class Race:
    """Each contender's rate in each round. "write" runs the load and returns the rows written."""

    def __init__(
        self, run: Run, contenders: Sequence[Contender], write: Callable[[Database], int]
    ) -> None:
        self.rates: dict[Contender, list[float]] = defaultdict(list)
        self.catch_up_rates: list[float] = []  # of a stopped decoder's stream
        template = Tables(run.options.scale).create(run.cluster, "tables")
        for contender in run.turns(contenders):
            with run.copy_of(template) as database, database.connect() as connection:
                contender.prepare(connection)
                connection.execute("CHECKPOINT")
                start = time.perf_counter()
                rows = write(database)
                contender.catch_up(connection)
                self.rates[contender].append(rows / (time.perf_counter() - start))
                if isinstance(contender, StoppedDecoder):
                    start = time.perf_counter()
                    contender.resume(connection)
                    self.catch_up_rates.append(rows / (time.perf_counter() - start))
                contender.check(connection)

    def ratio(
        self, label: str, one: Contender, other: Contender, goal: Goal | None = None
    ) -> Ratio:
        return Ratio(label, self.rates[one], self.rates[other], "rows/s", goal)

    def against_peers(
        self, streams: Sequence[Stream], peers: Sequence[PgIvm], goal: Goal | None = None
    ) -> Iterator[Ratio]:
        for stream in streams:
            if PgIvm(stream.query) in peers:
                yield self.ratio(f"{stream.name} / pg_ivm", stream, PgIvm(stream.query), goal)
        for peer in peers:
            yield self.ratio(f"pg_ivm {peer.query.name} / no stream", peer, NO_STREAM)


def available_peers(run: Run) -> list[PgIvm]:
    return [PgIvm(query) for query in QUERIES] if run.has_extension("pg_ivm") else []


def compare_rates(
    run: Run, rows_per_commit: int, clients: int, goal: Goal, goal_against_peer: Goal | None = None
) -> Iterator[Ratio]:
    """The measure of inserts."""
    streams = [Stream(query, capture) for capture in run.options.captures for query in QUERIES]
    stopped = [StoppedDecoder(AGG)] if "logical" in run.options.captures else []
    trigger, peers = UpsertTrigger(per_row=rows_per_commit == 1), available_peers(run)

    def write(database: Database) -> int:
        load = [f"-c{clients}", f"-T{run.options.seconds}"]
        report = Tables(run.options.scale).write(database, rows_per_commit, *load)
        return report.transactions * rows_per_commit

    run.allow_captures()
    race = Race(run, [NO_STREAM, *streams, *stopped, trigger, *peers], write)
    for stream in streams:
        yield race.ratio(f"{stream.name} / no stream", stream, NO_STREAM, goal)
    for decoder in stopped:
        yield race.ratio("decoder stopped / no stream", decoder, NO_STREAM, Goal(0.95))
        yield Ratio(
            "catching up from that / its writers", race.catch_up_rates, race.rates[decoder],
            "rows/s", Goal(1),
        )
    yield from race.against_peers(streams, peers, goal_against_peer)
    yield race.ratio(f"{streams[0].name} / upsert trigger", streams[0], trigger)
    yield race.ratio("upsert trigger / no stream", trigger, NO_STREAM)
