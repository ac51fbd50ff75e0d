"""The row trigger's condition logs each row as it is written, queues nothing, and cannot be forged.

Where a row is queued after all, PostgreSQL calls the trigger's function, and counts the call.
"""

import psycopg
import pytest

from harness import value
from support.waiting import sync

CALLS = "SELECT coalesce(pg_stat_get_xact_function_calls('streamext.capture'::regproc), 0)"
CONDITION = "streamext.not_yet_captured()"

TABLES = {
    "heap": "CREATE TABLE t (id int PRIMARY KEY, v text)",
    "mars3": "CREATE TABLE t (id int PRIMARY KEY, v text) USING mars3",
    "partitioned": """
        CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (MINVALUE) TO (100);
        CREATE TABLE high (v text, gone int, id int NOT NULL);
        ALTER TABLE high DROP gone;
        ALTER TABLE t ATTACH PARTITION high DEFAULT""",
}
WRITES = [
    "INSERT INTO t SELECT i, 'inserted' FROM generate_series(95, 105) i",
    "INSERT INTO t VALUES (1, 'a'), (101, 'b'), (7, 'c')"
    " ON CONFLICT (id) DO UPDATE SET v = 'again'",
    "UPDATE t SET id = id + 1000 WHERE id IN (2, 96)",
    "UPDATE t SET v = (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 3000) i)"
    " WHERE id IN (97, 103)",
    "UPDATE t SET id = -id WHERE id IN (97, 103)",
    """MERGE INTO t USING (VALUES (98), (104), (500)) s (id) ON t.id = s.id
    WHEN MATCHED AND s.id = 98 THEN DELETE
    WHEN MATCHED THEN UPDATE SET id = 50
    WHEN NOT MATCHED THEN INSERT VALUES (s.id, 'merged')""",
    "WITH gone AS (DELETE FROM t WHERE id = 99 RETURNING v) INSERT INTO t SELECT 600, v FROM gone",
    "DELETE FROM t WHERE id IN (-97, 105)",
]


def copy_rows(conn, ids):
    with conn.cursor().copy("COPY t (id, v) FROM STDIN") as copy:
        for number in ids:
            copy.write_row((number, "copied"))


def assert_equal(conn, stream, query):
    sync(conn)
    assert sorted(conn.execute(f"TABLE {stream}")) == sorted(conn.execute(query))


@pytest.mark.parametrize("role", ["origin", "replica"])
@pytest.mark.parametrize("table", TABLES)
def test_no_write_is_queued(conn, table, role):
    conn.execute(TABLES[table])
    conn.execute("CREATE STREAM s AS SELECT id, v FROM STREAMING t")
    conn.execute(f"SET track_functions = 'all'; SET session_replication_role = {role}")
    with conn.transaction():
        copy_rows(conn, [1, 2, 200])
        for statement in WRITES:
            conn.execute(statement)
        copy_rows(conn, [3, 201])
        assert value(conn, CALLS) == 0
    assert_equal(conn, "s", "SELECT id, v FROM t")


def test_a_trigger_without_the_condition_fires(conn):
    """This also shows that the other tests would see a call."""
    conn.execute(TABLES["heap"])
    conn.execute("CREATE STREAM s AS SELECT id, v FROM STREAMING t")
    conn.execute("""
        UPDATE pg_trigger SET tgqual = NULL WHERE tgrelid = 't'::regclass;
        GRANT SELECT ON t TO PUBLIC;
        SET track_functions = 'all'""")
    with conn.transaction():
        copy_rows(conn, [1, 2, 200])
        assert value(conn, CALLS) == 3
        for statement in WRITES:
            conn.execute(statement)
    assert_equal(conn, "s", "SELECT id, v FROM t")


def test_a_batch_queues_nothing_for_the_stream_below(conn):
    conn.execute(TABLES["heap"])
    conn.execute("SET track_functions = 'all'")
    with conn.transaction():
        conn.execute("CREATE STREAM above AS SELECT id, v FROM STREAMING t")
        conn.execute("CREATE STREAM below AS SELECT v, count(*) FROM STREAMING above GROUP BY v")
        for statement in WRITES:
            conn.execute(statement)
            assert_equal(conn, "below", "SELECT v, count(*) FROM t GROUP BY v")
        assert value(conn, CALLS) == 0


