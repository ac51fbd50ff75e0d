"""streamext beside pg_stat_statements and auto_explain, loaded before it or after it."""

import re
import subprocess

import pytest

from harness import value
from support.waiting import sync

OTHERS = "pg_stat_statements,auto_explain"
SETTINGS = {
    "pg_stat_statements.track": "all",
    "pg_stat_statements.track_planning": "on",
    "auto_explain.log_min_duration": 0,
    "auto_explain.log_nested_statements": "on",
    "auto_explain.log_analyze": "on",
    "auto_explain.log_buffers": "on",
    "auto_explain.log_triggers": "on",
    "auto_explain.log_verbose": "on",
}

# auto_explain has to describe each kind of plan that a batch runs.
QUERIES = [
    "SELECT k, count(*), max(v) FROM STREAMING t GROUP BY k",
    "SELECT id, d.v FROM STREAMING t JOIN STREAMING t b USING (id) JOIN STREAMING t c USING (id)"
    " JOIN STREAMING t d USING (id) JOIN STREAMING t e USING (id)",
    "SELECT a.id, b.v FROM STREAMING t a FULL JOIN STREAMING t b ON b.id = a.v",
    "SELECT id, (SELECT sum(v) FROM STREAMING t i WHERE i.k = t.k) FROM STREAMING t",
    "SELECT id FROM STREAMING t WHERE v NOT IN (SELECT id FROM STREAMING t)",
    "SELECT k, array_agg(v ORDER BY id) FROM STREAMING t GROUP BY ROLLUP (k)",
    "SELECT id, lag(v) OVER (ORDER BY id), sum(v) OVER (PARTITION BY k) FROM STREAMING t",
    "SELECT id FROM STREAMING t ORDER BY v DESC, id LIMIT 2",
    "SELECT v FROM STREAMING t EXCEPT ALL SELECT id FROM STREAMING t",
    "SELECT window_start, count(*) FROM hop(t, ts, 1h, 2h) GROUP BY window_start",
    "SELECT window_start, count(*) FROM session(t, ts, 90m) GROUP BY window_start",
    "SELECT a.id, b.v FROM STREAMING t a JOIN STREAMING t b ON date_diff_within(1h, a.ts, b.ts)",
]
UNVERIFIABLE = [
    "SELECT id, lag(v), random() FROM dedup(t, id)",
    "SELECT a.id, b.v FROM STREAMING t a ASOF JOIN STREAMING t b ON a.k = b.k AND a.v >= b.v",
    "SELECT t.id, l.v FROM STREAMING t LEFT JOIN t l ON l.id = t.v",
]
INSERT = """INSERT INTO t SELECT i, i %% 3, i %% 7, to_timestamp(i * 3600)
            FROM generate_series(%s::int, %s) i"""
HISTORICAL = "SELECT sum(id) FROM tumble(table(t), ts, 1y) GROUP BY window_end"


@pytest.mark.parametrize("libraries", [f"streamext,{OTHERS}", f"{OTHERS},streamext"])
def test_streams_work_and_are_reported(private_cluster, libraries):
    private_cluster.restart(settings={"shared_preload_libraries": libraries, **SETTINGS})
    with private_cluster.create_database("beside").connect() as conn:
        conn.execute("CREATE EXTENSION pg_stat_statements")
        conn.execute("CREATE TABLE t (id int PRIMARY KEY, k int, v int, ts timestamptz)")
        conn.execute("CREATE INDEX ON t (v); CREATE INDEX ON t (k); CREATE INDEX ON t (ts)")
        conn.execute(INSERT, [1, 10])
        for number, query in enumerate(QUERIES + UNVERIFIABLE):
            method = "mars3" if number % 2 else "heap"
            conn.execute(f"CREATE STREAM s{number} AS ({query}) USING {method}")

        with conn.transaction():
            conn.execute(INSERT, [11, 20])
            conn.execute("UPDATE t SET v = v + 1 WHERE k = 0; DELETE FROM t WHERE id < 3")
        sync(conn)
        for number, query in enumerate(QUERIES):
            assert value(conn, f"SELECT streamext.verify('s{number}')") == 0, query
        conn.execute("SELECT streamext.compact('s1')")
        assert value(conn, "SELECT count(*) FROM s1 WHERE id > 10") == 10
        assert value(conn, HISTORICAL) == sum(range(3, 21))

        calls = "SELECT calls FROM pg_stat_statements WHERE toplevel AND starts_with(query, %s)"
        assert value(conn, calls, f"CREATE STREAM s0 AS ({QUERIES[0]})") == 1
        assert value(conn, calls, HISTORICAL) == 1

        # Each stage has one entry for its batches, which also counts those that rolled back.
        entries = "SELECT rows FROM pg_stat_statements WHERE toplevel AND query = %s"
        for name in ["s0", "s3", "s7"]:
            (stream,) = value(conn, f"EXPLAIN (ANALYZE, FORMAT JSON) STREAM {name}")
            for stage in stream["Stages"]:
                text = f"STREAM public.{name}, stage {stage['Stage']}"
                assert value(conn, entries, text) >= stage["Rows Queried"] > 0
        conn.execute("ALTER STREAM s0 RENAME TO renamed")
        conn.execute(INSERT, [21, 21])
        sync(conn)
        assert value(conn, entries, "STREAM public.renamed, stage 1") >= 1

        for number in range(1, len(QUERIES + UNVERIFIABLE)):
            (stream,) = value(conn, f"EXPLAIN (VERBOSE, FORMAT JSON) STREAM s{number}")
            assert all(stage["Plans"] for stage in stream["Stages"])

    log = private_cluster.log()
    assert f"Query Text: {HISTORICAL}" in log
    assert re.search(r"streamext worker \w*: LOG:  duration: .* plan:\s+"
                     r"Query Text: STREAM public.s1, stage 1\n", log)
    assert "ERROR" not in log


def test_only_entry_points_share_the_namespace_of_other_libraries(installation):
    if installation.build_dir.name == "sanitized":
        pytest.skip("that build is linked in its own way")
    library = installation.build_dir / "streamext.so"
    listing = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    symbols = {line.split()[-1] for line in listing.splitlines()}
    called_by_sql = {name.removeprefix("pg_finfo_") for name in symbols if "pg_finfo_" in name}
    assert "streamext_sync" in called_by_sql and called_by_sql <= symbols
    assert [
        name for name in symbols - called_by_sql
        if not re.fullmatch(r"pg_finfo_\w+|_PG_\w+|Pg_magic_func|\w+_main", name)
    ] == []
