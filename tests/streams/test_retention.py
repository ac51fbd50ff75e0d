"""The options "retention" and "time_column".

Most tests move the horizon by shortening the retention, with no row near it, rather than wait.
"""

import random

import psycopg
import pytest
from psycopg import errors

from harness import value
from support.waiting import sync, wait_for

DAY = "date_bin('1 day', ts, ORIGIN)"
DAILY = f"SELECT {DAY} AS at, k, sum(v) AS s FROM STREAMING ev GROUP BY 1, 2"
OTHER = f"SELECT {DAY} AS at, count(*) AS n FROM STREAMING ev WHERE v > 80 GROUP BY 1"

# The column "at" is the time column. All state of these expires.
BOUNDED = {
    "rows": "SELECT id, ts AS at, v FROM STREAMING ev",
    "bag": "SELECT ts AS at, k FROM STREAMING ev",
    "local": "SELECT id, ts::timestamp AS at FROM STREAMING ev",
    "extremes": f"SELECT k, {DAY} AS at, min(v), max(v::text) FROM STREAMING ev GROUP BY 1, 2",
    "distinct": f"SELECT {DAY} AS at, count(DISTINCT k), avg(v) FROM STREAMING ev GROUP BY 1",
    "recomputed": f"SELECT {DAY} AS at, array_agg(v ORDER BY v) FROM STREAMING ev GROUP BY 1",
    "rollup": f"SELECT at, max(s) FROM ({DAILY}) d GROUP BY at HAVING count(*) > 1",
    "ranked": f"SELECT *, rank() OVER (PARTITION BY at ORDER BY s) FROM ({DAILY}) d",
    "top": f"SELECT DISTINCT ON (at) * FROM ({DAILY}) d ORDER BY at, s, k",
    "newest": "SELECT DISTINCT ON (k) k, id, ts AS at FROM STREAMING ev ORDER BY k, ts DESC, id",
    "joined": f"SELECT d.*, o.n FROM ({DAILY}) d JOIN ({OTHER}) o USING (at)",
    "outer": f"SELECT d.*, o.n FROM ({DAILY}) d LEFT JOIN ({OTHER}) o USING (at)",
    "dimension": "SELECT ts AS at, name FROM STREAMING ev JOIN STREAMING dim USING (k)",
    "lookup": f"SELECT {DAY} AS at, name, count(*) FROM STREAMING ev JOIN fixed USING (k)"
              " GROUP BY 1, 2",
    "keyless": "SELECT ts AS at, name FROM STREAMING keyless JOIN fixed USING (k)",
    "band": "SELECT a.ts AS at, b.v FROM STREAMING ev a JOIN (SELECT DISTINCT k, ts, v"
            " FROM STREAMING ev) b ON a.k = b.k AND b.ts BETWEEN a.ts + interval '1 min'"
            " AND a.ts + interval '48 h'",
    "unioned": "SELECT ts AS at, k FROM STREAMING ev UNION SELECT ts, k FROM STREAMING keyless",
}

# In these, old input bears on new rows.
UNBOUNDED = {
    "last_seen": "SELECT k, max(ts) AS at, count(*) FROM STREAMING ev WHERE v < 20 GROUP BY k",
    "running": "SELECT id, ts AS at, sum(v) OVER (PARTITION BY k ORDER BY id) FROM STREAMING ev",
    "lagged": "SELECT id, ts AS at, lag(v) OVER (ORDER BY id) FROM STREAMING ev",
    "oldest": "SELECT DISTINCT ON (v) v, ts AS at FROM STREAMING ev ORDER BY v, ts",
    "totals": f"SELECT {DAY} AS at, count(*), (SELECT count(*) FROM STREAMING ev) AS all_rows"
              " FROM STREAMING ev GROUP BY 1",
    "shared": f"WITH d AS ({DAILY}) SELECT a.at, a.k, sum(b.s) FROM d a JOIN d b USING (k)"
              " GROUP BY 1, 2",
    "nearest": "SELECT ts AS at, (SELECT max(ts) FROM STREAMING keyless q"
               " WHERE q.k = e.k AND q.ts < e.ts) FROM STREAMING ev e",
    "nullable": "SELECT k, (SELECT max(ts) FROM STREAMING ev e WHERE e.k = d.k AND v < 9) AS at"
                " FROM STREAMING dim d",
}


