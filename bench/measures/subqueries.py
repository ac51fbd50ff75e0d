"""Time of the batch for one order, under correlated subqueries that all sum a customer's orders.

There are 1,000 customers with 10,000 orders. Ten subqueries are compared with two. With six, a
batch that follows an unrelated CREATE TEMP TABLE is compared with one that does not. The time is
the worker's own.
"""

from collections.abc import Iterator
from functools import partial
from statistics import median

from harness import Connection

from ..cases import Case, attempt, scaled
from ..report import Goal, Ratio
from ..run import Run
from ..workload import in_schema, time_batch

MANY, MANY_GOAL = "10 subqueries / 2", Goal(10, aim=5, at_most=True)
AFTER_DDL, AFTER_DDL_GOAL = "after CREATE TEMP TABLE / without", Goal(1.2, aim=1, at_most=True)
CUSTOMERS = 1000
BATCHES_PER_TURN = 10

TABLES = """
    CREATE TABLE customers (id int PRIMARY KEY);
    INSERT INTO customers SELECT generate_series(1, {count});
    CREATE TABLE orders (id serial PRIMARY KEY, customer int, status int, v int);
    CREATE INDEX ON orders (customer);
    INSERT INTO orders (customer, status, v)
    SELECT i % {count} + 1, i % 13, i FROM generate_series(1, 10 * {count}) i;
    ANALYZE customers, orders"""
ORDER = "INSERT INTO orders (customer, status, v) VALUES (1 + floor(random() * {count}), 1, 1)"
UNRELATED_DDL = "CREATE TEMP TABLE scratch (a int); DROP TABLE scratch"


def measure(run: Run) -> Iterator[Ratio]:
    yield from attempt(run, {MANY: MANY_GOAL}, partial(_take_many, run))
    yield from attempt(run, {AFTER_DDL: AFTER_DDL_GOAL}, partial(_take_after_ddl, run))


def _take_many(run: Run, connection: Connection) -> list[Ratio]:
    times: dict[int, list[float]] = {10: [], 2: []}
    for count in times:
        with in_schema(connection, f"with {count}"):
            _prepare(run, connection, count)
    for count in run.turns(list(times)):
        with in_schema(connection, f"with {count}"):
            times[count].append(_time_turn(run, connection))
    for count in times:
        with in_schema(connection, f"with {count}"):
            _case(count).check(connection)
    return [Ratio(MANY, times[10], times[2], "ms", MANY_GOAL)]


def _take_after_ddl(run: Run, connection: Connection) -> list[Ratio]:
    times: dict[str, list[float]] = {UNRELATED_DDL: [], "SELECT": []}
    _prepare(run, connection, 6)
    for before in run.turns(list(times)):
        times[before].append(_time_turn(run, connection, before))
    _case(6).check(connection)
    return [Ratio(AFTER_DDL, times[UNRELATED_DDL], times["SELECT"], "ms", AFTER_DDL_GOAL)]


def _case(count: int) -> Case:
    sums = ", ".join(
        f"(SELECT sum(v) FROM STREAMING orders WHERE customer = c.id AND status >= -{n}) AS sum_{n}"
        for n in range(1, count + 1)
    )
    return Case(f"{count} subqueries", f"SELECT id, {sums} FROM STREAMING customers c")


def _prepare(run: Run, connection: Connection, count: int) -> None:
    connection.execute(TABLES.format(count=scaled(run, CUSTOMERS)))
    _case(count).create_stream(connection)


def _time_turn(run: Run, connection: Connection, before: str = "SELECT") -> float:
    order = ORDER.format(count=scaled(run, CUSTOMERS))
    times = []
    for _ in range(BATCHES_PER_TURN):
        connection.execute(before)
        times.append(time_batch(connection, lambda: connection.execute(order)))
    return median(times)
