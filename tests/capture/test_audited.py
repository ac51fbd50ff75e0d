"""Capture sees the changes that an ordinary AFTER trigger sees, however statements nest.

Capture reads a row from the executor as it is written. The trigger reads the stored row when the
statement ends, so it is an independent witness.
"""

import threading

import pytest

from harness import value
from support.waiting import sync, wait_for

COLUMNS = """id int NOT NULL, parent int, doc text,
    size int GENERATED ALWAYS AS (length(doc)) STORED"""
TABLES = {
    "heap": f"CREATE TABLE t ({COLUMNS})",
    "mars3": f"CREATE TABLE t ({COLUMNS}) USING mars3 WITH (autoseal = off)",
    "partitioned": f"""
        CREATE TABLE t ({COLUMNS}) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (MINVALUE) TO (100);
        CREATE TABLE high (gone int, {COLUMNS});
        ALTER TABLE high DROP gone;
        ALTER TABLE t ATTACH PARTITION high DEFAULT""",
}
EVENTS = ["INSERT", "UPDATE", "DELETE"]
ROW = "id, parent, md5(doc), size"

SETUP = f"""
    CREATE TABLE parent AS SELECT generate_series(0, 4) AS id;
    ALTER TABLE parent ADD PRIMARY KEY (id);
    ALTER TABLE t ADD PRIMARY KEY (id),
        ADD FOREIGN KEY (parent) REFERENCES parent ON UPDATE CASCADE ON DELETE CASCADE;
    CREATE TABLE child (id int REFERENCES t ON UPDATE CASCADE ON DELETE CASCADE);
    CREATE FUNCTION toasted(seed int) RETURNS text
        RETURN (SELECT string_agg(md5(seed || '/' || i), '') FROM generate_series(1, 400) i);
    CREATE TABLE docs AS SELECT id, toasted(id) AS doc FROM generate_series(1, 3) id;

    CREATE TABLE audit AS SELECT '' AS event, {ROW} FROM t;
    CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$
    DECLARE
        r record := CASE TG_OP WHEN 'DELETE' THEN OLD ELSE NEW END;
    BEGIN
        INSERT INTO public.audit VALUES (TG_OP, r.id, r.parent, md5(r.doc), r.size);
        RETURN NULL;
    END $$;
    CREATE TRIGGER audit AFTER INSERT OR UPDATE OR DELETE ON t FOR EACH ROW
        EXECUTE FUNCTION audit()"""

# Rows are skipped, changed and written, also in subtransactions, and have transition tables.
MEDDLERS = """
    CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF TG_OP = 'DELETE' THEN
            RETURN CASE WHEN OLD.id % 10 <> 8 THEN OLD END;
        ELSIF NEW.id % 10 = 3 THEN
            RETURN NULL;
        ELSIF NEW.id % 10 = 4 THEN
            NEW.doc := (SELECT doc FROM docs WHERE id = 2);
        ELSIF NEW.id % 10 = 5 THEN
            BEGIN
                INSERT INTO t VALUES (-NEW.id - 1, 0, toasted(NEW.id));
                PERFORM 1 / (NEW.id % 20 - 5);
            EXCEPTION WHEN division_by_zero OR unique_violation THEN
                NULL;
            END;
        END IF;
        RETURN NEW;
    END $$;
    CREATE TRIGGER meddle BEFORE INSERT OR UPDATE OR DELETE ON t FOR EACH ROW
        EXECUTE FUNCTION meddle();

    CREATE FUNCTION follow() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF pg_trigger_depth() = 1 THEN
            UPDATE t SET doc = doc || '+' WHERE id IN (SELECT id FROM changed WHERE id % 10 = 6);
        END IF;
        RETURN NULL;
    END $$;
    CREATE TRIGGER inserted AFTER INSERT ON t REFERENCING NEW TABLE changed
        EXECUTE FUNCTION follow();
    CREATE TRIGGER updated AFTER UPDATE ON t REFERENCING OLD TABLE old_rows NEW TABLE changed
        EXECUTE FUNCTION follow();

    -- This writes between the storing of a row and its capture.
    CREATE FUNCTION touch(target int) RETURNS boolean LANGUAGE sql
        AS $$ UPDATE t SET doc = 'touched' WHERE id = target; SELECT false $$;
    CREATE TRIGGER a_touch AFTER INSERT ON t FOR EACH ROW
        WHEN (CASE WHEN NEW.id % 10 = 7 THEN touch(NEW.id) END) EXECUTE FUNCTION audit()"""