class Days:
    """Times at whole days before an origin, which is half a day before the test began."""

    def __init__(self, conn):
        self.origin = value(conn, "SELECT 'timestamptz ' || quote_literal(now() - interval '12 h')")

    def ago(self, days):
        return f"({self.origin} - ({days}) * interval '1 day')"

    def fill_in(self, query):
        return query.replace("ORIGIN", self.origin)


@pytest.fixture
def days(conn):
    conn.execute("CREATE TABLE ev (id int PRIMARY KEY, k int, v int, ts timestamptz)")
    return Days(conn)


def create(conn, name, query, retention="10 days", clauses=""):
    conn.execute(f"CREATE STREAM {name} AS ({query})"
                 f" WITH (retention = '{retention}', time_column = at) {clauses}")


def keep(conn, stream, retention):
    conn.execute(f"ALTER STREAM {stream} SET (retention = '{retention}')")
    sync(conn)


def ids(conn, stream):
    sync(conn)
    return [row[0] for row in conn.execute(f"SELECT id FROM {stream} ORDER BY 1")]


def stored_rows(conn, stream):
    """The rows of a stream's state tables."""
    tables = conn.execute("""
        SELECT c.oid::regclass::text FROM pg_class c, streamext_internal.stream s
        WHERE s.target = %s::regclass AND c.relkind = 'r'
            AND c.relname ^@ ('state_' || s.id || '_')""", [stream]).fetchall()
    return sum(rows_in_state_table(conn, table) for (table,) in tables)


def rows_in_state_table(conn, table):
    """A packed table's rows are the weights in its blocks, each of which precedes some values."""
    if conn.execute(f"TABLE {table} LIMIT 0").description[0].name != "id":
        return value(conn, f"SELECT count(*) FROM {table}")
    blocks = conn.execute(f"SELECT block::text::text[] FROM {table}")
    return sum(int(weight) for (words,) in blocks
               for weight in words[2 + int(words[1])::1 + int(words[1])])


def too_old(conn, stream):
    sync(conn)
    return value(
        conn, "SELECT rows_too_old FROM streamext.stat_streams WHERE stream = %s::regclass", stream
    )


def partitions(conn, stream):
    return value(conn, "SELECT array_agg(split_part(inhrelid::regclass::text, '_prt_', 2)"
                 " ORDER BY inhrelid) FROM pg_inherits WHERE inhparent = %s::regclass", stream)


