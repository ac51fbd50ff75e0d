"""Streams of many shapes, random writers for their sources, and checks of the results."""

import os
import random
import re
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psycopg

from harness import value
from support.waiting import sync

TRANSACTIONS = int(os.environ.get("STREAMEXT_TRANSACTIONS", 120))
WRITERS = 4
ROUNDS = 3
ACCOUNTS = 10

SCHEMA = f"""
CREATE TABLE keyed (id int PRIMARY KEY, k int, v numeric, word text);
CREATE TABLE bag (k int, v int, f float8);
CREATE TABLE parted (k int, v int) PARTITION BY LIST (k);
CREATE TABLE parted_low PARTITION OF parted FOR VALUES IN (0, 1, 2);
CREATE TABLE parted_rest (v int, k int);
ALTER TABLE parted ATTACH PARTITION parted_rest DEFAULT;
CREATE INDEX ON keyed (k);
CREATE INDEX ON bag (k);
CREATE INDEX ON parted (k);
CREATE TABLE label AS SELECT i % 5 AS k, 'label ' || i AS label FROM generate_series(0, 6) i;
CREATE TABLE debit AS SELECT generate_series(1, {ACCOUNTS}) AS id, 0 AS amount;
CREATE TABLE credit (id int, amount int);
"""

# In order of creation. The lookup never changes, so these all equal their plain queries.
STREAMS = {
    "filtered": "SELECT id, v * 2 AS v, word FROM STREAMING keyed WHERE k <> 3",
    "duplicates": "SELECT k, v FROM STREAMING bag",
    "uniques": "SELECT DISTINCT k, word FROM STREAMING keyed",
    "grouped": """SELECT k, count(*) AS n, count(v), sum(v), avg(v), min(word), max(id)
        FROM STREAMING keyed GROUP BY k""",
    "ungrouped": "SELECT count(*), sum(f), avg(v), min(v), max(f) FROM STREAMING bag",
    "crowded": """SELECT k, v, bool_or(f > 0), sum(f) FILTER (WHERE f < 0)
        FROM STREAMING bag GROUP BY k, v HAVING count(*) > 1""",
    "by_partition": "SELECT k, count(*), sum(v) FROM STREAMING parted GROUP BY k",
    "joined": "SELECT id, b.v FROM STREAMING keyed JOIN STREAMING bag b USING (k)",
    "self_joined": """SELECT a.id, b.word
        FROM STREAMING keyed a JOIN STREAMING keyed b ON b.id = a.k""",
    "three_way": """SELECT word, count(*), sum(b.v * p.v), min(p.v) FROM STREAMING keyed
        JOIN STREAMING bag b USING (k) JOIN STREAMING parted p USING (k) GROUP BY word""",
    "four_way": """SELECT a.id, c.word, p.v FROM STREAMING keyed a
        JOIN STREAMING keyed b ON b.id = a.k JOIN STREAMING keyed c ON c.id = b.k
        JOIN STREAMING parted p ON p.k = c.k""",
    "stacked": "SELECT k, v FROM STREAMING bag UNION ALL SELECT v, k FROM STREAMING parted",
    "nested": """SELECT n, count(*), max(k)
        FROM (SELECT k, count(*) AS n FROM STREAMING bag GROUP BY k) g GROUP BY n""",
    "to_groups": """SELECT id, top FROM STREAMING keyed
        JOIN (SELECT k, max(v) AS top FROM STREAMING parted GROUP BY k) g USING (k)""",
    "label_keyed": "SELECT id, label FROM STREAMING keyed LEFT JOIN label USING (k)",
    "label_sums": "SELECT label, sum(v) FROM STREAMING bag JOIN label USING (k) GROUP BY label",
    "label_pairs": """SELECT word, p.v, label
        FROM STREAMING keyed JOIN STREAMING parted p USING (k) JOIN label USING (k)""",
    "chained": "SELECT v, count(*) FROM STREAMING stacked GROUP BY v",
    "diamond": """SELECT k, n, c.count
        FROM STREAMING grouped JOIN STREAMING chained c ON c.v = k""",
    "to_source": "SELECT b.v, n FROM STREAMING bag b JOIN STREAMING diamond USING (k)",
    "debits": "SELECT id, amount FROM STREAMING debit",
    "debited": "SELECT sum(amount) FROM STREAMING debits",
    "credited": "SELECT coalesce(sum(amount), 0) AS sum FROM STREAMING credit",
    "balance": """SELECT sum(sum) FROM
        (SELECT sum FROM STREAMING debited UNION ALL SELECT sum FROM STREAMING credited) sides""",
}
CLAUSES = {"duplicates": "PARTITION BY RANGE (v) (START (0) END (2) EVERY (2))"}
VERIFIABLE = [name for name in STREAMS if not name.startswith("label")]

# Every transaction debits what it credits, so this holds only for whole transactions, and only if
# connected streams show the same moment.
BOOKS_BALANCE = """
SELECT (TABLE balance) = 0 AND (TABLE debited) + (TABLE credited) = 0
    AND (TABLE debited) = (SELECT sum(amount) FROM debits)
"""


