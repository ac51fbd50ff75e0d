"""A failing stream names a source row that causes its error, to those who may read that row."""

import psycopg
import pytest

from harness import value
from support import function_streams, shapes
from support.function_history import SEED, History, run
from support.menagerie import write_shapes
from support.waiting import sync, wait_for

TABLES = """
    CREATE TABLE t (id int PRIMARY KEY, k int, v int);
    CREATE INDEX ON t (k);
    CREATE TABLE d (k int PRIMARY KEY, w int);
    INSERT INTO t SELECT i, i % 5, 1 FROM generate_series(1, 50) i;
    INSERT INTO d SELECT i, 1 FROM generate_series(0, 4) i;
    ANALYZE t, d;
    CREATE FUNCTION picky(v int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
    BEGIN
        IF v = 0 THEN RAISE 'not this one'; END IF;
        RETURN v;
    END $$;
"""
GOOD = "INSERT INTO t SELECT i, i % 5, 1 FROM generate_series({}, {}) i;"
BAD = GOOD.format(100, 150) + "INSERT INTO t VALUES (7000, 2, 0);" + GOOD.format(200, 250)
JOIN = "FROM STREAMING t JOIN STREAMING d USING (k)"
BAD_ROW = ("t", {"id": "7000", "v": "0"})

# The stream's query and what follows it, one transaction's writes, and the row that is to be named.
CASES = {
    "select": ("SELECT id, 1 / v r FROM STREAMING t", BAD, BAD_ROW),
    "events": ("SELECT id, 1 / v r FROM STREAMING INSERT t", BAD, BAD_ROW),
    "arrival": ("SELECT id, 1 / v r, lag(id) FROM STREAMING INSERT t", BAD, BAD_ROW),
    "raised": ("SELECT id, picky(v) FROM STREAMING t", BAD, BAD_ROW),
    "window": ("SELECT id, 1 / min(v) OVER (ORDER BY id) r FROM STREAMING t", BAD, BAD_ROW),
    "lookup": ("SELECT id, w / v r FROM STREAMING t JOIN d USING (k)", BAD, BAD_ROW),
    "constraint": ("SELECT id, v FROM STREAMING t; ALTER TABLE s ADD CHECK (v > 0)", BAD, BAD_ROW),
    "no key": ("SELECT sum(1 / v) FROM STREAMING t", BAD, ("t", {"v": "0"})),
    "update": ("SELECT id, 1 / v r FROM STREAMING t", "UPDATE t SET v = abs(id - 31)",
               ("t", {"id": "31", "v": "0"})),
    "never existed": ("SELECT id, 1 / v r FROM STREAMING t",
                      "INSERT INTO t VALUES (60, 0, 0); DELETE FROM t WHERE id = 60;" + BAD,
                      BAD_ROW),
    "passing zero": (
        "SELECT k, 1 / sum(v) r FROM STREAMING t GROUP BY k",
        "INSERT INTO t VALUES (60, 1, -10), (61, 2, -10), (62, 1, 5), (63, 3, 1)",
        ("t", {"k": "2", "v": "-10"})),
    "join, large table": (f"SELECT id, w / v r {JOIN}", "UPDATE d SET w = 2;" + BAD, BAD_ROW),
    "join, small table": (f"SELECT id, v / w r {JOIN}",
                          GOOD.format(100, 150) + "UPDATE d SET w = abs(k - 3)",
                          ("d", {"k": "3", "w": "0"})),
    "join, both new": (f"SELECT id, w / v r {JOIN}",
                       "INSERT INTO t VALUES (7000, 9, 0); INSERT INTO d VALUES (9, 1), (8, 1)",
                       BAD_ROW),
    "self-join": ("SELECT a.id, a.v / b.v r FROM STREAMING t a JOIN STREAMING t b USING (k)", BAD,
                  BAD_ROW),
    "asof": ("SELECT id, w / v r FROM STREAMING INSERT t"
             " ASOF JOIN STREAMING INSERT d ON t.k = d.k AND id >= w",
             "INSERT INTO d VALUES (7, 1);" + BAD + "INSERT INTO d VALUES (8, 1)", BAD_ROW),
    "subquery": ("SELECT k, (SELECT v FROM STREAMING t WHERE id > 50 AND t.k = d.k AND v > 1)"
                 " FROM STREAMING d",
                 "INSERT INTO t VALUES (60, 1, 2), (61, 2, 3), (62, 2, 4), (63, 3, 5)",
                 ("t", {"id": "62"})),
}


