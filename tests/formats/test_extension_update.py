"""Databases of the released version 0.1 are taken to the present one, in place and by a dump.

Four databases get the same streams and writes. "former" stays on 0.1 to the end, and so shows what
it is to go on exactly. "updated" and "restored" change version half way. "fresh" never knew 0.1.
"""

import copy
import re
from contextlib import closing
from types import SimpleNamespace

import psycopg
import pytest

from harness import (
    decoding_settings, has_history, released_installation, throwaway_cluster, upgraded, value,
)
from harness.releases import CHECKOUT
from support.contents import states
from support.dumps import load
from support.menagerie import internal_relations, rows
from support.update_streams import (
    BY_FORMER_RULES, MENDED, SCHEMA, STREAMS, TABLES, Writer, create_statement,
)
from support.waiting import sync, wait_for

pytestmark = pytest.mark.skipif(not has_history(), reason="a source archive has no git history")

UPDATE = "ALTER EXTENSION streamext UPDATE"

DECODED = [name for name in STREAMS if name.startswith("decoded")]
PAUSED = ["decoded_paused", "recent", "daily", "grouped", "joined_kept", "as_of", "looked_up"]
BROKEN = ["broken", "broken_kept"]
FAILING = ["failing", "failing_kept"]

# The kinds of stage that 0.1 did not have.
LATER_STAGE_KINDS = {"clock", "nearest", "refresh", "threshold"}

# Streams with other choices have other state tables, so numbered relations are compared by kind.
DEFINITIONS = [
    "SELECT extversion, extconfig::regclass[] FROM pg_extension WHERE extname = 'streamext'",
    """SELECT DISTINCT regexp_replace(relname, '\\d+', 'N', 'g'), relkind, relowner::regrole,
        relacl::text, relreplident, relrewrite = c.oid, tgname, tgenabled
    FROM pg_class c LEFT JOIN pg_trigger ON tgrelid = c.oid
    WHERE relnamespace::regnamespace::text LIKE 'streamext%' AND relkind <> 'i'""",
    """SELECT attrelid::regclass, attnum, attname, atttypid::regtype, attnotnull, attacl
    FROM pg_attribute WHERE attrelid::regclass::text ~ '^streamext\\D*$'""",
    """SELECT oid::regprocedure, prosrc, provolatile, proacl FROM pg_proc
    WHERE pronamespace::regnamespace::text LIKE 'streamext%'""",
    "SELECT stream, definition, sources, capture, distributed_by, order_by FROM streamext.streams",
    "SELECT stream, unnest(options) FROM streamext.streams",
    "TABLE streamext_internal.setting",
    """SELECT DISTINCT tgtype, pg_get_expr(tgqual, tgrelid) FROM pg_trigger
    WHERE tgfoid = 'streamext.capture'::regproc""",
    "SELECT target, format, with_data, settings, partitioning FROM streamext_internal.stream",
    "SELECT stream_id, source, needs, key_columns, key_is_unique FROM streamext_internal.source",
]

CHUNKS = """
SELECT relname, query_to_xml(format('SELECT xid, number FROM %s', oid::regclass), false, true, '')
FROM pg_class WHERE relnamespace = 'streamext_internal'::regnamespace AND relname ~ '^log_\\d+$'
"""


def connect(db):
    """As the owner of the database and of all in it, who is no superuser."""
    return db.connect(user="app", prepare_threshold=None)


def create_database(cluster, name, extension=True):
    db = cluster.create_database(name, extension)
    db.psql(f"ALTER DATABASE {name} OWNER TO app; ALTER DATABASE {name} SET app.unit = 'kg'")
    return db


def install(cluster, installation, settings=None):
    """Restart a server with another library."""
    cluster.stop()
    cluster.installation = installation
    cluster.start(settings)


def schema(db, *options):
    """The lines of a dump, less its random key and the manifests' notes on which logs have rows."""
    script = db.run("pg_dump", "--schema-only", *options)
    return re.sub(r"(?m)^\\(un)?restrict .*|,filled_\w+,\w+,log_\d+", "", script).splitlines()


