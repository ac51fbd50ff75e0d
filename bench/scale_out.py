"""Shows how the work of distributed streams divides among 1, 2 and 4 nodes of Citus.

Two paused streams get a backlog, in 20,000-row commits through the coordinator, and then apply it.
A node's time is the processor time of its workers (from /proc, so Linux only), which does not
depend on how many cores the nodes share. It is the median of the rounds.
"""

import argparse
from pathlib import Path
from statistics import median

from harness import Cluster, Connection, Installation, private_installation
from harness.citus import citus_cluster

from .workload import digest

KEYS = 10_000
ROWS_PER_COMMIT = 20_000
SETTINGS = {"fsync": "on", "shared_buffers": "512MB", "max_wal_size": "4GB"}

TABLES = f"""
CREATE TABLE dim (k int PRIMARY KEY, region int) DISTRIBUTED BY (k);
CREATE TABLE ev (id bigserial, k int, amount int, ts timestamptz, PRIMARY KEY (k, id))
    DISTRIBUTED BY (k);
INSERT INTO dim SELECT k, k % 100 FROM generate_series(1, {KEYS}) k;
"""
QUERIES = {
    "agg": "SELECT k, count(*), sum(amount), avg(amount) FROM STREAMING ev GROUP BY k",
    "joined": "SELECT k, id, amount, region FROM STREAMING ev JOIN STREAMING dim USING (k)",
}
WRITE = f"""INSERT INTO ev (k, amount, ts)
SELECT 1 + floor(random() * {KEYS}), floor(random() * 1000), now()
FROM generate_series(1, {ROWS_PER_COMMIT})"""


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench-citus BENCH_ARGS=", description=__doc__)
    parser.add_argument("--rows", type=int, default=400_000, help="of a round; default: 400,000")
    parser.add_argument("--rounds", type=int, default=3, help="default: 3")
    options = parser.parse_args()

    print("| Nodes | Rows applied by each node | Processor ms of each node | Busiest, against 1 |")
    print("|---|---|---|---|")
    alone = None
    with private_installation() as installation:
        for nodes in 1, 2, 4:
            rows, times = measure(installation, nodes, options.rows, options.rounds)
            alone = alone or times[0]
            cells = [" / ".join(f"{figure:,.0f}" for figure in each) for each in (rows, times)]
            print(f"| {nodes} | {' | '.join(cells)} | {max(times) / alone:.2f} |")


def measure(
    installation: Installation, nodes: int, rows: int, rounds: int
) -> tuple[list[float], list[float]]:
    """Each node's rows and milliseconds."""
    taken = []
    with citus_cluster(installation, f"scale_out_{nodes}", nodes, SETTINGS) as citus:
        with citus.database().connect() as connection:
            connection.execute(TABLES)
            for name, query in QUERIES.items():
                connection.execute(f"CREATE STREAM {name} AS ({query}) DISTRIBUTED BY (k)")
            for _ in range(rounds):
                alter_all(connection, "PAUSE")
                citus.database().pgbench(f"-t{max(1, rows // ROWS_PER_COMMIT)}", script=WRITE)
                connection.execute("ANALYZE ev, dim")
                before = [Work(node) for node in citus.workers]
                alter_all(connection, "RESUME")
                connection.execute("SELECT streamext.sync(NULL, '10 min')")
                taken.append([work.since() for work in before])

            for name, query in QUERIES.items():
                plain = query.replace("STREAMING ", "")
                if digest(connection, f"TABLE {name}") != digest(connection, plain):
                    raise RuntimeError(f"{name} differs from its query")
    by_node = list(zip(*taken))
    return (
        [median(work[0] for work in node) for node in by_node],
        [median(work[1] for work in node) for node in by_node],
    )


def alter_all(connection: Connection, action: str) -> None:
    connection.execute("".join(f"ALTER STREAM {name} {action};" for name in QUERIES))


class Work:
    """What a node's workers have done so far."""

    def __init__(self, node: Cluster) -> None:
        self.node = node
        self.rows = int(node.database().psql(
            "SELECT sum(rows_in) FROM streamext.stat_streams WHERE stream::text ~ '^agg'"
        ))
        pids = node.database().psql(
            "SELECT pid FROM pg_stat_activity WHERE backend_type = 'streamext worker'"
        )
        self.nanoseconds = {
            pid: int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) for pid in pids.split()
        }

    def since(self) -> tuple[int, float]:
        """The rows and milliseconds that have been added."""
        now = Work(self.node)
        spent = sum(time - self.nanoseconds.get(pid, 0) for pid, time in now.nanoseconds.items())
        return now.rows - self.rows, spent / 1e6


if __name__ == "__main__":
    main()
