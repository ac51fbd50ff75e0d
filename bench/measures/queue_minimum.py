"""Time of a batch for min(id) of a queue under an open snapshot: after 150,000 deletes, and before.

The queue holds 100 rows, and a batch adds one and takes the first. The time is the worker's own.
"""

from collections.abc import Iterator
from functools import partial
from itertools import count
from statistics import median

from harness import Connection

from ..cases import Case, attempt, scaled
from ..report import Goal, Ratio
from ..run import Run
from ..workload import sync, time_batch

GOAL = Goal(3, aim=1.2, at_most=True)
CASE = Case("after the deletes / before", "SELECT min(id) FROM STREAMING queue")
LENGTH, DELETES = 100, 150_000
STEPS = 10
BATCHES_PER_TURN = 20
PUSH = "INSERT INTO queue SELECT generate_series({first} + {length}, {last} + {length})"
POP = "DELETE FROM queue WHERE id BETWEEN {first} AND {last}"


def measure(run: Run) -> Iterator[Ratio]:
    yield from attempt(run, {CASE.name: GOAL}, partial(_take, run))


def _take(run: Run, connection: Connection) -> list[Ratio]:
    step = scaled(run, DELETES // STEPS)
    before, after = [], []
    for _ in range(run.options.rounds):
        connection.execute(f"""CREATE TABLE queue (id int PRIMARY KEY);
            INSERT INTO queue SELECT generate_series(1, {LENGTH})""")
        CASE.create_stream(connection)
        with run.cluster.database(connection.info.dbname).connect() as holder:
            holder.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
            before.append(_time_turn(connection, 1))
            head = 1 + BATCHES_PER_TURN
            for first in range(head, head + STEPS * step, step):
                for statement in PUSH, POP:
                    connection.execute(
                        statement.format(first=first, last=first + step - 1, length=LENGTH)
                    )
                    sync(connection)
            after.append(_time_turn(connection, head + STEPS * step))
        CASE.check(connection)
        connection.execute("DROP TABLE queue CASCADE")
    return [Ratio(CASE.name, after, before, "ms", GOAL)]


def _time_turn(connection: Connection, head: int) -> float:
    heads = count(head)

    def advance() -> None:
        first = next(heads)
        connection.execute(f"{PUSH}; {POP}".format(first=first, last=first, length=LENGTH))

    return median(time_batch(connection, advance) for _ in range(BATCHES_PER_TURN))
