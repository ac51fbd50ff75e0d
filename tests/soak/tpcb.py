"""Checks that two streams keep up with pgbench's own TPC-B load, and are right throughout."""

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import median

from bench.pgbench import pgbench
from bench.run import bench_cluster
from harness import Connection, Database, private_installation, value

STREAMS = """
CREATE INDEX ON pgbench_accounts (bid);
CREATE STREAM by_branch AS (
    SELECT b.bid, count(*) AS accounts, sum(a.abalance) AS balance
    FROM STREAMING pgbench_accounts a JOIN STREAMING pgbench_branches b ON b.bid = a.bid
    GROUP BY b.bid
);
CREATE STREAM by_teller AS (
    SELECT tid, count(*) AS transactions, sum(delta) AS total
    FROM STREAMING pgbench_history GROUP BY tid
);
CHECKPOINT;
"""

BACKLOG = """
SELECT coalesce(extract(epoch FROM max(lag)), 0)::float8 * 1000,
       coalesce(sum(pending_bytes), 0)::float8
FROM streamext.stat_streams
"""

VERIFY = "SELECT streamext.verify('by_branch') + streamext.verify('by_teller')"
VERIFY_EVERY_SECONDS = 5

# Below these, a rise in the backlog is noise.
SLACK_MS = 250
SLACK_BYTES = 256 * 1024


@dataclass(frozen=True)
class Sample:
    lag_ms: float
    pending_bytes: float


def main() -> int:
    parser = argparse.ArgumentParser(prog="make soak-tpcb SOAK_ARGS=", description=__doc__)
    parser.add_argument("--scale", type=int, default=10, help="default: 10")
    parser.add_argument("--clients", type=int, default=4, help="default: 4")
    parser.add_argument("--seconds", type=int, default=60, help="default: 60")
    options = parser.parse_args()
    if options.seconds < VERIFY_EVERY_SECONDS:
        parser.error(f"--seconds must be at least {VERIFY_EVERY_SECONDS}")

    with private_installation() as installation, bench_cluster(installation, "soak") as cluster:
        database = cluster.create_database("tpcb")
        database.pgbench("-i", f"-s{options.scale}")
        database.psql(STREAMS)
        failures = soak(database, options.clients, options.seconds)
    print("FAILED: " + "; ".join(failures) if failures else "The streams kept up and were right.")
    return 1 if failures else 0


def soak(database: Database, clients: int, seconds: int) -> list[str]:
    """Run the load, print what happens, and return what went wrong."""
    with database.connect() as connection, ThreadPoolExecutor() as pool:
        load = pool.submit(pgbench, database, "-n", f"-c{clients}", f"-T{seconds}")
        samples, wrong_during = watch(connection, seconds)
        report = load.result()
        start = time.perf_counter()
        connection.execute("SELECT streamext.sync()")
        catch_up_ms = (time.perf_counter() - start) * 1000
        wrong_after = value(connection, VERIFY)
        counted = value(connection, "SELECT sum(transactions) FROM by_teller")

    lags = [sample.lag_ms for sample in samples]
    print(f"\n{report.transactions:,} transactions at {report.tps:,.0f} tps")
    print(f"Lag: median {median(lags):.1f} ms, most {max(lags):.1f} ms")
    print(f"The last sync() took {catch_up_ms:.1f} ms")
    print(f"verify(): {wrong_during} rows differed during the run, {wrong_after} after it")
    faults = {
        "rows differ from the queries": wrong_during or wrong_after,
        f"by_teller counts {counted} transactions": counted != report.transactions,
        "the lag grows": grows(lags, SLACK_MS),
        "the backlog grows": grows([sample.pending_bytes for sample in samples], SLACK_BYTES),
    }
    return [fault for fault, found in faults.items() if found]


def watch(connection: Connection, seconds: int) -> tuple[list[Sample], int]:
    """Sample the backlog in the middle of every second; count the wrong rows now and then."""
    print("second     lag, ms   pending bytes   verify()")
    samples, wrong = [], 0
    start = time.monotonic()
    for second in range(1, seconds + 1):
        time.sleep(max(0, start + second - 0.5 - time.monotonic()))
        (row,) = connection.execute(BACKLOG).fetchall()
        samples.append(sample := Sample(*row))
        if second % VERIFY_EVERY_SECONDS == 0:
            wrong += (found := value(connection, VERIFY))
            print(f"{second:6}{sample.lag_ms:12.1f}{sample.pending_bytes:16,.0f}{found:11}")
    return samples, wrong


def grows(series: list[float], slack: float) -> bool:
    """Whether the last third lies well above the first; steady growth makes it 5 times."""
    third = len(series) // 3
    return median(series[-third:]) > 2 * median(series[:third]) + slack


if __name__ == "__main__":
    sys.exit(main())
