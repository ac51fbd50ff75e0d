"""Queries of 4M readings in mars3, against heaps, TimescaleDB and DuckDB.

500 hosts in 8 regions report every 10 s. Each value is drawn anew for each reading, the CPU load
and the price with two decimals. Every contender has one process or thread and no JIT, and its
pages are cached. A time is the client's, planning included, and the median of three runs.

The heap has the rows in order of arrival, and no index. A second has them in order of host and
time, which is best for its btree on those, and a third in that order too, with a BRIN index.
mars3 is sorted by host and time. TimescaleDB is measured if the server has it, on a server of its
own: a hypertable in its columnstore, segmented by host and ordered by time. DuckDB is measured if
"duckdb" is on the PATH or named by DUCKDB, with the rows sorted as in mars3.
"""

import csv
import math
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

from harness import Connection, value

from ..cases import scaled
from ..report import Goal, Ratio
from ..run import Run, bench_cluster

HOSTS = 500
READINGS_PER_HOST = 8000
REPEATS = 3
HEAP, BTREE, BRIN, MARS3 = "heap", "heap with btree", "heap with BRIN", "mars3"
TIMESCALE, DUCKDB = "TimescaleDB", "DuckDB"

AGGREGATES = {
    "sum and avg": "SELECT sum(mem), avg(cpu) FROM readings",
    "filtered count and max": "SELECT count(*), max(bytes) FROM readings WHERE cpu > 80",
    "avg and max by host": "SELECT host, avg(cpu), max(mem) FROM readings GROUP BY 1",
    "count and sum by region": "SELECT region, count(*), sum(bytes) FROM readings GROUP BY 1",
    "max by hour": "SELECT date_trunc('hour', ts), max(cpu) FROM readings GROUP BY 1",
    "filtered numeric sum by region":
        "SELECT region, sum(price) FROM readings WHERE mem > 2000 GROUP BY 1",
}
QUERIES = {
    **AGGREGATES,
    "count(*)": "SELECT count(*) FROM readings",
    "one host's 12 hours": """
        SELECT count(*), avg(cpu), max(mem) FROM readings
        WHERE host = 42 AND ts >= '2026-01-01 00:00:00' AND ts < '2026-01-01 12:00:00'""",
    "one host's last 10 rows": "SELECT * FROM readings WHERE host = 42 ORDER BY ts DESC LIMIT 10",
}
MEAN = "geometric mean of the six aggregates"
GOALS = {
    **{name: Goal(3) for name in AGGREGATES}, MEAN: Goal(6, aim=13), "count(*)": Goal(100),
    "one host's 12 hours": Goal(200), "one host's last 10 rows": Goal(150),
}
SIZE_GOAL = Goal(10)

COLUMNS = """(ts timestamptz, host int, region text, cpu float8, mem int, bytes bigint,
    price numeric(10,2))"""
READINGS = f"""
    SELECT timestamptz '2026-01-01 00:00+00' + n / {HOSTS} * interval '10 s', n % {HOSTS},
        'region-' || n % {HOSTS} % 8, floor(random() * 10000) / 100, floor(random() * 4096)::int,
        floor(random() * 1000000)::bigint, (floor(random() * 10000) / 100)::numeric(10,2)
    FROM generate_series(0, {{last}}) n"""
SESSION = "SET jit = off; SET max_parallel_workers_per_gather = 0; SET timezone = 'UTC'"
SORTED = "INSERT INTO readings SELECT * FROM heap.readings ORDER BY host, ts"

Rows = list[list[float | str]]


@dataclass(frozen=True)
class Contender:
    ask: Callable[[str], tuple[float, Rows]]  # a query's milliseconds and its rows
    megabytes: float


def measure(run: Run) -> Iterator[Ratio]:
    with ExitStack() as stack:
        contenders = _load_contenders(run, stack)
        times: dict[str, dict[str, list[float]]] = {}
        for label, query in QUERIES.items():
            times[label] = {name: [] for name in contenders}
            expected = contenders[HEAP].ask(query)[1]
            for name in run.turns(list(contenders)):
                answers = [contenders[name].ask(query) for _ in range(REPEATS)]
                if not all(_agree(rows, expected) for _, rows in answers):
                    raise RuntimeError(f"{name} has another result than the heap for {label}")
                times[label][name].append(median(taken for taken, _ in answers))

    times[MEAN] = {
        name: [geometric_mean(each) for each in zip(*(times[label][name] for label in AGGREGATES))]
        for name in contenders
    }
    others = [MARS3, *(name for name in contenders if name not in (HEAP, MARS3))]
    for label, goal in GOALS.items():
        for name in others:
            yield Ratio(
                f"{label}, {HEAP} / {name}", times[label][HEAP], times[label][name], "ms",
                goal if name == MARS3 else None,
            )
    for name in others:
        yield Ratio(
            f"size, {HEAP} / {name}", [contenders[HEAP].megabytes], [contenders[name].megabytes],
            "MB", SIZE_GOAL if name == MARS3 else None,
        )