def public_schema(db):
    """The users' objects, less what follows from a stream's plan: its indexes and fill factor."""
    entries = "\n".join(schema(db, "--schema=public")).split("\n--\n-- Name: ")
    of_stream = re.compile(rf"CREATE INDEX \w+ ON public\.({'|'.join(STREAMS)}) ")
    return [re.sub(r"\nWITH \(fillfactor='(50|85)'\)", "", entry)
            for entry in entries if not of_stream.search(entry)]


def alter(conn, names, action):
    for name in names:
        conn.execute(f"ALTER STREAM {name} {action}")


def contents(conn):
    return {name: rows(conn, f"TABLE {name}") for name in [*STREAMS, *TABLES]}


def differences(first, second, ignored=()):
    return {
        name: (first[name] - second[name], second[name] - first[name])
        for name in first if first[name] != second[name] and name not in ignored
    }


def chunks(conn):
    return {
        (log, chunk) for log, listing in conn.execute(CHUNKS) for chunk in listing.split("<row")[1:]
    }


def make_history(db):
    """Create all streams, and leave them with history, some with a backlog. Return the Writer."""
    writer = Writer()
    with connect(db) as conn:
        conn.execute(SCHEMA)
        writer.write(conn, ["filled", "cold"])
        for name in STREAMS:
            conn.execute(create_statement(name))
        conn.execute("INSERT INTO faulty VALUES (1); INSERT INTO lost VALUES (1)")
        writer.write(conn)
        sync(conn)
        conn.execute("UPDATE label SET label = 'second ' || k")
        alter(conn, ["recent", "daily", "last_seen"], "SET (retention = '25 days 12 hours')")
        sync(conn)
        writer.write(conn)
        sync(conn)
        for table in "cold", "columnar", "columnar_events":
            conn.execute("SELECT streamext.compact(%s)", [table])

        alter(conn, PAUSED, "PAUSE")
        writer.write(conn)
        sync(conn)
        conn.execute("INSERT INTO faulty VALUES (0), (2)")
        wait_for(conn, "SELECT count(*) = 2 FROM streamext.streams WHERE state = 'failing'")
        if value(conn, "SELECT extversion = '0.1' FROM pg_extension WHERE extname = 'streamext'"):
            for query in "SELECT -v AS v FROM lost", "TABLE lost":
                conn.execute(f"CREATE OR REPLACE VIEW replaced AS {query}")  # breaks its streams
    return writer


def dump(db):
    """A dump carries no replication slot, so logical capture is left for that long."""
    with connect(db) as conn:
        alter(conn, DECODED, "SET (capture = 'trigger')")
        script = db.run("pg_dump")
        alter(conn, DECODED, "SET (capture = 'logical')")
    return script


def write_meanwhile(db, writer):
    """The writes and DDL that "updated" gets between the restart and the update."""
    with connect(db) as conn:
        writer.write(conn)
        conn.execute("""
            ALTER TABLE u ADD spare int;
            CREATE INDEX ON u (spare);
            ALTER TABLE u DROP spare;
            ALTER TABLE label RENAME TO labels;
            ALTER TABLE labels RENAME TO label;
            ALTER TABLE parted DETACH PARTITION parted_low;
            UPDATE parted_low SET v = 5 WHERE id = 9;
            ALTER TABLE parted ATTACH PARTITION parted_low FOR VALUES FROM (0) TO (20);
            CREATE TABLE parted_high PARTITION OF parted FOR VALUES FROM (1000) TO (2000);
            INSERT INTO parted (id, k, v) VALUES (1000, 1, 1);
            CREATE TABLE scratch AS TABLE bag;
            TRUNCATE bag;
            INSERT INTO bag SELECT * FROM scratch WHERE id % 3 > 0;
            DROP TABLE scratch;
            CREATE FUNCTION unused() RETURNS int RETURN 1;
            CREATE OR REPLACE FUNCTION unused() RETURNS int RETURN 2;
            ALTER FUNCTION doubled COST 5;
            GRANT SELECT ON t, grouped TO PUBLIC;
            REVOKE SELECT ON t FROM PUBLIC""")
        conn.execute("VACUUM FULL t")


