"""Seeded random tables, changes and queries.

Every query is valid, cannot raise, and has one possible result as a multiset of text rows:

- Equal values print alike. Integers have scale 0 and decimals scale 2, and an aggregate of any
  other scale is rounded or cast to text. Only the right side of INTERSECT and EXCEPT, which
  never shows, may spell them otherwise.
- Whatever depends on an order is ordered by all that it shows, so tied rows are interchangeable.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

INT, TEXT, DECIMAL = "int", "text", "numeric(6,2)"
VALUES = {
    INT: ["0", "1", "2", "3"],
    TEXT: ["'a'", "'b'", "'c'", "''"],
    DECIMAL: ["-1.50", "0.25", "1.00", "2.00"],
}
TYPES = [INT, INT, INT, TEXT, DECIMAL]
COMPARISONS = ["=", "=", "<>", "<", "<=", ">", ">="]
DIRECTIONS = ["", "", "", " DESC", " NULLS FIRST", " DESC NULLS LAST"]
PEER_FRAMES = [
    "", "", " RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
    " GROUPS BETWEEN 1 PRECEDING AND 1 FOLLOWING EXCLUDE GROUP",
    " GROUPS BETWEEN 2 PRECEDING AND 1 PRECEDING", " GROUPS 1 PRECEDING EXCLUDE TIES",
    " RANGE CURRENT ROW",
]
# These need one ORDER BY column, which is a number.
RANGE_FRAMES = [
    " RANGE 2 PRECEDING", " RANGE BETWEEN 1 PRECEDING AND 3 FOLLOWING EXCLUDE CURRENT ROW",
    " RANGE BETWEEN 1 FOLLOWING AND 2 FOLLOWING",
]
ROW_FRAMES = [
    "", "", " ROWS UNBOUNDED PRECEDING", " ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING",
    " ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING",
]
MAX_DEPTH = 3
MAX_REFERENCES = 10
TABLE_ROWS = 7
# A join estimated at more rows than this gets an equality, which keeps results small.
LARGE_JOIN = 100


@dataclass(frozen=True)
class Expr:
    sql: str
    type: str


Scope = list[Expr]


@dataclass(frozen=True)
class Table:
    name: str
    columns: Scope
    keyed: bool

    @property
    def all_columns(self) -> Scope:
        return [Expr("id", INT)] * self.keyed + self.columns


@dataclass(frozen=True)
class Relation:
    """A query with its output columns, or a FROM item with its qualified columns."""

    sql: str
    columns: Scope
    rows: float


@dataclass
class Block:
    """The parts of one SELECT."""

    source: Relation
    outer: Scope
    depth: int
    types: Sequence[str]
    rows: float
    targets: Scope = field(default_factory=list)
    clauses: str = ""


def plain(query: str) -> str:
    return query.replace("STREAMING ", "")


# It never changes, so streams that look rows up in it still equal their queries.
LOOKUP = Table("fixed", [Expr("a", INT), Expr("s", TEXT), Expr("n", DECIMAL)], keyed=True)
VOLATILE_IDENTITY = (
    "CREATE FUNCTION same(x anyelement) RETURNS anyelement VOLATILE LANGUAGE plpgsql"
    " AS 'BEGIN RETURN x; END'"
)


def random_tables(rng: Random) -> list[Table]:
    """Three or four tables, at least one with a primary key and one without."""
    columns = [Expr("a", INT), Expr("b", INT), Expr("s", TEXT), Expr("n", DECIMAL)]
    keyed = [True, False] + [rng.random() < 0.5 for _ in range(rng.randint(1, 2))]
    return [Table(f"t{number}", columns, key) for number, key in enumerate(keyed, 1)]


class ChangeGenerator:
    """Statements that make and change the tables. None of them can fail."""

    def __init__(self, rng: Random, tables: list[Table]) -> None:
        self.rng = rng
        self.tables = tables

    def setup(self) -> list[str]:
        statements = [VOLATILE_IDENTITY]
        for table in [*self.tables, LOOKUP]:
            columns = ["id int PRIMARY KEY"] * table.keyed
            columns += [f"{column.sql} {column.type}" for column in table.columns]
            statements.append(f"CREATE TABLE {table.name} ({', '.join(columns)})")
            if self.rng.random() < 0.5:
                indexed = self.rng.choice(table.columns).sql
                statements.append(f"CREATE INDEX ON {table.name} ({indexed})")
            if self.rng.random() < 0.9:
                statements.append(self.insert(table, self.rng.randint(3, TABLE_ROWS)))
        return statements

    def round(self) -> list[str]:
        """One change, a few transactions, or one transaction over all the tables."""
        rng = self.rng
        kind = rng.random()
        if kind < 0.2:
            return self.change(rng.choice(self.tables))
        if kind < 0.6:
            return [sql for table in rng.choices(self.tables, k=4) for sql in self.change(table)]
        tables = self.tables + rng.choices(self.tables, k=3)
        rng.shuffle(tables)
        return ["BEGIN", *(sql for table in tables for sql in self.change(table)), "COMMIT"]

    def change(self, table: Table) -> list[str]:
        rng = self.rng
        kind = rng.random()
        if kind < 0.05:
            refill = [self.insert(table, rng.randint(2, TABLE_ROWS))] * (rng.random() < 0.7)
            return [f"TRUNCATE {table.name}", *refill]
        if kind < 0.4:
            return [self.insert(table, rng.randint(1, 3))]
        if kind < 0.65:
            return [f"DELETE FROM {table.name} WHERE {self.some_rows(table)}"]
        if kind < 0.7 and table.keyed:
            old, new = rng.sample(range(2 * TABLE_ROWS), 2)
            return [
                f"UPDATE {table.name} SET id = {new} WHERE id = {old}"
                f" AND NOT EXISTS (SELECT FROM {table.name} WHERE id = {new})"
            ]
        columns = rng.sample(table.columns, rng.randint(1, 2))
        settings = ", ".join(f"{column.sql} = {self.value(column)}" for column in columns)
        return [f"UPDATE {table.name} SET {settings} WHERE {self.some_rows(table)}"]

    def insert(self, table: Table, count: int) -> str:
        rows = [", ".join(map(self.value, table.columns)) for _ in range(count)]
        if count > 1 and self.rng.random() < 0.4:
            rows[-1] = rows[0]
        if table.keyed:
            keys = self.rng.sample(range(2 * TABLE_ROWS), count)
            rows = [f"{key}, {row}" for key, row in zip(keys, rows)]
        conflict = " ON CONFLICT DO NOTHING" * table.keyed
        return f"INSERT INTO {table.name} VALUES ({'), ('.join(rows)}){conflict}"

    def some_rows(self, table: Table) -> str:
        column = self.rng.choice(table.all_columns)
        if column.sql == "id":
            return f"id % 5 = {self.rng.randrange(5)}"
        return f"{column.sql} IS NOT DISTINCT FROM {self.value(column)}"

    def value(self, column: Expr) -> str:
        return self.rng.choice([*VALUES[column.type], "NULL"])


class QueryGenerator:
    """Queries over STREAMING tables. Some also have lookups and volatile calls.

    `depth` is how many more levels may nest. `outer` holds the columns of enclosing queries.
    """

    def __init__(self, rng: Random, tables: list[Table]) -> None:
        self.rng = rng
        self.tables = tables
        self.names = 0
        self.references = 0
        self.budget = 0
        self.unsteadiness = 0.0
        # The aliases of the FROM items whose whole rows can be referred to.
        self.whole_rows: set[str] = set()
        # The CTEs in scope, each with the number of table references it expands to.
        self.ctes: list[tuple[Relation, int]] = []

    def query(self) -> str:
        while True:
            self.names = self.references = 0
            self.whole_rows.clear()
            self.budget = self.rng.choice([2, 3, 3, 4, 4, 5, 6, 8])
            depth = self.rng.choice([1, 2, 2, MAX_DEPTH, MAX_DEPTH])
            self.unsteadiness = self.rng.choice([0, 0, 0.25])
            query = self.subquery(depth, [], self.some_types())
            if self.references <= MAX_REFERENCES and "STREAMING" in query.sql:
                return query.sql

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def may_nest(self, depth: int, probability: float) -> bool:
        return depth > 0 and self.references < self.budget and self.chance(probability)

    def name(self, prefix: str) -> str:
        self.names += 1
        return f"{prefix}{self.names}"

    def some_types(self) -> list[str]:
        return [INT, *self.rng.choices(TYPES, k=self.rng.randint(0, 3))]

    def some(self, scope: Scope, least: int, most: int) -> Scope:
        return self.rng.sample(scope, min(len(scope), self.rng.randint(least, most)))

    def ordering(self, keys: Sequence[str]) -> str:
        return ", ".join(key + self.rng.choice(DIRECTIONS) for key in keys)

    # Queries

    def subquery(self, depth: int, outer: Scope, types: Sequence[str]) -> Relation:
        """A query whose columns c1, c2, ... have the given types."""
        if self.may_nest(depth, 0.08):
            return self.with_cte(depth, outer, types)
        if self.may_nest(depth, 0.14):
            query = self.set_operation(depth, outer, types)
        else:
            query = self.select(depth, outer, types)
        if types[0] == INT and "STREAMING" in query.sql and self.chance(0.05):
            return self.over_sorted(query)
        if "ORDER BY c" not in query.sql.rpartition(")")[2] and self.chance(0.12):
            limit = self.rng.choice(["LIMIT 1", "LIMIT 3", "LIMIT 2 OFFSET 1", "OFFSET 2"])
            order = self.ordering([c.sql for c in self.rng.sample(query.columns, len(types))])
            return Relation(f"{query.sql} ORDER BY {order} {limit}", query.columns, query.rows)
        return query

    def with_cte(self, depth: int, outer: Scope, types: Sequence[str]) -> Relation:
        name, before = self.name("w"), self.references
        cte = self.subquery(depth - 1, [], self.some_types())
        self.ctes.append((Relation(name, cte.columns, cte.rows), self.references - before))
        self.references = before
        body = self.select(depth, outer, types, first=self.read_cte(*self.ctes[-1]))
        self.ctes.pop()
        hint = self.rng.choice(["", "", "MATERIALIZED ", "NOT MATERIALIZED "])
        return Relation(f"WITH {name} AS {hint}({cte.sql}) {body.sql}", body.columns, body.rows)

    def set_operation(self, depth: int, outer: Scope, types: Sequence[str]) -> Relation:
        left, right = (self.subquery(depth - 1, outer, types) for _ in range(2))
        operator = self.rng.choice(["UNION", "INTERSECT", "EXCEPT"]) + " ALL" * self.chance(0.5)
        # PostgreSQL may swap the sides of INTERSECT, and then shows the right one's digits.
        if not operator.startswith("UNION") and self.chance(0.5) and "EXCEPT" in operator:
            right = self.respelled(right)
        sql = f"({left.sql}) {operator} ({right.sql})"
        return Relation(sql, left.columns, left.rows + right.rows)

    def respelled(self, query: Relation) -> Relation:
        """The same rows, with one more digit in each decimal."""
        targets = ", ".join(f"{c.sql}{' * 1.0' * (c.type == DECIMAL)}" for c in query.columns)
        sql = f"SELECT {targets} FROM ({query.sql}) AS {self.name('r')}"
        return Relation(sql, query.columns, query.rows)

    def over_sorted(self, query: Relation) -> Relation:
        """A query that relies on the order of a sorted one. It replaces c1, which is an integer."""
        order = self.ordering([c.sql for c in self.rng.sample(query.columns, len(query.columns))])
        first, clauses = self.rng.choice([
            ("row_number() OVER () + rank() OVER ()", ""),
            ("lag(c1) OVER () + count(*) OVER ()", " LIMIT 3"),
            ("generate_series(c1 % 4, 1, -1)", " LIMIT 4"),
            ("generate_series(1, 3)", " LIMIT 4 OFFSET 1"),
        ])
        targets = ", ".join([f"{first} AS c1", *(c.sql for c in query.columns[1:])])
        rows = f"SELECT * FROM ({query.sql}) AS {self.name('r')} ORDER BY {order}"
        inner = f"SELECT {targets} FROM ({rows}) AS {self.name('r')}{clauses}"
        return Relation(f"SELECT * FROM ({inner}) AS {self.name('r')}", query.columns, query.rows)

    def select(
        self, depth: int, outer: Scope, types: Sequence[str],
        first: Relation | None = None, one_row: bool = False,
    ) -> Relation:
        source = self.joins(depth, outer, first)
        conditions = []
        if outer and self.chance(0.75):
            conditions.append(self.link(source.columns, outer))
        if self.may_nest(depth, 0.35):
            conditions.append(self.subquery_condition(source.columns + outer, depth))
        if self.chance(0.25):
            conditions.append(self.condition(source.columns, depth))

        block = Block(source, outer, depth, types, source.rows)
        if one_row:
            self.ungrouped(block)
        else:
            shapes = [self.projected, self.grouped, self.ungrouped, self.windowed]
            self.rng.choices(shapes, [10, 5, 1, 3])[0](block)

        columns = [Expr(f"c{number}", kind) for number, kind in enumerate(types, 1)]
        targets = ", ".join(f"{t.sql} AS {c.sql}" for t, c in zip(block.targets, columns))
        where = f" WHERE {' AND '.join(conditions)}" if conditions else ""
        distinct = order = ""
        if self.chance(0.08):
            distinct = "DISTINCT "
        elif len({target.sql for target in block.targets}) == len(types) > 1 and self.chance(0.1):
            keys = [column.sql for column in self.rng.sample(columns, len(columns))]
            distinct = f"DISTINCT ON ({', '.join(keys[:self.rng.randrange(1, len(keys))])}) "
            order = f" ORDER BY {self.ordering(keys)}"
        sql = f"SELECT {distinct}{targets} FROM {source.sql}{where}{block.clauses}{order}"
        return Relation(sql, columns, block.rows)

    def projected(self, block: Block) -> None:
        scope = block.source.columns + self.some(block.outer, 0, 1)
        block.targets = [self.target(scope, kind, block.depth) for kind in block.types]
        row = self.whole_row(block.source.columns)
        if row and block.types[-1] != DECIMAL:
            calls = [f"{row}::text", f"to_jsonb({row})::text"]
            if block.types[-1] == INT:
                calls = [f"({row} IS NULL)::int", f"({row} IS NOT NULL)::int", f"num_nulls({row})"]
            block.targets[-1] = Expr(self.rng.choice(calls), block.types[-1])

    def ungrouped(self, block: Block) -> None:
        block.targets = [self.aggregate(block.source.columns, kind) for kind in block.types]
        block.rows = 1
        if self.chance(0.1):
            block.clauses = f" HAVING {self.having(block, [])}"

    def grouped(self, block: Block) -> None:
        rng, scope = self.rng, block.source.columns
        keys = columns = self.some(scope, 1, 2)
        if self.chance(0.15):
            computed = f"({self.column(scope, INT).sql} % 2)"
            columns = keys[1:]
            keys = [Expr(computed, INT), *columns]
        listed = ", ".join(key.sql for key in keys)
        grouping = listed
        has_sets = self.chance(0.25)
        if has_sets:
            grouping = rng.choice([
                f"ROLLUP ({listed})", f"CUBE ({listed})",
                f"GROUPING SETS (({listed}), ({keys[-1].sql}))", f"GROUPING SETS ({listed}, ())",
            ])
        block.clauses = f" GROUP BY {grouping}"
        if self.chance(0.3):
            block.clauses += f" HAVING {self.having(block, columns)}"
        block.rows = min(block.rows, 5 ** len(keys)) * (2 if has_sets else 1)

        unshown = list(keys)
        for kind in block.types:
            key = next((key for key in unshown if key.type == kind), None)
            if key and self.chance(0.7):
                unshown.remove(key)
                block.targets.append(key)
            elif kind == INT and has_sets and self.chance(0.4):
                block.targets.append(Expr(f"GROUPING({listed})", INT))
            elif kind == INT and self.chance(0.08):
                order = self.ordering([self.aggregate(scope, INT).sql])
                block.targets.append(Expr(f"rank() OVER (ORDER BY {order})", INT))
            elif self.may_nest(block.depth, 0.08):
                block.targets.append(self.scalar_subquery(columns, kind, block.depth))
            else:
                block.targets.append(self.aggregate(scope, kind))

    def having(self, block: Block, grouped_columns: Scope) -> str:
        left = self.aggregate(block.source.columns, self.rng.choice([INT, INT, DECIMAL]))
        if self.may_nest(block.depth, 0.5):
            return self.subquery_condition(grouped_columns, block.depth, left)
        return f"{left.sql} {self.rng.choice(COMPARISONS)} {self.constant(left.type).sql}"

    def windowed(self, block: Block) -> None:
        """The windows that tell peers apart differ only in their frames, so they see one order."""
        scope = self.some(block.source.columns, 2, 4)
        total = self.window(scope, scope)
        sure = self.rng.randrange(len(block.types))
        for position, kind in enumerate(block.types):
            if position != sure and self.chance(0.7):
                block.targets.append(self.column(scope, kind))
                continue
            if kind == INT and self.chance(0.1):
                block.targets.append(self.zero_by_ties(scope))
                continue
            value = self.column(scope, kind).sql
            calls = [f"min({value})", f"max({value})"] + [f"sum({value})"] * (kind != TEXT)
            if self.chance(0.6):
                window = total + self.rng.choice(ROW_FRAMES)
                calls += [
                    f"lag({value})", f"lead({value})", f"first_value({value})",
                    f"lag({value}, 2, {self.column(scope, kind).sql})", f"last_value({value})",
                ]
                calls += (["row_number()"] * 4 + ["ntile(2)"]) * (kind == INT)
            else:
                order = self.some(scope, 0, 2)
                has_distance = len(order) == 1 and order[0].type != TEXT
                frame = self.rng.choice(PEER_FRAMES + RANGE_FRAMES * (2 * has_distance))
                window = self.window(scope, order) + frame * bool(order)
                calls += ["rank()", "dense_rank()", "count(*)"] * (kind == INT)
            block.targets.append(Expr(f"{self.rng.choice(calls)} OVER ({window.strip()})", kind))

    def zero_by_ties(self, scope: Scope) -> Expr:
        """0 for each row, provided that two windows with many ties see them in the same order."""
        window = self.window(scope, self.some(scope, 1, 1)).strip()
        count = f"count(*) OVER ({window} ROWS 2 PRECEDING)"
        return Expr(f"({count} - least(row_number() OVER ({window}), 3))", INT)

    def window(self, scope: Scope, order: Scope) -> str:
        partition = f"PARTITION BY {self.rng.choice(scope).sql}" * self.chance(0.7)
        return partition + f" ORDER BY {self.ordering([key.sql for key in order])}" * bool(order)

    # FROM

    def joins(self, depth: int, outer: Scope, first: Relation | None = None) -> Relation:
        left = first or self.from_item(depth, outer)
        while self.references < self.budget and self.chance(0.45):
            left = self.join(left, depth, outer)
        return left

    def join(self, left: Relation, depth: int, outer: Scope) -> Relation:
        lateral = self.may_nest(depth, 0.15)
        if lateral:
            kind = self.rng.choice(["INNER", "LEFT", "LEFT", "CROSS"])
            right = self.derived_table(depth, left.columns + outer, "LATERAL ")
        else:
            kind = self.rng.choices(["INNER", "LEFT", "RIGHT", "FULL", "CROSS"], [4, 5, 2, 3, 1])[0]
            right = self.from_item(depth, outer)
            if self.references < self.budget and self.chance(0.12):
                right = self.join(right, depth, outer)
                right = Relation(f"({right.sql})", right.columns, right.rows)

        columns, rows = left.columns + right.columns, left.rows * right.rows
        if kind == "CROSS":
            if rows <= LARGE_JOIN:
                return Relation(f"{left.sql} CROSS JOIN {right.sql}", columns, rows)
            kind = "INNER"
        if kind == "FULL" or rows > LARGE_JOIN or self.chance(0.6):
            on, rows = self.link(left.columns, right.columns, "="), rows / 4
        elif lateral and self.chance(0.7):
            on = "true"
        else:
            on = self.link(left.columns, right.columns)
            if self.chance(0.25):
                on = f"({on} OR {self.condition(columns, depth)})"
        if self.may_nest(depth, 0.08):
            on += f" AND {self.subquery_condition(columns, depth)}"
        elif self.chance(0.25):
            on += f" AND {self.condition(columns + outer, depth)}"
        sql = f"{left.sql} {kind} JOIN {right.sql} ON {on}"
        return Relation(sql, columns, max(rows, left.rows, right.rows))

    def from_item(self, depth: int, outer: Scope) -> Relation:
        if self.ctes and self.chance(0.3):
            return self.read_cte(*self.rng.choice(self.ctes))
        if self.may_nest(depth, 0.3):
            return self.derived_table(depth, outer if self.chance(0.3) else [])
        self.references += 1
        if self.chance(self.unsteadiness):
            return self.aliased(LOOKUP.name, LOOKUP.all_columns, TABLE_ROWS)
        if self.may_nest(depth, 0.03):
            return self.subquery_arguments(depth, outer)
        table = self.rng.choice(self.tables)
        item = self.aliased(f"STREAMING {table.name}", table.all_columns, TABLE_ROWS)
        self.whole_rows.add(item.columns[0].sql.partition(".")[0])
        return item

    def subquery_arguments(self, depth: int, outer: Scope) -> Relation:
        """VALUES or a function, with a subquery in it."""
        value = self.scalar_subquery(outer, INT, depth).sql
        sql = self.rng.choice([f"(VALUES (1), ({value}))", f"generate_series(1, {value} % 4)"])
        alias = self.name("r")
        return Relation(f"{sql} AS {alias} (c1)", [Expr(f"{alias}.c1", INT)], 3)

    def read_cte(self, cte: Relation, references: int) -> Relation:
        self.references += references
        return self.aliased(cte.sql, cte.columns, cte.rows)

    def derived_table(self, depth: int, outer: Scope, prefix: str = "") -> Relation:
        query = self.subquery(depth - 1, outer, self.some_types())
        return self.aliased(f"{prefix}({query.sql})", query.columns, query.rows)

    def aliased(self, sql: str, columns: Scope, rows: float) -> Relation:
        alias = self.name("r")
        qualified = [Expr(f"{alias}.{column.sql}", column.type) for column in columns]
        return Relation(f"{sql} AS {alias}", qualified, rows)

    # Conditions

    def link(self, left: Scope, right: Scope, operator: str = "") -> str:
        """A comparison of a column from each side, if they have a type in common."""
        pairs = [(a, b) for a in left for b in right if (a.type == TEXT) == (b.type == TEXT)]
        if not pairs:
            return self.condition(left, 0)
        a, b = self.rng.choices(pairs, [6 if a.type == b.type else 1 for a, b in pairs])[0]
        operator = operator or self.rng.choice([*COMPARISONS, "=", "=", "IS NOT DISTINCT FROM"])
        offset = " + 1" * (b.type == INT and self.chance(0.1))
        return f"{a.sql} {operator} {b.sql}{offset}"

    def condition(self, scope: Scope, depth: int) -> str:
        rng = self.rng
        if self.may_nest(depth, 0.2):
            return self.subquery_condition(scope, depth)
        if self.chance(0.2):
            first, second = self.condition(scope, depth), self.condition(scope, depth)
            return rng.choice([f"({first} OR {second})", f"NOT ({first} AND {second})"])
        column = rng.choice(scope)
        if self.chance(0.2):
            return f"{column.sql} {rng.choice(['IS NULL', 'IS NOT NULL', 'IS NOT NULL'])}"
        if self.chance(0.1):
            return f"{column.sql} IN ({', '.join(rng.sample(VALUES[column.type], 2))})"
        others = [other for other in scope if other != column and self.chance(0.4)]
        operator = rng.choice([*COMPARISONS, "IS DISTINCT FROM"])
        return f"{column.sql} {operator} {self.expression(others, column.type).sql}"

    def subquery_condition(self, scope: Scope, depth: int, left: Expr | None = None) -> str:
        rng = self.rng
        left = left or (rng.choice(scope) if scope else self.constant(INT))
        outer = scope if self.chance(0.6) else []
        kind = rng.choices(["exists", "in", "row in", "quantified", "scalar"], [6, 6, 1, 3, 4])[0]
        negation = "NOT " * self.chance(0.4)
        if kind == "exists":
            query = self.subquery(depth - 1, scope if self.chance(0.9) else [], [INT])
            test = f"{negation}EXISTS ({query.sql})"
        elif kind == "in":
            test = f"{left.sql} {negation}IN ({self.subquery(depth - 1, outer, [left.type]).sql})"
        elif kind == "row in":
            second = self.column(scope, rng.choice(TYPES))
            query = self.subquery(depth - 1, outer, [left.type, second.type])
            test = f"({left.sql}, {second.sql}) {negation}IN ({query.sql})"
        elif kind == "quantified":
            query = self.subquery(depth - 1, outer, [left.type])
            operator = f"{rng.choice(COMPARISONS)} {rng.choice(['ANY', 'ALL'])}"
            test = f"{left.sql} {operator} ({query.sql})"
        else:
            right = self.scalar_subquery(scope, left.type, depth)
            test = f"{left.sql} {rng.choice(COMPARISONS)} {right.sql}"
        if scope and self.chance(0.15):
            return f"({test} OR {self.condition(scope, 0)})"
        if self.chance(0.08):
            return f"({test}) {rng.choice(['IS NOT TRUE', 'IS NOT FALSE', 'IS NULL'])}"
        return test

    # Values

    def constant(self, kind: str) -> Expr:
        return Expr(self.rng.choice(VALUES[kind]) + "::text" * (kind == TEXT), kind)

    def column(self, scope: Scope, kind: str) -> Expr:
        """A column of this type, else an integer column cast to it, else a constant."""
        if fitting := [column for column in scope if column.type == kind]:
            return self.rng.choice(fitting)
        if integers := [column for column in scope if column.type == INT]:
            cast = "{}::text" if kind == TEXT else "({} + 0.00)"
            return Expr(cast.format(self.rng.choice(integers).sql), kind)
        return self.constant(kind)

    def whole_row(self, scope: Scope) -> str:
        """Now and then, the alias of a STREAMING table in the scope; otherwise nothing."""
        aliases = sorted({column.sql.partition(".")[0] for column in scope} & self.whole_rows)
        return self.rng.choice(aliases) if aliases and self.chance(0.1) else ""

    def expression(self, scope: Scope, kind: str) -> Expr:
        if self.chance(self.unsteadiness / 3):
            return Expr(f"same({self.column(scope, kind).sql})", kind)
        if not scope or self.chance(0.75):
            return self.column(scope, kind)
        a, b = self.column(scope, kind).sql, self.column(scope, kind).sql
        constant = self.constant(kind).sql
        return Expr(self.rng.choice([
            f"coalesce({a}, {constant})", f"coalesce({a}, {b})", f"nullif({a}, {constant})",
            f"greatest({a}, {b})", f"({a} || {b})" if kind == TEXT else f"({a} + {b})",
            f"CASE WHEN {self.condition(scope, 0)} THEN {a} ELSE {constant} END",
        ]), kind)

    def target(self, scope: Scope, kind: str, depth: int) -> Expr:
        if self.may_nest(depth, 0.12):
            if kind == INT and self.chance(0.5):
                return Expr(f"({self.subquery_condition(scope, depth)})::int", INT)
            return self.scalar_subquery(scope, kind, depth)
        return self.constant(kind) if self.chance(0.04) else self.expression(scope, kind)

    def scalar_subquery(self, scope: Scope, kind: str, depth: int) -> Expr:
        """At most one row: by an aggregate, by a primary key or by LIMIT."""
        outer = scope if self.chance(0.7) else []
        if self.chance(0.6):
            sql = self.select(depth - 1, outer, [kind], one_row=True).sql
        elif self.chance(0.4):
            self.references += 1
            table = self.rng.choice([table for table in self.tables if table.keyed])
            source = self.aliased(f"STREAMING {table.name}", table.all_columns, 1)
            sql = (
                f"SELECT {self.expression(source.columns, kind).sql} FROM {source.sql}"
                f" WHERE {source.columns[0].sql} = {self.column(outer, INT).sql}"
            )
        else:
            query = self.select(depth - 1, outer, [kind])
            sql = f"{query.sql} ORDER BY {self.ordering(['c1'])} LIMIT 1"
        return Expr(f"({sql})", kind)

    def aggregate(self, scope: Scope, kind: str) -> Expr:
        """The scope holds no outer columns, which would move the aggregate to an outer query."""
        rng = self.rng
        distinct = "DISTINCT " * self.chance(0.2)
        only = f" FILTER (WHERE {self.condition(scope, 0)})" * self.chance(0.2)
        value = self.expression(scope, kind).sql
        number = self.expression(scope, rng.choice([INT, DECIMAL])).sql
        anything = rng.choice(scope).sql
        row = self.whole_row(scope)
        if row and kind == INT:
            return Expr(f"count({distinct}{row}.*){only}", kind)
        if row and kind == TEXT:
            return Expr(f"(jsonb_agg({row} ORDER BY {row}::text){only})::text", kind)
        calls = [f"{name}({distinct}{value}){only}" for name in ("min", "max")]
        fraction = rng.choice(["0", "0.25", "0.5", "0.9", "1"])
        direction = rng.choice(DIRECTIONS)
        calls.append(
            f"percentile_disc({fraction}) WITHIN GROUP (ORDER BY {value}{direction}){only}"
        )
        if kind == INT:
            other = f" FILTER (WHERE {self.condition(scope, 0)})"
            calls += [
                f"(count(DISTINCT {value}){only} * 10 + sum(DISTINCT {value}){other})",
                f"count(DISTINCT ({value}, {anything})){only}",
                f"count(*){only}", f"count(*){only}", f"count({distinct}{anything}){only}",
                f"sum({distinct}{value}){only}", f"sum({distinct}{value}){only}",
                f"({rng.choice(['bool_or', 'bool_and'])}({self.condition(scope, 0)}){only})::int",
            ]
        elif kind == DECIMAL:
            calls += [
                f"sum({distinct}{value}){only}", f"round(avg({distinct}{number}){only}, 2)",
                f"round(stddev({distinct}{number}){only}, 2)",
            ]
        else:
            statistic = rng.choice(["avg", "avg", "stddev", "stddev_pop", "variance"])
            first = [] if distinct else [key.sql for key in self.some(scope, 0, 1)]
            text = self.column(scope, TEXT).sql
            calls += [
                f"({statistic}({distinct}{number}){only})::text",
                f"(percentile_cont(ARRAY[{fraction}, 0.3])"
                f" WITHIN GROUP (ORDER BY {number}{direction}){only})::text",
                f"string_agg({distinct}{text}, ',' ORDER BY {self.ordering([*first, text])}){only}",
                f"(array_agg({distinct}{anything}"
                f" ORDER BY {self.ordering([*first, anything])}){only})::text",
            ]
        return Expr(rng.choice(calls), kind)
