"""WITH RECURSIVE on random graphs, on data that has no end, and at a size where work shows."""

from collections import Counter
from random import Random

import psycopg
import pytest

from harness import value
from support.waiting import sync, wait_for

EDGES = """
    CREATE TABLE edge (a int, b int, cost numeric);
    CREATE INDEX ON edge (a);
    CREATE INDEX ON edge (b)"""
TREE = """
    CREATE TABLE node (id int PRIMARY KEY, parent int, size int);
    CREATE INDEX ON node (parent)"""
DEPTHS = """
    WITH RECURSIVE r AS (
        SELECT id, 0 AS depth FROM STREAMING node WHERE parent IS NULL
        UNION ALL SELECT n.id, depth + 1 FROM r JOIN STREAMING node n ON n.parent = r.id)
    TABLE r"""
REACHED = """
    WITH RECURSIVE r AS (SELECT 0 AS n UNION SELECT b FROM r JOIN STREAMING edge ON a = n)
    TABLE r"""
WALKED = REACHED.replace("UNION", "UNION ALL")

OVER_GRAPHS = {
    "reached": REACHED,
    "closure": """
        WITH RECURSIVE r AS (
            SELECT a, b FROM STREAMING edge
            UNION SELECT r.a, e.b FROM r JOIN STREAMING edge e ON e.a = r.b)
        SELECT a, count(*), count(b) AS known FROM r GROUP BY a""",
    "cheapest": """
        WITH RECURSIVE r AS (
            SELECT 0 AS n, 0::numeric AS total
            UNION SELECT b, total + cost FROM r JOIN STREAMING edge ON a = n WHERE total < 6)
        SELECT n, min(total)::int FROM r GROUP BY n""",
    "simple_paths": """
        WITH RECURSIVE r AS (
            SELECT 0 AS n UNION ALL SELECT b FROM r JOIN STREAMING edge ON a = n
        ) CYCLE n SET looped USING path
        SELECT n, looped, path::text FROM r""",
    "dead_ends": """
        WITH RECURSIVE r AS (
            SELECT 0 AS n, false AS is_end
            UNION SELECT b, NOT EXISTS (SELECT FROM STREAMING edge o WHERE o.a = e.b AND o.b <> n)
            FROM r JOIN STREAMING edge e ON a = n)
        TABLE r""",
}


def rows(conn, query):
    return Counter(row for (row,) in conn.execute(f"SELECT q::text FROM ({query}) q"))


def assert_equal(conn, name, query):
    sync(conn)
    assert rows(conn, f"TABLE {name}") == rows(conn, query.replace("STREAMING ", "")), name


def last_error(conn):
    return value(conn, "SELECT last_error FROM streamext.streams WHERE state = 'failing'")


def await_state(conn, state):
    wait_for(conn, "SELECT state = %s FROM streamext.streams", state)


def test_graphs_with_cycles(conn):
    rng = Random(1)
    conn.execute(EDGES)
    for name, query in OVER_GRAPHS.items():
        conn.execute(f"CREATE STREAM {name} AS {query}")

    def node():
        return rng.choice([*range(9), "NULL"])

    def new_edge():
        return f"INSERT INTO edge VALUES ({node()}, {node()}, {rng.choice(['1', '1.0', '2.00'])})"

    for _ in range(30):
        with conn.transaction():
            for _ in range(rng.randint(1, 4)):
                conn.execute(rng.choice([
                    new_edge(), new_edge(), new_edge(), new_edge(),
                    f"DELETE FROM edge WHERE a = {node()}",
                    f"UPDATE edge SET a = b, b = a WHERE b = {node()}",
                ]))
        for name, query in OVER_GRAPHS.items():
            assert_equal(conn, name, query)


def test_union_shows_the_earliest_of_equal_values(conn):
    """Each round adds a digit to the value, which stays equal to 1."""
    conn.execute(EDGES)
    conn.execute("INSERT INTO edge VALUES (0, 1, 1.0), (1, 2, 1.0), (2, 3, 1.0), (3, 1, 1.0)")
    query = """
        WITH RECURSIVE r AS (
            SELECT 0 AS n, 1::numeric AS v
            UNION SELECT b, v * cost FROM r JOIN STREAMING edge ON a = n)
        TABLE r"""
    conn.execute(f"CREATE STREAM s AS {query}")
    for change in ["INSERT INTO edge VALUES (0, 3, 1)", "DELETE FROM edge WHERE (a, b) = (0, 1)"]:
        conn.execute(change)
        assert_equal(conn, "s", query)
    assert rows(conn, "TABLE s") == Counter(["(0,1)", "(3,1)", "(1,1.0)", "(2,1.00)"])


@pytest.mark.parametrize("quotient", [
    "100 / (r.size - n.size)",
    "100 / (r.size - n.size) + row_number() OVER (PARTITION BY r.id ORDER BY n.id)::int",
    "100 / (r.size - (SELECT max(size) FROM STREAMING node m WHERE m.id = n.id))",
])
def test_rows_that_never_coexisted_raise_no_error(conn, quotient):
    """Each node takes the size that its parent had."""
    conn.execute(TREE)
    conn.execute("INSERT INTO node SELECT i, nullif(i - 1, 0), 10 - i FROM generate_series(1, 5) i")
    query = f"""
        WITH RECURSIVE r AS (
            SELECT id, size, 0 AS share FROM STREAMING node WHERE parent IS NULL
            UNION ALL
            SELECT n.id, n.size, {quotient} FROM r JOIN STREAMING node n ON n.parent = r.id)
        TABLE r"""
    conn.execute(f"CREATE STREAM s AS {query}")
    conn.execute("UPDATE node SET size = size + 1")
    assert_equal(conn, "s", query)


