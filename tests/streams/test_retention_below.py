"""What a retention means for the streams below: backlogs, keys that come back, and joins."""

import pytest
from psycopg import errors

from harness import value
from support.subscriber import Subscriber
from support.waiting import server_setting, sync, wait_for, worker_at

# A row of this age is on time under a retention of an hour, and expires within two seconds.
NEARLY_EXPIRED = "clock_timestamp() - interval '3598.5 s'"


@pytest.fixture(autouse=True)
def tables(conn):
    conn.execute("""
        CREATE TABLE ev (k int, ts timestamptz, v int DEFAULT 1);
        CREATE TABLE dim (k int PRIMARY KEY, name text); INSERT INTO dim VALUES (1, 'old')""")


def create(conn, name, query, retention=None, clauses=""):
    options = f"WITH (retention = '{retention}', time_column = at)" if retention else ""
    conn.execute(f"CREATE STREAM {name} AS ({query}) {options} {clauses}")


def rows(conn, query):
    sync(conn)
    return sorted(conn.execute(query).fetchall())


def wait_for_expiry(conn):
    wait_for(conn, "SELECT max(ts) < now() - interval '1 h' FROM ev")


def create_chain(conn):
    create(conn, "fine", "SELECT ts AS at, sum(1 / v) AS n FROM STREAMING ev GROUP BY 1", "1 h")
    create(conn, "middle", "SELECT at, n FROM STREAMING fine", "1 h")
    create(conn, "forever", "SELECT sum(n) AS total FROM STREAMING middle")
    sync(conn)


def check_chain(conn, total):
    assert rows(conn, "TABLE forever") == [(total,)]
    wait_for(conn, "SELECT NOT EXISTS (TABLE fine) AND NOT EXISTS (TABLE middle)")
    assert value(conn, "SELECT sum(rows_too_old) FROM streamext.stat_streams") == 0


@pytest.mark.parametrize("paused, statements", [
    (["fine"], ["ALTER STREAM fine RESUME"]),
    (["middle"], ["ALTER STREAM middle RESUME"]),
    (["fine", "middle"], ["ALTER STREAM fine RESUME", "SELECT streamext.sync('fine')",
                          "ALTER STREAM middle RESUME"]),
    (["fine"], ["REFRESH STREAM fine", "ALTER STREAM fine RESUME"]),
])
def test_a_pause_loses_nothing(conn, paused, statements):
    create_chain(conn)
    for name in paused:
        conn.execute(f"ALTER STREAM {name} PAUSE")
    conn.execute(f"INSERT INTO ev VALUES (1, {NEARLY_EXPIRED}), (2, {NEARLY_EXPIRED})")
    wait_for_expiry(conn)
    for statement in statements:
        conn.execute(statement)
    check_chain(conn, 2)


def test_a_failure_loses_nothing(conn):
    create_chain(conn)
    conn.execute(f"INSERT INTO ev VALUES (1, {NEARLY_EXPIRED}, 1), (2, {NEARLY_EXPIRED}, 0)")
    wait_for_expiry(conn)
    conn.execute("DELETE FROM ev WHERE v = 0")
    check_chain(conn, 1)


def test_a_slow_batch_does_not_overtake_the_changes_after_it(conn):
    create_chain(conn)
    with server_setting(conn, "streamext.wait_point", "after_snapshot"):
        conn.execute(f"INSERT INTO ev VALUES (1, {NEARLY_EXPIRED})")
        worker_at(conn, "after_snapshot")
        conn.execute("INSERT INTO ev SELECT 2, ts FROM ev")
        wait_for_expiry(conn)
    check_chain(conn, 2)


@pytest.mark.parametrize("clauses", [
    "", "PARTITION BY RANGE (at) (START (current_date) END (current_date + 1) EVERY ('1 d'))"
])
def test_a_shorter_retention_spares_the_backlog(conn, clauses):
    create(conn, "s", "SELECT k, ts AS at FROM STREAMING ev", "10 days", clauses)
    create(conn, "copy", "SELECT k FROM STREAMING s")
    conn.execute("INSERT INTO ev VALUES (1, now() - interval '6 days')")
    sync(conn)
    conn.execute("ALTER STREAM s PAUSE")
    conn.execute("DELETE FROM ev; INSERT INTO ev VALUES (2, now() - interval '5 days')")
    conn.execute("ALTER STREAM s SET (retention = '1 day'); ALTER STREAM s RESUME")
    assert (rows(conn, "TABLE copy"), rows(conn, "TABLE s")) == ([(2,)], [])


