"""pg_repack on mars3 tables, and on heaps where mars3 is the default access method."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import throwaway_cluster, value
from support.waiting import sync, wait_for

SETTINGS = {"streamext.seal_delay": 0, "streamext.seal_min_rows": 10}
TABLES = {
    "plain": "USING heap",
    "bare": "USING mars3",
    "sorted": """USING mars3 WITH (order_by = '"V", id', group_rows = 64, fillfactor = 90)""",
}
DEFINITION = "SELECT ROW(relam, reloptions)::text FROM pg_class WHERE oid = %s::regclass"
ROWS = "SELECT array_agg(t::text ORDER BY id) FROM {} t"


@pytest.fixture(scope="module")
def cluster(installation):
    if not Path(installation.program("pg_repack")).exists():
        pytest.skip("this server has no pg_repack")
    with throwaway_cluster(installation, "mars3_repack", SETTINGS) as own:
        yield own


def wait_until_sealed(connection, table):
    """A sealing can leave just under seal_min_rows, and as many more do not make the table due."""
    wait_for(connection, "SELECT unsealed_rows < 20 FROM streamext.mars3_storage(%s)", table)


def write_until(db, done):
    """Give the same changes to all tables, and to one that pg_repack skips for want of a key."""
    with db.connect() as connection:
        for number in itertools.takewhile(lambda _: not done.wait(0.005), itertools.count(1)):
            for table in [*TABLES, "expected"]:
                connection.execute(f"""
                    UPDATE {table} SET "V" = "V" + 1 WHERE id = {number * 7 % 3000};
                    DELETE FROM {table} WHERE id = {number * 13 % 3000};
                    INSERT INTO {table} VALUES ({-number}, 0)""")


@pytest.mark.parametrize("default", ["heap", "mars3"])
def test_a_database_is_repacked_under_writes(db, conn, default):
    conn.execute("CREATE EXTENSION pg_repack")
    for table, storage in {**TABLES, "expected": "USING heap"}.items():
        conn.execute(f"""
            CREATE TABLE {table} (id int, gone int, "V" int) {storage};
            INSERT INTO {table} SELECT id, id, id % 7 FROM generate_series(1, 3000) id;
            ALTER TABLE {table} DROP gone""")
    for table in TABLES:
        conn.execute(f"ALTER TABLE {table} ADD PRIMARY KEY (id)")
    conn.execute(f"ALTER DATABASE {db.name} SET default_table_access_method = {default}")
    definitions = {table: value(conn, DEFINITION, table) for table in TABLES}
    files = {table: value(conn, "SELECT pg_relation_filenode(%s)", table) for table in TABLES}

    done = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write_until, db, done)
        try:
            db.run("pg_repack", "--schema=public")
        finally:
            done.set()
        writer.result()

    wait_until_sealed(conn, "bare")
    wait_until_sealed(conn, "sorted")
    for table in TABLES:
        assert value(conn, "SELECT pg_relation_filenode(%s)", table) != files[table]
        assert value(conn, DEFINITION, table) == definitions[table]
        assert value(conn, ROWS.format(table)) == value(conn, ROWS.format("expected"))


@pytest.mark.parametrize("column", ["position", "a)b;--", "fillfactor=10"])
def test_any_column_name_can_be_in_the_sort_key(db, conn, column):
    """pg_repack repeats a table's options without quoting them."""
    conn.execute(f"""
        CREATE EXTENSION pg_repack;
        CREATE TABLE t (id int PRIMARY KEY, "{column}" int) USING mars3
            WITH (order_by = '{column},id', autoseal = off);
        INSERT INTO t SELECT id, -id FROM generate_series(1, 100) id;
        SELECT streamext.compact('t')""")
    file = value(conn, "SELECT pg_relation_filenode('t')")
    db.run("pg_repack", "--table=t")
    assert value(conn, "SELECT pg_relation_filenode('t')") != file
    conn.execute("SELECT streamext.compact('t')")
    assert value(conn, "SELECT array_agg(id ORDER BY ctid) FROM t") == list(range(100, 0, -1))


