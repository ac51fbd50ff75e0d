"""Changes of meaning under distributed streams, and who their batches are."""

import psycopg
import pytest

from harness import value
from shop import TABLES, refusal, rows, run, status, stream

VAT = "CREATE OR REPLACE FUNCTION vat(numeric) RETURNS numeric LANGUAGE sql IMMUTABLE RETURN $1 * "
CHEAP = "CREATE OR REPLACE VIEW cheap AS SELECT "


def assert_equals_query(conn, name, query):
    conn.execute("SELECT streamext.sync(%s::regclass)", [name])
    assert rows(conn, f"TABLE {name}") == rows(conn, query.replace("STREAMING ", ""))
    assert status(conn, name) == ("running", None)


def notices_of(conn):
    notices = []
    conn.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    return notices


def test_a_replaced_function_rebuilds_the_shards(conn):
    query = "SELECT k, sum(vat(amount)) FROM STREAMING orders GROUP BY k"
    run(conn, TABLES + VAT + "2")
    stream(conn, "taxed", query)
    stream(conn, "below", "SELECT k FROM STREAMING taxed WHERE sum > 100")
    run(conn, f"ALTER STREAM taxed PAUSE; {VAT} 3.5; DELETE FROM orders WHERE id < 9")
    conn.execute("ALTER STREAM taxed RESUME")
    assert_equals_query(conn, "taxed", query)
    assert_equals_query(conn, "below", f"SELECT k FROM ({query}) q WHERE sum > 100")

    run(conn, "ALTER FUNCTION vat STABLE; DELETE FROM orders WHERE id < 19")
    assert_equals_query(conn, "taxed", query)
    assert "4 shards" in value(conn, "SELECT streamext.execute('EXPLAIN STREAM taxed')")


def test_a_renamed_label_rebuilds_the_shards(conn):
    query = "SELECT k, phase::text, count(*) FROM STREAMING bills GROUP BY 1, 2"
    run(conn, """CREATE TYPE phase AS ENUM ('new', 'payed');
        CREATE TABLE bills (k int, phase phase) DISTRIBUTED BY (k);
        INSERT INTO bills SELECT i % 9, 'payed' FROM generate_series(1, 20) i""")
    stream(conn, "phases", query)
    run(conn, "ALTER TYPE phase RENAME VALUE 'payed' TO 'paid'; DELETE FROM bills WHERE k < 3")
    assert_equals_query(conn, "phases", query)
    assert value(conn, "SELECT DISTINCT phase FROM phases") == "paid"


@pytest.mark.parametrize("change", [
    VAT + "3",
    "ALTER TYPE phase RENAME VALUE 'payed' TO 'paid'",
    CHEAP + "* FROM bills WHERE k > 5",
])
def test_a_change_is_refused_for_history(conn, change):
    query = "SELECT k, label(phase), sum(vat(k)) FROM STREAMING cheap GROUP BY 1, 2"
    run(conn, f"""CREATE TYPE phase AS ENUM ('payed'); {VAT} 2;
        CREATE FUNCTION label(phase) RETURNS text LANGUAGE sql IMMUTABLE RETURN $1::text;
        CREATE TABLE bills (k int, phase phase) DISTRIBUTED BY (k); {CHEAP} * FROM bills""")
    stream(conn, "kept", query + " WITH NO DATA")
    conn.execute("INSERT INTO bills SELECT i % 9, 'payed' FROM generate_series(1, 20) i")
    with pytest.raises(psycopg.errors.DependentObjectsStillExist) as raised:
        conn.execute(change)
    assert raised.value.diag.message_primary.startswith('stream "kept" could not go on if')
    assert raised.value.diag.message_hint.endswith("kept;")
    conn.execute("DELETE FROM bills WHERE k < 3")
    assert_equals_query(conn, "kept", query)


