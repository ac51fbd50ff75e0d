"""A database with every kind of stream, state and target, and changes pending, to be carried off.

The role "app", no superuser, owns it all. Each schema is set up by before_*(), and is written to
and checked in the copy by after_*().
"""

import itertools
from collections import Counter

import psycopg
import pytest

from harness import value
from support import function_streams, query_batches, shapes
from support.function_history import SEED, History, run
from support.waiting import sync

TYPES = """
CREATE TYPE mood AS ENUM ('sad', 'happy');
ALTER TYPE mood ADD VALUE 'calm' BEFORE 'happy';
CREATE TYPE place AS (name text, mood mood, spot point);
CREATE DOMAIN small AS int;
CREATE TABLE "Odd ""Tablé" (
    gone text, id int PRIMARY KEY, mood mood, moods mood[], place place, n small, doc json,
    x float8, note text, ts timestamptz, spare int);
ALTER TABLE "Odd ""Tablé" DROP gone;
CREATE INDEX ON "Odd ""Tablé" (moods);
CREATE INDEX ON "Odd ""Tablé" (n);
CREATE VIEW t AS SELECT id, mood, moods, place, n, doc, x, note, ts FROM "Odd ""Tablé";
CREATE TABLE region (mood mood, name text);
"""

INSERT = """
INSERT INTO t SELECT i, m, ARRAY[m, NULL, 'sad'], ('a "b", {c}\\', m, point(i, 0.1))::place,
    i %% 5, format('{"n":  %%s}', i)::json, i / 3.0,
    (ARRAY['NULL', '', NULL, repeat(md5(i::text), 300)])[i %% 4 + 1], now() - i * interval '1 h'
FROM generate_series(%s::int, %s::int) i,
    LATERAL (SELECT (enum_range(NULL::mood))[i %% 3 + 1] AS m) moods
"""

# These equal their queries.
PLAIN = {
    "copied": ("SELECT mood, moods, place, doc, x, note, n FROM STREAMING t", ""),
    "by_mood": ("SELECT mood, moods, count(*), max(mood) FROM STREAMING t GROUP BY 1, 2", ""),
    "below": ("SELECT max, sum(count) FROM STREAMING by_mood GROUP BY 1", ""),
    "latest": ("SELECT DISTINCT ON (n) n, mood, place FROM STREAMING t ORDER BY n, id DESC", ""),
    "ends": (
        """SELECT n, earliest(doc ORDER BY mood), latest(mood ORDER BY moods, x)
        FROM STREAMING t GROUP BY n""",
        "",
    ),
    "tied": (
        """SELECT n, rank FROM (SELECT *, row_number() OVER (PARTITION BY n) AS rank, place::text
        AS label FROM STREAMING t) r WHERE rank <= 3 AND label <> ''""",
        "",
    ),
    "reached": (
        """WITH RECURSIVE r AS (SELECT n::int, mood FROM STREAMING t WHERE id < 3
        UNION SELECT t.id % 5, t.mood FROM r JOIN STREAMING t ON t.n = r.n) TABLE r""",
        "",
    ),
    "running": (
        """SELECT id, sum(x::numeric) OVER w, max(mood) OVER w, dense_rank() OVER w,
        count(*) OVER (w RANGE 3 PRECEDING) FROM STREAMING t WINDOW w AS (ORDER BY id)""",
        "",
    ),
    "correlated": (
        """SELECT id, (SELECT count(*) FROM STREAMING t u WHERE u.moods > t.moods)
        FROM STREAMING t""",
        "",
    ),
    "relabelled": (
        """SELECT t.id, u.x FROM STREAMING t LEFT JOIN STREAMING t u ON u.id = t.n
        JOIN (SELECT n, count(*) FROM STREAMING t GROUP BY n) g ON g.n = t.id""",
        "",
    ),
    "gathered": ("SELECT n, array_agg(mood ORDER BY id) FROM STREAMING t GROUP BY n", ""),
    "typical": (
        """SELECT n, count(DISTINCT moods), sum(DISTINCT id % 4) FILTER (WHERE mood > 'sad'),
        avg(DISTINCT id % 4), percentile_disc(0.5) WITHIN GROUP (ORDER BY mood)
        FROM STREAMING t GROUP BY n""",
        "",
    ),
    "columnar": (
        "SELECT id, mood, moods FROM STREAMING t",
        """USING mars3 WITH (compresslevel = 3, group_rows = 4) DISTRIBUTED BY (mood) ORDER BY id
        PARTITION BY RANGE (id) (START (0) END (40) EVERY (20))""",
    ),
}

