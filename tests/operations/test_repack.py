"""pg_repack beside running streams."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import pytest
from psycopg import errors

from harness import value
from support.both_captures import CAPTURES, create_database
from support.contents import rows, states
from support.waiting import sync

QUERIES = {
    "totals": "SELECT k, sum(v), max(v) FROM STREAMING item GROUP BY k",
    "copied": "SELECT id, k, v FROM STREAMING item",
    "joined": "SELECT id, name, v FROM STREAMING item JOIN STREAMING kind USING (k)",
    "chained": "SELECT sum(v), count(*) FROM STREAMING copied",
}
SCHEMA = """
CREATE EXTENSION pg_repack;
CREATE TABLE kind (k int PRIMARY KEY, name text);
CREATE TABLE item (id int PRIMARY KEY, k int, v int);
CREATE INDEX ON item (k);
ALTER TABLE kind REPLICA IDENTITY FULL;
ALTER TABLE item REPLICA IDENTITY FULL;
INSERT INTO kind SELECT k, k FROM generate_series(0, 9) k;
INSERT INTO item SELECT i, i % 10, i FROM generate_series(1, 2000) i;
""" + "".join(f"CREATE STREAM {name} AS {query};" for name, query in QUERIES.items()) + """
CREATE STREAM updates AS SELECT count(*) FROM STREAMING UPDATE item;
ALTER TABLE totals ADD PRIMARY KEY (k);
ALTER TABLE copied ADD PRIMARY KEY (id);
"""
FILES = """SELECT relname, relfilenode FROM pg_class
    WHERE relkind = 'r' AND relnamespace::regnamespace::text IN ('public', 'streamext_internal')"""


def update_until(db, done):
    """Returns how many rows it has updated."""
    count = 0
    with db.connect() as connection:
        while not done.is_set():
            count += 1
            connection.execute("UPDATE item SET v = v + 1 WHERE id = %s", [count * 37 % 2000 + 1])
    return count


@pytest.mark.parametrize("kind", CAPTURES)
def test_a_whole_database_is_repacked_under_writes(cluster, kind):
    if not Path(cluster.installation.program("pg_repack")).exists():
        pytest.skip("this server has no pg_repack")
    db = create_database(cluster, f"repacked_{kind}", kind, SCHEMA)
    with db.connect() as conn, ThreadPoolExecutor() as pool:
        files = set(conn.execute(FILES))
        done = Event()
        updated = pool.submit(update_until, db, done)
        try:
            db.run("pg_repack")
        finally:
            done.set()
        count = updated.result()
        sync(conn)
        repacked = {name for name, _ in set(conn.execute(FILES)) - files}
        assert repacked == {"item", "kind", "totals", "copied"}
        for name, query in QUERIES.items():
            assert rows(conn, f"TABLE {name}") == rows(conn, query.replace("STREAMING ", ""))
        assert value(conn, "TABLE updates") == count
        assert set(states(conn).values()) == {"running"}
    cluster.check_log()
    cluster.drop_database(db.name)


def test_no_tool_can_follow_an_internal_table_by_a_trigger(conn):
    with pytest.raises(errors.WrongObjectType, match="part of a stream"):
        conn.execute("""CREATE TRIGGER follow AFTER UPDATE ON streamext_internal.progress
            FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()""")