def test_a_replaced_view_rebuilds_the_shards(conn):
    query = "SELECT k, sum(amount) FROM STREAMING cheap GROUP BY k"
    run(conn, TABLES + CHEAP + "k, amount FROM orders")
    stream(conn, "s", query)
    for number, definition in enumerate([
        "k, amount FROM orders WHERE item < 3",
        "k, amount FROM orders JOIN customers USING (k) WHERE name > 'name 3'",
        "k, k::numeric AS amount FROM customers",
    ]):
        run(conn, f"{CHEAP} {definition}; DELETE FROM orders WHERE id % 7 = {number}")
        conn.execute(f"DELETE FROM customers WHERE k = {number + 4}")
        assert_equals_query(conn, "s", query)
    conn.execute("DROP TABLE orders")

    with conn.transaction(force_rollback=True):
        conn.execute(CHEAP + "k, 1.0 AS amount FROM customers")
        assert_equals_query(conn, "s", query)
    assert_equals_query(conn, "s", query)


def test_a_change_of_meaning_waits_for_no_writer(connect, conn):
    query = "SELECT k, sum(vat(amount)) FROM STREAMING cheap GROUP BY k"
    run(conn, f"{TABLES} {VAT} 2; {CHEAP} k, amount FROM orders")
    stream(conn, "s", query)
    with connect() as writer, writer.transaction():
        writer.execute("UPDATE orders SET amount = amount + 1")
        run(conn, f"SET lock_timeout = '5s'; {VAT} 3; {CHEAP} k, amount FROM orders WHERE k > 3")
    assert_equals_query(conn, "s", query)


def test_another_role_changes_what_a_stream_relies_on(citus, connect, conn, schema):
    """Only the stream's owner can send the nodes a query."""
    query = "SELECT k, sum(vat(amount)) FROM STREAMING cheap GROUP BY k"
    citus.create_role("eve")
    run(conn, f"{TABLES} GRANT ALL ON SCHEMA {schema} TO eve; GRANT ALL ON orders TO eve")
    with connect(user="eve") as eve:
        run(eve, f"{VAT} 2; {CHEAP} k, amount FROM orders")
        stream(conn, "s", query)
        eve.execute(VAT + "3")
        assert_equals_query(conn, "s", query)
        eve.execute(CHEAP + "k, amount FROM orders WHERE k > 3")
    assert status(conn, "s")[0] == "broken"
    conn.execute("REFRESH STREAM s")
    assert_equals_query(conn, "s", query)


def test_a_stream_that_cannot_follow_is_named_in_a_warning(conn):
    run(conn, TABLES + VAT + "2")
    stream(conn, "s", """SELECT k, sum(vat(total)) FROM (SELECT k, id, label, sum(amount) AS total
        FROM STREAMING orders JOIN items USING (item) GROUP BY 1, 2, 3) q GROUP BY k""")
    notices = notices_of(conn)
    conn.execute(VAT + "3")
    assert status(conn, "s")[0] == "broken"
    assert [notice.split(":")[0] for notice in notices] == ['stream "s" is broken']


def test_a_view_that_mixes_shards_breaks_the_stream(conn):
    query = "SELECT k, sum(amount) FROM STREAMING cheap GROUP BY k"
    run(conn, TABLES + CHEAP + "k, amount FROM orders")
    stream(conn, "s", query)
    notices = notices_of(conn)
    conn.execute(CHEAP + "item AS k, amount FROM orders")
    assert status(conn, "s")[0] == "broken"
    assert any(notice.startswith('stream "s" is broken') for notice in notices)
    run(conn, CHEAP + "k, amount FROM orders WHERE id < 9; REFRESH STREAM s")
    assert_equals_query(conn, "s", query)


@pytest.mark.parametrize("change", [
    VAT + "3", CHEAP + "k, id, vat(amount) * 1.5 AS price FROM orders",
])
def test_events_keep_their_past_results(conn, change):
    run(conn, f"{TABLES} {VAT} 2; {CHEAP} k, id, vat(amount) AS price FROM orders")
    stream(conn, "s", "SELECT k, price FROM STREAMING INSERT cheap WHERE id >= 1000")
    run(conn, "INSERT INTO orders VALUES (1, 1000, 1, 10); SELECT streamext.sync()")
    notices = notices_of(conn)
    run(conn, f"{change}; INSERT INTO orders VALUES (1, 1001, 1, 10); SELECT streamext.sync()")
    assert any("keeps its past results" in notice for notice in notices)
    assert rows(conn, "TABLE s") == {(1, 20): 1, (1, 30): 1}


