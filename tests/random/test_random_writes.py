"""Streams of many shapes equal their queries under random concurrent writes, and after crashes.

STREAMEXT_SEED repeats the writers' choices, though not their timing. STREAMEXT_TRANSACTIONS sets
how many transactions each writer runs in a round.
"""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import value
from support.shapes import (
    BOOKS_BALANCE, ROUNDS, TRANSACTIONS, WRITERS, Writer, assert_streams_equal_queries,
    create_streams, follow_concurrent_writers, operate, watch,
)
from support.waiting import wait_until


@pytest.mark.parametrize("bystander", [watch, operate])
def test_streams_follow_concurrent_writers(db, conn, seed, bystander):
    follow_concurrent_writers(db, conn, seed, bystander)


def test_streams_survive_immediate_shutdowns_under_load(private_cluster, seed):
    db = private_cluster.create_database("crashing")
    with db.connect() as connection:
        create_streams(connection)
    for round_ in range(ROUNDS):
        writers = [Writer(f"{seed}/{round_}/{n}") for n in range(WRITERS)]
        with ThreadPoolExecutor(WRITERS) as pool:
            runs = [pool.submit(writer.run, db, float("inf")) for writer in writers]
            try:
                for goal in range(1, TRANSACTIONS):
                    wait_until(lambda: writers[0].finished >= goal or runs[0].done(), "progress")
            finally:
                private_cluster.stop("immediate")
        for run in runs:
            assert isinstance(run.exception(), psycopg.OperationalError), run.exception()
        private_cluster.start()
        with db.connect() as connection:
            assert value(connection, BOOKS_BALANCE)
            assert_streams_equal_queries(connection)
            assert value(connection, "TABLE credited") > 0
