"""Seeded random queries that compare their rows with the clock, and changes that move it.

Each integer stands for a time: 0 is midnight on the day on which summer time begins, and each
step is an hour, or a day. All uses of the clock are followed, so a stream equals its query at once.
"""

from datetime import UTC, datetime, timedelta

from support.query_generator import (
    COMPARISONS, INT, TABLE_ROWS, ChangeGenerator, QueryGenerator, Relation, Scope,
)
from support.recursion_generator import RecursionGenerator

ZERO = datetime(2030, 3, 30, 23, tzinfo=UTC)
STEPS = [timedelta(microseconds=1), *(timedelta(minutes=m) for m in (30, 60, 60, 120, 22 * 60))]
NOW = "current_setting('streamext.test_clock')::timestamptz"


def at_test_clock(query: str) -> str:
    return query.replace("current_date", "now()::date").replace("now()", NOW)


def set_clock(moment: datetime) -> list[str]:
    """Streams go by the database's setting, and at_test_clock() by the session's."""
    setting = f"SET streamext.test_clock = '{moment.isoformat()}'"
    alter = f"format($$ALTER DATABASE %I {setting}$$, current_database())"
    return [f"DO $do$ BEGIN EXECUTE {alter}; END $do$", setting]


class ClockChanges(ChangeGenerator):
    """Most rounds have a tick: alone, before the changes or after them."""

    def setup(self) -> list[str]:
        self.now = ZERO - timedelta(hours=self.rng.choice([0, 1, 2]))
        return ["SET timezone = 'Europe/Berlin'", *set_clock(self.now), *super().setup()]

    def round(self) -> list[str]:
        changes = super().round() * (self.rng.random() < 0.7)
        if changes and self.rng.random() < 0.2:
            return changes
        self.now += self.rng.choice(STEPS)
        return self.rng.choice([set_clock(self.now) + changes, changes + set_clock(self.now)])


class ClockGenerator(QueryGenerator):
    def query(self) -> str:
        while True:
            query = super().query()
            if at_test_clock(query) != query:
                return query

    def condition(self, scope: Scope, depth: int) -> str:
        integers = [column.sql for column in scope if column.type == INT]
        if not integers or self.chance(0.3):
            return super().condition(scope, depth)
        return self.comparison(self.rng.choice(integers), self.rng.choice(integers))

    def comparison(self, a: str, b: str) -> str:
        operator = self.rng.choice(COMPARISONS)
        span = self.rng.choice(["'0'", "'1 hour'", "'90 min'", "'1 day'"]) + "::interval"
        return self.rng.choice([
            f"{time(a)} {operator} now()",
            f"now() - {span} {operator} {time(a)}",
            f"{time(a)} BETWEEN now() - {span} AND now() + interval '1 hour'",
            f"{time(a)} {operator} date_trunc('hour', now())",
            f"now() - {time(a)} {operator} {span}",
            f"{time(a)} - now() {operator} {b} * interval '1 hour'",
            f"extract(epoch FROM now() - {time(a)}) {operator} 3600",
            f"{day(a)} {operator} current_date",
            f"current_date - {day(a)} {operator} {b}",
            f"{a} {operator} extract(hour FROM now())",
            f"tstzrange({time(a)}, {time(a)} + {span}) @> now()",
            f"{day(a)} IN (current_date, current_date + 2)",
        ])

    def from_item(self, depth: int, outer: Scope) -> Relation:
        """No lookups: a clock in one is read with it, and not followed."""
        unsteadiness, self.unsteadiness = self.unsteadiness, 0
        item = self.by_way_of_subquery() if self.chance(0.15) else super().from_item(depth, outer)
        self.unsteadiness = unsteadiness
        return item

    def by_way_of_subquery(self) -> Relation:
        self.references += 1
        table = self.rng.choice(self.tables)
        rows, operator = f"STREAMING {table.name}", self.rng.choice(COMPARISONS)
        rest = self.rng.choice([
            f"(SELECT *, now() - {time('a')} AS age FROM {rows}) x WHERE age {operator} '1 hour'",
            f"{rows}, (SELECT now() AS since) x WHERE {time('b')} {operator} since",
            f"{rows} JOIN generate_series(current_date, current_date + 1, '1 day') x"
            f" ON x = {day('a')}",
        ])
        columns = ", ".join(column.sql for column in table.all_columns)
        return self.aliased(f"(SELECT {columns} FROM {rest})", table.all_columns, TABLE_ROWS)


class ClockRecursionGenerator(ClockGenerator, RecursionGenerator):
    """Queries that have both the clock and a recursion."""


def time(number: str) -> str:
    return f"(timestamptz '{ZERO.isoformat()}' + {number} * interval '1 hour')"


def day(number: str) -> str:
    return f"(date '2030-03-30' + {number}::int)"