def test_memory_does_not_grow_with_a_statement(conn):
    conn.execute("""
        CREATE TABLE t (id int, v text);
        CREATE TABLE sizes (bytes numeric);
        CREATE STREAM s AS SELECT count(*), sum(id) FROM STREAMING t;
        CREATE FUNCTION note_size() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            INSERT INTO sizes SELECT sum(total_bytes) FROM pg_backend_memory_contexts;
            RETURN NULL;
        END $$;
        CREATE TRIGGER note_size AFTER INSERT ON t EXECUTE FUNCTION note_size()""")
    for rows in 20_000, 20_000, 200_000:
        with conn.cursor().copy("COPY t (id) FROM STDIN") as copy:
            copy.write("1\n" * rows)
    _, small, large = (size for (size,) in conn.execute("TABLE sizes"))

    # A queue would take 12 bytes a row.
    assert large - small < 2 * 180_000
    assert_equal(conn, "s", "SELECT count(*), sum(id) FROM t")


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("first_command", [False, True])
@pytest.mark.parametrize("by_copy", [False, True])
def test_a_row_arrives_with_the_command_that_wrote_it(conn, table, first_command, by_copy):
    """The writes of a trigger come after all rows of its statement, though it runs before them."""
    conn.execute(TABLES[table])
    conn.execute("""
        CREATE FUNCTION add_twin() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            INSERT INTO t VALUES (-NEW.id, 'twin');
            RETURN NEW;
        END $$;
        CREATE TRIGGER add_twin BEFORE INSERT ON t FOR EACH ROW WHEN (NEW.id > 1)
        EXECUTE FUNCTION add_twin()""")
    conn.execute("CREATE STREAM s AS SELECT id, lag(id) AS previous FROM STREAMING INSERT t")
    with conn.transaction():
        if not first_command:
            conn.execute("INSERT INTO t VALUES (0, 'earlier')")
        if by_copy:
            copy_rows(conn, [1, 2, 3])
        else:
            conn.execute("INSERT INTO t VALUES (1), (2), (3)")
    sync(conn)
    order = [None, *([] if first_command else [0]), 1, 2, 3, -2, -3]
    assert dict(conn.execute("TABLE s").fetchall()) == dict(zip(order[1:], order))


def test_a_statement_that_fails_late_leaves_nothing(conn):
    """It has written chunks by then, and so have the subtransactions of its function."""
    conn.execute("""
        CREATE TABLE t (id int, v text);
        CREATE STREAM s AS SELECT v, count(*), sum(id) FROM STREAMING t GROUP BY v;
        CREATE FUNCTION nested(i int) RETURNS int LANGUAGE plpgsql AS $$
        BEGIN
            INSERT INTO t SELECT n, 'nested' FROM generate_series(1, 6000) n;
            RETURN i / (i % 2000);
        EXCEPTION WHEN division_by_zero THEN
            RETURN i;
        END $$""")
    insert = """INSERT INTO t SELECT CASE i %% 1000 WHEN 0 THEN nested(i) ELSE i / (i - %s) END,
        'outer' FROM generate_series(1, 8000) i"""
    with conn.transaction():
        conn.execute(insert, [0])
        with pytest.raises(psycopg.errors.DivisionByZero), conn.transaction():
            conn.execute(insert, [7777])
        conn.execute("INSERT INTO t VALUES (1, 'last')")
    assert value(conn, "SELECT count(*) FROM t") == 8000 + 4 * 6000 + 1
    assert_equal(conn, "s", "SELECT v, count(*), sum(id) FROM t GROUP BY v")


def test_the_widest_table(conn):
    columns = [f"c{number}" for number in range(1500)]
    conn.execute(f"CREATE TABLE t ({', '.join(f'{name} smallint DEFAULT 1' for name in columns)})")
    conn.execute("CREATE STREAM s AS SELECT * FROM STREAMING t")
    conn.execute("INSERT INTO t (c0) VALUES (1), (2), (3)")
    conn.execute("UPDATE t SET c1499 = 7 WHERE c0 = 2; DELETE FROM t WHERE c0 = 3")
    assert_equal(conn, "s", "TABLE t")