def test_the_definition_follows_renames(conn):
    run(conn, TABLES + VAT + "2")
    stream(conn, "s", "SELECT k, sum(vat(amount)) FROM STREAMING orders GROUP BY k")
    run(conn, """ALTER TABLE orders RENAME amount TO price; ALTER TABLE orders RENAME TO sold;
        ALTER FUNCTION vat RENAME TO tax; DELETE FROM sold WHERE id < 9""")
    definition = value(conn, "SELECT definition FROM streamext.streams")
    assert "tax(sold.price)" in definition and "STREAMING sold" in definition
    assert_equals_query(conn, "s", definition)
    conn.execute("REFRESH STREAM s")
    assert_equals_query(conn, "s", definition)


def test_named_settings_are_the_creators_on_every_node(connect, conn):
    query = """SELECT k, current_setting('app.tenant', true) AS tenant,
        current_setting('lock_timeout') AS timeout FROM STREAMING customers"""
    run(conn, TABLES)
    stream(conn, "unset", query)
    run(conn, "SET app.tenant = 'a=1'; SET lock_timeout = '77s'")
    stream(conn, "fixed", query)
    with connect() as other:
        other.execute("SET app.tenant = 'other'")
        for statement in [
            "INSERT INTO customers SELECT generate_series(20, 39)",
            "REFRESH STREAM fixed", "REFRESH STREAM unset",
            "INSERT INTO customers SELECT generate_series(40, 59)",
        ]:
            run(other, f"{statement}; SELECT streamext.sync()")
            assert rows(other, "SELECT DISTINCT tenant, timeout FROM fixed") == {("a=1", "77s"): 1}
            assert rows(other, "SELECT DISTINCT tenant, timeout FROM unset") == {(None, "0"): 1}


def test_a_shards_batch_is_the_owners_session(citus, connect, conn, schema):
    citus.create_role("cy")
    run(conn, f"""{TABLES} GRANT ALL ON SCHEMA {schema} TO cy; GRANT ALL ON customers, orders TO cy;
        ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON orders USING (id = 1 OR session_user = 'postgres')""")
    with connect(user="cy") as cy:
        stream(cy, "me", """SELECT k, session_user::text AS session, current_user::text AS current,
            current_setting('is_superuser') AS super FROM STREAMING customers""")
        stream(cy, "seen", "SELECT k, id FROM STREAMING customers JOIN orders USING (k)")
        for statement in [
            "INSERT INTO customers SELECT generate_series(16, 39)",
            "REFRESH STREAM me", "REFRESH STREAM seen",
        ]:
            run(conn, f"{statement}; SELECT streamext.sync()")
            assert rows(cy, "SELECT DISTINCT session, current, super FROM me") == {
                ("cy", "cy", "off"): 1}
            assert rows(cy, "TABLE seen") == {(1, 1): 1}


def test_a_stream_over_row_security_starts_closed_on_every_node(citus, connect, conn, schema):
    citus.create_role("dee")
    run(conn, f"{TABLES} ALTER TABLE orders ENABLE ROW LEVEL SECURITY")
    stream(conn, "s", "SELECT k, max(amount) FROM STREAMING orders GROUP BY k")
    run(conn, f"GRANT USAGE ON SCHEMA {schema} TO dee; GRANT SELECT ON s TO dee")
    for node in citus.nodes:
        with connect(node, user="dee") as dee:
            assert value(dee, "SELECT count(*) FROM s") == 0
    conn.execute("CREATE POLICY one ON s USING (k = 1)")
    with connect(user="dee") as dee:
        assert value(dee, "SELECT k FROM s") == 1
    refusal(conn, "DELETE FROM s", "42809")