@pytest.mark.parametrize("seed", [1, 2])
def test_equals_the_query_less_expired_rows(conn, days, seed):
    rng = random.Random(seed)
    conn.execute("""
        CREATE TABLE keyless (k int, ts timestamptz); CREATE INDEX ON ev (k);
        CREATE INDEX ON keyless (k);
        CREATE TABLE dim (k int PRIMARY KEY, name text);
        INSERT INTO dim SELECT n, n FROM generate_series(0, 4) n;
        CREATE TABLE fixed AS TABLE dim""")

    def change():
        statements = [f"UPDATE dim SET name = '{rng.random()}' WHERE k = {rng.randrange(5)}"]
        for _ in range(25):
            row, k = rng.randrange(80), rng.randrange(6)
            ts = days.ago(rng.randrange(14)) if seed == 1 or rng.random() < 0.9 else "NULL"
            statements.append(rng.choice([
                f"INSERT INTO ev VALUES ({row}, {k}, {rng.randrange(100)}, {ts})"
                " ON CONFLICT (id) DO UPDATE SET v = excluded.v, ts = excluded.ts",
                f"INSERT INTO ev VALUES ({row}, {k}, {row}, {ts}) ON CONFLICT DO NOTHING",
                f"DELETE FROM ev WHERE id = {row}",
                f"INSERT INTO keyless VALUES ({k}, {ts}), ({k}, {ts})",
                f"DELETE FROM keyless WHERE k = {k} AND ts = {ts}",
            ]))
        conn.execute("; ".join(statements))

    def check(retention):
        sync(conn)
        for name, query in queries.items():
            plain = (f"SELECT * FROM ({query.replace('STREAMING ', '')}) q"
                     f" WHERE at IS NULL OR at >= now() - interval '{retention}'")
            held, due = (
                sorted(conn.execute(f"SELECT r::text FROM ({rows}) r").fetchall())
                for rows in (f"TABLE s_{name}", plain)
            )
            assert held == due, (name, retention)

    for _ in range(4):
        change()
    queries = {name: days.fill_in(query) for name, query in {**BOUNDED, **UNBOUNDED}.items()}
    notices = []
    conn.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    for name, query in queries.items():
        create(conn, f"s_{name}", query, "12 days")
    assert [n.split('"s_')[1][:-1] for n in notices if "does not bound" in n] == list(UNBOUNDED)

    for retention in ["12 days", "9 days", "8 days", "3 days", "1 hour"]:
        with conn.transaction():
            change()
            for name in queries:
                conn.execute(f"ALTER STREAM s_{name} SET (retention = '{retention}')")
            if retention == "8 days":
                for name in queries:
                    conn.execute(f"REFRESH STREAM s_{name}")
        for _ in range(2):
            check(retention)
            change()
        assert value(conn, "SELECT streamext.verify('s_rollup')") == 0

    conn.execute("DELETE FROM ev WHERE ts IS NULL; DELETE FROM keyless WHERE ts IS NULL")
    sync(conn)
    assert {name: stored_rows(conn, f"s_{name}") for name in BOUNDED} == dict.fromkeys(BOUNDED, 0)


@pytest.mark.parametrize("condition, keeps_last", [
    ("JOIN STREAMING INSERT r ON r.ts BETWEEN l.ts - interval '48 h' AND l.ts", False),
    ("LEFT JOIN STREAMING INSERT r ON date_diff_within(48h, l.ts, r.ts)", False),
    ("LEFT ASOF JOIN r ON l.ts >= r.ts", True),
    ("ASOF JOIN r ON l.ts > r.ts", True),
    ("LEFT ASOF JOIN r ON l.ts <= r.ts", False),
])
def test_joins_in_time_keep_only_what_can_match(conn, days, condition, keeps_last):
    """The stream equals a twin without retention, less the expired rows."""
    rng = random.Random(1)
    conn.execute("CREATE TABLE l (id serial, k text, ts timestamptz)")
    conn.execute("CREATE TABLE r (id serial, k text, ts timestamptz)")
    query = ("SELECT l.id, l.ts AS at, r.id AS other"
             f" FROM STREAMING INSERT l {condition} AND l.k = r.k")
    create(conn, "s", query, "12 days")
    conn.execute(f"CREATE STREAM twin AS {query}")

    for retention in ["12 days", "9 days", "9 days", "5 days", "3 days", "3 days"]:
        keep(conn, "s", retention)
        for table in "rl":
            rows = [f"({rng.randrange(9)}, {days.ago(rng.randrange(14))})" for _ in range(25)]
            conn.execute(f"INSERT INTO {table} (k, ts) VALUES {', '.join(rows)}")
            sync(conn)
        due = f"SELECT * FROM twin WHERE at >= now() - interval '{retention}' ORDER BY 1, 3"
        assert conn.execute("TABLE s ORDER BY 1, 3").fetchall() == conn.execute(due).fetchall()

    # No left row counts any more, and only the right rows of the last two days can match a new one.
    keep(conn, "s", "1 hour")
    if "ASOF" in condition:
        kept = "count(DISTINCT k)" if keeps_last else "0"
    else:
        kept = f"count(*) FILTER (WHERE ts >= {days.ago(1)})"
    assert stored_rows(conn, "s") == value(conn, f"SELECT {kept} FROM r LIMIT 1")


