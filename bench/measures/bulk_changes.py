"""A batch that changes most of a stream's input, against a fill: its time and temporary files.

The batch is a new stream's first, and its time is the worker's own. The fill is CREATE STREAM over
the changed tables, which are at least as large as before. Neither waits for its commit to be
flushed. Temporary files of less than work_mem count as work_mem.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from harness import Connection, value

from ..cases import Case, attempt, scaled, temporary_files, time_statement
from ..report import Goal, Ratio
from ..run import Run
from ..workload import time_batch

GOAL = Goal(3, aim=1, at_most=True)
JOINED = [f"t{number}" for number in range(1, 10)]
TABLE = """
    CREATE TABLE {name} (id int PRIMARY KEY, v int, ts timestamptz);
    INSERT INTO {name} SELECT 2 * i, i, timestamptz '2026-01-01' + i * interval '1 min'
    FROM generate_series(1, {rows}) i;
    ANALYZE {name}"""
WORK_MEM = "SELECT pg_size_bytes(current_setting('work_mem'))"


@dataclass(frozen=True)
class BulkChange:
    case: Case
    tables: list[str]
    rows: int
    change: str  # for each table

    @property
    def labels(self) -> tuple[str, str]:
        return f"{self.case.name} / fill", f"{self.case.name}, temporary files / fill"


UPDATE = "UPDATE {name} SET v = v + 1"
CHANGES = [
    BulkChange(
        Case(
            "UPDATE of 9 joined tables",
            f"SELECT id, {' + '.join(f'{name}.v' for name in JOINED)} AS total FROM STREAMING t1 "
            + " ".join(f"JOIN STREAMING {name} USING (id)" for name in JOINED[1:]),
        ),
        JOINED, 500, UPDATE,
    ),
    BulkChange(
        Case("UPDATE under lag", "SELECT id, lag(v) OVER (ORDER BY id) FROM STREAMING t"),
        ["t"], 8000, UPDATE,
    ),
    BulkChange(
        Case(
            "UPDATE under ROWS 19",
            "SELECT id, sum(v) OVER (ORDER BY id ROWS 19 PRECEDING) FROM STREAMING t",
        ),
        ["t"], 8000, UPDATE,
    ),
    BulkChange(
        # The rows are a minute apart, so each is a session.
        Case(
            "UPDATE under session",
            "SELECT window_start, count(*) FROM session(t, ts, 5s) GROUP BY window_start",
            plain="SELECT ts, count(*) FROM t GROUP BY ts",
        ),
        ["t"], 40_000, "UPDATE {name} SET ts = ts + interval '10 s'",
    ),
    BulkChange(
        Case(
            "INSERT into ROWS 1000",
            "SELECT id, sum(v) OVER (ORDER BY id ROWS 1000 PRECEDING) FROM STREAMING t",
        ),
        ["t"], 10_000, "INSERT INTO {name} SELECT id + 1, v, ts FROM {name}",
    ),
]


def measure(run: Run) -> Iterator[Ratio]:
    run.cluster.restart(settings={"log_temp_files": 0, "synchronous_commit": "off"})
    for change in CHANGES:
        yield from attempt(run, dict.fromkeys(change.labels, GOAL), partial(_take, run, change))


def _take(run: Run, change: BulkChange, connection: Connection) -> list[Ratio]:
    statements = "; ".join(change.change.format(name=name) for name in change.tables)
    work_mem = value(connection, WORK_MEM)
    batches, fills, batch_files, fill_files = [], [], [], []
    for _ in range(run.options.rounds):
        for name in change.tables:
            connection.execute(TABLE.format(name=name, rows=scaled(run, change.rows)))
        change.case.create_stream(connection)
        with temporary_files(run.cluster) as sizes:
            batches.append(time_batch(connection, lambda: connection.execute(statements)))
        batch_files.append(max(sum(sizes), work_mem) / 2 ** 20)
        change.case.check(connection)

        connection.execute(f"DROP STREAM target; ANALYZE {', '.join(change.tables)}")
        with temporary_files(run.cluster) as sizes:
            create = f"CREATE STREAM target AS ({change.case.query})"
            fills.append(time_statement(connection, create))
        fill_files.append(max(sum(sizes), work_mem) / 2 ** 20)
        change.case.check(connection)
        connection.execute(f"DROP TABLE {', '.join(change.tables)} CASCADE")

    of_time, of_files = change.labels
    return [
        Ratio(of_time, batches, fills, "ms", GOAL),
        Ratio(of_files, batch_files, fill_files, "MB", GOAL),
    ]
