"""Streams of the 22 TPC-H queries stay equal to the plain queries while every table changes."""

from collections import Counter

import psycopg

from bench import tpch
from bench.tpch import QUERIES
from support.query_generator import plain

ROUNDS = [
    "CALL tpch_change(0.001)",
    "CALL tpch_change(0.05)",
    "CALL tpch_change_geography()",
    "CALL tpch_change(0.2); CALL tpch_change_geography()",
    "CALL tpch_change(0.02); CALL tpch_change(0.02)",
    "CALL add_geography(); CALL tpch_change(0.1)",
]


def load(conn):
    tpch.load(conn, 0.001, skew=0.3)


def rows(conn, query):
    return Counter(row for (row,) in conn.execute(f"SELECT q::text FROM ({query}) AS q"))


def plain_results(conn):
    return {name: rows(conn, plain(query)) for name, query in QUERIES.items()}


def for_each_query(conn, statement):
    """Run a statement for each query, and return the errors by the query's name."""
    errors = {}
    for name, query in QUERIES.items():
        try:
            conn.execute(statement.format(name=name, query=query))
        except psycopg.Error as error:
            errors[name] = str(error)
    return errors


def differences(conn):
    found = {}
    for name, due in plain_results(conn).items():
        held = rows(conn, f"TABLE {name}")
        if held != due:
            found[name] = {"extra": list(held - due)[:3], "missing": list(due - held)[:3]}
    return found


def describe(step, problems):
    return "\n".join([f"after {step}:", *(f"{name}: {what}" for name, what in problems.items())])


def test_every_result_has_rows_and_changes(conn):
    """Otherwise a stream that did nothing could pass."""
    assert list(QUERIES) == [f"q{number}" for number in range(1, 23)]
    load(conn)
    first = plain_results(conn)
    assert [name for name, result in first.items() if set(result) <= {"()"}] == []

    unchanged = set(QUERIES)
    for changes in ROUNDS:
        conn.execute(changes)
        unchanged = {name for name in unchanged if rows(conn, plain(QUERIES[name])) == first[name]}
    assert unchanged == set()


def test_streams_equal_their_queries(conn):
    load(conn)
    problems = for_each_query(conn, "CREATE STREAM {name} AS ({query})") or differences(conn)
    assert not problems, describe("creation", problems)

    for changes in ROUNDS:
        conn.execute(changes)
        problems = for_each_query(conn, "SELECT streamext.sync('{name}')") or differences(conn)
        assert not problems, describe(changes, problems)
