"""Which queries can be distributed. Each that is accepted must equal its plain form on copies.

CITUS_QUERIES sets how many random ones are tried.
"""

import os
from random import Random

import psycopg
import pytest

from shop import refusal, rows

COUNT = int(os.environ.get("CITUS_QUERIES", "300"))

# {a} and {b} are distributed by k, and {r} is a reference table.
ACCEPTED = [
    "SELECT a.k, b.v FROM {a} a, {b} b WHERE a.k = b.k AND a.v < b.v",
    "SELECT r.k, count(*) FROM {a} a JOIN {r} r ON r.k = a.k JOIN {b} b ON b.k = r.k GROUP BY 1",
    "SELECT k, a.v, b.v AS w FROM {a} a FULL JOIN {b} b USING (k)",
    "SELECT k, count(*) FROM {a} a FULL JOIN {b} b USING (k) FULL JOIN {a} c USING (k) GROUP BY k",
    "SELECT b.k, a.v FROM {a} a RIGHT JOIN {b} b ON a.k = b.k LEFT JOIN {a} c ON c.k = a.k",
    "SELECT k, v, count(*) FROM {a} a GROUP BY k, ROLLUP (v)",
    "SELECT DISTINCT ON (k) k, v FROM {a} a ORDER BY k, v",
    "SELECT k, v, rank() OVER (PARTITION BY k ORDER BY v) FROM {a} a",
    "SELECT k, v FROM {a} a EXCEPT ALL SELECT k, v FROM {b} b",
    "WITH c AS (SELECT k, sum(v) FROM {a} a GROUP BY k) SELECT * FROM c JOIN {b} b USING (k)",
    "SELECT k, (SELECT max(v) FROM {b} b WHERE b.k = a.k) FROM {a} a",
    "SELECT k FROM {a} a WHERE k NOT IN (SELECT k FROM {b} b WHERE v > 1)",
    "SELECT k FROM {a} a WHERE v > (SELECT avg(v) FROM {r} r)",
    "SELECT k, l.v FROM {a} a, LATERAL (SELECT v FROM {b} b WHERE k = a.k ORDER BY v LIMIT 1) l",
]

REFUSED = {
    "SELECT v AS k FROM {a} a": "is not the distribution column",
    "SELECT k + 0 AS k FROM {a} a": "is not the distribution column",
    "SELECT b.k FROM {a} a LEFT JOIN {b} b USING (k)": "is not the distribution column",
    "SELECT k FROM {a} a UNION ALL SELECT v FROM {b} b": "is not the distribution column",
    "SELECT max(k) AS k FROM {a} a": "grouping",
    "SELECT k, count(*) FROM {a} a GROUP BY ROLLUP (k)": "grouping",
    "SELECT b.k, count(*) FROM {a} a LEFT JOIN {b} b USING (k) GROUP BY 1": "grouping",
    "SELECT a.k FROM {a} a JOIN {b} b USING (v)": "a join",
    "SELECT a.k FROM {a} a JOIN {b} b ON a.k = b.k OR a.v = b.v": "a join",
    "SELECT r.k FROM {r} r LEFT JOIN {a} a USING (k)": "an outer join",
    "SELECT k FROM {a} a FULL JOIN {r} r USING (k)": "an outer join",
    "SELECT k, rank() OVER (ORDER BY v) FROM {a} a": "a window",
    "SELECT k FROM dedup(a, v)": "a window",
    "SELECT DISTINCT ON (v) k FROM {a} a": "DISTINCT",
    "SELECT k FROM {a} a ORDER BY k LIMIT 3": "LIMIT",
    "SELECT k FROM {a} a UNION ALL SELECT k FROM {r} r": "a set operation",
    "SELECT k FROM {a} a WHERE v > (SELECT avg(v) FROM {b} b)": "grouping",
    "SELECT k FROM {a} a WHERE EXISTS (SELECT FROM {b} b WHERE b.v = a.v)": "a subquery",
    "SELECT k FROM {a} a WHERE v IN (SELECT k FROM {b} b)": "a subquery",
    "SELECT k FROM {r} r WHERE k IN (SELECT k FROM {b} b)": "a subquery",
    # An outer join's condition does not hold for the rows that it keeps.
    "SELECT a.k FROM {a} a LEFT JOIN {b} b ON a.k = b.k AND a.v = b.k"
    " JOIN {b} c ON c.k = a.v": "a join",
    "SELECT k FROM {a} a WHERE EXISTS (SELECT FROM {b} b LEFT JOIN {a} c"
    " ON c.k = a.k AND c.v = b.v WHERE c.k = a.k)": "a subquery",
    "SELECT k FROM {a} a WHERE EXISTS (SELECT FROM {b} b LEFT JOIN {r} r ON r.v = b.v"
    " WHERE a.k = a.k)": "a subquery",
}


@pytest.fixture
def tables(conn):
    """Each table has a copy that stays on the coordinator."""
    for name in "abr":
        conn.execute(f"CREATE TABLE {name} (k int NOT NULL, v int)")
        conn.execute(f"CREATE TABLE plain_{name} (LIKE {name})")
    conn.execute("""SELECT create_distributed_table('a', 'k'), create_distributed_table('b', 'k'),
        create_reference_table('r'); SET streamext.join_skip_index_check = on""")
    change(conn, Random(0), 14)


