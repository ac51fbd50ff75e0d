"""The writers' rate, end to end: from the first write until the target holds the last."""

import time
from collections.abc import Iterator

from .contenders import Contender, PgIvm, Stream, UpsertTrigger
from .report import Goal, Ratio
from .run import Run
from .workload import AGG, JOIN_AGG, Tables

QUERIES = [AGG, JOIN_AGG]


def compare_rates(
    run: Run, rows_per_commit: int, clients: int, goal: Goal, goal_against_peer: Goal
) -> Iterator[Ratio]:
    no_stream, trigger = Contender(), UpsertTrigger(per_row=rows_per_commit == 1)
    peers = [PgIvm(query) for query in QUERIES] if PgIvm.is_available(run.cluster) else []
    contenders = [no_stream, *map(Stream, QUERIES), trigger, *peers]
    rates = _measure_rates(run, contenders, rows_per_commit, clients)

    def ratio(label: str, one: Contender, other: Contender, goal: Goal | None = None) -> Ratio:
        return Ratio(label, rates[one], rates[other], "rows/s", goal)

    for query in QUERIES:
        yield ratio(f"{query.name} / no stream", Stream(query), no_stream, goal)
    for peer in peers:
        yield ratio(f"{peer.query.name} / pg_ivm", Stream(peer.query), peer, goal_against_peer)
    yield ratio("upsert trigger / no stream", trigger, no_stream)
    for peer in peers:
        yield ratio(f"pg_ivm {peer.query.name} / no stream", peer, no_stream)


def _measure_rates(
    run: Run, contenders: list[Contender], rows_per_commit: int, clients: int
) -> dict[Contender, list[float]]:
    tables = Tables(run.options.scale)
    template = tables.create(run.cluster, "tables")
    load = [f"-c{clients}", f"-T{run.options.seconds}"]
    rates: dict[Contender, list[float]] = {contender: [] for contender in contenders}
    for contender in run.turns(contenders):
        with run.copy_of(template) as database, database.connect() as connection:
            contender.prepare(connection)
            connection.execute("CHECKPOINT")
            start = time.perf_counter()
            commits = tables.write(database, rows_per_commit, *load).transactions
            contender.catch_up(connection)
            rates[contender].append(commits * rows_per_commit / (time.perf_counter() - start))
            contender.check(connection)
    return rates
