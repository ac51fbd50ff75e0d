"""The tables and streams, once for each kind of capture, in a schema named after it.

Writers note each event in "history", which no stream reads. So a plain query can say what an event
stream must hold, although its source is purged.
"""

from dataclasses import dataclass

from harness import Connection, value

SCHEMAS = {"by_trigger": "trigger", "by_logical": "logical"}
ACCOUNTS = 200
OWNERS = 12
MONEY = 1000 * ACCOUNTS

TABLES = f"""
CREATE TABLE owners (owner int PRIMARY KEY, region int, note text);
CREATE TABLE accounts (id int PRIMARY KEY, owner int, balance numeric);
CREATE TABLE readings (sensor int, at timestamptz, v int) PARTITION BY HASH (sensor);
CREATE TABLE readings_0 PARTITION OF readings FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE readings_1 PARTITION OF readings FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE events (tx int, writer int, v int);
CREATE TABLE history (kind "char", tx int, writer int, v int);
CREATE TABLE archive (sensor int, v int) USING mars3 WITH (group_rows = 64);
CREATE INDEX ON accounts (owner);
CREATE INDEX ON readings (sensor);
ALTER TABLE owners REPLICA IDENTITY FULL;
ALTER TABLE accounts REPLICA IDENTITY FULL;
ALTER TABLE readings_0 REPLICA IDENTITY FULL;
ALTER TABLE readings_1 REPLICA IDENTITY FULL;
ALTER TABLE events REPLICA IDENTITY FULL;
INSERT INTO owners SELECT i, i % 3, '' FROM generate_series(1, {OWNERS}) i;
INSERT INTO accounts SELECT i, i % {OWNERS}, 1000 FROM generate_series(1, {ACCOUNTS}) i;
"""

MARS3 = "USING mars3"
INSERTED = "(SELECT * FROM history WHERE kind = 'i') h"
FIVE_SECONDS = "date_bin('5 s', at, '1970-01-01 00:00+00')"


@dataclass(frozen=True)
class Stream:
    name: str
    query: str
    clauses: str = ""
    instead: str = ""  # the plain query, where that is more than the query without its marks
    keeps_history: bool = False

    @property
    def plain_query(self) -> str:
        return self.instead or self.query.replace("STREAMING ", "")


