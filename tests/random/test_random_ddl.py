"""Under random DDL beside random writes, a stream equals its query or does not show "running".

STREAMEXT_SEED repeats the choices, though not their timing. STREAMEXT_STEPS sets how many DDL
transactions a test runs.
"""

import itertools
import os
import random
import re
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from psycopg import errors

from harness import value
from support.contents import states
from support.waiting import sync

STEPS = int(os.environ.get("STREAMEXT_STEPS", 20))
WRITERS = 2
CONFLICTS = (errors.DeadlockDetected, errors.SerializationFailure, errors.IntegrityError,
             errors.UnsafeNewEnumValueUsage)

SCHEMA = """
CREATE SCHEMA early;
CREATE TYPE mood AS ENUM ('calm', 'cross', 'glad');
CREATE TYPE place AS (x int, y int);
CREATE DOMAIN bounded AS int;
CREATE DOMAIN price AS numeric(10, 0);
CREATE TABLE keyed (id int PRIMARY KEY, k int, v int, w int, m mood, p place);
CREATE TABLE bag (k int, v int, w int);
CREATE TABLE spare (k int, v int);
CREATE TABLE parted (k int, v int) PARTITION BY LIST (k);
CREATE TABLE parted_rest PARTITION OF parted DEFAULT;
CREATE TABLE parted_low PARTITION OF parted FOR VALUES IN (0, 1);
CREATE INDEX ON keyed (k);
CREATE INDEX ON bag (k);
CREATE INDEX ON spare (k);
CREATE INDEX ON parted (k);
ALTER TABLE keyed REPLICA IDENTITY FULL;
ALTER TABLE bag REPLICA IDENTITY FULL;
ALTER TABLE spare REPLICA IDENTITY FULL;
ALTER TABLE parted_rest REPLICA IDENTITY FULL;
ALTER TABLE parted_low REPLICA IDENTITY FULL;

CREATE FUNCTION rate(v int) RETURNS int IMMUTABLE LANGUAGE sql RETURN v;
CREATE FUNCTION leaf(v int) RETURNS int IMMUTABLE LANGUAGE sql RETURN v;
CREATE OPERATOR <-> (LEFTARG = int, RIGHTARG = int, FUNCTION = int4pl);
CREATE FUNCTION nested(v int) RETURNS int IMMUTABLE LANGUAGE plpgsql
    AS 'BEGIN RETURN leaf(v) <-> 2; END';
CREATE FUNCTION priced(v int) RETURNS numeric IMMUTABLE LANGUAGE sql
    AS 'SELECT (leaf(v) / 3.0)::price';
CREATE FUNCTION labelled(v int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN -v; END';
CREATE FUNCTION add_rate(int, int) RETURNS int IMMUTABLE STRICT LANGUAGE sql
    RETURN $1 + coalesce(rate($2), 0);
CREATE AGGREGATE total(int) (SFUNC = add_rate, STYPE = int, INITCOND = 0);
CREATE VIEW inner_view AS SELECT k, v FROM keyed;
CREATE VIEW outer_view AS SELECT k, v FROM inner_view;

CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN NEW.v := (NEW.v + 1) % 6; RETURN NEW; END';
CREATE FUNCTION veto() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN RETURN CASE WHEN OLD.v <> 3 THEN coalesce(NEW, OLD) END; END';
CREATE FUNCTION echo() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF pg_trigger_depth() = 1 THEN
        EXECUTE format('UPDATE %s SET v = 5 - v WHERE k = $1', TG_RELID::regclass) USING NEW.k;
    END IF;
    RETURN NULL;
END $$;
"""