OTHERS = """
CREATE STREAM picks AS SELECT DISTINCT ON (n) n, id, mood FROM STREAMING t ORDER BY n;
CREATE STREAM fresh AS (SELECT id, mood FROM STREAMING t WITH NO DATA);
CREATE STREAM placed AS SELECT name, count(*) FROM STREAMING t JOIN region USING (mood) GROUP BY 1;
CREATE STREAM deleted AS SELECT id, n, place FROM STREAMING DELETE t;
CREATE STREAM recent AS (SELECT id, ts FROM STREAMING t)
    WITH (retention = '1 year', time_column = ts, batch_interval = '7 ms');
CREATE STREAM feed (mood mood) WITH (retention = '0');
CREATE STREAM kept (mood mood) WITH (retention = '1 year');
CREATE STREAM fed AS SELECT mood FROM STREAMING feed UNION ALL SELECT mood FROM STREAMING kept;
CREATE STREAM spared AS SELECT sum(spare) FROM STREAMING "Odd ""Tablé";
"""

CATALOG = """
SELECT stream::text, definition, sources::text, capture, options, distributed_by, order_by, state
FROM streamext.streams ORDER BY 1
"""

DEPENDENCIES = """
SELECT DISTINCT pg_describe_object(classid, objid, 0), deptype,
    pg_describe_object(refclassid, refobjid, 0)
FROM pg_depend WHERE objid >= 16384 AND (refclassid = 'pg_constraint'::regclass AND deptype = 'n'
    OR classid = 'pg_class'::regclass AND refclassid = classid)
    AND pg_describe_object(classid, objid, 0) NOT LIKE '%pg_toast%'
"""


def connect(db, schema="public"):
    return db.connect(user="app", options=f"-c search_path={schema}", prepare_threshold=None)


def alter_streams(conn, action, condition="true"):
    names = conn.execute(f"""
        SELECT stream::text FROM streamext.streams
        WHERE pg_table_is_visible(stream) AND definition IS NOT NULL AND {condition}""").fetchall()
    conn.execute("".join(f"ALTER STREAM {name} {action};" for (name,) in names))


def rows(conn, query):
    return Counter(row for (row,) in conn.execute(f"SELECT q::text FROM ({query}) q"))


