"""The functions that depend on batches or on the clock equal their models.

The streams are paused while transactions run, so the test decides how those fall into batches.
"""

from collections import Counter, namedtuple
from datetime import timedelta
from itertools import accumulate

import pytest

from harness import value
from support import function_models as model
from support.function_history import SCHEMA, SEED, History, run
from support.function_models import EPOCH, SECOND
from support.waiting import sync, wait_for

MILLISECOND = timedelta(milliseconds=1)

# The rows of ev that a batch found, and the times between which it ran.
Batch = namedtuple("Batch", "rows began ended")


def sums(items, key, v=lambda row: row.v):
    return [(*k, len(group), model.total(map(v, group))) for k, group in model.grouped(items, key)]


def session_sums(rows):
    return [
        (k, start, len(members))
        for k, partition in model.grouped(rows, lambda row: row.k)
        for members, start, _ in model.sessions(partition, 4 * SECOND, 20 * SECOND)
    ]


# The query, its result without the version, and what is renumbered as one.
VERSIONED = {
    "by_key": (
        "k, count(*), sum(v) FROM STREAMING ev GROUP BY k",
        lambda rows: sums(rows, lambda row: (row.k,)),
        lambda row: row[0],
    ),
    "seldom_changed": (
        "max(id) FROM STREAMING ev WHERE v = 3",
        lambda rows: [(max((row.id for row in rows if row.v == 3), default=None),)],
        lambda row: None,
    ),
    "by_window": (
        "k, window_start, count(*), sum(v) FROM hop(ev, ts, 10s, 20s) GROUP BY k, window_start",
        lambda rows: sums(model.hop(rows, 10 * SECOND, 20 * SECOND),
                          lambda item: (item[0].k, item[1]), lambda item: item[0].v),
        lambda row: row[1],
    ),
    "by_session": (
        "k, window_start, count(*) FROM session(ev, ts, 4s) PARTITION BY k GROUP BY window_start",
        session_sums,
        lambda row: row[:2],
    ),
}

# The arguments of lag_behind(), join_quiesce, and then in milliseconds the offset and the silence.
WAITING = {
    "half_the_offset": ("12ms, ev.ts, r.ts", "1ms", 12, 6),
    "quiesce": ("2ms, ev.ts, r.ts", "5ms", 2, 5),
    "by_arrival": ("1ms", "8ms", 1, 8),
}

STREAMS = {
    "arrived": """SELECT id, _tp_time FROM STREAMING ev
        UNION ALL SELECT id, _tp_time FROM STREAMING r""",
    "stamped": "SELECT id, k, v, ts, now(), now64(), window_start FROM tumble(ev, now(), 7ms)",
    "by_moment": """SELECT window_start, count(*), sum(v) FROM tumble(ev, now(), 1us)
        WHERE k > '' OR ts > '1970-01-01' GROUP BY window_start""",
    **{name: f"SELECT emit_version(), {query}" for name, (query, _, _) in VERSIONED.items()},
    **{
        name: f"""SELECT ev.id, r.id AS other
            FROM ev LEFT LATEST JOIN r ON ev.k = r.k AND lag_behind({arguments})"""
        for name, (arguments, *_) in WAITING.items()
    },
}


def create_streams(conn):
    conn.execute(SCHEMA + "SET synchronous_commit = off")
    for name, query in STREAMS.items():
        quiesce = WAITING[name][1] if name in WAITING else "1h"
        conn.execute(f"SET streamext.join_quiesce = '{quiesce}'; CREATE STREAM {name} AS {query}")


def alter_streams(conn, action):
    conn.execute("".join(f"ALTER STREAM {name} {action};" for name in STREAMS))


def write(conn, history, transactions):
    """Leave a backlog of these transactions, with a silence of random length before some."""
    alter_streams(conn, "PAUSE")
    for statements in transactions:
        conn.execute("SELECT pg_sleep(%s)", [history.random.choice([0, 0, 0, 0.003, 0.009])])
        run(conn, statements)


def apply(conn, rows):
    began = value(conn, "SELECT clock_timestamp()")
    alter_streams(conn, "RESUME")
    sync(conn)
    return Batch(rows, began, value(conn, "SELECT clock_timestamp()"))


def check_versions(conn, batches):
    for name, (_, result, unit) in VERSIONED.items():
        due = model.versioned([result(rows) for rows, _, _ in [([], 0, 0), *batches]], unit)
        assert (name, Counter(conn.execute(f"TABLE {name}"))) == (name, Counter(due))


def check_processing_times(conn, batches):
    written_by = {}
    for number, batch in enumerate(batches):
        written_by = {row: written_by.get(row, number) for row in batch.rows}

    def batch_at(time):
        (number,) = [n for n, batch in enumerate(batches) if batch.began <= time <= batch.ended]
        return number

    stamped = conn.execute("TABLE stamped").fetchall()
    assert Counter((row[:4], batch_at(row[4])) for row in stamped) == Counter(written_by.items())
    for *_, now, now64, window_start in stamped:
        assert now64 == now - (now - EPOCH) % MILLISECOND
        assert window_start == now - (now - EPOCH) % (7 * MILLISECOND)

    counted = [row for row in written_by if row.k or row.ts and row.ts > EPOCH]
    held = [(batch_at(start), *rest) for start, *rest in conn.execute("TABLE by_moment")]
    assert Counter(held) == Counter(sums(counted, lambda row: (written_by[row],)))


def check_waiting(conn, history):
    """Returns the reasons for which rows were released."""
    arrived = dict(conn.execute("TABLE arrived").fetchall())
    reasons = set()
    for name, (arguments, _, offset, silence) in WAITING.items():
        due = list(model.asof_with_silence(
            history.arrivals, arrived,
            (lambda row: row.ts) if "ts" in arguments else (lambda row: arrived[row.id]),
            offset * MILLISECOND, silence * MILLISECOND,
        ))
        wait_for(conn, f"SELECT count(*) >= %s FROM {name}", len(due))
        held = Counter(conn.execute(f"TABLE {name}"))
        assert (name, held) == (name, Counter((a.id, b and b.id) for a, b, _ in due))
        reasons |= {reason for _, _, reason in due}
    return reasons


@pytest.mark.parametrize("sizes, crashes", [([51], False), ([1], False), ([1, 2, 9], True)],
                         ids=["one_batch", "one_batch_per_transaction", "crash_in_between"])
def test_timed_functions(private_cluster, sizes, crashes):
    history = History(SEED, 2)
    transactions = [sorted(history.initial, key=lambda item: item[1].id), *history.transactions]
    ends = accumulate(history.random.choice(sizes) for _ in transactions)
    ends = sorted({min(end, len(transactions)) for end in ends})

    database = private_cluster.create_database("timed")
    batches = []
    conn = database.connect()
    create_streams(conn)
    for number, (start, end) in enumerate(zip([0, *ends], ends)):
        write(conn, history, transactions[start:end])
        if crashes and number == len(ends) // 2:
            conn.execute("CHECKPOINT")
            conn.close()
            private_cluster.restart("immediate")
            conn = database.connect()
        batches.append(apply(conn, history.states[end - 1]))

    with conn:
        check_versions(conn, batches)
        check_processing_times(conn, batches)
        assert check_waiting(conn, history) >= {"silence", "overtaken"}
