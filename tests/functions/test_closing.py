"""Windows that close equal a model, however their events fall into batches."""

import os
import random
from collections import Counter
from datetime import datetime, timedelta, timezone
from statistics import median_low

import pytest

from harness import value
from support import closing_model as model
from support.closing_model import Event, Transaction
from support.waiting import sync, wait_for

SEED = int(os.environ.get("STREAMEXT_SEED") or 16)
S = timedelta(seconds=1)
MS = timedelta(milliseconds=1)
START = datetime(2020, 1, 1, tzinfo=timezone.utc)

# "ts" is long ago, and "wall" is around the commit.
SCHEMA = """
    SET synchronous_commit = off;
    CREATE TABLE ev (id int, k int, v int, ts timestamptz, wall timestamptz);
    CREATE STREAM arrived AS SELECT id, wall, _tp_time FROM STREAMING INSERT ev;
    CREATE TABLE seen (stream text, operation text, k int, window_start timestamptz);
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO public.seen VALUES (TG_TABLE_NAME, TG_OP, NEW.k, NEW.window_start);
        RETURN NULL;
    END $$"""

FOLDED = ("count(*), count(DISTINCT v) AS kinds, percentile_disc(0.5) WITHIN GROUP (ORDER BY v)",
          lambda rows: (len(rows), len({row.v for row in rows}), median_low(row.v for row in rows)))
RECOMPUTED = ("array_agg(id ORDER BY id)::text",
              lambda rows: ("{%s}" % ",".join(map(str, sorted(row.id for row in rows))),))
COUNTED = ("count(*)", lambda rows: (len(rows),))


def conditional(brackets):
    rule = (4 * S, 15 * S, lambda row: row.v < 6, lambda row: row.v % 5 == 4, brackets)
    return (f"session(ev, ts, 4s, 15s, v < 6, v % 5 = 4, '{brackets}') PARTITION BY k", COUNTED,
            "WITH DELAY 1s", lambda feed: model.sessions(feed, rule, S))


# The window function, the aggregates, the end of the EMIT clause, and the model.
STREAMS = {
    "tumbling": ("tumble(ev, ts, 5s)", FOLDED, "",
                 lambda feed: model.fixed_windows(feed, 5 * S, 5 * S, 5 * S)),
    "hopping": ("hop(ev, ts, 3s, 7s)", FOLDED, "WITH DELAY 0s",
                lambda feed: model.fixed_windows(feed, 3 * S, 7 * S, 0 * S)),
    "recomputed": ("hop(ev, ts, 2s, 4s)", RECOMPUTED, "WITH DELAY 2s",
                   lambda feed: model.fixed_windows(feed, 2 * S, 4 * S, 2 * S)),
    "visits": ("session(ev, ts, 3s, 11s) PARTITION BY k", RECOMPUTED, "WITH DELAY 0s",
               lambda feed: model.sessions(feed, (3 * S, 11 * S), 0 * S)),
    "long_visits": ("session(ev, ts, 5s, 1h) PARTITION BY k", FOLDED, "WITH DELAY 2s",
                    lambda feed: model.sessions(feed, (5 * S, 3600 * S), 2 * S)),
    "inclusive": conditional("[]"),
    "exclusive": conditional("()"),
    "timed_hops": ("hop(ev, wall, 5ms, 10ms)", FOLDED, "WITH DELAY 4ms AND TIMEOUT 6ms",
                   lambda feed: model.fixed_windows(feed, 5 * MS, 10 * MS, 4 * MS, 6 * MS)),
    "timed_visits": ("session(ev, wall, 6ms) PARTITION BY k", FOLDED,
                     "WITH DELAY 4ms AND TIMEOUT 6ms",
                     lambda feed: model.sessions(feed, (6 * MS, 30 * MS), 4 * MS, 6 * MS)),
}


def create_streams(conn, names):
    for name in names:
        window, (aggregates, _), clause, _ = STREAMS[name]
        conn.execute(f"""
            CREATE STREAM {name} AS SELECT k, window_start, window_end, {aggregates}
            FROM {window} GROUP BY k, window_start EMIT AFTER WINDOW CLOSE {clause}""")
        conn.execute(f"""CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON {name}
            FOR EACH ROW EXECUTE FUNCTION note()""")