def go_on(db, writer):
    """Mend and resume the streams, write more, and return the contents after each round."""
    rounds = []
    with connect(db) as conn:
        conn.execute("DELETE FROM faulty WHERE v = 0")
        alter(conn, PAUSED, "RESUME")
        conn.execute("REFRESH STREAM broken; ALTER STREAM broken_kept RESUME FORCE")
        conn.execute("INSERT INTO lost VALUES (2)")
        sync(conn)
        rounds.append(contents(conn))
        conn.execute("UPDATE label SET label = 'third ' || k")
        alter(conn, ["recent", "daily", "last_seen"], "SET (retention = '15 days 12 hours')")
        sync(conn)
        for _ in range(2):
            writer.write(conn)
            sync(conn)
            rounds.append(contents(conn))
        assert states(conn) == dict.fromkeys(STREAMS, "running")
    return rounds


@pytest.fixture(scope="module")
def released(installation):
    with released_installation(installation, "0.1") as former:
        yield former


@pytest.fixture(scope="module")
def journey(installation, released):
    """Takes the four databases to the end, and notes what was seen on the way."""
    seen = SimpleNamespace(rounds={}, databases={})
    settings = {**decoding_settings(installation), "max_worker_processes": 16, "jit": "off"}
    with (
        throwaway_cluster(released, "update_in_place", settings) as old,
        throwaway_cluster(installation, "update_by_dump", settings) as new,
    ):
        for cluster in old, new:
            cluster.database().psql("CREATE ROLE app LOGIN")
        for cluster, name in (old, "former"), (new, "fresh"):
            db = create_database(cluster, name)
            writer = make_history(db)
            write_meanwhile(db, writer)
            seen.rounds[name] = go_on(db, writer)
        old.drop_database("former")

        updated = create_database(old, "updated")
        writer = make_history(updated)
        script = dump(updated)
        seen.rounds["restored"] = restore(new, script, copy.deepcopy(writer))
        seen.rounds["updated"] = update_in_place(old, installation, writer, seen)
        seen.databases = {
            "updated": old.database("updated"),
            "restored": new.database("restored"),
            "fresh": new.database("fresh"),
        }
        yield seen


def restore(cluster, script, writer):
    db = create_database(cluster, "restored", extension=False)
    db.psql(script)
    with connect(db) as conn:
        alter(conn, DECODED, "SET (capture = 'logical')")
    write_meanwhile(db, writer)
    return go_on(db, writer)


def update_in_place(cluster, installation, writer, seen):
    with cluster.database("updated").connect() as conn:
        seen.before = contents(conn)
    install(cluster, installation, {"streamext.max_backlog": "64kB"})
    db = cluster.database("updated")
    with db.connect() as conn:
        seen.chunks_before = chunks(conn)
        write_meanwhile(db, writer)
        seen.states = conn.execute(
            "SELECT stream::text, state, last_error FROM streamext.streams"
        ).fetchall()
        seen.chunks_after = chunks(conn)
    cluster.restart(settings={"streamext.max_backlog": "10GB"})
    with db.connect() as conn, conn.transaction():
        conn.execute(UPDATE)
        seen.after = contents(conn)
    return go_on(db, writer)


def test_streams_wait_for_the_update(journey):
    for name, state, error in journey.states:
        if name in BROKEN:
            assert state == "broken", name
        elif name in PAUSED:
            assert state == "paused", name
        else:
            assert (name, state) == (name, "waiting") and UPDATE in error
    assert journey.chunks_before < journey.chunks_after


def test_update_changes_no_row(journey):
    assert differences(journey.before, journey.after, TABLES) == {}


@pytest.mark.parametrize("name", ["updated", "restored"])
def test_streams_go_on_as_under_the_release(journey, name):
    for held, due in zip(journey.rounds[name], journey.rounds["former"], strict=True):
        assert differences(held, due).keys() == MENDED, differences(held, due, MENDED)
    assert [stream for stream in STREAMS if not journey.rounds[name][-1][stream]] == []


