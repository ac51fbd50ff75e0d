"""What the plans of joins assume, about places, uniqueness and sizes, does no harm when wrong."""

import os
import random
import re

from harness import value
from support.waiting import server_setting, sync, worker_at

SEED = int(os.environ.get("STREAMEXT_SEED", 1))
HOT_KEYS = 12

SCHEMA = """
CREATE TABLE dim (id int PRIMARY KEY, name text UNIQUE, a int, b bigint, part int, v int,
    UNIQUE (a, b)) WITH (autovacuum_enabled = off);
CREATE UNIQUE INDEX ON dim (part) WHERE v % 2 = 0;
CREATE VIEW fresh AS
    SELECT n AS id, 'n' || n AS name, n % 3 AS a, n / 3 AS b, n AS part, 0 AS v
    FROM generate_series(3000, 1, -1) n;
INSERT INTO dim TABLE fresh;
CREATE TABLE ev (id serial PRIMARY KEY, k bigint);
CREATE INDEX ON ev (k);
ANALYZE;
SET streamext.join_skip_index_check = on;
"""
JOIN = "SELECT e.id, d.id AS found, d.v FROM STREAMING ev e JOIN STREAMING dim d ON "
QUERIES = {
    "across_types": JOIN + "d.id = e.k",
    "by_text": JOIN + "d.name = 'n' || e.k::text AND d.v % 5 < 4",
    "by_two": JOIN + "d.a = e.k % 3 AND d.b = e.k / 3",
    "by_partial": JOIN + "d.part = e.k AND d.v % 2 = 0",
    "outer_": JOIN.replace("JOIN", "LEFT JOIN") + "d.id = e.k AND e.id % 4 > 0",
    "to_groups": """SELECT e.id, total FROM STREAMING ev e
        JOIN (SELECT b, sum(v) AS total FROM STREAMING dim GROUP BY b) g ON g.b = e.k""",
}

# The hot keys' rows are at the end of the table, which vacuum cuts off when it is empty.
CHANGES = [
    "UPDATE dim SET v = v + 1 WHERE id = {k}",
    "UPDATE dim SET id = -{n}, name = NULL, b = NULL WHERE id = {k}",
    "DELETE FROM dim WHERE id = {k}",
    "DELETE FROM dim WHERE ctid >= '(17,1)'",
    "INSERT INTO dim SELECT * FROM fresh WHERE id <= {k} ORDER BY id * {n} % 7"
    " ON CONFLICT DO NOTHING",
    "INSERT INTO dim SELECT * FROM fresh WHERE id >= {k} ON CONFLICT DO NOTHING",
    "VACUUM (INDEX_CLEANUP ON) dim",
    "DELETE FROM ev WHERE k = {k}",
]


def test_joins_follow_moving_rows(private_cluster):
    private_cluster.restart(settings={
        "shared_preload_libraries": "streamext,auto_explain", "auto_explain.log_min_duration": 0,
    })
    choices = random.Random(SEED)
    with private_cluster.create_database("hinted").connect() as conn:
        conn.execute(SCHEMA)
        for name, query in QUERIES.items():
            conn.execute(f"CREATE STREAM {name} AS {query}")
        conn.execute("SET auto_explain.log_min_duration = -1")

        for n in range(1, 121):
            conn.execute(choices.choice(CHANGES).format(n=n, k=choices.randint(1, HOT_KEYS)))
            sync(conn)
            keys = choices.choices([None, *range(1, HOT_KEYS + 1)], k=3)
            conn.execute("INSERT INTO ev (k) SELECT unnest(%s::int[])", [keys])
            sync(conn)

            if n % 10 == 0:
                for name in QUERIES:
                    assert (name, value(conn, "SELECT streamext.verify(%s)", name)) == (name, 0)

    for table in "dim", "state_":
        assert f"Custom Scan (StreamProbe) on {table}" in private_cluster.log()


def test_unique_index_that_is_newer_than_the_snapshot(conn):
    conn.execute("""
        CREATE TABLE dim AS SELECT n AS k, n AS v FROM generate_series(1, 3000) n;
        INSERT INTO dim VALUES (1, -1);
        CREATE TABLE ev (k int);
        CREATE INDEX ON ev (k);
        CREATE INDEX ON dim (k);
        ANALYZE;
        CREATE STREAM s AS SELECT v FROM STREAMING ev JOIN STREAMING dim USING (k)""")
    sync(conn)
    with server_setting(conn, "streamext.wait_point", "after_snapshot"):
        conn.execute("INSERT INTO ev VALUES (1)")
        worker_at(conn, "after_snapshot")
        conn.execute("DELETE FROM dim WHERE v = -1; CREATE UNIQUE INDEX ON dim (k)")
    sync(conn, "s")
    assert conn.execute("TABLE s").fetchall() == [(1,)]


def test_filters_that_pass_more_than_the_planner_expects(conn):
    """Comparing each pair of the new rows would outlast sync()'s time-out."""
    tables = "a", "b", "c"
    for table in tables:
        conn.execute(f"""
            CREATE TABLE {table} AS SELECT -n AS k, 'x' AS t FROM generate_series(1, 1000) n;
            CREATE INDEX ON {table} (k);
            ANALYZE {table}""")
    conn.execute("CREATE STREAM s AS SELECT count(*) FROM STREAMING a JOIN STREAMING b USING (k)"
                 " JOIN STREAMING c USING (k) WHERE " + " AND ".join(
                     f"lower({table}.t) = 'x' AND upper({table}.t) = 'X'" for table in tables))
    conn.execute("".join(
        f"INSERT INTO {table} SELECT generate_series(1, 60000), 'x';" for table in tables))
    sync(conn)
    assert value(conn, "TABLE s") == 61000


def test_rows_that_come_with_their_parents(private_cluster):
    private_cluster.restart(settings={
        "shared_preload_libraries": "streamext,auto_explain", "auto_explain.log_min_duration": 0,
        "auto_explain.log_analyze": "on",
    })
    conditions = {
        "same": "p.id = c.narrow", "across_types": "c.wide = p.id", "shifted": "p.id = c.wide + 1",
        "twice": "p.id = c.narrow AND c.wide = p.id", "other_key": "p.v = c.narrow",
    }
    with private_cluster.create_database("parents").connect() as conn:
        conn.execute("""
            CREATE TABLE parent (v int, id int PRIMARY KEY);
            CREATE TABLE child (unread text, wide bigint, narrow int);
            INSERT INTO parent SELECT n / 2, n FROM generate_series(1, 20000) n;
            CREATE INDEX ON parent (v);
            CREATE INDEX ON child (wide);
            CREATE INDEX ON child (narrow);
            ANALYZE;
            SET streamext.join_skip_index_check = on""")
        for name, condition in conditions.items():
            conn.execute(f"""CREATE STREAM {name} AS
                SELECT p.*, wide FROM STREAMING child c JOIN STREAMING parent p ON {condition}""")
        conn.execute("""
            INSERT INTO parent SELECT n, n FROM generate_series(20001, 20100) n;
            INSERT INTO child SELECT '', n, n FROM generate_series(19994, 20100) n,
                generate_series(1, 3);
            INSERT INTO child VALUES ('', NULL, NULL), ('', 2 ^ 32 + 20001, 20001)""")
        sync(conn)
        for name in conditions:
            assert (name, value(conn, "SELECT streamext.verify(%s)", name)) == (name, 0)

    # Of 323 children, only the 21 of earlier parents and the one with NULL probe their table.
    assert re.search(r"\(StreamProbe\) on parent p .* loops=22\)", private_cluster.log())
