"""The random query generator's queries, over tables of any size in which matches stay as few."""

import re
from dataclasses import dataclass
from random import Random

from tests.support.query_generator import (
    LOOKUP, Expr, QueryGenerator, Relation, Scope, Table, random_tables,
)

TABLES = random_tables(Random(0))

# A row matches a share of all rows through these.
WIDE_JOIN = re.compile(r"CROSS JOIN| ON \(| (ANY|ALL) \(")


@dataclass(frozen=True)
class Shape:
    query: str
    wide: str  # why one row can match a share of all rows, if it can

    @property
    def sources(self) -> list[Table]:
        return [table for table in TABLES if f"STREAMING {table.name} " in self.query]


class ShapeGenerator(QueryGenerator):
    """Mostly links rows by equality, and notes where it does not."""

    def __init__(self, rng: Random) -> None:
        super().__init__(rng, TABLES)
        self.wide: list[tuple[str, str]] = []  # a part of a query, and the reason
        self.equalities: list[str] = []

    def shape(self) -> Shape:
        self.wide.clear()
        self.equalities.clear()
        query = self.query()
        reasons = [reason for part, reason in self.wide if part in query]
        reasons += ["a join without an equality"] * bool(WIDE_JOIN.search(query))
        return Shape(query, reasons[0] if reasons else "")

    def link(self, left: Scope, right: Scope, operator: str = "") -> str:
        link = super().link(left, right, operator or "=" * self.chance(0.9))
        if re.fullmatch(r"r\d+\.\w+ (=|IS NOT DISTINCT FROM) r\d+\.\w+( \+ 1)?", link):
            self.equalities.append(link)
        else:
            self.wide.append((link, "a join without an equality"))
        return link

    def derived_table(self, depth: int, outer: Scope, prefix: str = "") -> Relation:
        table = super().derived_table(depth, outer, prefix)
        if prefix:
            self._note_if_unlinked(table.sql, outer)
        return table

    def subquery_condition(self, scope: Scope, depth: int, left: Expr | None = None) -> str:
        condition = super().subquery_condition(scope, depth, left)
        if not re.match(r"r\d+\.\w+ IN \(", condition):
            self._note_if_unlinked(condition, scope)
        return condition

    def scalar_subquery(self, scope: Scope, kind: str, depth: int) -> Expr:
        subquery = super().scalar_subquery(scope, kind, depth)
        self._note_if_unlinked(subquery.sql, scope)
        return subquery

    def _note_if_unlinked(self, subquery: str, outer: Scope) -> None:
        """Each of a set operation's sides would need an equality of its own."""
        names = {column.sql for column in outer}
        links = [link for link in self.equalities if link in subquery]
        links += re.findall(r"WHERE r\d+\.id = r\d+\.\w+", subquery)
        if re.search(r"\) (UNION|INTERSECT|EXCEPT) ", subquery) or not any(
            names & set(link.split()) for link in links
        ):
            self.wide.append((subquery, "a subquery that no equality correlates"))


def create_tables(block: int, blocks: int) -> list[str]:
    """Each column has an index. Each block has the first one's rows, with values of its own."""
    statements = []
    for table in *TABLES, LOOKUP:
        columns = ["id int PRIMARY KEY"] * table.keyed
        columns += [f"{c.sql} {c.type.replace('(6,', '(12,')}" for c in table.columns]
        statements += [f"CREATE TABLE {table.name} ({', '.join(columns)})"]
        statements += [insert_rows(table, block, 1, block * blocks)]
        statements += [f"CREATE INDEX ON {table.name} ({column.sql})" for column in table.columns]
    return [*statements, "ANALYZE " + ", ".join(table.name for table in [*TABLES, LOOKUP])]


def insert_rows(table: Table, block: int, first: int, last: int) -> str:
    """Inserts the rows with these numbers. Three have nulls, and other values occur about twice."""
    values = ["i"] * table.keyed
    for position, column in enumerate(table.columns):
        salt = 1000 * position + sum(table.name.encode())
        within = f"abs(hashint8((i - 1) % {block} * 1000000::int8 + {salt}) % {block // 2})"
        value = f"CASE WHEN i > 3 THEN (i - 1) / {block} * {block // 2} + {within} END"
        values.append(f"({value})::{column.type.partition('(')[0]}")
    rows = f"SELECT {', '.join(values)} FROM generate_series({first}, {last}) i"
    return f"INSERT INTO {table.name} {rows}"


def one_row_changes(table: Table, value: int) -> list[str]:
    """Inserts a row with values of the first block, updates it and deletes it."""
    row = ["-1"] * table.keyed + [f"'{value + shift}'" for shift in range(3)]
    mark = f"n = {value}.5"
    return [
        f"INSERT INTO {table.name} VALUES ({', '.join(row)}, {value}.5)",
        f"UPDATE {table.name} SET a = a + 1, b = b + 1, s = '{value}' WHERE {mark}",
        f"DELETE FROM {table.name} WHERE {mark}",
    ]


def whole_table_changes(tables: list[Table], block: int, blocks: int) -> dict[str, str]:
    """Transactions that change all rows of the tables, and in the end restore them."""
    update = "SET a = a + 1, b = b + 2, s = (s::int + 3)::text, n = n + 1"
    return {
        "UPDATE": "; ".join(f"UPDATE {table.name} {update}" for table in tables),
        "DELETE": "; ".join(f"DELETE FROM {table.name}" for table in tables),
        "INSERT": "; ".join(insert_rows(table, block, 1, block * blocks) for table in tables),
    }
