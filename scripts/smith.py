"""Runs random SQL from sqlsmith in throwaway servers, as an ordinary role.

  stock      Each statement must do the same on a stock server and where its tables have streams.
  streams    A SELECT as the query of a stream, which then takes a batch, raises no internal error.
  tables     Nor does a statement over mars3 tables, streams and our views.
  functions  Nor does one that mostly calls our functions.
"""

import argparse
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator

import psycopg

from harness import Connection, Database, private_installation, throwaway_cluster

SETTINGS = {"jit": "off", "autovacuum": "off", "log_min_messages": "log"}
TIMED_OUT = "57014"

# Internal errors that PostgreSQL's own functions raise for bad arguments, as in interval('1 h', 1).
STOCK_ERRORS = ("invalid INTERVAL typmod", "unrecognized interval typmod")

TABLES = """
CREATE TABLE a (id int PRIMARY KEY, k text, v numeric, ts timestamptz, ok boolean);
CREATE TABLE stream (id int PRIMARY KEY, streaming int, session text, f float8, tags int[]);
CREATE TABLE parted (id int, d date, span interval, big bigint) PARTITION BY RANGE (id);
CREATE TABLE parted_low PARTITION OF parted FOR VALUES FROM (0) TO (3);
CREATE TABLE parted_rest PARTITION OF parted DEFAULT;
"""
ROWS = """
INSERT INTO a SELECT i, nullif(i % 3, 0), i / 2.0, to_timestamp(i * 999), i > 2 FROM numbers;
INSERT INTO stream SELECT i, nullif(i % 2, 0), i, i / 4.0, ARRAY[i] FROM numbers;
INSERT INTO parted SELECT i, date '2024-01-01' + i, i * interval '1 h', i FROM numbers;
"""
STREAMS = """
CREATE STREAM made.sums AS SELECT k, sum(v), max(ts) FROM STREAMING a GROUP BY k;
CREATE STREAM made.pairs AS SELECT a.*, f, tags FROM STREAMING a JOIN STREAMING stream USING (id);
CREATE STREAM made.days AS SELECT * FROM STREAMING parted;
"""
COLUMN_STORES = """
CREATE TABLE sealed USING mars3 AS TABLE a;
CREATE TABLE mixed USING mars3 AS TABLE stream;
CREATE INDEX ON mixed (id);
SELECT streamext.compact('sealed'), streamext.compact('mixed');
INSERT INTO mixed TABLE stream;
"""

# sqlsmith finds this view instead of the catalog, and so calls only the functions that it has.
# It reads no tables from that schema.
FUNCTIONS = """
CREATE OR REPLACE VIEW information_schema.pg_proc AS
SELECT * FROM pg_catalog.pg_proc WHERE pronamespace::regnamespace::text = 'streamext'
    OR provolatile = 'i' AND pronamespace = 'pg_catalog'::regnamespace AND oid::int % {} = 0
"""


def main(seed: int, seconds: int) -> int:
    with (
        private_installation() as installation,
        throwaway_cluster(installation, "smith", SETTINGS) as ours,
        throwaway_cluster(
            installation, "smith_stock", {**SETTINGS, "shared_preload_libraries": ""}
        ) as stock,
    ):
        plain = stock.create_database("smith", extension=False)
        extended = ours.create_database("smith")
        with set_up(plain) as reference, set_up(extended) as connection:
            connection.execute(STREAMS)
            faults = run("stock", generate(plain, seed, 1), seconds,
                         lambda sql: compare(reference, connection, sql))
            faults += run("streams", generate(plain, seed + 1, 20), seconds,
                          lambda sql: make_stream(connection, sql))
            connection.execute(COLUMN_STORES)
            for name, rarity in [("tables", 1), ("functions", 20)]:
                faults += run(name, generate(extended, seed + 2, rarity), seconds,
                              lambda sql: judge(attempt(connection, sql)))
    return 1 if faults else 0


