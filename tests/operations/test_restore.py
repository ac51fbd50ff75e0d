"""Streams through pg_dump and a restore into another cluster: whole, partial and schema-only."""

import itertools
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import throwaway_cluster, value
from support import shapes
from support.dumps import load
from support.menagerie import (
    CATALOG, Menagerie, begin_batch, connect, end_batch, internal_relations, rows, some_batches,
)
from support.waiting import sync, wait_for, wait_until

FOR_EVER = float("inf")

_numbers = itertools.count(1)

SMALL = """
CREATE TABLE t (id int PRIMARY KEY, v int);
CREATE TABLE other AS SELECT 1 AS n;
INSERT INTO t SELECT i, i FROM generate_series(1, 4) i;
CREATE STREAM total AS SELECT sum(v) FROM STREAMING t;
CREATE STREAM events AS SELECT count(*) FROM STREAMING INSERT t;
ALTER STREAM total PAUSE;
ALTER STREAM events PAUSE;
INSERT INTO t VALUES (5, 5);
"""


@pytest.fixture(scope="module")
def origin(installation):
    with throwaway_cluster(installation, "restore_origin") as running:
        yield Menagerie(running, "origin")


@pytest.fixture(scope="module")
def destination(installation):
    with throwaway_cluster(installation, "restore_destination") as running:
        running.database().psql("CREATE ROLE app LOGIN")
        yield running


@pytest.fixture
def copy(destination):
    """An empty database of another cluster."""
    database = destination.create_database(f"copy_{next(_numbers)}", extension=False)
    yield database
    destination.check_log()
    destination.drop_database(database.name)


class RowWriter(shapes.Writer):
    """A TRUNCATE would break the streams of a dump that it overtakes."""

    is_dismissed = False

    def transaction(self):
        if self.is_dismissed:
            self.finished = FOR_EVER
        return [statement for statement in super().transaction() if "TRUNCATE" not in statement]


def states(conn):
    return dict(conn.execute("SELECT stream::text, state FROM streamext.streams"))


@pytest.mark.parametrize(
    "user, form, options",
    [("postgres", "plain", []), ("app", "directory", ["-j4"]), ("app", "custom", ["-1"])],
)
def test_every_kind_of_stream_resumes(origin, copy, tmp_path, user, form, options):
    path = tmp_path / "dump"
    jobs = ["-j2"] if form == "directory" else []
    origin.db.run("pg_dump", f"-U{user}", f"--format={form}", f"--file={path}", *jobs)
    if form == "plain":
        assert load(copy, path.read_text()) == ""
    else:
        copy.run("pg_restore", "--exit-on-error", f"-d{copy.name}", *options, str(path))
    origin.check(copy)


def test_a_copy_of_a_copy_keeps_the_order_of_its_changes(db, conn, cluster, copy):
    conn.execute("""
        CREATE TABLE t (id int);
        CREATE STREAM s AS SELECT id, lag(id) FROM STREAMING t;
        INSERT INTO t VALUES (1)""")
    sync(conn)
    conn.execute("ALTER STREAM s PAUSE; INSERT INTO t VALUES (2)")
    copy.psql(db.run("pg_dump", "--inserts") + "INSERT INTO public.t VALUES (3);")
    third = cluster.create_database("third", extension=False)
    third.psql(copy.run("pg_dump") + "INSERT INTO public.t VALUES (4);")
    with third.connect() as last:
        last.execute("ALTER STREAM s RESUME")
        sync(last)
        assert last.execute("TABLE s ORDER BY 1").fetchall() == [(1, None), (2, 1), (3, 2), (4, 3)]
        wait_for(last, "SELECT count(*) = 0 FROM streamext_internal.log_2")
    cluster.drop_database("third")


def test_dump_under_load(db, conn, copy):
    shapes.create_streams(conn)
    writers = [RowWriter(n) for n in range(3)]
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(writer.run, db, FOR_EVER) for writer in writers]
        try:
            wait_until(lambda: writers[0].finished > 30, "there is something to dump")
            script = db.run("pg_dump")
        finally:
            for writer in writers:
                writer.is_dismissed = True
    assert [run.exception() for run in runs] == [None] * len(runs)
    copy.psql(script)
    with copy.connect() as restored:
        assert value(restored, shapes.BOOKS_BALANCE)
        shapes.assert_streams_equal_queries(restored)


