"""A stream runs as its owner, with its creator's settings, and stops when a privilege is lost."""

import pytest
from psycopg import errors

from harness import value
from support.contents import rows, states
from support.waiting import sync

WHO = """session_user::text AS s, current_user::text AS c, current_setting('is_superuser') AS i,
    current_setting('session_authorization') AS a, current_setting('role') AS r"""

SALARIES = """
CREATE TABLE salary (id int PRIMARY KEY, who name, amount int);
INSERT INTO salary VALUES (1, 'alice', 100), (2, 'bob', 999);
ALTER TABLE salary ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON salary
    USING (who = session_user OR pg_has_role(session_user, 'bob', 'member'));
GRANT SELECT ON salary TO alice;
CREATE FUNCTION salary_of(i int) RETURNS int LANGUAGE sql SECURITY DEFINER
    RETURN (SELECT amount FROM salary WHERE id = i AND who = session_user);
CREATE FUNCTION any_salary(i int) RETURNS int LANGUAGE sql SECURITY DEFINER
    RETURN (SELECT amount FROM salary WHERE id = i AND pg_has_role(session_user, 'bob', 'member'));
"""

PRODUCTS = """
CREATE TABLE product (id int PRIMARY KEY, tenant text, price int);
INSERT INTO product VALUES (1, 'tenant-one', 10), (2, 'tenant-two', 500);
GRANT SELECT ON product TO alice;
"""
SECURED = "ALTER TABLE product ENABLE ROW LEVEL SECURITY;"
TENANT = "current_setting('app.tenant', true)"
POLICY = SECURED + f"CREATE POLICY own ON product USING (tenant = {TENANT})"
REVENUE = "SELECT sum(price) FROM STREAMING t JOIN product USING (id)"

# For each place where a query can name a setting: the DDL that it needs, and the query.
NAMINGS = {
    "query": ("", f"{REVENUE} WHERE tenant = {TENANT}"),
    "policy": (POLICY, REVENUE),
    "view": (f"CREATE VIEW mine AS SELECT * FROM product WHERE tenant = {TENANT};"
             "GRANT SELECT ON mine TO alice", REVENUE.replace("product", "mine")),
    "sql_body": (f"CREATE FUNCTION me() RETURNS text STABLE RETURN {TENANT}",
                 f"{REVENUE} WHERE tenant = me()"),
    "sql_text": (f"CREATE FUNCTION me() RETURNS text STABLE LANGUAGE sql AS $$SELECT {TENANT}$$",
                 f"{REVENUE} WHERE tenant = me()"),
    "function_in_policy": (
        f"CREATE FUNCTION me() RETURNS text LANGUAGE plpgsql AS $$BEGIN RETURN {TENANT}; END$$;"
        f"{SECURED} CREATE POLICY own ON product USING (tenant = me())", REVENUE),
    "policy_in_function": (
        f"{POLICY}; CREATE FUNCTION price(int) RETURNS int STABLE LANGUAGE sql"
        " AS 'SELECT price FROM product WHERE id = $1'", "SELECT sum(price(id)) FROM STREAMING t"),
}


def test_policies_and_definer_functions_see_the_owner(conn, alice):
    conn.execute(SALARIES)
    alice.execute("""
        INSERT INTO t VALUES (1), (2);
        CREATE STREAM joined AS SELECT amount FROM STREAMING t JOIN salary USING (id);
        CREATE STREAM called AS SELECT salary_of(id), any_salary(id) FROM STREAMING INSERT t""")
    alice.execute("INSERT INTO t VALUES (1), (2)")
    sync(alice)
    assert rows(alice, "TABLE joined") == [(100,)] * 2
    assert rows(alice, "TABLE called") == [(100, None)] * 2 + [(None, None)] * 2


def test_the_owner_is_the_session_whoever_fills(conn, alice):
    conn.execute("INSERT INTO t VALUES (1); SET ROLE alice")
    conn.execute(f"CREATE STREAM me AS SELECT {WHO} FROM STREAMING t")
    assert rows(conn, f"SELECT {WHO}") == [("postgres", "alice", "off", "postgres", "alice")]
    conn.execute("RESET ROLE; INSERT INTO t VALUES (2)")
    sync(conn)
    owner = ("alice", "alice", "off", "alice", "none")
    assert rows(conn, "TABLE me") == [owner] * 2
    conn.execute("REFRESH STREAM me")
    assert rows(conn, "TABLE me") == [owner] * 2
    assert rows(conn, f"SELECT {WHO}") == [("postgres", "postgres", "on", "postgres", "none")]


