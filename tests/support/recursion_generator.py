"""Random queries with recursive CTEs. QueryGenerator's rules for valid queries hold here too.

The tables have so few different values that their links are full of cycles. A recursion ends all
the same: under UNION because its values are cut down to a few, and else because it counts its hops.
"""

import re
from collections.abc import Sequence

from support.query_generator import DECIMAL, INT, TEXT, Expr, QueryGenerator, Relation, Scope

FEW_VALUES = {INT: "({} % 4)::int", TEXT: "left({}, 2)", DECIMAL: "({} % 2)::numeric(6,2)"}
ROWS = 15


class RecursionGenerator(QueryGenerator):
    def query(self) -> str:
        while "RECURSIVE" not in (query := super().query()):
            pass
        return query

    def subquery(self, depth: int, outer: Scope, types: Sequence[str]) -> Relation:
        if self.may_nest(depth, 0.2):
            return self.with_recursion(depth, outer, types)
        return super().subquery(depth, outer, types)

    def with_recursion(self, depth: int, outer: Scope, types: Sequence[str]) -> Relation:
        name, before = self.name("w"), self.references
        kinds = self.some_types()[:3]
        columns = [Expr(f"c{number}", kind) for number, kind in enumerate(kinds, 1)]
        base = self.cut_down(self.subquery(depth - 1, outer * self.chance(0.7), kinds))
        seen = outer * self.chance(0.3)
        if self.chance(0.6):
            body = f"{base} UNION {self.any_step(Relation(name, columns, ROWS), depth, seen)}"
        else:
            hop = self.hop(Relation(name, [*columns, Expr("hops", INT)], ROWS), depth, seen)
            body = f"SELECT *, 0 AS hops FROM ({base}) AS b UNION {'ALL ' * self.chance(0.8)}{hop}"
            columns.append(Expr("hops", INT))

        self.ctes.append((Relation(name, columns, ROWS), self.references - before))
        self.references = before
        query = self.select(depth - 1, outer, types, first=self.read_cte(*self.ctes[-1]))
        self.ctes.pop()
        return Relation(f"WITH RECURSIVE {name} AS ({body}) {query.sql}", query.columns, query.rows)

    def cut_down(self, query: Relation) -> str:
        values = ", ".join(f"{FEW_VALUES[c.type].format(c.sql)} AS {c.sql}" for c in query.columns)
        return f"SELECT {values} FROM ({query.sql}) AS {self.name('r')}"

    def any_step(self, working: Relation, depth: int, outer: Scope) -> str:
        """Any SELECT over the working table. Behind a CTE, that can be read anywhere and often."""
        kinds = [column.type for column in working.columns]
        self.budget += 1
        if self.chance(0.25):
            last = Relation(self.name("w"), working.columns, working.rows)
            self.ctes.append((last, 0))
            step = self.select(depth - 1, outer, kinds, first=self.read_cte(last, 0))
            self.ctes.pop()
            return f"(WITH {last.sql} AS (TABLE {working.sql}) {self.cut_down(step)})"

        references = self.references
        while True:
            self.references = references
            first = self.aliased(f"(TABLE {working.sql})", working.columns, working.rows)
            step = self.select(depth - 1, outer, kinds, first=self.join(first, depth - 1, outer))
            if not re.search("(RIGHT|FULL) JOIN", step.sql):
                return self.cut_down(step)

    def hop(self, working: Relation, depth: int, outer: Scope) -> str:
        """A step along the links of a table or subquery, of which there are at most three."""
        last = self.aliased(working.sql, working.columns, working.rows)
        *columns, hops = last.columns
        if self.may_nest(depth, 0.25):
            links = self.derived_table(depth, columns + outer, "LATERAL ")
        else:
            links = self.from_item(depth - 1, outer)
        scope = columns + links.columns
        values = [
            FEW_VALUES[c.type].format(self.target(scope, c.type, depth - 1).sql) for c in columns
        ]
        conditions = [f"{hops.sql} < {self.rng.choice([1, 2, 3])}"]
        conditions += [self.condition(scope + outer, depth - 1)] * self.chance(0.3)
        return (
            f"SELECT {'DISTINCT ' * self.chance(0.2)}{', '.join(values)}, {hops.sql} + 1"
            f" FROM {last.sql} {self.rng.choice(['JOIN', 'JOIN', 'LEFT JOIN'])} {links.sql}"
            f" ON {self.link(columns, links.columns, '=')} WHERE {' AND '.join(conditions)}"
        )