def alter_streams(conn, action):
    conn.execute("".join(f"ALTER STREAM {name} {action};" for name in [*STREAMS, "arrived"]))


def make_transactions():
    """Lists of (event, how far its wall time is from its commit)."""
    rng = random.Random(SEED)
    numbers = iter(range(10**6))
    second = 0
    for _ in range(60):
        second += rng.choice([0, 1, 1, 2, 2, 7])
        events = []
        for _ in range(rng.choice([1, 2, 4, 9])):
            ts = START + (second - rng.choice([0, 0, 0, 1, 1, 2, 3, 4, 6, 9, 14, 30])) * S
            ts = rng.choices([ts, None, ts.replace(year=2999)], [30, 1, 1])[0]
            offset = rng.choices([rng.randint(-20, 10) * MS, None, 7200 * S], [30, 1, 1])[0]
            events.append((Event(next(numbers), rng.choice([1, 1, 2, None]), rng.randrange(10), ts),
                           offset))
        yield events


def write(conn, events):
    rows = ", ".join(["(%s, %s, %s, %s, clock_timestamp() + %s::interval)"] * len(events))
    conn.execute(f"INSERT INTO ev VALUES {rows}",
                 [field for event, offset in events for field in (*event, offset)])


def check(conn, name, transactions):
    """Compares a stream with its model, and returns what that says."""
    _, (_, aggregate), _, modelled = STREAMS[name]
    arrived = {number: times for number, *times in conn.execute("TABLE arrived")}
    is_timed = name.startswith("timed")
    feed = [Transaction(arrived[events[0][0].id][1],
                        [event._replace(ts=arrived[event.id][0]) if is_timed else event
                         for event, _ in events])
            for events in transactions]
    outcome = modelled(feed)

    # A timeout closes all but the windows that are hours ahead.
    reached = feed[-1].committed + 60 * S if is_timed else outcome.watermark
    due = Counter((rows[0].k, start, end, *aggregate(rows))
                  for start, end, rows in outcome.windows if end <= reached)
    if is_timed:
        wait_for(conn, f"SELECT count(*) >= %s FROM {name}", due.total())
    assert (name, Counter(conn.execute(f"TABLE {name}"))) == (name, due)

    seen = conn.execute("SELECT operation, k, window_start FROM seen WHERE stream = %s", [name])
    assert Counter(seen) == Counter(("INSERT", *row[:2]) for row in due.elements())
    recorded = conn.execute("""SELECT (data ->> 'k')::int FROM streamext.rejected_rows
                               WHERE stream = %s::regclass""", [name])
    assert Counter(k for (k,) in recorded) == Counter(event.k for event in outcome.late)
    late, watermark = conn.execute("""SELECT rows_too_old, watermark FROM streamext.stat_streams
                                      WHERE stream = %s::regclass""", [name]).fetchone()
    assert late == len(outcome.late)
    assert is_timed or watermark == outcome.watermark
    return outcome


@pytest.mark.parametrize("sizes, crashes", [([60], False), ([1], False), ([1, 2, 9], True)],
                         ids=["one_batch", "one_batch_per_transaction", "crash_in_between"])
def test_closed_windows(private_cluster, sizes, crashes):
    transactions = list(make_transactions())
    rng = random.Random(SEED)
    database = private_cluster.create_database("closing")
    conn = database.connect()
    conn.execute(SCHEMA)
    create_streams(conn, STREAMS)

    written = 0
    while written < len(transactions):
        alter_streams(conn, "PAUSE")
        for events in transactions[written:written + rng.choice(sizes)]:
            conn.execute("SELECT pg_sleep(%s)", [rng.choice([0, 0, 0, 0.003, 0.009])])
            write(conn, events)
            written += 1
        if crashes and written >= len(transactions) // 2:
            crashes = False
            conn.execute("CHECKPOINT")
            conn.close()
            private_cluster.restart("immediate")
            conn = database.connect()
        alter_streams(conn, "RESUME")
        sync(conn)

    with conn:
        for name in STREAMS:
            outcome = check(conn, name, transactions)
            assert len(outcome.windows) > 3 and any(event.k for event in outcome.late), name


