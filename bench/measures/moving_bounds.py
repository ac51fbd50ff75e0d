"""Time of a batch that moves what all rows are compared with: 10 times the rows, against 1 time.

The table has 40,000 or 400,000 rows, a second apart. One appended row moves their average. A tick
moves the clock, by streamext.test_clock, past no row or past 100. An update moves the one row of a
table that is joined by an inequality. The time is the worker's own, except for a tick that passes
no row: that runs no batch, so the time is that of streamext.sync().
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from statistics import median

from harness import Connection

from ..cases import Case, attempt, scaled, time_statement
from ..report import Goal, Ratio
from ..run import Run
from ..workload import sync, time_batch

GOAL = Goal(2, aim=1.1, at_most=True)
ROWS = 40_000
BATCHES_PER_TURN = 10
CROSSING = 100

START = "timestamptz '2030-01-01 00:00+00'"
TABLES = f"""
    CREATE TABLE e (k int, v int, ts timestamptz);
    INSERT INTO e SELECT i % 100, i % 2 * 1000 + i % 97, {START} + i * interval '1 s'
    FROM generate_series(1, {{rows}}) i;
    CREATE INDEX ON e (ts);
    CREATE TABLE mark (t timestamptz);
    CREATE INDEX ON mark (t);
    INSERT INTO mark VALUES ({START} + {{rows}} * interval '2 s');
    ANALYZE e, mark"""
SET_CLOCK = f"""
    DO $$ BEGIN
        EXECUTE format('ALTER DATABASE %I SET streamext.test_clock = %L', current_database(),
                       {START} + {{seconds}} * interval '1 s');
    END $$"""
AT_TEST_CLOCK = f"({START} + {{seconds}} * interval '1 s')"


@dataclass(frozen=True)
class Movement:
    name: str
    query: str
    statement: str = ""  # that moves the bound, unless the clock does
    tick: float = 0  # seconds

    @property
    def label(self) -> str:
        return f"{self.name}, 10x / 1x"


COUNT = "SELECT k, count(*) FROM STREAMING e"
MOVEMENTS = [
    Movement(
        "appended row moves an average past none",
        f"{COUNT} WHERE v > (SELECT avg(v) FROM STREAMING e) GROUP BY k",
        "INSERT INTO e VALUES (1, 2000, '2029-01-01')",
    ),
    Movement(
        "appended row under a condition on the clock",
        f"{COUNT} WHERE ts > now() - interval '1 h' GROUP BY k",
        "INSERT INTO e VALUES (1, 1, '2031-01-01')",
    ),
    Movement("tick past no row", f"{COUNT} WHERE ts > now() GROUP BY k", tick=0.001),
    Movement(f"tick past {CROSSING} rows", f"{COUNT} WHERE ts > now() GROUP BY k", tick=CROSSING),
    Movement(
        "one-row table moves past none",
        f"{COUNT} JOIN STREAMING mark ON ts <= t GROUP BY k",
        "UPDATE mark SET t = t + interval '1 s'",
    ),
]


def measure(run: Run) -> Iterator[Ratio]:
    for movement in MOVEMENTS:
        yield from attempt(run, {movement.label: GOAL}, partial(_take, run, movement))


def _take(run: Run, movement: Movement, small: Connection) -> list[Ratio]:
    """The larger table has a database of its own, since a test clock is that of a database."""
    rows = max(scaled(run, ROWS), 2 * CROSSING * BATCHES_PER_TURN * run.options.rounds)
    try:
        with run.cluster.create_database("larger").connect() as large:
            steps = {"small": _prepare(small, movement, rows),
                     "large": _prepare(large, movement, 10 * rows)}
            times = run.take_turns(list(steps), lambda size: steps[size]())
    finally:
        run.cluster.drop_database("larger")
    return [Ratio(movement.label, times["large"], times["small"], "ms", GOAL)]


def _prepare(connection: Connection, movement: Movement, rows: int) -> Callable[[], float]:
    """Creates the stream, and returns a function that times one turn and checks its result."""
    seconds = 0.0

    def move() -> None:
        nonlocal seconds
        seconds += movement.tick
        connection.execute(movement.statement or SET_CLOCK.format(seconds=seconds))

    def time_move() -> float:
        if not 0 < movement.tick < 1:
            return time_batch(connection, move)
        move()
        return time_statement(connection, "SELECT streamext.sync('target')")

    def turn() -> float:
        time = median(time_move() for _ in range(BATCHES_PER_TURN))
        plain = case.plain_query.replace("now()", AT_TEST_CLOCK.format(seconds=seconds))
        Case(case.name, case.query, plain).check(connection)
        return time

    case = Case(movement.name, movement.query)
    connection.execute(TABLES.format(rows=rows))
    connection.execute(SET_CLOCK.format(seconds=seconds))
    case.create_stream(connection)
    move()
    sync(connection)
    return turn