def test_writers_need_no_privilege_on_the_condition(conn, alice):
    conn.execute(f"""
        CREATE STREAM s AS SELECT id FROM STREAMING t;
        REVOKE ALL ON FUNCTION {CONDITION} FROM PUBLIC;
        REVOKE ALL ON SCHEMA streamext FROM PUBLIC""")
    alice.execute("INSERT INTO t VALUES (1)")
    assert_equal(conn, "s", "VALUES (1)")


def test_the_owner_of_a_source_cannot_forge_a_change(conn, alice):
    conn.execute("""
        CREATE STREAM all_rows AS SELECT id FROM STREAMING t;
        CREATE STREAM inserted AS SELECT id FROM STREAMING INSERT t;
        CREATE STREAM updated AS SELECT id FROM STREAMING UPDATE t;
        CREATE STREAM deleted AS SELECT id FROM STREAMING DELETE t""")
    log_id = value(conn, "SELECT DISTINCT log_id FROM streamext_internal.source")
    alice.execute(f"""
        CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            ASSERT {CONDITION};
            RETURN CASE WHEN NEW.id = 13 THEN NULL ELSE coalesce(NEW, OLD) END;
        END $$;
        CREATE FUNCTION inlined() RETURNS boolean RETURN {CONDITION};
        CREATE DOMAIN checked AS int CHECK ({CONDITION});
        CREATE TABLE twin (id int);
        ALTER TABLE t ADD CHECK ({CONDITION}), ADD flag boolean DEFAULT {CONDITION},
            ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        CREATE POLICY open ON t USING ({CONDITION})""")
    conditions = [CONDITION, "inlined()", "1::checked = 1"]
    for table in "t", "twin":
        for timing in "BEFORE", "AFTER":
            for level in "ROW", "STATEMENT":
                for number, condition in enumerate(conditions):
                    # Some fire before the capture trigger, and some after it.
                    alice.execute(f"""
                        CREATE TRIGGER {"az"[number % 2]}_{timing}_{level}_{number}
                        {timing} INSERT OR UPDATE OR DELETE ON {table} FOR EACH {level}
                        WHEN ({condition}) EXECUTE FUNCTION pass('{log_id}')""")
    alice.execute(f"""
        CREATE TRIGGER streamext_capture_{log_id} AFTER INSERT ON twin FOR EACH ROW
        WHEN ({CONDITION}) EXECUTE FUNCTION pass('{log_id}')""")

    assert value(
        alice, f"SELECT {CONDITION} FROM (VALUES (5)) a JOIN (VALUES (6)) b ON {CONDITION}")
    alice.execute(f"""
        INSERT INTO twin VALUES (7);
        INSERT INTO t VALUES (1), (2), (13) RETURNING {CONDITION};
        UPDATE t SET id = 3 WHERE id = 2 AND {CONDITION};
        UPDATE t SET id = 13;
        DELETE FROM t WHERE id = 1""")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        alice.execute(f"""CREATE TRIGGER again AFTER INSERT ON t FOR EACH ROW WHEN ({CONDITION})
            EXECUTE FUNCTION streamext.capture('{log_id}')""")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState):
        alice.execute(f"""CREATE OR REPLACE TRIGGER streamext_capture_{log_id} AFTER INSERT ON t
            FOR EACH ROW WHEN (false) EXECUTE FUNCTION pass()""")

    assert_equal(conn, "all_rows", "VALUES (3)")
    assert_equal(conn, "inserted", "VALUES (1), (2)")
    assert_equal(conn, "updated", "VALUES (3)")
    assert_equal(conn, "deleted", "VALUES (1)")


def test_a_chunk_takes_no_subscript(conn):
    with pytest.raises(psycopg.errors.DatatypeMismatch):
        conn.execute("SELECT (NULL::streamext_internal.chunk)[1]")
