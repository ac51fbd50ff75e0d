"""The Nexmark queries of "make bench", on few events, against their plain forms."""

import pytest

from bench.nexmark import generator
from bench.nexmark.queries import QUERIES
from bench.nexmark.trial import Events
from harness import value

EVENTS = Events(6000, per_batch=1500)


@pytest.fixture(scope="module")
def staged(cluster):
    """Event time runs slower than in the benchmark, so that windows and sessions end."""
    database = cluster.create_database("nexmark")
    with database.connect() as connection, pytest.MonkeyPatch.context() as patch:
        patch.setattr(generator, "EVENTS_PER_SECOND", 50)
        EVENTS.stage(connection)
        yield connection
    cluster.check_log()
    cluster.drop_database(database.name)


@pytest.mark.parametrize("query", QUERIES, ids=lambda query: query.name)
def test_query(staged, query):
    staged.execute("DROP SCHEMA IF EXISTS trial CASCADE")
    assert EVENTS.run(staged, query).rows > 0


def test_generator(conn):
    generator.create_tables(conn)
    conn.execute(generator.Generator().insert(range(20_000)))
    assert [value(conn, f"SELECT count(*) FROM {table}") for table in generator.TABLES] == [
        400, 1200, 18_400,
    ]
    assert value(conn, "SELECT round(avg((auction % 100 = 0)::int), 1)::text FROM bid") == "0.5"
    assert value(conn, "SELECT round(avg((bidder % 100 = 1)::int) * 20)::int FROM bid") == 15

    def known(seed):
        bids = generator.Generator(seed).bids(range(7000, 7100))
        return value(conn, f"SELECT count(*) FROM (({bids}) INTERSECT TABLE bid) common")

    assert (known(1), known(2)) == (92, 0)