@pytest.mark.parametrize("setting", ["max_recursion", "max_recursion_rows"])
def test_an_endless_recursion_fails_and_heals(db, conn, setting):
    conn.execute(f"ALTER DATABASE {db.name} SET streamext.{setting} = 50")
    conn.execute(f"SET streamext.{setting} = 50")
    conn.execute(EDGES)
    conn.execute("INSERT INTO edge VALUES (0, 1), (1, 2), (2, 1)")
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match=rf"{setting} \(50\)"):
        conn.execute(f"CREATE STREAM s AS {WALKED}")

    conn.execute("DELETE FROM edge WHERE a = 2")
    conn.execute(f"CREATE STREAM s AS {WALKED}")
    conn.execute("INSERT INTO edge VALUES (2, 0), (2, 3)")
    await_state(conn, "failing")
    assert f"streamext.{setting} (50)" in last_error(conn)
    assert value(conn, "SELECT count(*) FROM s") == 3

    conn.execute("DELETE FROM edge WHERE b = 0")
    await_state(conn, "running")
    assert_equal(conn, "s", WALKED)


def test_events_and_lookups(conn):
    """Edges that were ever inserted count, each under the name that it had then."""
    conn.execute(EDGES)
    conn.execute("CREATE TABLE names AS SELECT n, 'old' AS name FROM generate_series(1, 3) n")
    conn.execute("""
        CREATE STREAM s AS WITH RECURSIVE r AS (
            SELECT 0 AS n, 'start' AS name
            UNION SELECT b, names.name
            FROM r JOIN STREAMING INSERT edge ON a = r.n JOIN names ON names.n = b)
        TABLE r""")
    conn.execute("INSERT INTO edge VALUES (0, 1), (2, 3), (3, 2)")
    sync(conn)
    conn.execute("UPDATE names SET name = 'new'; DELETE FROM edge; INSERT INTO edge VALUES (1, 2)")
    sync(conn)
    assert rows(conn, "TABLE s") == Counter(["(0,start)", "(1,old)", "(2,new)", "(3,new)"])


def test_a_skipped_row_takes_its_subtree_along(conn):
    conn.execute(TREE)
    conn.execute("INSERT INTO node VALUES (1, NULL, 1), (2, 1, 0), (3, 2, 1), (4, 1, 1)")
    conn.execute("""
        CREATE STREAM s AS (WITH RECURSIVE r AS (
            SELECT id, size FROM STREAMING node WHERE parent IS NULL
            UNION ALL SELECT n.id, 1 / n.size FROM r JOIN STREAMING node n ON n.parent = r.id)
        SELECT id FROM r) WITH (on_error = 'skip')""")
    conn.execute("INSERT INTO node VALUES (5, 4, 1), (6, 4, 0)")
    sync(conn)
    assert value(conn, "SELECT array_agg(id ORDER BY id) FROM s") == [1, 4, 5]
    conn.execute("UPDATE node SET size = 1")
    sync(conn)
    assert value(conn, "SELECT array_agg(id ORDER BY id) FROM s") == [1, 2, 3, 4, 5, 6]


def test_retention_keeps_what_recent_rows_are_derived_from(conn):
    conn.execute("""
        CREATE TABLE post (id int PRIMARY KEY, reply_to int, at timestamptz);
        CREATE INDEX ON post (reply_to);
        INSERT INTO post VALUES (1, NULL, now() - interval '9 days'),
            (2, 1, now() - interval '8 days')
    """)
    conn.execute("""
        CREATE STREAM s AS (WITH RECURSIVE r AS (
            SELECT id, id AS thread, at FROM STREAMING post WHERE reply_to IS NULL
            UNION ALL SELECT p.id, thread, p.at FROM r JOIN STREAMING post p ON p.reply_to = r.id)
        TABLE r) WITH (retention = '1 day', time_column = at)""")
    conn.execute("INSERT INTO post VALUES (3, 2, now())")
    sync(conn)
    assert conn.execute("SELECT id, thread FROM s").fetchall() == [(3, 1)]
    conn.execute("UPDATE post SET reply_to = NULL WHERE id = 2")
    sync(conn)
    assert conn.execute("SELECT id, thread FROM s").fetchall() == [(3, 2)]


@pytest.mark.parametrize("union", ["UNION ALL", "UNION"])
def test_moving_a_leaf_reads_few_rows(conn, union):
    """A transaction that has created a stream runs its batches itself, and can count reads."""
    query = DEPTHS.replace("UNION ALL", union)
    reads = """
        SELECT sum(pg_stat_get_xact_tuples_returned(oid) + pg_stat_get_xact_tuples_fetched(oid))
        FROM pg_class
        WHERE relnamespace IN ('public'::regnamespace, 'streamext_internal'::regnamespace)"""
    conn.execute(TREE)
    conn.execute("INSERT INTO node SELECT i, nullif(i / 2, 0) FROM generate_series(1, 10000) i")
    conn.execute("ANALYZE node; SET work_mem = '64kB'")
    with conn.transaction():
        conn.execute(f"CREATE STREAM s AS {query}")
        before = value(conn, reads)
        conn.execute("UPDATE node SET parent = 1 WHERE id = 10000")
        sync(conn)
        assert value(conn, reads) - before < 200

        # The root's children change places with their own, which moves every row.
        conn.execute("UPDATE node SET parent = CASE WHEN id > 3 THEN 1 ELSE id * 2 END"
                     " WHERE id IN (2, 3, 4, 6)")
        assert_equal(conn, "s", query)