class Writer:
    """Random transactions over few values, so that duplicates and conflicts are common."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.finished = 0

    def run(self, db, transactions):
        with db.connect(options="-c deadlock_timeout=20ms", prepare_threshold=None) as connection:
            while self.finished < transactions:
                try:
                    for statement in self.transaction():
                        connection.execute(statement)
                except (psycopg.errors.TransactionRollback, psycopg.errors.DeadlockDetected,
                        psycopg.errors.SerializationFailure, psycopg.errors.UniqueViolation):
                    connection.execute("ROLLBACK")
                self.finished += 1

    def transaction(self):
        if self.random.random() < 0.015:
            return [f"TRUNCATE {self.pick('keyed', 'bag', 'parted', 'parted_low')}"]
        amount = self.random.randint(1, 100)
        account = self.random.randint(1, ACCOUNTS)
        return [
            f"BEGIN ISOLATION LEVEL {self.pick('READ COMMITTED', 'REPEATABLE READ')}",
            f"INSERT INTO credit VALUES ({account}, {amount})",
            *self.block(depth=0),
            f"UPDATE debit SET amount = amount - {amount} WHERE id = {account}",
            "ROLLBACK" if self.random.random() < 0.1 else "COMMIT",
        ]

    def block(self, depth):
        statements = []
        for _ in range(self.random.randint(1, 4)):
            if depth < 2 and self.random.random() < 0.2:
                statements += ["SAVEPOINT s", *self.block(depth + 1)]
                statements += self.pick(["RELEASE s"], ["ROLLBACK TO s", "RELEASE s"])
            else:
                statements.append(self.change())
        return statements

    def change(self):
        row = self.random.randrange(30)
        k, v = self.small(), self.small()
        number = self.pick("NULL", "1", "2.5", "-0.125", "1e20", "7.00")
        word = self.pick("NULL", "''", "'a'", "'b'", "repeat('long', 1000)")
        # Sums of these are exact, so their order does not matter.
        f = self.pick("NULL", "0.5", "-3", "1024")
        table = self.pick("bag", "parted")
        return self.pick(
            f"INSERT INTO keyed VALUES ({row}, {k}, {number}, {word})"
            " ON CONFLICT (id) DO UPDATE SET v = excluded.v, word = excluded.word",
            f"INSERT INTO keyed VALUES ({row}, {k}, {number}, {word}) ON CONFLICT DO NOTHING",
            f"UPDATE keyed SET k = {k} WHERE id IN ({row}, {row + 1})",
            f"UPDATE keyed SET id = {self.random.randrange(30)} WHERE id = {row} AND k = {k}",
            f"DELETE FROM keyed WHERE id = {row}",
            f"INSERT INTO bag SELECT {k}, {v}, {f} FROM generate_series(0, {row % 3})",
            f"INSERT INTO parted VALUES ({k}, {v}), ({self.small()}, {v})",
            f"UPDATE {table} SET k = {self.small()}, v = {v} WHERE k = {k} AND v >= {v}",
            f"DELETE FROM {table} WHERE k IS NOT DISTINCT FROM {k} AND v IS DISTINCT FROM {v}",
            f"DELETE FROM bag WHERE ctid = (SELECT min(ctid) FROM bag WHERE k = {k})",
        )

    def small(self):
        return self.pick("NULL::int", *"012345")

    def pick(self, *choices):
        return self.random.choice(choices)


def create_streams(connection):
    connection.execute(SCHEMA)
    for name, query in STREAMS.items():
        connection.execute(f"CREATE STREAM {name} AS ({query}) {CLAUSES.get(name, '')}")


def assert_streams_equal_queries(connection):
    sync(connection)
    for name, query in STREAMS.items():
        held, due = (
            Counter(row for (row,) in connection.execute(f"SELECT q::text FROM ({rows}) q"))
            for rows in (f"TABLE {name}", re.sub(r"STREAMING\s+", "", query))
        )
        assert held == due, f"{name}: surplus {held - due}, missing {due - held}"
    assert value(connection, "SELECT bool_and(state = 'running') FROM streamext.streams")


def watch(db, seed, done):
    """Read and verify the streams until done is set."""
    choices = random.Random(seed)
    with db.connect() as connection:
        while True:
            assert value(connection, BOOKS_BALANCE)
            name = choices.choice(VERIFIABLE)
            assert value(connection, "SELECT streamext.verify(%s)", name) == 0, name
            if done.is_set():
                return


def operate(db, seed, done):
    """Pause, resume and refresh streams until done is set."""
    choices = random.Random(seed)
    with db.connect() as connection:
        while not done.is_set():
            name = choices.choice(list(STREAMS))
            connection.execute(f"ALTER STREAM {name} PAUSE")
            sync(connection)
            if choices.random() < 0.3:
                try:
                    connection.execute(f"REFRESH STREAM {name}")
                except psycopg.errors.DeadlockDetected:
                    pass  # It locks several tables, which the writers take in any order.
            connection.execute(f"ALTER STREAM {name} RESUME")


def follow_concurrent_writers(db, conn, seed, bystander):
    """Create the streams, and check them after each round of writes beside the bystander."""
    create_streams(conn)
    for round_ in range(ROUNDS):
        done = threading.Event()
        with ThreadPoolExecutor(WRITERS + 1) as pool:
            beside = pool.submit(bystander, db, f"{seed}/{round_}", done)
            writers = [Writer(f"{seed}/{round_}/{n}") for n in range(WRITERS)]
            try:
                list(pool.map(lambda writer: writer.run(db, TRANSACTIONS), writers))
            finally:
                done.set()
            beside.result()
        assert_streams_equal_queries(conn)
    assert value(conn, "TABLE credited") > 0
