"""No role reads through a stream or its parts what is hidden from it, or writes to them."""

import pytest
from psycopg import errors

from harness import value
from support.contents import rows
from support.subscriber import Subscriber
from support.waiting import sync

PAY = """
CREATE TABLE pay (who text, amount int, note text);
INSERT INTO pay
SELECT who, amount, (SELECT string_agg(md5(i || who), '') FROM generate_series(1, 200) i)
FROM (VALUES ('reader', 1), ('ceo', 999)) v (who, amount);
"""
SECURE = """
ALTER TABLE {0} ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON {0} USING (who = current_user);
"""
TOP = "CREATE STREAM top AS SELECT who, max(amount), min(note) FROM STREAMING pay GROUP BY who;"

PARTS = """
SELECT oid::regclass::text FROM pg_class
WHERE relnamespace = 'streamext_internal'::regnamespace AND relkind = ANY (%s) AND relname ~ %s"""
TOAST = """
SELECT reltoastrelid::regclass::text FROM pg_class
WHERE reltoastrelid <> 0
    AND (relnamespace = 'streamext_internal'::regnamespace OR relname = 'top')"""


def parts(conn, pattern="^(log|state|definition)_", kinds="rv"):
    names = [name for name, in conn.execute(PARTS, [list(kinds), pattern])]
    assert names
    return names


def copy_out(connection, table):
    with connection.cursor().copy(f"COPY {table} TO STDOUT") as copy:
        return list(copy)


@pytest.mark.parametrize("secured", ["pay", "top"])
@pytest.mark.parametrize("role", ["reader", "writer", "monitor", "bob"])
def test_parts_do_not_show_what_row_security_hides(roles, db, conn, role, secured):
    conn.execute(PAY + TOP + SECURE.format(secured))
    conn.execute(f"ALTER DATABASE {db.name} OWNER TO bob; GRANT SELECT ON pay, top TO bob")
    conn.execute("ALTER STREAM top PAUSE; INSERT INTO pay VALUES ('ceo', 1000); ANALYZE")
    hidden = parts(conn) if secured == "pay" else parts(conn, "^(state|definition)_")
    statistics = "SELECT count(*) FROM pg_stats WHERE schemaname = 'streamext_internal'"
    assert value(conn, statistics) > 0
    with db.connect(user=role) as other:
        for part in hidden:
            with pytest.raises(errors.InsufficientPrivilege):
                other.execute(f"TABLE {part}")
            if "definition" not in part:
                with pytest.raises(errors.InsufficientPrivilege):
                    copy_out(other, part)
        for toast, in conn.execute(TOAST).fetchall():
            if secured == "top" or value(conn, "SELECT reltoastrelid <> %s::regclass"
                                         " FROM pg_class WHERE relname = 'top'", toast):
                with pytest.raises(errors.InsufficientPrivilege):
                    other.execute(f"TABLE {toast}")
        assert value(other, statistics) == 0


@pytest.mark.parametrize("grant, source", [
    ("GRANT SELECT (who, amount) ON pay TO alice", "pay"),
    ("CREATE VIEW low AS SELECT * FROM pay WHERE amount < 9; GRANT SELECT ON low TO alice", "low"),
])
def test_owning_the_database_opens_no_more_of_a_source(db, conn, alice, grant, source):
    conn.execute(f"""{PAY} {TOP} {grant}; GRANT TRIGGER ON pay TO alice;
        ALTER DATABASE {db.name} OWNER TO alice""")
    alice.execute(
        f"CREATE STREAM own AS SELECT who, max(amount) FROM STREAMING {source} GROUP BY 1")
    conn.execute("INSERT INTO pay VALUES ('reader', 2)")
    sync(conn)
    assert value(alice, "SELECT max FROM own WHERE who = 'reader'") == 2
    assert value(alice, "SELECT streamext.verify('own')") == 0
    for part in parts(conn):
        with pytest.raises(errors.InsufficientPrivilege):
            alice.execute(f"TABLE {part}")


def test_another_sessions_subscribed_query_is_as_private_as_its_source(roles, db, conn):
    conn.execute(PAY + SECURE.format("pay"))
    with Subscriber(db, "SUBSCRIBE (SELECT who, amount FROM STREAMING pay)") as client:
        client.start()
        table, = parts(conn, "^subscribed_query")
        with db.connect(user="reader") as reader, pytest.raises(errors.InsufficientPrivilege):
            reader.execute(f"TABLE {table}")
        with Subscriber(db, f"SUBSCRIBE {table}", user="reader") as second:
            with pytest.raises(errors.WrongObjectType):
                second.start()