def test_rows_leave_as_time_passes(conn, days):
    """Nothing here wakes the worker after the insert."""
    create(conn, "s", "SELECT ts AS at, max(v) FROM STREAMING ev GROUP BY ts", "1 hour")
    conn.execute("INSERT INTO ev VALUES (1, 1, 1, now() - interval '3599 s'), (2, 1, 2, now())")
    wait_for(conn, "SELECT array_agg(max) = '{2}' FROM s")
    assert stored_rows(conn, "s") == 2


def test_older_input_is_dropped_and_counted(conn, days):
    conn.execute(f"INSERT INTO ev VALUES (1, 1, 1, {days.ago(20)}), (2, 1, 1, {days.ago(1)})")
    create(conn, "s", "SELECT id, ts AS at FROM STREAMING ev")
    assert too_old(conn, "s") == 1
    conn.execute(f"""INSERT INTO ev VALUES (3, 1, 1, {days.ago(11)}), (4, 1, 1, '-infinity'),
        (5, 1, 1, 'infinity'), (6, 1, 1, NULL), (7, 1, 1, {days.ago(5)})""")
    assert (ids(conn, "s"), too_old(conn, "s")) == ([2, 5, 6, 7], 3)

    # Neither expiring nor deleting what has expired counts.
    keep(conn, "s", "3 days")
    conn.execute("DELETE FROM ev WHERE id IN (1, 7)")
    assert (ids(conn, "s"), too_old(conn, "s")) == ([2, 5, 6], 3)


@pytest.mark.parametrize("undoing", [
    "ALTER STREAM s SET (retention = '1 year')",
    "ALTER STREAM s RESET (retention)",
    "ALTER STREAM s RESET (retention, time_column)",
])
def test_the_horizon_never_goes_back(conn, days, undoing):
    conn.execute(f"INSERT INTO ev SELECT n, 1, 1, {days.ago('n')} FROM generate_series(1, 5) n")
    conn.execute("CREATE STREAM s AS SELECT id, ts AS at FROM STREAMING ev")
    conn.execute("ALTER STREAM s SET (retention = '3 days', time_column = at)")
    assert ids(conn, "s") == [1, 2]
    conn.execute(undoing)
    conn.execute("DELETE FROM ev WHERE id = 4")
    assert ids(conn, "s") == [1, 2]
    conn.execute("REFRESH STREAM s")
    assert (ids(conn, "s"), value(conn, "SELECT streamext.verify('s')")) == ([1, 2], 0)


@pytest.mark.parametrize("partitioning", ["", "at", "id"])
def test_streams_below_keep_what_they_derived(conn, days, partitioning):
    clause = {
        "": "",
        "at": f"PARTITION BY RANGE (at) (START ({days.ago(6)}) END ({days.ago(0)}) EVERY ('1 d'))",
        "id": "PARTITION BY RANGE (id) (START (0) END (6) EVERY (2))",
    }[partitioning]
    create(conn, "s", "SELECT id, v, ts AS at FROM STREAMING ev", clauses=clause)
    conn.execute("""
        CREATE STREAM total AS SELECT sum(v) AS id FROM STREAMING s;
        CREATE STREAM deleted AS SELECT id FROM STREAMING DELETE s""")
    conn.execute(f"INSERT INTO ev SELECT n, 1, n, {days.ago('n')} FROM generate_series(1, 5) n")
    sync(conn)
    assert value(conn, "SELECT streamext.verify('total')") == 0

    keep(conn, "s", "2 days")
    assert ids(conn, "s") == ([1, 2] if partitioning == "at" else [1])
    conn.execute("DELETE FROM ev WHERE id IN (1, 4)")
    conn.execute("REFRESH STREAM s")
    assert (ids(conn, "total"), ids(conn, "deleted")) == ([14], [1])

    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="history"):
        conn.execute("REFRESH STREAM total")
    with pytest.raises(errors.FeatureNotSupported, match="retention"):
        conn.execute("SELECT streamext.verify('total')")


