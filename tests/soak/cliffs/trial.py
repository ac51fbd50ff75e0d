"""Holds one query's stream against the two rules of cost."""

import re
from dataclasses import dataclass, field
from statistics import median
from typing import Any

import psycopg
from psycopg import errors

from bench.workload import digest, in_schema
from harness import Connection, value
from tests.support.query_generator import VOLATILE_IDENTITY, Table, plain

from .meter import Meter, Work
from .shapes import Shape, create_tables, one_row_changes, whole_table_changes

SIZES = {"small": 1, "large": 10}  # blocks of rows, by schema
SETTINGS = """
    SET streamext.join_skip_index_check = on; SET max_parallel_workers_per_gather = 0;
    SET jit = off"""

GROWTH_LIMIT, FILLS_LIMIT = 2, 3
NOISE_MS = 1.0
REPEATS = 3
WORK_MEM = 4 * 2 ** 20

# A plain query whose steps' rows grow more than this has more matches for each row at 10 times.
LINEAR_GROWTH = 20
PLAIN_TIMEOUT = "2 s"

# What EXPLAIN STREAM says of the stages whose cost is not to follow the stored rows.
CONSTANT_COST = re.compile(
    r"(its matches, and )?(its own rows|its matches|its neighbours|an index probe per [\w ]+)"
)


class Skipped(Exception):
    """The query cannot be judged."""


@dataclass(frozen=True)
class Finding:
    problem: str
    changes: list[str]


@dataclass
class Trial:
    meter: Meter
    shape: Shape
    block: int
    findings: list[Finding] = field(default_factory=list)
    excuse: str = ""  # why a small change may cost more at 10 times the rows
    plan: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)  # the last that were tried

    @property
    def connection(self) -> Connection:
        return self.meter.connection

    @property
    def creation(self) -> str:
        return f"CREATE STREAM target AS ({self.shape.query})"

    def run(self, reading: dict[str, float]) -> None:
        """reading has the CPU ms in which a stream reads one table's backlog, for each schema."""
        small, large = (self._plain_rows(size) for size in SIZES)
        is_linear = large <= LINEAR_GROWTH * small
        sizes = list(SIZES) if is_linear else ["small"]
        fills = {size: self._create(size) for size in sizes}
        self.excuse = self.shape.wide or self._stated_cost()
        if not is_linear:
            self.excuse = "more matches for each row, so only at 1x"
        if not self.excuse:
            for table in self.shape.sources:
                self._try_one_row(table)
        for size in sizes:
            with in_schema(self.connection, size):
                self._try_whole_tables(size, fills[size], reading[size] * len(self.shape.sources))

    def _plain_rows(self, size: str) -> float:
        with in_schema(self.connection, size), self.connection.transaction():
            self.connection.execute(f"SET LOCAL statement_timeout = '{PLAIN_TIMEOUT}'")
            printed = f"SELECT sum(length(q::text)) FROM ({plain(self.shape.query)}) q"
            explain = f"EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) {printed}"
            try:
                return _rows_of_steps(value(self.connection, explain)[0]["Plan"])
            except errors.QueryCanceled:
                raise Skipped("the plain query is slow") from None

    def _create(self, size: str) -> Work:
        def note_scan(notice: psycopg.errors.Diagnostic) -> None:
            if "will scan" in str(notice.message_primary):
                self.plan.append("  A change costs: a scan")

        with in_schema(self.connection, size):
            self.connection.add_notice_handler(note_scan)
            try:
                work = self.meter.statement(self.creation)
            except errors.FeatureNotSupported:
                raise Skipped("it is refused") from None
            finally:
                self.connection.remove_notice_handler(note_scan)
            if size == "small":
                self.plan += [line for (line,) in self.connection.execute("EXPLAIN STREAM target")]
        return work

    def _stated_cost(self) -> str:
        plan = "\n".join(self.plan)
        costs = re.findall(r"A change costs: (.*)", plan)
        costs += ["a scan"] * ("is scanned" in plan)
        stated = [cost for cost in costs if not CONSTANT_COST.fullmatch(cost)]
        return f"it costs {stated[0].removeprefix('its matches, and ')}" if stated else ""

    def _try_one_row(self, table: Table) -> None:
        """The first round, in which the worker compiles and plans, does not count."""
        work: dict[str, list[list[Work]]] = {size: [] for size in SIZES}
        for repeat in range(REPEATS + 1):
            self.changes = one_row_changes(table, 10 + 5 * repeat)
            for size in SIZES:
                with in_schema(self.connection, size):
                    work[size].append([self.meter.batch(change) for change in self.changes])

        small, large = (
            median(sum(batch.cpu_ms for batch in batches) for batches in work[size][1:])
            for size in SIZES
        )
        few, many = (
            sum(batch.rows_out for batches in work[size] for batch in batches) for size in SIZES
        )
        if many > GROWTH_LIMIT * few + REPEATS:
            self.excuse = "the result changes that much"
        elif large > GROWTH_LIMIT * small + NOISE_MS:
            problem = f"one row of {table.name}: {large:.1f} ms at 10x the rows, {small:.1f} at 1x"
            self.findings.append(Finding(problem, self.changes))

    def _try_whole_tables(self, size: str, fill: Work, reading_ms: float) -> None:
        self.changes = []
        changes = whole_table_changes(self.shape.sources, self.block, SIZES[size])
        for name, change in changes.items():
            self.changes.append(change)
            batch = self.meter.batch(change)
            if name == "UPDATE":
                self._check()
                if _excess(batch, fill, reading_ms):
                    fill = self._larger_fill(fill)
            if excess := _excess(batch, fill, reading_ms):
                problem = f"{name} of all rows at {SIZES[size]}x: {excess}"
                self.findings.append(Finding(problem, list(self.changes)))
        self.connection.execute("DROP STREAM target")
        self.connection.execute("VACUUM " + ", ".join(table.name for table in self.shape.sources))

    def _larger_fill(self, before: Work) -> Work:
        """A change can make the result larger, and so the fill."""
        now = self.meter.statement(self.creation.replace("target", "second", 1))
        self.connection.execute("DROP STREAM second")
        return Work(
            max(before.cpu_ms, now.cpu_ms), max(before.temporary_bytes, now.temporary_bytes)
        )

    def _check(self) -> None:
        held, due = (
            digest(self.connection, f"SELECT q::text FROM ({rows}) q")
            for rows in ("TABLE target", plain(self.shape.query))
        )
        if held != due:
            self.findings.append(Finding("wrong rows", list(self.changes)))