@pytest.mark.parametrize("switch", ["--no-order", "--order-by=id DESC", "--only-indexes"])
def test_partitions_keep_large_values_and_added_columns(db, conn, switch):
    conn.execute("""
        CREATE EXTENSION pg_repack;
        CREATE TABLE t (id int PRIMARY KEY, large text) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (50)
            USING mars3 WITH (order_by = id, toast.autovacuum_enabled = off);
        CREATE TABLE high PARTITION OF t DEFAULT;
        INSERT INTO t SELECT id, string_agg(md5((id * n)::text), '')
        FROM generate_series(1, 100) id, generate_series(1, 200) n GROUP BY id;
        SELECT streamext.compact('t');
        ALTER TABLE t ADD added int DEFAULT 7;
        DELETE FROM t WHERE id % 5 = 0;
        UPDATE t SET added = 8 WHERE id % 7 = 0""")
    rows = value(conn, ROWS.format("t"))
    file = value(conn, "SELECT pg_relation_filenode('low_pkey')")
    db.run("pg_repack", "--parent-table=t", switch)
    assert value(conn, "SELECT pg_relation_filenode('low_pkey')") != file
    for method in ("seqscan", "indexscan"):
        conn.execute(f"RESET ALL; SET enable_{method} = off")
        assert value(conn, ROWS.format("t") + " WHERE id > 0") == rows


def test_a_heap_keeps_its_rows_while_pg_repack_waits(db, conn):
    """The wait gives the sealer time for the copy, which it must leave alone."""
    conn.execute(f"""
        CREATE EXTENSION pg_repack;
        CREATE TABLE t (id int PRIMARY KEY, v text);
        INSERT INTO t SELECT generate_series(1, 3000);
        ALTER DATABASE {db.name} SET default_table_access_method = mars3""")
    with db.connect() as old, ThreadPoolExecutor(1) as pool:
        with old.transaction():
            old.execute("SELECT pg_current_xact_id()")
            repack = pool.submit(db.run, "pg_repack", "--table=t")
            wait_for(conn, "SELECT to_regclass('repack.table_' || 't'::regclass::oid)")
            conn.execute("CREATE TABLE later USING mars3 AS SELECT generate_series(1, 100)")
            wait_until_sealed(conn, "later")
        repack.result()
    assert value(conn, "SELECT count(*) FROM t") == 3000


@pytest.mark.parametrize("remedy", [
    "SELECT streamext.compact('t')", "INSERT INTO t SELECT generate_series(101, 200)",
])
def test_a_table_without_a_toast_relation_is_sealed_all_the_same(conn, remedy):
    """pg_repack leaves such a table where streamext is not preloaded."""
    conn.execute("""
        CREATE TABLE t USING heap AS SELECT generate_series(1, 100) AS id;
        UPDATE pg_class SET relam = (SELECT oid FROM pg_am WHERE amname = 'mars3')
        WHERE relname = 't'""")
    conn.execute(remedy)
    wait_until_sealed(conn, "t")
    assert value(conn, "SELECT sum(id) FROM t WHERE id <= 100") == 5050


def test_a_stream_goes_on_after_its_database_is_repacked(db, conn):
    conn.execute("""
        CREATE EXTENSION pg_repack;
        CREATE TABLE t (id int PRIMARY KEY, k int) USING mars3;
        INSERT INTO t SELECT id, id % 50 FROM generate_series(1, 1000) id""")
    conn.execute("""
        CREATE STREAM s AS (SELECT k, max(id) FROM STREAMING t GROUP BY k) USING mars3
        ORDER BY k""")
    conn.execute("SELECT streamext.compact('t'), streamext.compact('s')")
    conn.execute(f"ALTER DATABASE {db.name} SET default_table_access_method = mars3")
    db.run("pg_repack")
    conn.execute("DELETE FROM t WHERE id > 500")
    sync(conn)
    assert value(conn, "SELECT array_agg(max ORDER BY max) FROM s") == list(range(451, 501))
