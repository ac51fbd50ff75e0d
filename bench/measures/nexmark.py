"""Time to apply Nexmark's events to q0 to q22, against one run of the plain query into a table.

At scale 1 there are 2M events, 10,000 to a second of event time, in batches of 10,000. Each query
runs alone. The first ratio has the worker's own time, from streamext.stat_streams. The second is
end to end: the writer commits each batch and waits for the stream, and so pays for capture and for
the indexes that joins need. It is held against loading tables that have neither, and then running
the plain query once. That runs without parallel workers and, like a batch, does not wait for its
commit to be flushed. NEXMARK_QUERIES="q3 q5" in the environment picks queries.
"""

import os
from collections.abc import Iterator

from ..nexmark.queries import QUERIES
from ..nexmark.trial import Events
from ..report import Goal, Ratio, mean_ratio
from ..run import Run

MEAN_GOAL = Goal(1.5, aim=1, at_most=True)
QUERY_GOAL = Goal(5, aim=2, at_most=True)
EVENTS = 2_000_000


def measure(run: Run) -> Iterator[Ratio]:
    events = Events(round(EVENTS * run.options.scale))
    chosen = os.environ.get("NEXMARK_QUERIES", "").split()
    if unknown := set(chosen) - {query.name for query in QUERIES}:
        raise ValueError(f"no such query in NEXMARK_QUERIES: {', '.join(sorted(unknown))}")

    ratios, end_to_end = [], []
    with run.cluster.create_database("nexmark").connect() as connection:
        connection.execute("SET synchronous_commit = off")
        events.stage(connection)
        for query in (query for query in QUERIES if not chosen or query.name in chosen):
            outcomes = []
            for _ in range(run.options.rounds):
                connection.execute("CHECKPOINT")
                outcomes.append(events.run(connection, query))
            applied = [1000 * outcome.apply_seconds for outcome in outcomes]
            plain = [1000 * outcome.plain_seconds for outcome in outcomes]
            ratios.append(Ratio(f"{query.name}, worker", applied, plain, "ms", QUERY_GOAL))
            loaded = [1000 * events.time_load(connection, query) + ms for ms in plain]
            elapsed = [1000 * outcome.elapsed_seconds for outcome in outcomes]
            end_to_end.append(Ratio(f"{query.name}, end to end", elapsed, loaded, "ms"))

    yield from ratios
    yield mean_ratio("geometric mean, worker", ratios, MEAN_GOAL)
    yield from end_to_end
    yield mean_ratio("geometric mean, end to end", end_to_end)