# In order of creation. Functions are written {name}, since they get renamed.
STREAMS = {
    "rated": "SELECT id, {rate}(v) AS v FROM STREAMING keyed WHERE {rate}(w) <> 2",
    "rate_sums": "SELECT k, sum({rate}(v)), min({rate}(w)) FROM STREAMING bag GROUP BY k",
    "totals": "SELECT k, total(v) FROM STREAMING parted GROUP BY k",
    "nested_sums": "SELECT k, sum(nested(v)), sum(priced(v)) AS due FROM STREAMING bag GROUP BY k",
    "labels": "SELECT k, sum({labelled}(v)) FROM STREAMING keyed GROUP BY k",
    "moods": "SELECT m::text, count(*) FROM STREAMING keyed GROUP BY 1",
    "top_moods": "SELECT k, max(m) FROM STREAMING keyed GROUP BY k",
    "places": "SELECT p, count(*) FROM STREAMING keyed GROUP BY p",
    "documents": "SELECT id, to_jsonb(p) AS p, to_jsonb(m) AS m FROM STREAMING keyed",
    "checked": "SELECT sum(v::bounded) FROM STREAMING bag",
    "viewed": "SELECT k, v FROM STREAMING outer_view",
    "view_sums": "SELECT k, sum(v), count(*) FROM STREAMING inner_view GROUP BY k",
    "chained": "SELECT v, count(*) AS n, max({rate}(k)) FROM STREAMING viewed GROUP BY v",
    "rejoined": """SELECT c.v, c.n, s.sum
        FROM STREAMING chained c LEFT JOIN STREAMING rate_sums s ON s.k = c.v""",
    "joined": """SELECT k, count(*), sum(nested(p.v) * b.v)
        FROM STREAMING parted p JOIN STREAMING bag b USING (k) GROUP BY k""",
}

INNER_VIEWS = [
    "SELECT k, v FROM keyed",
    "SELECT id AS k, w AS v FROM keyed",
    "SELECT k, {rate}(w) AS v FROM bag",
    "SELECT k, v FROM spare",
    "SELECT k, max(v) AS v FROM parted GROUP BY k",
    "SELECT k, v FROM spare UNION ALL SELECT k, w FROM bag",
    "SELECT k, s.v FROM keyed LEFT JOIN spare s USING (k)",
]
OUTER_VIEWS = [
    "SELECT k, v FROM inner_view",
    "SELECT DISTINCT k, v FROM inner_view",
    "SELECT k, nested(v) AS v FROM inner_view WHERE k > 0",
    "SELECT k, v FROM rate_sums_view",
]