def failure(conn):
    """Stream s's error after a fresh batch, and the table and the row that the view names."""
    with pytest.raises(psycopg.Error) as raised:
        sync(conn, "s")
    return raised.value.diag, *shown(conn)[2:]


def shown(conn):
    return conn.execute("""SELECT state, sqlstate, error_source::text, error_row
                           FROM streamext.streams WHERE stream = 's'::regclass""").fetchone()


def test_the_row_is_named_in_streams_of_each_kind(conn):
    conn.execute(TABLES)
    for case, (query, writes, (table, columns)) in CASES.items():
        conn.execute(f"CREATE STREAM s AS {query}")
        before = conn.execute("SELECT s::text FROM s ORDER BY 1").fetchall()
        conn.execute(writes)
        error, source, row = failure(conn)
        assert source == table and columns.items() <= row.items(), (case, source, row)
        assert "Caused by row {" in error.message_detail, case
        assert conn.execute("SELECT s::text FROM s ORDER BY 1").fetchall() == before, case
        conn.execute("DROP STREAM s")
        conn.execute("""DELETE FROM t WHERE id > 50; DELETE FROM d WHERE k > 4;
                        UPDATE t SET v = 1; UPDATE d SET w = 1""")


def test_each_of_many_bad_rows_is_named_with_its_own_message_until_the_stream_heals(db, conn):
    conn.execute("CREATE TABLE t (id int PRIMARY KEY, v text)")
    conn.execute("CREATE STREAM s AS SELECT id, v::int FROM STREAMING t")
    conn.execute("""INSERT INTO t SELECT i, CASE i % 10 WHEN 0 THEN 'x' ELSE '' END || i
                    FROM generate_series(1, 120) i""")
    for _ in range(12):
        error, _, row = failure(conn)
        assert error.message_primary.endswith(f'"{row["v"]}"')
        assert conn.execute("DELETE FROM t WHERE id = %s", [int(row["id"])]).rowcount == 1
    sync(conn, "s")
    assert value(conn, "SELECT count(*) FROM s") == 108
    assert shown(conn) == ("running", None, None, None)


def test_a_removal_is_named_as_one_also_in_the_log(cluster, conn):
    conn.execute("CREATE TABLE t (v int); INSERT INTO t VALUES (5), (-5), (77)")
    conn.execute("CREATE STREAM s AS SELECT 1 / sum(v) r FROM STREAMING t")
    conn.execute("DELETE FROM t WHERE v = 77")
    detail = failure(conn)[0].message_detail
    assert detail == 'Caused by the removal of row {"v": "77"} of table t.'
    failure(conn)
    assert f"DETAIL:  {detail}" in cluster.log()


def test_no_row_is_named_if_none_is_to_blame(conn):
    conn.execute(TABLES)
    conn.execute("CREATE MATERIALIZED VIEW frozen AS TABLE d")
    conn.execute("""CREATE STREAM s AS (SELECT id, (SELECT sum(1 / w) FROM STREAMING frozen) r
                    FROM STREAMING t) WITH (refresh_interval = '10 ms')""")
    conn.execute("UPDATE d SET w = 0; REFRESH MATERIALIZED VIEW frozen;" + GOOD.format(100, 110))
    wait_for(conn, "SELECT state = 'failing' FROM streamext.streams")
    assert shown(conn) == ("failing", "22012", None, None)


def test_the_row_of_a_failing_rebuild_is_named(conn):
    conn.execute(TABLES)
    function = "CREATE OR REPLACE FUNCTION f(i int) RETURNS int IMMUTABLE LANGUAGE sql RETURN {}"
    conn.execute(function.format("i"))
    conn.execute(f"CREATE STREAM s AS SELECT k, max(f(id) + w) {JOIN} GROUP BY k")
    conn.execute(function.format("1 / (i - 31)"))
    _, source, row = failure(conn)
    assert (source, row["id"]) == ("t", "31")
    conn.execute("DELETE FROM t WHERE id = 31")
    sync(conn, "s")
    assert value(conn, "SELECT streamext.verify('s')") == 0


def test_the_search_fires_no_triggers_for_an_error_in_the_query(conn):
    conn.execute(TABLES)
    conn.execute("""
        CREATE STREAM s AS SELECT id, 1 / v r FROM STREAMING t;
        CREATE SEQUENCE fired;
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
            $$BEGIN PERFORM nextval('fired'); RETURN NULL; END$$;
        CREATE TRIGGER note AFTER INSERT ON s FOR EACH ROW EXECUTE FUNCTION note()""")
    conn.execute(BAD)
    assert failure(conn)[1:] == BAD_ROW
    assert not value(conn, "SELECT is_called FROM fired")


