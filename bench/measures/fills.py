"""CREATE STREAM against CREATE MATERIALIZED VIEW, and the stream's state against its source.

The table e(id bigint primary key, k int, amount int, ts timestamptz) has 2M rows in time order, an
index on k, 10,000 random keys and 1,000 random amounts. Each query groups by k. The view gets the
server's default parallelism. Sizes include indexes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from harness import Connection, value

from ..cases import attempt, scaled, state_bytes, time_statement
from ..report import Goal, Ratio
from ..run import Run
from ..workload import Query, digest

ROWS, KEYS = 2_000_000, 10_000
TABLE = """
    CREATE TABLE e (id bigint PRIMARY KEY, k int, amount int, ts timestamptz);
    INSERT INTO e SELECT i, floor(random() * {keys}), floor(random() * 1000),
        timestamptz '2026-01-01' + (i + random() / 2) * interval '1 s'
    FROM generate_series(1, {rows}) i;
    CREATE INDEX ON e (k);
    VACUUM ANALYZE e;"""


@dataclass(frozen=True)
class Fill:
    query: Query
    time_goal: Goal
    state_goal: Goal

    @property
    def goals(self) -> dict[str, Goal]:
        name = self.query.name
        return {f"{name}, fill / view": self.time_goal, f"{name}, state / table": self.state_goal}


def _fill(name: str, text: str, required: float, aim: float, state: float) -> Fill:
    return Fill(Query(name, "*", text), Goal(required, aim, True), Goal(state, at_most=True))


GROUPED = "SELECT k, {} FROM STREAMING e GROUP BY k"
FILLS = [
    _fill("count, sum", GROUPED.format("count(*), sum(amount)"), 1.5, 1, 0.02),
    _fill("min, max", GROUPED.format("min(amount), max(ts)"), 6, 2, 0.3),
    _fill("count(DISTINCT)", GROUPED.format("count(DISTINCT amount)"), 1.5, 0.5, 0.3),
    _fill(
        "DISTINCT ON", "SELECT DISTINCT ON (k) * FROM STREAMING e ORDER BY k, ts DESC", 2, 1, 0.3
    ),
    _fill(
        "median", GROUPED.format("percentile_cont(0.5) WITHIN GROUP (ORDER BY amount)"), 2, 1, 0.3
    ),
]


def measure(run: Run) -> Iterator[Ratio]:
    template = run.cluster.create_database("filled", extension=False)
    template.psql(TABLE.format(rows=scaled(run, ROWS), keys=scaled(run, KEYS)))
    for fill in FILLS:
        yield from attempt(run, fill.goals, partial(_take, run, fill), template.name)


def _take(run: Run, fill: Fill, connection: Connection) -> list[Ratio]:
    creations = {
        "STREAM": fill.query.text,
        "MATERIALIZED VIEW": fill.query.plain(),
    }
    times: dict[str, list[float]] = {kind: [] for kind in creations}
    states = []
    connection.execute("CHECKPOINT")
    expected = digest(connection, fill.query.plain())
    for kind in run.turns(list(creations)):
        times[kind].append(time_statement(connection, f"CREATE {kind} target AS {creations[kind]}"))
        fill.query.check(connection, expected)
        if kind == "STREAM":
            states.append(state_bytes(connection) / 2 ** 20)
        connection.execute(f"DROP {kind} target")

    table = value(connection, "SELECT pg_total_relation_size('e')") / 2 ** 20
    of_time, of_state = fill.goals
    return [
        Ratio(of_time, times["STREAM"], times["MATERIALIZED VIEW"], "ms", fill.time_goal),
        Ratio(of_state, states, [table] * len(states), "MB", fill.state_goal),
    ]