def test_a_role_that_bypasses_row_security_can_dump(roles, cluster, db, conn):
    conn.execute(PAY + SECURE.format("pay") + TOP)
    copy = cluster.create_database(f"{db.name}_copy", extension=False)
    copy.psql(db.run("pg_dump", "-Udumper"))
    copy.psql("INSERT INTO pay VALUES ('reader', 5); SELECT streamext.sync()")
    assert copy.psql("SELECT max FROM top ORDER BY 1") == "5\n999\n"
    assert copy.psql("SET ROLE reader; TABLE top") == ""
    cluster.drop_database(copy.name)


@pytest.mark.parametrize("role", ["writer", "alice"])
def test_only_a_superuser_writes_parts_or_the_catalog(db, conn, alice, role):
    conn.execute(f"ALTER DATABASE {db.name} OWNER TO alice")
    alice.execute(PAY + TOP)
    with db.connect(user=role) as other:
        for table in parts(conn, ".", "r") + ["top"]:
            column = other.execute(
                "SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND attnum = 1",
                [table]).fetchone()[0]
            for statement in (
                f"INSERT INTO {table} DEFAULT VALUES", f'UPDATE {table} SET "{column}" = NULL',
                f"DELETE FROM {table}", f"TRUNCATE {table}", f"COPY {table} FROM STDIN",
            ):
                with pytest.raises((errors.InsufficientPrivilege, errors.WrongObjectType)):
                    if statement.startswith("COPY"):
                        with other.cursor().copy(statement):
                            pass
                    else:
                        other.execute(statement)
    alice.execute("INSERT INTO pay VALUES ('ceo', 1000)")
    sync(alice)
    assert rows(alice, "SELECT max FROM top") == [(1,), (1000,)]


def test_the_guard_survives_ddl_on_all_triggers(conn):
    conn.execute(PAY + TOP + "ALTER TABLE top ENABLE TRIGGER ALL")
    with pytest.raises(errors.WrongObjectType):
        conn.execute("ALTER TRIGGER streamext_guard ON top DEPENDS ON EXTENSION plpgsql")
    conn.execute("SET session_replication_role = replica")
    with pytest.raises(errors.WrongObjectType):
        conn.execute("DELETE FROM top")


@pytest.mark.parametrize("query, clauses", [
    ("SELECT amount FROM STREAMING pay", ""),
    ("SELECT amount FROM STREAMING pay", "USING mars3"),
    ("SELECT amount FROM STREAMING pay",
     "PARTITION BY RANGE (amount) (START (0) END (1000) EVERY (500))"),
    ("SELECT amount FROM STREAMING everyone", ""),
    ("SELECT amount FROM STREAMING t, pay", ""),
    ("SELECT amounts() FROM STREAMING t", ""),
])
def test_a_stream_over_row_security_starts_closed(db, alice, query, clauses):
    alice.execute(PAY + SECURE.format("pay") + """
        INSERT INTO t VALUES (1);
        CREATE VIEW everyone AS TABLE pay;
        CREATE FUNCTION amounts() RETURNS SETOF int LANGUAGE sql AS 'SELECT amount FROM pay';
        ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO bob""")
    hints = []
    alice.add_notice_handler(lambda notice: hints.append(notice.message_hint or ""))
    alice.execute(f"CREATE STREAM s AS ({query}) {clauses}")
    opening, = [hint.split("run: ")[1] for hint in hints if "ROW LEVEL" in hint]
    leaves = [name for name, in alice.execute(
        "SELECT relid::text FROM pg_partition_tree('s') WHERE isleaf")] or ["s"]
    assert rows(alice, "TABLE s") == [(1,), (999,)]
    with db.connect(user="bob") as bob:
        assert [rows(bob, f"TABLE {name}") for name in ["s", *leaves]] == [[]] * (len(leaves) + 1)
        alice.execute(opening)
        assert rows(bob, "TABLE s") == [(1,), (999,)]
        assert sum(len(rows(bob, f"TABLE {name}")) for name in leaves) == 2


def test_replacing_a_query_closes_a_stream_once(db, alice):
    alice.execute(PAY + SECURE.format("pay"))
    alice.execute("CREATE STREAM s AS SELECT id FROM STREAMING t; GRANT SELECT ON s TO bob")
    replace = "CREATE OR REPLACE STREAM s AS SELECT amount AS id FROM STREAMING pay"
    with db.connect(user="bob") as bob:
        alice.execute(replace)
        assert rows(bob, "TABLE s") == []
        alice.execute("ALTER TABLE s DISABLE ROW LEVEL SECURITY")
        alice.execute(replace)
        assert rows(bob, "TABLE s") == [(1,), (999,)]
