"""A mars3 table equals its heap twin under random concurrent statements, sealing and crashes.

Each transaction does the same to both. A writer keeps to its own rows, which share groups with the
others', so the twins agree under every snapshot. STREAMEXT_SEED repeats the choices, though not
their timing. STREAMEXT_TRANSACTIONS sets how many transactions each writer runs in a round.
"""

import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg

from harness import value
from support.sealing import EAGER_SEALING
from support.shapes import TRANSACTIONS
from support.waiting import wait_for, wait_until

WRITERS = 3
ROUNDS = 2

# Each is computed from the integer x.
COLUMNS = {
    "k int": "nullif(x % 50, 7)",
    "flag boolean": "nullif(x % 3, 2)::boolean",
    "small smallint": "x % 65536 - 32768",
    "big bigint": "hashint8extended(x, 0)",
    "real float4": "(ARRAY['NaN', '-0', '-Infinity', x::text])[x % 5]::float4",
    "exact numeric": "round(x / 7.0, x % 4)",
    "word varchar": "(ARRAY['', 'a', 'é', 'b' || x % 9])[x % 5]",
    "long text": "repeat(md5(x::text), CASE x % 40 WHEN 0 THEN 9000 ELSE x % 3 END)",
    "padded char(4)": "(x % 20)::text",
    "bytes bytea": "int4send(x)",
    "ident uuid": "md5((x % 100)::text)::uuid",
    "day date": "date '2024-01-01' + x % 400",
    "moment timestamptz": "timestamptz '2024-01-01' + x * interval '1 ms'",
    "span interval": "x % 30 * interval '1 day 1 s'",
    "list int[]": "ARRAY[x, NULL]",
    "document jsonb": "jsonb_build_object('x', x % 4)",
    "spot point": "point(x, 0.5)",
}
NAMES = [column.split()[0] for column in COLUMNS]

SCHEMA = f"""
CREATE TABLE h (id int PRIMARY KEY, {", ".join(COLUMNS)}) USING heap;
CREATE INDEX ON h (k);
CREATE INDEX ON h USING hash (word);
CREATE TABLE m (LIKE h INCLUDING ALL) USING mars3 WITH (order_by = 'k, word', group_rows = 16);
"""

PLANS = ["SET enable_seqscan = on; SET enable_indexscan = off",
         "SET enable_seqscan = off; SET enable_indexscan = on"]
CONFLICTS = (psycopg.errors.SerializationFailure, psycopg.errors.DeadlockDetected)


def condition(choices):
    k = choices.randrange(50)
    return choices.choice([
        f"k = {k}", f"k < {k // 4}", f"k BETWEEN {k} AND {k + 5}", "k IS NULL",
        f"k IN ({k}, {49 - k})", f"word = 'b{k % 9}'", f"id % 23 = {k % 23}",
        f"id BETWEEN {k * 20} AND {k * 20 + 60}", f"day > date '2024-12-01' + {k}",
        f"exact >= {k * 2800} AND flag", f"padded = '{k % 20}'", f"real < {k}",
    ])


class Writer:
    def __init__(self, number, series_seed):
        self.number = number
        self.random = random.Random(series_seed)
        self.finished = 0

    def run(self, db, transactions):
        with db.connect(options="-c deadlock_timeout=50ms", prepare_threshold=None) as connection:
            while self.finished < transactions:
                try:
                    self.transaction(connection)
                except CONFLICTS:
                    connection.execute("ROLLBACK")
                self.finished += 1

    def transaction(self, connection):
        level = self.random.choice(["READ COMMITTED"] * 3 + ["REPEATABLE READ"])
        connection.execute(f"{self.random.choice(PLANS)}; BEGIN ISOLATION LEVEL {level}")
        for _ in range(self.random.randint(1, 3)):
            connection.execute("SAVEPOINT s")
            change = self.change()
            counts = [connection.execute(change.replace("@", table)).rowcount for table in "mh"]
            assert counts[0] == counts[1], change
            if self.random.random() < 0.15:
                connection.execute("ROLLBACK TO s")
        connection.execute("ROLLBACK" if self.random.random() < 0.1 else "COMMIT")

    def change(self):
        mine = f"id % {WRITERS} = {self.number} AND {condition(self.random)}"
        first, salt = self.random.randrange(500), self.random.randrange(10**6)
        x = f"(id * 7919 + {salt}) % 1000003"
        insert = f"""
            INSERT INTO @ SELECT id, {", ".join(COLUMNS.values())}
            FROM generate_series({first}, {first + self.random.randrange(40)}) n,
                LATERAL (SELECT n * {WRITERS} + {self.number}) a (id), LATERAL (SELECT {x}) b (x)"""
        name, formula = self.random.choice(list(zip(NAMES, COLUMNS.values())))
        return self.random.choice([
            f"{insert} ON CONFLICT DO NOTHING",
            f"{insert} ON CONFLICT (id) DO UPDATE SET {name} = excluded.{name}",
            f"UPDATE @ SET {name} = (SELECT {formula} FROM (SELECT {x}) b (x)) WHERE {mine}",
            f"DELETE FROM @ WHERE {mine}",
            f"SELECT FROM @ WHERE {mine} FOR {self.random.choice(['SHARE', 'UPDATE'])}",
        ])


