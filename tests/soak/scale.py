"""Checks that hundreds of streams all advance, that their logs stay bounded, and then idle."""

import argparse
import random
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass

from harness import (
    Cluster, Connection, Database, decoding_settings, private_installation, throwaway_cluster,
    value,
)

# The streams on each table. The last reads the one before it.
QUERIES = {
    "large": "SELECT id, v FROM STREAMING {table} WHERE v > 100",
    "total": "SELECT count(*), sum(v) FROM STREAMING {table}",
    "paired": "SELECT id, v, name FROM STREAMING {table} JOIN STREAMING {table}_names USING (k)",
    "grouped": "SELECT k, sum(v), max(v) FROM STREAMING {table} GROUP BY k",
    "best": "SELECT k, sum FROM STREAMING {table}_grouped ORDER BY sum DESC, k LIMIT 3",
}
TABLE = """
CREATE TABLE {table} (id int PRIMARY KEY, k int, v int);
CREATE TABLE {table}_names (k int PRIMARY KEY, name text);
CREATE INDEX ON {table} (k);
ALTER TABLE {table} REPLICA IDENTITY FULL;
ALTER TABLE {table}_names REPLICA IDENTITY FULL;
INSERT INTO {table} SELECT i, i / 20, i FROM generate_series(0, 199) i;
INSERT INTO {table}_names SELECT k, md5(k::text) FROM generate_series(0, 9) k;
"""
WRITE = "UPDATE {table} SET v = (random() * 1e6)::int WHERE id BETWEEN %(id)s AND %(id)s + 9"

LOGS = """
SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
WHERE relnamespace = 'streamext_internal'::regnamespace AND relkind = 'r' AND relname ~ '^log_'
"""
WAL_END = "SELECT pg_current_wal_insert_lsn()::text"

# Longer than autovacuum_naptime, and than a worker stays when it is idle.
IDLE_SECONDS = 90
SETTLE_WITHIN_SECONDS = 900


@dataclass(frozen=True)
class Sample:
    batches: dict[tuple[int, str], int]
    lag_ms: float
    log_bytes: int


def main() -> int:
    parser = argparse.ArgumentParser(prog="make soak-scale SOAK_ARGS=", description=__doc__)
    parser.add_argument("--databases", type=int, default=5, help="default: 5")
    parser.add_argument("--logical", type=int, default=2, help="with logical capture; default: 2")
    parser.add_argument("--tables", type=int, default=20, help="with 5 streams each; default: 20")
    parser.add_argument("--rate", type=int, default=30, help="commits a second; default: 30")
    parser.add_argument("--minutes", type=int, default=30, help="default: 30")
    options = parser.parse_args()
    if options.minutes < 3:
        parser.error("--minutes must be at least 3")

    tables = [f"t{number}" for number in range(options.tables)]
    with (
        private_installation() as installation,
        throwaway_cluster(installation, "soak_scale", decoding_settings(installation)) as cluster,
    ):
        databases = [
            create_database(cluster, f"shop_{n}", tables, n < options.logical)
            for n in range(options.databases)
        ]
        with ExitStack() as stack:
            connections = [stack.enter_context(database.connect()) for database in databases]
            failures = soak(connections, tables, options.rate, options.minutes)
        if not falls_idle(cluster):
            failures.append("the idle server goes on writing WAL")
    print("FAILED: " + "; ".join(failures) if failures else "All advanced, and were right.")
    return 1 if failures else 0


def create_database(cluster: Cluster, name: str, tables: list[str], logical: bool) -> Database:
    database = cluster.create_database(name)
    capture = "logical" if logical else "trigger"
    script = TABLE + "".join(
        f"CREATE STREAM {{table}}_{suffix} AS ({query}) WITH (capture = '{capture}');"
        for suffix, query in QUERIES.items()
    )
    database.psql("".join(script.format(table=table) for table in tables))
    return database


def soak(connections: list[Connection], tables: list[str], rate: int, minutes: int) -> list[str]:
    """Write to the tables in turn, print a line a minute, and return what went wrong."""
    targets = [(connection, table) for table in tables for connection in connections]
    samples = [sample(connections)]
    stalled: set[tuple[int, str]] = set()
    print(f"{len(samples[0].batches)} streams in {len(connections)} databases")
    print("minute     commits   streams advanced   most lag, ms   logs on disk, kB")
    start, commits = time.monotonic(), 0
    for minute in range(1, minutes + 1):
        while (now := time.monotonic() - start) < minute * 60:
            time.sleep(max(0, commits / rate - now))
            connection, table = targets[commits % len(targets)]
            connection.execute(WRITE.format(table=table), {"id": random.randrange(191)})
            commits += 1
        before, after = samples[-1], sample(connections)
        samples.append(after)
        still = {name for name, count in after.batches.items() if count <= before.batches[name]}
        stalled |= still
        print(f"{minute:6}{commits:12,}{len(after.batches) - len(still):19}"
              f"{after.lag_ms:15.0f}{after.log_bytes // 1024:19,}")

    wrong = 0
    for connection in connections:
        connection.execute("SELECT streamext.sync()")
        wrong += value(connection, "SELECT sum(streamext.verify(stream)) FROM streamext.streams")
    sizes, third = [each.log_bytes for each in samples[1:]], minutes // 3
    faults = {
        f"{len(stalled)} streams stood still for a minute": stalled,
        f"{wrong} rows differ from the queries": wrong,
        # Steady growth makes it 3 times.
        "the logs grow": max(sizes[-third:]) > 1.5 * max(sizes[:third]),
    }
    return [fault for fault, found in faults.items() if found]


def sample(connections: list[Connection]) -> Sample:
    rows = [
        (number, *row)
        for number, connection in enumerate(connections)
        for row in connection.execute("""
            SELECT stream::text, batches, coalesce(extract(epoch FROM lag), 0)::float8 * 1000
            FROM streamext.stat_streams""")
    ]
    return Sample(
        {(number, stream): batches for number, stream, batches, _ in rows},
        max(lag_ms for *_, lag_ms in rows),
        sum(value(connection, LOGS) for connection in connections),
    )


def falls_idle(cluster: Cluster) -> bool:
    """Whether the end of the WAL comes to stand still, once autovacuum has had its turn."""
    start = moved_at = time.monotonic()
    with cluster.database().connect() as connection:
        position = value(connection, WAL_END)
        while (now := time.monotonic()) < moved_at + IDLE_SECONDS:
            if now > start + SETTLE_WITHIN_SECONDS:
                return False
            time.sleep(1)
            if position != (position := value(connection, WAL_END)):
                moved_at = time.monotonic()
    print(f"From {moved_at - start:.0f} s after the load, no WAL was written for {IDLE_SECONDS} s")
    return True


if __name__ == "__main__":
    sys.exit(main())
