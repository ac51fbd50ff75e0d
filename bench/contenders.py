"""The ways to keep a query's result while writers run: ours, the baselines and the peer."""

from dataclasses import dataclass

from harness import Connection

from .workload import Query, sync


class Contender:
    """Keeps nothing: the writers alone."""

    def prepare(self, connection: Connection) -> None:
        """Create the table "target" and whatever maintains it."""

    def catch_up(self, connection: Connection) -> None:
        """Wait until the target holds every committed write."""

    def check(self, connection: Connection) -> None:
        """Raise if the target is wrong."""


@dataclass(frozen=True)
class Stream(Contender):
    query: Query
    capture: str = "trigger"

    @property
    def name(self) -> str:
        return f"{self.query.name}, {self.capture}"

    def prepare(self, connection: Connection) -> None:
        if self.capture == "logical":
            for table in "ev", "dim":
                connection.execute(f"ALTER TABLE {table} REPLICA IDENTITY FULL")
        connection.execute(f"SET streamext.default_capture = '{self.capture}'")
        self.query.create_stream(connection)
        sync(connection)

    def catch_up(self, connection: Connection) -> None:
        sync(connection)

    def check(self, connection: Connection) -> None:
        self.query.check(connection)


@dataclass(frozen=True)
class StoppedDecoder(Contender):
    """A stream with logical capture whose decoder stands still until resume()."""

    query: Query

    def prepare(self, connection: Connection) -> None:
        Stream(self.query, "logical").prepare(connection)
        self._set_wait_point(connection, "before_decoding")

    def resume(self, connection: Connection) -> None:
        """Let the decoder go on, and wait until the target holds every committed write."""
        self._set_wait_point(connection, "")
        sync(connection)

    def check(self, connection: Connection) -> None:
        self.query.check(connection)

    @staticmethod
    def _set_wait_point(connection: Connection, name: str) -> None:
        connection.execute(f"ALTER SYSTEM SET streamext.wait_point = '{name}'")
        connection.execute("SELECT pg_reload_conf()")


@dataclass(frozen=True)
class PgIvm(Contender):
    query: Query

    def prepare(self, connection: Connection) -> None:
        connection.execute("CREATE EXTENSION pg_ivm")
        connection.execute(
            f"ALTER DATABASE {connection.info.dbname} SET session_preload_libraries = pg_ivm"
        )
        connection.execute("SELECT pgivm.create_immv('target', %s)", [self.query.plain()])

    def check(self, connection: Connection) -> None:
        self.query.check(connection)


@dataclass(frozen=True)
class UpsertTrigger(Contender):
    """Count and sum by k, for inserts only, by the kind of trigger that suits the writer."""

    per_row: bool

    QUERY = Query(
        "upsert trigger", "k, n, total",
        "SELECT k, count(*) AS n, sum(amount) AS total FROM {ev} GROUP BY k",
    )

    def prepare(self, connection: Connection) -> None:
        if self.per_row:
            firing, delta = "FOR EACH ROW", "VALUES (NEW.k, 1, NEW.amount)"
        else:
            # In key order, or concurrent writers would deadlock.
            firing = "REFERENCING NEW TABLE AS added FOR EACH STATEMENT"
            delta = f"{self.QUERY.plain('added')} ORDER BY k"
        connection.execute(f"""
            CREATE TABLE target AS {self.QUERY.plain()};
            ALTER TABLE target ADD PRIMARY KEY (k);
            CREATE FUNCTION upsert() RETURNS trigger LANGUAGE plpgsql AS $$
            BEGIN
                INSERT INTO target AS t {delta}
                ON CONFLICT (k)
                DO UPDATE SET n = t.n + excluded.n, total = t.total + excluded.total;
                RETURN NULL;
            END $$;
            CREATE TRIGGER upsert AFTER INSERT ON ev {firing} EXECUTE FUNCTION upsert();
        """)

    def check(self, connection: Connection) -> None:
        self.QUERY.check(connection)
