"""Rate of SELECT 1 and of TPC-B on tables with no stream, against a server without the extension.

The database under test has the extension and an idle stream on other tables. The clients use the
simple protocol, so every statement passes the hooks for parsing. The difference is far less than
a shared machine's swings, so within a round the two servers alternate in slices of about 0.1 s.
"""

from collections.abc import Iterator
from statistics import harmonic_mean

from harness import Database

from ..pgbench import pgbench
from ..report import Goal, Ratio
from ..run import Run, bench_cluster
from ..workload import AGG, Tables

GOAL = Goal(0.98, aim=1.0)
TPCB_SCALE = 10
SLICES_PER_SECOND = 10

# Name, clients, a client's transactions in a slice, and script; with none pgbench runs its own.
LOADS = [("SELECT 1", 1, 2000, "SELECT 1"), ("TPC-B", 4, 50, "")]


def measure(run: Run) -> Iterator[Ratio]:
    tables = Tables(run.options.scale)
    with bench_cluster(run.cluster.installation, "bench_stock", preload="") as stock_cluster:
        databases = ours, stock = [tables.create(c, "tables") for c in (run.cluster, stock_cluster)]
        with ours.connect() as connection:
            AGG.create_stream(connection)
        for database in databases:
            database.pgbench("-i", f"-s{max(1, round(TPCB_SCALE * run.options.scale))}")
            database.psql("CHECKPOINT")

        for name, clients, transactions, script in LOADS:
            rates: dict[Database, list[float]] = {ours: [], stock: []}
            load = [f"-c{clients}", f"-t{transactions}", "--no-vacuum"]
            for _ in range(run.options.rounds):
                slices: dict[Database, list[float]] = {ours: [], stock: []}
                for _ in range(SLICES_PER_SECOND * run.options.seconds):
                    databases.reverse()
                    for database in databases:
                        slices[database].append(pgbench(database, *load, script=script).tps)
                for database in databases:
                    rates[database].append(harmonic_mean(slices[database]))
            yield Ratio(f"{name} / no extension", rates[ours], rates[stock], "tps", GOAL)

        with ours.connect() as connection:
            AGG.check(connection)
