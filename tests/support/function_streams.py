"""Streams of the streaming functions, each with its model, and the check that they agree."""

from collections import Counter
from datetime import timedelta

from harness import value
from support import function_models as model
from support.function_history import SCHEMA, run
from support.function_models import SECOND
from support.waiting import sync, wait_for

TTL = timedelta(milliseconds=4)


def window_sums(rows, step, size):
    return [
        (*key, len(group), model.total(row.v for row, _, _ in group))
        for key, group in model.grouped(
            model.hop(rows, step * SECOND, size * SECOND), lambda item: (item[0].k, *item[1:])
        )
    ]


def sessions_by_key(rows, idle, longest, *conditions):
    for k, partition in model.grouped(rows, lambda row: row.k):
        for found in model.sessions(partition, idle * SECOND, longest * SECOND, *conditions):
            yield k, *found


def counted_sessions(brackets):
    """Both conditions hold for 5.  Sessions that have the same bounds are one group."""
    def expected(h):
        counts = Counter()
        conditions = (lambda row: (row.v or 0) >= 5), (lambda row: row.v in (0, 5)), brackets
        for k, members, start, end in sessions_by_key(h.rows, 9, 25, *conditions):
            counts[k, start, end] += len(members)
        return [(*key, count) for key, count in counts.items()]

    return (
        f"""SELECT k, window_start, window_end, count(*)
        FROM session(ev, ts, 9s, 25s, {brackets[0]}v >= 5, v IN (0, 5){brackets[1]}) PARTITION BY k
        GROUP BY window_start""",
        expected,
    )


def as_of(condition, column, sign, strict):
    def distance(left, right):
        a, b = getattr(left, column), getattr(right, column)
        if a is None or b is None or (a == b and strict) or (a != b and (a > b) != (sign > 0)):
            return None
        return abs(a - b)

    def expected(h):
        wait = 3 * SECOND if "lag_behind" in condition else None
        return [(a.id, b and b.id) for a, b in model.asof(h.arrivals, distance, wait)]

    return f"SELECT ev.id, r.id AS other FROM ev LEFT ASOF JOIN r ON {condition}", expected


def version(row):
    return (row.ts is not None, row.ts)


BY_WINDOW = "SELECT k, window_start, window_end, count(*), sum(v) FROM {} GROUP BY k, window_end"


def joined_sums(arrivals):
    """For each match on k and v: when it arrived, the sum of the ids modulo 11, and v."""
    seen = {}
    for position, (table, row) in enumerate(arrivals):
        if row.k is not None and row.v is not None:
            alike = seen.setdefault((row.k, row.v), [])
            yield from ((position, (row.id + id_) % 11, row.v) for t, id_ in alike if t != table)
            alike.append((table, row.id))


# Each stream's query and model. These follow from the present rows, so they can be verified too.
CURRENT = {
    "tumbling": (BY_WINDOW.format("tumble(ev, ts, 7s)"), lambda h: window_sums(h.rows, 7, 7)),
    "hopping": (BY_WINDOW.format("hop(ev, ts, 3s, 10s)"), lambda h: window_sums(h.rows, 3, 10)),
    "over_view": (
        BY_WINDOW.format("tumble(odd, ts, INTERVAL '1 min')"),
        lambda h: window_sums([row for row in h.rows if row.v in (1, 3, 5, 7)], 60, 60),
    ),
    "rolled_up": (
        """SELECT k, window_start, window_end, sum(count)::int AS n, sum(sum)::int
        FROM tumble(tumbling, window_start, 21s) GROUP BY k, window_start""",
        lambda h: window_sums(h.rows, 21, 21),
    ),
    "session_rows": (
        "SELECT id, window_start, window_end FROM session(ev, ts, 4s) PARTITION BY k",
        lambda h: [
            (row.id, start, end)
            for _, members, start, end in sessions_by_key(h.rows, 4, 20) for row in members
        ],
    ),
    "one_partition": (
        """WITH recent AS (SELECT v, ts FROM ev)
        SELECT window_start, count(*), sum(v) FROM session(recent, ts, 2s, 7s) GROUP BY 1""",
        lambda h: [
            (start, len(members), model.total(row.v for row in members))
            for members, start, _ in model.sessions(h.rows, 2 * SECOND, 7 * SECOND)
        ],
    ),
    **{f"brackets_{i}": counted_sessions(pair) for i, pair in enumerate(["[]", "[)", "(]", "()"])},
    "near": (
        """SELECT ev.id, r.id AS other
        FROM STREAMING ev JOIN STREAMING r ON date_diff_within(2s, ev.ts, r.ts) AND ev.v = 1""",
        lambda h: [
            (a.id, b.id) for a in h.rows if a.v == 1 and a.ts for b in h.present["r"].values()
            if b.ts and abs(a.ts - b.ts) <= 2 * SECOND
        ],
    ),
    "keyed": ("SELECT id, v FROM changelog(ev)", lambda h: [(row.id, row.v) for row in h.rows]),
}

