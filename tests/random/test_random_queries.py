"""Streams of random queries stay equal to the plain queries under random changes.

STREAMEXT_QUERIES sets the number of queries and STREAMEXT_SEED the seed. Each failure is printed
as a script for psql. PYTEST_ADDOPTS=-s shows the counts of a run that passes.
"""

from collections import Counter
from dataclasses import replace

import psycopg
import pytest

from harness import ServerFault
from support.query_batches import (
    SEED, Failure, Outcome, batches, clock_batches, exercise, recursion_batches, report,
)

MAX_REFUSED = 0.05


def run(cluster, batch):
    """Run a batch in a new database. If that harms the server, bisect to find the queries."""
    try:
        with cluster.create_database("random").connect(prepare_threshold=None) as conn:
            outcome = exercise(conn, batch)
        cluster.check_log()
        cluster.drop_database("random")
        return outcome
    except (psycopg.Error, ServerFault, RuntimeError) as error:
        details = str(error)

    # Without the library no worker starts, to crash again before the database is gone.
    cluster.restart("immediate", {"shared_preload_libraries": ""})
    cluster.database().psql("DROP DATABASE IF EXISTS random")
    cluster.restart("fast", {"shared_preload_libraries": "streamext"})
    try:
        cluster.check_log()
    except ServerFault as fault:
        details = str(fault)

    outcome = Outcome()
    if middle := len(batch.queries) // 2:
        for queries in (batch.queries[:middle], batch.queries[middle:]):
            half = run(cluster, replace(batch, queries=queries))
            outcome.failures += half.failures
            outcome.refusals += half.refusals
    if not any(failure.problem == "server fault" for failure in outcome.failures):
        outcome.failures.append(Failure("server fault", details, batch))
    return outcome


@pytest.mark.parametrize("generate", [batches, clock_batches, recursion_batches])
def test_streams_equal_their_queries(private_cluster, generate):
    generated = list(generate())
    total = sum(len(batch.queries) for batch in generated)
    outcomes = [run(private_cluster, batch) for batch in generated]
    failures = [failure for outcome in outcomes for failure in outcome.failures]
    refusals = [refusal for outcome in outcomes for refusal in outcome.refusals]

    print(f"\n{total} queries, seed {SEED}: {len(failures)} fail, {len(refusals)} are refused")
    for message, count in Counter(message for message, _ in refusals).most_common():
        shortest = min((query for why, query in refusals if why == message), key=len)
        print(f"{count:6} {message}\n         {shortest}")
    if failures:
        pytest.fail(report(failures), pytrace=False)
    refused = len(refusals)
    assert refused <= MAX_REFUSED * total