def test_whole_partitions(db, conn, days):
    clause = (f"PARTITION BY RANGE (at) (START ({days.ago(20)}) END ({days.ago(0)})"
              " EVERY ('4 days'))")
    create(conn, "s", "SELECT id, ts AS at FROM STREAMING ev", "14 days", clause)
    assert partitions(conn, "s") == ["2", "3", "4", "5"]
    conn.execute(f"INSERT INTO ev SELECT n, 1, 1, {days.ago('n')} FROM generate_series(1, 20) n")
    assert ids(conn, "s") == list(range(1, 17))

    # A reader puts off the drop, and is not made to wait.
    with db.connect(autocommit=False) as reader:
        reader.execute("SELECT count(*) FROM s")
        keep(conn, "s", "6 days")
        assert partitions(conn, "s") == ["2", "3", "4", "5"]
    wait_for(conn, "SELECT count(*) = 8 FROM s")

    # What remains is maintained, and numbering goes on.
    conn.execute("DELETE FROM ev WHERE id IN (8, 9); INSERT INTO ev VALUES (0, 1, 1, now());"
                 " INSERT INTO ev VALUES (99)")
    assert ids(conn, "s") == [*range(0, 8), 99]
    assert partitions(conn, "s") == ["4", "5", "6", "default"]
    assert value(conn, "SELECT streamext.verify('s')") == 0


def test_mars3_target(conn, days):
    conn.execute(f"INSERT INTO ev SELECT n, 1, 1, {days.ago('n % 5 + 1')}"
                 " FROM generate_series(1, 5000) n")
    create(conn, "s", "SELECT id, ts AS at FROM STREAMING ev", clauses="USING mars3 ORDER BY at")
    keep(conn, "s", "3 days")
    conn.execute("DELETE FROM ev WHERE id <= 100")
    assert ids(conn, "s") == [n for n in range(101, 5001) if n % 5 < 2]


def test_dates_domains_and_time_zones(conn):
    conn.execute("""
        SET timezone = 'Pacific/Kiritimati'; CREATE DOMAIN day AS date;
        CREATE TABLE t (id int, d day, local timestamp)""")
    create(conn, "by_day", "SELECT id, d AS at FROM STREAMING t", "30 days")
    create(conn, "by_hour", "SELECT id, local AS at FROM STREAMING t", "30 hours")
    conn.execute("""
        INSERT INTO t SELECT n, current_date - 2 * n, localtimestamp - n * interval '2 h'
        FROM unnest('{1, 3, 10, 20}'::int[]) n;
        INSERT INTO t VALUES (0, '5874897-12-31', '294276-12-31');
        INSERT INTO t VALUES (50, '4713-01-01 BC', '0001-01-01');
        SET timezone = 'UTC'""")
    assert ids(conn, "by_day") == ids(conn, "by_hour") == [0, 1, 3, 10]
    keep(conn, "by_day", "4 days")
    keep(conn, "by_hour", "4 hours")
    assert ids(conn, "by_day") == ids(conn, "by_hour") == [0, 1]


def test_bounds_the_input_that_is_kept(conn, days):
    """Both WITH NO DATA and a join of events store their input."""
    conn.execute("INSERT INTO ev VALUES (0)")
    create(conn, "counted", "SELECT date_trunc('hour', ts) AS at, sum(v) AS id FROM STREAMING ev"
           " GROUP BY 1 WITH NO DATA")
    create(conn, "paired", "SELECT a.ts AS at, b.id FROM STREAMING INSERT ev a"
           " JOIN STREAMING INSERT ev b USING (ts)")
    conn.execute(f"INSERT INTO ev SELECT n, 1, n, {days.ago('n')} FROM generate_series(1, 5) n")
    sync(conn)
    assert (stored_rows(conn, "counted"), stored_rows(conn, "paired")) == (10, 6)
    keep(conn, "counted", "2 days")
    keep(conn, "paired", "2 days")
    assert (stored_rows(conn, "counted"), stored_rows(conn, "paired")) == (2, 2)
    conn.execute("UPDATE ev SET v = v + 10")
    assert (ids(conn, "counted"), ids(conn, "paired")) == ([11], [1])