STREAMS = [
    Stream("rich", "SELECT id, balance FROM STREAMING accounts WHERE balance > 1000", MARS3),
    Stream("by_owner", """SELECT owner, count(*), sum(balance), avg(balance), min(balance)
        FROM STREAMING accounts GROUP BY owner"""),
    Stream("money", "SELECT sum(sum) FROM STREAMING by_owner"),
    Stream("placed", """SELECT id, balance, region
        FROM STREAMING accounts LEFT JOIN STREAMING owners USING (owner)"""),
    Stream("by_region", """SELECT region, sum(balance), count(DISTINCT balance)
        FROM STREAMING placed GROUP BY region""", MARS3),
    Stream("shares", """SELECT owner, o.sum, m.sum AS whole, md5(note)
        FROM STREAMING by_owner o JOIN STREAMING owners USING (owner), STREAMING money m"""),
    Stream("richest", "SELECT id FROM STREAMING accounts ORDER BY balance DESC, id LIMIT 5"),
    Stream("ranked", """SELECT id, rank() OVER (PARTITION BY owner ORDER BY balance)
        FROM STREAMING accounts"""),
    Stream("steps", """SELECT id, balance - lag(balance) OVER (ORDER BY id) AS step
        FROM STREAMING accounts"""),
    Stream("above_mean", """SELECT id FROM STREAMING accounts
        WHERE balance > (SELECT avg(balance) FROM STREAMING accounts)"""),
    Stream("medians", """SELECT owner, percentile_disc(0.5) WITHIN GROUP (ORDER BY balance)
        FROM STREAMING accounts GROUP BY owner"""),
    Stream("reached", """WITH RECURSIVE r (owner) AS (SELECT 1
        UNION SELECT a.id FROM r JOIN STREAMING accounts a USING (owner) WHERE a.balance > 990)
        TABLE r"""),
    Stream("silent", """SELECT owner FROM STREAMING owners
        WHERE NOT EXISTS (SELECT FROM STREAMING readings WHERE sensor = owner AND v > 95)"""),
    Stream("listed", """SELECT sensor, array_agg(v ORDER BY v) FROM STREAMING readings
        GROUP BY sensor"""),
    Stream("copied", "SELECT sensor, v FROM STREAMING readings",
           "PARTITION BY RANGE (v) (START (0) END (50) EVERY (25))"),
    Stream("tumbled", """SELECT window_start, count(*), max(v) FROM tumble(readings, at, 5s)
        GROUP BY window_start""",
           instead=f"SELECT {FIVE_SECONDS}, count(*), max(v) FROM readings GROUP BY 1"),
    Stream("sessions", """SELECT sensor, window_start, count(*)
        FROM session(readings, at, 4s, 1d) PARTITION BY sensor GROUP BY window_start""",
           instead="""SELECT sensor, min(at), count(*) FROM (
            SELECT *, count(*) FILTER (WHERE gap >= '4 s') OVER (PARTITION BY sensor ORDER BY at) n
            FROM (SELECT *, at - lag(at) OVER (PARTITION BY sensor ORDER BY at) gap FROM readings) g
        ) s GROUP BY sensor, n"""),
    Stream("archived", "SELECT sensor, count(*), sum(v) FROM STREAMING archive GROUP BY sensor"),
    Stream("inserted", "SELECT tx, v FROM STREAMING INSERT events", f"{MARS3} ORDER BY tx",
           f"SELECT tx, v FROM {INSERTED}", True),
    Stream("counted", "SELECT v % 7 AS rest, count(*) FROM STREAMING INSERT inserted GROUP BY 1",
           "", f"SELECT v % 7, count(*) FROM {INSERTED} GROUP BY 1", True),
    Stream("updated", "SELECT count(*), sum(v) FROM STREAMING UPDATE events",
           "", "SELECT count(*), sum(v) FROM history WHERE kind = 'u'", True),
    Stream("deleted", "SELECT count(*), sum(v) FROM STREAMING DELETE events",
           "", "SELECT count(*), sum(v) FROM history WHERE kind = 'd'", True),
    Stream("firsts", "SELECT tx FROM dedup(events, tx, 0s, 0)",
           "", f"SELECT DISTINCT tx FROM {INSERTED}", True),
    Stream("newest", "SELECT writer, latest(tx) FROM STREAMING INSERT events GROUP BY writer",
           "", f"SELECT writer, max(tx) FROM {INSERTED} GROUP BY writer", True),
]

# This one is dropped and built again under load, so a kill can leave it absent or broken.
PASSING = Stream("passing", """SELECT region, count(*), sum(balance)
    FROM STREAMING accounts JOIN STREAMING owners USING (owner) GROUP BY region""")


def create(connection: Connection) -> None:
    for schema, capture in SCHEMAS.items():
        connection.execute(f"CREATE SCHEMA {schema}; SET search_path = {schema}; {TABLES}")
        connection.execute(f"SET streamext.default_capture = '{capture}'")
        for stream in STREAMS:
            connection.execute(f"CREATE STREAM {stream.name} AS ({stream.query}) {stream.clauses}")


def differences(connection: Connection, schema: str) -> list[str]:
    """Describe each stream that is not equal to its plain query. There must be no writer."""
    connection.execute(f"SET search_path = {schema}")
    found = []
    has_passing = value(connection, """SELECT EXISTS (SELECT FROM streamext.streams
        WHERE stream = to_regclass(%s) AND state = 'running')""", PASSING.name)
    for stream in [*STREAMS, PASSING] if has_passing else STREAMS:
        rows = connection.execute(f"""
            SELECT line, sum(n) FROM (
                SELECT s::text AS line, 1 AS n FROM {stream.name} s
                UNION ALL SELECT q::text, -1 FROM ({stream.plain_query}) q
            ) both_sides GROUP BY line HAVING sum(n) <> 0 LIMIT 5""").fetchall()
        if rows:
            found.append(f"{schema}.{stream.name} has these rows too often or too seldom: {rows}")
    return found
