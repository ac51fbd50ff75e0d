"""Time of a 1,000-change batch at 10 times the stored rows, against 1 time, for SQL's operators.

A batch is one transaction that inserts, updates and deletes events in equal parts. It draws a new
sample of as many regions as the smaller tables have, so it touches as many groups at both sizes.
Its time is the worker's own, from streamext.stat_streams, so that no waiting dilutes it.

A new index is not in shared buffers, nor are a new table's rows in the worker's hints, and ten
times the size takes ten times as many batches to get there. That is a cost of creation, so the
indexes are read first, and 30 batches go untimed.
"""

import random
from collections.abc import Iterator
from statistics import median

from harness import Connection, value

from ..report import Goal, Ratio
from ..run import Run
from ..workload import AGG, FILTER, JOIN_AGG, LOOKUP, Query, Tables, digest, sync, time_batch

GOAL = Goal(1.5, aim=1.1, at_most=True)
INSERTS, UPDATES, DELETES = 334, 333, 333
BATCHES_PER_TURN = 5
UNTIMED_BATCHES = 30
INSERT = """
    INSERT INTO ev (k, amount, ts) SELECT unnest(%s::int[]), floor(random() * 1000), now()
    RETURNING id, k"""
READ_INDEXES = """
    CREATE EXTENSION IF NOT EXISTS pg_prewarm SCHEMA public;
    SELECT pg_prewarm(oid) FROM pg_class WHERE relkind = 'i'"""
UPDATE = "UPDATE ev SET amount = amount + 1, ts = now()"

NO_DATA = Query("agg WITH NO DATA", AGG.columns, AGG.text)
QUERIES = [
    FILTER,
    LOOKUP,
    Query("lookup-agg", JOIN_AGG.columns, JOIN_AGG.text.replace("{dim}", "dim")),
    AGG,
    Query(
        "min/max", "k, low, high",
        "SELECT e.k, min(e.amount) AS low, max(e.amount) AS high FROM {ev} e GROUP BY e.k",
    ),
    Query("join", LOOKUP.columns, LOOKUP.text.replace(" dim ", " {dim} ")),
    JOIN_AGG,
    Query(
        "UNION ALL", "id, amount",
        "SELECT a.id, a.amount FROM {ev} a WHERE a.amount < 250 UNION ALL "
        "SELECT b.id, -b.amount FROM {ev} b WHERE b.amount >= 750",
    ),
    NO_DATA,
    Query(
        "variance", "*", "SELECT k, stddev(amount), bool_or(amount > 990) FROM {ev} GROUP BY k"
    ),
    Query("DISTINCT aggregate", "*", "SELECT k, count(DISTINCT amount) FROM {ev} GROUP BY k"),
    Query("ROLLUP", "*", "SELECT k, sum(amount) FROM {ev} GROUP BY ROLLUP (k)"),
    Query(
        "EXCEPT", "*",
        "SELECT k FROM {ev} WHERE amount < 50 EXCEPT SELECT k FROM {ev} WHERE amount >= 950",
    ),
    Query(
        "full join", "*",
        "SELECT e.id, d.name FROM {dim} d FULL JOIN {ev} e ON d.id = e.k AND e.amount < 100",
    ),
    Query(
        "NOT IN", "*",
        "SELECT id FROM {dim} WHERE id NOT IN (SELECT k FROM {ev} WHERE amount < 50)",
    ),
    Query(
        "scalar subquery", "*",
        "SELECT id, (SELECT sum(amount) FROM {ev} WHERE k = d.id) FROM {dim} d",
    ),
    Query("LIMIT", "*", "SELECT id, amount FROM {ev} ORDER BY amount DESC, id LIMIT 10"),
    Query("DISTINCT ON", "*", "SELECT DISTINCT ON (k) k, id FROM {ev} ORDER BY k, amount, id"),
    Query("lag", "*", "SELECT id, lag(amount) OVER (ORDER BY id) FROM {ev}"),
    Query("array_agg", "*", "SELECT k, array_agg(amount ORDER BY id) FROM {ev} GROUP BY k"),
    Query(
        "running sum", "*", "SELECT id, sum(amount) OVER (PARTITION BY k ORDER BY id) FROM {ev}"
    ),
]


class Size:
    """The tables at one size, with one stream at a time."""

    def __init__(self, connection: Connection, tables: Tables, sampled_regions: int) -> None:
        self.connection = connection
        self.tables = tables
        self.sampled_regions = sampled_regions
        regions = f"SELECT k % {tables.regions}, array_agg(id) FROM ev GROUP BY 1"
        self.ids_by_region: dict[int, list[int]] = {
            region: ids for region, ids in connection.execute(regions)
        }
        self.counted_events = "ev"

    def create_stream(self, query: Query) -> None:
        if query is NO_DATA:
            # Only rows written from now on count. A quarter are, so that the state scales too.
            start = value(self.connection, "SELECT now()::text")
            self.counted_events = f"(SELECT * FROM ev WHERE ts > '{start}')"
            query.create_stream(self.connection, "WITH NO DATA")
            self.connection.execute(f"{UPDATE} WHERE id % 4 = 0")
            sync(self.connection)
        else:
            self.counted_events = "ev"
            query.create_stream(self.connection)
        self.connection.execute(READ_INDEXES)
        for _ in range(UNTIMED_BATCHES):
            self.time_batch()

    def check_and_drop_stream(self, query: Query) -> None:
        query.check(self.connection, digest(self.connection, query.plain(self.counted_events)))
        self.connection.execute("DROP STREAM target")

    def time_batch(self) -> float:
        return time_batch(self.connection, self._commit_changes)

    def time_turn(self) -> float:
        return median(self.time_batch() for _ in range(BATCHES_PER_TURN))

    def _commit_changes(self) -> None:
        regions = random.sample(range(self.tables.regions), self.sampled_regions)
        deleted = [self._take_id(region) for region in random.choices(regions, k=DELETES)]
        updated = [
            random.choice(self.ids_by_region[region])
            for region in random.choices(regions, k=UPDATES)
        ]
        keys = [self._draw_key(region) for region in random.choices(regions, k=INSERTS)]
        with self.connection.transaction():
            for event, key in self.connection.execute(INSERT, [keys]):
                self.ids_by_region[key % self.tables.regions].append(event)
            self.connection.execute(f"{UPDATE} WHERE id = ANY(%s::bigint[])", [updated])
            self.connection.execute("DELETE FROM ev WHERE id = ANY(%s::bigint[])", [deleted])

    def _take_id(self, region: int) -> int:
        ids = self.ids_by_region[region]
        place = random.randrange(len(ids))
        ids[place], ids[-1] = ids[-1], ids[place]
        return ids.pop()

    def _draw_key(self, region: int) -> int:
        step = self.tables.regions
        return random.randrange(region or step, self.tables.keys + 1, step)


def measure(run: Run) -> Iterator[Ratio]:
    base, tenfold = Tables(run.options.scale), Tables(10 * run.options.scale)
    with (
        base.create(run.cluster, "small").connect() as to_small,
        tenfold.create(run.cluster, "large").connect() as to_large,
    ):
        small, large = Size(to_small, base, base.regions), Size(to_large, tenfold, base.regions)
        sizes = small, large
        for query in QUERIES:
            for size in sizes:
                size.create_stream(query)
            times = run.take_turns(sizes, Size.time_turn)
            for size in sizes:
                size.check_and_drop_stream(query)
            yield Ratio(f"{query.name}, 10x / 1x", times[large], times[small], "ms", GOAL)