BY_ARRIVAL = {
    "event_windows": (
        BY_WINDOW.format("hop(STREAMING INSERT ev, ts, 5s, 10s)"),
        lambda h: window_sums(h.events, 5, 10),
    ),
    "near_events": (
        """SELECT ev.id, r.id AS other FROM STREAMING INSERT ev JOIN STREAMING INSERT r
        ON ev.k = r.k AND date_diff_within(1s, ev.ts, r.ts)""",
        lambda h: [
            (a.id, b.id) for table, b in h.arrivals if table == "r" and b.k and b.ts
            for a in h.events if a.k == b.k and a.ts and abs(a.ts - b.ts) <= SECOND
        ],
    ),
    "firsts": ("SELECT * FROM dedup(ev, k, v)", lambda h: model.dedup(h.events, lambda e: e[1:3])),
    "few_keys": (
        "SELECT * FROM dedup(ev, k, v, 0s, 7)", lambda h: model.dedup(h.events, lambda e: e[1:3], 7)
    ),
    "brief_keys": (
        "SELECT * FROM dedup(ev, k, 4ms, 4)",
        lambda h: model.dedup(h.events, lambda e: e.k, 4, TTL, h.arrived),
    ),
    "nested": (
        BY_WINDOW.format("tumble(dedup((SELECT * FROM ev WHERE v < 6), ts), ts, 10s)"),
        lambda h: window_sums(
            model.dedup([e for e in h.events if e.v in range(6)], lambda e: e.ts), 10, 10
        ),
    ),
    "lagged": (
        "SELECT id, lag(v), lag(v, 3, -id) AS third, lags(v, 0, 2, 9) FROM STREAMING ev",
        lambda h: [
            (e.id, model.lag(past, 1), model.lag(past, 3, -e.id),
             (e.v, model.lag(past, 1, 9), model.lag(past, 2, 9)))
            for e, past in model.with_history(h.events)
        ],
    ),
    "lagged_by_key": (
        """SELECT id, lag(v, 2) OVER w, lag(k) OVER (PARTITION BY k) AS same
        FROM STREAMING UPDATE ev WINDOW w AS (PARTITION BY k)""",
        lambda h: [
            (e.id, model.lag(past, 2), e.k if past else None)
            for e, past in model.with_history(h.updates, lambda e: e.k)
        ],
    ),
    "lagged_union": (
        """SELECT id, lag(v)
        FROM (SELECT * FROM STREAMING ev UNION ALL SELECT * FROM STREAMING r) both_tables
        WHERE id > 20""",
        lambda h: [
            (e.id, model.lag(past, 1))
            for e, past in model.with_history(e for _, e in h.arrivals[20:])
        ],
    ),
    "ends": (
        """SELECT k, earliest(v), latest(v), latest(id::text) FILTER (WHERE v = 1) AS one, min(v)
        FROM STREAMING ev GROUP BY k""",
        lambda h: [
            (k, *model.known(e.v for e in group),
             model.known(str(e.id) for e in group if e.v == 1)[1],
             min((e.v for e in group if e.v is not None), default=None))
            for k, group in model.grouped(h.events, lambda e: e.k)
        ],
    ),
    "joined_ends": (
        """SELECT r.v, earliest((ev.id + r.id) % 11), latest((ev.id + r.id) % 11)
        FROM STREAMING ev JOIN STREAMING r USING (k, v) WHERE ev.id > 20 AND r.id > 20
        GROUP BY r.v""",
        lambda h: [
            (v, min(pairs)[1], max(pairs)[1])
            for v, pairs in model.grouped(joined_sums(h.arrivals[20:]), lambda pair: pair[2])
        ],
    ),
    "session_ends": (
        """SELECT k, window_start, earliest(v), latest(v)
        FROM session(ev, ts, 4s) PARTITION BY k GROUP BY window_start""",
        lambda h: [
            (k, start, *model.known(e.v for e in sorted(members)))
            for k, members, start, _ in sessions_by_key(h.events, 4, 20)
        ],
    ),
    "entries": (
        "SELECT id, _tp_delta, lag(id) FROM changelog(ev, k)",
        lambda h: [
            (row.id, sign, before and before[0].id)
            for entries in [list(model.ledger(h.events))]
            for (row, sign), before in zip(entries, [None, *entries])
        ],
    ),
    "newest": (
        "SELECT id, k, v, ts FROM changelog(ev, k, ts, true)",
        lambda h: model.remaining(model.ledger(h.events, version)),
    ),
    "newest_sum": (
        "SELECT sum(v) FROM changelog(ev, k)",
        lambda h: [(model.total(row.v for row in model.remaining(model.ledger(h.events))),)],
    ),
    "own_entries": (
        "SELECT *, lag(id) FROM changelog(ev)",
        lambda h: [
            (*row, sign, before and before[0].id)
            for (row, sign), before in zip(h.changes, [None, *h.changes])
        ],
    ),
    "at_most": as_of("ev.k = r.k AND ev.ts >= r.ts", "ts", 1, False),
    "below": as_of("r.k = ev.k AND r.v < ev.v", "v", 1, True),
    "at_least": as_of("ev.k = r.k AND ev.v::bigint <= r.v", "v", -1, False),
    "above": as_of("ev.k = r.k AND r.v > ev.v", "v", -1, True),
    "waiting": as_of(
        "ev.k = r.k AND ev.ts >= r.ts AND lag_behind(3s, ev.ts, r.ts)", "ts", 1, False
    ),
    "last": (
        "SELECT ev.id, r.id AS other FROM ev LATEST JOIN r ON ev.k = r.k",
        lambda h: [(a.id, b.id) for a, b in model.asof(h.arrivals, lambda a, b: 0) if b],
    ),
}