def test_a_row_that_is_still_stored_follows_its_changes(conn):
    create(conn, "s", "SELECT k, ts AS at FROM STREAMING ev", "1 h")
    create(conn, "copy", "SELECT k FROM STREAMING s")
    conn.execute("CREATE UNIQUE INDEX ON s (k)")
    with conn.transaction():
        conn.execute(f"INSERT INTO ev VALUES (1, {NEARLY_EXPIRED}), (2, {NEARLY_EXPIRED})")
        conn.execute("REFRESH STREAM s; ALTER STREAM s PAUSE")
    wait_for_expiry(conn)
    conn.execute("UPDATE ev SET ts = now() WHERE k = 1; DELETE FROM ev WHERE k = 2")
    conn.execute("ALTER STREAM s RESUME")
    assert rows(conn, "SELECT k FROM s") == rows(conn, "TABLE copy") == [(1,)]


def test_a_change_that_was_late_when_it_committed_is_dropped(conn):
    create_chain(conn)
    conn.execute("ALTER STREAM fine PAUSE")
    conn.execute("INSERT INTO ev VALUES (1, now() - interval '2 h'), (2, now())")
    conn.execute("ALTER STREAM fine RESUME")
    assert rows(conn, "TABLE forever") == [(1,)]
    assert value(conn, "SELECT sum(rows_too_old) FROM streamext.stat_streams") == 1


NEWEST = "SELECT DISTINCT ON (k) k, ts AS at FROM STREAMING INSERT ev ORDER BY k, ts DESC"

KEY_COMES_BACK = {
    "newest": NEWEST,
    "grouped": "SELECT k, max(ts) AS at FROM STREAMING ev GROUP BY k",
    "computed": "SELECT k, max(ts)::timestamp + '1 s' AS at FROM STREAMING ev GROUP BY k",
    "recomputed": "SELECT k, (array_agg(ts ORDER BY ts DESC))[1] AS at FROM STREAMING ev"
                  " GROUP BY k",
    "by_arrival": "SELECT k, latest(ts) AS at FROM STREAMING INSERT ev GROUP BY k",
    "ranked": "SELECT k, ts AS at FROM (SELECT *, rank() OVER (PARTITION BY k ORDER BY ts DESC)"
              " FROM STREAMING ev) r WHERE rank = 1",
    "unindexed": "SELECT DISTINCT ON (k) k, ts AS at FROM STREAMING ev"
                 " ORDER BY k, v::text USING ~<~, ts DESC",
    "limited": "SELECT k, ts AS at FROM STREAMING ev ORDER BY ts DESC LIMIT 1",
    "subquery": "SELECT k, (SELECT max(ts) FROM STREAMING ev WHERE k = d.k) AS at"
                " FROM STREAMING dim d",
    "matched": "SELECT k, ts AS at FROM STREAMING ev e"
               " WHERE ts = (SELECT max(ts) FROM STREAMING ev WHERE k = e.k)",
    "looked_up": f"SELECT k, at, name FROM ({NEWEST}) n JOIN dim USING (k)",
    "windowed": f"SELECT k, window_start AS at FROM tumble(({NEWEST}), at, 1m)",
}

KEY_HAS_TIME = {
    "copied": "SELECT k, ts AS at FROM STREAMING ev",
    "hourly": "SELECT k, date_trunc('hour', ts) + '1 h' AS at, count(*) FROM STREAMING ev"
              " GROUP BY k, date_trunc('hour', ts)",
    "tumbled": "SELECT k, window_end AS at, array_agg(v) FROM tumble(ev, ts, 1m)"
               " GROUP BY k, window_start",
    "sessions": "SELECT k, window_end AS at, count(*) FROM session(ev, ts, 1m) PARTITION BY k"
                " GROUP BY window_start",
    "firsts": "SELECT DISTINCT ON (k, ts) k, ts AS at FROM STREAMING ev ORDER BY k, ts, v",
    "running": "SELECT k, ts AS at, sum(v) OVER (PARTITION BY k ORDER BY ts) FROM STREAMING ev",
    "compared": "SELECT k, ts AS at FROM STREAMING ev WHERE v <= (SELECT max(v) FROM STREAMING ev)",
}


