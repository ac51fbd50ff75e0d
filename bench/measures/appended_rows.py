"""Time of the batch for one row that is appended in order: 10 times the history, against 1 time.

The history is 4,000 or 40,000 events of two keys, a second apart. The time is the worker's own. For
an aggregate over events the size of the state is compared too, since it should not keep the rows.
hll and tdigest are measured if the server has them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from harness import Connection

from ..cases import Case, attempt, scaled, state_bytes, time_schemas
from ..report import Goal, Ratio
from ..run import Run
from ..workload import in_schema, sync, time_batch

GOAL = Goal(2, aim=1.1, at_most=True)
PERCENTILE_GOAL = Goal(3, aim=1.1, at_most=True)
HISTORY = 4000
BATCHES_PER_TURN = 10

TABLE = "CREATE TABLE {table} (id int, k int, v float8, ts timestamptz)"
APPEND = """
    INSERT INTO {table} SELECT i, i % 2, i % 97, timestamptz '2026-01-01' + i * interval '1 s'
    FROM generate_series({first}, {last}) i"""
LAST_BY = """
    CREATE FUNCTION later(numeric[], float8, timestamptz) RETURNS numeric[] IMMUTABLE
    RETURN greatest($1, ARRAY[extract(epoch FROM $3), $2::numeric]);
    CREATE AGGREGATE last_by(float8, timestamptz) (sfunc = later, stype = numeric[])"""


@dataclass(frozen=True)
class Appending:
    case: Case
    goal: Goal = GOAL
    keeps_no_rows: bool = False
    extension: str = ""
    tables: tuple[str, ...] = ("e",)

    @property
    def goals(self) -> dict[str, Goal]:
        of_state = {f"{self.case.name}, state, 10x / 1x": GOAL} if self.keeps_no_rows else {}
        return {f"{self.case.name}, 10x / 1x": self.goal, **of_state}


def _window(name: str, call: str, frame: str = "") -> Appending:
    window = f"PARTITION BY k ORDER BY ts {frame}"
    return Appending(Case(name, f"SELECT id, {call} OVER ({window}) FROM STREAMING INSERT e"))


def _aggregate(name: str, call: str, compared: str = "x", extension: str = "") -> Appending:
    query = f"SELECT k, {call} AS x FROM STREAMING INSERT e GROUP BY k"
    return Appending(Case(name, query, compared=f"k, {compared}"), GOAL, True, extension)


def _percentile(name: str) -> Appending:
    call = f"{name}(0.5) WITHIN GROUP (ORDER BY id::float8 + v)"
    query = f"SELECT k, {call} FROM STREAMING e GROUP BY k"
    return Appending(Case(name, query), PERCENTILE_GOAL)


CASES = [
    _window("running sum", "sum(v)"),
    _window("row_number", "row_number()"),
    _window("RANGE frame", "avg(v)", "RANGE '1 min' PRECEDING"),
    Appending(Case(
        "open session",
        "SELECT k, window_start, count(*) FROM session(STREAMING INSERT e, ts, 1m, 100d) "
        "PARTITION BY k GROUP BY window_start",
        plain="SELECT k, min(ts), count(*) FROM e GROUP BY k",
    )),
    Appending(
        Case(
            "join on BETWEEN",
            "SELECT e.id, f.id AS other FROM STREAMING INSERT e JOIN STREAMING INSERT f "
            "ON e.k = f.k AND f.ts BETWEEN e.ts - interval '2 s' AND e.ts + interval '2 s'",
            plain="SELECT e.id, f.id FROM e CROSS JOIN generate_series(-2, 2) gap "
            "JOIN f ON e.k = f.k AND f.ts = e.ts + gap * interval '1 s'",
        ),
        tables=("e", "f"),
    ),
    _aggregate("hll", "hll_add_agg(hll_hash_integer(id))", "hll_cardinality(x)", "hll"),
    # The estimate depends on the order of the values. The true one is 87.
    _aggregate("tdigest", "tdigest_percentile(v, 100, 0.9)", "x BETWEEN 70 AND 92", "tdigest"),
    _aggregate("regr_slope", "regr_slope(v, id)", "round(x::numeric, 9)"),
    _aggregate("own aggregate", "last_by(v, ts)"),
    _percentile("percentile_cont"),
    _percentile("percentile_disc"),
]


def measure(run: Run) -> Iterator[Ratio]:
    for appending in CASES:
        if appending.extension and not run.has_extension(appending.extension):
            print(f"    skipped: this server has no {appending.extension}")
            continue
        yield from attempt(run, appending.goals, partial(_take, run, appending))


def _take(run: Run, appending: Appending, connection: Connection) -> list[Ratio]:
    rows = {"small": scaled(run, HISTORY), "large": 10 * scaled(run, HISTORY)}
    state: dict[str, list[float]] = {}

    def append(first: int, last: int) -> None:
        connection.execute("; ".join(
            APPEND.format(table=table, first=first, last=last) for table in appending.tables
        ))

    def time_row(size: str) -> float:
        rows[size] += 1
        return time_batch(connection, lambda: append(rows[size], rows[size]))

    connection.execute(LAST_BY)
    if appending.extension:
        connection.execute(f"CREATE EXTENSION {appending.extension}")
    for size in rows:
        with in_schema(connection, size):
            for table in appending.tables:
                connection.execute(TABLE.format(table=table))
            appending.case.create_stream(connection)
            append(1, rows[size])
            sync(connection)
            connection.execute(f"ANALYZE {', '.join(appending.tables)}")
            state[size] = [state_bytes(connection) / 1024]
            time_row(size)
    times = time_schemas(run, connection, appending.case, list(rows), time_row, BATCHES_PER_TURN)

    kinds = (times, "ms"), (state, "kB")
    return [
        Ratio(label, figures["large"], figures["small"], unit, goal)
        for (label, goal), (figures, unit) in zip(appending.goals.items(), kinds)
    ]
