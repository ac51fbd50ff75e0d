"""Random queries of the shapes that joins and subqueries treat specially.

QueryGenerator makes these too seldom, or not at all. Its rules for valid queries hold here too.
"""

from support.query_generator import DECIMAL, INT, TEXT, QueryGenerator, Relation, Scope

INEQUALITIES = ["<", "<=", ">", ">="]


class JoinGenerator(QueryGenerator):
    def query(self) -> str:
        self.names = self.references = self.budget = 0
        self.unsteadiness = 0
        shapes = [self.wide_join, self.many_subqueries, self.band_join, self.nearest_rows]
        return self.rng.choice(shapes)()

    def table(self) -> Relation:
        return self.from_item(0, [])

    def finish(self, targets: list[str], rest: str) -> str:
        listed = ", ".join(f"{target} AS c{number}" for number, target in enumerate(targets, 1))
        if self.chance(0.7):
            return f"SELECT {listed} {rest}"
        return f"SELECT c1, count(*) FROM (SELECT {listed} {rest}) AS ungrouped GROUP BY c1"

    def shown(self, scope: Scope) -> list[str]:
        return [column.sql for column in self.some(scope, 1, 3)]

    def equijoin(self, count: int) -> Relation:
        """An inner join of so many tables. Most links are between like columns, so rows match."""
        first = self.table()
        sql, columns = first.sql, first.columns
        for _ in range(count - 1):
            right = self.table()
            key = self.rng.choice(right.columns)
            alike = [c for c in columns if c.sql.partition(".")[2] == key.sql.partition(".")[2]]
            if alike and self.chance(0.85):
                on = f"{self.rng.choice(alike).sql} = {key.sql}"
            else:
                on = self.link(columns, right.columns, "=")
            sql, columns = f"{sql} JOIN {right.sql} ON {on}", columns + right.columns
        return Relation(sql, columns, first.rows)

    def wide_join(self) -> str:
        source = self.equijoin(self.rng.randint(3, 8))
        conditions = [self.condition(source.columns, 0)] * self.chance(0.3)
        conditions += [self.subquery_condition(source.columns, 1)] * self.chance(0.4)
        where = f" WHERE {' AND '.join(conditions)}" * bool(conditions)
        return self.finish(self.shown(source.columns), f"FROM {source.sql}{where}")

    def many_subqueries(self) -> str:
        source = self.equijoin(self.rng.choice([1, 1, 2, 3]))
        scope = source.columns
        targets = self.shown(scope) * self.chance(0.9)
        for _ in range(self.rng.randint(2, 6)):
            value = self.scalar_subquery(scope, self.rng.choice([INT, INT, DECIMAL, TEXT]), 1)
            if self.chance(0.25):
                targets.append(f"({self.subquery_condition(scope, 1, value)})")
            else:
                targets.append(value.sql)
        where = f" WHERE {self.subquery_condition(scope, 1)}" * self.chance(0.4)
        return self.finish(targets, f"FROM {source.sql}{where}")

    def shifted(self, value: str, kind: str) -> str:
        amount = self.rng.choice(["0", "1", "2", "-1"] + ["0.75"] * (kind == DECIMAL))
        sums = [f"{value} + {amount}", f"{value} - {amount}", f"{amount} + {value}"]
        return self.rng.choice(sums)

    def band_join(self) -> str:
        left, right = self.table(), self.table()
        kind = self.rng.choice([INT, INT, DECIMAL])
        a, b = self.column(left.columns, kind).sql, self.column(right.columns, kind).sql
        if self.chance(0.5):
            on = f"{b} BETWEEN {self.shifted(a, kind)} AND {self.shifted(a, kind)}"
        else:
            on = " AND ".join(
                f"{self.rng.choice([a, self.shifted(a, kind)])} {self.rng.choice(INEQUALITIES)}"
                f" {self.rng.choice([b, self.shifted(b, kind)])}" for _ in range(2)
            )
        if self.chance(0.4):
            on += f" AND {self.link(left.columns, right.columns, '=')}"
        join = self.rng.choice(["JOIN", "JOIN", "LEFT JOIN"])
        scope = left.columns + right.columns
        return self.finish(self.shown(scope), f"FROM {left.sql} {join} {right.sql} ON {on}")

    def nearest_rows(self) -> str:
        """A subquery with an inequality to its outer row, of which only the first rows count."""
        rng = self.rng
        outer, inner = self.equijoin(rng.choice([1, 1, 2])), self.equijoin(rng.choice([1, 1, 2]))
        kind = rng.choice([INT, INT, INT, DECIMAL, TEXT])
        value, bound = self.column(inner.columns, kind).sql, self.column(outer.columns, kind).sql
        operator = rng.choice(INEQUALITIES)
        is_below = operator.startswith("<")
        mirrored = operator.translate(str.maketrans("<>", "><"))
        conditions = [rng.choice([f"{value} {operator} {bound}", f"{bound} {mirrored} {value}"])]
        conditions += [self.link(inner.columns, outer.columns, "=")] * self.chance(0.6)
        conditions += [self.condition(inner.columns, 0)] * self.chance(0.25)
        conditions += [self.link(inner.columns, outer.columns)] * self.chance(0.1)
        if kind != TEXT and self.chance(0.2):
            conditions.append(f"{value} {mirrored} {self.shifted(bound, kind)}")
        rng.shuffle(conditions)
        rows = f"FROM {inner.sql} WHERE {' AND '.join(conditions)}"

        # One in ten asks for the furthest rows instead.
        is_descending = is_below == self.chance(0.9)
        other = rng.choice(inner.columns).sql
        order = f"ORDER BY {value}{' DESC' * is_descending}, {self.ordering([other])}"
        limit = rng.choice([
            "LIMIT 1", "LIMIT 1", "LIMIT 2", "LIMIT 2 OFFSET 1", "FETCH FIRST 2 ROWS WITH TIES",
        ])
        targets = self.shown(outer.columns)
        if self.chance(0.5):
            join = rng.choice(["JOIN", "LEFT JOIN"])
            extra = f", {rng.choice(outer.columns).sql} AS z" * self.chance(0.15)
            lateral = f"(SELECT {value} AS x, {other} AS y{extra} {rows} {order} {limit}) AS n"
            rest = f"FROM {outer.sql} {join} LATERAL {lateral} ON true"
            return self.finish([*targets, "n.x", "n.y"], rest)
        keys = [self.link(inner.columns, outer.columns, "=")] * self.chance(0.7)
        differing = f"FROM {inner.sql} WHERE {' AND '.join([f'{value} <> {bound}', *keys])}"
        subquery = rng.choice([
            f"(SELECT {other} {rows} {order} LIMIT 1)",
            f"(SELECT {'max' if is_descending else 'min'}({value}) {rows})",
            f"ARRAY(SELECT {other} {rows} {order} LIMIT 2)",
            f"EXISTS (SELECT {rows})",
            f"NOT EXISTS (SELECT {differing})",
        ])
        return self.finish([*targets, subquery], f"FROM {outer.sql}")