def assert_twins_agree(connection, columns="*", where="true"):
    rows = f"SELECT md5(q::text) FROM (SELECT {columns} FROM @ WHERE {where}) q ORDER BY 1"
    query = f"SELECT ARRAY({rows.replace('@', 'm')}), ARRAY({rows.replace('@', 'h')})"
    for plan in PLANS:
        connection.execute(plan)
        held, due = connection.execute(query).fetchone()
        assert held == due, f"{plan}; {query}"


def read(db, series_seed, done):
    """Compare the twins, mostly under snapshots that are kept for a while."""
    choices = random.Random(series_seed)
    with db.connect() as connection:
        while not done.is_set():
            connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
            for _ in range(choices.choice([1, 3, 30])):
                if done.wait(0.005):
                    break
                columns = ", ".join(choices.sample(NAMES, 3))
                assert_twins_agree(connection, columns, condition(choices))
                if choices.random() < 0.3:  # Lets VACUUM FULL in, under the old snapshot.
                    connection.execute("COMMIT; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
                    done.wait(0.03)
            connection.execute("COMMIT")


def maintain(db, series_seed, done):
    choices = random.Random(series_seed)
    statements = [
        "SELECT streamext.compact('m')", "BEGIN; SELECT streamext.compact('m'); ROLLBACK",
        "VACUUM m", "VACUUM (FREEZE, ANALYZE) m", "VACUUM FULL m", "REINDEX TABLE m",
        "REINDEX INDEX CONCURRENTLY m_k_idx", "CHECKPOINT",
    ]
    with db.connect(options="-c deadlock_timeout=20ms") as connection:
        while not done.wait(0.15):
            try:
                connection.execute(choices.choice(statements))
            except psycopg.errors.DeadlockDetected:
                connection.execute("ROLLBACK")


def run_round(db, series_seed, transactions, meanwhile=lambda writers: None):
    """Run writers, a reader and maintenance together, and return their futures."""
    done = threading.Event()
    writers = [Writer(number, f"{series_seed}/{number}") for number in range(WRITERS)]
    with ThreadPoolExecutor(WRITERS + 2) as pool:
        others = [pool.submit(task, db, series_seed, done) for task in (read, maintain)]
        runs = [pool.submit(writer.run, db, transactions) for writer in writers]
        try:
            meanwhile(writers)
            for run in runs:
                run.exception()
        finally:
            done.set()
    return runs + others


def test_twins_agree_under_concurrency_and_crashes(private_cluster, seed):
    private_cluster.restart(settings={**EAGER_SEALING, "wal_level": "logical"})
    db = private_cluster.create_database("twins")
    db.psql(SCHEMA)

    def crash(writers):
        try:
            for goal in range(TRANSACTIONS // 2):
                wait_until(lambda: max(writer.finished for writer in writers) > goal, "progress")
        finally:
            private_cluster.stop("immediate")

    for round_, crashes in itertools.product(range(ROUNDS), [True, False]):
        if crashes and round_ == ROUNDS - 1:  # Sealed rows are now changed for logical decoding.
            db.psql("CREATE PUBLICATION p FOR TABLE m")
        if crashes:
            for run in run_round(db, f"{seed}/{round_}/crash", float("inf"), crash):
                assert isinstance(run.exception(), psycopg.OperationalError | None), run.result()
            private_cluster.start()
        else:
            for run in run_round(db, f"{seed}/{round_}", TRANSACTIONS // 3):
                run.result()
        with db.connect() as connection:
            assert_twins_agree(connection)
            assert_twins_agree(connection, where="id >= 0")
            assert_twins_agree(connection, where="k >= 0")

    with db.connect() as connection:
        connection.execute("UPDATE m SET k = k")
        wait_for(connection, "SELECT unsealed_rows = 0 FROM streamext.mars3_storage('m')")
        assert_twins_agree(connection)
        assert value(connection, "SELECT count(*) FROM m") > 100
        connection.execute("CREATE EXTENSION amcheck; SELECT bt_index_check('m_pkey', true)")
        assert not connection.execute("""
            SELECT msg FROM pg_class, verify_heapam(reltoastrelid) WHERE relname = 'm'
        """).fetchall()
