"""Input streams: retention, the backlog of those that store nothing, SUBSCRIBE and dumps."""

import re

import pytest
from psycopg import errors

from harness import value
from support.subscriber import Subscriber
from support.waiting import blocked, server_setting, sync, wait_for

UNSTORED = "CREATE STREAM feed (v int, note text) WITH (retention = '0')"
TOTAL = "CREATE STREAM total AS SELECT count(*), sum(v), count(note) AS notes FROM STREAMING feed"

# About 20 kB in the log
BULKY = """INSERT INTO feed SELECT 1, string_agg(md5(random()::text), '')
           FROM generate_series(1, 1250)"""


def pending(conn, stream):
    return value(
        conn, "SELECT pending_bytes FROM streamext.stat_streams WHERE stream = %s::regclass", stream
    )


def fill_backlog(conn):
    """Writes until that is refused, and returns the number of events that were taken."""
    taken = 0
    with pytest.raises(errors.ConfigurationLimitExceeded, match='stream "total" exceeds'):
        for taken in range(100):
            conn.execute(BULKY)
    return taken


@pytest.mark.parametrize("method, column", [("heap", "_tp_time"), ("mars3", "day")])
def test_retention_purges_the_input_and_not_its_streams(conn, alice, method, column):
    alice.execute(f"""
        CREATE STREAM feed (v int, note text, day date) USING {method}
            WITH (retention = '3 days', time_column = {column});
        ALTER TABLE feed ENABLE ROW LEVEL SECURITY;
        INSERT INTO feed (v, {column}) VALUES (1, now()), (2, NULL), (4, now() - interval '1 week');
        ALTER TABLE feed FORCE ROW LEVEL SECURITY""")
    wait_for(conn, "SELECT sum(v) = 3 FROM feed")
    alice.execute("ALTER TABLE feed DISABLE ROW LEVEL SECURITY")
    alice.execute(TOTAL)
    alice.execute(f"INSERT INTO feed (v, {column}) VALUES (8, '-infinity')")
    wait_for(alice, "SELECT sum(v) = 3 FROM feed")
    sync(alice)
    assert value(alice, "SELECT sum FROM total") == 11


def test_the_purge_finds_its_table_on_any_search_path(conn, alice):
    conn.execute("CREATE SCHEMA AUTHORIZATION alice")
    alice.execute("""CREATE STREAM public.feed (v int) WITH (retention = '1 day');
                     CREATE TABLE alice.feed AS SELECT timestamptz '2000-01-01' AS _tp_time;
                     INSERT INTO public.feed VALUES (1, '2000-01-01')""")
    wait_for(conn, "SELECT count(*) = 0 FROM public.feed")
    assert value(conn, "SELECT count(*) FROM alice.feed") == 1


def test_an_event_expires_while_nothing_is_written(conn):
    conn.execute("CREATE STREAM feed (v int) WITH (retention = '1 s')")
    conn.execute("INSERT INTO feed VALUES (1)")
    wait_for(conn, "SELECT count(*) = 0 FROM feed")


def test_writers_stop_at_max_backlog_and_nothing_is_lost(conn):
    conn.execute(f"{UNSTORED}; {TOTAL}; ALTER STREAM total PAUSE")
    with server_setting(conn, "streamext.max_backlog", "100kB"):
        taken = fill_backlog(conn)
        assert 100 * 1024 < pending(conn, "total") < 150 * 1024
        conn.execute("ALTER STREAM total RESUME")
        sync(conn, "total")
        conn.execute(BULKY)
        sync(conn, "total")
    assert value(conn, "SELECT count FROM total") == taken + 1


def test_a_broken_stream_keeps_its_events(conn):
    """The backlog from its other source breaks it. A running stream has the log trimmed."""
    conn.execute(f"""{UNSTORED}; CREATE TABLE other (v int, note text);
        CREATE STREAM running AS SELECT count(*) FROM STREAMING feed;
        CREATE STREAM total AS SELECT count(*) FILTER (WHERE v = 1), max(note) FROM (
            SELECT v, note FROM STREAMING feed UNION ALL SELECT 0, note FROM STREAMING INSERT other
        ) events;
        ALTER STREAM total PAUSE""")
    log = value(conn, """SELECT 'streamext_internal.log_' || log_id FROM streamext_internal.source
                         WHERE source = 'other'::regclass""")
    with server_setting(conn, "streamext.max_backlog", "100kB"):
        conn.execute(BULKY)
        for _ in range(7):
            conn.execute(BULKY.replace("feed", "other"))
        wait_for(conn, "SELECT bool_or(state = 'broken') FROM streamext.streams")
        taken = 1 + fill_backlog(conn)
        sync(conn, "running")
        wait_for(conn, f"SELECT count(*) = 0 FROM {log}")
    conn.execute("ALTER STREAM total RESUME FORCE")
    sync(conn)
    assert value(conn, "SELECT count FROM total") == value(conn, "TABLE running") == taken


def test_a_decoded_input_stream_stops_storing(conn):
    conn.execute("CREATE STREAM feed (v int, note text) USING heap WITH (fillfactor = 70)")
    conn.execute("SET streamext.default_capture = logical")
    conn.execute(TOTAL)
    conn.execute("INSERT INTO feed VALUES (1)")
    conn.execute("""INSERT INTO feed VALUES (2); ALTER STREAM feed SET (retention = '0');
                    INSERT INTO feed VALUES (4)""")
    conn.execute("INSERT INTO feed VALUES (8)")
    sync(conn)
    assert conn.execute("SELECT count, sum FROM total").fetchall() == [(4, 15)]