@pytest.mark.parametrize("name", ["updated", "restored"])
def test_streams_agree_with_new_ones(journey, name):
    for held, due in zip(journey.rounds[name], journey.rounds["fresh"], strict=True):
        assert differences(held, due, BY_FORMER_RULES) == {}
    assert differences(held, due).keys() == BY_FORMER_RULES


def test_updated_and_restored_have_one_schema(journey):
    """With the manifests, and so with each stream's choices and signature."""
    assert schema(journey.databases["updated"]) == schema(journey.databases["restored"])


@pytest.mark.parametrize("name", ["updated", "restored"])
def test_catalogs_are_like_new_ones(journey, name):
    first, second = journey.databases[name], journey.databases["fresh"]
    for db in first, second:
        db.psql("DROP STREAM IF EXISTS under_view")  # a new one also follows its function's table
    assert public_schema(first) == public_schema(second)
    with first.connect() as conn, second.connect() as fresh:
        for query in DEFINITIONS:
            assert rows(conn, query) == rows(fresh, query)


def test_every_stage_kind_keeps_its_state(journey):
    source = "".join(path.read_text() for path in (CHECKOUT / "src/plan/stages").glob("*.c"))
    with journey.databases["updated"].connect() as conn:
        kept = conn.execute("""
            SELECT split_part(unnest(signature), ' ', 1) FROM streamext_internal.stream
            WHERE choices <> '{}'""")
        kinds = {kind for (kind,) in kept if not kind.startswith(("table", "target"))}
    assert kinds == set(re.findall(r'\n\t\.name = "(\w+)"', source)) - LATER_STAGE_KINDS


@pytest.fixture
def old_db(released):
    """A cluster of 0.1 and its database, which "app" owns."""
    with throwaway_cluster(released, "update_one_database") as cluster:
        cluster.database().psql("CREATE ROLE app LOGIN")
        yield cluster, create_database(cluster, "old")


def test_only_the_update_is_needed(installation, old_db):
    cluster, db = old_db
    with connect(db) as conn:
        conn.execute("""
            CREATE TABLE t (id int PRIMARY KEY, "select" int) USING mars3
                WITH (order_by = 'SELECT,id');
            CREATE TABLE other (id int);
            INSERT INTO t VALUES (1, 1);
            CREATE STREAM secret AS (SELECT id FROM STREAMING t)
                PARTITION BY RANGE (id) (START (0) END (10) EVERY (10));
            ALTER TABLE secret ENABLE ROW LEVEL SECURITY, ENABLE TRIGGER USER;
            GRANT SELECT ON secret, secret_1_prt_1 TO PUBLIC;
            CREATE STREAM dropped AS SELECT id FROM STREAMING other""")
    install(cluster, installation)

    with connect(db) as conn:
        for statement in [
            "SELECT streamext.sync()", "SELECT streamext.verify('secret')", "REFRESH STREAM secret",
            "CREATE STREAM new AS SELECT id FROM STREAMING t", "SUBSCRIBE secret",
        ]:
            with pytest.raises(psycopg.Error, match=UPDATE) as caught:
                conn.execute(statement)
            assert caught.value.sqlstate == "55S01"
        conn.execute("DROP TABLE other CASCADE; INSERT INTO t VALUES (2, 2)")
    early = create_database(cluster, "early", extension=False)
    early.psql(db.run("pg_dump"))
    db.psql(f"{UPDATE}; CREATE ROLE stranger")

    for database in db, early:
        with database.connect() as conn:
            sync(conn)
            assert states(conn) == {"secret": "running"}
            assert rows(conn, "TABLE secret") == {"(1)": 1, "(2)": 1}
            assert value(conn, "SELECT reloptions FROM pg_class WHERE relname = 't'") == [
                'order_by="select", id'
            ]
            with pytest.raises(psycopg.errors.WrongObjectType):
                conn.execute("SET session_replication_role = replica; DELETE FROM secret")
            conn.execute("SET ROLE stranger")
            assert not rows(conn, "TABLE secret_1_prt_1")