def change(conn, random, count):
    for name in "abr":
        values = ", ".join(
            f"({random.randrange(8)}, {random.choice([*range(8), 'NULL'])})" for _ in range(count)
        )
        gone = f"k = {random.randrange(8)} OR v = {random.randrange(8)}"
        for table in name, f"plain_{name}":
            conn.execute(f"DELETE FROM {table} WHERE {gone}")
            conn.execute(f"INSERT INTO {table} VALUES {values}")


def creation(query):
    streaming = query.format(a="STREAMING a", b="STREAMING b", r="STREAMING r")
    return f"CREATE STREAM s AS ({streaming}) DISTRIBUTED BY (k)"


def assert_follows(conn, query, random):
    plain = query.format(a="plain_a", b="plain_b", r="plain_r")
    assert rows(conn, "TABLE s") == rows(conn, plain), query
    change(conn, random, 3)
    conn.execute("SELECT streamext.sync('s')")
    assert rows(conn, "TABLE s") == rows(conn, plain), query
    conn.execute("DROP STREAM s")


def test_local_queries_are_accepted(conn, tables):
    random = Random(1)
    for query in ACCEPTED:
        conn.execute(creation(query))
        assert_follows(conn, query, random)


def test_others_are_refused_by_name(conn, tables):
    for query, words in REFUSED.items():
        assert words in refusal(conn, creation(query)), query


def test_equality_must_be_that_of_the_hash(conn):
    conn.execute("CREATE TABLE t (k varchar, v int) DISTRIBUTED BY (k)")
    join = "SELECT a.k FROM STREAMING t a JOIN t b ON a.k{0} = b.k{0}"
    group = "SELECT min(k) AS k FROM STREAMING t GROUP BY k{0}"
    statement = "CREATE STREAM s AS ({}) DISTRIBUTED BY (k)"
    for query, words in (join, "a join"), (group, "grouping"):
        assert words in refusal(conn, statement.format(query.format("::bpchar")))
    conn.execute(statement.format(join.format("")))


class Generator:
    """Queries with the columns k and v, which go wrong about as often as not."""

    def __init__(self, random):
        self.random = random
        self.aliases = 0

    def column(self, aliases, share_of_keys=0.85):
        name = "k" if self.random.random() < share_of_keys else "v"
        return f"{self.random.choice(aliases)}.{name}"

    def item(self, depth, outer):
        self.aliases += 1
        alias = f"t{self.aliases}"
        if depth == 0 or self.random.random() < 0.7:
            return f"{{{self.random.choice('aabbr')}}} {alias}", alias
        return f"({self.query(depth - 1, outer)}) {alias}", alias

    def query(self, depth, outer=()):
        choice = self.random.choice
        if depth > 0 and self.random.random() < 0.12:
            operation = choice(["UNION", "UNION ALL", "EXCEPT", "INTERSECT ALL"])
            return f"({self.query(depth - 1, outer)}) {operation} ({self.query(depth - 1, outer)})"
        source, alias = self.item(depth, outer)
        aliases = [alias]
        for _ in range(choice([0, 0, 1, 1, 2] if depth else [0, 0, 1])):
            item, alias = self.item(depth, outer)
            kind = choice(["INNER", "INNER", "LEFT", "LEFT", "RIGHT", "FULL"])
            source += f" {kind} JOIN {item} ON {self.column(aliases)} = {self.column([alias])}"
            if self.random.random() < 0.3:
                source += f" AND {self.column([*aliases, *outer], 0.4)} = {self.column([alias])}"
            aliases.append(alias)

        conditions = ["true"]
        if outer and self.random.random() < 0.7:
            conditions.append(f"{self.column(aliases)} = {self.column(outer)}")
        if depth > 0 and self.random.random() < 0.35:
            test = choice(["EXISTS", "NOT EXISTS", "{} IN", "{} NOT IN"])
            inner = self.query(depth - 1, aliases)
            conditions.append(f"{test.format(self.column(aliases))} (SELECT k FROM ({inner}) s)")

        key, other = self.column(aliases), self.column(aliases, 0.2)
        if self.random.random() < 0.2:
            key = f"coalesce({key}, {self.column(aliases)})"
        rest = f"FROM {source} WHERE {' AND '.join(conditions)}"
        return choice([
            f"SELECT {key} AS k, {other} AS v {rest}",
            f"SELECT {key} AS k, {other} AS v {rest}",
            f"SELECT DISTINCT {key} AS k, {other} AS v {rest}",
            f"SELECT {key} AS k, count(*)::int AS v {rest} GROUP BY {choice([1, 1, 'ROLLUP (1)'])}",
            f"SELECT {key} AS k, (count(*) OVER (PARTITION BY {self.column(aliases)}))::int AS v"
            f" {rest}",
        ])


def test_generated_queries_are_refused_or_right(conn, tables):
    random, accepted = Random(int(os.environ.get("SEED", "1"))), 0
    for _ in range(COUNT):
        query = Generator(random).query(2)
        try:
            conn.execute(creation(query))
        except psycopg.errors.FeatureNotSupported:
            continue
        accepted += 1
        assert_follows(conn, query, random)
    print(f"{accepted} of {COUNT} were accepted")
    assert COUNT / 10 < accepted < COUNT
