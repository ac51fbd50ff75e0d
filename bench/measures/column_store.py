"""mars3 against heap on Nexmark bids without "extra": size, a range aggregate, and ingest.

One mars3 table is loaded in bulk. Another is filled by 100-row commits and left to seal itself.
The aggregate covers a hundredth of the sort key, date_time. The heap is in that order too, and is
tried with no index, a btree and a BRIN index on it. Ingest is from the first of two clients'
commits until sync() returns and, for mars3, sealing has caught up.
"""

import time
from collections.abc import Iterator
from functools import partial

from harness import Connection, Database, value

from ..nexmark.generator import Generator
from ..pgbench import pgbench
from ..report import Goal, Ratio
from ..run import Run
from ..workload import sync

SIZE_GOAL = Goal(5, aim=10)
SPEED_GOAL = Goal(10, aim=50)
INGEST_GOAL = Goal(0.7)

EVENTS = 2_000_000
INGESTED_ROWS = 400_000
CLIENTS = 2
QUERY_REPEATS = 5
INDEXES = {"btree": "btree (date_time)", "BRIN": "brin (date_time) WITH (pages_per_range = 16)"}
STORAGE = {"heap": "USING heap", "mars3": "USING mars3 WITH (order_by = 'date_time')"}

# The sealer leaves fewer than the first, and waits for a pause with fewer than the second.
SEALED_ENOUGH = 1024
BUSY_ROWS = 32768
KEPT_ROW_TIER_BYTES = 2**20  # the sealer does not go out of its way for less


def measure(run: Run) -> Iterator[Ratio]:
    database = run.cluster.create_database("bids")
    with database.connect() as connection:
        _fill_tables(connection, round(EVENTS * run.options.scale))
        for table, label in (("loaded", "bulk load"), ("trickled", "100-row commits")):
            heap, mars3 = (_megabytes(connection, name) for name in ("bid", table))
            yield Ratio(f"size, heap / mars3, {label}", [heap], [mars3], "MB", SIZE_GOAL)
            times = run.take_turns(["bid", table], partial(_time_aggregate, connection))
            yield Ratio(
                f"range aggregate, heap / mars3, {label}", times["bid"], times[table], "ms",
                SPEED_GOAL,
            )
        for method, definition in INDEXES.items():
            connection.execute(f"CREATE INDEX on_time ON bid USING {definition}")
            times = run.take_turns(["bid", "loaded"], partial(_time_aggregate, connection))
            yield Ratio(
                f"range aggregate, heap with {method} / mars3, bulk load", times["bid"],
                times["loaded"], "ms",
            )
            connection.execute("DROP INDEX on_time")

    template = run.cluster.create_database("ingest")
    template.psql(f"CREATE TABLE sample AS {Generator().bids(range(1100), extra=False)}")
    for rows_per_commit in (100, 1000):
        rates: dict[str, list[float]] = {method: [] for method in STORAGE}
        for method in run.turns(list(STORAGE)):
            with run.copy_of(template) as copy:
                rows = round(INGESTED_ROWS * run.options.scale)
                rates[method].append(_ingest_rate(copy, method, rows, rows_per_commit))
        yield Ratio(
            f"ingest through a stream, mars3 / heap, {rows_per_commit}-row commits",
            rates["mars3"], rates["heap"], "rows/s", INGEST_GOAL,
        )


def _fill_tables(connection: Connection, events: int) -> None:
    connection.execute(f"CREATE TABLE bid AS {Generator().bids(range(events), extra=False)}")
    connection.execute(f"CREATE TABLE loaded {STORAGE['mars3']} AS TABLE bid")
    connection.execute(f"CREATE TABLE trickled (LIKE bid) {STORAGE['mars3']}")
    connection.execute("""
        DO $$
        DECLARE
            batch bid[];
        BEGIN
            FOR batch IN
                SELECT array_agg(b) FROM (SELECT b, row_number() OVER () - 1 FROM bid b) r (b, n)
                GROUP BY n / 100 ORDER BY n / 100
            LOOP
                SET LOCAL synchronous_commit = off;
                INSERT INTO trickled SELECT * FROM unnest(batch);
                COMMIT;
            END LOOP;
        END $$""")
    _await(
        connection, "trickled",
        f"unsealed_rows < {SEALED_ENOUGH} AND row_tier_bytes <= {KEPT_ROW_TIER_BYTES}",
    )
    connection.execute("VACUUM bid")
    connection.execute("ANALYZE bid, loaded, trickled")
    digests = {
        connection.execute(
            f"SELECT count(*), sum(hash_record_extended(t, 0)) FROM {table} t"
        ).fetchone()
        for table in ("bid", "loaded", "trickled")
    }
    if len(digests) > 1:
        raise RuntimeError(f"the tables differ: {digests}")


def _await(connection: Connection, table: str, condition: str) -> None:
    deadline = time.monotonic() + 120
    while not value(connection, f"SELECT {condition} FROM streamext.mars3_storage('{table}')"):
        if time.monotonic() > deadline:
            raise RuntimeError(f"{table} was not sealed")
        time.sleep(0.02)


def _megabytes(connection: Connection, table: str) -> float:
    return float(value(connection, "SELECT pg_total_relation_size(%s) / 1e6", table))


def _time_aggregate(connection: Connection, table: str) -> float:
    first, last = value(connection, "SELECT ARRAY[min(date_time), max(date_time)] FROM loaded")
    start = first + (last - first) * 0.4
    query = f"""
        SELECT ARRAY[count(*), sum(price), max(bidder)] FROM @
        WHERE date_time >= '{start}' AND date_time < '{start + (last - first) / 100}'"""
    expected = value(connection, query.replace("@", "bid"))
    began = time.perf_counter()
    for _ in range(QUERY_REPEATS):
        if value(connection, query.replace("@", table)) != expected:
            raise RuntimeError(f"the aggregate over {table} is wrong")
    return (time.perf_counter() - began) * 1000 / QUERY_REPEATS


def _ingest_rate(database: Database, method: str, rows: int, rows_per_commit: int) -> float:
    commits = max(1, rows // rows_per_commit // CLIENTS)
    database.psql(f"""
        CREATE TABLE bid (LIKE sample);
        CREATE STREAM target AS (SELECT * FROM STREAMING INSERT bid)
            USING {method} {"ORDER BY date_time" if method == "mars3" else ""};
    """)
    script = f"""
        INSERT INTO bid SELECT auction, bidder, price, channel, url, clock_timestamp()
        FROM sample LIMIT {rows_per_commit}"""
    with database.connect() as connection:
        start = time.perf_counter()
        pgbench(database, "-Mprepared", f"-c{CLIENTS}", f"-t{commits}", script=script)
        sync(connection)
        if method == "mars3":
            _await(connection, "target", f"unsealed_rows < {BUSY_ROWS}")
        elapsed = time.perf_counter() - start
        written = CLIENTS * commits * rows_per_commit
        if value(connection, "SELECT count(*) FROM target") != written:
            raise RuntimeError(f"the {method} target lacks rows")
    return written / elapsed
