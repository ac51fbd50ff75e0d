"""A transaction that takes a privilege away and writes: nobody reads its rows by that privilege.

Its rows are visible a moment before the other sessions hear of the change to the catalogs.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from psycopg import errors

from harness import value
from support.subscriber import Subscriber
from support.waiting import server_setting, sync, wait_for

SOMEONE_WAITS = """SELECT count(*) > 0 FROM pg_stat_activity
    WHERE datname = current_database() AND wait_event = 'transactionid'"""


@pytest.fixture(autouse=True)
def secrets(roles, conn):
    conn.execute("CREATE TABLE secrets (secret text); GRANT CREATE ON SCHEMA public TO bob")


@contextmanager
def half_committed(db, conn, statements):
    """Holds a commit between showing its rows and sending its invalidations."""
    with ThreadPoolExecutor(1) as pool, db.connect() as writer:
        with server_setting(conn, "streamext.wait_point", "writer_committed"):
            wait_for(writer, "SELECT current_setting('streamext.wait_point') <> ''")
            commit = pool.submit(writer.execute, statements)
            wait_for(conn, "SELECT 'closed' IN (TABLE secrets)")
            yield
        commit.result()


@pytest.mark.parametrize("grant, revoke", [
    ("GRANT ALL ON secrets TO bob", "REVOKE SELECT ON secrets FROM bob"),
    ("GRANT ALL ON secrets TO alice; GRANT alice TO bob", "REVOKE alice FROM bob"),
])
def test_a_stream_does_not_read_them(db, conn, grant, revoke):
    conn.execute(grant)
    with db.connect(user="bob") as bob:
        bob.execute("CREATE STREAM spy AS (SELECT secret FROM STREAMING secrets)"
                    " WITH (capture = 'trigger')")
    conn.execute("INSERT INTO secrets VALUES ('open')")
    sync(conn)
    with half_committed(db, conn, f"{revoke}; INSERT INTO secrets VALUES ('closed')"):
        wait_for(conn, f"SELECT ({SOMEONE_WAITS}) OR 'closed' IN (TABLE spy)")
    assert conn.execute("TABLE spy").fetchall() == [("open",)]
    wait_for(conn, "SELECT state = 'failing' FROM streamext.streams")


def test_a_subscriber_does_not_get_them(db, conn):
    conn.execute("CREATE STREAM copy AS (SELECT secret FROM STREAMING secrets)"
                 " WITH (capture = 'trigger', keep_changes = '1 h'); GRANT SELECT ON copy TO bob")
    statements = "REVOKE SELECT ON copy FROM bob; INSERT INTO secrets VALUES ('closed')"
    with Subscriber(db, "SUBSCRIBE copy SINCE 0", user="bob") as subscriber:
        subscriber.start()
        with half_committed(db, conn, statements):
            wait_for(conn, f"SELECT ({SOMEONE_WAITS}) OR 'closed' IN (TABLE copy)")
            assert value(conn, "SELECT count(*) FROM copy") == 0
        with pytest.raises(errors.InsufficientPrivilege):
            subscriber.take(1)


def test_an_open_transaction_holds_up_no_stream(db, conn):
    conn.execute("CREATE STREAM copy AS SELECT secret FROM STREAMING secrets")
    with db.connect() as other, other.transaction():
        other.execute("REVOKE CREATE ON SCHEMA public FROM bob")
        conn.execute("INSERT INTO secrets VALUES ('open')")
        sync(conn)
        assert conn.execute("TABLE copy").fetchall() == [("open",)]
