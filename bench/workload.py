"""The tables, the writers and the queries that the measures share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from harness import Cluster, Connection, Database, value

from .pgbench import Report, pgbench

Digest = tuple[object, ...]


@dataclass(frozen=True)
class Tables:
    """At scale 1, 200,000 events over 10,000 keys in 100 regions. Scaling keeps the group sizes."""

    scale: float

    @property
    def regions(self) -> int:
        return round(100 * self.scale)

    @property
    def keys(self) -> int:
        return 100 * self.regions

    @property
    def events(self) -> int:
        return 20 * self.keys

    def create(self, cluster: Cluster, name: str) -> Database:
        database = cluster.create_database(name, extension=False)
        database.psql(f"""
            CREATE TABLE dim (id int PRIMARY KEY, region int, name text);
            INSERT INTO dim SELECT n, n % {self.regions}, 'name ' || n
            FROM generate_series(1, {self.keys}) n;
            CREATE TABLE ev (id bigserial PRIMARY KEY, k int, amount int, ts timestamptz);
            {self.insert(self.events)};
            CREATE INDEX ON ev (k);
            VACUUM ANALYZE dim, ev;
        """)
        return database

    def insert(self, rows: int) -> str:
        """A statement that adds random events."""
        event = f"1 + floor(random() * {self.keys}), floor(random() * 1000), now()"
        if rows == 1:
            return f"INSERT INTO ev (k, amount, ts) VALUES ({event})"
        return f"INSERT INTO ev (k, amount, ts) SELECT {event} FROM generate_series(1, {rows})"

    def write(self, database: Database, rows_per_commit: int, *options: str) -> Report:
        return pgbench(database, "-Mprepared", *options, script=self.insert(rows_per_commit))


@dataclass(frozen=True)
class Query:
    """Its text names streaming sources {ev} and {dim}. It is maintained in the table "target"."""

    name: str
    columns: str
    text: str

    def plain(self, ev: str = "ev") -> str:
        return self.text.format(ev=ev, dim="dim").replace("STREAMING ", "")

    def create_stream(self, connection: Connection, data: str = "WITH DATA") -> None:
        query = self.text.format(ev="STREAMING ev", dim="STREAMING dim")
        connection.execute("CREATE EXTENSION IF NOT EXISTS streamext")
        connection.execute(f"CREATE STREAM target AS ({query} {data})")

    def check(self, connection: Connection, expected: Digest | None = None) -> None:
        """Raise unless the target has the plain query's rows, whose digest the caller may know."""
        held = digest(connection, f"SELECT {self.columns} FROM target")
        expected = expected or digest(connection, self.plain())
        if held != expected:
            raise RuntimeError(f"{self.name}: count and hash are {held}, the query's {expected}")


def digest(connection: Connection, query: str) -> Digest:
    """The number of a query's rows, and the sum of their hashes."""
    return connection.execute(
        f"SELECT count(*), sum(hash_record_extended(r, 0)) FROM ({query}) r"
    ).fetchall()[0]


@contextmanager
def in_schema(connection: Connection, name: str) -> Iterator[None]:
    """Make "target" mean the one in this schema, so that a database can have many."""
    connection.execute(f'CREATE SCHEMA IF NOT EXISTS "{name}"; SET search_path = "{name}", public')
    yield
    connection.execute("RESET search_path")


def sync(connection: Connection) -> None:
    connection.execute("SELECT streamext.sync('target', '10 min')")


def pause(connection: Connection) -> None:
    connection.execute("ALTER STREAM target PAUSE")


def resume(connection: Connection) -> None:
    """Returns when the backlog has been applied."""
    connection.execute("ALTER STREAM target RESUME")
    sync(connection)


def time_batch(connection: Connection, commit: Callable[[], object]) -> float:
    """The milliseconds that the worker spends on one transaction, so that no waiting counts."""
    total = """
        SELECT coalesce(extract(epoch FROM total_batch_time), 0)::float8 * 1000
        FROM streamext.stat_streams WHERE stream = 'target'::regclass"""
    before = value(connection, total)
    commit()
    sync(connection)
    return float(value(connection, total) - before)


FILTER = Query(
    "filter", "id, k, amount, ts",
    "SELECT e.id, e.k, e.amount, e.ts FROM {ev} e WHERE e.amount % 2 = 0",
)
LOOKUP = Query(
    "lookup", "id, amount, region, name",
    "SELECT e.id, e.amount, d.region, d.name FROM {ev} e JOIN dim d ON d.id = e.k",
)
AGG = Query(
    "agg", "k, n, total, mean",
    "SELECT e.k, count(*) AS n, sum(e.amount) AS total, avg(e.amount) AS mean "
    "FROM {ev} e GROUP BY e.k",
)
JOIN_AGG = Query(
    "join-agg", "region, n, total",
    "SELECT d.region, count(*) AS n, sum(e.amount) AS total "
    "FROM {ev} e JOIN {dim} d ON d.id = e.k GROUP BY d.region",
)