class Migrator:
    """Random DDL. Each of its kinds gives the statements of one change."""

    KINDS = ["body", "label", "rename", "shadow", "swap", "enum", "composite", "domain", "view",
             "view", "trigger", "constraint", "partition"]

    def __init__(self, connection, seed):
        self.connection = connection
        self.random = random.Random(seed)
        self.numbers = itertools.count(1)
        self.deck = []
        self.functions = {
            name: value(connection, "SELECT %s::regproc::oid", name)
            for name in ("rate", "labelled")
        }

    def spell(self, text):
        """Puts in the names that the functions have at present."""
        return text.format_map({
            name: value(self.connection, "SELECT %s::oid::regproc::text", oid)
            for name, oid in self.functions.items()
        })

    def step(self):
        """Runs one transaction. Returns the streams that it left to be rebuilt, if it committed."""
        execute = self.connection.execute
        try:
            execute(f"BEGIN ISOLATION LEVEL {self.pick('READ COMMITTED', 'REPEATABLE READ')}")
            for _ in range(self.random.randint(1, 3)):
                execute("SAVEPOINT s")
                for statement in getattr(self, self.next_kind())():
                    print(self.spell(statement))
                    execute(self.spell(statement))
                if self.random.random() < 0.3:
                    execute(random_write(self.random))
                if self.random.random() < 0.1:
                    print("ROLLBACK TO s")
                    execute("ROLLBACK TO s")
            pending = [name for name, state in states(self.connection).items()
                       if state == "rebuilding"]
            if self.random.random() < 0.85:
                execute("COMMIT")
                print("COMMIT")
                return pending
        except CONFLICTS as conflict:
            print(conflict)
        print("ROLLBACK")
        execute("ROLLBACK")
        return []

    def next_kind(self):
        """Every kind comes once before any comes again."""
        self.deck = self.deck or self.random.sample(self.KINDS, len(self.KINDS))
        return self.deck.pop()

    def body(self):
        if self.random.random() < 0.2:
            return [f"""CREATE OR REPLACE AGGREGATE public.total(int)
                (SFUNC = add_rate, STYPE = int, INITCOND = {next(self.numbers)})"""]
        return [self.function(self.pick("public.{rate}", "public.leaf"))]

    def function(self, name):
        result = self.pick("v", "5 - v", "nullif(v, 1)", "coalesce(v, 2)", "v % 3")
        body = self.pick(f"sql RETURN {result}", f"sql AS 'SELECT {result}'",
                         f"plpgsql AS 'BEGIN RETURN {result}; END'")
        return f"CREATE OR REPLACE FUNCTION {name}(v int) RETURNS int IMMUTABLE LANGUAGE {body}"

    def label(self):
        return [f"ALTER FUNCTION {{labelled}} {self.pick('IMMUTABLE', 'STABLE', 'VOLATILE')}"]

    def rename(self):
        name = self.pick(*self.functions)
        return [f"ALTER FUNCTION {{{name}}} RENAME TO {name}_{next(self.numbers)}"]

    def shadow(self):
        return self.pick(
            ["DROP FUNCTION IF EXISTS early.leaf"],
            [self.function("early.leaf")],
            ["DROP DOMAIN IF EXISTS early.price", "CREATE DOMAIN early.price AS numeric(10, 1)"],
            ["DROP DOMAIN IF EXISTS early.price"],
            ["CREATE TABLE early.bag (k int, v int)", "TRUNCATE bag", "DROP TABLE bag"],
        )

    def swap(self):
        return self.pick(
            ["DROP FUNCTION public.leaf", self.function("public.leaf")],
            ["DROP OPERATOR <-> (int, int)", f"""CREATE OPERATOR public.<->
                (LEFTARG = int, RIGHTARG = int, FUNCTION = {self.pick('int4mi', 'int4mul')})"""],
        )

    def enum(self):
        label = value(self.connection, """SELECT enumlabel FROM pg_enum
            ORDER BY enumsortorder OFFSET %s LIMIT 1""", self.random.randrange(3))
        new = f"mood {next(self.numbers)}"
        return [self.pick(f"ALTER TYPE mood RENAME VALUE '{label}' TO '{new}'",
                          f"ALTER TYPE mood ADD VALUE '{new}'")]

    def composite(self):
        fields = value(self.connection, """SELECT array_agg(attname ORDER BY attnum)
            FROM pg_attribute WHERE attrelid = 'public.place'::regclass AND NOT attisdropped""")
        new = f"field_{next(self.numbers)}"
        return ["ALTER TYPE place " + self.pick(
            f"RENAME ATTRIBUTE {fields[-1]} TO {new}",
            f"DROP ATTRIBUTE {fields[1]}" if len(fields) > 2 else f"ADD ATTRIBUTE {new} int",
        )]

    def domain(self):
        """A bound of 5 makes the query fail while the table has such a value."""
        return ["ALTER DOMAIN bounded DROP CONSTRAINT IF EXISTS bound",
                f"ALTER DOMAIN bounded ADD CONSTRAINT bound CHECK (VALUE < {self.pick(5, 6, 7)})"]

    def view(self):
        name, queries = self.pick(("inner_view", INNER_VIEWS), ("outer_view", OUTER_VIEWS))
        return [f"CREATE OR REPLACE VIEW public.{name} AS {self.pick(*queries)}"]

    def trigger(self):
        table = self.pick("keyed", "bag", "parted")
        name = self.pick('"!first"', "zz_last")
        event, function = self.pick(("BEFORE INSERT OR UPDATE", "bump"), ("AFTER INSERT", "echo"),
                                    ("BEFORE UPDATE OR DELETE", "veto"))
        return [f"DROP TRIGGER IF EXISTS {name} ON {table}",
                f"CREATE TRIGGER {name} {event} ON {table}"
                f" FOR EACH ROW EXECUTE FUNCTION {function}()"]

    def constraint(self):
        table = self.pick("bag", "spare")
        return [f"ALTER TABLE {table} DROP CONSTRAINT IF EXISTS {table}_rule", *self.pick(
            [],
            [f"ALTER TABLE {table} ADD CONSTRAINT {table}_rule CHECK (v <> 2) NOT VALID"],
            [f"DELETE FROM {table} WHERE w = 1" if table == "bag" else "DELETE FROM spare",
             f"ALTER TABLE {table} ADD CONSTRAINT {table}_rule "
             + ("CHECK (w <> 1)" if table == "bag" else "PRIMARY KEY (k)")],
        )]

    def partition(self):
        return [
            *self.pick(["DROP TABLE parted_low"],
                       ["ALTER TABLE parted DETACH PARTITION parted_low", "DROP TABLE parted_low"]),
            "CREATE TABLE public.parted_low (v int, k int)",
            "ALTER TABLE parted_low REPLICA IDENTITY FULL",
            f"INSERT INTO parted_low VALUES ({self.random.randrange(6)}, 0), (1, 1)",
            "ALTER TABLE parted ATTACH PARTITION parted_low FOR VALUES IN (0, 1)",
        ]

    def pick(self, *choices):
        return self.random.choice(choices)


