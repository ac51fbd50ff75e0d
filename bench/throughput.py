"""The writers' rate, end to end: from the first write until the target holds the last."""

import time
from collections.abc import Iterator

from .contenders import (
    CAPTURES, Contender, PgIvm, StoppedDecoder, Stream, UpsertTrigger, allow_logical_capture,
)
from .report import Goal, Ratio
from .run import Run
from .workload import AGG, JOIN_AGG, Tables

QUERIES = [AGG, JOIN_AGG]
STREAMS = [Stream(query, capture) for capture in CAPTURES for query in QUERIES]
STOPPED = StoppedDecoder(AGG)


def compare_rates(
    run: Run, rows_per_commit: int, clients: int, goal: Goal, goal_against_peer: Goal
) -> Iterator[Ratio]:
    no_stream, trigger = Contender(), UpsertTrigger(per_row=rows_per_commit == 1)
    peers = [PgIvm(query) for query in QUERIES] if PgIvm.is_available(run.cluster) else []
    contenders = [no_stream, *STREAMS, STOPPED, trigger, *peers]
    allow_logical_capture(run.cluster)
    rates, catch_up_rates = _measure_rates(run, contenders, rows_per_commit, clients)

    def ratio(label: str, one: Contender, other: Contender, goal: Goal | None = None) -> Ratio:
        return Ratio(label, rates[one], rates[other], "rows/s", goal)

    for stream in STREAMS:
        yield ratio(f"{stream.name} / no stream", stream, no_stream, goal)
    yield ratio("decoder stopped / no stream", STOPPED, no_stream, Goal(0.95))
    yield Ratio(
        "catching up from that / its writers", catch_up_rates, rates[STOPPED], "rows/s", Goal(1)
    )
    for peer in peers:
        for stream in (Stream(peer.query, capture) for capture in CAPTURES):
            yield ratio(f"{stream.name} / pg_ivm", stream, peer, goal_against_peer)
    yield ratio("upsert trigger / no stream", trigger, no_stream)
    for peer in peers:
        yield ratio(f"pg_ivm {peer.query.name} / no stream", peer, no_stream)


def _measure_rates(
    run: Run, contenders: list[Contender], rows_per_commit: int, clients: int
) -> tuple[dict[Contender, list[float]], list[float]]:
    """Each contender's rates, and those at which a stopped decoder's stream then catches up."""
    tables = Tables(run.options.scale)
    template = tables.create(run.cluster, "tables")
    load = [f"-c{clients}", f"-T{run.options.seconds}"]
    rates: dict[Contender, list[float]] = {contender: [] for contender in contenders}
    catch_up_rates: list[float] = []
    for contender in run.turns(contenders):
        with run.copy_of(template) as database, database.connect() as connection:
            contender.prepare(connection)
            connection.execute("CHECKPOINT")
            start = time.perf_counter()
            rows = tables.write(database, rows_per_commit, *load).transactions * rows_per_commit
            contender.catch_up(connection)
            rates[contender].append(rows / (time.perf_counter() - start))
            if contender is STOPPED:
                start = time.perf_counter()
                STOPPED.resume(connection)
                catch_up_rates.append(rows / (time.perf_counter() - start))
            contender.check(connection)
    return rates, catch_up_rates
