"""Runs a libFuzzer target of tests/fuzz/in_server.c in a throwaway server.

The first argument is the target, and the others go to libFuzzer. The corpus, and any input that
fails, stay in $BUILD_DIR/fuzz/<target>.
"""

import hashlib
import re
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psycopg

from harness import Cluster, Connection, private_installation, throwaway_cluster

ROOT = Path(__file__).resolve().parent.parent
OPTIONS = ["-max_total_time=120", "-max_len=2000", "-rss_limit_mb=0", "-print_final_stats=1"]
CALLS = {
    "statements": "SELECT fuzz_statements(%s)",
    "chunk": "SELECT fuzz_type('streamext_internal.chunk', %s)",
    "manifest": "SELECT fuzz_manifest(%s)",
    "block": "SELECT fuzz_block(%s)",
    "block_text": "SELECT fuzz_type('streamext_internal.block', %s)",
}
FUNCTIONS = """
CREATE FUNCTION fuzz_statements(text[]) RETURNS int LANGUAGE c AS 'streamext';
CREATE FUNCTION fuzz_type(regtype, text[]) RETURNS int LANGUAGE c AS 'streamext';
CREATE FUNCTION fuzz_manifest(text[]) RETURNS int LANGUAGE c AS 'streamext';
CREATE FUNCTION fuzz_block(text[]) RETURNS int LANGUAGE c AS 'streamext';
CREATE CAST (streamext_internal.block AS bytea) WITHOUT FUNCTION;
CREATE ROLE fuzzer;
ALTER DATABASE fuzz OWNER TO fuzzer;
"""

# Statements start from those of the regression tests, so these have the names that those use.
TABLES = """
CREATE TABLE ev (id int PRIMARY KEY, k text, v int, ts timestamptz, d date, a int);
CREATE TABLE t (LIKE ev INCLUDING ALL);
CREATE TABLE u (LIKE ev);
CREATE TABLE l (LIKE ev);
CREATE TABLE r (LIKE ev);
CREATE TABLE a (LIKE ev);
CREATE TABLE b (LIKE ev);
"""

# The other targets start from what a dump of this has.
PENDING = """
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TYPE pair AS (m mood, n numeric[]);
CREATE DOMAIN word AS varchar(5) NOT NULL;
CREATE TABLE c (id int PRIMARY KEY, gone int, w word, m mood, p pair, u uuid, f float8, n name);
ALTER TABLE c DROP gone;
CREATE STREAM s AS SELECT * FROM STREAMING c;
CREATE STREAM counted AS SELECT count(*) FROM STREAMING u;
CREATE STREAM sums AS
    (SELECT d, max(v) FROM STREAMING t JOIN STREAMING ev USING (id, d, v) GROUP BY d)
    WITH (retention = '1 year', time_column = d) DISTRIBUTED BY (d) ORDER BY d;
ALTER STREAM s PAUSE; ALTER STREAM counted PAUSE; ALTER STREAM sums PAUSE;
INSERT INTO c VALUES (1, 'a"b', 'sad', ('glad', '{1.5,NULL}'), gen_random_uuid(), 'NaN', 'ö');
INSERT INTO c (id, w) VALUES (2, ''), (3, 'NULL');
UPDATE c SET f = 1e300;
DELETE FROM c WHERE id = 2;
TRUNCATE c;
INSERT INTO u VALUES (1);
INSERT INTO t VALUES (1, 'k', 2, now(), '2024-01-01', 3);
"""

# The targets for blocks start from the state of this, which has leaves and a root.
PACKED = """
CREATE TABLE packed AS SELECT i % 7 AS k, nullif(i, 5) AS v, repeat('w', i % 150) AS word,
    md5(i::text)::uuid AS u, date '2024-01-01' + i AS d, 'sad'::mood AS m
    FROM generate_series(1, 60) i;
CREATE STREAM gathered AS
    SELECT k, json_agg(json_build_array(v, word, u, d, m)) FROM STREAMING packed GROUP BY k
"""
STATEMENT = re.compile(r"^(?:CREATE|ALTER|REFRESH|DROP|EXPLAIN|SELECT|SUBSCRIBE)\b[^;]*;", re.M)


