"""Cases that may hit a cliff. Each has a database of its own, and a limit on its statements' time.

A case that runs into that limit, or into one of the server's, misses its goal.
"""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import median

from psycopg import errors

from harness import Cluster, Connection, value

from .report import Goal, Ratio
from .run import Run
from .workload import digest, in_schema

LIMITS = (
    errors.QueryCanceled, errors.OutOfMemory, errors.ProgramLimitExceeded,
    errors.ConfigurationLimitExceeded,
)


@dataclass(frozen=True)
class Case:
    """A stream called "target", and how to check it."""

    name: str
    query: str
    plain: str = ""  # if the query without its marks is not that
    compared: str = "*"  # a select list over either result

    def create_stream(self, connection: Connection, clauses: str = "") -> None:
        connection.execute(f"CREATE STREAM target AS ({self.query}) {clauses}")

    @property
    def plain_query(self) -> str:
        return self.plain or re.sub(r"STREAMING (INSERT )?", "", self.query)

    def check(self, connection: Connection, condition: str = "true") -> None:
        """Raise unless both results have the same rows that meet the condition, and some."""
        held, expected = (
            digest(connection, f"SELECT {self.compared} FROM ({rows}) result WHERE {condition}")
            for rows in ("TABLE target", self.plain_query)
        )
        if held != expected or held[0] == 0:
            raise RuntimeError(f"{self.name}: count and hash are {held}, the query's {expected}")


def attempt(
    run: Run, goals: dict[str, Goal], take: Callable[[Connection], Sequence[Ratio]],
    template: str = "template1",
) -> list[Ratio]:
    """What take() finds in a new database, or else a miss for each of these labels."""
    run.cluster.database().psql(f"CREATE DATABASE turn TEMPLATE {template}")
    try:
        with run.cluster.database("turn").connect() as connection:
            connection.execute("CREATE EXTENSION streamext")
            connection.execute(f"SET statement_timeout = '{run.options.timeout} s'")
            return list(take(connection))
    except LIMITS as error:
        print(f"    {', '.join(goals)}: {str(error).splitlines()[0]}")
        return [Ratio.unfinished(label, goal) for label, goal in goals.items()]
    finally:
        # This also ends a batch that is still running.
        run.cluster.drop_database("turn")


def time_schemas(
    run: Run, connection: Connection, case: Case, schemas: Sequence[str],
    time_one: Callable[[str], float], repeats: int,
) -> dict[str, list[float]]:
    """Each round's median time in each schema that has the case's stream, which is then checked."""
    def turn(schema: str) -> float:
        with in_schema(connection, schema):
            return median(time_one(schema) for _ in range(repeats))

    times = run.take_turns(schemas, turn)
    for schema in schemas:
        with in_schema(connection, schema):
            case.check(connection)
    return times


def scaled(run: Run, count: int) -> int:
    return max(2, round(count * run.options.scale))


def time_statement(connection: Connection, statement: str) -> float:
    """The milliseconds until a statement returns."""
    start = time.perf_counter()
    connection.execute(statement)
    return (time.perf_counter() - start) * 1000


def state_bytes(connection: Connection) -> float:
    """The size of the target's state tables with their indexes, or of one page if it has none."""
    size = "SELECT state_bytes FROM streamext.stat_streams WHERE stream = 'target'::regclass"
    return float(max(value(connection, size), 8192))


@contextmanager
def temporary_files(cluster: Cluster) -> Iterator[list[int]]:
    """Gives a list, and at the end puts in it the sizes that log_temp_files reported meanwhile."""
    sizes: list[int] = []
    start = cluster.log_path.stat().st_size
    yield sizes
    with cluster.log_path.open("rb") as log:
        log.seek(start)
        sizes += map(int, re.findall(rb'temporary file: path "[^"]*", size (\d+)', log.read()))