@pytest.mark.parametrize("nested", [False, True])
def test_a_failed_fill_gives_the_session_back(conn, alice, nested):
    alice.execute("CREATE STREAM s AS SELECT 1 / id FROM STREAMING t; ALTER STREAM s PAUSE")
    conn.execute("INSERT INTO t VALUES (0)")
    before = rows(conn, f"SELECT {WHO}")
    if nested:
        conn.execute("BEGIN; SAVEPOINT before")
    with pytest.raises(errors.DivisionByZero):
        conn.execute("REFRESH STREAM s")
    if nested:
        conn.execute("ROLLBACK TO before")
    assert rows(conn, f"SELECT {WHO}") == before


def test_parallel_workers_of_a_fill_see_the_owner(conn, alice):
    alice.execute("""
        INSERT INTO t SELECT generate_series(1, 5000);
        CREATE STREAM s AS SELECT session_user::text, count(*) FROM STREAMING t GROUP BY 1""")
    conn.execute("""SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
        SET min_parallel_table_scan_size = 0; SET parallel_leader_participation = off""")
    conn.execute("REFRESH STREAM s")
    assert rows(conn, "TABLE s") == [("alice", 5000)]


@pytest.mark.parametrize("place", NAMINGS)
def test_a_named_setting_is_fixed_at_creation(conn, alice, place):
    ddl, query = NAMINGS[place]
    conn.execute(PRODUCTS + ddl)
    alice.execute("SET app.tenant = 'tenant-one'; INSERT INTO t VALUES (1), (2)")
    alice.execute(f"CREATE STREAM s AS {query}")
    alice.execute("SET app.tenant = 'tenant-two'; INSERT INTO t VALUES (1), (1), (2)")
    sync(alice)
    assert value(alice, "TABLE s") == 30
    alice.execute("REFRESH STREAM s")
    assert value(alice, "TABLE s") == 30
    assert value(alice, f"SELECT {TENANT}") == "tenant-two"
    alice.execute(f"CREATE OR REPLACE STREAM s AS {query}")
    alice.execute("INSERT INTO t VALUES (2)")
    sync(alice)
    assert value(alice, "TABLE s") == 1500


def test_an_unset_setting_stays_unset_beside_a_stream_that_has_it(alice):
    alice.execute(f"CREATE STREAM unset AS SELECT {TENANT} FROM STREAMING t")
    alice.execute("SET app.tenant = 'one'")
    alice.execute(f"CREATE STREAM given AS SELECT {TENANT} FROM STREAMING t")
    for _ in range(2):
        alice.execute("INSERT INTO t VALUES (1)")
        sync(alice)
    assert rows(alice, "TABLE unset") == [(None,)] * 2
    assert rows(alice, "TABLE given") == [("one",)] * 2


@pytest.mark.parametrize("body", [
    f"LANGUAGE sql AS $$ SELECT {TENANT} $$",
    f"LANGUAGE sql RETURN {TENANT}",
    f"LANGUAGE plpgsql AS $$ BEGIN RETURN {TENANT}; END $$",
], ids=["string", "standard", "plpgsql"])
def test_an_unset_setting_stays_unset_in_a_function(alice, body):
    alice.execute(f"""CREATE FUNCTION tenant() RETURNS text STABLE {body};
        INSERT INTO t VALUES (1);
        CREATE STREAM unset AS SELECT tenant() FROM STREAMING t;
        SET app.tenant = 'one'; SET app.other = 'two';
        CREATE STREAM given AS SELECT tenant() FROM STREAMING t""")
    alice.execute("REFRESH STREAM unset")
    for _ in range(2):
        alice.execute("INSERT INTO t VALUES (1)")
        sync(alice)
    assert rows(alice, "TABLE unset") == [(None,)] * 3
    assert rows(alice, "TABLE given") == [("one",)] * 3
    assert rows(alice, "SELECT tenant(), current_setting('app.other')") == [("one", "two")]


def test_a_session_keeps_a_setting_that_a_stream_hides_sets_and_fails_on(alice):
    alice.execute(f"""CREATE FUNCTION probe(fails boolean) RETURNS text LANGUAGE plpgsql AS $$
        DECLARE seen text := {TENANT};
        BEGIN
            IF fails THEN RAISE division_by_zero; END IF;
            PERFORM set_config('app.tenant', 'own', false);
            RETURN seen;
        END $$;
        CREATE TABLE asked (fails boolean);
        CREATE STREAM s AS SELECT probe(fails) FROM STREAMING asked;
        ALTER STREAM s PAUSE; INSERT INTO asked VALUES (true); SET app.tenant = 'one'""")
    with pytest.raises(errors.DivisionByZero):
        alice.execute("REFRESH STREAM s")
    assert value(alice, f"SELECT {TENANT}") == "one"
    alice.execute("UPDATE asked SET fails = false")
    alice.execute("REFRESH STREAM s")
    assert rows(alice, "TABLE s") == [(None,)]
    assert value(alice, f"SELECT {TENANT}") == "one"