def test_a_wide_row_is_cut_short_and_keeps_its_key(conn):
    columns = [f"c{number}" for number in range(30)]
    conn.execute(f"CREATE TABLE t ({' text, '.join(columns)} text, v int, id int PRIMARY KEY)")
    conn.execute("CREATE STREAM s AS SELECT *, 1 / v r FROM STREAMING t")
    conn.execute(f"INSERT INTO t VALUES (NULL, {'%s, ' * 29} 0, 9)", ['"é' * 5000] * 29)
    row = failure(conn)[2]
    assert (row["id"], row["c0"], row["c1"]) == ("9", None, '"é' * 21 + '"...')
    assert "c29" not in row


def test_only_those_who_may_read_the_row_see_it(roles, db, conn, alice):
    conn.execute("""CREATE TABLE secrets (id int PRIMARY KEY, v int); CREATE TABLE other (id int);
                    INSERT INTO other VALUES (1);
                    GRANT SELECT, TRIGGER ON secrets, other TO alice""")
    alice.execute("CREATE STREAM s AS SELECT 1 / v r FROM STREAMING secrets JOIN other USING (id)")
    conn.execute("INSERT INTO secrets VALUES (1, 0)")
    row = ("secrets", {"id": "1", "v": "0"})
    assert failure(alice)[1:] == row

    with db.connect(user="monitor") as monitor, db.connect(user="bob") as bob:
        assert shown(monitor) == ("failing", "22012", None, None)
        assert value(monitor, "SELECT last_error FROM streamext.streams") == "22012"
        assert shown(bob) == ("failing", None, None, None)
        for grant in ["SELECT (id) ON secrets", "SELECT (v) ON secrets", "SELECT ON other"]:
            assert shown(bob)[2:] == (None, None)
            conn.execute(f"GRANT {grant} TO bob")
        assert shown(bob)[2:] == row

        # A paused stream keeps its last error.
        alice.execute("ALTER STREAM s PAUSE")
        assert shown(alice)[2:] == row
        conn.execute("ALTER TABLE secrets ENABLE ROW LEVEL SECURITY")
        assert shown(bob)[2:] == shown(alice)[2:] == (None, None)
        assert shown(conn)[2:] == row


def test_an_owner_who_reads_through_a_view_is_not_shown_the_table_s_row(conn, alice):
    conn.execute("""CREATE TABLE secrets (v int, hidden int);
                    CREATE VIEW public_part AS SELECT v FROM secrets WHERE hidden > 0;
                    GRANT TRIGGER ON secrets TO alice; GRANT SELECT ON public_part TO alice""")
    alice.execute("CREATE STREAM s AS SELECT 1 / v r FROM STREAMING public_part")
    conn.execute("INSERT INTO secrets VALUES (0, 42)")
    error, source, row = failure(alice)
    assert (error.sqlstate, error.message_detail, source, row) == ("22012", None, None, None)
    assert failure(conn)[2] == {"v": "0", "hidden": "42"}


def test_streams_of_every_kind_outlast_a_search_and_can_be_explained(db, conn):
    history = History(SEED, 2)
    conn.execute("CREATE SCHEMA shapes; SET search_path = shapes")
    shapes.create_streams(conn)
    conn.execute("RESET search_path")
    function_streams.create_streams(conn, history)
    function_streams.outlast_ttl(conn)
    names = [name for (name,) in conn.execute("SELECT stream::text FROM streamext.stat_streams")]

    def alter_each(statement):
        conn.execute(";".join(statement.format(name) for name in names))

    alter_each("ALTER STREAM {} PAUSE")
    alter_each("ALTER TABLE {} ADD CONSTRAINT never CHECK (false) NOT VALID")
    for statements in history.transactions:
        run(conn, statements)
    with db.connect(options="-c search_path=shapes") as other:
        write_shapes(other, "first")
    alter_each("ALTER STREAM {} RESUME")
    wait_for(conn, "SELECT count(error_row) > %s FROM streamext.streams", len(names) // 2)
    alter_each("ALTER STREAM {} PAUSE")
    alter_each("ALTER TABLE {} DROP CONSTRAINT never")
    alter_each("ALTER STREAM {} RESUME")
    function_streams.check(conn, history)
    with db.connect(options="-c search_path=shapes") as other:
        shapes.assert_streams_equal_queries(other)

    for name in names:
        (stream,) = value(conn, f"EXPLAIN (ANALYZE, VERBOSE, FORMAT JSON) STREAM {name}")
        assert any(stage["Plans"] for stage in stream["Stages"]), name
