"""Rate of SELECT 1 and of TPC-B on tables with no stream, against a server without the extension.

The database under test has the extension and an idle stream on other tables. The clients use the
simple protocol, so every statement passes the hooks for parsing.
"""

from collections.abc import Iterator

from harness import Database

from ..pgbench import pgbench
from ..report import Goal, Ratio
from ..run import Run, bench_cluster
from ..workload import AGG, Tables

GOAL = Goal(0.98, aim=1.0)
TPCB_SCALE = 10

# Name, clients and script; with no script pgbench runs its own.
LOADS = [("SELECT 1", 1, "SELECT 1"), ("TPC-B", 4, "")]


def measure(run: Run) -> Iterator[Ratio]:
    tables = Tables(run.options.scale)
    with bench_cluster(run.cluster.installation, "bench_stock", preload="") as stock_cluster:
        databases = ours, stock = [tables.create(c, "tables") for c in (run.cluster, stock_cluster)]
        with ours.connect() as connection:
            AGG.create_stream(connection)
        for database in databases:
            database.pgbench("-i", f"-s{max(1, round(TPCB_SCALE * run.options.scale))}")
            database.psql("CHECKPOINT")

        for name, clients, script in LOADS:
            rates: dict[Database, list[float]] = {ours: [], stock: []}
            load = [f"-c{clients}", f"-T{run.options.seconds}"]
            for database in run.turns(databases):
                rates[database].append(pgbench(database, *load, script=script).tps)
            yield Ratio(f"{name} / no extension", rates[ours], rates[stock], "tps", GOAL)

        with ours.connect() as connection:
            AGG.check(connection)