WRITES = [
    "INSERT INTO child SELECT id FROM t WHERE id % 2 = 0",
    "INSERT INTO t SELECT i, i % 5, doc FROM generate_series(40, 60) i, docs WHERE id = 1",
    """INSERT INTO t SELECT i, 1, toasted(i) FROM generate_series(55, 70) i
        ON CONFLICT (id) DO UPDATE SET doc = excluded.doc WHERE t.id % 3 > 0""",
    "INSERT INTO t SELECT generate_series(65, 75) ON CONFLICT DO NOTHING",
    "UPDATE t SET id = id + 1001 WHERE id BETWEEN 40 AND 52",
    "UPDATE t SET id = id - 30 WHERE id BETWEEN 110 AND 119",
    """MERGE INTO t USING generate_series(56, 79) s (id) ON t.id = s.id
        WHEN MATCHED AND s.id % 4 = 0 THEN DELETE
        WHEN MATCHED AND s.id % 4 = 1 THEN UPDATE SET id = t.id + 2000
        WHEN MATCHED THEN UPDATE SET doc = toasted(-s.id)
        WHEN NOT MATCHED THEN INSERT VALUES (s.id, 2, 'merged')""",
    """WITH gone AS (DELETE FROM t WHERE id BETWEEN 1 AND 9 RETURNING *),
        unread AS (UPDATE t SET parent = 3 WHERE id BETWEEN 5 AND 15),
        added AS (INSERT INTO t SELECT id + 3000, parent, doc FROM gone RETURNING id)
        SELECT * FROM added LIMIT 1""",
    "UPDATE parent SET id = 7 WHERE id = 1",
    "UPDATE t SET parent = NULL WHERE id % 10 = 8",
    "DELETE FROM t WHERE id % 10 IN (1, 8)",
    "DELETE FROM parent WHERE id = 2",
]


def create_streams(conn, table):
    conn.execute(TABLES[table])
    conn.execute(SETUP)
    conn.execute(f"CREATE STREAM all_rows AS SELECT {ROW} FROM STREAMING t")
    conn.execute("CREATE STREAM children AS SELECT id FROM STREAMING child")
    for event in EVENTS:
        conn.execute(f"CREATE STREAM on_{event} AS SELECT {ROW} FROM STREAMING {event} t")


def assert_as_audited(conn):
    sync(conn)
    queries = {"all_rows": f"SELECT {ROW} FROM t", "children": "TABLE child"}
    for event in EVENTS:
        queries[f"on_{event}"] = f"SELECT id, parent, md5, size FROM audit WHERE event = '{event}'"
    for stream, query in queries.items():
        assert (conn.execute(f"TABLE {stream} ORDER BY {stream}").fetchall()
                == conn.execute(f"SELECT * FROM ({query}) q ORDER BY q").fetchall()), stream


def copy_rows(conn, ids, options=""):
    with conn.cursor().copy(f"COPY t (id, parent, doc) FROM STDIN {options}") as copy:
        for number in ids:
            copy.write_row((number, 2, f"{number} " * 2000))


@pytest.mark.parametrize("meddled", [False, True])
@pytest.mark.parametrize("table", TABLES)
def test_nested_writes(conn, table, meddled):
    create_streams(conn, table)
    if meddled:
        conn.execute(MEDDLERS)
    copy_rows(conn, [*range(1, 20), *range(110, 130)])
    if table == "mars3":
        conn.execute("SELECT streamext.compact('t')")
    with conn.transaction():
        for statement in WRITES:
            with conn.transaction(force_rollback=True):
                conn.execute(statement)
            assert conn.execute(statement).rowcount > 0, statement
    assert value(conn, "SELECT count(DISTINCT event) FROM audit") == len(EVENTS)
    assert_as_audited(conn)


@pytest.mark.parametrize("table", TABLES)
def test_a_write_that_waited_for_another_logs_the_latest_row(db, conn, table):
    create_streams(conn, table)
    copy_rows(conn, range(1, 6))
    for target, statement in enumerate([
        "UPDATE t SET doc = doc || '!' WHERE id = 1",
        "UPDATE t SET id = 200 WHERE id = 2",
        "DELETE FROM t WHERE id = 3",
        "INSERT INTO t VALUES (4) ON CONFLICT (id) DO UPDATE SET parent = 1",
        "MERGE INTO t USING (SELECT) s ON id = 5 WHEN MATCHED THEN UPDATE SET parent = 1",
    ], start=1):
        with db.connect() as first, db.connect() as second:
            waiter = threading.Thread(target=second.execute, args=[statement])
            with first.transaction():
                first.execute("UPDATE t SET doc = toasted(id) WHERE id = %s", [target])
                waiter.start()
                wait_for(conn, "SELECT pg_blocking_pids(%s) <> '{}'", second.info.backend_pid)
            waiter.join()
    assert conn.execute("SELECT id, parent, size FROM t ORDER BY id").fetchall() == [
        (1, 2, 12801), (4, 1, 12800), (5, 1, 12800), (200, 2, 12800)]
    assert_as_audited(conn)


@pytest.mark.parametrize("table", TABLES)
def test_copy_with_options(conn, table):
    create_streams(conn, table)
    copy_rows(conn, [1, 2, 3, 200], "WHERE id <> 2")
    if conn.info.server_version >= 170000:
        copy_rows(conn, [4, "bad", 201], "(ON_ERROR ignore)")
    assert_as_audited(conn)
    if table != "partitioned":
        with conn.transaction():
            conn.execute("TRUNCATE t CASCADE")
            copy_rows(conn, range(1, 50), "(FREEZE)")
            conn.execute("UPDATE t SET parent = 1 WHERE id < 9; DELETE FROM t WHERE id % 4 = 0")
        assert_as_audited(conn)
