"""The writers' rate with 20 paused streams on a source, against 1.

The streams are copies of agg, and the loads are those of single_row_commits and bulk_commits. At
the end each stream is resumed and checked.
"""

from collections.abc import Iterator

from harness import Database

from ..report import Goal, Ratio
from ..run import Run
from ..workload import AGG, Tables, digest, in_schema, pause, resume

GOAL = Goal(0.9, aim=1.0)
FEW, MANY = 1, 20

# Rows in a commit, and clients.
LOADS = [(1, 4), (1000, 2)]


def measure(run: Run) -> Iterator[Ratio]:
    tables = Tables(run.options.scale)
    databases = {count: tables.create(run.cluster, f"streams_{count}") for count in (FEW, MANY)}
    for count, database in databases.items():
        _create_paused(database, count)

    for rows, clients in LOADS:
        rates: dict[int, list[float]] = {FEW: [], MANY: []}
        load = [f"-c{clients}", f"-T{run.options.seconds}"]
        for count in run.turns([FEW, MANY]):
            databases[count].psql("CHECKPOINT")
            rates[count].append(tables.write(databases[count], rows, *load).tps * rows)
        label = f"{rows:,}-row commits, {MANY} streams / {FEW}"
        yield Ratio(label, rates[MANY], rates[FEW], "rows/s", GOAL)

    for count, database in databases.items():
        _resume_and_check(database, count)


def _create_paused(database: Database, count: int) -> None:
    with database.connect() as connection:
        for number in range(count):
            with in_schema(connection, f"copy {number}"):
                AGG.create_stream(connection)
                pause(connection)


def _resume_and_check(database: Database, count: int) -> None:
    with database.connect() as connection:
        expected = digest(connection, AGG.plain())
        for number in range(count):
            with in_schema(connection, f"copy {number}"):
                resume(connection)
                AGG.check(connection, expected)
