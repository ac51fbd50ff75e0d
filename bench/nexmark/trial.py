"""One query's run: a stream follows the events batch by batch, and is then checked."""

import time
from dataclasses import dataclass

from harness import Connection, value

from .generator import TABLES, Generator, create_tables
from .queries import Query


@dataclass(frozen=True)
class Outcome:
    apply_seconds: float  # the worker's, over all batches
    elapsed_seconds: float  # the writer's, who waits for the stream after each batch
    plain_seconds: float
    rows: int


@dataclass(frozen=True)
class Events:
    """Generated once, into schema "staged", from where each trial copies them."""

    count: int
    per_batch: int = 10_000

    @property
    def batches(self) -> list[range]:
        starts = range(0, self.count, self.per_batch)
        return [range(start, min(start + self.per_batch, self.count)) for start in starts]

    def stage(self, connection: Connection) -> None:
        generator = Generator()
        connection.execute("CREATE SCHEMA staged")
        for number, events in enumerate(self.batches):
            selects = generator.people(events), generator.auctions(events), generator.bids(events)
            for table, select in zip(TABLES, selects):
                connection.execute(f"CREATE UNLOGGED TABLE staged.{table}_{number} AS {select}")

    def run(self, connection: Connection, query: Query) -> Outcome:
        """Raises if the stream's result is wrong. Leaves nothing behind otherwise."""
        connection.execute("CREATE SCHEMA trial; SET search_path = trial")
        create_tables(connection)
        connection.execute(query.setup or "SELECT")
        connection.execute(f"CREATE STREAM target AS ({query.text})")
        elapsed = self._write(connection, query, "SELECT streamext.sync('target', '10 min')")
        applied = value(connection, """
            SELECT extract(epoch FROM total_batch_time)::float8
            FROM streamext.stat_streams WHERE stream = 'target'::regclass""")

        connection.execute(f"VACUUM ANALYZE {', '.join(TABLES)}")
        plain = _time_plain(connection, query)
        outcome = Outcome(applied, elapsed, plain, _check(connection, query))
        connection.execute("DROP SCHEMA trial CASCADE")
        return outcome

    def time_load(self, connection: Connection, query: Query) -> float:
        """The seconds to write a query's events, with no stream and none of the query's indexes."""
        connection.execute("CREATE SCHEMA trial; SET search_path = trial")
        create_tables(connection)
        connection.execute("CHECKPOINT")
        seconds = self._write(connection, query)
        connection.execute("DROP SCHEMA trial CASCADE")
        return seconds

    def _write(self, connection: Connection, query: Query, after_batch: str = "") -> float:
        """Commits each batch of a query's events, and returns the seconds that it all took."""
        start = time.perf_counter()
        for number in range(len(self.batches)):
            connection.execute("; ".join(
                f"INSERT INTO {table} TABLE staged.{table}_{number}" for table in query.tables
            ))
            if after_batch:
                connection.execute(after_batch)
        return time.perf_counter() - start


def _time_plain(connection: Connection, query: Query) -> float:
    connection.execute("SET max_parallel_workers_per_gather = 0")
    start = time.perf_counter()
    connection.execute(f"CREATE TABLE plain AS {query.plain}")
    return time.perf_counter() - start


def _check(connection: Connection, query: Query) -> int:
    """Compare the two results by their count and hashes, and return the count."""
    held, expected = (
        connection.execute(
            f"SELECT count(*), sum(hash_record_extended(r, 0)) FROM ({rows}) r"
        ).fetchall()[0]
        for rows in map(query.compared.format, ["target", "plain"])
    )
    if held != expected:
        raise RuntimeError(f"{query.name}: count and hash are {held}, the query's {expected}")
    return int(held[0])
