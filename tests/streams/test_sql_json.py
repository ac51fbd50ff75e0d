"""SQL/JSON and XML expressions, which convert through types' text forms without naming a function.

So they can read the clock, a setting or an enum's labels.
"""

import pytest

from harness import value
from support.contents import rows, states
from support.waiting import sync

# The first major version that has the expression, and a query for one value k of each row.
PARSING = {
    "json_value": (17, "SELECT JSON_VALUE(j, '$.k' RETURNING {type}) AS k FROM {source}"),
    "json_query": (17, """SELECT JSON_QUERY(j, '$.k' RETURNING {type} OMIT QUOTES) AS k
        FROM {source}"""),
    "json_array": (17, """SELECT (JSON_QUERY(j, '$.k' RETURNING {type}[] WITH WRAPPER))[1] AS k
        FROM {source}"""),
    "json_table": (17, "SELECT k FROM {source}, JSON_TABLE(j, '$' COLUMNS (k {type})) x"),
    "xmltable": (15, """SELECT k FROM {source},
        XMLTABLE('/r' PASSING xmlelement(NAME r, j->>'k') COLUMNS k {type} PATH '.') x"""),
    "record": (15, "SELECT k FROM {source}, jsonb_to_record(j) x (k {type})"),
}
PRINTING = {
    "json_object": (16, "JSON_OBJECT('k': m)::text"),
    "json_array": (16, "JSON_ARRAY(m RETURNING text)"),
    "json_scalar": (17, "JSON_SCALAR(m)::text"),
    "json_arrayagg": (16, "(SELECT JSON_ARRAYAGG(x RETURNING text) FROM unnest(ARRAY[m]) x)"),
    "json_objectagg": (16, "(SELECT JSON_OBJECTAGG(x: 1 RETURNING text) FROM unnest(ARRAY[m]) x)"),
    "is_json": (16, "m::text IS JSON"),
    "xmlelement": (15, "xmlelement(NAME r, m)::text"),
    "xmlattributes": (15, "xmlelement(NAME r, xmlattributes(m))::text"),
    "xmlforest": (15, "xmlforest(m)::text"),
}


@pytest.fixture(autouse=True)
def schema(conn):
    conn.execute("""
        CREATE TYPE kind AS ENUM ('click', 'view');
        CREATE TABLE ev (id int PRIMARY KEY, j jsonb, m kind)""")


def available(conn, since, text):
    if conn.info.server_version < since * 10000:
        pytest.skip(f"needs PostgreSQL {since}")
    if "xml" in text and not value(
            conn, "SELECT setting ~ 'libxml' FROM pg_config WHERE name = 'CONFIGURE'"):
        pytest.skip("needs XML support")
    return text


def assert_follows(conn, query):
    sync(conn)
    assert rows(conn, "TABLE s") == rows(conn, query.replace("STREAMING", ""))
    assert states(conn) == {"s": "running"}


@pytest.mark.parametrize("form", ["json_value", "json_query", "json_array", "json_table"])
def test_new_label_turns_a_null_into_a_value(conn, form):
    parsed = available(conn, *PARSING[form]).format(type="kind", source="STREAMING ev")
    query = f"SELECT k, count(*) FROM ({parsed}) q GROUP BY k"
    conn.execute("""INSERT INTO ev VALUES (1, '{"k": "buy"}'), (2, '{"k": "click"}')""")
    conn.execute(f"CREATE STREAM s AS {query}")
    assert rows(conn, "TABLE s") == [("click", 1), (None, 1)]
    conn.execute("ALTER TYPE kind ADD VALUE 'buy'")
    conn.execute("""INSERT INTO ev VALUES (3, '{"k": "buy"}'), (4, '{"k": "buy"}')""")
    sync(conn)
    conn.execute("DELETE FROM ev WHERE id = 1")
    assert_follows(conn, query)
    assert rows(conn, "TABLE s") == [("buy", 2), ("click", 1)]


@pytest.mark.parametrize("form", PARSING)
def test_time_that_was_read_as_now_is_retracted_as_it_was(conn, form):
    parsed = available(conn, *PARSING[form]).format(type="timestamptz", source="STREAMING ev")
    conn.execute(f"""CREATE STREAM listed AS {parsed};
        CREATE STREAM s AS SELECT count(*), sum(k - '2000-01-01') FROM ({parsed}) q""")
    conn.execute("""INSERT INTO ev VALUES (1, '{"k": "2000-01-01"}'), (2, '{"k": "now"}')""")
    sync(conn)
    assert value(conn, "SELECT count = 2 AND sum > '1 year' FROM s")
    conn.execute("DELETE FROM ev WHERE id = 2")
    sync(conn)
    assert rows(conn, "SELECT count, sum = '0' FROM s") == [(1, True)]
    assert rows(conn, "SELECT k = '2000-01-01' FROM listed") == [(True,)]
    assert set(states(conn).values()) == {"running"}


@pytest.mark.parametrize("form", PRINTING)
def test_renamed_label_is_printed_anew(conn, form):
    query = f"SELECT {available(conn, *PRINTING[form])} AS k, sum(id) FROM STREAMING ev GROUP BY 1"
    conn.execute("INSERT INTO ev (id, m) VALUES (1, 'click'), (2, 'view'), (4, 'view')")
    conn.execute(f"CREATE STREAM s AS {query}")
    before = {k for k, _ in rows(conn, "TABLE s")}
    conn.execute("ALTER TYPE kind RENAME VALUE 'view' TO '7'; DELETE FROM ev WHERE id = 2")
    assert_follows(conn, query)
    assert {k for k, _ in rows(conn, "TABLE s")} != before