def test_mars3_groups_of_both_formats_are_read(installation, old_db):
    """0.1 stored no decimals. Its groups stay as they are, beside new ones."""
    cluster, db = old_db
    db.psql("""
        CREATE TABLE h AS SELECT n, n % 7 AS k, nullif(n, 9) / 4.0::float8 AS f,
            (n / 100.0)::numeric(10,2) AS price, 'w' || n % 5 AS word
            FROM generate_series(1, 3000) n;
        CREATE TABLE m USING mars3 WITH (order_by = 'n', group_rows = 1000, autoseal = off)
            AS TABLE h;
        DELETE FROM m WHERE n % 900 = 0 AND n < 2000;
        DELETE FROM h WHERE n % 900 = 0 AND n < 2000""")
    install(cluster, installation)
    db.psql(UPDATE)
    db.psql("COPY m FROM STDIN;\n" + db.psql("COPY h TO STDOUT") + "\\.\nINSERT INTO h TABLE h")
    with db.connect() as conn:
        assert value(conn, "SELECT sealed_rows > 5000 FROM streamext.mars3_storage('m')")
        for query in [
            "TABLE {}", "SELECT count(*), count(f), min(n), max(n) FROM {}",
            "SELECT word, k, sum(price), avg(f) FROM {} WHERE f > 50 GROUP BY 1, 2",
            "SELECT * FROM {} ORDER BY price DESC LIMIT 10",
        ]:
            assert rows(conn, query.format("m")) == rows(conn, query.format("h")), query


def test_sync_keeps_its_callers_and_privileges(installation, old_db):
    cluster, db = old_db
    with connect(db) as conn:
        conn.execute("""
            CREATE TABLE t (id int);
            CREATE STREAM s AS SELECT count(*) FROM STREAMING t;
            CREATE PROCEDURE catch_up() BEGIN ATOMIC SELECT streamext.sync('s', '1 min'); END""")
    db.psql("REVOKE ALL ON FUNCTION streamext.sync FROM PUBLIC")
    install(cluster, installation)

    db.psql(UPDATE)
    assert db.psql("INSERT INTO t VALUES (1); CALL catch_up(); TABLE s") == "1\n"
    with connect(db) as conn, pytest.raises(psycopg.errors.InsufficientPrivilege):
        conn.execute("SELECT streamext.sync(own_writes => true)")


def test_clock_stays_a_stamp_until_refresh(installation, old_db):
    cluster, db = old_db
    db.psql("""
        CREATE TABLE t (id int PRIMARY KEY, at timestamptz);
        INSERT INTO t VALUES (1, '2090-01-01');
        CREATE STREAM coming AS SELECT id FROM STREAMING t WHERE at > now();
        CREATE STREAM events AS SELECT id FROM STREAMING INSERT t WHERE at > now();
        CREATE STREAM stamped AS SELECT id, now() FROM STREAMING t""")
    script = db.run("pg_dump")
    install(cluster, installation)
    restored = create_database(cluster, "restored", extension=False)
    hints = ["REFRESH STREAM public.coming;", "REFRESH STREAM public.events FORCE;"]
    assert sorted(re.findall("REFRESH STREAM .*", load(restored, script))) == hints
    assert sorted(re.findall("REFRESH STREAM .*", load(db, UPDATE))) == hints

    for database in db, restored:
        with database.connect() as conn:
            conn.execute(f"ALTER DATABASE {database.name} SET streamext.test_clock = '2091-01-01'")
            conn.execute("INSERT INTO t VALUES (2, '2092-01-01')")
            sync(conn)
            assert rows(conn, "TABLE coming") == rows(conn, "TABLE events") == {"(1)": 1, "(2)": 1}
            conn.execute(" ".join(hints))
            assert rows(conn, "TABLE coming") == rows(conn, "TABLE events") == {"(2)": 1}