def _load_contenders(run: Run, stack: ExitStack) -> dict[str, Contender]:
    database = run.cluster.create_database("readings")
    readings = READINGS.format(last=HOSTS * max(10, scaled(run, READINGS_PER_HOST)) - 1)
    loads = {
        HEAP: ("heap", f"; INSERT INTO readings {readings}"),
        BTREE: ("btree", f"; {SORTED}; CREATE INDEX ON readings (host, ts)"),
        BRIN: ("brin", f"""; {SORTED};
            CREATE INDEX ON readings USING brin (host, ts) WITH (pages_per_range = 16)"""),
        MARS3: ("mars3", "USING mars3 WITH (order_by = 'host, ts')"),
    }
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    dump = folder / "readings.csv"
    contenders = {}
    for name, (schema, load) in loads.items():
        connection = stack.enter_context(database.connect(prepare_threshold=None))
        connection.execute(f"{SESSION}; CREATE SCHEMA {schema}; SET search_path = {schema}")
        connection.execute("SELECT setseed(0.5); SET work_mem = '512MB'")
        connection.execute(f"CREATE TABLE readings {COLUMNS} {load}")
        connection.execute("RESET work_mem")
        if name == HEAP:
            _copy_out(connection, dump)
        elif name == MARS3:
            _copy_in(connection, dump)
        contenders[name] = _postgres_contender(connection, "pg_total_relation_size")

    if run.has_extension("timescaledb"):
        contenders[TIMESCALE] = stack.enter_context(_timescale(run, dump))
    if program := shutil.which(os.environ.get("DUCKDB", "duckdb")):
        contenders[DUCKDB] = stack.enter_context(_duckdb(program, dump))
    database.psql("CHECKPOINT")
    return contenders


def _copy_out(connection: Connection, dump: Path) -> None:
    with connection.cursor().copy("COPY readings TO STDOUT (FORMAT csv)") as copy:
        with dump.open("wb") as file:
            for data in copy:
                file.write(data)


def _copy_in(connection: Connection, dump: Path) -> None:
    with connection.cursor().copy("COPY readings FROM STDIN (FORMAT csv)") as copy:
        with dump.open("rb") as file:
            while data := file.read(2**20):
                copy.write(data)


def _postgres_contender(connection: Connection, size_function: str) -> Contender:
    connection.execute("VACUUM (FREEZE, ANALYZE) readings")
    megabytes = float(value(connection, f"SELECT {size_function}('readings') / 1e6"))
    return Contender(partial(_ask_postgres, connection), megabytes)


def _ask_postgres(connection: Connection, query: str) -> tuple[float, Rows]:
    start = time.perf_counter()
    cursor = connection.execute(query)
    taken = (time.perf_counter() - start) * 1000
    return taken, [[_comparable(str(field)) for field in row] for row in cursor]


@contextmanager
def _timescale(run: Run, dump: Path) -> Iterator[Contender]:
    with bench_cluster(
        run.cluster.installation, "bench_timescaledb", "timescaledb",
        {"timescaledb.telemetry_level": "off"},
    ) as cluster:
        database = cluster.create_database("readings", extension=False)
        database.psql(f"""CREATE EXTENSION timescaledb; CREATE TABLE readings {COLUMNS};
            SELECT create_hypertable('readings', 'ts');
            ALTER TABLE readings SET (timescaledb.compress,
                timescaledb.compress_segmentby = 'host', timescaledb.compress_orderby = 'ts')""")
        with database.connect(prepare_threshold=None) as connection:
            connection.execute(SESSION)
            _copy_in(connection, dump)
            connection.execute("SELECT compress_chunk(chunk) FROM show_chunks('readings') chunk")
            connection.execute("VACUUM ANALYZE")
            yield _postgres_contender(connection, "hypertable_size")


@contextmanager
def _duckdb(program: str, dump: Path) -> Iterator[Contender]:
    file = dump.with_suffix(".duckdb")
    options = "SET autoinstall_known_extensions = false; SET threads = 1"
    # Its timestamptz needs an extension, and is slower than timestamp. All times here are in UTC.
    columns = COLUMNS.replace("timestamptz", "timestamp")
    load = f"""{options};
        CREATE TEMP TABLE arrived {columns}; COPY arrived FROM '{dump}' (HEADER false);
        CREATE TABLE readings AS FROM arrived ORDER BY host, ts; CHECKPOINT"""
    subprocess.run([program, "-bail", str(file), load], check=True, stdout=subprocess.DEVNULL)
    with subprocess.Popen(
        [program, "-bail", "-csv", "-noheader", "-readonly", str(file)],
        stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
    ) as process:
        _ask_duckdb(process, options)
        yield Contender(partial(_ask_duckdb, process), file.stat().st_size / 1e6)


def _ask_duckdb(process: "subprocess.Popen[str]", query: str) -> tuple[float, Rows]:
    assert process.stdin and process.stdout
    lines = []
    start = time.perf_counter()
    process.stdin.write(f"{query};\n.print end\n")
    process.stdin.flush()
    while (line := process.stdout.readline()).strip() != "end":
        if not line:
            raise RuntimeError(f"DuckDB has failed at: {query}")
        lines.append(line)
    taken = (time.perf_counter() - start) * 1000
    return taken, [[_comparable(field) for field in row] for row in csv.reader(lines)]


def _comparable(field: str) -> float | str:
    """A number as a float, a time in UTC without its zone, and other text as it is."""
    try:
        return float(field)
    except ValueError:
        is_time = field[:1].isdigit()
        return str(datetime.fromisoformat(field).replace(tzinfo=None)) if is_time else field


def _agree(rows: Rows, expected: Rows) -> bool:
    """Whether two results are the same, but for their order and the rounding of sums of floats."""
    return len(rows) == len(expected) > 0 and all(
        math.isclose(one, other, rel_tol=1e-12) if isinstance(one, float)
        and isinstance(other, float) else one == other
        for row, due in zip(sorted(rows), sorted(expected))
        for one, other in zip(row, due, strict=True)
    )
