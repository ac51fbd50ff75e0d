"""Distributed tables, streams over them, random writes, and ways to check the outcome."""

import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from random import Random

import psycopg
import pytest

from harness import value
from harness.citus import LOOPBACK

TABLES = """
CREATE TABLE customers (k int PRIMARY KEY, gone text, name text) DISTRIBUTED BY (k);
CREATE TABLE orders (k int, id int, item int, amount numeric, at timestamptz, PRIMARY KEY (k, id))
    DISTRIBUTED BY (k, id);
CREATE TABLE items (item int PRIMARY KEY, label text);
SELECT create_reference_table('items');
ALTER TABLE customers DROP gone;
INSERT INTO items SELECT i, 'item ' || i FROM generate_series(0, 4) i;
INSERT INTO customers SELECT k, 'name ' || k FROM generate_series(0, 15) k;
INSERT INTO orders SELECT i % 20, i, i % 6, i % 7, '2024-01-01'::timestamptz + i * interval '1 min'
FROM generate_series(1, 200) i;
"""

QUERIES = {
    "totals": "SELECT k, count(*), sum(amount), max(amount) FROM STREAMING orders GROUP BY k",
    "joined": "SELECT k, name, id, amount FROM STREAMING customers"
              " LEFT JOIN STREAMING orders USING (k)",
    "labeled": "SELECT k, id, label FROM STREAMING orders JOIN items USING (item)",
    "running": "SELECT k, id, sum(amount) OVER (PARTITION BY k ORDER BY id) FROM STREAMING orders",
    "hourly": "SELECT k, window_start, count(*) FROM tumble(orders, at, 1h) GROUP BY 1, 2",
    "large": "SELECT k, name, sum FROM STREAMING totals JOIN STREAMING customers USING (k)"
             " WHERE count > 9",
}

PLAIN = {
    **{name: query.replace("STREAMING ", "") for name, query in QUERIES.items()},
    "hourly": "SELECT k, date_trunc('hour', at), count(*) FROM orders GROUP BY 1, 2",
}

# How Citus fails a write that it has routed to a shard which has since been moved or split.
SHARD_IS_GONE = "could not find valid entry for shard|shard for the given value does not exist"


def run(conn, script):
    """Statement by statement: Citus sends the whole text of some DDL to each shard."""
    for statement in script.split(";"):
        conn.execute(statement)


def stream(conn, name, query):
    conn.execute(f"CREATE STREAM {name} AS ({query}) DISTRIBUTED BY (k)")


def create(conn, *names):
    """The tables, and these streams or else all."""
    run(conn, TABLES)
    for name in names or QUERIES:
        stream(conn, name, QUERIES[name])


def write(conn, random):
    """One random statement, on one shard or on all."""
    k, number, amount = random.randrange(20), random.randrange(400), random.choice(["NULL", 1, 2.5])
    conn.execute(random.choice([
        f"INSERT INTO orders VALUES ({k}, {number}, {number % 6}, {amount}, '2024-01-01 02:00')"
        " ON CONFLICT DO NOTHING",
        f"INSERT INTO orders SELECT i, {number}, 1, {amount}, '2024-01-01'"
        " FROM generate_series(0, 19) i ON CONFLICT DO NOTHING",
        f"UPDATE orders SET amount = {amount} WHERE id % 50 = {k}",
        f"UPDATE orders SET item = (item + 1) % 6, at = '2024-01-01 0{k % 4}:20' WHERE k = {k}",
        f"DELETE FROM orders WHERE id = {number}",
        f"DELETE FROM customers WHERE k = {k}",
        f"INSERT INTO customers VALUES ({k}, 'n{number}')"
        " ON CONFLICT (k) DO UPDATE SET name = excluded.name",
    ]))


@contextmanager
def writers(connect, nodes, errors=(), write=write, pause=0):
    """One for each of these nodes. Transactions on several shards may deadlock."""
    stop = threading.Event()

    def run(seed):
        random, commits = Random(seed), 0
        with connect(nodes[seed]) as connection:
            while not stop.is_set() or commits < 20:
                time.sleep(pause)
                try:
                    with connection.transaction(force_rollback=random.random() < 0.2):
                        for _ in range(random.randint(1, 2)):
                            write(connection, random)
                    commits += 1
                except (psycopg.errors.DeadlockDetected, *errors):
                    pass
                except psycopg.Error as error:
                    if not re.search(SHARD_IS_GONE, str(error)):
                        raise

    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(run, seed) for seed in range(len(nodes))]
        try:
            yield
        finally:
            stop.set()
        for finished in runs:
            finished.result()


def rows(conn, query):
    return Counter(conn.execute(query).fetchall())


def assert_right(conn, *names):
    for name in names or QUERIES:
        conn.execute("SELECT streamext.sync(%s::regclass)", [name])
        assert rows(conn, f"TABLE {name}") == rows(conn, PLAIN[name]), name


def status(conn, name):
    query = "SELECT state, last_error FROM streamext.streams WHERE stream = %s::regclass"
    return conn.execute(query, [name]).fetchone()


def refusal(conn, statement, sqlstate="0A000"):
    """The message of the error that a statement must raise, which must have a hint."""
    with pytest.raises(psycopg.Error) as raised:
        conn.execute(statement)
    error = raised.value
    assert (error.sqlstate, bool(error.diag.message_hint)) == (sqlstate, True), error
    return re.sub(r"_\d{6}", "_N", error.diag.message_primary)


def move_statement(conn, citus, mode="block_writes", k=1):
    """The statement that moves the shards which have this key to the other worker."""
    shard = value(conn, f"SELECT get_shard_id_for_distribution_column('orders', {k})")
    here = value(conn, "SELECT nodeport FROM pg_dist_shard_placement WHERE shardid = %s", shard)
    (there,) = [node.port for node in citus.workers if node.port != here]
    return (
        f"SELECT citus_move_shard_placement({shard}, '{LOOPBACK}', {here}, '{LOOPBACK}', {there},"
        f" '{mode}')"
    )


def move_a_shard(conn, citus, mode="block_writes", k=1):
    conn.execute(move_statement(conn, citus, mode, k))
