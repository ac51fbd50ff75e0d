"""A scan raises no error for a row that it would not reach in a heap."""

import psycopg
import pytest

# Rows 1 to 10 pass each of these, and a later row of their group raises an error.
CONDITIONS = [
    "100 / (50 - id) > 0",
    "id > 0 AND id * 100000000 > 0",
    "word::int > 0",
    "id <= 10 OR id > 100 / (SELECT 0)",
    "id <= 10 OR id > (SELECT generate_series(1, 2))",
    "(id > 10 AND id > 100 / (SELECT 0)) IS NOT TRUE",
    "id <= CASE WHEN id <= 10 THEN 10 ELSE 100 / (SELECT 0) END",
    "CASE WHEN id <= 10 THEN true ELSE id > 100 / zero() END",
    "id <= 10 OR (id, id) > (id, 100 / zero())",
    "coalesce(early, 100 / (SELECT 0)) > 0",
    "(wide::int[])[1] > 0",
    "ARRAY[wide, '{1}'] IS NOT NULL",
]


@pytest.fixture
def twins(conn):
    conn.execute("""
        CREATE TABLE h AS SELECT id, CASE WHEN id <= 10 THEN id END AS early,
            CASE WHEN id <= 10 THEN id::text ELSE 'many' END AS word,
            CASE WHEN id <= 10 THEN '{1}' ELSE '{5000000000,1}' END::bigint[] AS wide
            FROM generate_series(1, 100) id;
        CREATE TABLE m USING mars3 WITH (order_by = 'id', autoseal = off) AS TABLE h;
        CREATE FUNCTION zero() RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN 0; END';
        SELECT streamext.compact('m')""")
    return conn


def outcome(conn, statements):
    """The rows of the last statement, or the SQLSTATE."""
    try:
        with conn.transaction(force_rollback=True):
            return [conn.execute(statement) for statement in statements][-1].fetchall()
    except psycopg.Error as error:
        return error.sqlstate


def test_rows_that_are_not_reached_raise_no_error(twins):
    differences = []
    for condition in CONDITIONS:
        for table in "hm":
            query = f"SELECT id FROM {table} WHERE ({condition})"
            assert outcome(twins, [query])[:2] in ("21", "22"), query
            for expected, *statements in [
                ([(1,), (2,)], f"{query} LIMIT 2"),
                ([(True,)], f"SELECT EXISTS ({query})"),
                ([(1,), (2,)], f"DECLARE c NO SCROLL CURSOR FOR {query}", "FETCH 2 FROM c"),
                ([(10,)], f"DELETE FROM {table} WHERE id > 10", f"{query} OFFSET 9"),
                ([(10,)], f"DELETE FROM {table} WHERE id > 10", f"SELECT max(id) FROM ({query}) q"),
                ([(10,)], f"{query.replace('WHERE', 'WHERE early IS NOT NULL AND')} OFFSET 9"),
            ]:
                if outcome(twins, statements) != expected:
                    differences.append(statements)
    assert differences == []


def test_a_value_that_skips_groups_is_computed_first_as_for_an_index(twins):
    query = "SELECT id FROM {} WHERE word = 'none' AND id > 100 / (SELECT 0)"
    assert outcome(twins, [query.format("h")]) == []
    twins.execute("CREATE INDEX ON h (id); SET enable_seqscan = off")
    assert outcome(twins, [query.format("h")]) == "22012"
    twins.execute("RESET enable_seqscan")
    assert outcome(twins, [query.format("m")]) == "22012"