def test_sort_keys_that_repeat_an_expression_resume(db, conn, destination):
    """A dump names a sort key's expression, so it cannot say which of two columns was meant."""
    conn.execute("CREATE TABLE t (k int, v int); INSERT INTO t VALUES (1, 5), (2, 6)")
    conn.execute("""
        CREATE STREAM top AS SELECT v AS a, v AS b FROM STREAMING t ORDER BY b, a DESC LIMIT 1""")
    conn.execute("""
        CREATE STREAM firsts AS
        SELECT DISTINCT ON (a, b) k AS a, k AS b, v FROM STREAMING t ORDER BY a, b, v""")
    copy = destination.create_database("repeated", extension=False)
    copy.psql(db.run("pg_dump"))
    with copy.connect() as restored:
        restored.execute("INSERT INTO t VALUES (2, 4)")
        restored.execute("SELECT streamext.sync('top'), streamext.sync('firsts')")
        assert restored.execute("TABLE top").fetchall() == [(4, 4)]
        assert restored.execute("TABLE firsts ORDER BY a").fetchall() == [(1, 1, 5), (2, 2, 4)]
    destination.drop_database("repeated")


def test_generated_queries_resume(cluster, destination):
    for batch in some_batches():
        with cluster.create_database("generated").connect(prepare_threshold=None) as conn:
            names = begin_batch(conn, batch)
        copy = destination.create_database("generated", extension=False)
        copy.psql(cluster.database("generated").run("pg_dump"))
        with copy.connect(prepare_threshold=None) as conn:
            end_batch(conn, batch, names)
        cluster.drop_database("generated")
        destination.drop_database("generated")


def test_schema_only_dump_gives_empty_working_streams(origin, copy):
    assert load(copy, origin.db.run("pg_dump", "-Uapp", "--schema-only")) == ""
    with connect(copy) as conn:
        assert conn.execute(CATALOG).fetchall() == origin.catalog
    with connect(copy, "shapes") as conn:
        assert rows(conn, "TABLE joined") == {}
        assert value(conn, "SELECT count FROM ungrouped") == 0
        conn.execute("INSERT INTO label VALUES (1, 'one'); INSERT INTO debit VALUES (1, 0)")
        for name, definition, *_ in origin.catalog:
            if definition is not None:
                conn.execute(f"ALTER STREAM {name} RESUME")
        origin.after_shapes(conn)


def test_data_after_schema_reaches_streams_through_their_sources(db, conn, copy):
    conn.execute(SMALL)
    copy.psql(db.run("pg_dump", "--schema-only"))
    assert "cannot write to stream" in load(copy, db.run("pg_dump", "--data-only"))
    with copy.connect() as restored:
        restored.execute("ALTER STREAM total RESUME; ALTER STREAM events RESUME")
        sync(restored)
        assert restored.execute("SELECT * FROM total, events").fetchall() == [(15, 5)]


@pytest.mark.parametrize(
    "option, expected",
    [
        ("--exclude-table=other", {"total": "paused", "events": "paused"}),
        ("--exclude-table-data=t", {"total": "broken", "events": "paused"}),
        ("--exclude-table-data=total", {"total": "broken", "events": "paused"}),
        ("--exclude-table-data=*.state_1_1", {"total": "broken", "events": "paused"}),
        ("--exclude-table-data=*.log_*", {"total": "broken", "events": "broken"}),
        ("--exclude-table=*.log_*", {"total": "broken", "events": "broken"}),
        ("--exclude-table=*.state_1_1", {"total": "broken", "events": "paused"}),
        ("--exclude-table=total", {"events": "paused"}),
        ("--exclude-table=t", {}),
        ("--exclude-schema=streamext_internal", {}),
        ("--schema=public", {}),
        ("--table=t*", {}),
    ],
)
def test_partial_dump_gives_no_wrong_stream(db, conn, copy, option, expected):
    conn.execute(SMALL)
    messages = load(copy, "CREATE EXTENSION streamext;" + db.run("pg_dump", option))
    assert messages.count("is broken") == list(expected.values()).count("broken")
    with copy.connect() as restored:
        assert states(restored) == expected
        if not expected:
            assert restored.execute("DELETE FROM total RETURNING *").fetchall() == [(10,)]
        if expected.get("total") == "broken":
            restored.execute("REFRESH STREAM total")
        for name in expected.keys() - {"events"}:
            restored.execute(f"ALTER STREAM {name} RESUME; INSERT INTO t VALUES (6, 6)")
            sync(restored, name)
            assert value(restored, "TABLE total") == value(restored, "SELECT sum(v) FROM t")
        if expected.get("events") == "paused":
            restored.execute("ALTER STREAM events RESUME")
            sync(restored, "events")
            assert value(restored, "TABLE events") == 5 + ("total" in expected)
        restored.execute("DROP TABLE IF EXISTS t, total, events CASCADE")
        assert internal_relations(restored) == []


