"""Migrations as a team runs them: with Alembic, under writes, and beside subscribers and dumps."""

import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.operations import Operations
from psycopg import errors

from harness import value
from support.contents import rows
from support.subscriber import Subscriber
from support.waiting import sync, wait_for, wait_until

SCHEMA = """
CREATE TABLE shop (id int PRIMARY KEY, name varchar(10));
CREATE TABLE sale (id int PRIMARY KEY, shop int, region varchar(5), amount int);
CREATE INDEX ON sale (shop);
INSERT INTO shop VALUES (0, 'north'), (1, 'south');
"""
BY_SHOP = """SELECT name, sum({amount}) AS total
    FROM {s} sale JOIN {s} shop ON shop.id = sale.shop GROUP BY name"""
STREAMS = [
    f"CREATE STREAM by_shop AS {BY_SHOP.format(s='STREAMING', amount='amount')}",
    "CREATE STREAM grand AS SELECT sum(total) FROM STREAMING by_shop",
    "CREATE STREAM ledger AS SELECT id, region FROM STREAMING INSERT sale",
    """CREATE STREAM rollup AS
    SELECT region, count(*), max(id) FROM STREAMING INSERT sale GROUP BY 1""",
]
WITH_METRIC = """CREATE OR REPLACE STREAM rollup AS
    SELECT region, count(*), max(id), sum(amount) FROM STREAMING INSERT sale GROUP BY 1"""


def widen_key(op):
    op.alter_column("sale", "id", type_=sa.BigInteger, existing_type=sa.Integer)


def lengthen_varchar(op):
    op.alter_column("sale", "region", type_=sa.String(40), existing_type=sa.String(5))


def widen_join_key(op):
    op.alter_column("sale", "shop", type_=sa.BigInteger, existing_type=sa.Integer)
    op.alter_column("shop", "id", type_=sa.BigInteger, existing_type=sa.Integer)


def add_metric(op):
    op.execute(WITH_METRIC)


def rename_column(op):
    op.alter_column("sale", "amount", new_column_name="net")


class Writer:
    """Inserts and deletes sales, and remembers all that it has inserted."""

    def __init__(self, db, seed):
        self.db = db
        self.random = random.Random(seed)
        self.inserted = []
        self.first_id = 0
        self.regions = ["east", "west"]
        self.stop = threading.Event()

    def run(self):
        with self.db.connect(prepare_threshold=None) as connection:
            for number in itertools.takewhile(lambda _: not self.stop.is_set(), itertools.count()):
                row = (self.first_id + number, number % 2, self.random.choice(self.regions),
                       self.random.randint(-9, 99))
                with connection.transaction():
                    connection.execute("INSERT INTO sale VALUES (%s, %s, %s, %s)", row)
                    connection.execute("DELETE FROM sale WHERE id = %s AND shop = 0", [row[0] - 5])
                self.inserted.append(row)


def test_alembic_under_random_writes(db, conn, seed):
    conn.execute(SCHEMA)
    for statement in STREAMS:
        conn.execute(statement)
    engine = sa.create_engine(
        f"postgresql+psycopg2://{conn.info.user}@/{db.name}?host={db.socket_dir}&port={db.port}",
        poolclass=sa.pool.NullPool)
    writer = Writer(db, seed)

    def await_writes():
        goal = len(writer.inserted) + 20
        wait_until(lambda: len(writer.inserted) >= goal or writing.done(), "more is written")

    def migrate(step):
        await_writes()
        with engine.begin() as connection:
            step(Operations(MigrationContext.configure(connection)))

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(writer.run)
        try:
            migrate(widen_key)
            writer.first_id = 2**40
            migrate(lengthen_varchar)
            migrate(widen_join_key)
            migrate(add_metric)
            writer.regions = writer.regions + ["a region with a long name"] * 4
            migrate(rename_column)
            await_writes()
        finally:
            writer.stop.set()
        writing.result()
    sync(conn)

    assert rows(conn, "TABLE by_shop") == rows(conn, BY_SHOP.format(s="", amount="net"))
    assert value(conn, "TABLE grand") == value(conn, "SELECT sum(net) FROM sale")
    assert sorted(conn.execute("TABLE ledger")) == [(row[0], row[2]) for row in writer.inserted]
    expected = []
    for region in sorted({row[2] for row in writer.inserted}):
        sales = [row for row in writer.inserted if row[2] == region]
        total = None if region in ("east", "west") else sum(row[3] for row in sales)
        expected.append((region, len(sales), sales[-1][0], total))
    assert sorted(conn.execute("TABLE rollup")) == expected
    assert len(expected) == 3
    assert value(conn, "SELECT count(*) FROM sale") < len(writer.inserted)