class Menagerie:
    def __init__(self, cluster, name):
        cluster.database().psql("CREATE ROLE app LOGIN")
        self.db = cluster.create_database(name)
        self.db.psql(f"ALTER DATABASE {name} OWNER TO app")
        self.history = History(SEED, 2)
        for schema in "types", "functions", "shapes":
            with connect(self.db, schema) as conn:
                conn.execute(f"CREATE SCHEMA {schema}")
                getattr(self, f"before_{schema}")(conn)
        with connect(self.db) as conn:
            self.catalog = conn.execute(CATALOG).fetchall()
            self.dependencies = set(conn.execute(DEPENDENCIES))
            backlogs = rows(conn, "SELECT DISTINCT pending_bytes FROM streamext.stat_streams")
            assert len(backlogs) > 9

    def check(self, db):
        """A copy has the same streams, and they resume with nothing lost or doubled."""
        with connect(db) as conn:
            assert conn.execute(CATALOG).fetchall() == self.catalog
            assert set(conn.execute(DEPENDENCIES)) == self.dependencies
        for schema in "types", "functions", "shapes":
            with connect(db, schema) as conn:
                getattr(self, f"after_{schema}")(conn)
        with db.connect() as conn:
            conn.execute("DROP SCHEMA types, functions, shapes CASCADE")
            assert internal_relations(conn) == []

    def before_types(self, conn):
        conn.execute(TYPES)
        conn.execute("INSERT INTO region VALUES ('sad', 'north'), ('calm', 'north')")
        conn.execute("INSERT INTO region VALUES ('happy', 'south')")
        conn.execute(INSERT, [1, 30])
        for name, (query, clauses) in PLAIN.items():
            conn.execute(f"CREATE STREAM {name} AS ({query}) {clauses}")
        conn.execute(OTHERS)
        conn.execute("UPDATE region SET name = 'east' WHERE mood = 'sad'")
        conn.execute(INSERT, [31, 60])
        conn.execute("UPDATE t SET ts = ts - interval '2 years' WHERE id = 7")
        sync(conn)
        conn.execute("SELECT streamext.compact('columnar')")
        alter_streams(conn, "PAUSE")
        conn.execute(INSERT, [61, 90])
        conn.execute("INSERT INTO feed VALUES ('sad'); INSERT INTO kept VALUES ('calm')")
        conn.execute("""
            UPDATE "Odd ""Tablé" SET x = 'NaN', spare = id WHERE id % 10 = 0;
            DELETE FROM t WHERE n = 4""")
        # The log now has a column of another type, and values that its domain would refuse.
        conn.execute("""
            DROP STREAM spared;
            ALTER TABLE "Odd ""Tablé" ALTER spare TYPE text;
            ALTER TABLE "Odd ""Tablé" RENAME note TO "new, name";
            ALTER TYPE mood RENAME TO feeling""")

    def after_types(self, conn):
        conn.execute(INSERT.replace("::mood", "::feeling"), [91, 120])
        conn.execute("DELETE FROM t WHERE id IN (3, 6, 33, 63) OR n = 4")
        conn.execute("INSERT INTO feed VALUES ('happy'); DELETE FROM kept")
        alter_streams(conn, "RESUME")
        sync(conn)
        conn.execute("DELETE FROM t WHERE id % 7 = 1")
        sync(conn)
        due = {name: query.replace("STREAMING", "") for name, (query, _) in PLAIN.items()} | {
            "fed": "SELECT unnest(enum_range(NULL::feeling))",
            "fresh": "SELECT id, mood FROM t WHERE id > 30",
            "placed": """SELECT CASE WHEN mood = 'happy' THEN 'south'
                WHEN mood = 'sad' AND id > 30 THEN 'east' ELSE 'north' END, count(*)
                FROM t GROUP BY 1""",
            "recent": "SELECT id, ts FROM t WHERE id <> 7",
        }
        for name, query in due.items():
            assert (name, rows(conn, f"TABLE {name}")) == (name, rows(conn, query))
        assert rows(conn, "SELECT id FROM deleted") == rows(
            conn, "SELECT generate_series(1, 120) EXCEPT SELECT id FROM t"
        )
        assert rows(conn, "SELECT n FROM picks JOIN t USING (n, id, mood)") == rows(
            conn, "SELECT DISTINCT n FROM t"
        )
        assert value(conn, "SELECT sum(rows_too_old) FROM streamext.stat_streams") == 1
        with pytest.raises(psycopg.errors.WrongObjectType):
            conn.execute("DELETE FROM copied")

    def before_functions(self, conn):
        function_streams.create_streams(conn, self.history)
        function_streams.outlast_ttl(conn)
        self.run_history(conn, 0, 10)
        sync(conn)
        alter_streams(conn, "PAUSE", "stream::oid::int % 2 = 0")
        self.run_history(conn, 10, 20)
        sync(conn)
        alter_streams(conn, "PAUSE")
        self.run_history(conn, 20, 30)

    def after_functions(self, conn):
        self.run_history(conn, 30, 40)
        alter_streams(conn, "RESUME")
        self.run_history(conn, 40, None)
        function_streams.check(conn, self.history)

    def run_history(self, conn, start, end):
        for statements in self.history.transactions[start:end]:
            run(conn, statements)

    def before_shapes(self, conn):
        shapes.create_streams(conn)
        write_shapes(conn, "first")
        sync(conn)
        alter_streams(conn, "PAUSE", "stream::text IN ('stacked', 'joined', 'debits')")
        write_shapes(conn, "second")
        sync(conn)
        alter_streams(conn, "PAUSE")
        write_shapes(conn, "third")

    def after_shapes(self, conn):
        alter_streams(conn, "RESUME")
        shapes.assert_streams_equal_queries(conn)
        write_shapes(conn, "fourth")
        shapes.assert_streams_equal_queries(conn)


def write_shapes(conn, seed):
    writer = shapes.Writer(seed)
    for _ in range(40):
        try:
            conn.execute(";".join(writer.transaction()))
        except psycopg.errors.UniqueViolation:
            conn.execute("ROLLBACK")


def internal_relations(conn):
    """The names of those that streams have made."""
    return [name for (name,) in conn.execute("""
        SELECT relname FROM pg_class WHERE relnamespace = 'streamext_internal'::regnamespace
            AND relkind IN ('r', 'v') AND relname ~ '\\d$' ORDER BY 1""")]


def some_batches():
    """Of generated queries: one for each 150 of STREAMEXT_QUERIES."""
    return itertools.islice(query_batches.batches(), max(query_batches.QUERIES // 150, 1))


def begin_batch(conn, batch):
    """Create a batch's streams, leave its third round pending, and return their queries by name."""
    conn.execute(f"{query_batches.SKIP_INDEX_CHECK}; SET jit = off")
    conn.execute(";".join(batch.setup))
    queries = {}
    for number, query in enumerate(batch.queries):
        try:
            conn.execute(query_batches.create_stream(f"s{number}", query))
            queries[f"s{number}"] = query
        except psycopg.errors.FeatureNotSupported:
            pass
    for number, changes in enumerate(batch.rounds[:3]):
        if number == 2:
            sync(conn)
            alter_streams(conn, "PAUSE")
        for statement in changes:
            conn.execute(statement)
    return queries


def end_batch(conn, batch, queries):
    """Run the other rounds in a copy, and compare."""
    conn.execute("SET jit = off")
    alter_streams(conn, "RESUME")
    for statement in itertools.chain(*batch.rounds[3:]):
        conn.execute(statement)
    assert queries
    for name, query in queries.items():
        sync(conn, name)
        assert query_batches.difference(conn, name, query) == "", query
