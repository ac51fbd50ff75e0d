"""Seeded input for the tests of the streaming functions. STREAMEXT_SEED picks it."""

import os
import random
from functools import cached_property

from support.function_models import EPOCH, SECOND, Row

SEED = int(os.environ.get("STREAMEXT_SEED", 1))
TRANSACTIONS = 50

SCHEMA = """
CREATE TABLE ev (id int PRIMARY KEY, k text, v int, ts timestamptz);
CREATE TABLE r (LIKE ev INCLUDING ALL);
ALTER TABLE ev REPLICA IDENTITY FULL;
ALTER TABLE r REPLICA IDENTITY FULL;
CREATE INDEX ON ev (ts);
CREATE INDEX ON r (ts);
CREATE VIEW odd AS SELECT * FROM ev WHERE v % 2 = 1;
SET streamext.join_quiesce = '1h';
SET timezone = 'UTC';
"""


class History:
    """Random transactions on both tables, and all that the models need to know of them."""

    def __init__(self, seed, rows_per_statement):
        self.random = random.Random(seed)
        self.rows_per_statement = rows_per_statement
        self.present = {"ev": {}, "r": {}}
        self.arrivals = []  # (table, row) for each insert
        self.changes = []  # (row, sign) for each change to ev
        self.updates = []
        self.arrived = None  # times, by id, as the server saw them
        self.clock = -60  # so that the times cross the epoch
        self.last_id = 0

        # They are stored out of order, and arrive in that of their keys.
        rows = [self.insert(table) for table in ("r", "ev") for _ in range(10)]
        self.initial = self.random.sample(rows, len(rows))
        self.states = [self.rows]  # of ev, at first and after each transaction
        self.transactions = []
        for _ in range(TRANSACTIONS):
            self.transactions.append(self.transaction())
            self.states.append(self.rows)

    def new_row(self, row_id):
        pick = self.random.choice
        self.clock += self.random.random() * 3 / self.rows_per_statement
        late = pick([0, 0, 0, 2, 10, 60]) * self.random.random()
        ts = EPOCH + int(self.clock - late) * SECOND
        k, v = pick([*"aabbcde", None]), pick([*range(8), None])
        return Row(row_id, k, v, pick([ts] * 19 + [None]))

    def insert(self, table):
        self.last_id += 1
        row = self.present[table][self.last_id] = self.new_row(self.last_id)
        self.arrivals.append((table, row))
        self.changes += [(row, 1)] * (table == "ev")
        return f"INSERT INTO {table} VALUES (%s, %s, %s, %s)", row

    def revise(self, table):
        old = self.present[table].pop(self.random.choice(list(self.present[table])))
        if self.random.random() < 0.5:
            self.changes += [(old, -1)] * (table == "ev")
            return f"DELETE FROM {table} WHERE id = %s", [old.id]
        new = self.present[table][old.id] = self.new_row(old.id)
        self.changes += [(old, -1), (new, 1)] * (table == "ev" and old != new)
        self.updates += [new] * (table == "ev")
        return f"UPDATE {table} SET k = %s, v = %s, ts = %s WHERE id = %s", [*new[1:], new.id]

    def transaction(self):
        actions = [self.insert, self.insert, self.insert, self.revise]
        return [
            self.random.choice(actions)(self.random.choice(["ev", "ev", "r"]))
            for _ in range(self.random.randint(1, 4 * self.rows_per_statement))
        ]

    @property
    def rows(self):
        return list(self.present["ev"].values())

    @cached_property
    def events(self):
        return [row for table, row in self.arrivals if table == "ev"]


def run(conn, statements):
    with conn.transaction(), conn.pipeline():
        for statement, parameters in statements:
            conn.execute(statement, parameters)
