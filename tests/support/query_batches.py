"""Runs batches of generated queries as streams, and reports those that differ from the query."""

import os
from collections import Counter
from dataclasses import dataclass, field, replace
from random import Random

import psycopg

from support.clock_generator import (
    ClockChanges, ClockGenerator, ClockRecursionGenerator, at_test_clock,
)
from support.join_generator import JoinGenerator
from support.query_generator import ChangeGenerator, QueryGenerator, plain, random_tables
from support.recursion_generator import RecursionGenerator

QUERIES = int(os.environ.get("STREAMEXT_QUERIES", "300"))
SEED = os.environ.get("STREAMEXT_SEED", "1")
BATCH_SIZE = 20
ROUNDS = 6
# One batch in so many has the shapes of JoinGenerator.
JOIN_BATCHES = int(os.environ.get("STREAMEXT_JOIN_BATCHES", "5"))
MAX_SCRIPTS = 10
SKIP_INDEX_CHECK = "SET streamext.join_skip_index_check = on"


@dataclass(frozen=True)
class Batch:
    """Queries that share their tables and their rounds of changes."""

    setup: list[str]
    queries: list[str]
    rounds: list[list[str]]


@dataclass(frozen=True)
class Failure:
    problem: str
    details: str
    case: Batch

    def size(self):
        return sum(map(len, self.case.queries)), len(self.case.rounds)

    def script(self):
        named = [(f"s{number}", query) for number, query in enumerate(self.case.queries)]
        statements = ["CREATE EXTENSION IF NOT EXISTS streamext", SKIP_INDEX_CHECK]
        statements += self.case.setup + [create_stream(*pair) for pair in named]
        for changes in self.case.rounds:
            statements += changes + [f"SELECT streamext.sync('{name}')" for name, _ in named]
        for name, query in named:
            held, due = text_rows(f"TABLE {name}"), text_rows(at_test_clock(plain(query)))
            statements.append(
                f"WITH held AS ({held}),\n  due AS ({due})\n"
                "SELECT 'extra', * FROM (TABLE held EXCEPT ALL TABLE due) AS d UNION ALL\n"
                "SELECT 'missing', * FROM (TABLE due EXCEPT ALL TABLE held) AS d"
            )
        comments = [f"-- {line}" for line in f"{self.problem}\n{self.details}".splitlines()]
        return "\n".join(comments + [f"{statement};" for statement in statements])


@dataclass
class Outcome:
    failures: list[Failure] = field(default_factory=list)
    refusals: list[tuple[str, str]] = field(default_factory=list)


def batches():
    for start in range(0, QUERIES, BATCH_SIZE):
        rng = Random(f"{SEED}/{start}")
        tables = random_tables(rng)
        is_of_joins = start // BATCH_SIZE % JOIN_BATCHES == JOIN_BATCHES - 1
        changes = ChangeGenerator(rng, tables)
        queries = (JoinGenerator if is_of_joins else QueryGenerator)(rng, tables)
        setup, rounds = changes.setup(), [changes.round() for _ in range(ROUNDS)]
        count = min(BATCH_SIZE, QUERIES - start)
        yield Batch(setup, [queries.query() for _ in range(count)], rounds)


def clock_batches():
    """A quarter as many queries again, which compare rows with the clock."""
    for start in range(0, QUERIES // 4, BATCH_SIZE):
        rng = Random(f"{SEED}/clock/{start}")
        tables = random_tables(rng)
        changes, queries = ClockChanges(rng, tables), ClockGenerator(rng, tables)
        setup, rounds = changes.setup(), [changes.round() for _ in range(ROUNDS)]
        yield Batch(setup, [queries.query() for _ in range(BATCH_SIZE)], rounds)


def recursion_batches():
    """A sixteenth as many queries again, with recursions over cyclic data. Half have the clock."""
    for start in range(0, QUERIES // 16, BATCH_SIZE):
        rng = Random(f"{SEED}/recursion/{start}")
        tables = random_tables(rng)
        changes = ClockChanges(rng, tables)
        kinds = [RecursionGenerator(rng, tables), ClockRecursionGenerator(rng, tables)]
        setup, rounds = changes.setup(), [changes.round() for _ in range(ROUNDS)]
        yield Batch(setup, [kinds[i % 2].query() for i in range(BATCH_SIZE)], rounds)


def create_stream(name, query):
    return f"CREATE STREAM {name} AS ({query})"


def text_rows(query):
    return f"SELECT q::text FROM ({query}) AS q"


def difference(conn, name, query):
    """Describe how the stream differs from the plain query; empty if it does not."""
    held, due = (
        Counter(row for (row,) in conn.execute(text_rows(source)))
        for source in (f"TABLE {name}", at_test_clock(plain(query)))
    )
    return "\n".join(
        f"{label}: {' '.join(sorted(rows.elements()))[:300]}"
        for label, rows in (("extra", held - due), ("missing", due - held)) if rows
    )


def exercise(conn, batch):
    """Run a batch, dropping each stream at its first failure. A lost connection raises."""
    outcome = Outcome()
    conn.execute(f"{SKIP_INDEX_CHECK}; SET jit = off; SET statement_timeout = '1 min'")
    conn.execute(";".join(batch.setup))
    streams = {f"s{number}": query for number, query in enumerate(batch.queries)}

    for done, changes in enumerate([[], *batch.rounds]):
        for statement in changes:
            conn.execute(statement)
        for name, query in list(streams.items()):
            step = "sync" if done else "creation"
            try:
                conn.execute(
                    f"SELECT streamext.sync('{name}', '20 s')" if done
                    else create_stream(name, query)
                )
                step = "comparison"
                details = difference(conn, name, query)
                if not details:
                    continue
                problem = "wrong rows after " + ("changes" if done else "creation")
            except psycopg.Error as error:
                if conn.broken:
                    raise
                message, details = error.diag.message_primary, str(error)
                is_refusal = error.sqlstate == "0A000" or "exceeds the limit of" in message
                if step == "creation" and is_refusal:
                    outcome.refusals.append((message, streams.pop(name)))
                    continue
                problem = f"error {error.sqlstate} in {step}: {message}"
            case = Batch(batch.setup, [streams.pop(name)], batch.rounds[:done])
            outcome.failures.append(Failure(problem, details, case))
            conn.execute(f"DROP STREAM IF EXISTS {name}")

    unwell = """
        SELECT stream::text, state, last_error FROM streamext.streams WHERE state <> 'running'
    """
    for name, state, error in conn.execute(unwell):
        case = replace(batch, queries=[streams[name]])
        outcome.failures.append(Failure(f"the stream is {state}", error or "", case))
    return outcome


def report(failures):
    """Count all failures by problem. Show the smallest of each problem, then the next smallest."""
    failures = sorted(failures, key=Failure.size)
    counts = Counter()
    ranks = []
    for failure in failures:
        ranks.append(counts[failure.problem])
        counts[failure.problem] += 1
    shown = sorted(range(len(failures)), key=ranks.__getitem__)[:max(MAX_SCRIPTS, len(counts))]
    summary = [f"{len(failures)} fail with STREAMEXT_SEED={SEED} STREAMEXT_QUERIES={QUERIES}"]
    summary += [f"{count:6} {problem}" for problem, count in counts.most_common()]
    return "\n\n".join(["\n".join(summary), *(failures[i].script() for i in sorted(shown))])
