"""A final row is what its query gave when it became final, however late the stream caught up."""

import random
from datetime import timedelta

import pytest

from harness import value
from support.waiting import sync

PERIOD = timedelta(milliseconds=320)

# A step of a backlog may cover this much; see src/engine/retention/finality.c.
MARGIN = PERIOD / 64

BUCKET = "date_bin('50 ms', ts, '2020-01-01')"
QUERIES = {
    "summed": f"SELECT {BUCKET} AS t, k, sum(v), max(v) FROM STREAMING facts GROUP BY 1, 2",
    "joined": f"""SELECT {BUCKET} AS t, name, sum(v)
        FROM STREAMING facts JOIN STREAMING names USING (k) GROUP BY 1, 2""",
    "copied": f"SELECT {BUCKET} AS t, id, name FROM STREAMING facts JOIN STREAMING names USING (k)",
}


def statement(rng):
    k = rng.randrange(3)
    return rng.choice([
        f"""INSERT INTO facts (k, v, ts) SELECT i % 3, i, clock_timestamp() - i * interval '23 ms'
            FROM generate_series({rng.randrange(9)}, 20, 2) i""",
        f"UPDATE facts SET v = v + 1 WHERE id % 5 = {k}",
        f"UPDATE facts SET k = {k}, ts = ts - interval '30 ms' WHERE id % 7 = {k}",
        f"UPDATE names SET name = {rng.randrange(4)} WHERE k = {k}",
        "DELETE FROM facts WHERE ts < clock_timestamp() - interval '320 ms'",
    ])


def by_time(rows):
    buckets = {}
    for row in sorted(rows):
        buckets.setdefault(row[0], []).append(row)
    return buckets


@pytest.mark.parametrize("backlog", [1000, 7])
def test_changes_are_judged_as_of_their_commit(conn, seed, backlog):
    rng = random.Random(seed)
    conn.execute("""
        SET synchronous_commit = off;
        CREATE TABLE facts (id serial PRIMARY KEY, k int, v int, ts timestamptz);
        CREATE INDEX ON facts (k);
        CREATE TABLE names (k int PRIMARY KEY, name int);
        INSERT INTO names VALUES (0, 0), (1, 1), (2, 2)""")
    for name, query in QUERIES.items():
        conn.execute(f"""CREATE STREAM {name} AS ({query})
                         WITH (final_after = '{PERIOD.microseconds} us', time_column = t)""")

    # For each transaction: the times between which it committed, and the results that it left.
    history = []
    while len(history) < 90:
        conn.execute("".join(f"ALTER STREAM {name} PAUSE;" for name in QUERIES))
        for _ in range(min(backlog, 90 - len(history))):
            began = value(conn, "SELECT clock_timestamp() FROM pg_sleep(%s)", rng.random() / 60)
            conn.execute(statement(rng))
            ended = value(conn, "SELECT clock_timestamp()")
            results = {name: by_time(conn.execute(query.replace("STREAMING", "")))
                       for name, query in QUERIES.items()}
            history.append((began - MARGIN, ended + MARGIN, results))
        conn.execute("".join(f"ALTER STREAM {name} RESUME;" for name in QUERIES))
        sync(conn)

    for name in QUERIES:
        held = by_time(conn.execute(f"TABLE {name}"))
        for time in {*held, *(time for *_, results in history for time in results[name])}:
            versions = [None, *(results[name].get(time) for *_, results in history)]
            surely = sum(ended <= time + PERIOD for _, ended, _ in history)
            perhaps = sum(began <= time + PERIOD for began, _, _ in history)
            if surely == perhaps or name == "summed":
                assert held.get(time) in versions[surely:perhaps + 1], (name, time)


def test_trigger_writes_to_a_joined_source_between_steps(conn):
    """Each commit is a step of its own, and the later ones must not join the trigger's rows yet."""
    query = "SELECT t, id, name FROM STREAMING facts JOIN STREAMING names USING (k)"
    conn.execute(f"""
        CREATE TABLE facts (id int PRIMARY KEY, k int, t timestamptz DEFAULT now() + '1 day');
        CREATE INDEX ON facts (k);
        CREATE TABLE names (k int PRIMARY KEY, name int);
        INSERT INTO names VALUES (1, 1), (3, 3), (4, 4);
        CREATE STREAM s AS ({query}) WITH (final_after = '64 us', time_column = t);
        CREATE STREAM below AS
            SELECT id, k FROM STREAMING s JOIN STREAMING names ON k = id;
        CREATE FUNCTION rename() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            INSERT INTO public.names VALUES (2, 2);
            UPDATE public.names SET name = 30 WHERE k = 3;
            DELETE FROM public.names WHERE k = 4;
            RETURN NULL;
        END $$;
        CREATE TRIGGER rename AFTER INSERT ON s
            FOR EACH ROW WHEN (NEW.id = 1) EXECUTE FUNCTION rename();
        ALTER STREAM s PAUSE""")
    for k in range(1, 5):
        conn.execute("INSERT INTO facts VALUES (%s, %s)", [k, k])
    conn.execute("ALTER STREAM s RESUME")

    # The second call waits for what the trigger wrote during the first.
    sync(conn)
    sync(conn)
    expected = sorted(conn.execute(query.replace("STREAMING", "")))
    assert [row[1:] for row in expected] == [(1, 1), (2, 2), (3, 30)]
    assert sorted(conn.execute("TABLE s")) == expected
    assert sorted(conn.execute("TABLE below")) == [(1, 1), (2, 2), (3, 3)]