def test_restore_beside_other_streams_harms_none(db, conn, copy):
    conn.execute("SELECT nextval('streamext_internal.next_id')")
    conn.execute(SMALL)
    copy.psql("""
        CREATE EXTENSION streamext;
        CREATE TABLE mine AS SELECT 7 AS v;
        CREATE TABLE yours AS SELECT 8 AS v;
        CREATE STREAM ours AS SELECT sum(v) FROM
            (SELECT v FROM STREAMING mine UNION ALL SELECT v FROM STREAMING yours) u""")
    assert "already exists" in load(copy, db.run("pg_dump"))
    with copy.connect() as restored:
        assert states(restored) == {"ours": "running", "total": "broken", "events": "broken"}
        restored.execute("REFRESH STREAM total; ALTER STREAM total RESUME")
        restored.execute("INSERT INTO t VALUES (6, 6); INSERT INTO yours VALUES (1)")
        sync(restored)
        assert restored.execute("SELECT * FROM total, ours").fetchall() == [(21, 16)]


def test_clean_restore_over_the_same_streams(db, conn):
    conn.execute(SMALL)
    script = db.run("pg_dump", "--clean", "--if-exists")
    conn.execute("DELETE FROM t; ALTER STREAM total RESUME")
    assert load(db, script) == ""
    conn.execute("ALTER STREAM total RESUME; ALTER STREAM events RESUME")
    sync(conn)
    assert conn.execute("SELECT * FROM total, events").fetchall() == [(15, 5)]


def test_clean_restore_of_every_kind_in_one_transaction(origin, copy, tmp_path):
    path = str(tmp_path / "dump")
    origin.db.run("pg_dump", "-Fc", f"-f{path}")
    for _ in range(2):
        copy.run("pg_restore", "--clean", "--if-exists", "-1", f"-d{copy.name}", path)
    origin.check(copy)


def test_clean_restore_over_streams_with_other_numbers(db, conn, copy, tmp_path):
    path = str(tmp_path / "dump")
    conn.execute(SMALL)
    db.run("pg_dump", "-Fc", f"-f{path}")
    copy.psql("CREATE EXTENSION streamext; SELECT nextval('streamext_internal.next_id');" + SMALL)
    copy.psql("DELETE FROM t; REFRESH STREAM total")
    copy.run("pg_restore", "--clean", "--if-exists", "-1", f"-d{copy.name}", path)
    copy.psql("ALTER STREAM total RESUME; ALTER STREAM events RESUME; SELECT streamext.sync()")
    assert copy.psql("SELECT * FROM total, events") == "15|5\n"


@pytest.mark.parametrize("write, total, events", [
    ("INSERT INTO t VALUES (6, 6)", 21, "broken"),
    ("COPY t FROM STDIN;\n6\t6\n\\.\n", 21, "broken"),
    ("WITH d AS (DELETE FROM t WHERE id = 1) SELECT", 14, "broken"),
    ("TRUNCATE t; INSERT INTO t VALUES (6, 6)", 6, "broken"),
    ("UPDATE total SET sum = 0", 15, "running"),
    ("INSERT INTO other VALUES (2)", 15, "running"),
    ("BEGIN; INSERT INTO t VALUES (6, 6); ROLLBACK", 15, "running"),
])
def test_a_write_during_a_restore_counts_or_breaks(db, conn, copy, tmp_path, write, total, events):
    path = str(tmp_path / "dump")
    conn.execute(SMALL)
    db.run("pg_dump", "-Fc", f"-f{path}")
    copy.run("pg_restore", f"-d{copy.name}", "--section=pre-data", "--section=data", path)
    copy.psql(write)
    copy.run("pg_restore", f"-d{copy.name}", "--section=post-data", path)
    with copy.connect() as restored:
        restored.execute("ALTER STREAM total RESUME")
        if states(restored)["events"] == "paused":
            restored.execute("ALTER STREAM events RESUME")
        sync(restored, "total")
        assert value(restored, "TABLE total") == total
        assert states(restored) == {"total": "running", "events": events}
        assert value(restored, "SELECT count(*) FROM pg_class WHERE relname ~ '^written'") == 0