STREAMS = CURRENT | BY_ARRIVAL


def create_streams(conn, history, capture="trigger"):
    conn.execute(SCHEMA)
    run(conn, history.initial)
    queries = {"arrived": "SELECT id, _tp_time FROM STREAMING ev"}
    for name, query in (queries | {name: query for name, (query, _) in STREAMS.items()}).items():
        conn.execute(f"CREATE STREAM {name} AS ({query}) WITH (capture = '{capture}')")


def alter_streams(conn, action):
    conn.execute("".join(f"ALTER STREAM {name} {action};" for name in STREAMS))


def check(conn, history):
    sync(conn)
    history.arrived = dict(conn.execute("SELECT * FROM arrived").fetchall())
    times = [history.arrived[row.id] for row in history.events]
    assert times == sorted(times)

    # Each stream took the first rows when it was created, which is long before any other came.
    first = {row.id for row in history.events[:10]}
    history.arrived |= dict.fromkeys(first, times[0] - TTL)

    for name, (_, expected) in STREAMS.items():
        held = Counter(
            tuple(tuple(field) if isinstance(field, list) else field for field in row)
            for row in conn.execute(f"SELECT * FROM {name}")
        )
        due = Counter(map(tuple, expected(history)))
        assert due, name
        assert (name, held - due, due - held) == (name, Counter(), Counter())
    for name in CURRENT:
        assert (name, value(conn, "SELECT streamext.verify(%s)", name)) == (name, 0)


def outlast_ttl(conn):
    wait_for(conn, "SELECT now() > %s", value(conn, "SELECT now()") + TTL)
