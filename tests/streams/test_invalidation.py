"""A stream is compiled again after a change to what it depends on, and after no other."""

import psycopg
import pytest

from harness import value
from support.waiting import sync, wait_until

# Planning folds the call, so the sequence counts how often the stream is planned.
SCHEMA = """
CREATE SCHEMA shop;
CREATE SEQUENCE plans;
CREATE FUNCTION planned() RETURNS bool LANGUAGE plpgsql IMMUTABLE
    AS 'BEGIN RETURN nextval(''public.plans'') > 0; END';
CREATE FUNCTION shop.twice(v int) RETURNS int LANGUAGE sql IMMUTABLE RETURN 2 * v;
CREATE TABLE shop.t (v int) WITH (autovacuum_enabled = off);
CREATE TABLE other (v int);
"""
STREAM = "CREATE STREAM s AS SELECT shop.twice(v) FROM STREAMING shop.t WHERE planned()"

UNRELATED = [
    "CREATE TEMP TABLE z (a int); DROP TABLE z",
    "CREATE TABLE shop.z (a int PRIMARY KEY); DROP TABLE shop.z",
    "INSERT INTO other VALUES (1); ANALYZE other",
    "GRANT SELECT ON other TO PUBLIC",
    "CREATE SCHEMA z; GRANT USAGE ON SCHEMA z TO PUBLIC; DROP SCHEMA z",
    "CREATE FUNCTION z() RETURNS int RETURN 1; DROP FUNCTION z",
    "CREATE TYPE z AS ENUM ('a'); DROP TYPE z",
    "CREATE ROLE passing IN ROLE pg_monitor; DROP ROLE passing",
    "CREATE STREAM z AS SELECT v FROM STREAMING other; DROP STREAM z",
]


def plans_after(conn, statement):
    """How often the stream is planned in the first batch after a statement."""
    before = value(conn, "SELECT last_value FROM plans")
    conn.execute(statement)
    conn.execute("INSERT INTO shop.t VALUES (1)")
    sync(conn, "s")
    return value(conn, "SELECT last_value FROM plans") - before


def test_unrelated_statements_keep_the_plans(conn):
    conn.execute(SCHEMA + STREAM)

    # Autovacuum, or a second worker, can cause planning at any time.
    for statement in UNRELATED:
        wait_until(lambda: plans_after(conn, statement) == 0, f"no plan follows {statement}")
    assert plans_after(conn, "ALTER FUNCTION shop.twice COST 5") > 0
    assert plans_after(conn, "ANALYZE shop.t") > 0


@pytest.mark.parametrize("loss, gain", [
    ("REVOKE bob FROM alice", "GRANT bob TO alice"),
    ("REVOKE USAGE ON SCHEMA shop FROM bob", "GRANT USAGE ON SCHEMA shop TO bob"),
    ("REVOKE EXECUTE ON FUNCTION shop.twice FROM PUBLIC",
     "GRANT EXECUTE ON FUNCTION shop.twice TO PUBLIC"),
])
def test_cached_stream_notices_a_lost_privilege(alice, conn, loss, gain):
    conn.execute(SCHEMA)
    conn.execute("GRANT ALL ON shop.t, plans TO bob; GRANT USAGE ON SCHEMA shop TO bob")
    conn.execute("GRANT bob TO alice")
    try:
        alice.execute(STREAM)
        wait_until(lambda: plans_after(conn, "SELECT") == 0, "the plan is cached")
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            plans_after(conn, loss)
        plans_after(conn, gain)
        assert value(conn, "SELECT count(*) = (SELECT count(*) FROM shop.t) FROM s")
    finally:
        conn.execute("REVOKE bob FROM alice")