def test_a_stream_takes_events_only_once_its_concurrent_build_has_ended(db, conn):
    conn.execute(UNSTORED)
    concurrently = TOTAL.replace("STREAM total", "STREAM CONCURRENTLY total")
    with db.connect(autocommit=False) as writer:
        writer.execute("LOCK feed IN ROW EXCLUSIVE MODE")
        with blocked(db, conn, concurrently) as (_, build):
            with pytest.raises(errors.ObjectNotInPrerequisiteState, match="no stream reads"):
                conn.execute("INSERT INTO feed VALUES (1)")
            writer.commit()
            build.result()
    conn.execute("INSERT INTO feed VALUES (2)")
    sync(conn)
    assert value(conn, "SELECT sum FROM total") == 2


@pytest.mark.parametrize("clause, present", [("", [("0", "1", "1")]), ("WITH (retention = 0)", [])])
def test_whoever_may_read_an_input_stream_may_subscribe(roles, db, conn, clause, present):
    conn.execute(f"CREATE STREAM feed (v int) {clause}")
    if present:
        conn.execute("INSERT INTO feed VALUES (1)")
    with Subscriber(db, "SUBSCRIBE feed", user="bob") as refused:
        with pytest.raises(errors.InsufficientPrivilege):
            refused.start()
    conn.execute("GRANT SELECT ON feed TO bob")
    with Subscriber(db, "SUBSCRIBE feed", user="bob") as subscriber:
        assert [line[:3] for line in subscriber.take(len(present))] == present
        conn.execute("DELETE FROM feed; INSERT INTO feed VALUES (2)")
        assert subscriber.take(1)[0][:3] == ("1", "1", "2")


def test_a_slow_subscriber_goes_at_half_of_max_backlog(db, conn):
    conn.execute(f"{UNSTORED}; {TOTAL}")
    broken = "SELECT max(broken) FROM streamext_internal.stream"
    with Subscriber(db, "SUBSCRIBE feed") as subscriber:
        subscriber.start()

        # The first of these fills the connection's buffers, so the others stay in the log.
        conn.execute("INSERT INTO feed VALUES (1, repeat('x', 5000000))")
        wait_for(conn, "SELECT wait_event = 'ClientWrite' FROM pg_stat_activity WHERE pid = %s",
                 subscriber.pid)
        with server_setting(conn, "streamext.max_backlog", "200kB"):
            for _ in range(7):
                conn.execute(BULKY)
            assert "half of streamext.max_backlog" in wait_for(conn, broken)
        with pytest.raises(errors.ConfigurationLimitExceeded):
            subscriber.read_to_error()
    sync(conn)
    assert value(conn, "SELECT count FROM total") == 8


def test_dump_and_restore(cluster, db, conn, tmp_path):
    conn.execute(f"""{UNSTORED}; {TOTAL};
        CREATE STREAM kept (v int, at date) USING mars3 WITH (retention = '1 y', time_column = at);
        CREATE STREAM closes AS SELECT latest(v ORDER BY at), count(*) FROM STREAMING kept;
        CREATE STREAM revised AS SELECT latest(count ORDER BY latest) FROM STREAMING closes;
        ALTER STREAM total PAUSE""")
    conn.execute("INSERT INTO feed VALUES (1); INSERT INTO kept VALUES (1, now())")
    listed = "SELECT stream::text, options, state FROM streamext.streams ORDER BY 1"
    dump = str(tmp_path / "dump")
    db.run("pg_dump", "-Fc", "-f", dump)

    copy = cluster.create_database("restored_inputs", extension=False)
    try:
        for options in [], ["--clean", "--if-exists", "--single-transaction"]:
            copy.run("pg_restore", "--exit-on-error", *options, f"-d{copy.name}", dump)
            with copy.connect() as restored:
                assert restored.execute(listed).fetchall() == conn.execute(listed).fetchall()
                with pytest.raises(errors.WrongObjectType):
                    restored.execute("UPDATE kept SET v = 0")
                restored.execute("""ALTER STREAM total RESUME; INSERT INTO feed VALUES (2);
                                    INSERT INTO kept VALUES (2, '2000-01-01')""")
                wait_for(restored, "SELECT count(*) = 1 FROM kept")
                sync(restored)
                results = "SELECT sum, closes.*, revised.* FROM total, closes, revised"
                assert restored.execute(results).fetchall() == [(3, 1, 2, 2)]
    finally:
        cluster.drop_database(copy.name)


def test_a_purge_during_a_restore_breaks_no_stream(cluster, db, conn):
    conn.execute(f"CREATE STREAM feed (v int, note text); {TOTAL}")
    conn.execute("INSERT INTO feed VALUES (1)")
    script = db.run("pg_dump")
    end = script.index("CREATE EVENT TRIGGER streamext_restore")
    preamble = "SET check_function_bodies = false; SET search_path = '';"

    copy = cluster.create_database("purged_inputs", extension=False)
    try:
        copy.psql(script[:end])
        copy.psql("DELETE FROM feed")
        copy.psql(preamble + re.sub(r"\\unrestrict.*", "", script[end:]))
        assert copy.psql("SELECT streamext.sync('total'); SELECT sum FROM total").split() == ["1"]
    finally:
        cluster.drop_database(copy.name)


def test_committed_events_survive_a_crash(private_cluster):
    db = private_cluster.create_database("crash")
    db.psql(f"""{UNSTORED}; {TOTAL}; ALTER STREAM total PAUSE;
                INSERT INTO feed SELECT generate_series(1, 10000)""")
    private_cluster.stop("immediate")
    private_cluster.start()
    db.psql("ALTER STREAM total RESUME; SELECT streamext.sync()")
    assert db.psql("SELECT count, sum FROM total").strip() == "10000|50005000"
