"""Rate of one COPY of 2M rows into a table with no index, against no stream.

This is the cheapest write that PostgreSQL has, so capture weighs most in it. The server reads a
file, in binary or as text. "Writer" ends at the commit, and "end to end" when the stream has the
rows. The stream has a count, a sum and an average for each of 10,000 keys.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from harness import Connection, value

from ..cases import attempt, scaled
from ..report import Goal, Ratio
from ..run import Run
from ..workload import AGG, Tables, sync

GOALS = {"writer": Goal(0.75, aim=0.9), "end to end": Goal(0.6, aim=0.8)}
FORMATS = ["binary", "text"]
ROWS = 2_000_000
TABLE = "CREATE TABLE ev (id bigint, k int, amount int, ts timestamptz)"


def measure(run: Run) -> Iterator[Ratio]:
    for form in FORMATS:
        goals = {f"{form}, {span}": goal for span, goal in GOALS.items()}
        yield from attempt(run, goals, partial(_take, run, form))


def _take(run: Run, form: str, connection: Connection) -> list[Ratio]:
    rows = scaled(run, ROWS)
    file = f"'{value(connection, 'SHOW data_directory')}/rows' (FORMAT {form})"
    connection.execute(f"""
        COPY (SELECT n::bigint, (1 + floor(random() * {Tables(run.options.scale).keys}))::int,
                floor(random() * 1000)::int, now() + n * interval '1 ms'
            FROM generate_series(1, {rows}) n) TO {file}""")

    rates: dict[str, list[float]] = defaultdict(list)
    for has_stream in run.turns([False, True]):
        connection.execute(TABLE)
        if has_stream:
            AGG.create_stream(connection)
            sync(connection)
        connection.execute("CHECKPOINT")
        start = time.perf_counter()
        connection.execute(f"COPY ev FROM {file}")
        rates["writer" if has_stream else "no stream"].append(rows / (time.perf_counter() - start))
        if has_stream:
            sync(connection)
            rates["end to end"].append(rows / (time.perf_counter() - start))
            AGG.check(connection)
        connection.execute("DROP TABLE ev CASCADE")
    return [
        Ratio(f"{form}, {span}", rates[span], rates["no stream"], "rows/s", goal)
        for span, goal in GOALS.items()
    ]