def main(target: str, options: list[str]) -> int:
    with private_installation() as installation:
        kept = installation.build_dir / "fuzz" / target
        kept.mkdir(parents=True, exist_ok=True)
        with throwaway_cluster(installation, f"fuzz_{target}", {"log_min_messages": "log"}) as db:
            try:
                finished = fuzz(db, target, options, kept)
            finally:
                shutil.copytree(db.folder / "fuzz", kept, dirs_exist_ok=True)
                print(*report(db.log()), sep="\n")
    return 0 if finished else 1


def fuzz(cluster: Cluster, target: str, options: list[str], kept: Path) -> bool:
    """Run the target in a folder that the server can write; false unless it used up its time."""
    folder = cluster.folder / "fuzz"
    shutil.copytree(kept, folder)
    (folder / "corpus").mkdir(exist_ok=True)

    with cluster.create_database("fuzz").connect() as connection:
        connection.execute(FUNCTIONS + "SET ROLE fuzzer; SET client_min_messages = error")
        inputs = [seed.encode() if isinstance(seed, str) else seed
                  for seed in seeds(connection, target)]
        if not inputs:
            sys.exit(f"There is no input for {target} to start from.")
        write_dictionary(folder / "words", [seed.decode(errors="ignore") for seed in inputs])
        for seed in inputs:
            (folder / "corpus" / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
        for path in [folder, *folder.rglob("*")]:
            shutil.chown(path, cluster.folder.owner())

        # libFuzzer ends its process.
        arguments = ["fuzz", *OPTIONS, f"-artifact_prefix={folder}/", f"-dict={folder}/words",
                     *options, f"{folder}/corpus"]
        with suppress(psycopg.OperationalError):
            connection.execute(CALLS[target], [arguments])
    return re.search(r"^Done \d+ runs", cluster.log(), re.M) is not None


def seeds(connection: Connection, target: str) -> Iterator[str | bytes]:
    connection.execute(TABLES)
    for statement in PENDING.split(";"):
        connection.execute(statement)
    if target == "chunk":
        logs = connection.execute("SELECT relname FROM pg_class WHERE relname ~ '^log_[0-9]+$'")
        for (log,) in logs.fetchall():
            chunks = connection.execute(f"SELECT chunk::text FROM streamext_internal.{log}")
            yield from (chunk for (chunk,) in chunks)
    elif target in ("block", "block_text"):
        for statement in PACKED.split(";"):
            connection.execute(statement)
        form = "bytea" if target == "block" else "text"
        tables = "SELECT attrelid::regclass::text FROM pg_attribute WHERE attname = 'block'"
        for (table,) in connection.execute(tables).fetchall():
            if "state_" in table:
                blocks = connection.execute(f"SELECT block::{form} FROM {table}")
                yield from (block for (block,) in blocks)
    elif target == "manifest":
        for (rule,) in connection.execute("SELECT definition FROM pg_rules"):
            yield from re.findall(r"'(\{.*\})'::streamext_internal.manifest", rule, re.S)
    else:
        for script in sorted(ROOT.glob("sql_tests/*.sql")):
            for statement in STATEMENT.findall(script.read_text()):
                if re.search(r"STREAM|SUBSCRIBE|DISTRIBUTED|\btable\(|\d[smhd]\b", statement):
                    yield statement


def write_dictionary(path: Path, texts: list[str]) -> None:
    """Whole words, by which a mutation has some chance to keep a text valid."""
    words = Counter(word for text in texts for word in re.findall(r"[\w.]{1,30}\(?", text, re.A))
    entries = (f'"{word}{gap}"\n' for word, _ in words.most_common(500) for gap in " ,")
    path.write_text("".join(entries))


def report(log: str) -> Iterator[str]:
    """libFuzzer's part of the server's log, less its lines of progress."""
    for line in log.partition("ready to accept connections")[2].splitlines():
        if not re.match(r"\d{4}-\d\d-\d\d |\t|#\d+\t(NEW|REDUCE|pulse)|\".*# Uses: ", line):
            yield line


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in CALLS:
        sys.exit(f"The targets are {', '.join(CALLS)}.")
    sys.exit(main(sys.argv[1], sys.argv[2:]))