WINDOWS = {
    "tumbled": "tumble(ev, ts, 1h) GROUP BY k, window_start",
    "daily": "tumble(ev, ts, 1d) GROUP BY k, window_start",
    "hopped": "hop(ev, ts, 1h, 5h) GROUP BY k, window_start",
    "sessions": "session(ev, ts, 2h, 1d) PARTITION BY k GROUP BY window_start",
    "limited": "session(ev, ts, 3h, 7h) PARTITION BY k GROUP BY window_start",
    "chained": "session(ev, ts, 3h, 3h, true, v < 90, '[]') PARTITION BY k GROUP BY window_start",
}


@pytest.mark.parametrize("bound", ["window_start", "window_end"])
@pytest.mark.parametrize("data", ["WITH DATA", "WITH NO DATA"])
def test_windows(conn, bound, data):
    """Each equals its twin without retention, less what has expired, while recent rows change."""
    rng = random.Random(bound + data)
    conn.execute("CREATE TABLE ev (id serial PRIMARY KEY, k int, v int, ts timestamptz)")
    conn.execute("INSERT INTO ev DEFAULT VALUES")
    # Where it is now six o'clock, so that the days fall alike whenever this runs.
    hour = value(conn, "SELECT extract(hour FROM now() AT TIME ZONE 'UTC')")
    conn.execute(f"SET timezone = {6 - hour}")
    origin = value(conn, "SELECT date_trunc('hour', now())")

    def keep_hours(hours):
        """Puts the horizon at half past an hour."""
        period = value(conn, "SELECT (now() - %s + %s * interval '1 h')::text", origin, hours + .5)
        for name in WINDOWS:
            conn.execute(f"ALTER STREAM {name} SET (retention = '{period}', time_column = at)")

    def change(hours):
        rows = [[rng.randrange(3), rng.randrange(100), origin, rng.randrange(40, hours)]
                for _ in range(hours)]
        with conn.transaction():
            conn.execute("DELETE FROM ev WHERE v %% 9 = %s AND ts > %s - %s * interval '1 h'",
                         [rng.randrange(9), origin, hours])
            conn.cursor().executemany(
                "INSERT INTO ev (k, v, ts) VALUES (%s, %s, %s - %s * interval '1 h')", rows)
        sync(conn)

    notices = []
    conn.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    for name, source in WINDOWS.items():
        for stream in (name, f"{name}_twin"):
            conn.execute(f"CREATE STREAM {stream} AS (SELECT k, {bound} AS at, count(*), max(v),"
                         f" sum(DISTINCT v) FROM {source} {data})")
    for _ in range(3):
        change(200)

    for hours in (170, 150, 149, 100, 60):
        keep_hours(hours)
        change(hours)
        for name in WINDOWS:
            unexpired = f"SELECT * FROM {name}_twin WHERE at >= %s - %s * interval '1 h'"
            held = sorted(conn.execute(f"TABLE {name}").fetchall())
            due = sorted(conn.execute(unexpired, [origin, hours]).fetchall())
            assert held == due and held, (name, hours)

    keep_hours(0)
    conn.execute("UPDATE ev SET v = v + 1")
    sync(conn)
    assert not [notice for notice in notices if "does not bound" in notice]
    assert [stored_rows(conn, name) for name in ("tumbled", "hopped", "limited")] == [0, 0, 0]
    for name in WINDOWS:
        assert stored_rows(conn, name) < stored_rows(conn, f"{name}_twin") / 2, name
    with pytest.raises(errors.FeatureNotSupported, match="cannot be verified"):
        conn.execute("SELECT streamext.verify('sessions')")