def test_expiry_is_a_delete_only_where_the_key_can_come_back(conn):
    conn.execute("CREATE INDEX ON ev (k); INSERT INTO ev VALUES (1, now() - interval '5 days')")
    queries = {**KEY_COMES_BACK, **KEY_HAS_TIME}
    for name, query in queries.items():
        create(conn, name, query, "10 days")
    create(conn, "parted", NEWEST, "10 days",
           "PARTITION BY RANGE (at) (START (current_date) END (current_date + 1) EVERY ('1 d'))")
    returning = [*KEY_COMES_BACK, "parted"]
    names = [*returning, *KEY_HAS_TIME]
    for name in names:
        create(conn, f"{name}_below", f"SELECT count(*) FROM STREAMING {name}")
        create(conn, f"{name}_gone", f"SELECT count(*) FROM STREAMING DELETE {name}")
        conn.execute(f"ALTER STREAM {name} SET (retention = '1 day')")

    def counts(suffix):
        sync(conn)
        return {name: value(conn, f"TABLE {name}_{suffix}") for name in names}

    assert counts("below") == {name: 0 if name in returning else 1 for name in names}
    assert counts("gone") == {name: 1 if name in returning else 0 for name in names}
    conn.execute("INSERT INTO ev VALUES (1, now())")
    assert counts("below") == {name: 1 if name in returning else 2 for name in names}


def test_a_subscriber_sees_a_key_expire(db, conn):
    conn.execute("INSERT INTO ev VALUES (1, now() - interval '5 days')")
    create(conn, "seen", NEWEST, "10 days")
    with Subscriber(db, "SUBSCRIBE seen") as subscriber:
        subscriber.start()
        conn.execute("ALTER STREAM seen SET (retention = '1 day')")
        assert [tuple(line[1:3]) for line in subscriber.take(2)] == [("1", "1"), ("-1", "1")]


def test_a_recorded_choice_keeps_expiry_from_the_streams_below(conn):
    conn.execute("INSERT INTO ev VALUES (1, now() - interval '5 days')")
    create(conn, "seen", NEWEST, "10 days")
    create(conn, "copy", "SELECT k FROM STREAMING seen")
    conn.execute("UPDATE streamext_internal.stream SET choices = '{uncaptured_expiry}'")
    conn.execute("ALTER STREAM seen SET (retention = '1 day')")
    assert (rows(conn, "TABLE seen"), rows(conn, "TABLE copy")) == ([], [(1,)])


def test_a_join_follows_a_key_that_expires(conn):
    conn.execute("INSERT INTO ev VALUES (1, now() - interval '5 days')")
    create(conn, "seen", KEY_COMES_BACK["grouped"], "10 days")
    create(conn, "online", "SELECT name FROM STREAMING seen JOIN STREAMING dim USING (k)")
    conn.execute("ALTER STREAM seen SET (retention = '1 day'); UPDATE dim SET name = 'new'")
    assert rows(conn, "TABLE online") == []
    conn.execute("INSERT INTO ev VALUES (1, now())")
    assert rows(conn, "TABLE online") == [("new",)]
    with pytest.raises(errors.FeatureNotSupported, match='"online" cannot join stream "seen"'):
        conn.execute("CREATE OR REPLACE STREAM seen AS (SELECT k, ts AS at FROM STREAMING ev)"
                     " WITH (retention = '1 day', time_column = at)")


JOINED = "STREAMING recent JOIN STREAMING dim USING (k)"


