"""Writers neither wait for maintenance nor fail because of it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import value
from support.waiting import server_setting, sync, worker_at

CLIENTS = 8
ROUNDS = 100
QUERIES = [
    "SELECT sum(v) FROM STREAMING a",
    "SELECT sum(v) FROM STREAMING b",
    "SELECT id % 2 AS odd, count(*), max(v) FROM STREAMING a GROUP BY 1",
    "SELECT id, v FROM STREAMING b",
    "SELECT id, a.v + b.v AS v FROM STREAMING a JOIN STREAMING b USING (id)",
    "SELECT sum(a.v * b.v) FROM STREAMING b JOIN STREAMING a USING (id)",
]


@pytest.fixture(autouse=True)
def streams(conn):
    for table in "ab":
        conn.execute(f"CREATE TABLE {table} (id int PRIMARY KEY, v int)")
        conn.execute(f"INSERT INTO {table} SELECT i, 0 FROM generate_series(0, {CLIENTS - 1}) i")
    for number, query in enumerate(QUERIES):
        conn.execute(f"CREATE STREAM s{number} AS {query}")


def write_own_rows(db, client):
    """Half of the clients take the tables in each order. A long wait for a lock is an error."""
    with db.connect(options="-c lock_timeout=5s") as connection:
        for _ in range(ROUNDS):
            with connection.transaction():
                for table in "ab" if client % 2 else "ba":
                    connection.execute(f"UPDATE {table} SET v = v + 1 WHERE id = {client}")


def write_from_all_clients(db):
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(lambda client: write_own_rows(db, client), range(CLIENTS)))


def assert_streams_equal_queries(conn):
    sync(conn)
    for number, query in enumerate(QUERIES):
        expected = conn.execute(query.replace("STREAMING ", "")).fetchall()
        assert sorted(conn.execute(f"TABLE s{number}")) == sorted(expected), query


def test_writers_of_disjoint_rows_never_deadlock(db, conn):
    write_from_all_clients(db)
    assert_streams_equal_queries(conn)
    assert value(conn, "TABLE s0") == CLIENTS * ROUNDS


@pytest.mark.parametrize("wait_point", ["after_snapshot", "before_commit"])
def test_writers_pass_a_stalled_batch(db, conn, wait_point):
    with server_setting(conn, "streamext.wait_point", wait_point):
        conn.execute("UPDATE a SET v = 1; UPDATE b SET v = 1")
        worker_at(conn, wait_point)
        write_from_all_clients(db)
        assert value(conn, "TABLE s0") == 0
    assert_streams_equal_queries(conn)


def test_serializable_writers_of_disjoint_tables_do_not_conflict(db, conn):
    with db.connect() as first, db.connect() as second:
        for connection, table in (first, "a"), (second, "b"):
            connection.execute("BEGIN ISOLATION LEVEL SERIALIZABLE")
            connection.execute(f"UPDATE {table} SET v = v + 1")
        first.execute("COMMIT")
        sync(conn)
        second.execute("COMMIT")
    assert_streams_equal_queries(conn)
    assert value(conn, "TABLE s5") == CLIENTS