@pytest.mark.parametrize("statement", ["REFRESH STREAM total", "TRUNCATE t"])
def test_dump_that_is_overtaken_says_so(db, conn, copy, statement):
    """pg_dump takes its snapshot, and then waits for a lock."""
    conn.execute(SMALL)
    with db.connect(autocommit=False) as rival, ThreadPoolExecutor() as pool:
        rival.execute(statement)
        script = pool.submit(db.run, "pg_dump")
        wait_for(conn, "SELECT count(*) FROM pg_locks WHERE NOT granted")
        rival.commit()
    assert "as its dump began" in load(copy, script.result())
    with copy.connect() as restored:
        assert states(restored)["total"] == "broken"


def test_logical_capture_is_broken_until_it_is_mended(db, conn, cluster):
    conn.execute("CREATE TABLE t AS SELECT 1 AS v; ALTER TABLE t REPLICA IDENTITY FULL")
    for name, mode in ("total", "ALL"), ("events", "INSERT"):
        conn.execute(f"""CREATE STREAM {name} AS (SELECT sum(v) FROM STREAMING {mode} t)
            WITH (capture = 'logical')""")
    copy = cluster.create_database("unslotted", extension=False)
    assert load(copy, db.run("pg_dump")).count("replication slot") == 2
    with copy.connect() as restored:
        restored.execute("INSERT INTO t VALUES (10)")
        assert states(restored) == {"total": "broken", "events": "broken"}
        restored.execute("REFRESH STREAM total")
        restored.execute("ALTER STREAM events RESUME FORCE")
        restored.execute("INSERT INTO t VALUES (100)")
        sync(restored)
        assert restored.execute("SELECT * FROM total, events").fetchall() == [(111, 101)]
    cluster.drop_database("unslotted")


def test_ties_between_events_with_enums_are_not_guessed_at(db, conn, copy):
    conn.execute("""
        CREATE TYPE e AS ENUM ('a', 'b');
        CREATE TABLE t AS SELECT 1 AS n, unnest(enum_range(NULL::e)) AS e;
        CREATE STREAM s AS SELECT e, lag(e) OVER (ORDER BY n) FROM STREAMING INSERT t""")
    assert "depends on the OIDs" in load(copy, db.run("pg_dump"))


def test_transition_states_resume_unless_their_text_changes_encoding(db, conn, cluster, copy):
    conn.execute("""
        CREATE TYPE mood AS ENUM ('sad', 'happy');
        CREATE FUNCTION pack(internal) RETURNS bytea
            STRICT LANGUAGE internal AS 'numeric_avg_serialize';
        CREATE FUNCTION unpack(bytea, internal) RETURNS internal
            STRICT LANGUAGE internal AS 'numeric_avg_deserialize';
        CREATE AGGREGATE total(numeric) (sfunc = numeric_avg_accum, stype = internal,
            finalfunc = numeric_sum, combinefunc = numeric_avg_combine,
            serialfunc = pack, deserialfunc = unpack);
        CREATE AGGREGATE moods(mood) (sfunc = array_append, stype = mood[]);
        CREATE TABLE t AS SELECT 1.5 AS n, 'sad'::mood AS m;
        CREATE STREAM packed AS SELECT total(n) FROM STREAMING INSERT t;
        CREATE STREAM typed AS SELECT moods(m), count(DISTINCT m) FROM STREAMING INSERT t""")
    dump = db.run("pg_dump")
    conn.execute("CREATE DATABASE recoded TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'")
    for database, total in (copy, "3.5"), (cluster.database("recoded"), "1.5"):
        load(database, dump)
        with database.connect() as restored:
            restored.execute("INSERT INTO t VALUES (1, 'sad'), (1, 'sad')")
            restored.execute("SELECT streamext.sync('typed')")
            assert value(restored, "SELECT typed::text FROM typed") == '("{sad,sad,sad}",1)'
            if database is copy:
                restored.execute("SELECT streamext.sync('packed')")
            else:
                with pytest.raises(psycopg.Error, match="built for another plan"):
                    restored.execute("SELECT streamext.sync('packed')")
            assert value(restored, "SELECT total::text FROM packed") == total
    cluster.drop_database("recoded")