def test_functions_stay_lookups_until_refresh(installation, old_db):
    cluster, db = old_db
    db.psql("""
        CREATE TABLE t AS SELECT 1 AS id;
        CREATE TABLE label AS SELECT 'old' AS name;
        CREATE FUNCTION named() RETURNS text STABLE LANGUAGE sql AS 'TABLE label';
        CREATE VIEW v AS SELECT named() FROM t;
        CREATE STREAM under_view AS SELECT * FROM STREAMING v;
        CREATE STREAM direct AS SELECT named() FROM STREAMING t""")
    install(cluster, installation)
    hints = re.findall("REFRESH STREAM .*", load(db, UPDATE))
    assert hints == ["REFRESH STREAM public.under_view;"]

    with db.connect() as conn:
        conn.execute("UPDATE label SET name = 'new'; INSERT INTO t VALUES (2)")
        sync(conn)
        assert rows(conn, "TABLE under_view") == {"(old)": 1, "(new)": 1}
        conn.execute(hints[0])
        conn.execute("UPDATE label SET name = 'newest'")
        sync(conn)
        assert rows(conn, "TABLE under_view") == {"(newest)": 2}


def test_key_without_a_valid_index_is_given_up(installation, old_db):
    cluster, db = old_db
    db.psql("""
        CREATE TABLE t (id int NOT NULL, v int) PARTITION BY RANGE (id);
        CREATE TABLE part PARTITION OF t DEFAULT;
        ALTER TABLE ONLY t ADD PRIMARY KEY (id);
        INSERT INTO t VALUES (1, 1), (2, 2);
        CREATE STREAM copied AS SELECT id, v FROM STREAMING t;
        CREATE STREAM stopped AS SELECT id, v FROM STREAMING t;
        ALTER STREAM stopped PAUSE""")
    install(cluster, installation)
    with db.connect() as conn:
        conn.execute(f"{UPDATE}; ALTER STREAM stopped RESUME")
        assert rows(conn, "SELECT key_columns FROM streamext_internal.source") == {"({})": 2}
        for statement in "INSERT INTO t VALUES (1, 3), (1, 4)", "DELETE FROM t WHERE v = 3":
            conn.execute(statement)
            sync(conn)
            for name in "copied", "stopped":
                assert rows(conn, f"TABLE {name}") == rows(conn, "TABLE t")


def test_settings_keep_the_values_that_batches_saw(installation, old_db):
    """Not those of the owner, of the session that updates, or of the database later on."""
    cluster, db = old_db
    db.psql("""
        ALTER ROLE app SET app.unit = 'owner';
        ALTER ROLE app SET app.zone = 'owner';
        ALTER ROLE postgres SET app.zone = 'worker'""")
    cluster.restart()
    with connect(db) as conn:
        conn.execute("""
            SET app.late = 'creator';
            CREATE TABLE t (id int);
            CREATE STREAM s AS SELECT id, current_setting('app.unit') AS unit,
                current_setting('app.zone') AS zone, current_setting('app.unset', true) AS unset
                FROM STREAMING INSERT t;
            CREATE STREAM stuck AS SELECT current_setting('app.late') FROM STREAMING INSERT t""")
        conn.execute("INSERT INTO t VALUES (1)")
        sync(conn, "s")
    install(cluster, installation)
    db.psql(f"""
        SET app.unit = 'updater';
        SET app.unset = 'updater';
        {UPDATE};
        ALTER DATABASE old SET app.unit = 'later';
        ALTER DATABASE old SET app.late = 'mended';
        ALTER ROLE postgres RESET app.zone""")
    cluster.restart()
    with connect(db) as conn:
        conn.execute("INSERT INTO t VALUES (2)")
        sync(conn)
        assert rows(conn, "TABLE s") == {"(1,kg,worker,)": 1, "(2,kg,worker,)": 1}
        assert rows(conn, "TABLE stuck") == {"(mended)": 2}


