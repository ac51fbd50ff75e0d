"""Time of batches under a recursive stream of each node's path from the root of a tree.

Each node has ten children. Moving a leaf of a tree of 1M nodes is compared with moving one of
100,000. In the smaller tree, a change that gives every node another path is compared with the
stream's fill. The time of a batch is the worker's own.
"""

from collections.abc import Iterator
from functools import partial
from statistics import median

from harness import Connection

from ..cases import Case, attempt, scaled, time_statement
from ..report import Goal, Ratio
from ..run import Run
from ..workload import in_schema, time_batch

LEAF, LEAF_GOAL = "moving a leaf, 10 times the nodes / 1", Goal(2, aim=1.1, at_most=True)
ALL, ALL_GOAL = "new paths for all nodes / a fill", Goal(3, aim=2, at_most=True)
NODES = 100_000
BATCHES_PER_TURN = 20

PATHS = Case("paths", """
    WITH RECURSIVE tree AS (
        SELECT id, name AS path FROM STREAMING node WHERE parent IS NULL
        UNION ALL
        SELECT n.id, t.path || '/' || n.name FROM tree t JOIN STREAMING node n ON n.parent = t.id)
    TABLE tree""")
TABLE = """
    CREATE TABLE node (id int PRIMARY KEY, parent int, name text);
    INSERT INTO node SELECT i, nullif((i + 8) / 10, 0), i FROM generate_series(1, {count}) i;
    CREATE INDEX ON node (parent);
    ANALYZE node"""
MOVE_LEAF = "UPDATE node SET parent = parent % 10 + 1 WHERE id = {leaf}"
RENAME_ROOT = "UPDATE node SET name = name::int + 1 WHERE id = 1"


def measure(run: Run) -> Iterator[Ratio]:
    yield from attempt(run, {LEAF: LEAF_GOAL}, partial(_take_leaf, run))
    yield from attempt(run, {ALL: ALL_GOAL}, partial(_take_all, run))


def _take_leaf(run: Run, connection: Connection) -> list[Ratio]:
    small = scaled(run, NODES)
    times: dict[int, list[float]] = {10 * small: [], small: []}
    for count in times:
        with in_schema(connection, f"of {count}"):
            connection.execute(TABLE.format(count=count))
            PATHS.create_stream(connection)
    for count in run.turns(list(times)):
        with in_schema(connection, f"of {count}"):
            moves = [MOVE_LEAF.format(leaf=count - i) for i in range(BATCHES_PER_TURN)]
            times[count].append(
                median(time_batch(connection, partial(connection.execute, move)) for move in moves)
            )
    for count in times:
        with in_schema(connection, f"of {count}"):
            PATHS.check(connection)
    return [Ratio(LEAF, times[10 * small], times[small], "ms", LEAF_GOAL)]


def _take_all(run: Run, connection: Connection) -> list[Ratio]:
    fills, batches = [], []
    connection.execute(TABLE.format(count=scaled(run, NODES)))
    for _ in range(run.options.rounds):
        fills.append(time_statement(connection, f"CREATE STREAM target AS {PATHS.query}"))
        batches.append(time_batch(connection, partial(connection.execute, RENAME_ROOT)))
        PATHS.check(connection)
        connection.execute("DROP STREAM target")
    return [Ratio(ALL, batches, fills, "ms", ALL_GOAL)]