def test_another_sessions_settings_do_not_reach_a_stream(conn, alice):
    alice.execute("""CREATE TABLE asked (name text); INSERT INTO asked VALUES ('app.key');
        CREATE STREAM s AS SELECT coalesce(current_setting(name, true), '') FROM STREAMING asked""")
    conn.execute("SET app.key = 'secret'")
    conn.execute("REFRESH STREAM s")
    assert value(alice, "TABLE s") == ""


def test_a_later_policy_gets_the_owners_own_setting(db, conn, alice):
    conn.execute(PRODUCTS + f"ALTER ROLE alice IN DATABASE {db.name} SET app.tenant = 'tenant-one'")
    alice.execute(f"CREATE STREAM s AS {REVENUE}")
    conn.execute(f"SET app.tenant = 'tenant-two'; {POLICY}")
    alice.execute("INSERT INTO t VALUES (1), (2)")
    sync(alice)
    assert value(alice, "TABLE s") == 10


def test_a_setting_is_dumped_as_data_that_few_can_read(cluster, db, conn, alice):
    conn.execute(PRODUCTS + POLICY + f"; ALTER DATABASE {db.name} OWNER TO bob")
    alice.execute("SET app.tenant = 'tenant-one'")
    alice.execute(f"CREATE STREAM s AS {REVENUE}")
    with db.connect(user="bob") as bob, pytest.raises(errors.InsufficientPrivilege):
        bob.execute("TABLE streamext_internal.setting")
    assert "tenant-one" not in db.run("pg_dump", "--schema-only")

    copy = cluster.create_database(f"{db.name}_copy", extension=False)
    copy.psql(db.run("pg_dump"))
    copy.psql("INSERT INTO t VALUES (1), (2); SELECT streamext.sync()")
    assert copy.psql("TABLE s") == "10\n"
    assert copy.psql("DROP STREAM s; TABLE streamext_internal.setting") == ""
    cluster.drop_database(copy.name)


@pytest.mark.parametrize("give, take", [
    ("ALTER DATABASE {} OWNER TO alice", "ALTER DATABASE {} OWNER TO postgres"),
    ("GRANT USAGE ON SCHEMA closed TO pg_database_owner",
     "REVOKE USAGE ON SCHEMA closed FROM pg_database_owner"),
    ("GRANT USAGE ON SCHEMA api TO alice", "REVOKE USAGE ON SCHEMA api FROM alice"),
    ("ALTER TABLE closed.source DISABLE ROW LEVEL SECURITY",
     "ALTER TABLE closed.source ENABLE ROW LEVEL SECURITY"),
])
def test_a_lost_privilege_stops_the_stream(db, conn, alice, give, take):
    conn.execute(f"""
        ALTER DATABASE {db.name} OWNER TO alice;
        CREATE SCHEMA closed; CREATE TABLE closed.source (v text);
        GRANT USAGE ON SCHEMA closed TO pg_database_owner;
        CREATE SCHEMA api; CREATE FUNCTION api.shown(text) RETURNS text IMMUTABLE RETURN $1;
        GRANT USAGE ON SCHEMA api TO alice;
        GRANT SELECT, TRIGGER ON closed.source TO pg_database_owner""")
    alice.execute("CREATE STREAM s AS SELECT api.shown(v) FROM STREAMING closed.source")
    conn.execute("INSERT INTO closed.source VALUES ('before')")
    sync(conn)

    warnings = []
    conn.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    conn.execute(take.format(db.name))
    assert [warning.split(":")[0] for warning in warnings] == ['stream "s" will stop']
    conn.execute("INSERT INTO closed.source VALUES ('after')")
    with pytest.raises(errors.InsufficientPrivilege):
        sync(conn)
    assert states(conn) == {"s": "failing"}
    assert rows(conn, "TABLE s") == [("before",)]
    for role, error in ("monitor", "42501"), ("bob", None):
        with db.connect(user=role) as other:
            assert value(other, "SELECT last_error FROM streamext.streams") == error

    conn.execute(give.format(db.name))
    sync(conn)
    assert rows(conn, "TABLE s") == [("after",), ("before",)]


def test_a_cast_needs_no_privilege_on_its_functions_schema(conn, alice):
    conn.execute("""CREATE SCHEMA closed; CREATE TYPE box2 AS (n int);
        CREATE FUNCTION closed.boxed(int) RETURNS box2 IMMUTABLE RETURN ROW($1 + 1)::box2;
        CREATE CAST (int AS box2) WITH FUNCTION closed.boxed""")
    alice.execute("CREATE STREAM s AS SELECT (id::box2).n FROM STREAMING t")
    alice.execute("INSERT INTO t VALUES (1)")
    sync(alice)
    assert value(alice, "TABLE s") == 2
