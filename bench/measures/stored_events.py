"""Time of a 1,000-event batch at 10 times the stored events, against 1 time, for each function.

The history is 20 events of each of 5,000 or 50,000 keys. A batch has two events for each of 500
keys, a minute after the last. The time is the worker's own. As in stored_rows, 30 batches go
untimed.
"""

import random
from collections.abc import Iterator
from functools import partial
from itertools import count

from harness import Connection

from ..cases import Case, attempt, scaled, time_schemas
from ..report import Ratio
from ..run import Run
from ..workload import in_schema, time_batch
from .stored_rows import BATCHES_PER_TURN, GOAL, READ_INDEXES, UNTIMED_BATCHES

KEYS, KEYS_PER_BATCH, HISTORY_BATCHES = 5000, 500, 10

TABLES = """
    CREATE TABLE e (id serial, k int, v int, ts timestamptz);
    CREATE TABLE quotes (LIKE e)"""
EVENTS = """
    INSERT INTO {table} (id, k, v, ts) SELECT nextval('e_id_seq'), k, floor(random() * 1000),
        timestamptz '2020-01-01' + {minute} * interval '1 min'
    FROM unnest(ARRAY{keys}) k, generate_series(1, 2)"""
CASES = [
    Case(
        "session",
        "SELECT k, window_start, count(*) FROM session(STREAMING INSERT e, ts, 10s) "
        "PARTITION BY k GROUP BY window_start",
        plain="SELECT k, ts, count(*) FROM e GROUP BY k, ts",
    ),
    Case(
        "dedup", "SELECT k, id FROM dedup(STREAMING INSERT e, k)",
        plain="SELECT k, min(id) FROM e GROUP BY k",
    ),
    Case(
        "lag", "SELECT id, lag(v) OVER (PARTITION BY k) FROM STREAMING INSERT e",
        plain="SELECT id, lag(v) OVER (PARTITION BY k ORDER BY id) FROM e",
    ),
    Case(
        "changelog", "SELECT k, id FROM changelog(STREAMING INSERT e, k)",
        plain="SELECT k, max(id) FROM e GROUP BY k",
    ),
    Case(
        "ASOF JOIN",
        "SELECT e.id, q.ts FROM e ASOF JOIN quotes q ON e.k = q.k AND e.ts >= q.ts",
        plain="SELECT id, ts FROM e",
    ),
    Case(
        "emit_version", "SELECT k, sum(v), emit_version() FROM STREAMING INSERT e GROUP BY k",
        plain="SELECT k, sum(v) FROM e GROUP BY k", compared="k, sum",
    ),
]


def measure(run: Run) -> Iterator[Ratio]:
    for case in CASES:
        label = f"{case.name}, 10x / 1x"
        yield from attempt(run, {label: GOAL}, partial(_take, run, case, label))


def _take(run: Run, case: Case, label: str, connection: Connection) -> list[Ratio]:
    keys = {"small": range(scaled(run, KEYS)), "large": range(10 * scaled(run, KEYS))}
    tables = ["quotes", "e"] if "quotes" in case.query else ["e"]
    minutes = count()

    def time_events(of_keys: list[int]) -> float:
        minute = next(minutes)
        inserts = "; ".join(EVENTS.format(table=t, minute=minute, keys=of_keys) for t in tables)
        return time_batch(connection, lambda: connection.execute(inserts))

    def time_sample(size: str) -> float:
        return time_events(random.sample(keys[size], scaled(run, KEYS_PER_BATCH)))

    for size in keys:
        with in_schema(connection, size):
            connection.execute(TABLES)
            case.create_stream(connection)
            for _ in range(HISTORY_BATCHES):
                time_events(list(keys[size]))
            connection.execute(READ_INDEXES)
            for _ in range(UNTIMED_BATCHES):
                time_sample(size)
    times = time_schemas(run, connection, case, list(keys), time_sample, BATCHES_PER_TURN)
    return [Ratio(label, times["large"], times["small"], "ms", GOAL)]
