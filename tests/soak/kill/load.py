"""The clients that run until the server is killed: writers, a reader and an administrator."""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

import psycopg
from psycopg import errors

from harness import Connection, value

from .schema import ACCOUNTS, MONEY, OWNERS, PASSING, SCHEMAS, STREAMS

Step = Callable[[Connection, Random, int], None]

EVENTS_PER_TRANSACTION = 2

# Whole transactions keep the sum of all balances, and a chain advances in one commit.
CONSISTENT = f"""
SELECT (TABLE money) = {MONEY} AND (SELECT sum(sum) FROM by_region) = {MONEY}
    AND (SELECT count(*) FROM inserted) = (SELECT coalesce(sum(count), 0) FROM counted)
"""


@dataclass
class Record:
    """What the writers of one schema were told. A transaction in neither set did not commit."""

    committed: set[int] = field(default_factory=set)
    in_doubt: set[int] = field(default_factory=set)


class Load:
    def __init__(self, pause: float) -> None:
        self.records = {schema: Record() for schema in SCHEMAS}
        self.inconsistent_reads = 0
        self._pause = pause
        self._numbers = itertools.count(1)

    def run(self, connection: Connection, step: Step, client: int, seed: int) -> None:
        """Repeat a step, in one schema or the other, until the connection is lost."""
        choices = Random(seed)
        try:
            with connection:
                connection.execute("SET deadlock_timeout = '100ms'")
                while True:
                    try:
                        step(connection, choices, client)
                    except (errors.DeadlockDetected, errors.SerializationFailure):
                        connection.execute("ROLLBACK")
        except psycopg.OperationalError as error:
            if error.sqlstate is not None and not error.sqlstate.startswith("57P"):
                raise

    def write(self, connection: Connection, choices: Random, writer: int) -> None:
        schema, tx = choices.choice(list(SCHEMAS)), next(self._numbers)
        record = self.records[schema]
        (ending,) = choices.choices(["commit", "asynchronous", "prepare", "rollback"], [6, 2, 1, 1])
        connection.execute(f"""BEGIN; SET LOCAL search_path = {schema};
            SET LOCAL synchronous_commit = {'off' if ending == 'asynchronous' else 'on'};
            {'; '.join(statements(choices, tx, writer))}""")
        if ending == "rollback":
            connection.execute("ROLLBACK")
            return
        record.in_doubt.add(tx)
        if ending == "prepare":
            connection.execute(f"PREPARE TRANSACTION '{tx}'")
            record.committed.add(tx)  # If it outlives the server, it is committed afterwards.
            time.sleep(choices.uniform(0, 0.05))
            connection.execute(f"COMMIT PREPARED '{tx}'")
        else:
            connection.execute("COMMIT")
        if ending == "commit":
            record.committed.add(tx)
        time.sleep(choices.uniform(0, 2 * self._pause))

    def read(self, connection: Connection, choices: Random, _client: int) -> None:
        connection.execute(f"SET search_path = {choices.choice(list(SCHEMAS))}")
        self.inconsistent_reads += not value(connection, CONSISTENT)
        time.sleep(0.2)

    def administer(self, connection: Connection, choices: Random, _client: int) -> None:
        schema = choices.choice(list(SCHEMAS))
        stream = choices.choice([each for each in STREAMS if not each.keeps_history])
        connection.execute(f"SET search_path = {schema}")
        time.sleep(choices.uniform(0, 0.4))
        if choices.random() < 0.2:
            connection.execute(f"DROP STREAM IF EXISTS {PASSING.name}")
            connection.execute(f"""CREATE STREAM {choices.choice(['', 'CONCURRENTLY'])}
                {PASSING.name} AS ({PASSING.query}) WITH (capture = '{SCHEMAS[schema]}')""")
            return
        connection.execute(choices.choice([
            "CHECKPOINT",
            "VACUUM accounts, by_owner, rich, archive, events",
            "TRUNCATE events",
            f"TRUNCATE readings_{choices.randrange(2)}",
            f"REFRESH STREAM {stream.name}",
            f"SELECT streamext.compact('{choices.choice(['rich', 'archive', 'by_region'])}')",
            f"ALTER STREAM listed SET (capture = '{choices.choice(['trigger', SCHEMAS[schema]])}')",
            f"""SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type =
                'streamext {choices.choice(['worker', 'decoder', 'launcher'])}'""",
        ]))


def statements(choices: Random, tx: int, writer: int) -> list[str]:
    """Those of one transaction."""
    payer, payee = sorted(choices.sample(range(1, ACCOUNTS + 1), 2))
    amount, owner = choices.randint(-5000, 5000) / 100, choices.randint(1, OWNERS)
    readings = choices.choices([1, 5, 100], [20, 10, 1])[0]

    def noted(kind: str, statement: str) -> str:
        return f"""WITH e AS ({statement} RETURNING *)
            INSERT INTO history SELECT '{kind}', * FROM e"""

    others = [
        f"UPDATE accounts SET owner = {owner} WHERE id = {payee}",
        f"""INSERT INTO owners VALUES ({owner}, {tx % 3}, '') ON CONFLICT (owner) DO UPDATE SET
            note = (SELECT string_agg(md5(i || '{tx}'), '') FROM generate_series(1, 100) i)""",
        f"DELETE FROM owners WHERE owner = {owner}",
        f"""INSERT INTO readings SELECT {owner}, to_timestamp((random() * 100)::int),
            (random() * 99)::int FROM generate_series(1, {readings})""",
        f"UPDATE readings SET sensor = sensor + 1 WHERE sensor = {owner} AND v % 3 = 0",
        f"DELETE FROM readings WHERE sensor = {owner} AND v % 2 = {tx % 2}",
        f"INSERT INTO archive SELECT {owner}, generate_series(1, {readings})",
        f"DELETE FROM archive WHERE sensor = {owner} AND v % 3 = {tx % 3}",
        noted("u", f"UPDATE events SET v = v + 1 WHERE writer = {writer} AND tx > {tx - 10}"),
        noted("d", f"DELETE FROM events WHERE writer = {writer} AND tx < {tx - 20}"),
        f"SAVEPOINT s; INSERT INTO events VALUES ({tx}, {writer}, 0); ROLLBACK TO s",
    ]
    return [
        f"UPDATE accounts SET balance = balance - ({amount}) WHERE id = {payer}",
        f"UPDATE accounts SET balance = balance + ({amount}) WHERE id = {payee}",
        noted("i", f"""INSERT INTO events SELECT {tx}, {writer}, (random() * 99)::int
            FROM generate_series(1, {EVENTS_PER_TRANSACTION})"""),
        *(others[n] for n in sorted(choices.sample(range(len(others)), 3))),
    ]