def test_joins_that_would_outlast_a_retention_are_refused(conn):
    create(conn, "recent", "SELECT k, ts AS at, ts + '1 d' AS due FROM STREAMING ev", "10 days")
    by_week = "PARTITION BY RANGE (at) (START (current_date) END (current_date + 7) EVERY ('7 d'))"
    for arguments in [
        [f"SELECT name FROM {JOINED}"],
        ["SELECT name FROM STREAMING recent LEFT JOIN STREAMING dim USING (k)"],
        ["SELECT at FROM STREAMING recent WHERE k IN (SELECT k FROM STREAMING dim)"],
        ["SELECT at FROM STREAMING recent JOIN STREAMING INSERT dim USING (k)"],
        [f"SELECT at, name FROM {JOINED}", "11 days"],
        [f"SELECT due AS at, name FROM {JOINED}", "1 day"],
        [f"SELECT name, max(at) AS at FROM {JOINED} GROUP BY 1", "1 day"],
        [f"SELECT at, name FROM {JOINED}", "5 days", by_week],
        ["SELECT a.at FROM STREAMING recent a JOIN STREAMING recent b USING (k)", "1 day"],
    ]:
        with pytest.raises(errors.FeatureNotSupported, match="outlast its retention") as caught:
            create(conn, "j", *arguments)
        assert "lookup" in caught.value.diag.message_hint
    with pytest.raises(errors.FeatureNotSupported, match="outlast its retention"):
        conn.execute(f"CREATE STREAM CONCURRENTLY j AS SELECT name FROM {JOINED}")

    conn.execute("INSERT INTO ev VALUES (1, now())")
    for number, arguments in enumerate([
        ["SELECT name FROM STREAMING recent JOIN dim USING (k)"],
        ["SELECT name FROM STREAMING INSERT recent JOIN STREAMING dim USING (k)"],
        ["SELECT name FROM (SELECT DISTINCT k FROM STREAMING recent) r"
         " JOIN STREAMING dim USING (k)"],
        [f"SELECT at, name FROM {JOINED}", "10 days"],
        [f"SELECT date_trunc('day', at) AS at, name, count(*) FROM {JOINED} GROUP BY 1, 2",
         "9 days"],
        [f"SELECT at, name FROM {JOINED}", "3 days", by_week],
    ]):
        create(conn, f"j{number}", *arguments)
        assert rows(conn, f"SELECT name FROM j{number}") == [("old",)]


def test_options_that_would_bring_such_a_join_about_are_refused(conn):
    create(conn, "recent", "SELECT k, ts AS at FROM STREAMING ev")
    create(conn, "j", f"SELECT at, at + '1 d' AS due, name FROM {JOINED}")

    def refused(statement):
        with pytest.raises(errors.FeatureNotSupported, match='"j" cannot join stream "recent"'):
            conn.execute(f"ALTER STREAM {statement}")

    refused("recent SET (retention = '1 year', time_column = at)")
    conn.execute("ALTER STREAM j SET (retention = '1 month', time_column = at)")
    conn.execute("ALTER STREAM recent SET (retention = '1 year', time_column = at)")
    refused("recent SET (retention = '30 days')")
    refused("j SET (retention = '13 months')")
    refused("j SET (time_column = due)")
    refused("j RESET (retention)")
    conn.execute("ALTER STREAM recent RESET (retention); ALTER STREAM j RESET (retention)")


@pytest.mark.parametrize("paused", ["recent", "j"])
@pytest.mark.parametrize("has_reader", [False, True])
def test_a_join_with_its_own_retention_takes_a_backlog(conn, paused, has_reader):
    create(conn, "recent", "SELECT k, ts AS at FROM STREAMING ev", "1 h")
    create(conn, "j", "SELECT at, name FROM STREAMING recent JOIN STREAMING recent b USING (k, at)"
           " JOIN STREAMING dim USING (k)", "1 h")
    if has_reader:
        create(conn, "archive", "SELECT name FROM STREAMING j")
    conn.execute(f"ALTER STREAM {paused} PAUSE")
    conn.execute(f"INSERT INTO ev VALUES (1, {NEARLY_EXPIRED}); UPDATE dim SET name = 'new'")
    wait_for_expiry(conn)
    if paused == "j":
        sync(conn, "recent")
    conn.execute(f"ALTER STREAM {paused} RESUME")
    sync(conn)
    wait_for(conn, "SELECT NOT EXISTS (TABLE recent) AND NOT EXISTS (TABLE j)")
    if has_reader:
        assert rows(conn, "TABLE archive") == [("new",)]