def prepare(meter: Meter, block: int, sample: Table) -> dict[str, float]:
    """Create the tables. Returns what Trial.run() takes, as measured on one table."""
    connection = meter.connection
    connection.execute(f"{SETTINGS}; {VOLATILE_IDENTITY}")
    reading = {}
    for size, blocks in SIZES.items():
        with in_schema(connection, size):
            connection.execute("; ".join(create_tables(block, blocks)))
            counts = ", ".join(f"count({column.sql}) AS {column.sql}" for column in sample.columns)
            query = f"SELECT {counts} FROM STREAMING {sample.name}"
            connection.execute(f"CREATE STREAM target AS {query}")
            changes = whole_table_changes([sample], block, blocks).values()
            reading[size] = max(meter.batch(change).cpu_ms for change in changes)
            connection.execute("DROP STREAM target")
    connection.execute("VACUUM")
    return reading


def _excess(batch: Work, fill: Work, reading_ms: float) -> str:
    if batch.cpu_ms > FILLS_LIMIT * fill.cpu_ms + reading_ms + NOISE_MS:
        return f"{batch.cpu_ms:,.0f} ms, and a fill {fill.cpu_ms:,.0f}"
    if batch.temporary_bytes > FILLS_LIMIT * max(fill.temporary_bytes, WORK_MEM):
        return f"{batch.temporary_bytes:,} temporary bytes, and a fill {fill.temporary_bytes:,}"
    return ""


def _rows_of_steps(step: dict[str, Any]) -> float:
    own = float(step["Actual Rows"] * step["Actual Loops"])
    return own + sum(map(_rows_of_steps, step.get("Plans", [])))