def test_restore_in_another_locale_gives_no_wrong_stream(db, conn, cluster):
    if "C.utf8" not in subprocess.check_output(["locale", "-a"], text=True):
        pytest.skip("there is no second locale")
    conn.execute("""
        CREATE TABLE t AS SELECT unnest('{a,É,é}'::text[]) AS v;
        CREATE STREAM folded AS SELECT count(DISTINCT lower(v)) FROM STREAMING t;
        CREATE STREAM below AS SELECT sum(count) FROM STREAMING folded;
        CREATE STREAM largest AS SELECT max(v) FROM STREAMING INSERT t;
        CREATE STREAM ranked AS SELECT rank() OVER (ORDER BY v) FROM STREAMING INSERT t;
        CREATE STREAM fixed AS SELECT max(v COLLATE "C") FROM STREAMING INSERT t;
        CREATE STREAM counted AS
            SELECT v, count(v), latest(v) FROM STREAMING INSERT t WHERE v <> 'x' GROUP BY v""")
    conn.execute("CREATE DATABASE relocated TEMPLATE template0 LOCALE 'C.utf8'")
    assert load(cluster.database("relocated"), db.run("pg_dump")).count("on the locale") == 2
    with cluster.database("relocated").connect() as restored:
        restored.execute("SELECT streamext.sync()")
        assert (value(conn, "TABLE below"), value(restored, "TABLE below")) == (3, 2)
        broken = {name for name, state in states(restored).items() if state != "running"}
        assert broken == {"largest", "ranked"}
    cluster.drop_database("relocated")


def test_subscriptions_leave_nothing_in_a_restore(db, conn, copy):
    conn.execute("CREATE TABLE t AS SELECT 1 AS v")
    with db.connect() as subscriber, ThreadPoolExecutor() as pool:
        def subscribe():
            with subscriber.cursor().copy("SUBSCRIBE (SELECT sum(v) FROM t)") as feed:
                list(feed)

        run = pool.submit(subscribe)
        try:
            wait_until(lambda: "subscriber" in "".join(internal_relations(conn)), "it has begun")
            script = db.run("pg_dump")
        finally:
            subscriber.cancel()
        assert isinstance(run.exception(), psycopg.errors.QueryCanceled)
    assert load(copy, script) == ""
    with copy.connect() as restored:
        assert internal_relations(restored) == []
        assert value(restored, "SELECT count(*) FROM pg_trigger") == 0


def test_database_owner_reads_only_what_it_could_anyway(origin):
    with origin.db.connect() as admin, admin.transaction(force_rollback=True):
        admin.execute("CREATE TABLE secret (v int)")
        admin.execute("CREATE STREAM s AS SELECT max(v) FROM STREAMING secret")
        admin.execute("INSERT INTO secret SELECT generate_series(1, 20000)")
        number, log = admin.execute(
            "SELECT stream_id, log_id FROM streamext_internal.source WHERE source::text = 'secret'"
        ).fetchone()
        own = value(admin, "SELECT id FROM streamext_internal.stream WHERE target::text ~ 'by_mo'")
        admin.execute("SET LOCAL ROLE app; SET LOCAL search_path = streamext_internal")
        refused = [
            (f"SELECT chunk FROM streamext_internal.log_{log}", "change log of table secret"),
            (f"TABLE streamext_internal.state_{number}_1", "permission denied"),
            (f"TABLE streamext_internal.definition_{number}", "permission denied"),
            ("DELETE FROM streamext_internal.progress", "permission denied"),
            (f"DELETE FROM streamext_internal.state_{own}_1", "part of a stream"),
            (f"TRUNCATE streamext_internal.state_{own}_1", "part of a stream"),
            (f"ALTER TABLE streamext_internal.state_{own}_1 DISABLE TRIGGER USER", "for schema"),
            (f"ALTER TABLE state_{own}_1 DISABLE TRIGGER USER", "does not exist"),
            (f"DROP RULE manifest ON streamext_internal.definition_{own}", "for schema"),
        ]
        for statement, message in refused:
            with pytest.raises(psycopg.Error, match=message), admin.transaction():
                admin.execute(statement)