def set_up(database: Database) -> Connection:
    database.psql("""CREATE ROLE smith LOGIN; CREATE SCHEMA made AUTHORIZATION smith;
                     GRANT ALL ON SCHEMA public TO smith""")
    connection = database.connect(
        user="smith", prepare_threshold=None,
        options="-c statement_timeout=2s -c streamext.join_skip_index_check=on",
    )
    connection.execute(TABLES + rows(1, 5))
    return connection


def rows(first: int, last: int) -> str:
    return ROWS.replace("numbers", f"generate_series({first}, {last}) i")


def generate(database: Database, seed: int, rarity: int) -> Iterator[str]:
    """Endless statements, with one in so many of the built-in immutable functions."""
    database.psql(FUNCTIONS.format(rarity))
    command = ["/usr/bin/sqlsmith", "--dry-run", "--exclude-catalog", f"--seed={seed}",
               "--target=options=-csearch_path=information_schema,pg_catalog"]
    with subprocess.Popen(command, env=database.environment, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as smith:
        statement = ""
        for line in smith.stdout or []:
            statement += line
            if line.endswith(";\n"):
                yield re.sub(r" tablesample \w+ \([\d.]+\)", "", statement.removesuffix(";\n"))
                statement = ""
    raise RuntimeError(f"sqlsmith exited with {smith.returncode}")


def run(name: str, statements: Iterator[str], seconds: int, test: Callable[[str], str]) -> int:
    """Test statements for a while, print each fault and a tally, and return the faults' number."""
    deadline = time.monotonic() + seconds
    tally: Counter[str] = Counter()
    for statement in statements:
        verdict = test(statement)
        if verdict.startswith("fault"):
            print(f"{verdict}\n{statement};\n")
        tally[verdict.partition(":")[0]] += 1
        tally["with our functions"] += re.search(r"streamext\.\w+\(", statement) is not None
        if time.monotonic() > deadline:
            break
    print(f"{name}: {dict(+tally)}")
    return tally["fault"]


def attempt(connection: Connection, statement: str) -> tuple[str, object]:
    """The SQLSTATE of a statement that is then undone, with its error or its tag and rows."""
    try:
        with connection.transaction(force_rollback=True):
            result = connection.execute(statement).pgresult
            assert result is not None
            values = sorted(
                repr([result.get_value(row, column) for column in range(result.nfields)])
                for row in range(result.ntuples)
            )
            return "00000", (result.command_status, values)
    except psycopg.Error as error:
        if connection.broken:
            sys.exit(f"The connection was lost in:\n{statement};")
        return str(error.sqlstate), error.diag.message_primary


def judge(outcome: tuple[str, object]) -> str:
    state, detail = outcome
    is_internal = state.startswith("XX") and not str(detail).startswith(STOCK_ERRORS)
    if is_internal or "is broken" in str(detail):
        return f"fault: {detail}"
    return {"00000": "ran", TIMED_OUT: "timed out"}.get(state, "raised an error")


def compare(reference: Connection, connection: Connection, statement: str) -> str:
    expected, actual = attempt(reference, statement), attempt(connection, statement)
    if TIMED_OUT in (expected[0], actual[0]):
        return "timed out"
    if expected != actual:
        return f"fault: {actual} instead of {expected}"
    return "same result" if actual[0] == "00000" else "same error"


def make_stream(connection: Connection, statement: str) -> str:
    if attempt(connection, f"CREATE VIEW v AS {statement}")[0] != "00000":
        return "no query"
    if judge(attempt(connection, statement)) != "ran":
        return "no query"
    query = statement.replace("public.", "STREAMING public.")
    return judge(attempt(connection, f"""
        CREATE STREAM s AS {query}; {rows(6, 7)}
        DELETE FROM a WHERE id = 1; DELETE FROM stream WHERE id = 2;
        DELETE FROM parted WHERE id = 3;
        SELECT streamext.sync('s')"""))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=int, default=60, help="for each of the four parts")
    sys.exit(main(**vars(parser.parse_args())))