def random_write(choices):
    k, v, w = (choices.choice(["NULL::int", *"012345"]) for _ in range(3))
    row = choices.randrange(20)
    table = choices.choice(["keyed", "bag", "spare", "parted"])
    return choices.choice([
        f"""INSERT INTO keyed (id, k, v, w, m, p.x) VALUES ({row}, {k}, {v}, {w},
            (enum_range(enum_first(NULL::mood), NULL))[{row % 3 + 1}], {w})
            ON CONFLICT (id) DO UPDATE SET w = excluded.w, m = excluded.m, p = excluded.p""",
        f"INSERT INTO bag VALUES ({k}, {v}, {w})",
        f"INSERT INTO spare VALUES ({k}, {v})",
        f"INSERT INTO parted VALUES ({k}, {v})",
        f"UPDATE {table} SET v = {v} WHERE k = {k}",
        f"UPDATE {choices.choice(['keyed', 'bag'])} SET w = {w}, k = {v} WHERE k = {k}",
        f"DELETE FROM {table} WHERE k IS NOT DISTINCT FROM {k} AND v IS DISTINCT FROM {v}",
    ])


def write(db, seed, done):
    """Runs random transactions until done is set, and returns how many committed."""
    choices = random.Random(seed)
    commits = 0
    with db.connect(options="-c deadlock_timeout=20ms", prepare_threshold=None) as connection:
        while not done.is_set():
            try:
                with connection.transaction():
                    for _ in range(choices.randint(1, 3)):
                        connection.execute(random_write(choices))
                        done.wait(0.002)
                commits += 1
            except CONFLICTS:
                pass
    return commits


@contextmanager
def writers(db, seed, commits):
    done = threading.Event()
    with ThreadPoolExecutor(WRITERS) as pool:
        runs = [pool.submit(write, db, f"{seed}/{n}", done) for n in range(WRITERS)]
        try:
            yield
        finally:
            done.set()
    commits.extend(run.result() for run in runs)


def await_streams(connection):
    """Only the domain's bound can make a stream fail."""
    for name in STREAMS:
        try:
            sync(connection, name)
        except errors.Error:
            if name != "checked" or states(connection)[name] != "failing":
                raise


def assert_streams_equal_queries(db, migrator):
    """Returns how many are running. A new session has no plans from before the DDL."""
    await_streams(migrator.connection)
    with db.connect() as connection:
        running = [name for name, state in states(connection).items() if state == "running"]
        for name in running:
            query = re.sub(r"STREAMING\s+", "", migrator.spell(STREAMS[name]))
            held, due = (
                Counter(row for (row,) in connection.execute(f"SELECT q::text FROM ({rows}) q"))
                for rows in (f"TABLE {name}", query)
            )
            assert held == due, f"{name}: surplus {held - due}, missing {due - held}"
    assert set(STREAMS) - set(running) <= {"checked"}
    return len(running)


@pytest.fixture
def seed():
    """Printed, so that pytest shows it with a failure."""
    chosen = int(os.environ.get("STREAMEXT_SEED") or random.randrange(10**9))
    print(f"STREAMEXT_SEED={chosen} STREAMEXT_STEPS={STEPS}")
    return chosen


@pytest.mark.parametrize("method", ["heap", "mars3"])
def test_streams_follow_ddl_under_writes(db, conn, seed, method):
    conn.execute(f"{SCHEMA}; ALTER DATABASE {db.name} SET search_path = early, public")
    conn.execute("SET search_path = early, public; SET deadlock_timeout = '200 ms'")
    conn.prepare_threshold = None
    migrator = Migrator(conn, seed)
    for name, query in STREAMS.items():
        conn.execute(f"CREATE STREAM public.{name} AS ({migrator.spell(query)}) USING {method}")
        if name == "rate_sums":
            conn.execute("CREATE VIEW public.rate_sums_view AS SELECT k, min AS v FROM rate_sums")

    commits, rebuilt, running = [], Counter(), 0
    for step in range(STEPS):
        with writers(db, f"{seed}/{step}", commits):
            rebuilt.update(migrator.step())
            # The writes go on during the rebuilds, which further DDL may overtake.
            if migrator.random.random() < 0.3:
                rebuilt.update(migrator.step())
            await_streams(conn)
        running += assert_streams_equal_queries(db, migrator)

    print(f"{sum(commits)} commits, {rebuilt.total()} rebuilds of {len(rebuilt)} streams")
    assert running >= 0.9 * STEPS * len(STREAMS)
    assert rebuilt.total() >= STEPS / 2 and len(rebuilt) >= 4
    assert sum(commits) >= STEPS
