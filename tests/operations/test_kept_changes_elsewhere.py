"""Batch numbers and kept changes after a restore, on a standby and after its promotion."""

import copy

import pytest
from psycopg import errors

from harness import standby_of, value
from support.kept_copy import KeptCopy
from support.subscriber import Subscriber
from support.waiting import sync, wait_for

SCHEMA = """
CREATE TYPE mood AS ENUM ('sad', 'happy');
CREATE TABLE t (mood mood, v int);
INSERT INTO t VALUES ('sad', 1);
CREATE STREAM totals AS (SELECT mood, sum(v) FROM STREAMING t GROUP BY mood)
WITH (keep_changes = '1 day');
"""


def write(conn, batches):
    for _ in range(batches):
        conn.execute("INSERT INTO t VALUES ('happy', 1)")
        sync(conn)


def check_refused(conn, client):
    with pytest.raises(errors.ObjectNotInPrerequisiteState):
        client.follow(conn)


def check_fork(conn, behind, ahead):
    """A client goes on in a copy of the database only if the copy has all that it has seen."""
    check_refused(conn, ahead)
    behind.follow(conn)
    write(conn, 3)
    check_refused(conn, ahead)
    behind.follow(conn)
    last = behind.batch
    write(conn, 1)
    behind.follow(conn)
    assert behind.batch == last + 1


def test_dump_and_restore(db, conn, restored):
    db.psql(SCHEMA)
    behind = KeptCopy(conn, "totals")
    write(conn, 2)
    dump = db.run("pg_dump", "--clean", "--if-exists")
    write(conn, 1)
    ahead = KeptCopy(conn, "totals")

    restored.psql(dump)
    with restored.connect() as other:
        check_fork(other, copy.deepcopy(behind), ahead)
        other.execute("DROP STREAM totals")
        assert value(other, "SELECT count(*) FROM pg_class WHERE relname LIKE 'changes%'") == 0
    db.psql(dump)
    check_fork(conn, behind, ahead)


@pytest.mark.parametrize("option", [
    "--schema-only", "--exclude-table-data=totals", "--exclude-table-data=*.changes_*",
    "--exclude-table=*.changes_*",
])
def test_a_partial_restore_knows_no_earlier_number(db, conn, restored, option):
    db.psql(SCHEMA)
    clients = [KeptCopy(conn, "totals")]
    write(conn, 1)
    clients.append(KeptCopy(conn, "totals"))
    restored.psql(db.run("pg_dump", option))
    with restored.connect() as other:
        other.execute("REFRESH STREAM totals")
        new = KeptCopy(other, "totals")
        write(other, 2)
        new.follow(other)
        for client in clients:
            check_refused(other, client)


def test_standby_and_promotion(private_cluster):
    db = private_cluster.create_database("kept")
    db.psql(SCHEMA)
    with standby_of(private_cluster, "kept_standby") as standby, db.connect() as conn, \
            standby.database("kept").connect() as replica:
        behind = KeptCopy(replica, "totals")
        with Subscriber(standby.database("kept"), "SUBSCRIBE totals SINCE 0") as subscriber:
            subscriber.start()
            write(conn, 1)
            first = "SELECT batch FROM streamext.changes(NULL::totals, 0, '1 min')"
            assert value(replica, first) == 1
            assert subscriber.take(1) == [("1", "1", "happy", "1")]

            replica.execute("SELECT pg_promote()")
            wait_for(replica, "SELECT NOT pg_is_in_recovery()")
            write(conn, 1)
            check_fork(replica, behind, KeptCopy(conn, "totals"))
            assert subscriber.take(1)[0][1:] == ("-1", "happy", "1")