def test_writers_of_other_sources_go_on(db, conn):
    conn.execute(SCHEMA)
    conn.execute(STREAMS[0])
    conn.execute("INSERT INTO sale VALUES (1, 2, 'east', 5)")
    with db.connect() as other, other.transaction():
        other.execute("INSERT INTO shop VALUES (2, 'late')")
        conn.execute("ALTER TABLE sale ALTER amount TYPE numeric USING amount * 1.5")
    sync(conn)
    assert conn.execute("SELECT name, total::text FROM by_shop").fetchall() == [("late", "7.5")]


def test_subscribers(db, conn):
    conn.execute(SCHEMA)
    conn.execute("CREATE STREAM names AS SELECT id, name FROM STREAMING shop")
    present = [(0, "north"), (1, "south")]
    with Subscriber(db, "SUBSCRIBE names") as of_stream, \
            Subscriber(db, "SUBSCRIBE (SELECT id FROM STREAMING shop)") as of_query:
        of_stream.follow_until(present)
        of_query.follow_until([(0,), (1,)])
        conn.execute("ALTER TABLE shop ALTER name TYPE varchar(20)")
        conn.execute("INSERT INTO shop VALUES (2, 'somewhere far away')")
        of_stream.follow_until(present + [(2, "somewhere far away")])

        conn.execute("ALTER TABLE shop ALTER id TYPE bigint")
        for subscriber in (of_stream, of_query):
            with pytest.raises(errors.OperationalError) as caught:
                subscriber.read_to_error()
            assert "the type of column id of table" in caught.value.diag.message_detail
    wait_for(conn, "SELECT count(*) = 1 FROM streamext_internal.stream")


def test_dump_of_appended_columns_and_a_narrow_backlog(db, conn, restored):
    conn.execute(SCHEMA)
    conn.execute(STREAMS[3])
    conn.execute("INSERT INTO sale VALUES (-1, 0, 'old', 1)")
    conn.execute(WITH_METRIC)
    conn.execute("ALTER STREAM rollup PAUSE")
    conn.execute("INSERT INTO sale VALUES (-2, 0, 'old', 2), (-3, 0, 'new', 4)")
    conn.execute("ALTER TABLE sale ALTER id TYPE bigint, ALTER amount TYPE bigint")

    restored.psql(db.run("pg_dump"))
    with restored.connect() as copy:
        copy.execute("INSERT INTO sale VALUES (-5000000000, 0, 'new', 5000000000)")
        copy.execute("ALTER STREAM rollup RESUME")
        sync(copy)
        assert rows(copy, "TABLE rollup") == [("new", 2, -3, 5000000004), ("old", 2, -1, None)]


def test_dump_of_changes_from_before_a_type_change(db, conn, restored):
    """Kept changes have widened, and a backlog has values that no longer fit an unread column."""
    conn.execute(SCHEMA)
    conn.execute(
        "CREATE STREAM amounts AS (SELECT amount FROM STREAMING INSERT sale) "
        "WITH (keep_changes = '1 day')")
    conn.execute("CREATE STREAM regions AS SELECT region FROM STREAMING sale")
    conn.execute("INSERT INTO sale VALUES (1, 0, 'north', 1)")
    sync(conn)
    conn.execute("ALTER STREAM amounts PAUSE")
    conn.execute("INSERT INTO sale VALUES (2, 0, 'south', 2)")
    conn.execute(
        "ALTER TABLE sale ALTER amount TYPE bigint, "
        "ALTER region TYPE varchar(1) USING left(region, 1)")

    restored.psql(db.run("pg_dump"))
    with restored.connect() as copy:
        copy.execute("ALTER STREAM amounts RESUME")
        sync(copy)
        kept = rows(copy, "SELECT (data).amount FROM streamext.changes(NULL::amounts, 0)")
        assert kept == [(1,), (2,)]
        assert rows(copy, "TABLE regions") == [("n",), ("s",)]


def test_type_change_without_the_preload(private_cluster):
    db = private_cluster.create_database("unloaded")
    db.psql(f"{SCHEMA}; {STREAMS[0]}; {STREAMS[3]}; INSERT INTO sale VALUES (1, 0, 'east', 1)")
    private_cluster.restart(settings={"shared_preload_libraries": ""})
    db.psql("ALTER TABLE sale ALTER id TYPE bigint, ALTER amount TYPE numeric")
    db.psql("INSERT INTO sale VALUES (5000000000, 0, 'east', 0.5)")
    private_cluster.restart(settings={"shared_preload_libraries": "streamext"})
    with db.connect() as conn:
        sync(conn)
        assert rows(conn, "TABLE by_shop") == [("north", 1.5)]
        assert rows(conn, "TABLE rollup") == [("east", 2, 5000000000)]