def test_sessions_that_open_as_the_last_closes(conn):
    """To apply a change to the last of these, the operator goes back to the first."""
    conn.execute("""
        CREATE TABLE ev (ts timestamptz, closes boolean);
        INSERT INTO ev SELECT date_trunc('hour', now()) - n * interval '1 h', true
        FROM generate_series(0, 40) n, generate_series(1, 2) WHERE n < 40 OR generate_series = 1""")
    query = ("SELECT window_start AS at, window_end, count(*)"
             " FROM session(ev, ts, 90m, 90m, true, closes, '[]') GROUP BY 1, 2")
    conn.execute(f"CREATE STREAM s AS {query}; CREATE STREAM twin AS {query}")
    conn.execute("ALTER STREAM s SET (retention = '10 h', time_column = at)")
    sync(conn)
    conn.execute("INSERT INTO ev SELECT max(ts) - interval '150 min', false FROM ev")
    sync(conn)
    recent = "SELECT * FROM {} WHERE at > now() - interval '9 h' ORDER BY 1"
    held, due = (conn.execute(recent.format(name)).fetchall() for name in ("s", "twin"))
    assert held == due and held

    # They go once the chain is broken.
    conn.execute("DELETE FROM ev WHERE ts > now() - interval '9 h'")
    sync(conn)
    keep(conn, "s", "1 s")
    assert stored_rows(conn, "s") == 0


def test_a_fill_cuts_sessions_from_their_true_start(conn):
    """Without a pause, where each session starts depends on the very first row."""
    conn.execute("""
        CREATE TABLE ev AS SELECT now() - n * interval '10 min' AS ts
        FROM generate_series(1, 600) n""")
    query = "SELECT window_start AS at, count(*) FROM session(ev, ts, 20m, 7h) GROUP BY 1"
    conn.execute(f"CREATE STREAM twin AS {query}")
    create(conn, "s", query, "20 h")
    recent = "SELECT * FROM {} WHERE at > now() - interval '20 h' ORDER BY 1"
    for statement in ["INSERT INTO ev VALUES (now())", "REFRESH STREAM s"]:
        conn.execute(statement)
        sync(conn)
        held, due = (conn.execute(recent.format(name)).fetchall() for name in ("s", "twin"))
        assert held == due and held
        assert stored_rows(conn, "s") < stored_rows(conn, "twin") / 2


@pytest.mark.parametrize("bound", ["window_start", "window_end"])
def test_windows_keep_no_expired_state(conn, days, bound):
    windows = "tumble(STREAMING INSERT ev, ts, 1m)"
    queries = {
        "sessions": "k FROM session(STREAMING INSERT ev, ts, 1m) w PARTITION BY k"
                    " GROUP BY window_start",
        "uncounted": "count(*) FROM tumble(ev, ts, 1m) w GROUP BY window_start WITH NO DATA",
        "versions": f"emit_version() FROM {windows} w GROUP BY window_start",
        "joined": f"count(*) FROM {windows} w JOIN {windows} o USING ({bound}) GROUP BY {bound}",
    }
    conn.execute("INSERT INTO ev VALUES (0)")
    notices = []
    conn.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    for name, query in queries.items():
        create(conn, name, f"SELECT w.{bound} AS at, {query}")
    assert [notice for notice in notices if "does not bound" in notice] == []

    conn.execute(f"INSERT INTO ev SELECT n, 1, 1, {days.ago('n')} FROM generate_series(1, 20) n")
    sync(conn)
    for name in queries:
        assert value(conn, f"SELECT count(*) FROM {name}") == 9
        keep(conn, name, "1 hour")

    # All that is left is the number of the last version.
    assert {name: stored_rows(conn, name) for name in queries} == {
        "sessions": 0, "uncounted": 0, "versions": 1, "joined": 0
    }


