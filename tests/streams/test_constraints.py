"""Constraints that are not valid yet, or were not under the snapshot of a batch."""

from contextlib import contextmanager

import pytest
from psycopg import errors

from harness import value
from support.waiting import server_setting, sync, worker_at

PARTITIONED = "PARTITION BY RANGE (id); CREATE TABLE b1 PARTITION OF b DEFAULT"


@contextmanager
def batch_held_after(conn, change):
    """The body runs after the batch for this change has taken its snapshot."""
    sync(conn)
    with server_setting(conn, "streamext.wait_point", "after_snapshot"):
        conn.execute(change)
        worker_at(conn, "after_snapshot")
        yield
    sync(conn)


@pytest.mark.parametrize("constraint, layout, condition, bad", [
    ("CHECK (v >= 0)", PARTITIONED, "v < 0", "-5"),
    ("NOT NULL v", PARTITIONED, "v IS NULL", "NULL"),
    ("NOT NULL v", "", "v IS NULL", "NULL"),
    ("FOREIGN KEY (v) REFERENCES known", "", "v < 0", "-5"),
])
def test_constraint_is_validated_during_a_batch(conn, constraint, layout, condition, bad):
    if constraint.startswith("NOT NULL") and conn.info.server_version < 180000:
        pytest.skip("NOT NULL cannot be NOT VALID")
    conn.execute(f"""
        CREATE TABLE known (v int PRIMARY KEY); INSERT INTO known VALUES (0);
        CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY, v int) {layout};
        INSERT INTO a VALUES (1); INSERT INTO b VALUES (1, {bad}), (2, {bad});
        ALTER TABLE b ADD CONSTRAINT late {constraint} NOT VALID;
        CREATE STREAM s AS
            SELECT id FROM STREAMING a JOIN STREAMING b USING (id) WHERE {condition}""")
    conn.execute("INSERT INTO a VALUES (2)")
    sync(conn)
    assert value(conn, "SELECT array_agg(id ORDER BY id) FROM s") == [1, 2]

    with batch_held_after(conn, "DELETE FROM a"):
        conn.execute("UPDATE b SET v = 0")
        conn.execute("ALTER TABLE b VALIDATE CONSTRAINT late")
    assert conn.execute("TABLE s").fetchall() == []


def test_lookup_gains_a_partition_during_a_batch(conn):
    """The row that is deleted first never was in the lookup."""
    conn.execute("""
        CREATE TABLE a (id int); CREATE TABLE names (id int, name text) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF names FOR VALUES FROM (0) TO (10);
        CREATE TABLE staged (LIKE names);
        INSERT INTO names VALUES (1, 'one');
        INSERT INTO staged VALUES (11, 'draft'), (12, 'twelve');
        CREATE STREAM s AS SELECT name FROM STREAMING a JOIN names USING (id)""")
    with batch_held_after(conn, "INSERT INTO a VALUES (1), (11)"):
        conn.execute("DELETE FROM staged WHERE id = 11")
        conn.execute("ALTER TABLE names ATTACH PARTITION staged FOR VALUES FROM (10) TO (20)")
    conn.execute("INSERT INTO a VALUES (12)")
    sync(conn)
    assert value(conn, "SELECT array_agg(name ORDER BY name) FROM s") == ["one", "twelve"]


def test_primary_key_that_partitions_do_not_enforce(conn):
    queries = {
        "named": "SELECT id, name FROM {} b JOIN names USING (v)",
        "counted": "SELECT name, count(*) FROM {} b JOIN names USING (v) GROUP BY 1",
        "copied": "SELECT * FROM {} b",
    }
    conn.execute(f"""
        CREATE TABLE b (id int NOT NULL, v int) {PARTITIONED};
        ALTER TABLE ONLY b ADD PRIMARY KEY (id);
        CREATE TABLE names (v int, name text); INSERT INTO names VALUES (1, 'a'), (2, 'b')""")
    for name, query in queries.items():
        conn.execute(f"CREATE STREAM {name} AS {query.format('STREAMING')}")
    for change in ("INSERT INTO b VALUES (1, 1), (1, 2)", "DELETE FROM b WHERE v = 2"):
        conn.execute(change)
        sync(conn)
        for name, query in queries.items():
            held, due = (sorted(conn.execute(q)) for q in (f"TABLE {name}", query.format("")))
            assert held == due, name


def test_source_with_a_half_detached_partition(db, conn):
    conn.execute("""
        CREATE TABLE t (id int) PARTITION BY LIST (id);
        CREATE TABLE one PARTITION OF t FOR VALUES IN (1);
        CREATE TABLE two PARTITION OF t FOR VALUES IN (2); INSERT INTO t VALUES (1), (2)""")
    with db.connect(autocommit=False) as reader, db.connect() as detacher:
        reader.execute("TABLE t")
        detacher.execute("SET lock_timeout = '10 ms'")
        with pytest.raises(errors.LockNotAvailable):
            detacher.execute("ALTER TABLE t DETACH PARTITION one CONCURRENTLY")
    create = "CREATE STREAM s AS SELECT id FROM STREAMING t"
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="being detached"):
        conn.execute(create)
    conn.execute("ALTER TABLE t DETACH PARTITION one FINALIZE")
    conn.execute(create)
    assert conn.execute("TABLE s").fetchall() == [(2,)]