def test_a_stream_that_names_a_setting_is_not_rebuilt(installation, old_db):
    """Only the session that filled it had the setting, so a rebuild would remove its rows."""
    cluster, db = old_db
    with connect(db) as conn:
        conn.execute("""
            SET app.tenant = 'a';
            CREATE TABLE t (tenant text);
            INSERT INTO t VALUES ('a'), ('b');
            CREATE STREAM s AS SELECT tenant FROM STREAMING t
                WHERE tenant = current_setting('app.tenant', true)""")
    install(cluster, installation)
    db.psql(UPDATE)
    with connect(db) as conn:
        sync(conn)
        assert rows(conn, "TABLE s") == {"(a)": 1}


SMALL = """
CREATE TABLE t (v int);
INSERT INTO t VALUES (1);
CREATE STREAM total AS SELECT sum(v) FROM STREAMING t;
CREATE STREAM events AS SELECT sum(v) FROM STREAMING INSERT t;
UPDATE t SET v = 2;
"""


def sums(conn):
    sync(conn)
    assert states(conn) == {"total": "running", "events": "running"}
    return conn.execute("SELECT * FROM total, events").fetchone()


def test_transactions_under_way(installation, old_db):
    """A crash leaves a prepared transaction and a subscriber, and a writer outlasts the update."""
    cluster, db = old_db
    with connect(db) as conn, closing(connect(db)) as subscriber:
        conn.execute(SMALL)
        subscriber.pgconn.send_query(b"SUBSCRIBE (SELECT max(v) FROM t)")
        assert subscriber.pgconn.get_result().status == psycopg.pq.ExecStatus.COPY_OUT
        subscriber.pgconn.get_copy_data(0)
        conn.execute("BEGIN; INSERT INTO t VALUES (10); PREPARE TRANSACTION 'early'")
        cluster.stop("immediate")
    install(cluster, installation)

    with db.connect() as conn, connect(db) as writer:
        conn.execute(f"BEGIN; {UPDATE}; ROLLBACK")
        assert set(states(conn).values()) == {"waiting"}
        writer.execute("BEGIN; INSERT INTO t VALUES (100)")
        conn.execute(f"SET lock_timeout = '30 s'; {UPDATE}")
        assert sums(conn) == (2, 1)
        writer.execute("INSERT INTO t VALUES (1000); COMMIT")
        conn.execute("COMMIT PREPARED 'early'")
        assert sums(conn) == (1112, 1111)
        wait_for(conn, "SELECT count(*) = 2 FROM streamext_internal.stream")


def test_stream_that_cannot_be_planned_heals_afterwards(installation, old_db):
    cluster, db = old_db
    with connect(db) as conn:
        conn.execute(SMALL)
        conn.execute("REVOKE TRIGGER ON t FROM app; INSERT INTO t VALUES (10)")
    install(cluster, installation)
    with db.connect() as conn:
        conn.execute(UPDATE)
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            sync(conn, "events")
        conn.execute("GRANT TRIGGER ON t TO app")
        assert sums(conn) == (12, 11)


def test_schema_only_dump(old_db, db):
    _, old = old_db
    old.psql(SMALL)
    db.psql("DROP EXTENSION streamext CASCADE")
    db.psql(old.run("pg_dump", "--schema-only", "--no-owner"))
    with db.connect() as conn:
        conn.execute("INSERT INTO t VALUES (10)")
        assert sums(conn) == (10, 10)


def test_pg_upgrade_may_bring_the_new_library(installation, old_db):
    cluster, db = old_db
    db.psql(f"{SMALL} ALTER STREAM events PAUSE; INSERT INTO t VALUES (10)")
    with upgraded(cluster, installation, "update_upgraded") as new:
        with new.database("old").connect() as conn:
            conn.execute("INSERT INTO t VALUES (100)")
            assert states(conn) == {"total": "waiting", "events": "paused"}
            conn.execute(UPDATE)
            conn.execute("ALTER STREAM events RESUME")
            assert sums(conn) == (112, 111)
            conn.execute("DROP TABLE t CASCADE")
            assert internal_relations(conn) == []
