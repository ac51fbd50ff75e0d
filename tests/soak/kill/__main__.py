"""Kills the server at random under load, and checks every stream after each recovery.

The kills are of processes, so what the server has handed to the kernel survives.
"""

import argparse
import secrets
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random

from harness import (
    Cluster, Connection, Database, decoding_settings, private_installation, throwaway_cluster,
    value,
)

from . import schema
from .kill import kill_something
from .load import EVENTS_PER_TRANSACTION, Load, Record

# These have mars3 tables sealed within a round.
SETTINGS = {"streamext.seal_delay": "20ms", "streamext.seal_min_rows": 16, "jit": "off"}


def main() -> int:
    parser = argparse.ArgumentParser(prog="make soak SOAK_ARGS=", description=__doc__)
    parser.add_argument("--kills", type=int, default=200, help="default: 200")
    parser.add_argument("--writers", type=int, default=3, help="default: 3")
    parser.add_argument("--seconds", type=float, default=1.5,
                        help="the longest load before a kill; default: 1.5")
    parser.add_argument("--pause", type=float, default=0.02,
                        help="a writer's mean seconds between transactions; default: 0.02")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    options = parser.parse_args()

    print(f"Seed {options.seed}; {len(schema.STREAMS) * len(schema.SCHEMAS)} streams")
    with private_installation() as installation:
        settings = {**decoding_settings(installation), **SETTINGS}
        with throwaway_cluster(installation, "soak_kill", settings) as cluster:
            failures = soak(cluster, options)
    print("\n".join(["FAILED:", *failures]) if failures else "No stream had a wrong row.")
    return 1 if failures else 0


def soak(cluster: Cluster, options: argparse.Namespace) -> list[str]:
    """Go on until the last kill or the first fault, and return what went wrong."""
    database = cluster.create_database("soak")
    with database.connect() as connection:
        schema.create(connection)
    load, choices = Load(options.pause), Random(options.seed)
    steps = [*[load.write] * options.writers, load.read, load.administer]
    victims: Counter[str] = Counter()
    for kill in range(1, options.kills + 1):
        with ThreadPoolExecutor(len(steps)) as pool:
            try:
                connections = [database.connect(prepare_threshold=None) for _ in steps]
                clients = [
                    pool.submit(load.run, connections[n], step, n, choices.getrandbits(32))
                    for n, step in enumerate(steps)
                ]
                time.sleep(choices.uniform(0.1, 1) * options.seconds)
                victims[victim := kill_something(cluster, choices)] += 1
            except BaseException:
                cluster.stop("immediate")  # Nothing else ends the clients.
                raise
        for client in clients:
            client.result()
        cluster.check_log()
        if failures := check(database, load):
            return [f"after kill {kill}, of {victim}: {failure}" for failure in failures]
        commits = sum(len(record.committed) for record in load.records.values())
        print(f"{kill:4} {victim:22}{commits:9,} commits so far")
    print(", ".join(f"{victim}: {count}" for victim, count in victims.most_common()))
    return []


def check(database: Database, load: Load) -> list[str]:
    with database.connect() as connection:
        for (name,) in connection.execute("SELECT gid FROM pg_prepared_xacts").fetchall():
            connection.execute(f"COMMIT PREPARED '{name}'")
        connection.execute("SELECT streamext.sync()")
        failures = [
            f"{stream} is {state}: {error}" for stream, state, error in connection.execute("""
                SELECT stream, state, last_error FROM streamext.streams
                WHERE state <> 'running' AND NOT (state = 'broken' AND last_error ~ 'concurrent')
            """)
        ]
        for name, record in load.records.items():
            failures += schema.differences(connection, name)
            failures += settle(connection, name, record)
    if load.inconsistent_reads:
        failures.append("a reader saw part of a transaction, or a chain at two moments")
    return failures


def settle(connection: Connection, name: str, record: Record) -> list[str]:
    """Compare an event stream with what the writers were told, and learn what was in doubt."""
    found = set(value(connection, f"""
        SELECT ARRAY(SELECT tx FROM {name}.inserted GROUP BY tx HAVING count(*) = %s)""",
                      EVENTS_PER_TRANSACTION))
    lost, invented = record.committed - found, found - record.committed - record.in_doubt
    record.committed, record.in_doubt = found, set()
    faults = {"lacks or repeats committed": lost, "has uncommitted": invented}
    return [
        f"{name}.inserted {fault} transactions {sorted(numbers)[:10]}"
        for fault, numbers in faults.items() if numbers
    ]


if __name__ == "__main__":
    sys.exit(main())