def test_arrival_and_versions(conn, days):
    create(conn, "firsts", "SELECT id, ts AS at FROM dedup(ev, k)")
    create(conn, "versions", "SELECT window_start AS at, latest(id) AS id, emit_version()"
           " FROM tumble(ev, ts, 1m) GROUP BY 1")
    conn.execute(f"INSERT INTO ev SELECT n, n, 1, {days.ago('n')} FROM generate_series(1, 5) n")
    sync(conn)
    keep(conn, "firsts", "3 days")
    keep(conn, "versions", "3 days")
    conn.execute(f"INSERT INTO ev VALUES (6, 5, 1, {days.ago(2)}), (7, 7, 1, {days.ago(4)})")
    assert (ids(conn, "firsts"), ids(conn, "versions")) == ([1, 2], [1, 6])
    assert stored_rows(conn, "versions") == 2 + 2 + 1


def test_triggers_see_expiry_and_a_failure_loses_nothing(conn, days):
    create(conn, "s", "SELECT id, ts AS at FROM STREAMING ev")
    conn.execute(f"""
        CREATE TABLE archive (id int CONSTRAINT small CHECK (id < 5));
        CREATE FUNCTION archive() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO archive VALUES (OLD.id); RETURN NULL; END';
        CREATE TRIGGER archive AFTER DELETE ON s FOR EACH ROW EXECUTE FUNCTION archive();
        INSERT INTO ev SELECT n, 1, 1, {days.ago('n')} FROM generate_series(1, 5) n""")
    sync(conn)
    with pytest.raises(errors.CheckViolation):
        keep(conn, "s", "3 days")
    conn.execute("ALTER TABLE archive DROP CONSTRAINT small")
    assert (ids(conn, "s"), ids(conn, "archive")) == ([1, 2], [3, 4, 5])


def test_goes_on_after_a_crash(private_cluster):
    db = private_cluster.create_database("crash")
    with db.connect() as conn:
        conn.execute("CREATE TABLE ev (id int, at timestamptz)")
        create(conn, "s", "SELECT * FROM STREAMING ev", "1 hour")
        conn.execute("INSERT INTO ev VALUES (1, now() - interval '3599 s'), (2, now())")
        sync(conn)
    private_cluster.restart("immediate")
    with db.connect() as conn:
        wait_for(conn, "SELECT array_agg(id) = '{2}' FROM s")


def test_time_column_is_fixed_once_rows_have_expired(conn, days):
    create(conn, "s", "SELECT id, ts AS at, ts + '1 h' AS later FROM STREAMING ev")
    conn.execute("ALTER STREAM s SET (time_column = later); ALTER TABLE s RENAME later TO renamed")
    conn.execute("INSERT INTO ev VALUES (1, 1, 1, now() - interval '90 min'), (2, 1, 1, 'epoch')")
    keep(conn, "s", "1 hour")
    assert ids(conn, "s") == [1]
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match='by column "renamed"'):
        conn.execute("ALTER STREAM s SET (time_column = at)")
    with pytest.raises(errors.InvalidParameterValue, match="together"):
        conn.execute("ALTER STREAM s RESET (time_column)")
    conn.execute("DROP STREAM s")
    assert value(conn, "SELECT count(*) FROM streamext_internal.horizon") == 0


def test_bad_options(conn, days):
    def sqlstate(options):
        with pytest.raises(psycopg.Error) as caught:
            conn.execute(f"CREATE STREAM s AS (SELECT * FROM STREAMING ev) WITH ({options})")
        assert caught.value.diag.statement_position
        return caught.value.sqlstate

    assert sqlstate("retention = '1 day'") == sqlstate("time_column = ts") == "22023"
    assert sqlstate("retention = '1 day', time_column = missing") == "42703"
    assert sqlstate("retention = '1 day', time_column = ctid") == "42703"
    assert sqlstate("retention = '1 day', time_column = v") == "42804"
    assert sqlstate("retention = soon, time_column = ts") == "22007"
    for period in ["0 s", "-1 day", "1 month -1 day", "30", "3M", "2000 years"]:
        assert sqlstate(f"retention = '{period}', time_column = ts") == "22023"
