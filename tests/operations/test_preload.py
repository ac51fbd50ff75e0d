"""A server that has been restarted without the preload: DDL is watched all the same.

Each statement is the first of its session, and so starts before the library is loaded.
"""

import psycopg
import pytest

from harness import value
from support.both_captures import CAPTURES, create_database, decoding_cluster
from support.waiting import sync, wait_for

SCHEMA = """
CREATE TABLE {0} (k int, v int) PARTITION BY LIST (k);
CREATE TABLE {0}_1 PARTITION OF {0} FOR VALUES IN (1);
CREATE TABLE {0}_2 PARTITION OF {0} FOR VALUES IN (2);
CREATE TABLE {0}_3 (k int, v int);
ALTER TABLE {0}_1 REPLICA IDENTITY FULL;
ALTER TABLE {0}_2 REPLICA IDENTITY FULL;
ALTER TABLE {0}_3 REPLICA IDENTITY FULL;
INSERT INTO {0} VALUES (1, 1), (2, 2);
INSERT INTO {0}_3 VALUES (3, 4);
CREATE VIEW {0}_view AS TABLE {0};
CREATE STREAM {0}_total AS SELECT sum(v) FROM STREAMING {0}_view;
"""

# By the name of its table: what is done, one session after another, and the sum or state after it.
CASES = {
    "written": (["UPDATE {0} SET k = 1, v = v * 2", "INSERT INTO {0} VALUES (2, 8)"], 14),
    "truncated": (["INSERT INTO {0} VALUES (1, 8); TRUNCATE {0}_1"], 2),
    "detached": (["ALTER TABLE {0} DETACH PARTITION {0}_1", "UPDATE {0}_1 SET v = 8"], 2),
    "dropped": (["DROP TABLE {0}_2"], 1),
    "attached": (["ALTER TABLE {0} ATTACH PARTITION {0}_3 FOR VALUES IN (3)"], 7),
    "added": (["CREATE TABLE {0}_4 PARTITION OF {0} DEFAULT; INSERT INTO {0} VALUES (4, 8)"], 11),
    "nested": (["DO 'BEGIN DROP TABLE {0}_1; ALTER TABLE {0} DETACH PARTITION {0}_2; END'"], None),
    "retried": (["""DO 'BEGIN BEGIN ALTER TABLE {0} ATTACH PARTITION {0}_3 FOR VALUES IN (4);
        EXCEPTION WHEN check_violation THEN NULL; END; DROP TABLE {0}_1; END'"""], 2),
    "enabled": (["ALTER TABLE {0}_1 ENABLE TRIGGER ALL",
                 "SET session_replication_role = replica; UPDATE {0} SET v = 8"], 16),
    "rewritten": (["DELETE FROM {0}_1", "ALTER TABLE {0} ADD x float DEFAULT random()"], 2),
    "clustered": (["CREATE INDEX {0}_v ON {0}_2 (v)", """UPDATE {0} SET v = 8;
        CLUSTER {0}_2 USING {0}_v; UPDATE {0} SET v = v + 1; TRUNCATE {0}_1"""], 9),
    "replaced": (["CREATE OR REPLACE VIEW {0}_view AS SELECT k, -v AS v FROM {0}"], -3),
    "cascaded": (["CREATE SCHEMA s; ALTER TABLE {0}_1 SET SCHEMA s", "DROP SCHEMA s CASCADE"],
                 "broken"),
}

REFUSED = [
    "ALTER TABLE t_1 DISABLE TRIGGER ALL",
    "SET session_replication_role = replica; ALTER TABLE t_1 DISABLE TRIGGER ALL",
    "ALTER TABLE t_1 SET UNLOGGED",
    "ALTER TABLE t DETACH PARTITION t_1 CONCURRENTLY",
    "ALTER TABLE t_total DISABLE TRIGGER ALL",
    "ALTER TABLE t_total SET UNLOGGED",
    "CREATE TABLE child () INHERITS (t_total)",
    "DELETE FROM t_total",
    "TRUNCATE t_total",
]


@pytest.fixture(scope="module")
def server(installation):
    with decoding_cluster(installation, "preload") as cluster:
        yield cluster


def restart(server, preload):
    server.restart(settings={"shared_preload_libraries": "streamext" if preload else ""})


@pytest.mark.parametrize("kind", CAPTURES)
def test_ddl_is_followed_or_refused_as_with_the_preload(server, kind):
    restart(server, preload=True)
    db = create_database(server, kind, kind, "".join(map(SCHEMA.format, [*CASES, "t"])))
    restart(server, preload=False)
    for table, (statements, _) in CASES.items():
        for statement in statements:
            with db.connect() as connection:
                connection.execute(statement.format(table))
    weakening = ["ALTER TABLE t_1 REPLICA IDENTITY NOTHING"] if kind == "logical" else []
    for statement in REFUSED + weakening:
        with db.connect() as connection, pytest.raises(psycopg.Error, match="(?i)cannot .*stream"):
            connection.execute(statement)
    with db.connect() as connection:
        assert connection.execute("""SELECT state, last_error ~ 'shared_preload_libraries'
            FROM streamext.streams WHERE stream = 't_total'::regclass""").fetchone() == (
            "waiting", True
        )
        connection.execute("CREATE TABLE other (); DROP TABLE other")
        connection.execute("BEGIN; INSERT INTO t VALUES (1, 8); PREPARE TRANSACTION 'unloaded'")
        connection.execute("COMMIT PREPARED 'unloaded'")
        connection.execute("CREATE DATABASE other")
        connection.execute("DROP DATABASE other")

    restart(server, preload=True)
    with db.connect() as connection:
        wait_for(connection, "SELECT sum = 11 FROM t_total")
        sync(connection)
        outcomes = {
            table: value(connection, f"""
                SELECT CASE state WHEN 'running' THEN (TABLE {table}_total)::text ELSE state END
                FROM streamext.streams WHERE stream = '{table}_total'::regclass""")
            for table in CASES
        }
    assert outcomes == {table: due and str(due) for table, (_, due) in CASES.items()}


def test_dropping_streams_or_the_extension_ends_capture(server):
    endings = ["DROP TABLE t_total", "DROP VIEW t_view CASCADE", "DROP EXTENSION streamext CASCADE"]
    restart(server, preload=True)
    databases = [
        (create_database(server, f"ended_{kind}_{number}", kind, SCHEMA.format("t")), ending)
        for kind in CAPTURES for number, ending in enumerate(endings)
    ]
    restart(server, preload=False)
    remains = """SELECT (SELECT count(*) FROM pg_trigger),
        (SELECT count(*) FROM pg_class WHERE relname ~ '^log_'),
        (SELECT count(*) FROM pg_replication_slots WHERE database = current_database())"""
    for db, ending in databases:
        before = db.psql(remains)
        assert db.psql(f"BEGIN; {ending}; ROLLBACK; {remains}") == before
        assert db.psql(f"{ending}; {remains}").split() == ["0|0|0"], db.name


def test_stream_is_created_within_other_ddl(conn):
    """The event triggers that watch DDL have PostgreSQL collect what such a statement does."""
    conn.execute("""CREATE TABLE t (v int); INSERT INTO t VALUES (1);
        CREATE TABLE tags AS SELECT streamext.execute($$
            CREATE STREAM s AS SELECT v, count(*) FROM STREAMING t GROUP BY v;
            ALTER STREAM s SET (fillfactor = 70)$$)""")
    assert conn.execute("TABLE s").fetchall() == [(1, 1)]