def test_time_ahead_of_its_commit_counts_as_the_commit(conn):
    conn.execute(SCHEMA)
    create_streams(conn, ["tumbling"])
    conn.execute("INSERT INTO ev (id, k, v, ts) VALUES (1, 1, 1, now() + '59 min')")
    sync(conn)
    assert value(conn, "SELECT _tp_time FROM arrived") - 5 * S == value(
        conn, "SELECT watermark FROM streamext.stat_streams WHERE stream = 'tumbling'::regclass")


def test_state_stays_flat(conn):
    names = ["tumbling", "hopping", "recomputed", "visits", "inclusive"]
    conn.execute(SCHEMA)
    create_streams(conn, names)

    def feed(first_second, last_second):
        """Adds 20 events a second, under keys that come and go. Returns each state's bytes."""
        for second in range(first_second, last_second, 10):
            conn.execute("""
                INSERT INTO ev SELECT i, i / 200 * 5 + i %% 7, i %% 10, %s + i * interval '50 ms'
                FROM generate_series(%s * 20, %s * 20 + 199) i""", [START, second, second])
            sync(conn)
        tables = conn.execute(r"""
            SELECT oid::regclass::text, split_part(relname, '_', 2) FROM pg_class
            WHERE relname ~ '^state_\d+_\d+$' AND relkind = 'r'""").fetchall()
        sizes = Counter()
        for table, stream in tables:
            sizes[stream] += value(conn, f"SELECT coalesce(sum(length(t::text)), 0) FROM {table} t")
        return sizes

    early = feed(0, 60)
    late = feed(60, 1110)
    assert all(late[stream] < 1.5 * size for stream, size in early.items()), (early, late)
    assert all(value(conn, f"SELECT count(DISTINCT window_start) FROM {name}") > 100
               for name in names)


def test_wrong_clock_does_not_end_the_waiting_of_lag_behind(conn):
    conn.execute("""
        CREATE TABLE l (k int, ts timestamptz);
        CREATE TABLE r (k int, v int, ts timestamptz);
        SET streamext.join_quiesce = '1h';
        CREATE STREAM joined AS SELECT l.k, r.v FROM l LEFT ASOF JOIN r
            ON l.k = r.k AND l.ts >= r.ts AND lag_behind(10s, l.ts, r.ts)""")
    for statement in [
        "r VALUES (1, 1, '2020-01-01 10:00:00'), (9, 0, '2999-01-01')",
        "l VALUES (1, '2020-01-01 10:01:02')",
        "r VALUES (1, 3, '2020-01-01 10:01:01')",
        "r VALUES (9, 0, '2020-01-01 10:01:13')",
    ]:
        conn.execute(f"INSERT INTO {statement}")
        sync(conn)
    assert conn.execute("TABLE joined").fetchall() == [(1, 3)]


def test_skipping_the_events_of_one_key_changes_no_window_of_another(conn):
    names = ["hopping", "visits", "long_visits", "inclusive"]
    conn.execute(SCHEMA)
    create_streams(conn, names)
    for name in names:
        window, (aggregates, _), clause, _ = STREAMS[name]
        conn.execute(f"""
            CREATE STREAM {name}_skipping AS SELECT k, window_start, window_end, {aggregates}
            FROM {window} GROUP BY k, window_start HAVING sum(1 / (coalesce(k, 0) - 9)) < 9
            EMIT AFTER WINDOW CLOSE {clause} WITH (on_error = 'skip', batch_interval = '1 h')""")

    # A bad event has the time of a good one, so the watermark does not depend on it.
    for number, events in enumerate(make_transactions()):
        if number % 4 == 0:
            events.insert(1, (events[0][0]._replace(k=9, v=1), None))
        write(conn, events)
        if number % 20 == 19:
            sync(conn)

    for name in names:
        due = Counter(conn.execute(f"SELECT * FROM {name} WHERE k IS DISTINCT FROM 9"))
        assert due and (name, Counter(conn.execute(f"TABLE {name}_skipping"))) == (name, due)
        assert value(conn, """SELECT count(*) FROM streamext.rejected_rows
            WHERE stream = %s::regclass AND sqlstate = '22012'""", f"{name}_skipping") > 0
